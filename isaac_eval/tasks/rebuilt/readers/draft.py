"""A contract that is being read, with the source of each value."""

from __future__ import annotations

import contextlib
import re
from typing import TYPE_CHECKING, Iterator, Mapping, Sequence

from isaac_eval.errors import UsageError
from isaac_eval.tasks.rebuilt.contract import Reading, Source, parse
from isaac_eval.tasks.rebuilt.readers.managers import listed
from isaac_eval.tasks.robots.robot import is_match, matching
from isaac_eval.tasks.robots.stance import feet_of
from isaac_eval.trees import Tree

if TYPE_CHECKING:
    from isaac_eval.tasks.robots.robot import Robot

# Models of one robot differ in what they call its base.
_BASE_NAMES = ("base", "base_link", "trunk", "body", "pelvis", "torso")


class Draft:
    """`origin` names the file or the preset. `source` is that of a value for which no other is given."""

    is_match = staticmethod(is_match)

    def __init__(self, robot: Robot, origin: str) -> None:
        self.robot = robot
        self.origin = origin
        self.notes: list[str] = []
        self.source: Source = "read"
        self._tree: Tree = {}
        self._sources: dict[str, Source] = {}
        self._dropped: list[str] = []

    def put(self, source: Source | None = None, **values: object) -> None:
        self._tree.update(values)
        self._sources.update(dict.fromkeys(values, source or self.source))

    def in_order(self, order: str | list[str]) -> list[str]:
        """The joints in this `joint_order`, which is a convention or a list of the robot's own names."""
        return self.robot.ordered(order) if isinstance(order, str) else order

    def joints(self, patterns: str | Sequence[str]) -> list[str]:
        """The robot's joints that match. A pattern that matches none is noted as dropped."""
        found = {pattern: matching(pattern, self.robot.joints) for pattern in listed(patterns)}
        self._dropped += [pattern for pattern, names in found.items() if not names]
        return list(dict.fromkeys(name for names in found.values() for name in names))

    def selection(self, patterns: str | Sequence[str], keeps_order: bool) -> list[str]:
        """As `Joints.select` takes it. Unless it `keeps_order`, the joints come in the policy's order."""
        names = [self.joints(pattern) for pattern in listed(patterns)]
        if keeps_order:
            return ["|".join(each) for each in names if each]
        every = dict.fromkeys(name for each in names for name in each)
        return [".*" if len(every) == len(self.robot.joints) else "|".join(every or listed(patterns))]

    def by_joint(self, names: Sequence[str], value: object) -> Tree:
        """`value` is one for all of these joints, a map of patterns to values, or None for nothing."""
        if isinstance(value, Mapping):
            return {name: each for pattern, each in value.items() for name in self.joints(pattern) if name in names}
        return {} if value is None else dict.fromkeys(names, value)

    def put_for(self, names: Sequence[str], key: str, value: object, source: Source | None = None) -> None:
        # Without a map, every joint would count as having a motor.
        if (given := self.by_joint(names, value)) or key == "motor":
            self.put(source, **{key: {**self._tree.get(key, {}), **given}})

    def bodies(self, patterns: str | Sequence[str]) -> list[str]:
        """Those that the robot has."""
        found = []
        for pattern in listed(patterns):
            if self.robot.frames(pattern) or pattern in _BASE_NAMES:
                found.append(pattern if self.robot.frames(pattern) else self.robot.base)
            else:
                self.notes.append(f"{self.robot.path.name} has no body {pattern}, so its contacts end no episode.")
        return found

    def falls_on(self, patterns: str | Sequence[str]) -> list[str]:
        """For a termination by contact. A foot that was a body of its own in training may be part of the shin here."""
        model, found = self.robot.model, self.bodies(patterns)
        lowest = model.geom_bodyid[feet_of(self.robot)]
        feet = {model.body(body).name for body in lowest if body > 1 and body not in model.body_parentid}
        bodies = dict.fromkeys(frame.body for pattern in found for frame in self.robot.frames(pattern))
        if not (standing := [name for name in bodies if name in feet]):
            return found
        self.notes.append(f"{self.robot.path.name} stands on {', '.join(standing)}, so their contacts end no episode.")
        return [name for name in bodies if name not in feet]

    def finish(self, preset: str = "") -> Reading:
        powered = self._tree.get("motor")
        powered = set(powered if isinstance(powered, dict) else self.robot.joints)
        # What is lacking is named once the user's changes are in, which may supply it.
        tree = {**dict.fromkeys(("action_scale", "stiffness", "damping")), **self._tree}
        for key, value in tree.items():  # one number reads better than a list of equal ones
            is_for_all = isinstance(value, dict) and value.keys() == powered and len(set(value.values())) == 1
            if is_for_all and (key != "motor" or len(powered) == len(self.robot.joints)):
                tree[key] = next(iter(value.values()))
        contract = parse(tree, f"From {self.origin}, ")
        return Reading(contract, self._sources, self.origin, self.notes, list(dict.fromkeys(self._dropped)), preset)


@contextlib.contextmanager
def reading_of(origin: str) -> Iterator[None]:
    """A reader indexes a run's file as it should be. This names what is otherwise."""
    try:
        yield
    except (LookupError, TypeError, ValueError, AttributeError, ArithmeticError, re.error) as error:
        cause = f"it lacks the key {error}" if isinstance(error, KeyError) else f"a value has another form ({error})"
        raise UsageError(
            f"Cannot rebuild the task from {origin}: {cause}. Restore the file from the run, or describe the task in "
            "a file of your own, as docs/task-file.md shows, and name it with run_config=FILE."
        ) from error

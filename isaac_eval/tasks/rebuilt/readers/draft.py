"""A contract that is being read, with the source of each value."""

from __future__ import annotations

import contextlib
import functools
import re
from typing import TYPE_CHECKING, Any, Iterator, Mapping, NoReturn, Sequence

from isaac_eval.errors import UsageError
from isaac_eval.tasks.rebuilt.contract import Reading, Source, parse
from isaac_eval.tasks.rebuilt.readers.ledger import Harmless, Ledger, whole
from isaac_eval.tasks.rebuilt.readers.saved_terms import tilt_termination
from isaac_eval.tasks.robots.robot import matching
from isaac_eval.tasks.robots.stance import feet_of
from isaac_eval.trees import Tree, as_list, nest

if TYPE_CHECKING:
    from isaac_eval.tasks.robots.robot import Robot

# Models of one robot differ in what they call its base.
_BASE_NAMES = ("base", "base_link", "trunk", "body", "pelvis", "torso")
_ARMATURE = 0.01  # kg m^2
_FALLEN = 0.8  # radians of tilt


class Draft:
    """Collects a contract's values on one robot. `origin` names what is read, and `changes` are the user's."""

    def __init__(
        self, robot: Robot, origin: str, changes: Mapping[str, object] | None = None, checkouts: Sequence[str] = ()
    ) -> None:
        self.checkouts = tuple(checkouts)  # that source= names
        self.document: Tree = {}  # from which nothing counts as used
        self.robot = robot
        self.origin = origin
        self.changes = nest(changes or {})
        self.notes: list[str] = []
        self.source: Source = "read"  # of a value for which no other is given
        self.ledger: Ledger | None = None
        self._tree: Tree = {}
        self._sources: dict[str, Source] = {}
        self._dropped: list[str] = []
        self._unknown: list[str] = []

    def account_for(self, document: Tree, harmless: Harmless) -> Tree:
        """The document to read from. `finish` reports each of its keys that was not used, and is not harmless."""
        self.document = document
        self.ledger = Ledger(document, self.origin, harmless)
        return self.ledger.keys

    def get(self, key: str) -> Any:
        return self._tree.get(key)

    def put(self, source: Source | None = None, **values: object) -> None:
        """A key of which any part was assumed stays so."""
        self._tree.update(whole(values))
        self._sources.update({key: source or self.source for key in values if self._sources.get(key) != "assumed"})

    def assume(self, key: str, sentence: str) -> None:
        """Marks a key as assumed, and says what was assumed, unless the user has replaced the key."""
        self._sources[key] = "assumed"
        if key not in self.changes or isinstance(self.changes[key], Mapping):
            self.notes.append(sentence)

    def assume_motors_and_ground(self, kind_of_file: str) -> None:
        """Fills in what a controller's config leaves out. `kind_of_file` starts the sentence that says so."""
        self.put("assumed", armature=_ARMATURE, terminations=[tilt_termination(_FALLEN)])
        self.notes.append(
            f"{kind_of_file} describes neither the motors nor the ground. Unless eval.task says otherwise, the motors "
            f"are implicit with an armature of {_ARMATURE} kg m^2, the friction is 1, and a tilt of {_FALLEN} rad is a "
            "fall."
        )

    def refuse_fixed_base(self, key: str) -> NoReturn:
        """Raises UsageError for a run whose robot is held in place by this saved key."""
        raise UsageError(
            f"In {self.origin}, the robot has {key}: true. A rebuilt velocity task has a free robot under gravity, so "
            "score this run in its own simulator."
        )

    def leave_out_term(self, name: str, term: Tree, key: str) -> None:
        """Reports an event or a curriculum that is not known. `key` is that which it most likely changed."""
        self._sources[key] = "assumed"
        self._unknown.append(f"{name} ({whole(term)['func']})")

    def matching(self, pattern: str) -> list[str]:
        return matching(pattern, self.robot.joints)

    def in_order(self, order: str | list[str]) -> list[str]:
        """The joints in this `joint_order`, which is a convention or a list of the robot's own names."""
        return self.robot.ordered(order) if isinstance(order, str) else order

    def joints(self, patterns: str | Sequence[str]) -> list[str]:
        """The robot's joints that match. A pattern that matches none is noted as dropped."""
        found = {pattern: self.matching(pattern) for pattern in as_list(patterns)}
        self._dropped += [pattern for pattern, names in found.items() if not names]
        return list(dict.fromkeys(name for names in found.values() for name in names))

    def selection(self, patterns: str | Sequence[str], keeps_order: bool) -> list[str]:
        """These joints, as `Joints.select` takes them. Unless it `keeps_order`, they come in the policy's order."""
        names = [self.joints(pattern) for pattern in as_list(patterns)]
        if keeps_order:
            return ["|".join(each) for each in names if each]
        every = dict.fromkeys(name for each in names for name in each)
        return [".*" if len(every) == len(self.robot.joints) else "|".join(every or as_list(patterns))]

    def by_joint(self, names: Sequence[str], value: object) -> Tree:
        """A map from joints to values. `value` is one for all of them, a map of patterns, or None for nothing."""
        if isinstance(value, Mapping):
            return {name: each for pattern, each in value.items() for name in self.joints(pattern) if name in names}
        return {} if value is None else dict.fromkeys(names, value)

    def put_for(self, names: Sequence[str], key: str, value: object, source: Source | None = None) -> None:
        """Gives these joints a value, as `by_joint` takes it, and leaves the others theirs."""
        # Without a map, every joint would count as having a motor.
        if (given := self.by_joint(names, value)) or key == "motor":
            self.put(source, **{key: {**self._tree.get(key, {}), **given}})

    def bodies(self, patterns: str | Sequence[str], otherwise: str, key: str) -> list[str]:
        """The patterns of bodies that the robot has. For any other, `otherwise` says what that does to this key."""
        found = []
        for pattern in as_list(patterns):
            if self.robot.frames(pattern) or pattern in _BASE_NAMES:
                found.append(pattern if self.robot.frames(pattern) else self.robot.base)
            else:
                self.assume(key, f"{self.robot.path.name} has no body {pattern}, so {otherwise}.")
        return found

    def touching(self, patterns: str | Sequence[str]) -> list[str]:
        """The patterns of a termination by contact that the robot has bodies for."""
        return self.bodies(patterns, "its contacts end no episode", "terminations")

    @functools.cached_property
    def feet(self) -> set[str]:
        """The bodies that the robot stands on."""
        model = self.robot.model
        lowest = model.geom_bodyid[feet_of(self.robot)]
        return {model.body(body).name for body in lowest if body > 1 and body not in model.body_parentid}

    def falls_on(self, patterns: str | Sequence[str]) -> list[str]:
        """Like `touching`, but without the feet: one that was a body in training may be part of the shin here."""
        found = self.touching(patterns)
        bodies = dict.fromkeys(frame.body for pattern in found for frame in self.robot.frames(pattern))
        if not (standing := ", ".join(name for name in bodies if name in self.feet)):
            return found
        self.assume("terminations", f"{self.robot.path.name} stands on {standing}, so their contacts end no episode.")
        return [name for name in bodies if name not in self.feet]

    def finish(self, preset: str = "") -> Reading:
        """The contract, with all that was assumed or left out in its notes."""
        powered = self._tree.get("motor")
        powered = set(powered if isinstance(powered, dict) else self.robot.joints)
        # What is lacking is named once the user's changes are in, which may supply it.
        tree = {**dict.fromkeys(("action_scale", "stiffness", "damping")), **self._tree}
        for key, value in tree.items():  # one number reads better than a list of equal ones
            is_for_all = isinstance(value, dict) and value.keys() == powered and len(set(value.values())) == 1
            if is_for_all and (key != "motor" or len(powered) == len(self.robot.joints)):
                tree[key] = next(iter(value.values()))
        contract = parse(tree, f"From {self.origin}, ")
        dropped, notes = list(dict.fromkeys(self._dropped)), list(self.notes)
        if self._unknown:
            notes.append(f"Left out, as events or curricula that are not known here: {', '.join(self._unknown)}.")
        if dropped:
            notes.append(f"Dropped, since {self.robot.path.name} has no such joint: {', '.join(dropped)}.")
        notes += self.ledger.left_out() if self.ledger else []
        return Reading(contract, self._sources, self.origin, list(dict.fromkeys(notes)), dropped, preset)


@contextlib.contextmanager
def reading_of(origin: str) -> Iterator[None]:
    """Turns the error of a reader, which takes a run's file to be as its tool saved it, into a message."""
    try:
        yield
    except (LookupError, TypeError, ValueError, AttributeError, ArithmeticError, re.error) as error:
        cause = f"it lacks the key {error}" if isinstance(error, KeyError) else f"a value has another form ({error})"
        raise UsageError(
            f"Cannot rebuild the task from {origin}: {cause}. Restore the file from the run, or describe the task in "
            "a file of your own, as docs/task-file.md shows, and name it with task_file=FILE."
        ) from error

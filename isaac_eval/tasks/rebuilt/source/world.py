"""What all the stand-ins for a project's env share: the task, and what was asked of them."""

from __future__ import annotations

from typing import Any, Callable, Hashable, Sequence, TypeVar, cast

import numpy as np
import torch
from torch import Tensor

from isaac_eval.errors import UsageError
from isaac_eval.scene.transforms import from_wxyz, matrix
from isaac_eval.tasks.rebuilt.mdp.robot_state import RobotState
from isaac_eval.tasks.rebuilt.mdp.robot_task import RobotTask
from isaac_eval.tasks.rebuilt.model.links import training_links
from isaac_eval.tasks.rebuilt.source.lab_math import LabMath
from isaac_eval.tasks.rebuilt.source.motion import Motion, Rig
from isaac_eval.tasks.robots.source import Frame
from isaac_eval.trees import lookup

Value = TypeVar("Value")


class World:
    """The task as the stand-ins read it. It outlasts them, since they are made anew for each rollout."""

    def __init__(self, task: RobotTask) -> None:
        saved = task.built.contract.saved_env
        assert saved
        self.task, self.saved, self.config = task, saved, saved.config
        self.is_mjlab = saved.tool == "mjlab"
        self.is_lab_3 = saved.quaternions == "xyzw"
        self.math = LabMath(saved.quaternions, self._euler_from_zero)
        self.links = training_links(saved, task.built.robot)
        self.origins = task.episode_state(3)  # the spot on the ground about which each episode started
        self.steps = 0  # since all envs last started together
        self.is_judging = False  # whether the terminations are being computed, which comes before a step's resets
        self.lacks_contacts = False  # whether a term has asked for a contact sensor that the model was built without
        self.notes: list[str] = []  # whole sentences on what an answer assumed
        self.missed: list[tuple[StandIn, str]] = []  # attributes that were asked for in vain, since it was last cleared
        self.stored: list[tuple[StandIn, str]] = []  # those that the project's code has added
        self._now: dict[Hashable, object] = {}

    def forget(self) -> None:
        """Call this whenever the robots have moved."""
        self._now.clear()

    def now(self, key: Hashable, make: Callable[[], Value]) -> Value:
        """What `make` returns, made once for each moment."""
        if key not in self._now:
            self._now[key] = make()
        return cast(Value, self._now[key])

    def note(self, sentence: str) -> None:
        if sentence not in self.notes:
            self.notes.append(sentence)

    @property
    def robot(self) -> RobotState:
        return self.now("robot", lambda: RobotState(self.task))

    def rows(self, values: Any) -> Tensor:
        """The same numbers for each env."""
        constant = self.task.constant(np.asarray(values, float))
        return constant.expand(len(self.task.qpos), *constant.shape)

    def handed(self, value: Any) -> Any:
        """A copy for the project's code, which may change it. Isaac Lab 3 wraps a tensor, and has it as `.torch`."""
        if not isinstance(value, Tensor):
            return value
        copy = value.clone(memory_format=torch.contiguous_format)
        if self.is_lab_3:
            copy.torch = copy.view_as(copy).detach()  # type: ignore[attr-defined]
        return copy

    def offset(self, saved: Any) -> np.ndarray:
        """The transform of a sensor's saved `offset`."""
        rotation = lookup(saved, "rot")
        turn = from_wxyz(np.roll(rotation, int(self.is_lab_3))) if rotation else None
        return matrix(lookup(saved, "pos") or (0, 0, 0), turn)

    def frame(self, kind: str, name: str) -> Frame:
        """The place of a `body`, of its centre of mass (`com`), of a `site` or of a `geom`."""
        model, built = self.task.model, self.task.built
        if kind in ("body", "com") and (found := self.links.get(name) or built.robot.source.fused_links.get(name)):
            if kind == "body" or found.body != name:
                return found
            return Frame(name, matrix(model.body(name).ipos, from_wxyz(model.body(name).iquat)))
        if kind in ("site", "geom") and name in self.names_of(kind):
            part = getattr(model, kind)(name)
            return Frame(model.body(part.bodyid[0]).name, matrix(part.pos, from_wxyz(part.quat)))
        raise UsageError(f"it needs the {kind} {name}, which {built.robot.path.name} lacks")

    def names_of(self, kind: str) -> list[str]:
        """The robot's sites or geoms that have a name."""
        model = self.task.built.robot.model
        names = (getattr(model, kind)(index).name for index in range(getattr(model, f"n{kind}")))
        return [name for name in names if name]

    def motion(self, key: Hashable, frames: Callable[[], Sequence[Frame]]) -> Motion:
        """The motion of some frames now. `frames` is called only at the first use of this key."""
        rig = self.task.keep(("rig", key), lambda: Rig(self.task, frames()))
        return self.now(("motion", key), lambda: Motion(rig, self.task, self.robot, self.math))

    def _euler_from_zero(self) -> bool:
        """Isaac Lab wrapped its Euler angles up to 2.1.0. The keys of a config tell its age."""
        if self.is_mjlab or self.is_lab_3 or "create_stage_in_memory" in lookup(self.config, "sim", {}):
            return False
        groups = lookup(self.config, "observations", {}).values()
        is_older = not any(isinstance(group, dict) and "concatenate_dim" in group for group in groups)
        self.note(
            f"The run's env.yaml looks like that of Isaac Lab {'2.1.0 or older' if is_older else '2.1.1'}, so "
            f"euler_xyz_from_quat gives angles from {'0 to 2 pi' if is_older else '-pi to pi'}. To use training's own "
            "function, add its checkout of Isaac Lab to source=."
        )
        return is_older


class StandIn:
    """Stands for a part of a project's env. What it has no answer to is noted, so that no fallback can hide that."""

    _world: World
    _title: str  # as the project's code reaches it

    def __init__(self, world: World, title: str, **answers: object) -> None:
        vars(self).update(_world=world, _title=title, **answers)

    def _answer(self, name: str) -> Any:
        """A reading, or NotImplemented. It is computed once for each moment, and handed out as a copy."""
        return NotImplemented

    def __getattr__(self, name: str) -> Any:
        if not name.startswith("__"):
            value = self._world.now((self._title, name), lambda: self._world.handed(self._answer(name)))
            if value is not NotImplemented:
                return value
            self._world.missed.append((self, name))
        raise AttributeError(f"{self._title}.{name} has no answer here")

    def __setattr__(self, name: str, value: object) -> None:
        if name not in vars(self):
            self._world.stored.append((self, name))
        object.__setattr__(self, name, value)

    def __deepcopy__(self, memo: object) -> StandIn:
        return self


class Readings(StandIn):
    """The `data` of a sensor, from a function for each reading."""

    _readings: dict[str, Callable[[], Any]]

    def __init__(self, world: World, title: str, readings: dict[str, Callable[[], Any]]) -> None:
        super().__init__(world, f"{title}.data", _readings=readings)

    def _answer(self, name: str) -> Any:
        return self._readings[name]() if name in self._readings else NotImplemented

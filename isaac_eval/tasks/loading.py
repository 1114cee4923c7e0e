"""A task's MuJoCo model, with the task's settings applied."""

from __future__ import annotations

import inspect
import math
from abc import abstractmethod
from pathlib import Path
from typing import Mapping

import mujoco

from isaac_eval.errors import UsageError
from isaac_eval.tasks.base import Task
from isaac_eval.trees import Tree

ROBOT_FRICTION = 1.0  # PhysX's default material, which it averages with the ground's


class Variant(Task):
    """A built-in task as another simulator has it. It shares the model file, and changes what differs."""

    @classmethod
    @abstractmethod
    def edit_model(cls, spec: mujoco.MjSpec) -> None: ...


_MOST_SUBSTEPS = 1000


def load_model(task: type[Task], settings: Tree) -> tuple[mujoco.MjModel, int]:
    """The model, and the number of its time steps in one control step."""
    path = model_path(task)
    try:
        model = _compiled(task, str(path))
    except ValueError as error:
        raise UsageError(f"MuJoCo cannot load {path}, the model of {task.__name__}. Mend the file: {error}") from None
    if model.nu == 0 or model.njnt == 0:
        raise UsageError(f"{path} gives a policy nothing to move. Add a joint, and an <actuator> for each action.")

    env, sim = settings["env"], settings["sim"]
    substeps = int(sim["substeps"] or 1)
    substeps *= math.ceil(sim["dt"] / substeps / model.opt.timestep * (1 - 1e-9))  # none longer than the model's own
    count = substeps * int(env["controlFrequencyInv"])
    if count > _MOST_SUBSTEPS:
        raise UsageError(
            f"A control step of this task takes {count:,} physics steps, and the limit is {_MOST_SUBSTEPS:,}. "
            "Lower task.sim.dt, task.sim.substeps or task.env.controlFrequencyInv."
        )
    model.opt.timestep = sim["dt"] / substeps
    if sim["gravity"] is not None:
        model.opt.gravity[:] = sim["gravity"]
    plane = env.get("plane")
    if isinstance(plane, Mapping) and {"staticFriction", "dynamicFriction"} <= plane.keys():
        ground = (plane["staticFriction"] + plane["dynamicFriction"]) / 2  # MuJoCo has one coefficient for both
        model.geom_friction[:, 0] = (ground + ROBOT_FRICTION) / 2
    return model, count


def _compiled(task: type[Task], path: str) -> mujoco.MjModel:
    if not issubclass(task, Variant):
        return mujoco.MjModel.from_xml_path(path)
    spec = mujoco.MjSpec.from_file(path)
    task.edit_model(spec)
    return spec.compile()


def model_path(task: type[Task]) -> Path:
    owner = next((parent for parent in task.__mro__ if "mjcf" in vars(parent)), None)
    if owner is None:
        raise UsageError(f'{task.__name__} names no model. Give the class an attribute such as mjcf = "robot.xml".')
    source = getattr(inspect.getmodule(owner), "__file__", None)  # a notebook has none
    path = (Path(source).parent if source else Path.cwd()) / Path(task.mjcf).expanduser()
    if not path.is_file():
        raise UsageError(f"There is no file {path}. Correct {owner.__name__}.mjcf.")
    return path

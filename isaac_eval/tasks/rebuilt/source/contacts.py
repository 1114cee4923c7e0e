"""The contact sensors of Isaac Lab and of mjlab, with their histories and the times that parts spend in the air."""

from __future__ import annotations

from functools import partial
from typing import Any, Callable, Sequence

import numpy as np
import torch
from torch import Tensor

from isaac_eval.errors import UsageError
from isaac_eval.tasks.rebuilt.model.links import physics_of
from isaac_eval.tasks.rebuilt.model.run_sensors import FIELDS
from isaac_eval.tasks.rebuilt.source.articulation import note_body_order
from isaac_eval.tasks.rebuilt.source.configs import as_config, resolve_matching_names
from isaac_eval.tasks.rebuilt.source.world import Readings, StandIn, World
from isaac_eval.trees import Tree, lookup

_TIMES = ("current_air_time", "current_contact_time", "last_air_time", "last_contact_time")


class ContactLog:
    """What one contact sensor has felt in each env's episode. It ticks as often as training's did."""

    def __init__(self, world: World, name: str, saved: Tree) -> None:
        self._world, self._saved, task = world, saved, world.task
        self.sensor = task.built.sensors.of_run.contacts[name]
        self.fault = self.sensor.fault
        if self.fault:
            return
        self.length = saved.get("history_length") or 0
        period = max(lookup(world.config, "sim.dt") or 0, saved.get("update_period") or 0)
        if world.is_mjlab:
            period = lookup(world.config, "sim.mujoco.timestep")
        elif not self.length and lookup(world.config, "scene.lazy_sensor_update", True):
            period = max(period, task.step_time)  # it is brought up to date only when it is read
        self._every = max(1, round(period / task.model.opt.timestep))  # physics steps
        if task.built.substeps % self._every:
            self.fault = "its period does not divide the control step"
            return
        self._sums = {field: self._summing(sensors) for field, sensors in self.sensor.sensors.items()}
        self.slots = saved.get("num_slots", 1) if world.is_mjlab else 1
        self._widths = {field: 1 if field in ("found", "dist") else 3 for field in self._sums}
        count = len(self.sensor.parts)
        # (num_envs, ticks, parts and their slots, width), with the newest tick first
        self.history = {
            field: task.episode_state(max(1, self.length), count * self.slots, width)
            for field, width in self._widths.items()
        }
        self.times = task.episode_state(len(_TIMES), count) if saved.get("track_air_time") else None

    def _summing(self, sensors: Sequence[Sequence[str]]) -> Tensor:
        """The matrix that takes the readings of all those sensors to this field's."""
        task = self._world.task
        recorded = [task.model.sensor(name) for name in task.built.sensors.of_run.recorded]
        if not any(sensors):
            return task.tensor(np.zeros((sum(int(each.dim[0]) for each in recorded), 3 * len(sensors))))
        size, first = int(task.model.sensor(next(filter(None, sensors))[0]).dim[0]), int(recorded[0].adr[0])
        sums = np.zeros((sum(int(each.dim[0]) for each in recorded), len(sensors), size))
        for part, names in enumerate(sensors):
            for start in (int(task.model.sensor(name).adr[0]) - first for name in names):
                sums[start : start + size, part] = np.eye(size)
        # MuJoCo gives the force that a part exerts, and Isaac Lab the one that it feels.
        return task.tensor(sums.reshape(len(sums), -1) * (1 if self._world.is_mjlab else -1))

    def update(self) -> None:
        """Takes in the control step that has just ended."""
        if self.fault:
            return
        ticks = self._world.task.run_contacts()[:, self._every - 1 :: self._every]
        felt = {field: (ticks @ sums).unflatten(2, (-1, self._widths[field])) for field, sums in self._sums.items()}
        for field, history in self.history.items():
            history.copy_(torch.cat((felt[field].flip(1), history), dim=1)[:, : history.shape[1]])
        if self.times is None:
            return
        if not self._world.is_mjlab:
            touching = self.as_reported(felt["force"]).norm(dim=3) > (self._saved.get("force_threshold") or 1.0)
        elif "found" in felt:
            touching = felt["found"][..., 0].unflatten(2, (-1, self.slots)).any(3)
        else:
            return
        air, ground, last_air, last_ground = self.times.unbind(1)
        tick = self._every * self._world.task.model.opt.timestep
        for touches in touching.unbind(1):
            last_air = torch.where(touches & (air > 0), air + tick, last_air)
            last_ground = torch.where(~touches & (ground > 0), ground + tick, last_ground)
            air, ground = (air + tick) * ~touches, (ground + tick) * touches
        self.times.copy_(torch.stack((air, ground, last_air, last_ground), dim=1))

    @property
    def has_only_upward_normals(self) -> bool:
        built = self._world.task.built
        return not (built.terrain or built.contract.self_collisions)

    def as_reported(self, forces: Tensor, is_normal: bool = True) -> Tensor:
        """Isaac Lab's forces, of which PhysX reports only the part along the contacts' normals."""
        is_upward = is_normal and self.has_only_upward_normals
        return forces * self._world.task.constant((0, 0, 1)) if is_upward else forces


class ContactSensor(StandIn):
    """A contact sensor in `env.scene`."""

    def __init__(self, world: World, title: str, saved: Tree, log: ContactLog) -> None:
        if log.fault:
            raise UsageError(f"it reads the contact sensor {title}, and {log.fault}")
        readings = _of_mjlab(log, saved) if world.is_mjlab else _of_isaac_lab(world, log)
        for index, name in enumerate(_TIMES):
            readings[name] = partial(_time, log, index)
        parts = list(log.sensor.parts)
        names = {"primary_names": parts} if world.is_mjlab else {"body_names": parts, "num_bodies": len(parts)}
        data = Readings(world, title, readings)
        super().__init__(world, title, data=data, cfg=as_config(saved), device=str(world.task.qpos.device), **names)

    def find_bodies(self, name_keys: str | Sequence[str], preserve_order: bool = False) -> Any:
        return resolve_matching_names(name_keys, self.body_names, preserve_order)

    def find_sensors(self, name_keys: str | Sequence[str], preserve_order: bool = False) -> Any:
        return self.find_bodies(name_keys, preserve_order)

    def compute_first_contact(self, dt: float, abs_tol: float = 1e-6) -> Tensor:
        return self._began_within(self.data.current_contact_time, dt + abs_tol)

    def compute_first_air(self, dt: float, abs_tol: float = 1e-6) -> Tensor:
        return self._began_within(self.data.current_air_time, dt + abs_tol)

    def _began_within(self, time: Tensor, seconds: float) -> Tensor:
        return self._world.handed((time > 0) & (time < seconds))


def _time(log: ContactLog, index: int) -> Tensor | None:
    return None if log.times is None else log.times[:, index]


def _of_isaac_lab(world: World, log: ContactLog) -> dict[str, Callable[[], Any]]:
    note_body_order(world)
    has_total = world.is_lab_3 and "physx" not in physics_of(world.saved)

    def forces(is_normal: bool, ticks: int | slice) -> Tensor:
        if is_normal and not log.has_only_upward_normals:
            world.note(
                "A term from the source reads contact forces. They include friction here, and did not in training."
            )
        return log.as_reported(log.history["force"][:, ticks], is_normal)

    return {
        f"{name}{suffix}": partial(forces, is_normal, ticks)
        for name, is_normal in (("net_forces_w", not has_total), ("net_normal_forces_w", True))
        for suffix, ticks in (("", 0), ("_history", slice(None)))
    }


def _of_mjlab(log: ContactLog, saved: Tree) -> dict[str, Callable[[], Any]]:
    """A field that the sensor was not asked for is None, as in mjlab."""
    is_turned = saved.get("global_frame") and saved.get("reduce") != "netforce"

    def reading(field: str, is_history: bool) -> Tensor | None:
        if field not in log.history or (is_history and not log.length):
            return None
        if is_turned and field in ("force", "torque"):
            raise UsageError(f"it reads {field} of a contact sensor with global_frame, which only netforce has here")
        values = log.history[field].transpose(1, 2) if is_history else log.history[field][:, 0]
        return values.squeeze(-1)

    return {
        **{field: partial(reading, field, False) for field in FIELDS},
        **{f"{field}_history": partial(reading, field, True) for field in ("force", "torque", "dist")},
    }

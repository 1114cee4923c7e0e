"""The robot as `env.scene["robot"]`: Isaac Lab's Articulation and mjlab's Entity, with their `data`."""

from __future__ import annotations

import math
import re
from typing import Any, Callable, Sequence

import numpy as np
import torch
from torch import Tensor

from isaac_eval.errors import UsageError
from isaac_eval.tasks.rebuilt.model.links import physics_of
from isaac_eval.tasks.rebuilt.source.configs import as_config, resolve_matching_names
from isaac_eval.tasks.rebuilt.source.motion import Motion
from isaac_eval.tasks.rebuilt.source.world import StandIn, World
from isaac_eval.tasks.robots.robot import matching
from isaac_eval.trees import Tree, lookup

Found = Any  # the indices and the names
_MOTION = re.compile(r"(root|body|site|geom)(?:_(link|com))?_(pos|quat|pose|lin_vel|ang_vel|vel|state)_([wb])")
_TITLE = 'env.scene["robot"]'


def saved_robot(world: World) -> Tree:
    return lookup(world.config, "scene.entities.robot" if world.is_mjlab else "scene.robot", {})


class Articulation(StandIn):
    """The robot's parts by name, in the order of training's simulator."""

    def __init__(self, world: World) -> None:
        task = world.task
        joints = list(task.built.joints.names)
        sizes = {"num_joints": len(joints), "num_instances": len(task.qpos), "device": str(task.qpos.device)}
        kind = {"is_fixed_base": False, "is_articulated": True, "is_actuated": True}
        data, cfg = ArticulationData(world), as_config(saved_robot(world))
        super().__init__(world, _TITLE, data=data, cfg=cfg, joint_names=joints, **sizes, **kind)

    def _answer(self, name: str) -> Any:
        world = self._world
        if name == "actuators" and world.is_lab_3:
            return StandIn(world, f"{_TITLE}.actuators", applied_effort=self.data.applied_torque)
        if match := re.fullmatch(r"(body|site|geom|actuator)_names|num_(bodie|site|geom|actuator)s", name):
            names = part_names(world, match[1] or match[2].replace("bodie", "body"))
            return names if match[1] else len(names)
        return NotImplemented

    def find_joints(
        self, name_keys: str | Sequence[str], joint_subset: Sequence[str] | None = None, preserve_order: bool = False
    ) -> Found:
        return resolve_matching_names(name_keys, joint_subset or self.joint_names, preserve_order)

    def find_bodies(self, name_keys: str | Sequence[str], preserve_order: bool = False) -> Found:
        return resolve_matching_names(name_keys, self.body_names, preserve_order)

    def find_sites(self, name_keys: str | Sequence[str], preserve_order: bool = False) -> Found:
        return resolve_matching_names(name_keys, self.site_names, preserve_order)

    def find_geoms(self, name_keys: str | Sequence[str], preserve_order: bool = False) -> Found:
        return resolve_matching_names(name_keys, self.geom_names, preserve_order)

    def find_actuators(self, name_keys: str | Sequence[str], preserve_order: bool = False) -> Found:
        return resolve_matching_names(name_keys, self.actuator_names, preserve_order)


def part_names(world: World, kind: str) -> list[str]:
    if kind == "actuator":
        return _actuated_joints(world)
    if kind != "body":
        return world.names_of(kind)
    if not world.is_mjlab:
        note_body_order(world)
    return list(world.links)


def note_body_order(world: World) -> None:
    world.note(
        f"A term from the source reads the robot's bodies. They are taken to be the {len(world.links)} of "
        f"{world.task.built.robot.path.name}, in the order that Isaac Lab gives such a tree."
    )


def _actuated_joints(world: World) -> list[str]:
    """mjlab numbers its actuators group by group, unless it is told to sort them."""
    robot, joints = saved_robot(world), world.task.built.joints.names
    groups = [each.get("base_cfg") or each for each in lookup(robot, "articulation.actuators") or ()]
    if not (groups and all("stiffness" in group for group in groups)):
        raise UsageError("it needs the order of the robot's actuators, which only the run's own MJCF has")
    picks = [
        resolve_matching_names(group.get("target_names_expr") or group["joint_names_expr"], joints)[1]
        for group in groups
    ]
    names = [name for pick in picks for name in pick]
    return [name for name in joints if name in names] if robot.get("sort_actuators") else names


class ArticulationData(StandIn):
    """The robot's state. Nothing of training's randomisation is in it, such as an encoder's bias."""

    def __init__(self, world: World) -> None:
        super().__init__(world, f"{_TITLE}.data", device=str(world.task.qpos.device))

    def _answer(self, name: str) -> Any:
        if name in _READINGS:
            return _READINGS[name](self._world)
        match = _MOTION.fullmatch(name)
        return _pose_or_velocity(self._world, *match.groups()) if match else NotImplemented


def _pose_or_velocity(world: World, part: str, point: str | None, quantity: str, frame: str) -> Any:
    """Where the reading's name has no `point`, Isaac Lab's velocities are those of the centre of mass."""
    if frame == "b" and (part != "root" or quantity not in ("lin_vel", "ang_vel")):
        return NotImplemented
    if quantity in ("pose", "state"):
        parts = ("pos", "quat") if quantity == "pose" else ("pose", "vel")
        return torch.cat([_pose_or_velocity(world, part, point, each, frame) for each in parts], dim=-1)
    is_com = point == "com" or (not point and "vel" in quantity and not world.is_mjlab and part in ("root", "body"))
    if part == "root":
        return _of_root(world, quantity, is_com, frame)
    motion = _parts(world, "com" if is_com else part)
    if quantity in ("pos", "quat"):
        return motion.position if quantity == "pos" else motion.quaternion
    return motion.velocity[..., {"lin_vel": slice(3), "ang_vel": slice(3, 6), "vel": slice(6)}[quantity]]


def _parts(world: World, kind: str) -> Motion:
    names = part_names(world, "body" if kind == "com" else kind)
    if not names:
        raise UsageError(f"it reads the robot's {kind}s, and {world.task.built.robot.path.name} has none")
    return world.motion(kind, lambda: [world.frame(kind, name) for name in names])


def _of_root(world: World, quantity: str, is_com: bool, frame: str) -> Tensor:
    robot = world.robot
    if quantity == "vel":
        return torch.cat([_of_root(world, each, is_com, frame) for each in ("lin_vel", "ang_vel")], dim=1)
    if quantity in ("pos", "quat") and is_com:
        motion = world.motion("root", lambda: [world.frame("com", world.task.built.robot.base)])
        return (motion.position if quantity == "pos" else motion.quaternion)[:, 0]
    if quantity in ("pos", "quat"):
        return robot.position if quantity == "pos" else world.math.from_wxyz(robot.quaternion)
    point = world.task.model.body_ipos[1] if is_com else np.zeros(3)
    local = robot.angular_velocity if quantity == "ang_vel" else robot.velocity_at(point)
    return local if frame == "b" else (robot.rotation * local.unsqueeze(1)).sum(2)


def _joint_acceleration(world: World) -> Tensor:
    """mjlab gives MuJoCo's own. Isaac Lab takes the change of the velocity over the last physics step."""
    task = world.task
    if world.is_mjlab:
        return task.acceleration[:, task.velocity_columns]
    before = task.readings(task.built.sensors.of_run.velocities)
    return (world.robot.joint_velocity - before) / task.model.opt.timestep * (task.episode_steps > 0).unsqueeze(1)


def _targets(kind: str) -> Callable[[World], Tensor]:
    def read(world: World) -> Tensor:
        kinds = world.task.built.joints.kinds_of_action
        return world.task.control()[:, : len(kinds)] * world.rows([each == kind for each in kinds])

    return read


def _limits(world: World, is_soft: bool = False) -> Tensor:
    def make() -> Tensor:
        robot = saved_robot(world)
        factor = (robot.get("articulation") or robot).get("soft_joint_pos_limit_factor", 1.0) if is_soft else 1.0
        joints = [world.task.model.joint(name) for name in world.task.built.joints.names]
        bounds = [
            joint.range.mean() + np.ptp(joint.range) * factor * np.array([-0.5, 0.5])
            if joint.limited[0]
            else (-math.inf, math.inf)
            for joint in joints
        ]
        return world.rows(bounds)

    return world.task.keep(("limits", is_soft), make)


def _default_velocity(world: World) -> Tensor:
    def make() -> Tensor:
        names, saved = world.task.built.joints.names, lookup(saved_robot(world), "init_state.joint_vel") or {}
        speeds = {name: speed for pattern, speed in saved.items() for name in matching(pattern, names)}
        return world.rows([speeds.get(name, 0.0) for name in names])

    return world.task.keep("default velocity", make)


def _default_root_state(world: World) -> Tensor:
    start = saved_robot(world)["init_state"]
    return world.rows([*start["pos"], *start["rot"], *start.get("lin_vel", [0] * 3), *start.get("ang_vel", [0] * 3)])


def _gravity(world: World) -> Tensor:
    """A unit vector, but for Isaac Lab on Newton."""
    gravity = np.array(world.task.built.contract.gravity)
    is_whole = world.is_lab_3 and "newton" in physics_of(world.saved)
    return world.rows(gravity if is_whole else gravity / np.linalg.norm(gravity))


def _masses(world: World) -> Tensor:
    stated, model = world.task.built.robot.source.link_masses, world.task.model
    fused = {name: frame.body for name, frame in world.links.items() if frame.body != name}
    own = {
        name: stated[name] if name in fused else float(model.body(name).mass[0]) for name in part_names(world, "body")
    }
    for name, body in fused.items():
        own[body] -= own[name]
    return world.rows(list(own.values()))


def _actuator_force(world: World) -> Tensor:
    return world.robot.of_joints(world.robot.joint_torque, [re.escape(name) for name in _actuated_joints(world)])


def _of_motors(key: str) -> Callable[[World], Tensor]:
    return lambda world: world.rows(getattr(world.task.built.motors, key))


_NAMED: dict[str, Callable[[World], Any]] = {
    "joint_pos joint_pos_biased": lambda world: world.robot.joint_position,
    "joint_vel": lambda world: world.robot.joint_velocity,
    "joint_acc": _joint_acceleration,
    "applied_torque qfrc_actuator": lambda world: world.robot.joint_torque,
    "actuator_force": _actuator_force,
    "joint_pos_target": _targets("position"),
    "joint_vel_target": _targets("velocity"),
    "joint_effort_target": _targets("effort"),
    "default_joint_pos": lambda world: world.robot.default_pose.expand_as(world.robot.joint_position),
    "default_joint_vel": _default_velocity,
    "encoder_bias": lambda world: torch.zeros_like(world.robot.joint_position),
    "joint_pos_limits default_joint_pos_limits joint_limits default_joint_limits": _limits,
    "soft_joint_pos_limits": lambda world: _limits(world, is_soft=True),
    "joint_vel_limits soft_joint_vel_limits joint_velocity_limits": _of_motors("velocity_limit"),
    "default_joint_stiffness": _of_motors("stiffness"),
    "default_joint_damping": _of_motors("damping"),
    "joint_armature default_joint_armature": lambda world: world.rows(world.task.built.armature),
    "default_mass": _masses,
    "default_root_state": _default_root_state,
    "default_root_pose": lambda world: _default_root_state(world)[:, :7],
    "default_root_vel": lambda world: _default_root_state(world)[:, 7:],
    "projected_gravity_b": lambda world: world.robot.gravity,
    "heading_w": lambda world: world.robot.heading,
    "GRAVITY_VEC_W gravity_vec_w": _gravity,
    "FORWARD_VEC_B forward_vec_b": lambda world: world.rows([1, 0, 0]),
    "joint_names": lambda world: list(world.task.built.joints.names),
    "body_names": lambda world: part_names(world, "body"),
}
_READINGS = {name: read for names, read in _NAMED.items() for name in names.split()}

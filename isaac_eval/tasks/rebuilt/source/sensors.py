"""The sensors that follow from the robot's motion and the ground: ray casters, IMUs, and MuJoCo's own in mjlab."""

from __future__ import annotations

import math
from typing import Any, Callable, NamedTuple

import numpy as np
import torch
from torch import Tensor

from isaac_eval.errors import UsageError
from isaac_eval.tasks.rebuilt.mdp.robot_state import crossing
from isaac_eval.tasks.rebuilt.mdp.terms import MOST_SCAN_POINTS
from isaac_eval.tasks.rebuilt.model.run_sensors import link_pattern
from isaac_eval.tasks.rebuilt.source.configs import as_config
from isaac_eval.tasks.rebuilt.source.motion import Motion
from isaac_eval.tasks.rebuilt.source.world import Readings, StandIn, World
from isaac_eval.tasks.robots.source import Frame
from isaac_eval.trees import Tree, lookup

_DOWN = (0.0, 0.0, -1.0)
_SLOPE_STEP = 0.01  # m, over which the ground's normal is taken
_MJLAB_FRAMES = {"xbody": "body", "body": "com", "site": "site", "geom": "geom"}  # as MuJoCo's sensors mean them


class Hits(NamedTuple):
    """Where rays meet the ground. Each tensor is (num_envs, frames, rays, ...)."""

    starts: Tensor
    points: Tensor
    distances: Tensor
    missed: Tensor


class RayCaster(StandIn):
    """Rays from a grid or from rings, which see only the ground. On uneven ground they must point straight down."""

    def __init__(self, world: World, title: str, saved: Tree) -> None:
        starts, direction = _rays(saved.get("pattern") or saved["pattern_cfg"], world.is_mjlab, title)
        alignment = {True: "yaw", False: "base", None: saved.get("ray_alignment")}[saved.get("attach_yaw_only")]
        if world.is_mjlab:
            listed = saved["frame"] if isinstance(saved["frame"], list) else [saved["frame"]]
            frames = [world.frame(each["type"], each["name"]) for each in listed]
        else:
            frames, offset = [_frame_at(world, saved)], world.offset(saved.get("offset"))
            starts, direction = starts + offset[:3, 3], offset[:3, :3] @ direction
        if world.task.built.terrain and (alignment not in ("yaw", "world") or not np.allclose(direction, _DOWN)):
            raise UsageError(f"it reads {title}, whose rays tilt. Those are cast only on flat ground")
        rays = {"_starts": world.task.constant(starts), "_direction": world.task.constant(direction)}
        sizes = {"num_rays": len(starts) * len(frames), "num_frames": len(frames), "num_rays_per_frame": len(starts)}
        own = {"cfg": as_config(saved), "_frames": frames, "_alignment": alignment}
        super().__init__(world, title, data=Readings(world, title, self._readings(world)), **own, **rays, **sizes)

    def _readings(self, world: World) -> dict[str, Any]:
        pose = {"pos_w": lambda: self._motion.position[:, 0], "quat_w": lambda: self._motion.quaternion[:, 0]}
        if not world.is_mjlab:
            return {**pose, "ray_hits_w": lambda: self._points(math.inf)}
        return {
            **pose,
            "frame_pos_w": lambda: self._motion.position,
            "frame_quat_w": lambda: self._motion.quaternion,
            "hit_pos_w": lambda: self._points(self._hits.starts),
            "distances": lambda: self._hits.distances.masked_fill(self._hits.missed, -1.0).flatten(1),
            "normals_w": self._normals,
            "heights": self._heights,
        }

    @property
    def _motion(self) -> Motion:
        return self._world.motion(self._title, lambda: self._frames)

    @property
    def _hits(self) -> Hits:
        return self._world.now((self._title, "hits"), self._cast)

    def _cast(self) -> Hits:
        world, rotation = self._world, self._motion.rotation
        if self._alignment != "base":
            yaw = torch.atan2(rotation[..., 1, 0], rotation[..., 0, 0]) * (self._alignment == "yaw")
            rotation = world.math.matrix_from_euler(yaw.unsqueeze(-1), "Z")
        starts = self._motion.position.unsqueeze(2) + self._starts @ rotation.transpose(2, 3)
        turns_rays = world.is_mjlab or self._alignment == "base"
        direction = (rotation @ self._direction).unsqueeze(2) if turns_rays else self._direction
        ground = world.task.ground_height(starts.flatten(1, 2)[..., :2]).view(starts.shape[:3])
        distances = (ground - starts[..., 2]) / direction[..., 2]
        points = starts + distances.unsqueeze(3) * direction
        points[..., 2] = ground  # exactly, though the ray may start far above it
        return Hits(
            starts, points, distances, ~((distances >= 0) & (distances <= self.cfg.get("max_distance", math.inf)))
        )

    def _points(self, for_misses: Tensor | float) -> Tensor:
        return torch.where(self._hits.missed.unsqueeze(3), for_misses, self._hits.points).flatten(1, 2)

    def _normals(self) -> Tensor:
        task, places = self._world.task, self._points(0.0)[..., :2]
        steps = task.constant(np.eye(2) * _SLOPE_STEP / 2)
        falls = [task.ground_height(places - step) - task.ground_height(places + step) for step in steps]
        normals = self._world.math.normalize(torch.stack((*falls, torch.full_like(falls[0], _SLOPE_STEP)), dim=2))
        return normals * ~self._hits.missed.flatten(1).unsqueeze(2)

    def _heights(self) -> Tensor:
        """Of each frame above the ground, as mjlab's TerrainHeightSensor gives them. One that is under it has 0."""
        above = self._motion.position[..., 2:] - self._hits.points[..., 2]
        missed, reach = self._hits.missed & (above > 0), self.cfg.max_distance
        in_world = self._motion.position[..., 2:].clamp(0.0, reach)  # which a frame gives whose rays all miss
        heights = torch.where(missed.all(2, keepdim=True), in_world, above.clamp(0.0, reach))
        reductions: dict[str, Callable[[Tensor, int], Tensor]] = {
            "min": torch.amin,
            "max": torch.amax,
            "mean": torch.mean,
        }
        return heights if self.cfg.reduction == "none" else reductions[self.cfg.reduction](heights, 2)


def _rays(pattern: Tree, is_mjlab: bool, title: str) -> tuple[np.ndarray, np.ndarray]:
    """Where a pattern's rays start, (rays, 3), and their direction."""
    is_grid = "resolution" in pattern and str(pattern.get("func", ":grid_pattern")).endswith(":grid_pattern")
    if is_grid and math.prod(side / pattern["resolution"] + 1 for side in pattern["size"]) <= MOST_SCAN_POINTS:
        step = pattern["resolution"]
        x, y = (np.arange(-side / 2, side / 2 + (step / 2 if is_mjlab else 1e-9), step) for side in pattern["size"])
        places = np.stack(np.meshgrid(x, y, indexing="xy" if pattern.get("ordering", "xy") == "xy" else "ij"), axis=-1)
    elif "rings" in pattern and sum(ring["num_samples"] for ring in pattern["rings"]) <= MOST_SCAN_POINTS:
        rings = [
            ring["radius"] * np.exp(2j * np.pi * np.arange(ring["num_samples"]) / ring["num_samples"])
            for ring in pattern["rings"]
        ]
        around = np.concatenate([[0j] * pattern["include_center"], *rings])
        places = np.stack((around.real, around.imag), axis=-1)
    else:
        raise UsageError(f"it reads {title}, whose rays are no grid or rings of up to {MOST_SCAN_POINTS:,} points")
    direction = np.array(pattern.get("direction", _DOWN), float)
    return np.pad(places.reshape(-1, 2), ((0, 0), (0, 1))), direction / np.linalg.norm(direction)


def _frame_at(world: World, saved: Tree) -> Frame:
    """The link that an Isaac Lab sensor is on."""
    robot, pattern = world.task.built.robot, link_pattern(saved, world.saved)
    if not (pattern and (frames := robot.frames(pattern))):
        raise UsageError(f"it reads a sensor at {saved['prim_path']}, and {robot.path.name} has no such body")
    return frames[0]


def _acceleration(world: World, frame: Frame, gravity_bias: np.ndarray) -> Tensor:
    """What an accelerometer in this frame reads in the last physics step."""
    task, robot = world.task, world.robot
    if frame.body != task.built.robot.base:
        raise UsageError(f"it reads an accelerometer on {frame.body}, and only one on the base is known here")
    arm = task.constant(crossing(frame.offset[:3, 3]))
    of_origin = ((task.acceleration[:, :3] + task.constant(gravity_bias)).unsqueeze(2) * robot.rotation).sum(1)
    inward = torch.linalg.cross(robot.angular_velocity, robot.angular_velocity @ arm)
    return (of_origin + task.acceleration[:, 3:6] @ arm + inward) @ task.constant(frame.offset[:3, :3])


class Imu(StandIn):
    """Isaac Lab's Imu, and its Pva from 3.0 on."""

    def __init__(self, world: World, title: str, saved: Tree) -> None:
        link = _frame_at(world, saved)
        frame = Frame(link.body, link.offset @ world.offset(saved.get("offset")))
        weight = -np.array(world.task.built.contract.gravity) * (not str(saved["class_type"]).endswith("Pva"))

        def motion() -> Motion:
            return world.motion(title, lambda: [frame])

        def acceleration() -> Tensor:
            world.note(
                f"{title} gives MuJoCo's acceleration in the last physics step. Isaac Lab takes a difference of "
                "velocities, which is larger where the sensor is read less often than the physics steps."
            )
            return _acceleration(world, frame, np.array(saved.get("gravity_bias", weight)))

        readings = {
            "pos_w": lambda: motion().position[:, 0],
            "quat_w": lambda: motion().quaternion[:, 0],
            "lin_vel_b": lambda: motion().local(motion().velocity[..., :3])[:, 0],
            "ang_vel_b": lambda: motion().local(motion().velocity[..., 3:])[:, 0],
            "projected_gravity_b": lambda: -motion().rotation[:, 0, 2],
            "lin_acc_b": acceleration,
        }
        super().__init__(world, title, data=Readings(world, title, readings), cfg=as_config(saved))


class BuiltinSensor(StandIn):
    """One of MuJoCo's own sensors in mjlab, which the run or the robot's MJCF defines."""

    def __init__(self, world: World, title: str, saved: Tree) -> None:
        super().__init__(world, title, cfg=as_config(saved))

    def _answer(self, name: str) -> Any:
        if name != "data":
            return NotImplemented
        world, kind, part = self._world, self.cfg.sensor_type, self.cfg.obj
        if kind in ("jointpos", "jointvel", "jointactuatorfrc"):
            robot = world.robot
            values = {"jointpos": robot.joint_position, "jointvel": robot.joint_velocity}.get(kind, robot.joint_torque)
            reading = robot.of_joints(values, [part.name])
        elif kind == "accelerometer":
            reading = _acceleration(world, world.frame("site", part.name), -np.array(world.task.built.contract.gravity))
        else:
            reading = self._of_frame(kind)
        cutoff = self.cfg.get("cutoff")
        return reading.clamp(-cutoff, cutoff) if cutoff and not kind.endswith(("axis", "quat")) else reading

    def _of_frame(self, kind: str) -> Tensor:
        own, reference = self._motion("obj"), self._motion("ref")
        if own and kind in ("gyro", "velocimeter"):
            return own.local(own.velocity[..., 3:] if kind == "gyro" else own.velocity[..., :3])[:, 0]
        if own and not reference and kind in ("framelinvel", "frameangvel"):
            return own.velocity[:, 0, 3:] if kind == "frameangvel" else own.velocity[:, 0, :3]
        if own and not reference and kind == "framequat":
            return own.quaternion[:, 0]
        if kind == "framepos":
            vector = own.position if own else self._world.rows(np.zeros((1, 3)))
            vector = vector - reference.position if reference else vector
        elif kind in ("framexaxis", "frameyaxis", "framezaxis"):
            vector = (own.rotation if own else self._world.rows(np.eye(3)[None]))[..., "xyz".index(kind[5])]
        else:
            raise UsageError(f"it reads {self._title}, and such a {kind} sensor is not known here")
        return (reference.local(vector) if reference else vector)[:, 0]

    def _motion(self, role: str) -> Motion | None:
        """None for the world's own frame."""
        world, kind, name = self._world, lookup(self.cfg, f"{role}.type"), lookup(self.cfg, f"{role}.name")
        if not name or name == "world":
            return None
        return world.motion((self._title, role), lambda: [world.frame(_MJLAB_FRAMES.get(kind, kind), name)])

"""The stock observations and terminations of Isaac Lab and mjlab, over the stand-in for their env.

A project's own terms call them. They also play those of a run that have no standard term here, such as an IMU's.
"""

from __future__ import annotations

from typing import Any, Callable

import torch
from torch import Tensor

from isaac_eval.tasks.rebuilt.source.configs import SceneEntityCfg

Entity = SceneEntityCfg
_ROBOT, _IMU, _PVA = Entity("robot"), Entity("imu"), Entity("pva")


def _data(env: Any, entity: Entity) -> Any:
    return env.scene[entity.name].data


def _reading(name: str, usual: Entity = _ROBOT) -> Callable[..., Tensor]:
    """The term that gives one reading as it is."""
    return lambda env, asset_cfg=usual: getattr(_data(env, asset_cfg), name)


def _of_joints(name: str) -> Callable[..., Tensor]:
    return lambda env, asset_cfg=_ROBOT: getattr(_data(env, asset_cfg), name)[:, asset_cfg.joint_ids]


def _offsets(name: str, env: Any, entity: Entity) -> Tensor:
    return _of_joints(name)(env, entity) - _of_joints(f"default_{name}")(env, entity)


def joint_vel_rel(env: Any, asset_cfg: Entity = _ROBOT) -> Tensor:
    return _offsets("joint_vel", env, asset_cfg)


def last_action(env: Any, action_name: str | None = None) -> Tensor:
    return env.action_manager.get_term(action_name).raw_actions if action_name else env.action_manager.action


def generated_commands(env: Any, command_name: str) -> Tensor:
    return env.command_manager.get_command(command_name)


def time_out(env: Any) -> Tensor:
    return env.episode_length_buf >= env.max_episode_length


def bad_orientation(env: Any, limit_angle: float, asset_cfg: Entity = _ROBOT) -> Tensor:
    return (-_data(env, asset_cfg).projected_gravity_b[:, 2]).clamp(-1, 1).acos() > limit_angle


def root_height_below_minimum(env: Any, minimum_height: float, asset_cfg: Entity = _ROBOT) -> Tensor:
    return _data(env, asset_cfg).root_pos_w[:, 2] < minimum_height


class IsaacLab:
    """Those that only Isaac Lab has, or has in its own form."""

    @staticmethod
    def joint_pos_rel(env: Any, asset_cfg: Entity = _ROBOT) -> Tensor:
        return _offsets("joint_pos", env, asset_cfg)

    @staticmethod
    def base_pos_z(env: Any, asset_cfg: Entity = _ROBOT) -> Tensor:
        return _data(env, asset_cfg).root_pos_w[:, 2:]

    @staticmethod
    def root_pos_w(env: Any, asset_cfg: Entity = _ROBOT) -> Tensor:
        return _data(env, asset_cfg).root_pos_w - env.scene.env_origins

    @staticmethod
    def root_quat_w(env: Any, make_quat_unique: bool = False, asset_cfg: Entity = _ROBOT) -> Tensor:
        quaternion = _data(env, asset_cfg).root_quat_w
        return env._world.math.quat_unique(quaternion) if make_quat_unique else quaternion

    @staticmethod
    def body_pose_w(env: Any, asset_cfg: Entity = _ROBOT) -> Tensor:
        origins = torch.nn.functional.pad(env.scene.env_origins, (0, 4)).unsqueeze(1)
        return (_data(env, asset_cfg).body_pose_w[:, asset_cfg.body_ids] - origins).flatten(1)

    @staticmethod
    def body_projected_gravity_b(env: Any, asset_cfg: Entity = _ROBOT) -> Tensor:
        rotations = env._world.math.matrix_from_quat(_data(env, asset_cfg).body_quat_w[:, asset_cfg.body_ids])
        return -rotations[..., 2, :].flatten(1)

    @staticmethod
    def joint_pos_limit_normalized(env: Any, asset_cfg: Entity = _ROBOT) -> Tensor:
        bounds = _of_joints("soft_joint_pos_limits")(env, asset_cfg).unbind(2)
        return env._world.math.scale_transform(_of_joints("joint_pos")(env, asset_cfg), *bounds)

    @staticmethod
    def height_scan(env: Any, sensor_cfg: Entity, offset: float = 0.5) -> Tensor:
        data = _data(env, sensor_cfg)
        return data.pos_w[:, 2:] - offset - data.ray_hits_w[..., 2]

    @staticmethod
    def current_time_s(env: Any) -> Tensor:
        return env.step_dt * env.episode_length_buf[:, None]

    @staticmethod
    def remaining_time_s(env: Any) -> Tensor:
        return env.max_episode_length_s - IsaacLab.current_time_s(env)

    @staticmethod
    def illegal_contact(env: Any, threshold: float, sensor_cfg: Entity) -> Tensor:
        forces = _data(env, sensor_cfg).net_normal_forces_w_history[:, :, sensor_cfg.body_ids]
        return forces.norm(dim=3).amax((1, 2)) > threshold

    @staticmethod
    def joint_pos_out_of_manual_limit(env: Any, bounds: Any, asset_cfg: Entity = _ROBOT) -> Tensor:
        angles = _of_joints("joint_pos")(env, asset_cfg)
        return ((angles < bounds[0]) | (angles > bounds[1])).any(1)

    @staticmethod
    def joint_pos_out_of_limit(env: Any, asset_cfg: Entity = _ROBOT) -> Tensor:
        bounds = _of_joints("soft_joint_pos_limits")(env, asset_cfg).unbind(2)
        return IsaacLab.joint_pos_out_of_manual_limit(env, bounds, asset_cfg)

    @staticmethod
    def joint_vel_out_of_manual_limit(env: Any, max_velocity: Any, asset_cfg: Entity = _ROBOT) -> Tensor:
        return (_of_joints("joint_vel")(env, asset_cfg).abs() > max_velocity).any(1)

    @staticmethod
    def joint_vel_out_of_limit(env: Any, asset_cfg: Entity = _ROBOT) -> Tensor:
        limits = _of_joints("soft_joint_vel_limits")(env, asset_cfg)
        return IsaacLab.joint_vel_out_of_manual_limit(env, limits, asset_cfg)


class Mjlab:
    """Those that only mjlab has, or has in its own form."""

    @staticmethod
    def joint_pos_rel(env: Any, biased: bool = False, asset_cfg: Entity = _ROBOT) -> Tensor:
        return _offsets("joint_pos", env, asset_cfg)

    @staticmethod
    def builtin_sensor(env: Any, sensor_name: str) -> Tensor:
        return env.scene[sensor_name].data

    @staticmethod
    def projected_gravity_from_sensor(env: Any, sensor_name: str) -> Tensor:
        return -env.scene[sensor_name].data

    @staticmethod
    def height_scan(env: Any, sensor_name: str, offset: float = 0.0, miss_value: float | None = None) -> Tensor:
        sensor = env.scene[sensor_name]
        frames = sensor.data.frame_pos_w[..., 2].repeat_interleave(sensor.num_rays_per_frame, dim=1)
        missed = sensor.cfg.max_distance if miss_value is None else miss_value
        return (frames - offset - sensor.data.hit_pos_w[..., 2]).masked_fill(sensor.data.distances < 0, missed)

    @staticmethod
    def foot_height(env: Any, sensor_name: str | None = None, asset_cfg: Entity = _ROBOT) -> Tensor:
        """Earlier releases take the heights of sites in the world, and later ones those of a sensor."""
        if sensor_name:
            return env.scene[sensor_name].data.heights
        return _data(env, asset_cfg).site_pos_w[:, asset_cfg.site_ids, 2]

    @staticmethod
    def foot_air_time(env: Any, sensor_name: str) -> Tensor:
        return env.scene[sensor_name].data.current_air_time

    @staticmethod
    def foot_contact(env: Any, sensor_name: str) -> Tensor:
        return env.scene[sensor_name].data.found.sign()

    @staticmethod
    def foot_contact_forces(env: Any, sensor_name: str) -> Tensor:
        forces = env.scene[sensor_name].data.force.flatten(1)
        return forces.abs().log1p().copysign(forces)

    @staticmethod
    def illegal_contact(env: Any, sensor_name: str, force_threshold: float = 10.0) -> Tensor:
        data = env.scene[sensor_name].data
        if data.force_history is None:
            return data.found.amax(1) > 0
        return data.force_history.norm(dim=3).amax((1, 2)) > force_threshold


def _functions_of(holder: type) -> dict[str, Callable[..., Tensor]]:
    return {name: getattr(holder, name) for name in vars(holder) if not name.startswith("_")}


_OF_BOTH: dict[str, Callable[..., Tensor]] = {
    "base_lin_vel": _reading("root_lin_vel_b"),
    "base_ang_vel": _reading("root_ang_vel_b"),
    "projected_gravity": _reading("projected_gravity_b"),
    "joint_vel_rel": joint_vel_rel,
    "last_action": last_action,
    "generated_commands": generated_commands,
    "time_out": time_out,
    "bad_orientation": bad_orientation,
    "root_height_below_minimum": root_height_below_minimum,
}
STOCK_TERMS = {
    "isaaclab": {
        **_OF_BOTH,
        **_functions_of(IsaacLab),
        **{name: _reading(name) for name in ("root_lin_vel_w", "root_ang_vel_w")},
        **{name: _of_joints(name) for name in ("joint_pos", "joint_vel")},
        "joint_effort": _of_joints("applied_torque"),
        "imu_orientation": _reading("quat_w", _IMU),
        "imu_projected_gravity": _reading("projected_gravity_b", _IMU),
        "imu_ang_vel": _reading("ang_vel_b", _IMU),
        "imu_lin_acc": _reading("lin_acc_b", _IMU),
        "pva_orientation": _reading("quat_w", _PVA),
        "pva_projected_gravity": _reading("projected_gravity_b", _PVA),
    },
    "mjlab": {**_OF_BOTH, **_functions_of(Mjlab)},
}

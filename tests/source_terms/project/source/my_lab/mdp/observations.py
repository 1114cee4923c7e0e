import dataclasses

import isaaclab.utils.math as math_utils
import no_such_plotting_package
import torch
from isaaclab.assets import Articulation
from isaaclab.managers import ManagerTermBase, SceneEntityCfg
from isaaclab.markers import VisualizationMarkers
from isaaclab.sensors import ContactSensor

from .. import GAIT_PERIOD, mdp

ROBOT = SceneEntityCfg("robot")
MARKERS = VisualizationMarkers()


@dataclasses.dataclass
class Clock:
    period: "float" = GAIT_PERIOD


@torch.jit.script
def down_in(quaternion: torch.Tensor, down: torch.Tensor):
    return math_utils.quat_rotate_inverse(quaternion, down)


def gravity(env, asset_cfg: SceneEntityCfg = ROBOT):
    robot: Articulation = env.scene[asset_cfg.name]
    return down_in(robot.data.root_quat_w, robot.data.GRAVITY_VEC_W)


def clock(env):
    angle = 2 * torch.pi * env.episode_length_buf[:, None] * env.step_dt / Clock().period
    return torch.cat((angle.sin(), angle.cos()), dim=1)


def euler(env):
    return torch.stack(math_utils.euler_xyz_from_quat(env.scene["robot"].data.root_quat_w), dim=1)


def angles(env, asset_cfg):
    return mdp.joint_pos_rel(env, asset_cfg)


def reading(env, path):
    """Any expression over the env."""
    return eval(path, {"env": env, "robot": env.scene["robot"], "data": env.scene["robot"].data})


def feet_forces(env, sensor_cfg):
    sensor = env.scene.sensors[sensor_cfg.name]
    assert isinstance(sensor, ContactSensor)
    return sensor.data.net_forces_w[:, sensor_cfg.body_ids]


class Counter(ManagerTermBase):
    def __init__(self, cfg, env):
        super().__init__(cfg, env)
        self.calls = torch.zeros(self.num_envs, 1)

    def reset(self, env_ids=None):
        self.calls[env_ids] = 0

    def __call__(self, env, step):
        self.calls += step
        return self.calls


def wander(env):
    if not hasattr(env, "_wander"):
        env._wander = torch.zeros(env.num_envs, 1)
    env._wander = env._wander + torch.rand(env.num_envs, 1)
    return env._wander


def distance(env):
    if not hasattr(env, "distance"):
        env.distance = torch.zeros(env.num_envs, 1)
    return env.distance


def leg_offset(env):
    return getattr(env, "leg_offset", torch.zeros(env.num_envs, 1))


def draw_leg_offset(env, env_ids, offset):
    if not hasattr(env, "leg_offset"):
        env.leg_offset = torch.zeros(env.num_envs, 1)
    env.leg_offset[env_ids] = offset


def masses_or_zeros(env):
    try:
        return env.scene["robot"].root_physx_view.get_masses()
    except Exception:
        return torch.zeros(env.num_envs, 1)


def plotted(env):
    return no_such_plotting_package.plot(env)


def marked(env):
    return MARKERS.count


def strayed(env, metres):
    return (env.scene["robot"].data.root_pos_w - env.scene.env_origins)[:, :2].norm(dim=1) > metres


_TICKS = {}


def ticks(env):
    """Counts its calls in a global, in the env's extras, and in a plain number."""
    counts = [place.setdefault("ticks", torch.zeros(env.num_envs, 1)).add_(1) for place in (_TICKS, env.extras)]
    env.ticks = getattr(env, "ticks", 0) + 1
    return torch.cat([*counts, torch.full((env.num_envs, 1), env.ticks)], dim=1)


def gives_up(env):
    raise SystemExit("no simulator")

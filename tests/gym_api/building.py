"""Small scenes, built through the API as a task builds them."""

import numpy as np
import torch

from isaac_eval.gym_api.backend import Backend, creating_sims
from isaac_eval.gym_api.modules import gymapi, gymtorch
from isaac_eval.gym_api.sim.properties import Tuning
from tests.robots import quadruped

gym = gymapi.acquire_gym()
wrap, unwrap = gymtorch.wrap_tensor, gymtorch.unwrap_tensor
CPU, WARP = Backend(threads=1), Backend(warp=True)
DT, G = 0.005, 9.81
STANCE = torch.tensor([0.0, 0.8, -1.5] * 4)


def make_sim(backend=CPU, gravity=-G, floor=1.0, dt=DT, substeps=1):
    """`floor` is the friction of a plane, or None for no ground."""
    params = gymapi.SimParams(dt, substeps, gymapi.UP_AXIS_Z, gymapi.Vec3(0, 0, gravity))
    with creating_sims(backend):
        sim = gym.create_sim(0, -1, gymapi.SIM_PHYSX, params)
    if floor is not None:
        gym.add_ground(sim, gymapi.PlaneParams(floor, floor, normal=gymapi.Vec3(0, 0, 1)))
    return sim


def options(**changes):
    return gymapi.AssetOptions(**{"angular_damping": 0, "max_angular_velocity": 1000, **changes})


def at(x=0.0, y=0.0, z=0.0, turn=None):
    return gymapi.Transform(gymapi.Vec3(x, y, z), turn)


def load(sim, path, **changes):
    return gym.load_asset(sim, str(path.parent), path.name, options(**changes))


def load_text(sim, folder, text, name="asset.xml", **changes):
    (folder / name).write_text(text)
    return load(sim, folder / name, **changes)


def populate(sim, *placed, count=2, filter=1, spacing=0.0):
    """Each env gets these pairs of an asset and its pose."""
    for index in range(count):
        env = gym.create_env(sim, gymapi.Vec3(), gymapi.Vec3(spacing, spacing, 0), 2)
        for number, (asset, pose) in enumerate(placed):
            gym.create_actor(env, asset, pose, f"actor{number}", index, filter)
    return sim


def set_dofs(sim, **values):
    for env in sim.envs:
        properties = gym.get_actor_dof_properties(env, 0)
        for key, value in values.items():
            properties[key] = value
        gym.set_actor_dof_properties(env, 0, properties)


def read(sim, name):
    """A fresh copy of one of the tensors, with a row for each env."""
    tensor = wrap(getattr(gym, f"acquire_{name}_tensor")(sim))
    getattr(gym, f"refresh_{name}_tensor")(sim)
    return tensor.unflatten(0, (len(sim.envs), -1)).clone()


def model_of(sim):
    """A new MuJoCo model of the first env, as it was created and steadied."""
    return sim.world.nominal_model(sim.world.armature(Tuning()))


def poses_of(sim, origins=None):
    """(num_envs, bodies, 7), as they are drawn."""
    return sim.drawing.poses_at(sim.drawing.configuration(origins).numpy())


def simulate(sim, steps):
    for _ in range(steps):
        gym.simulate(sim)


def standing(path, sim=None, place=(0, 0, 0.28), count=2, **changes):
    """Quadrupeds whose position drives hold them in their stance."""
    sim = sim or make_sim()
    populate(sim, (load(sim, path, **changes), at(*place)), count=count)
    set_dofs(sim, driveMode=gymapi.DOF_MODE_POS, stiffness=40, damping=1)
    stance = np.zeros(12, gymapi.DofState.dtype)
    stance["pos"] = STANCE
    for env in sim.envs:
        gym.set_actor_dof_states(env, 0, stance, gymapi.STATE_ALL)
        gym.set_actor_dof_position_targets(env, 0, stance["pos"])
    return sim


def wheel(moment=0.02, limit='effort="5" velocity="10"', more=""):
    """A wheel on a hub of twice its inertia, about z."""
    links = quadruped.link("hub", 1, "0 0 0", (2 * moment,) * 3) + quadruped.link("wheel", 1, "0 0 0", (moment,) * 3)
    ends = '<parent link="hub"/><child link="wheel"/><axis xyz="0 0 1"/>'
    return (
        f'<robot name="wheel">{links}<joint name="axle" type="continuous">{ends}<limit {limit}/>{more}</joint></robot>'
    )


LIMB = """<mujoco><compiler angle="radian"/><option apirate="200"/><worldbody><geom type="plane" size="1 1 1"/>
<body name="trunk" pos="0 0 5"><freejoint/><geom size="0.1" material="undefined"/>
  <body name="head" pos="0 0 0.2"><geom size="0.05"/></body>
  <body name="thigh" pos="0 0 -0.2"><geom type="box" size="0.03 0.05 0.1" pos="0 0 -0.1"/>
    <joint name="z_first" axis="1 0 0"/><joint name="hip_z" axis="0 0 1"/><joint name="hip_y" axis="0 1 0"/>
    <body name="shin" pos="0 0 -0.25"><geom size="0.04" pos="0 0 -0.1"/>
      <joint name="knee" axis="0 1 0" range="-2 0" armature="0.02" damping="0.3"/>
</body></body></body></worldbody>
<actuator><position joint="knee" kp="7" forcerange="-3 3"/><motor joint="hip_z" gear="45"/></actuator></mujoco>"""

"""The same calls on both back ends. Warp runs on its CPU device."""

import pytest
import torch

from isaac_eval.gym_api.modules import gymapi
from tests.gym_api.building import (
    CPU,
    STANCE,
    WARP,
    at,
    gym,
    load,
    make_sim,
    options,
    populate,
    read,
    set_dofs,
    simulate,
    unwrap,
)

pytestmark = pytest.mark.slow
TOLERANCES = {
    "actor_root_state": 2e-3,
    "dof_state": 2e-2,
    "rigid_body_state": 2e-2,
    "dof_force": 2e-2,
    "net_contact_force": 0.2,
    "force_sensor": 0.2,
}


def play(urdf, backend):
    """Three unlike envs, each with a robot, a fixed ball that is moved, and a loose one."""
    sim = make_sim(backend, substeps=2)
    robot = load(sim, urdf, armature=0.005, angular_damping=0.1)
    for dynamics in (False, True):
        gym.create_asset_force_sensor(robot, 4, at(), gymapi.ForceSensorProperties(dynamics))
    fixed, loose = (gym.create_sphere(sim, 0.05, options(fix_base_link=each)) for each in (True, False))
    populate(sim, (robot, at(z=0.275)), (fixed, at(x=2)), (loose, at(x=1, z=0.1)), count=3)
    set_dofs(sim, driveMode=gymapi.DOF_MODE_POS, stiffness=40, damping=1, velocity=3)
    gym.set_dof_state_tensor(sim, unwrap(torch.stack([STANCE, 0 * STANCE], 1).repeat(3, 1)))
    gym.set_dof_position_target_tensor(sim, unwrap(STANCE.repeat(3)))
    bodies, dofs = gym.get_actor_rigid_body_properties(sim.envs[1], 0), gym.get_actor_dof_properties(sim.envs[1], 0)
    bodies[0].mass, bodies[0].com.y, dofs["friction"], dofs["stiffness"] = 6, 0.02, 0.1, 30
    gym.set_actor_rigid_body_properties(sim.envs[1], 0, bodies, True)
    gym.set_actor_dof_properties(sim.envs[1], 0, dofs)
    gym.set_actor_scale(sim.envs[1], 2, 1.5)
    sim.tune(slice(2, 3), friction=0.5, motor=0.8, payload=1)
    simulate(sim, 30)
    readings = [{name: read(sim, name) for name in TOLERANCES}]

    roots, params = read(sim, "actor_root_state"), gym.get_sim_params(sim)
    roots[:, 1, :3], params.gravity.x = torch.tensor([0.5, 0.5, 1]), 1
    gym.set_actor_root_state_tensor_indexed(sim, unwrap(roots), unwrap(torch.tensor([4])), 1)
    gym.set_sim_params(sim, params)
    gym.set_dof_actuation_force_tensor(sim, unwrap(torch.linspace(-3, 3, 36)))
    gym.apply_rigid_body_force_tensors(sim, unwrap(torch.ones(3, 19, 3)), space=gymapi.LOCAL_SPACE)
    simulate(sim, 5)
    return [*readings, {name: read(sim, name) for name in TOLERANCES}]


def test_every_tensor_agrees(urdf):
    for on_cpu, on_warp in zip(play(urdf, CPU), play(urdf, WARP)):
        assert not torch.allclose(on_cpu["dof_state"][0], on_cpu["dof_state"][1], atol=0.05)
        for name, tolerance in TOLERANCES.items():
            assert on_cpu[name].abs().max() > 5 * tolerance
            torch.testing.assert_close(
                on_warp[name], on_cpu[name], atol=tolerance, rtol=0.01, msg=f"{name}: {{}}".format
            )

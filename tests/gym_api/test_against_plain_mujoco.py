"""The tensors against MuJoCo's own functions, for one env at a time and by name."""

import mujoco
import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation

from isaac_eval.gym_api.modules import gymapi
from tests.gym_api.building import (
    LIMB,
    at,
    gym,
    load,
    load_text,
    make_sim,
    model_of,
    populate,
    poses_of,
    read,
    set_dofs,
    simulate,
    standing,
    unwrap,
    wrap,
)
from tests.robots.quadruped import ISAACGYM_ORDER


def random_state(sim, seed, dofs):
    random = torch.Generator().manual_seed(seed)
    roots, joints = torch.randn(2, 1, 13, generator=random), torch.rand(2, dofs, 2, generator=random) - 1
    roots[..., 3:7] /= roots[..., 3:7].norm(dim=2, keepdim=True)
    gym.set_actor_root_state_tensor(sim, unwrap(roots))
    gym.set_dof_state_tensor(sim, unwrap(joints))
    return roots, joints


def plain_data(model, sim, env):
    data = mujoco.MjData(model)
    data.qpos, data.qvel = sim.physics.state.qpos[env], sim.physics.state.qvel[env]
    data.qvel[-1] = 1000  # the pacer of the speed limits, which each step winds
    data.qacc_warmstart = sim.physics.state.qacc_warmstart[env]
    return data


def test_any_state_reads_as_it_was_set_and_as_mujoco_has_it(urdf):
    sim = make_sim(floor=None)
    populate(sim, (load(sim, urdf), at()))
    model = model_of(sim)

    @settings(max_examples=10, derandomize=True, deadline=None)
    @given(st.integers(0, 2**31))
    def check(seed):
        roots, joints = random_state(sim, seed, 12)
        torch.testing.assert_close(read(sim, "actor_root_state"), roots)
        torch.testing.assert_close(read(sim, "dof_state"), joints)
        bodies, data = read(sim, "rigid_body_state")[1], plain_data(model, sim, 1)
        torch.testing.assert_close(bodies[0], roots[1, 0])
        mujoco.mj_forward(model, data)
        np.testing.assert_allclose([data.joint(f"0/{name}").qpos[0] for name in ISAACGYM_ORDER], joints[1, :, 0])
        for name, state in zip(sim.robot.body_names, bodies):
            body, velocity = data.body(f"0/{name}"), np.empty(6)
            mujoco.mj_objectVelocity(model, data, mujoco.mjtObj.mjOBJ_BODY, body.id, velocity, 0)
            np.testing.assert_allclose(state, [*body.xpos, *np.roll(body.xquat, -1), *np.roll(velocity, 3)], atol=1e-5)

    check()


def test_efforts_forces_and_contacts_are_those_of_a_plain_step(urdf):
    sim = standing(urdf, make_sim(dt=0.0025))
    simulate(sim, 80)
    set_dofs(sim, driveMode=gymapi.DOF_MODE_EFFORT, stiffness=0, damping=0)
    model = model_of(sim)
    model.opt.disableflags |= int(mujoco.mjtDisableBit.mjDSBL_ACTUATION)
    model.dof_damping[:] = 0
    data, random = plain_data(model, sim, 1), torch.Generator().manual_seed(0)
    efforts, forces = torch.randn(2, 12, generator=random), torch.randn(2, 17, 3, generator=random)
    gym.set_dof_actuation_force_tensor(sim, unwrap(efforts))
    gym.apply_rigid_body_force_tensors(sim, unwrap(forces))
    gym.simulate(sim)

    for name, effort in zip(ISAACGYM_ORDER, efforts[1]):
        data.joint(f"0/{name}").qfrc_applied = effort
    for name, force in zip(sim.robot.body_names, forces[1]):
        data.body(f"0/{name}").xfrc_applied[:3] = force
    mujoco.mj_forward(model, data)
    mujoco.mj_rnePostConstraint(model, data)
    contacts = [
        (data.cfrc_ext[:, 3:] - data.xfrc_applied[:, :3])[model.body(f"0/{n}").id] for n in sim.robot.body_names
    ]
    mujoco.mj_step(model, data)
    assert np.abs(contacts).max() > 5
    np.testing.assert_allclose(read(sim, "net_contact_force")[1], contacts, atol=1e-3)
    np.testing.assert_allclose(sim.physics.state.qvel[1], data.qvel, atol=1e-4)


def test_three_hinges_read_and_act_as_a_ball_joint(tmp_path):
    sim = make_sim(floor=None, gravity=0, dt=1e-4)
    populate(sim, (load_text(sim, tmp_path, LIMB, fix_base_link=True), at()))
    joints = torch.tensor([[0.5, 1.0], [-0.4, 2.0], [0.7, -1.5], [-1.0, 0.0]]).repeat(2, 1, 1)
    gym.set_dof_state_tensor(sim, unwrap(joints))
    torch.testing.assert_close(read(sim, "dof_state"), joints)
    thigh, x_z_y = read(sim, "rigid_body_state")[0, 2], [0, 2, 1]
    turn = Rotation.from_quat(thigh[3:7].numpy())
    np.testing.assert_allclose(turn.as_rotvec()[x_z_y], joints[0, :3, 0], atol=1e-5)
    np.testing.assert_allclose(turn.inv().apply(thigh[10:].numpy())[x_z_y], joints[0, :3, 1], atol=1e-5)

    efforts, torques = torch.zeros(2, 4), torch.zeros(2, 4, 3)
    efforts[0, :3] = torques[1, 2, x_z_y] = torch.tensor([3.0, -2.0, 1.0])
    gym.set_dof_actuation_force_tensor(sim, unwrap(efforts))
    gym.apply_rigid_body_force_tensors(sim, None, unwrap(torques), gymapi.LOCAL_SPACE)
    gym.simulate(sim)
    by_effort, by_torque = read(sim, "dof_state")[:, :, 1]
    assert (by_effort - joints[0, :, 1]).abs().max() > 0.01
    torch.testing.assert_close(by_effort, by_torque)
    assert "ball joints at z_first" in " ".join(sim.assumptions)


@pytest.mark.parametrize("is_fixed", [False, True])
def test_jacobians_give_the_bodies_velocities_and_the_mass_matrix_their_energy(tmp_path, is_fixed):
    sim = make_sim(floor=None)
    text = LIMB.replace('name="knee"', 'name="knee" pos="0.1 0 0.05"').replace('size="0.1"', 'size="0.1" pos="0.1 0 0"')
    populate(sim, (load_text(sim, tmp_path, text, fix_base_link=is_fixed), at()))
    jacobians, masses = (
        wrap(gym.acquire_jacobian_tensor(sim, "actor0")),
        wrap(gym.acquire_mass_matrix_tensor(sim, "actor0")),
    )
    roots, joints = random_state(sim, 0, 4)
    gym.refresh_jacobian_tensors(sim)
    gym.refresh_mass_matrix_tensors(sim)
    speeds = torch.cat([roots[1, 0, 7:], joints[1, :, 1]])[6 * is_fixed :]
    torch.testing.assert_close(jacobians[1] @ speeds, read(sim, "rigid_body_state")[1, int(is_fixed) :, 7:])
    model = model_of(sim)
    data = plain_data(model, sim, 1)
    data.qvel[-1] = model.joint("0/hip_z").armature[0] = 0  # the pacer, and what steadies a motor
    mujoco.mj_forward(model, data)
    mujoco.mj_energyVel(model, data)
    assert speeds @ masses[1] @ speeds / 2 == pytest.approx(data.energy[1], rel=1e-4)


def test_the_poses_to_draw_are_the_bodies_states(urdf):
    sim = make_sim()
    crate = gym.create_box(sim, 0.1, 0.2, 0.3, gymapi.AssetOptions(fix_base_link=True))
    populate(sim, (crate, at(1, 2, 3, gymapi.Quat.from_euler_zyx(1, 2, 3))), (load(sim, urdf), at(z=1)))
    simulate(sim, 3)
    bodies, scene = read(sim, "rigid_body_state"), sim.drawing.scene
    poses = torch.from_numpy(poses_of(sim, torch.tensor([[0.0, 0, 0], [5, 0, 0]])))
    bodies[1, :, 0] -= 5
    torch.testing.assert_close(poses, torch.cat([bodies[..., :3], bodies[..., 3:7].roll(1, 2)], 2))
    assert scene.bodies[scene.focus] == "base"
    assert [shape.kind for shape in scene.shapes if scene.bodies[shape.body] == "RL_foot"] == ["sphere"]

import math

import pytest
import torch

from isaac_eval.gym_api.modules import gymapi
from tests.gym_api.building import (
    DT,
    G,
    at,
    gym,
    load,
    load_text,
    make_sim,
    options,
    populate,
    read,
    set_dofs,
    simulate,
    standing,
    unwrap,
    wheel,
    wrap,
)
from tests.robots.quadruped import MASS


def wheels(tmp_path, text=None, is_fixed=True, **dofs):
    sim = make_sim(floor=None, gravity=0)
    populate(sim, (load_text(sim, tmp_path, text or wheel(), fix_base_link=is_fixed), at()))
    set_dofs(sim, **dofs)
    return sim


def cubes(sim, pose=None, **changes):
    """Of 8 kg."""
    return populate(sim, (gym.create_box(sim, 0.2, 0.2, 0.2, options(**changes)), pose or at(z=0.1)))


def set_velocities(sim, *six):
    roots = read(sim, "actor_root_state")
    roots[..., 7:] = torch.tensor(six)
    gym.set_actor_root_state_tensor(sim, unwrap(roots))


def test_standing_forces_equal_each_envs_own_weight(urdf):
    sim = standing(urdf, count=3)
    bodies = gym.get_actor_rigid_body_properties(sim.envs[1], 0)
    bodies[0].mass += 2
    gym.set_actor_rigid_body_properties(sim.envs[1], 0, bodies, recomputeInertia=True)
    assert gym.get_actor_rigid_body_properties(sim.envs[1], 0)[0].inertia.x.x == pytest.approx(0.012 * 1.5)
    sim.tune(slice(2, 3), mass=1.25, payload=1)
    simulate(sim, 500)
    forces = read(sim, "net_contact_force")
    assert (forces[..., 2].sum(1) / G).tolist() == pytest.approx([MASS, MASS + 2, MASS * 1.25 + 1], rel=0.005)
    assert [name for name, force in zip(sim.robot.body_names, forces[0]) if force.any()] == [
        f"{leg}_foot" for leg in ("FL", "FR", "RL", "RR")
    ]


def test_tensors_are_snapshots_and_an_indexed_call_sets_only_its_actors(urdf):
    sim = standing(urdf, count=3)
    roots, dofs = wrap(gym.acquire_actor_root_state_tensor(sim)), wrap(gym.acquire_dof_state_tensor(sim))
    start = roots.clone()
    simulate(sim, 5)
    assert torch.equal(roots, start)
    before = read(sim, "actor_root_state"), read(sim, "dof_state")
    roots[:, 2], dofs[:] = 7, -0.75
    chosen = unwrap(torch.tensor([2, 0], dtype=torch.int32))
    gym.set_actor_root_state_tensor_indexed(sim, unwrap(roots), chosen, 1)
    gym.set_dof_state_tensor_indexed(sim, unwrap(dofs), chosen, 1)
    after = read(sim, "actor_root_state"), read(sim, "dof_state")
    assert all(torch.equal(old[:2], new[:2]) for old, new in zip(before, after))
    assert after[0][2, 0, 2] == 7
    assert (after[1][2] == -0.75).all()


def test_a_free_body_turns_about_the_centre_of_mass_that_its_env_gives_it():
    sim = cubes(make_sim(floor=None, gravity=0, dt=0.001), at())
    gym.prepare_sim(sim)
    (body,) = gym.get_actor_rigid_body_properties(sim.envs[1], 0)
    body.com.x += 0.05
    gym.set_actor_rigid_body_properties(sim.envs[1], 0, [body])
    set_velocities(sim, 0, 0, 0, 0, 0, 10 * math.pi)
    simulate(sim, 100)
    for name in ("actor_root_state", "rigid_body_state"):
        states = read(sim, name)[:, 0]
        assert states[:, 0].tolist() == pytest.approx([0, 0.1], abs=0.003)
        assert states[:, 7:10].abs().max() < 0.06


def test_friction_is_the_mean_of_the_shapes_and_the_grounds():
    sim = cubes(make_sim(floor=0.2))
    gym.set_actor_rigid_shape_properties(sim.envs[1], 0, [gymapi.RigidShapeProperties(friction=0.4, filter=1)])
    set_velocities(sim, 2**0.5, 2**0.5, 0, 0, 0, 0)
    simulate(sim, 200)
    slid = read(sim, "actor_root_state")[:, 0, :2].norm(dim=1)
    assert slid.tolist() == pytest.approx([2 / (0.6 * G), 2 / (0.3 * G)], rel=0.1)


def test_gravity_can_change_and_an_asset_can_be_free_of_it():
    sim = make_sim(floor=None)
    falling, floating = (gym.create_sphere(sim, 0.1, options(disable_gravity=each)) for each in (False, True))
    simulate(populate(sim, (falling, at()), (floating, at(1))), 10)
    params = gym.get_sim_params(sim)
    params.gravity = gymapi.Vec3(2, 0, 0)
    gym.set_sim_params(sim, params)
    simulate(sim, 10)
    expected = torch.tensor([[2, 0, -G], [0, 0, 0]]) * 10 * DT
    torch.testing.assert_close(read(sim, "actor_root_state")[1, :, 7:10], expected)


def test_a_force_lasts_one_step_and_acts_where_it_is_applied():
    sim = cubes(make_sim(floor=None, gravity=0, substeps=2), at(turn=gymapi.Quat.from_euler_zyx(0, 0, math.pi / 2)))
    force, point = torch.tensor([[16.0, 0, 0]] * 2), torch.tensor([[0, 0, 0], [0, 0.1, 0]])
    gym.apply_rigid_body_force_at_pos_tensors(sim, unwrap(force), unwrap(point), gymapi.LOCAL_SPACE)
    simulate(sim, 3)
    moment = 8 * 0.2**2 / 6
    expected = torch.tensor([[0, 2, 0, 0, 0, 0], [0, 2, 0, 0, 0, -1.6 / moment]]) * DT
    torch.testing.assert_close(read(sim, "actor_root_state")[:, 0, 7:], expected)


def test_an_assets_damping_and_top_speed_slow_it():
    sim = cubes(make_sim(floor=None, gravity=0), linear_damping=2, angular_damping=0.5, max_angular_velocity=4)
    set_velocities(sim, 1, 0, 0, 0, 0, 9)
    simulate(sim, 101)
    state = read(sim, "actor_root_state")[0, 0]
    assert [state[7], state[12]] == pytest.approx([math.exp(-1), 4 * math.exp(-0.25)], rel=0.02)


def test_an_effort_is_clipped_and_lasts_until_the_next(tmp_path):
    sim = wheels(tmp_path, armature=0.03)
    gym.set_dof_actuation_force_tensor(sim, unwrap(torch.tensor([1.0, -50.0])))
    simulate(sim, 4)
    assert read(sim, "dof_state")[:, 0, 1].tolist() == pytest.approx([4 * DT / 0.05, -5 * 4 * DT / 0.05])


def test_a_joint_stops_at_its_top_speed_and_its_base_keeps_the_momentum(tmp_path):
    sim = wheels(tmp_path, is_fixed=False)
    gym.set_dof_actuation_force_tensor(sim, unwrap(torch.tensor([5.0, -1.0])))
    simulate(sim, 300)
    angles, speeds = read(sim, "dof_state")[:, 0].T
    assert speeds.tolist() == pytest.approx([10, -10], abs=0.05)
    assert angles.abs().max() <= 2 * math.pi
    torch.testing.assert_close(read(sim, "actor_root_state")[:, 0, 12], -speeds / 3, atol=1e-3, rtol=0)


@pytest.mark.parametrize("effort", [2, 20])
def test_a_motor_pushes_its_joint_only_a_little_beyond_its_limit(tmp_path, effort):
    sim = wheels(tmp_path, hasLimits=True, lower=-0.5, upper=0.25, effort=effort)
    gym.set_dof_actuation_force_tensor(sim, unwrap(torch.tensor([99.0, -99.0])))
    simulate(sim, 100)
    assert read(sim, "dof_state")[:, 0, 0].tolist() == pytest.approx([0.25, -0.5], abs=0.051)


def test_drives_follow_their_own_targets_and_report_their_torque(tmp_path):
    sim = wheels(tmp_path, driveMode=gymapi.DOF_MODE_POS, stiffness=20, damping=1)
    turning = gym.get_actor_dof_properties(sim.envs[1], 0)
    turning["driveMode"] = gymapi.DOF_MODE_VEL
    gym.set_actor_dof_properties(sim.envs[1], 0, turning)
    gym.set_dof_position_target_tensor(sim, unwrap(torch.tensor([0.5, 0.5])))
    gym.set_dof_velocity_target_tensor(sim, unwrap(torch.tensor([0.0, 3.0])))
    load = torch.zeros(2, 2, 3)
    load[:, 1, 2] = -2
    for _ in range(150):
        gym.apply_rigid_body_force_tensors(sim, torqueTensor=unwrap(load))
        gym.simulate(sim)
    (angle, _), (_, speed) = read(sim, "dof_state")[:, 0].tolist()
    assert [angle, speed] == pytest.approx([0.5 - 2 / 20, 3 - 2 / 1], rel=1e-3)
    assert read(sim, "dof_force")[:, 0].tolist() == pytest.approx([2, 2], rel=1e-3)


def test_a_joints_friction_and_damping_resist_an_effort(tmp_path):
    sim = wheels(tmp_path, friction=1, damping=0.5)
    gym.set_dof_actuation_force_tensor(sim, unwrap(torch.tensor([0.5, 3.0])))
    simulate(sim, 100)
    assert read(sim, "dof_state")[:, 0, 1].tolist() == pytest.approx([0, 4], abs=0.05)
    assert "friction of axle" in " ".join(sim.assumptions)


def test_force_sensors_read_the_weight_in_their_own_frame_or_the_worlds():
    sim = make_sim()
    cube = gym.create_box(sim, 0.2, 0.2, 0.2, options())
    for dynamics, in_world in ((False, True), (False, False), (True, True), (True, False)):
        gym.create_asset_force_sensor(cube, 0, at(x=0.1), gymapi.ForceSensorProperties(dynamics, True, in_world))
    simulate(populate(sim, (cube, at(z=0.1, turn=gymapi.Quat.from_euler_zyx(math.pi / 2, 0, 0)))), 50)
    expected = [[0, 0, 1, 0, 0.1, 0], [0, 1, 0, 0, 0, -0.1], [0, 0, 1, 0, 0, 0], [0, 1, 0, 0, 0, 0]]
    torch.testing.assert_close(read(sim, "force_sensor")[1] / (8 * G), torch.tensor(expected), atol=1e-3, rtol=0)


@pytest.mark.parametrize(("group", "filter", "height"), [(0, 2, 1.2), (-1, 0, 1.2), (0, 3, 0.1), (7, 0, 0.1)])
def test_groups_and_filters_decide_whether_actors_touch(group, filter, height):
    sim = make_sim()
    populate(sim, (gym.create_box(sim, 1, 1, 0.2, options(fix_base_link=True)), at(z=5)), count=1)
    gym.create_actor(sim.envs[0], gym.create_sphere(sim, 0.1, options()), at(z=1.25), "ball", group, filter)
    roots = read(sim, "actor_root_state")
    roots[0, 0, 2] = 1
    gym.set_actor_root_state_tensor(sim, unwrap(roots))
    simulate(sim, 200)
    assert read(sim, "actor_root_state")[0, :, 2].tolist() == pytest.approx([1, height], abs=0.01)


@pytest.mark.parametrize("filter", [0, 1])
def test_a_robot_feels_its_own_legs_only_without_a_filter(urdf, filter):
    sim = make_sim(floor=None)
    populate(sim, (load(sim, urdf, fix_base_link=True), at()), filter=filter)
    set_dofs(sim, driveMode=gymapi.DOF_MODE_POS, stiffness=10, damping=0.5)
    crossed = torch.tensor([[-0.7, 0, -0.7, 0.7, 0, -0.7] + [0, 0, -0.7] * 2] * 2)
    gym.set_dof_position_target_tensor(sim, unwrap(crossed))
    simulate(sim, 80)
    assert read(sim, "net_contact_force").any() == (filter == 0)


def test_a_scaled_actor_is_larger_and_heavier():
    sim = cubes(make_sim(), at(z=0.2))
    gym.set_actor_scale(sim.envs[1], 0, 2)
    simulate(sim, 100)
    assert read(sim, "actor_root_state")[:, 0, 2].tolist() == pytest.approx([0.1, 0.2], abs=1e-3)
    assert read(sim, "net_contact_force")[:, 0, 2].tolist() == pytest.approx([8 * G, 64 * G], rel=1e-3)


def test_a_property_shows_in_the_next_reading_of_one_actor(urdf):
    sim = standing(urdf)
    gym.prepare_sim(sim)
    gym.set_actor_scale(sim.envs[1], 0, 2)
    own, doubled = (gym.get_actor_rigid_body_states(env, 0)["pose"]["p"]["x"] for env in sim.envs)
    assert own.any()
    assert doubled == pytest.approx(2 * own, abs=1e-6)


def test_a_restored_simulation_repeats_whatever_came_between(urdf):
    sim = standing(urdf)
    simulate(sim, 20)
    snapshot = sim.save()

    def play():
        sim.restore(snapshot)
        sim.push(torch.tensor([[0.5, 0, 0], [0, 1, 0]]))
        simulate(sim, 30)
        return read(sim, "rigid_body_state")

    first = play()
    sim.tune(friction=0.2, motor=0.5)
    assert not torch.allclose(play(), first, atol=0.01)
    sim.tune()
    set_dofs(sim, armature=1)
    gym.set_dof_actuation_force_tensor(sim, unwrap(torch.full((2, 12), torch.nan)))
    gym.simulate(sim)
    assert sim.diverged.all()
    assert read(sim, "rigid_body_state").isfinite().all()
    gym.apply_rigid_body_force_tensors(sim, unwrap(torch.ones(2, 17, 3)))
    assert torch.equal(play(), first)
    assert not sim.diverged.any()

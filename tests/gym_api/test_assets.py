import math

import mujoco
import numpy as np
import pytest

from isaac_eval import UsageError
from isaac_eval.gym_api.modules import gymapi
from tests.gym_api.building import (
    LIMB,
    at,
    gym,
    load,
    load_text,
    make_sim,
    model_of,
    options,
    populate,
    wheel,
)
from tests.robots import quadruped


def bodies_of(sim, asset):
    return gym.get_actor_rigid_body_properties(populate(sim, (asset, at()), count=1).envs[-1], 0)


def test_joints_and_bodies_go_depth_first_by_name(urdf):
    asset = load(make_sim(), urdf)
    assert gym.get_asset_dof_names(asset) == quadruped.ISAACGYM_ORDER
    assert gym.get_asset_rigid_body_names(asset)[:6] == ["base", "FL_hip", "FL_thigh", "FL_calf", "FL_foot", "FR_hip"]
    assert gym.get_asset_joint_type(asset, gym.find_asset_joint_index(asset, "FL_foot_joint")) == gymapi.JOINT_FIXED
    assert gym.find_asset_rigid_body_index(asset, "tail") == gymapi.INVALID_HANDLE


def test_collapsing_merges_links_but_for_those_marked(tmp_path):
    text = quadruped.urdf().replace('"FL_foot_joint" type="fixed"', '"FL_foot_joint" type="fixed" dont_collapse="true"')
    sim = make_sim()
    asset = load_text(sim, tmp_path, text, collapse_fixed_joints=True)
    assert [name for name in gym.get_asset_rigid_body_names(asset) if "foot" in name] == ["FL_foot"]
    assert [shapes.count for shapes in gym.get_asset_rigid_body_shape_indices(asset)][3:8] == [1, 1, 1, 1, 2]
    assert sum(body.mass for body in bodies_of(sim, asset)) == pytest.approx(quadruped.MASS)


def test_a_urdf_and_the_options_give_the_joints_properties(tmp_path):
    text = wheel(more='<dynamics damping="0.25" friction="0.5"/>')
    asset = load_text(make_sim(), tmp_path, text, armature=0.125, default_dof_drive_mode=3)
    (dof,) = gym.get_asset_dof_properties(asset)
    assert not dof["hasLimits"]
    assert dof.tolist()[3:] == (gymapi.DOF_MODE_EFFORT, 10, 5, 0, 0.25, 0.5, 0.125)


@pytest.mark.parametrize("capsules", [False, True])
def test_a_link_without_an_inertia_gets_that_of_its_shapes(tmp_path, capsules):
    shape = '<collision><origin xyz="0 0 0.5"/><geometry><cylinder radius="0.1" length="0.4"/></geometry></collision>'
    sim = make_sim()
    text = f'<robot name="r"><link name="drum">{shape}</link></robot>'
    asset = load_text(sim, tmp_path, text, density=500, replace_cylinder_with_capsule=capsules)
    (body,) = bodies_of(sim, asset)
    assert body.mass == pytest.approx(500 * math.pi * 0.1**2 * (0.4 + capsules * 0.4 / 3))
    assert list(body.com) == pytest.approx([0, 0, 0.5])
    assert capsules or body.inertia.z.z == pytest.approx(body.mass * 0.1**2 / 2)
    assert model_of(sim).geom_type[-1] == (
        mujoco.mjtGeom.mjGEOM_CAPSULE if capsules else mujoco.mjtGeom.mjGEOM_CYLINDER
    )


def test_an_mjcf_keeps_its_order_and_its_actuators_though_mujoco_would_refuse_it(tmp_path):
    asset = load_text(make_sim(), tmp_path, LIMB)
    assert gym.get_asset_dof_names(asset) == ["z_first", "hip_z", "hip_y", "knee"]
    assert [gym.get_asset_actuator_joint_name(asset, index) for index in range(2)] == ["knee", "hip_z"]
    assert gym.get_asset_actuator_properties(asset)[1].motor_effort == 45
    knee = gym.get_asset_dof_properties(asset)[3]
    assert knee["hasLimits"]
    assert knee.tolist()[1:] == pytest.approx((-2, 0, gymapi.DOF_MODE_POS, 100, 3, 7, 0.3, 0, 0.02))


def test_collapsing_an_mjcf_keeps_its_mass(tmp_path):
    sim = make_sim()
    apart, merged = (bodies_of(sim, load_text(sim, tmp_path, LIMB, collapse_fixed_joints=each)) for each in (0, 1))
    assert len(merged) == len(apart) - 1
    assert merged[0].mass == pytest.approx(apart[0].mass + apart[1].mass)
    assert merged[0].com.z == pytest.approx(0.2 * apart[1].mass / merged[0].mass)


def test_a_shape_that_a_convex_hull_cannot_stand_for_is_refused(tmp_path):
    with pytest.raises(UsageError, match="signed distance fields"):
        load_text(make_sim(), tmp_path, quadruped.urdf().replace("</collision>", "<sdf/></collision>"))


def test_an_edited_file_is_read_again(tmp_path):
    sim = make_sim()
    assets = [load_text(sim, tmp_path, wheel(limit=f'effort="{effort}"')) for effort in (5, 5000)]
    assert [gym.get_asset_dof_properties(asset)["effort"][0] for asset in assets] == [5, 5000]


def test_an_asset_whose_file_is_gone_is_still_drawn(tmp_path):
    sim = make_sim()
    populate(sim, (load_text(sim, tmp_path, quadruped.urdf()), at()))
    (tmp_path / "asset.xml").unlink()
    assert len(sim.drawing.scene.shapes) == 17


def test_indices_count_within_the_actor_the_env_or_the_simulation(urdf):
    sim = make_sim()
    populate(sim, (gym.create_sphere(sim, 0.1), at()), (load(sim, urdf), at()), count=3, spacing=2)
    domains, env = (gymapi.DOMAIN_ACTOR, gymapi.DOMAIN_ENV, gymapi.DOMAIN_SIM), gym.get_env(sim, 2)
    assert [gym.find_actor_rigid_body_index(env, 1, "FL_hip", domain) for domain in domains] == [1, 2, 2 * 18 + 2]
    assert [gym.find_actor_dof_index(env, 1, "FR_hip_joint", domain) for domain in domains] == [3, 3, 27]
    assert gym.find_actor_index(env, "actor1", gymapi.DOMAIN_SIM) == 5
    assert gym.get_rigid_name(env, gym.find_actor_rigid_body_handle(env, 1, "RR_foot")) == "RR_foot"
    assert list(gym.get_env_origin(env)) == [0, 2, 0]


def test_properties_are_copies_until_they_are_set(urdf):
    sim = make_sim()
    env = populate(sim, (load(sim, urdf), at())).envs[0]
    shapes = gym.get_actor_rigid_shape_properties(env, 0)
    shapes[0].friction = np.array([0.25])
    assert gym.get_actor_rigid_shape_properties(env, 0)[0].friction == 1
    gym.set_actor_rigid_shape_properties(env, 0, shapes)
    shapes[0].friction = 9
    assert [gym.get_actor_rigid_shape_properties(each, 0)[0].friction for each in sim.envs] == [0.25, 1]


def unlike_envs(sim, ball):
    populate(sim, (ball, at()), count=1)
    gym.prepare_sim(populate(sim, (gym.create_sphere(sim, 0.2, options()), at()), count=1))


def a_late_actor(sim, ball):
    gym.prepare_sim(populate(sim, (ball, at())))
    gym.create_actor(sim.envs[0], ball, at())


def a_late_filter(sim, ball):
    gym.prepare_sim(populate(sim, (ball, at())))
    gym.set_actor_rigid_shape_properties(sim.envs[0], 0, [gymapi.RigidShapeProperties(filter=2)])


def a_negative_mass(sim, ball):
    gym.set_actor_rigid_body_properties(populate(sim, (ball, at())).envs[0], 0, [gymapi.RigidBodyProperties(-1)])


@pytest.mark.parametrize(
    ("misuse", "named"),
    [
        (unlike_envs, "assets that differ between envs"),
        (a_late_actor, "create_actor on a simulation that is already prepared"),
        (a_late_filter, "collision filters that differ"),
        (a_negative_mass, "gives sphere a mass that is negative"),
        (lambda sim, ball: gym.create_rigid_body_attractor(None, None), "gym.create_rigid_body_attractor"),
        (lambda sim, ball: gym.get_camera_image(sim, None, gym.create_camera_sensor(None, None), 0), "camera's image"),
        (lambda sim, ball: gym.create_sim(0, 0, gymapi.SIM_FLEX), "Flex"),
        (lambda sim, ball: gym.load_asset(sim, "/nowhere", "robot.urdf"), "/nowhere/robot.urdf, which does not exist"),
        (lambda sim, ball: gym.load_asset(sim, "", "robot.usd"), "asset robot.usd"),
        (lambda sim, ball: gym.prepare_sim(sim), "before it has created an actor"),
    ],
)
def test_what_cannot_be_simulated_is_refused_by_name(misuse, named):
    sim = make_sim()
    with pytest.raises(UsageError, match=named):
        misuse(sim, gym.create_sphere(sim, 0.1, options()))

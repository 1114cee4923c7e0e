"""Motors at any gain, limits, joints with no motor, and masses."""

import pytest
import torch

from isaac_eval.errors import UsageError
from isaac_eval.tasks.rebuilt.deployment import deployment
from tests.robots import quadruped, runs
from tests.robots.building import env_of, quadruped_env, read_saved

both = pytest.mark.parametrize("warp", [False, pytest.param(True, marks=pytest.mark.slow)], ids=["mjbatch", "warp"])
AFLOAT = {"gravity": [0, 0, 0], "reset.height": 2.0}
LEG_MOTORS = {".*_(hip|thigh|calf)_joint": "implicit"}


def with_fingers(folder, changes, saved=None):
    """The quadruped with two more joints: `mimic_joint` follows a hip twice as far, and `loose_joint` is free."""
    parts = "".join(
        quadruped.link(name, 0.05, "0.05 0 0", (1e-4,) * 3) + quadruped.joint(name, "base", "0.2 0 0", "0 1 0", -2, 2)
        for name in ("mimic", "loose")
    )
    parts = parts.replace("</joint>", '<mimic joint="FL_hip_joint" multiplier="2"/></joint>', 1)
    robot = quadruped.write(folder, quadruped.urdf().replace("</robot>", f"{parts}</robot>"))
    return read_saved(folder, saved, changes={**AFLOAT, "default_pose.FL_hip_joint": 0.3, **changes}, robot=robot)


def run(env, steps, action=0.0):
    return [env.step(torch.full_like(env.task.actions, action)) for _ in range(steps)][-1]


@both
@pytest.mark.parametrize(
    "gains",
    [
        {"motor": "ideal", "damping": 50},
        {"motor": "dc", "damping": 50},
        {"motor": "implicit", "stiffness": 2e4, "damping": 20, "effort_limit": 1e6},
    ],
    ids=["ideal", "dc", "stiff"],
)
def test_a_robot_stands_still_at_any_gain_and_its_joints_are_named(tmp_path, gains, warp):
    env = quadruped_env(tmp_path, {**gains, "reset.joint_offset": [-0.02, 0.02]}, num_envs=1, warp=warp)
    assert not run(env, 25).first
    assert env.task.qvel.abs().max() < 0.3
    assert "FL_calf_joint" in " ".join(env.task.built.notes)
    assert deployment(env.task)["armature"] == [runs.ARMATURE] * 12


def test_joints_whose_default_pose_is_outside_their_limits_are_named(tmp_path):
    (note,) = read_saved(tmp_path, changes={"default_pose": {"F._calf_joint": 0.2}}).task.built.notes
    assert "FL_calf_joint (0.2, limits -2.7 to -0.6), FR_calf_joint (0.2, limits -2.7 to -0.6), so" in note


@both
@pytest.mark.parametrize("motor", ["implicit", "ideal", "dc"])
def test_no_motor_turns_a_joint_faster_than_the_simulators_limit(tmp_path, motor, warp):
    env = quadruped_env(tmp_path, {**AFLOAT, "motor": motor, "joint_speed_limit": 2.0}, num_envs=1, warp=warp)
    speeds = run(env, 4, action=1.0).observation[0, 24:36]
    assert 1.2 < speeds.min() <= speeds.max() < 2.1


def test_a_speed_limit_that_is_not_reached_changes_no_step(tmp_path):
    ends = [run(quadruped_env(tmp_path, changes), 10, 0.3).observation for changes in ({}, {"joint_speed_limit": 50})]
    torch.testing.assert_close(*ends, atol=1e-4, rtol=0)


def test_joints_start_within_their_soft_limits(tmp_path):
    env = quadruped_env(tmp_path, {"reset": {"joint_offset": [-9, 9], "joint_limit_factor": 0.5}}, num_envs=8)
    hips = env.reset(0)[:, 12:16]
    assert (hips.min().item(), hips.max().item()) == pytest.approx((-0.4, 0.4))


@pytest.mark.parametrize("saved", [{}, {"default_pose.mimic_joint": 0.6}], ids=["by its leader", "as saved"])
def test_a_mimic_joint_starts_at_its_angle(tmp_path, saved):
    unobserved = runs.isaaclab_env()
    unobserved["actions"]["joint_pos"]["joint_names"] = list(LEG_MOTORS)
    for term in ("joint_pos_rel", "joint_vel_rel"):
        unobserved["observations"]["policy"][term]["params"] = {"asset_cfg": runs.entity(joint_names=list(LEG_MOTORS))}
    env = env_of(with_fingers(tmp_path, saved, unobserved).contract, 1)
    assert env.task.qpos[0, env.task.model.joint("mimic_joint").qposadr[0]].item() == pytest.approx(0.6)


def test_passive_joints_are_observed_and_follow_their_linkage_or_stay(tmp_path):
    changes = {
        "motor": {"(mimic|loose)_joint": "passive"},
        "default_pose": {"mimic_joint": 0.6, "loose_joint": -0.5, "FL_hip_joint": 0.3},
        "action_joints": list(LEG_MOTORS),
        "observations.fingers": {"term": "joint_pos", "params": {"joints": ["FL_hip", "mimic", "loose"]}},
        "reset.joint_scale": [1, 1],
    }
    env = env_of(with_fingers(tmp_path, changes).contract, 1)
    assert env.reset(0).shape == (1, 48 + 2 * 2 + 3)
    assert env.reset(0)[0, -3:].tolist() == pytest.approx([0.3, 0.6, -0.5])
    assert run(env, 15, action=0.5).observation[0, -3:].tolist() == pytest.approx([0.65, 1.3, -0.5], abs=0.02)


def test_masses_are_set_then_scaled_then_added_to(tmp_path):
    changes = {"body_mass": {"base": 6, "FL_foot": 0.1}, "body_mass_scale": {"base": 0.5}, "added_mass": {"base": 5}}
    plain, model = (read_saved(tmp_path, changes=each).task.model for each in ({}, changes))
    assert model.body("base").mass[0] == pytest.approx(8)
    assert model.body("base").inertia == pytest.approx(2 * plain.body("base").inertia)
    assert model.body("FL_calf").mass[0] == pytest.approx(0.22)
    assert model.body("FL_calf").ipos[2] == pytest.approx(-(0.12 * 0.08 + 0.1 * 0.17) / 0.22)


@pytest.mark.parametrize(("masses", "message"), [({"bass": 1}, "no such link.*base"), ({"base": -5}, "mass of -1 kg")])
def test_a_mass_that_cannot_be_is_refused(tmp_path, masses, message):
    with pytest.raises(UsageError, match=message):
        _ = read_saved(tmp_path, changes={"added_mass": masses}).task

"""What counts as a fall in a velocity task, and what doing nothing earns."""

import re

import pytest
import torch

from tests.robots import quadruped
from tests.robots.building import env_of, quadruped_env, read_saved

UNGUARDED = {"terminations": [], "episode_seconds": 2.0}
WITHOUT_BOX = re.sub(r"<collision>.*\n", "", quadruped.urdf(), count=1)  # the base's


def first_ending(env, action=0.0):
    """The step that ends the first env's episode."""
    env.step_only(torch.ones(env.spec.num_envs, dtype=torch.bool))
    while True:
        step = env.step(torch.full_like(env.task.actions, action))
        if step.terminated[0] or step.truncated[0]:
            return step


@pytest.mark.parametrize(
    "changes",
    [
        {"action_offset": {".*_calf_joint": -2.7}},
        {"action_offset": {".*_calf_joint": -2.7, ".*_thigh_joint": 1.4}, "stiffness": 3},
        {"action_offset": {".*_calf_joint": -2.7}, "terrain": "slope"},
        {"stiffness": 0.5},
        {"reset.pose.roll": [3.1, 3.1]},
        {"reset.pose.roll": [1.6, 1.6]},
        {"reset.rotation": [0, 1, 0, 0]},
    ],
    ids=["kneeling", "folded", "on a slope", "limp", "on its back", "on its side", "starting on its back"],
)
def test_a_robot_that_is_down_has_fallen_though_the_task_has_no_termination(tmp_path, changes):
    env = quadruped_env(tmp_path, {**UNGUARDED, **changes}, num_envs=1)
    assert first_ending(env).terminated
    assert env.termination_names == ["collapse"]
    assert env.spec.can_fall


@pytest.mark.parametrize(
    "changes",
    [
        {"action_offset": {".*_calf_joint": -2.2, ".*_thigh_joint": 1.1}, "stiffness": 40},
        {"reset.height": 1.2, "stiffness": 40, "damping": 1.5},
        {"terrain": "stairs", "terrain_height": 0.05, "reset.pose": {"x": [1, 1], "yaw": [0, 0]}, "stiffness": 40},
        {"stiffness": 0.5, "collapse_is_fall": False},
    ],
    ids=["crouching", "from the air", "over a step", "switched off"],
)
def test_a_robot_that_its_feet_carry_has_not_fallen(tmp_path, changes):
    assert first_ending(quadruped_env(tmp_path, {**UNGUARDED, **changes}, num_envs=1)).truncated


@pytest.mark.parametrize("rotation", [[0, 1, 0, 0], [1, 1, 0, 0], [1, 0, 1, 0], [1, 0, 0.1, 0], [1, 0, 0, 1]])
def test_a_robot_stands_on_its_feet_however_it_starts(tmp_path, rotation):
    level, turned = (
        read_saved(tmp_path, changes=each).task.built.stance for each in ({}, {"reset.rotation": rotation})
    )
    assert (turned.feet, turned.trunk_height, turned.up.tolist()) == (level.feet, level.trunk_height, [0, 0, 1])


def test_a_robot_with_y_up_stands_as_its_start_turns_it(tmp_path):
    joint = quadruped.joint("base", "root", "0 0 0").replace("<origin", '<origin rpy="-1.5708 0 0"')
    robot = quadruped.write(tmp_path, quadruped.urdf().replace("</robot>", f'<link name="root"/>{joint}</robot>'))
    stance = read_saved(tmp_path, changes={"reset.rotation": [1, 1, 0, 0]}, robot=robot).task.built.stance
    assert stance.up.tolist() == pytest.approx([0, 1, 0], abs=1e-4)


def test_a_deep_crouch_is_no_fall_for_a_robot_whose_default_pose_is_nearly_straight(tmp_path):
    poses = {"default_pose": (0.3, -0.6), "action_offset": (1.24, -2.48)}
    changes = {key: dict(zip((".*_thigh_joint", ".*_calf_joint"), angles)) for key, angles in poses.items()}
    env = quadruped_env(tmp_path, {**UNGUARDED, **changes, "stiffness": 150, "damping": 8}, num_envs=1)
    for _ in range(95):
        assert not env.step(torch.zeros(1, 12)).terminated
    assert env.task.qpos[0, 2] < 0.38 * env.task.built.stance.trunk_height


def test_a_robot_that_starts_on_its_back_has_time_to_get_up(tmp_path):
    env = quadruped_env(tmp_path, {"terminations": [], "reset.pose.roll": [3.1, 3.1], "episode_seconds": 5}, num_envs=1)
    first_ending(env)
    assert env.task.episode_steps.item() == 100


def test_a_base_with_no_collision_shape_still_falls_and_its_termination_is_named(tmp_path):
    rebuilt = read_saved(tmp_path, changes={"stiffness": 0.5}, robot=quadruped.write(tmp_path, WITHOUT_BOX))
    assert first_ending(env_of(rebuilt.contract, 1)).terminated
    assert "base_contact can never end an episode" in " ".join(rebuilt.task.built.notes)


@pytest.mark.parametrize("term", [("tilt", {"limit": 4}), ("low_base", {"height": 0})], ids=["tilt", "low_base"])
def test_a_limit_that_no_robot_reaches_is_named(tmp_path, term):
    notes = read_saved(tmp_path, changes={"terminations.mine": dict(zip(("term", "params"), term))}).task.built.notes
    assert [note.partition(",")[0] for note in notes] == ["The termination mine can never end an episode"]


def bounced(folder, warp=False, **params):
    """Whether two robots have fallen. Both fly down back first, and one rebounds from the ground within the step."""
    changes = {"control_period": 0.1, "gravity": [0, 0, 0], "terminations.base_contact.params": params}
    env = quadruped_env(folder, changes, num_envs=2, warp=warp)
    env.task.qpos[:, 2:7] = torch.tensor([[height, 0, 1, 0, 0] for height in (0.045, 1.0)])
    env.task.qvel[:, 2] = -2.0
    return env.step(torch.zeros(2, 12)).terminated.tolist()


@pytest.mark.parametrize("warp", [False, pytest.param(True, marks=pytest.mark.slow)])
def test_a_brief_strike_of_the_base_is_a_fall(tmp_path, warp):
    assert bounced(tmp_path, warp) == [True, False]


def test_a_contact_can_be_looked_for_in_only_the_last_physics_step(tmp_path):
    assert bounced(tmp_path, substeps=1) == [False, False]


@pytest.mark.parametrize("warp", [False, pytest.param(True, marks=pytest.mark.slow)])
@pytest.mark.parametrize("delay_ms", [0, 5], ids=["whole steps", "substep by substep"])
def test_the_contacts_of_the_physics_steps_stay_in_order_also_after_a_blow_up(tmp_path, warp, delay_ms):
    changes = {"terminations.base_contact.params": {"bodies": [".*"], "threshold": 1e9}, "delay_ms": delay_ms}
    env = quadruped_env(tmp_path, changes, num_envs=1, warp=warp)
    action, start = torch.zeros(1, 12), env.task.qpos.clone()
    start[:, 2] = 0.1  # with its legs in the ground, which throws it out in one physics step
    for blows_up in (False, False, True, False):
        if blows_up:
            env.task.qvel[:] = 1e9
            assert env.step(action).outcomes["diverged"]
        env.task.qpos[:], env.task.qvel[:] = start, 0.0
        env.step(action)
        assert env.task.contact_forces(None).flatten(2).any(2).tolist() == [[True, False, False, False]]


@pytest.mark.parametrize("falls", [False, True])
def test_idle_tracking_is_what_standing_still_earns_in_the_whole_episode(tmp_path, falls):
    changes = {"commands.seconds": [0.06, 0.2], "episode_seconds": 0.6}
    still = quadruped_env(tmp_path, changes, num_envs=1)
    commands = []
    for _ in range(30):
        commands.append(still.task.command[0, :2].clone())
        still.step(torch.zeros(1, 12))
    tilt = {"terminations.tilt": {"term": "tilt", "params": {"limit": 0.0 if falls else 1.0}}}
    step = first_ending(quadruped_env(tmp_path, {**changes, **tilt}, num_envs=1), action=0.1)
    assert step.terminated.item() == falls
    expected = (-torch.stack(commands).square().sum(1) / 0.25).exp().mean()
    assert step.metrics["idle_tracking"].item() == pytest.approx(expected.item(), abs=1e-6)

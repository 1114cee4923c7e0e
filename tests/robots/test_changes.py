"""A change to a task acts or is refused, and no size in a task can hang it."""

import re

import pytest
import torch

from isaac_eval.errors import UsageError
from isaac_eval.tasks.rebuilt.changes import changed
from isaac_eval.tasks.rebuilt.contract import as_tree
from tests.robots import runs
from tests.robots.building import env_of, read_saved
from tests.support import run_cli

SCAN = {"term": "height_scan", "params": {"resolution": 0.0001}}
BOXES = {"kind": "boxes", "share": 1, "heights": [0.1, 0.1], "width": 0.4}


@pytest.mark.slow
def test_a_check_under_a_scenarios_observation_noise_feels_it(tmp_path):
    run, robot = runs.write_run(tmp_path, runs.isaaclab_env(1.0))
    noise = "eval.scenarios.noisy.task.observations.joint_pos_rel.noise=100"
    status, output = run_cli("check", run, robot, *runs.QUICK[1:], "eval.episodes=8", noise, "max.fall_rate=0.45")
    assert status == 3, output
    assert "under noisy" in output


def test_noise_is_scored_where_the_user_sets_it_and_not_where_the_run_saved_it(tmp_path):
    rebuilt = read_saved(tmp_path)
    saved = rebuilt.contract
    saved.observations[-1].noise = 0.5

    def last_action(changes, **request):
        return env_of(changed(saved, changes, rebuilt.robot), **request).reset(0)[:, -12:]

    assert not last_action({}).any()
    assert not last_action({"observations": as_tree(saved)["observations"]}).any()
    noisy = last_action({"observations.last_action.noise": 0.5})
    assert 0.4 < noisy.abs().max() <= 0.5
    assert torch.equal(noisy, last_action({}, training=True))


@pytest.mark.parametrize(
    ("key", "value"),
    [
        ("training_scales", {"mass": [2, 3]}),
        ("is_training_reward", True),
        ("velocity_limit", 1),
        ("saturation_effort", 1),
        ("terrain", "saved"),
        ("saved_terrain", [BOXES]),
        ("history_order", "time"),
        ("commands.heading_gain", 3),
        ("physics_step", 0.01),
        ("delay_ms", 2),
        ("action_scale", {"FL_calf_joint": 9}),
    ],
)
def test_a_scenarios_key_that_cannot_act_is_refused_by_name(tmp_path, key, value):
    rebuilt, prefix = read_saved(tmp_path, changes={"action_joints": [".*_hip_joint"]}), "eval.scenarios.a.task."
    with pytest.raises(UsageError, match=re.escape(f"{prefix}{key} would change nothing")):
        changed(rebuilt.contract, {key: value}, rebuilt.robot, prefix)


def test_a_key_that_acts_through_another_change_is_taken_and_can_be_undone(tmp_path):
    rebuilt = read_saved(tmp_path, changes={"motor": "dc", "velocity_limit": 1})
    undone = changed(rebuilt.contract, {"motor": "implicit", "velocity_limit": None}, rebuilt.robot)
    assert undone == rebuilt.saved.contract


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"observations.scan": SCAN}, "points. The limit is 50,000"),
        ({"observations.scan": {**SCAN, "params": {"size": [1e4, 0]}}}, "points. The limit is 50,000"),
        ({"observations.scan": {**SCAN, "params": {"resolution": 0.01}, "history": 50}}, "The limit is 250,000"),
        ({"control_period": 10, "physics_step": 0.0001}, "physics_step .* limit of 500"),
        ({"episode_seconds": 1e5}, "episode_seconds .* limit is 1,000,000"),
        ({"episode_seconds": 1000, "commands.seconds": [0.02, 1]}, "commands.seconds .* limit of 10,000"),
        ({"observations": {f"again{n}": {"term": "command"} for n in range(200)}}, "limit of 200"),
        ({"terrain": "saved", "saved_terrain": [{**BOXES, "width": 0.005}]}, "width .* limit of 0.01"),
    ],
    ids=["fine scan", "wide scan", "history", "substeps", "episode", "commands", "terms", "terrain"],
)
def test_a_size_past_its_limit_is_refused(tmp_path, changes, message):
    with pytest.raises(UsageError, match=message):
        _ = read_saved(tmp_path, changes=changes).task

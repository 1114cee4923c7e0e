"""diagnose looks for a mistake in the wiring, and never makes the test easier."""

import pytest

from tests.robots.runs import isaaclab_env, write_run
from tests.support import answer_of


@pytest.mark.slow
def test_an_order_of_actions_that_training_ignored_is_named(tmp_path):
    env = isaaclab_env(2.0, package="omni.isaac.lab")
    by_kind = [".*_calf_joint", ".*_hip_joint", ".*_thigh_joint"]
    env["actions"]["joint_pos"].update(joint_names=by_kind, preserve_order=True)
    causes = answer_of("diagnose", *write_run(tmp_path, env))[0]["causes"]
    assert [(cause["setting"], cause["value"]) for cause in causes[:1]] == [("action_joints", [".*"])]


@pytest.mark.slow
def test_a_slippery_floor_is_no_mistake_to_repair(tmp_path):
    found, _ = answer_of("diagnose", *write_run(tmp_path, isaaclab_env(2.0)), "eval.task.friction=0.03")
    assert not found["healthy"]
    assert found["causes"] == []

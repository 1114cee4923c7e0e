"""Ways in which a check, a margin or an export could claim what was never shown."""

import json
import shutil

import numpy as np
import pytest

from isaac_eval.robustness.requirements import Requirement, interval_of
from isaac_eval.rollout.statistics import ENDINGS, Episodes
from tests.robots.runs import QUICK, isaaclab_env, walker, write_run
from tests.run.walking import exported
from tests.support import answer_of, make_run, run_cli, save_untrained, scores

FAST = ("eval.episodes=16", "eval.retest_episodes=0", "eval.check_episodes=32")
REPAIR = "eval.task.observations.projected_gravity.scale=1"


@pytest.fixture(scope="module")
def scored(tmp_path_factory):
    run, robot = write_run(tmp_path_factory.mktemp("scored"), isaaclab_env(1.0))
    assert run_cli("play", run, robot, *QUICK)[0] == 0
    return run


@pytest.fixture(scope="module")
def repaired(tmp_path_factory):
    env = isaaclab_env(1.0)
    env["observations"]["policy"]["projected_gravity"]["scale"] = -1.0
    run, robot = write_run(tmp_path_factory.mktemp("repaired"), env, {350: walker(0.01)})
    assert run_cli("play", run, robot, *QUICK, REPAIR)[0] == 0
    return run


def refusal(*words):
    found, _ = answer_of(*words)
    assert found["exit_status"] == 2
    return found["error"]


def test_episodes_that_diverge_count_as_falls():
    episodes = Episodes(np.ones(200), np.ones(200), np.full(200, ENDINGS.index("diverged")), {})
    assert interval_of("fall_rate", episodes, 1)[0] > 0.9


def test_a_reward_term_is_no_share_whatever_its_name():
    assert Requirement.parse("min.reward/action_rate", -2, ["nominal"]).limit == -2


def test_a_push_that_never_comes_is_not_survived(scored):
    assert "first push" in refusal("margins", scored, "axes=[push]", *FAST)
    assert "first push" in refusal("check", scored, "max.pushed.fall_rate=0.5", *FAST)


def test_a_scenario_that_cannot_be_applied_is_not_passed(tmp_path):
    run, robot = write_run(tmp_path, isaaclab_env(0.5))
    file = run / "exported" / "policy.onnx"
    assert run_cli("export", run / "model_350.pt", f"out={file}")[0] == 0
    assert "only its mean" in refusal("check", file, robot, "min.sampled.length=1", *FAST)


def test_a_scenario_is_as_the_run_was_scored_under_it(scored, tmp_path):
    run = shutil.copytree(scored, tmp_path / "run")
    assert run_cli("play", run, *QUICK, "eval.scenarios.weak.task.observations.projected_gravity.scale=-1")[0] == 0
    found, _ = answer_of("check", run, "max.weak.fall_rate=0.3", *FAST)
    assert not found["requirements"][0]["passed"]


def test_a_best_whose_results_are_gone_keeps_its_caveat(scored, tmp_path):
    run = shutil.copytree(scored, tmp_path / "run")
    (run / "eval" / "results.jsonl").unlink()
    assert run_cli("check", run, "min.return=0.1", *FAST)[0] == 3


def test_a_check_plays_the_repair_that_the_export_carries(repaired):
    assert answer_of("check", repaired, "min.length=1", *FAST)[0]["differs"] == [REPAIR]
    assert run_cli("check", repaired, "min.length=1", "fresh=True", *FAST)[0] == 3


def test_a_baseline_keeps_the_repair_that_it_was_scored_with(scored, repaired):
    found, _ = answer_of("check", scored, f"baseline={repaired}", *FAST)
    assert abs(found["requirements"][0]["value"]) < 0.15 * scores(scored)[0]["return"]["mean"]


def test_a_task_file_that_was_edited_since_is_not_exported_as_scored(scored, tmp_path):
    run = shutil.copytree(scored, tmp_path / "run")
    task = run / "eval" / "task.yaml"
    assert "\nstiffness: 16" in task.read_text()
    task.write_text(task.read_text().replace("\nstiffness: 16", "\nstiffness: 30"))
    assert run_cli("export", run)[0] == 0
    assert exported(run, "stiffness") == [16] * 12


@pytest.mark.slow
def test_margins_are_the_bests_with_any_number_of_episodes(scored):
    found, _ = answer_of("margins", scored, "axes=[motor]", "eval.episodes=32")
    assert found["settings_id"] == json.loads((scored / "eval" / "best.json").read_text())["settings_id"]


def test_a_newcomer_is_stressed_though_every_place_in_the_race_is_taken(tmp_path):
    run, robot = write_run(tmp_path, isaaclab_env(1.0), {1: walker(1.0), 2: walker(0.9)})
    words = ("play", run, robot, *QUICK, "eval.scenarios.weak.motor=0.9", "eval.rank_by=worst", "eval.keep=2")
    assert run_cli(*words, "eval.stress_top=2")[0] == 0
    write_run(tmp_path, isaaclab_env(1.0), {3: walker()})
    best = answer_of(*words, "eval.stress_top=2")[0]["best"]
    assert (best["epoch"], best["caveats"]) == (3, [])


def test_a_best_that_has_no_margin_is_not_said_to_survive_any_level(tmp_path):
    run = make_run(tmp_path / "run", "Cartpole")
    save_untrained(run, 1)
    assert "even with no disturbance" in run_cli("play", run, *QUICK, "eval.rank_by=margin/noise")[1]


@pytest.mark.parametrize("words", [("margins",), ("diagnose",), ("check", "min.return=1")])
def test_a_folder_of_runs_is_named_as_that(tmp_path, words):
    for name in "ab":
        save_untrained(make_run(tmp_path / name, "Cartpole"), 1)
    assert "is a folder of runs" in refusal(words[0], tmp_path, *words[1:])

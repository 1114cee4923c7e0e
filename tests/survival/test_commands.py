"""margins, diagnose and check, on the tests' quadruped."""

import json
import shutil

import pytest
import yaml
from tensorboardX import SummaryWriter

import isaac_eval
from tests.robots.runs import QUICK, isaaclab_env, walker, write_run
from tests.support import answer_of, make_run, run_cli, save_untrained

FAST = ("eval.episodes=16", "eval.retest_episodes=0")
UPSIDE_DOWN = "eval.task.observations.projected_gravity.scale=-1"
STILL = {key: value * (not key.startswith("mlp.4")) for key, value in walker().items()}  # its actions are all 0


@pytest.mark.slow
def test_margins_hold_when_they_are_scored_afresh_and_the_report_draws_them(tmp_path):
    run, robot = write_run(tmp_path, isaaclab_env(1.5))
    assert run_cli("play", run, robot, *QUICK)[0] == run_cli("report", run)[0] == 0
    found, output = answer_of("margins", run, "axes=[delay,terrain]", *FAST)
    stored = json.loads((run / "eval" / "margins.json").read_text())
    assert stored["version"] == 1
    assert stored["checkpoint"] == "model_350.pt"
    assert stored["margins"] == found["margins"]
    delay, terrain = found["margins"]["delay"]["value"], found["margins"]["terrain"]["value"]
    assert f"{delay:g} ms of delay" in output
    scenarios = {
        "mild_delay": {"delay_ms": 0.7 * delay},
        "harsh_delay": {"delay_ms": 1.5 * delay},
        "mild_terrain": {"task": {"terrain_height": 0.7 * terrain}},
        "harsh_terrain": {"task": {"terrain_height": 1.5 * terrain}},
    }
    played = isaac_eval.evaluate(run / "model_350.pt", scenarios=scenarios, episodes=128)["scenarios"]
    losses = {name: each["metrics"]["fall_rate"] for name, each in played.items()}
    assert max(losses["mild_delay"], losses["mild_terrain"]) < 0.15
    assert min(losses["harsh_delay"], losses["harsh_terrain"]) > 0.1
    assert "Survival against delay" in (run / "eval" / "report.html").read_text()


@pytest.mark.parametrize("mistake", [UPSIDE_DOWN, "eval.task.stiffness=1"], ids=["falls", "lies down"])
def test_a_policy_that_fails_undisturbed_has_no_margin_and_meets_no_limit_on_one(tmp_path, mistake):
    run, robot = write_run(tmp_path, isaaclab_env(2.1))
    broken = (run / "model_350.pt", robot, mistake, *FAST)
    found, output = answer_of("margins", *broken)
    assert "has no margin" in output
    assert all(margin["fails_undisturbed"] for margin in found["margins"].values())
    assert (found["margins"]["push"]["value"], found["margins"]["friction"]["value"]) == (0, 1)
    assert run_cli("check", *broken, "min.margin/push=0")[0] == 3


def test_axes_that_a_simulator_cannot_apply_are_named_and_left_out(tmp_path):
    run = make_run(tmp_path / "run", "Cartpole")
    found, output = answer_of("margins", save_untrained(run, 1), "axes=[noise,terrain]", *FAST)
    assert list(found["margins"]) == ["noise"]
    assert list(found["left_out"]) == ["terrain"]
    assert "Left out, since only a task that is rebuilt" in output
    status, output = run_cli("margins", run, "axes=[psuh]")
    assert status == 2
    assert "Did you mean push?" in output


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (("eval.task.terrain=stairs", "min.margin/terrain=0.01"), "this ground is not flat"),
        (("eval.task.terrain_height=0.02", "min.margin/terrain=0.01"), "this ground is not flat"),
        (("eval.scenarios.up.task.terrain=slope", "min.up.margin/terrain=0.01"), "this ground is not flat"),
        (("eval.scenarios.late.delay_ms=5", "min.late.margin/delay=5"), "the scenario sets delay_ms"),
        (("eval.task.terrain=saved", "eval.task.terrain_height=0.1", "min.return=0"), "since terrain is saved"),
    ],
)
def test_a_level_is_never_measured_from_a_start_that_already_has_that_disturbance(tmp_path, words, cause):
    run, robot = write_run(tmp_path, isaaclab_env(0.5))
    status, output = run_cli("check", run / "model_350.pt", robot, *FAST, *words)
    assert status == 2
    assert cause in output


@pytest.mark.slow
def test_a_mistake_in_the_runs_own_file_is_named_and_what_is_pasted_repairs_it(tmp_path):
    env = isaaclab_env(3.0)
    env["observations"]["policy"]["projected_gravity"]["scale"] = -1.0
    run, robot = write_run(tmp_path, env)
    scored, _ = answer_of("play", run, robot, *QUICK)
    assert "diagnose" in scored["best"]["caveat_notes"]["transfer"]
    task = (run / "eval" / "task.yaml").read_bytes()
    found, output = answer_of("diagnose", run)
    cause = found["causes"][0]
    assert (cause["setting"], cause["value"]) == ("observations.projected_gravity.scale", 1.0)
    assert cause["before"]["fall_rate"] > 0.75 > 0.1 > cause["after"]["fall_rate"]
    assert not json.loads((run / "eval" / "diagnosis.json").read_text())["healthy"]
    assert cause["paste"] in output
    assert (run / "eval" / "task.yaml").read_bytes() == task, "nothing is adopted"
    assert answer_of("play", run, *QUICK, cause["paste"])[0]["best"]["caveats"] == []


@pytest.mark.slow
def test_no_cause_is_invented_for_a_policy_that_never_learnt(tmp_path):
    run, robot = write_run(tmp_path, isaaclab_env(1.0), {1: STILL})
    found, output = answer_of("diagnose", run, robot)
    assert found["causes"] == []
    assert not found["healthy"]
    assert "known mistakes explains" in output


@pytest.mark.slow
def test_a_healthy_policy_is_called_that(tmp_path):
    run, robot = write_run(tmp_path, isaaclab_env(6.0))
    found, output = answer_of("diagnose", run, robot)
    assert found["healthy"]
    assert found["causes"] == []
    assert "is healthy" in output


@pytest.mark.parametrize(("trained_length", "caveats"), [(140, ["not_working", "transfer"]), (20, ["not_working"])])
def test_falls_point_to_diagnose_only_where_trainings_episodes_lasted(tmp_path, trained_length, caveats):
    run, robot = write_run(tmp_path)
    with SummaryWriter(str(run)) as writer:
        for iteration in range(345, 352):
            writer.add_scalar("Train/mean_episode_length", trained_length, iteration)
            writer.add_scalar("Train/mean_reward", 1000.0, iteration)
    assert answer_of("play", run, robot, *QUICK, UPSIDE_DOWN)[0]["best"]["caveats"] == caveats
    repaired = answer_of("play", run, robot, *QUICK, "fresh=True")[0]["best"]
    assert repaired["caveats"] == [], "training's reward is another one"


@pytest.fixture(scope="module")
def scored(tmp_path_factory):
    run, robot = write_run(tmp_path_factory.mktemp("check"), isaaclab_env(1.0), {1: STILL, 350: walker()})
    assert run_cli("play", run, robot, *QUICK)[0] == 0
    return run


def verdicts(found):
    return {each["name"]: each["verdict"] for each in found["requirements"]}


def test_a_check_that_is_met_exits_with_0(scored):
    found, _ = answer_of("check", scored, "min.return=0.5", "max.fall_rate=0.05", "max.weak.fall_rate=0.5", *FAST)
    assert found["exit_status"] == 0
    assert found["passed"]
    falls = found["requirements"][1]
    assert falls["ci95"][1] <= 0.05
    assert falls["episodes"] > 16, "too few episodes cannot show a rate so low"
    assert json.loads((scored / "eval" / "check.json").read_text())["requirements"] == found["requirements"]


def test_what_is_missed_or_undecided_exits_with_3(scored):
    found, output = answer_of("check", scored, "min.return=5", "max.fall_rate=0.05", "eval.check_episodes=32", *FAST)
    assert found["exit_status"] == 3
    assert verdicts(found) == {"min.return": "failed", "max.fall_rate": "undecided"}
    assert not any(each["passed"] for each in found["requirements"])
    assert "does not pass" in output


@pytest.mark.slow
def test_a_margin_can_be_required(scored):
    found, _ = answer_of("check", scored, "min.margin/delay=5", "max.margin/motor=0.06", *FAST)
    assert verdicts(found) == {"min.margin/delay": "passed", "max.margin/motor": "failed"}


def test_a_regression_against_a_baseline_fails(scored, tmp_path):
    alone = shutil.copy(scored / "model_350.pt", tmp_path)
    assert run_cli("check", scored / "model_1.pt", f"baseline={alone}", *FAST)[0] == 3
    assert run_cli("check", scored, f"baseline={scored / 'model_1.pt'}", *FAST)[0] == 0
    assert run_cli("check", scored, f"baseline={alone}", "tolerance=0", *FAST)[0] == 0, "the same weights"
    other, _ = write_run(tmp_path / "other", isaaclab_env(2.0))
    status, output = run_cli("check", scored, f"baseline={other / 'model_350.pt'}", *FAST)
    assert status == 2
    assert "another task" in output


def test_a_caveat_on_the_best_fails_the_check(scored, tmp_path):
    run = shutil.copytree(scored, tmp_path / "run")
    write_run(tmp_path, isaaclab_env(1.0), {400: walker(0.01)})
    found, output = answer_of("check", run, "min.return=0.1", *FAST)
    assert found["exit_status"] == 3
    assert verdicts(found) == {"min.return": "passed", "caveats": "failed"}
    assert "Caveat (incomplete)" in output


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ((), "Nothing to check"),
        (("min.retrun=1",), "Did you mean return?"),
        (("baseline=",), "is empty"),
        (("baseline=nowhere.pt",), "does not exist"),
    ],
)
def test_a_mistake_in_a_check_exits_with_2(scored, words, message):
    found, _ = answer_of("check", scored, *words, *FAST)
    assert found["exit_status"] == 2
    assert message in found["error"]


def test_the_scored_task_file_names_the_source_of_each_value(scored):
    task = yaml.safe_load((scored / "eval" / "task.yaml").read_text())
    assert (task["sources"]["stiffness"], task["sources"]["friction_cone"]) == ("read", "assumed")

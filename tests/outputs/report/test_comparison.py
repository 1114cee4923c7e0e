"""What the report says where runs differ: under a scenario, or in the test that they sat."""

import shutil

import pytest

from tests.outputs.report.runs import page_of, rewrite, scored, succeed, verdict_in, verdicts_in, words_in
from tests.robots.runs import QUICK, isaaclab_env, write_run
from tests.support import answer_of

GUSTY = "eval.scenarios.gusty.task.env_config.length=6"


@pytest.fixture(scope="module")
def gusty(tmp_path_factory):
    return scored(tmp_path_factory.mktemp("gusty") / "run", [0.5], GUSTY)


def higher_return(line):
    return {"return": {**line["return"], "mean": 9.0, "ci95": [8.9, 9.1]}} if line["scenario"] == "gusty" else {}


def no_falls(line):
    """Each of the toy's episodes ends in what counts as one."""
    return {"metrics": {**line["metrics"], "fall_rate": 0.0}} if line["scenario"] == "gusty" else {}


def in_every_output(folder):
    answer, console = answer_of("report", folder)
    return verdict_in(folder), console, str(answer)


def side_by_side(folder):
    return words_in(page_of(folder).partition("Side by side")[2].partition("</table>")[0])


@pytest.mark.parametrize(
    ("change", "words"),
    [(higher_return, "They do differ in return under gusty"), (no_falls, "They do differ in falls under gusty")],
)
def test_a_tie_names_the_scenario_under_which_the_runs_clearly_differ(gusty, tmp_path, change, words):
    for name in "ab":
        shutil.copytree(gusty, tmp_path / name)
    assert not any("do differ" in text for text in in_every_output(tmp_path))
    rewrite(tmp_path / "b", change)
    for text in in_every_output(tmp_path):
        assert words in text
        assert "for b, and " in text


def test_a_clear_leader_is_said_to_be_behind_under_a_scenario(gusty, tmp_path):
    rewrite(shutil.copytree(gusty, tmp_path / "steady"), no_falls)
    scored(tmp_path / "fast", [0.9], GUSTY)
    for text in in_every_output(tmp_path):
        assert "Another run does better in falls under gusty: 0% of episodes for steady, and 100% for fast." in text


def test_a_scenario_that_only_the_second_run_has_is_shown(gusty, tmp_path):
    scored(tmp_path / "a", [0.5])
    shutil.copytree(gusty, tmp_path / "b")
    for text in in_every_output(tmp_path):
        assert "gusty (task.env_config.length=6) is scored for b, and not scored for a" in text
    assert "gusty task.env_config.length=6 a not scored b " in side_by_side(tmp_path)


def test_scenarios_with_one_name_and_other_settings_are_not_compared(gusty, tmp_path):
    scored(tmp_path / "a", [0.5], "eval.scenarios.gusty.task.env_config.length=1")
    shutil.copytree(gusty, tmp_path / "b")
    assert not any("do differ" in text for text in in_every_output(tmp_path))
    assert side_by_side(tmp_path).count("not scored") == 2


def test_robot_runs_with_different_tests_are_told_apart_in_a_line(tmp_path):
    for name, speed in (("slow", 0.5), ("fast", 0.7)):
        env = isaaclab_env(0.1)
        env["commands"]["base_velocity"]["ranges"]["lin_vel_x"] = (0.0, speed)
        env["scene"]["robot"]["actuators"]["legs"]["stiffness"] = 20 * speed
        env["viewer"] = {f"setting_{index}": speed for index in range(370)}
        succeed("play", *write_run(tmp_path / name, env), *QUICK, "eval.episodes=2")
    succeed("report", tmp_path / "slow/run", tmp_path / "fast/run", f"out={tmp_path / 'report.html'}")
    slow, fast = verdicts_in(tmp_path)[:2]
    assert "setting_" not in slow + fast
    assert "stiffness" not in slow + fast, "each run may have its own"
    assert "; commands.x=[0.0, 0.5] " in slow
    assert "; commands.x=[0.0, 0.7] " in fast


def test_many_differences_in_training_are_counted_and_not_listed(tmp_path):
    for name, value in (("a", 1), ("b", 1), ("c", 2)):
        scored(tmp_path / name, [0.5], config={f"own_{index}": value for index in range(50)})
    succeed("report", tmp_path)
    assert page_of(tmp_path).count(" and 46 more") == 2
    assert "own_49" in (tmp_path / "report-seeds.csv").read_text()

"""What version 0.1 stored of a rebuilt task opens whole, with its margins, its check and its export, after a move."""

import json
import os
import shutil
import subprocess
import sys

import pytest

from tests.robots.runs import isaaclab_env, write_run
from tests.run.walking import exported, says_ship, stored, succeeds
from tests.support import REPO, answer_of, scores
from tools.release import checkout

SHARED = REPO.parent / "shared" / "released" / "v1_go2"
SIZES = ("eval.episodes=16", "eval.num_envs=16")
RACE = ("headless=True", "eval.retest_episodes=32", "eval.confirm_episodes=16")
IN_ONE_PROCESS = """
import json, sys
from isaac_eval.cli.main import main
sys.exit(any(map(main, json.loads(sys.argv[1]))))
"""


def written_by_the_release(folder):
    run, _ = write_run(folder, isaaclab_env(1.0))
    shutil.move(folder / "quadruped.urdf", run)
    task = (*SIZES, "eval.task.stiffness=17", "eval.task.episode_seconds=1.2")
    commands = [
        ["play", "run", "robot=run/quadruped.urdf", *task, *RACE, "eval.scenarios.shove.motor=0.9"],
        ["margins", "run", "axes=[delay]", *task],
        ["check", "run", "max.fall_rate=0.3", *task],
        ["export", "run"],
    ]
    env = {**os.environ, "PYTHONPATH": str(checkout())}
    subprocess.run([sys.executable, "-c", IN_ONE_PROCESS, json.dumps(commands)], cwd=folder, env=env, check=True)
    return shutil.move(run, folder / "moved")


@pytest.fixture(scope="module", params=[pytest.param("our own", marks=pytest.mark.slow), "shared"])
def original(request, tmp_path_factory):
    if request.param == "our own":
        return written_by_the_release(tmp_path_factory.mktemp("released"))
    return SHARED if SHARED.is_dir() else pytest.skip("the released folder is not beside the checkout")


@pytest.fixture
def run(original, tmp_path):
    run = shutil.copytree(original, tmp_path / "run", copy_function=shutil.copyfile)
    for folder in (run, *filter(lambda path: path.is_dir(), run.rglob("*"))):
        folder.chmod(0o755)
    return run


def test_its_report_has_its_margins_and_its_check(run):
    succeeds("report", run)
    page = (run / "eval" / "report.html").read_text()
    assert "Survival against delay" in page
    assert "max.fall_rate" in page


def test_it_remembers_its_task_and_keeps_its_scores_and_its_export(run):
    before, lines, export = stored(run, "best.json"), scores(run), (run / "eval" / "best.onnx").read_bytes()
    best = answer_of("play", run, *SIZES, *RACE)[0]["best"]
    assert scores(run) == lines
    assert [best[key] for key in ("settings_id", "return", "scenarios")] == [
        before[key] for key in ("settings_id", "return", "scenarios")
    ]
    assert (run / "eval" / "best.onnx").read_bytes() == export


def test_it_is_checked_and_exported_with_the_gains_that_it_was_scored_with(run):
    gains, lines = exported(run, "stiffness"), scores(run)
    assert says_ship(succeeds("check", run, "max.fall_rate=0.5", "eval.episodes=8", "eval.task.episode_seconds=1"))
    succeeds("export", run)
    assert exported(run, "stiffness") == gains
    assert exported(run, "verdict")["title"] == "Ship"
    assert scores(run) == lines


def test_its_export_is_set_aside_once_it_is_wired_otherwise(run):
    succeeds("play", run, "headless=True", "eval.episodes=4", "eval.retest_episodes=0", "eval.task.stiffness=20")
    assert (run / "eval" / "outdated" / "best.onnx").exists()


@pytest.mark.parametrize(("requirement", "ships"), [("max.fall_rate", True), ("max.shove.fall_rate", False)])
def test_its_pass_counts_only_where_its_score_shows_that_the_robot_did_not_collapse(run, requirement, ships):
    check = run / "eval" / "check.json"
    check.write_text(check.read_text().replace("max.fall_rate", requirement))
    assert says_ship(succeeds("report", run)) == ships


def test_a_robot_that_is_edited_after_an_export_is_scored_again_before_the_next(run):
    succeeds("export", run)
    model, lines = next(run.rglob("*.urdf")), scores(run)
    model.write_text(model.read_text().replace('velocity="', 'velocity="1'))
    assert not says_ship(succeeds("export", run))
    assert len(scores(run)) > len(lines)

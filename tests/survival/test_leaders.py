"""What only the leading checkpoints get: scenarios, margins that rank, and films of the worst episodes."""

import json
import re

import numpy as np
import pytest

from isaac_eval.outputs.video.encoding import read_mp4
from tests.robots.quadruped import ISAACLAB_ORDER
from tests.robots.runs import QUICK, isaaclab_env, walker, write_run
from tests.support import answer_of, run_cli, scores

ACTORS = {1: walker(1.0), 2: walker(), 3: walker(0.05), 4: walker(0.7)}
WEAK = "eval.scenarios.weak.motor=0.9"


def epochs(run, scenario):
    return sorted(line["epoch"] for line in scores(run, scenario=scenario))


def tips(levels):
    return {"{level:g}: {survived} of {episodes}".format_map(each) for each in levels}


@pytest.mark.slow
@pytest.mark.parametrize("rank_by", ["return", "worst"])
def test_only_the_leading_checkpoints_are_stressed(tmp_path, rank_by):
    run, robot = write_run(tmp_path, isaaclab_env(1.5), ACTORS)
    words = ("play", run, robot, *QUICK, WEAK, f"eval.rank_by={rank_by}")
    best = answer_of(*words, "eval.stress_top=2")[0]["best"]
    assert epochs(run, "nominal") == [1, 2, 3, 4]
    assert epochs(run, "weak") == [2, 3]
    assert best["epoch"] in (2, 3)
    assert best["caveats"] == []
    assert answer_of(*words, "eval.stress_top=2")[0]["best"] == best
    assert epochs(run, "weak") == [2, 3], "nothing is played twice"
    run_cli(*words, "eval.stress_top=0")
    assert epochs(run, "weak") == [1, 2, 3, 4]


@pytest.mark.slow
def test_the_widest_margin_among_the_leading_checkpoints_is_the_best(tmp_path):
    run, robot = write_run(tmp_path, isaaclab_env(1.0), ACTORS)
    words = ("play", run, robot, *QUICK, "eval.rank_by=margin/motor", "eval.stress_top=2")
    found, output = answer_of(*words)
    stored = (run / "eval" / "margins.jsonl").read_text()
    measured = {line["checkpoint"]: line["margin"] for line in map(json.loads, stored.splitlines())}
    best = found["best"]
    assert sorted(measured) == ["model_2.pt", "model_3.pt"]
    assert best["margin"] == measured[best["checkpoint"]]
    assert best["margin"]["value"] == min(margin["value"] for margin in measured.values()), "weaker is harsher"
    assert best["caveats"] == []
    assert f"survives motors at {best['margin']['value']:g}" in output
    assert answer_of(*words)[0]["best"] == best
    assert (run / "eval" / "margins.jsonl").read_text() == stored
    assert run_cli("report", run)[0] == 0
    assert "Survival against motor" in (run / "eval" / "report.html").read_text()
    fresh = answer_of("margins", run, "axes=[motor]")[0]["margins"]["motor"]
    assert fresh["levels"] != best["margin"]["levels"], "other episodes than those that chose it"
    assert run_cli("report", run)[0] == 0
    page = (run / "eval" / "report.html").read_text()
    drawn = set(re.findall(r"<title>([\d.]+: \d+ of \d+)</title>", page))
    assert drawn <= tips(fresh["levels"])
    assert drawn >= tips(each for each in fresh["levels"] if each["level"] >= fresh["value"])
    assert drawn - tips(best["margin"]["levels"])


@pytest.mark.slow
def test_the_worst_episode_of_each_scenario_is_in_the_report_with_its_cause_and_its_joints(tmp_path):
    run, robot = write_run(tmp_path, isaaclab_env(1.0))
    filming = ("capture_video=True", "video.width=96", "video.height=64", "video.seconds=0.2")
    assert (
        run_cli(
            "play", run, robot, *QUICK, "eval.scenarios.dizzy.task.observations.projected_gravity.scale=-1", *filming
        )[0]
        == 0
    )
    folder = run / "eval" / "failures"
    dizzy, nominal = (json.loads((folder / f"{name}.json").read_text()) for name in ("dizzy", "nominal"))
    assert (dizzy["ending"], dizzy["ended_by"]) == ("terminated", ["base_contact"])
    assert (nominal["ending"], nominal["seconds"]) == ("timed out", pytest.approx(1.0))
    assert nominal["total_return"] == scores(run, scenario="nominal")[0]["return"]["min"], "an episode that was scored"
    assert dizzy["traces"]["joints"] == ISAACLAB_ORDER
    assert dizzy["traces"]["seconds"][-1] == pytest.approx(dizzy["seconds"])
    errors = np.subtract(dizzy["traces"]["targets"], dizzy["traces"]["positions"])
    assert np.corrcoef(errors.ravel(), np.ravel(dizzy["traces"]["torques"]))[0, 1] > 0.6, "a PD controller's"
    assert (
        np.shape(dizzy["traces"]["targets"])
        == np.shape(dizzy["traces"]["positions"])
        == (12, len(dizzy["traces"]["seconds"]))
    )
    assert len(list(read_mp4(folder / "dizzy.mp4"))) > 5
    assert run_cli("report", run)[0] == 0
    page = (run / "eval" / "report.html").read_text()
    assert "dizzy: ended by base_contact after" in page
    assert page.count("data:video/mp4") >= 3
    assert "Joint torques" in page

    assert run_cli("play", run, robot, *QUICK, "eval.scenarios.dizzy.motor=0.5")[0] == run_cli("report", run)[0] == 0
    assert "dizzy: ended by" not in (run / "eval" / "report.html").read_text(), "that film is of another scenario"


def test_runs_with_their_own_gains_are_ranked_together_on_the_same_ground(tmp_path):
    softer = isaaclab_env(1.0)
    softer["scene"]["robot"]["actuators"]["legs"]["stiffness"] = 12.0
    for name, env in (("own", isaaclab_env(1.0)), ("softer", softer)):
        run, robot = write_run(tmp_path / name, env)
        assert run_cli("play", run, robot, *QUICK, "eval.scenarios.rough.task.terrain=rough")[0] == 0
    found, _ = answer_of("report", tmp_path / "own" / "run", run, f"out={tmp_path / 'both.html'}")
    assert [len(ranking) for ranking in found["rankings"]] == [2]
    assert (
        "task.terrain=rough"
        in (tmp_path / "both.html").read_text().partition("Side by side")[2].partition("</table>")[0]
    )

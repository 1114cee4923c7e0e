"""The page, the CSV, the console and the JSON of a report give the one verdict, and say what it rests on."""

import json
import re
import shutil

import pytest

from tests import toys
from tests.outputs.report.runs import QUICK, page_of, rows, scored, succeed, verdict_in, words_in
from tests.robots.runs import isaaclab_env, write_run
from tests.support import answer_of, run_cli


@pytest.fixture(scope="module")
def unchecked(tmp_path_factory):
    """Two runs: `high` returns 4.5, and `low` 2.5."""
    folder = tmp_path_factory.mktemp("unchecked")
    scored(folder / "high", [0.9]), scored(folder / "low", [0.5])
    return folder


@pytest.fixture
def sweep(unchecked, tmp_path):
    return shutil.copytree(unchecked, tmp_path / "sweep")


def titles(target, folder, sheet):
    """The title of the first run's verdict, in each output."""
    answer, console = answer_of("report", target)
    known = r"Do not ship|Best, not checked|Best so far|Ship"
    return {
        re.search(known, verdict_in(folder))[0],
        (re.search(known, console) or ["none"])[0],
        rows(folder / sheet)[0].get("verdict"),
        answer["rankings"][0][0]["best"].get("verdict", {}).get("title"),
    }


def test_one_run_is_shipped_only_while_its_last_check_has_passed(sweep):
    run = sweep / "high"
    assert titles(run, run / "eval", "report.csv") == {"Best, not checked"}
    assert "Ship" not in page_of(run / "eval")

    succeed("check", run, "min.return=4", "min.length=2")
    assert titles(run, run / "eval", "report.csv") == {"Ship"}
    assert re.search(r"min.return passed 4 4.\d+ .* min.length passed 2 5", verdict_in(run / "eval"))

    assert run_cli("check", run, "min.return=6")[0] == 3
    assert titles(run, run / "eval", "report.csv") == {"Do not ship"}
    assert verdict_in(run / "eval").startswith("Do not ship epoch 1 It failed its check")
    assert "min.return failed 6" in verdict_in(run / "eval")
    assert "min.return=6 is not met" in rows(run / "eval/report.csv")[0]["verdict_reasons"]
    assert "Ship" not in page_of(run / "eval")


def test_coming_first_among_runs_ships_nothing(sweep):
    assert titles(sweep, sweep, "report-ranking.csv") == {"Best, not checked"}
    assert "Ship" not in page_of(sweep)

    statuses = [run_cli("check", sweep / "high", "max.return=3")[0], run_cli("check", sweep / "low", "max.return=3")[0]]
    assert statuses == [3, 0]
    assert titles(sweep, sweep, "report-ranking.csv") == {"Do not ship"}
    assert verdict_in(sweep).startswith("Do not ship epoch 1 of high It failed its check")
    assert [row["verdict"] for row in rows(sweep / "report-ranking.csv")] == ["Do not ship", "Ship"]
    assert "Ship (low)" in succeed("report", sweep)


def test_each_of_tied_runs_keeps_its_own_verdict(sweep):
    shutil.copytree(sweep / "high", sweep / "twin")
    assert run_cli("check", sweep / "twin", "min.return=6")[0] == 3
    succeed("report", sweep)
    assert re.search("A tie.*Best, not checked: epoch 1 of high.*Do not ship epoch 1 of twin", verdict_in(sweep))


def test_capped_episodes_are_not_shown_as_free_of_falls(tmp_path):
    succeed("report", scored(tmp_path / "run", [0.5], "eval.max_steps=2"))
    assert "falls 0% before the cap" in verdict_in(tmp_path / "run" / "eval")


def store_margin(run, value, levels, **about):
    best = json.loads((run / "eval/best.json").read_text())
    margin = {"value": value, "unit": "ms", "interval": [value, value], "setting": "delay_ms"}
    margin.update(beyond_range=False, fails_undisturbed=False)
    margin["levels"] = [{"level": level, "episodes": 10, "survived": alive} for level, alive in levels.items()]
    record = {key: best[key] for key in ("version", "checkpoint", "epoch", "weights", "settings_id")}
    (run / "eval/margins.json").write_text(
        json.dumps({**record, "margins": {"delay": margin}, "left_out": {}, **about})
    )


def test_a_margin_of_nothing_comes_first_and_all_its_levels_are_drawn(sweep):
    run = sweep / "high"
    store_margin(run, 0.0, {0: 10, 5: 6, 15: 2, 105: 0})
    succeed("report", run)
    assert re.findall(r"<title>(\d+): \d+ of 10</title>", page_of(run / "eval")) == ["0", "5", "15", "105"]
    assert verdict_in(run / "eval").startswith("Best, not checked: epoch 1 It has no margin against delay.")


def test_the_margins_of_an_earlier_best_and_those_that_cannot_be_measured_are_named(sweep):
    run = sweep / "low"
    store_margin(run, 5.0, {0: 10, 5: 10, 15: 2}, left_out={"push": "it has no body", "payload": "it has no body"})
    succeed("report", run)
    assert "against push, payload, since it has no body." in page_of(run / "eval")
    toys.save_constant(run, 2, 0.9)
    succeed("play", f"dir_to_monitor={run}", *QUICK), succeed("report", run)
    assert "The margins against delay are those of ep_1.pth, which is not the best." in page_of(run / "eval")
    assert "Survival against" not in page_of(run / "eval")


def test_one_checkpoint_gets_no_chart_through_training(sweep):
    succeed("report", sweep)
    assert set(re.findall(r'<svg class="plot"[^>]* aria-label="(.*?)"', page_of(sweep))) == {"Returns of the best"}


@pytest.fixture(scope="module")
def robot_run(tmp_path_factory):
    """It is scored with a delay that training had not, and its config does not name its activation."""
    run, robot = write_run(tmp_path_factory.mktemp("robot"), isaaclab_env(0.2))
    (run / "params/agent.yaml").unlink()
    succeed("play", run, robot, *QUICK, "eval.task.delay_ms=5")
    return run


def test_what_was_assumed_and_what_was_changed_is_in_the_report(robot_run):
    answer, console = answer_of("report", robot_run)
    assert "elu" in verdict_in(robot_run / "eval")
    assert "eval.task.delay_ms=5" in verdict_in(robot_run / "eval")
    for sentence in answer["rankings"][0][0]["best"]["assumptions"]:
        for text in (verdict_in(robot_run / "eval"), console, rows(robot_run / "eval/report.csv")[0]["assumptions"]):
            assert sentence in text


@pytest.mark.slow
def test_margins_add_up_and_name_the_settings_beneath_them(tmp_path):
    run, robot = write_run(tmp_path, isaaclab_env(1.0))
    succeed("play", run, robot, *QUICK, "eval.task.delay_ms=5")
    succeed("margins", run, "axes=[delay]", "eval.task.delay_ms=5")
    succeed("margins", run, "axes=[motor]", "eval.task.delay_ms=5")
    succeed("margins", run, "axes=[payload]", "eval.task.delay_ms=15")
    succeed("report", run)
    assert re.findall(r'aria-label="Survival against (\w+)"', page_of(run / "eval")) == ["delay", "motor"]
    text = words_in(page_of(run / "eval"))
    assert "Each comes on top of eval.task.delay_ms=5" in text
    assert "The margins against payload were measured with eval.task.delay_ms=15" in text

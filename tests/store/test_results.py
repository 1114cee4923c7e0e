"""Every output gives the same answers about a run that was scored in several ways."""

import csv
import json
import os
import re
import tracemalloc

import pytest
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from isaac_eval.outputs.report.page import with_interval
from isaac_eval.results.reader import RunResults
from isaac_eval.store.files import read_json
from isaac_eval.store.layout import OutFolder
from isaac_eval.store.presence import announce_trainer
from isaac_eval.terminal import number
from isaac_eval.viewer.checkpoint_loader import BEST, MAIN
from isaac_eval.viewer.page.header import header
from tests.support import results, run_cli, scores
from tests.toys import save_constant, toy_run
from tests.viewer.viewing import serve_until, session_on

QUICK = ("headless=True", "eval.episodes=8", "eval.num_envs=8", "eval.retest_episodes=8", "eval.confirm_episodes=16")
SHORT, SHORTER = (f"eval.scenarios.short.task.env_config.length={length}" for length in (4, 1))


@pytest.fixture
def run(tmp_path):
    """The return is the episode's length times a tenth of the epoch."""
    run = toy_run(tmp_path / "run", length=5)
    for epoch in (1, 2, 3):
        save_constant(run, epoch, epoch / 10)
    return run


def play(target, *settings):
    status, output = run_cli(
        "play", f"{'checkpoint' if target.is_file() else 'dir_to_monitor'}={target}", *QUICK, *settings
    )
    assert status == 0, output
    return output


def report(run):
    """The page, and the rows of the CSV."""
    status, output = run_cli("report", run)
    assert status == 0, output
    with (run / "eval" / "report.csv").open(newline="", encoding="utf-8") as file:
        return (run / "eval" / "report.html").read_text(encoding="utf-8"), list(csv.DictReader(file))


def part(page, name):
    return re.search(rf'<(\w+) class="{name}( [\w -]*)?">.*?</\1>', page, re.S)[0]


def figure(line):
    return with_interval(line["return"]["mean"], line["return"]["ci95"])


def forget_scenarios(run):
    """Make best.json what the first release wrote."""
    best = read_json(run / "eval" / "best.json")
    del best["scenarios"], best["wiring"]
    (run / "eval" / "best.json").write_text(json.dumps(best))


@pytest.mark.parametrize("written_by", ["today", "the first release"])
def test_a_scenario_that_is_redefined_and_restored_leaves_one_figure_everywhere(run, written_by):
    *_, console = [play(run, "eval.rank_by=worst", definition) for definition in (SHORT, SHORTER, SHORT)]
    best = read_json(run / "eval" / "best.json")
    assert best["return"]["mean"] == pytest.approx(4 * 0.3, abs=0.2)
    if written_by != "today":
        forget_scenarios(run)

    assert f"return {number(best['return']['mean'])} +-" in console
    assert figure(best) in part(report(run)[0], "verdict")
    with session_on(run, imports=["tests.toys"]) as session:
        session.use_scenario("short")
        session.choose(MAIN, BEST)
        serve_until(session, lambda: session.playing[MAIN].choice == BEST)
        assert f"<b>{number(best['return']['mean'])} ±" in header(session)


def test_a_restored_scenario_is_the_one_reported_though_it_does_not_rank(run):
    for definition in (SHORT, SHORTER, SHORT):
        play(run, definition)
    (restored,) = scores(run, epoch=3, scenario_settings={"task": {"env_config": {"length": 4}}})
    assert figure(restored) in part(report(run)[0], "scenarios")


@pytest.mark.parametrize("rank_by", ["return", "worst"])
@pytest.mark.parametrize(
    ("changed", "listed"),
    [
        ((SHORTER,), "1 with the scenario short as task.env_config.length=1."),
        (("eval.max_steps=2",), "1 with eval.max_steps=2."),
        (("eval.task.env_config.length=9",), "1 with eval.task.env_config.length=9."),
    ],
)
def test_one_file_scored_otherwise_is_listed_and_takes_nothing_from_the_report(run, rank_by, changed, listed):
    play(run, f"eval.rank_by={rank_by}", SHORT)
    best, (page_before, rows_before) = read_json(run / "eval" / "best.json"), report(run)
    play(run / "nn" / "ep_1.pth", f"eval.rank_by={rank_by}", "fresh=True", *changed)

    page, rows = report(run)
    assert read_json(run / "eval" / "best.json") == best
    for name in ("verdict", "scenarios", "checkpoints"):
        assert part(page, name) == part(page_before, name)
    assert listed in part(page, "notices")
    assert len(rows) == len(results(run)) == len(rows_before) + 1
    assert [row for row in rows if row["current"] == "1"] == rows_before
    assert len(EventAccumulator(str(run / "eval" / "summaries")).Reload().Scalars("eval_scenarios/short")) == 3


def test_one_file_does_not_redefine_the_scenarios_of_a_folder_of_the_first_release(run):
    play(run, SHORT)
    forget_scenarios(run)
    before = part(report(run)[0], "scenarios")
    play(run / "nn" / "ep_1.pth", SHORTER)
    assert part(report(run)[0], "scenarios") == before


def test_after_a_resume_from_an_older_checkpoint_that_one_is_the_newest(run):
    for path in (run / "nn").iterdir():
        os.utime(path, (1000, 1000))
    announce_trainer(OutFolder(run / "eval"), "finished")
    save_constant(run, 2, 0.25, name="resumed.pth")
    play(run)
    stored = RunResults.read(OutFolder(run / "eval"))
    assert stored.newest(stored.current())["checkpoint"] == "resumed.pth"
    assert read_json(run / "eval" / "status.json")["newest"]["checkpoint"] == "resumed.pth"


def test_a_long_record_is_read_once_and_takes_under_a_kilobyte_a_score(run):
    play(run)
    out, line = OutFolder(run / "eval"), scores(run)[0]

    def append(epochs):
        with out.results.open("a") as file:
            for epoch in epochs:
                names = {"checkpoint": f"last_toy_ep_{epoch}_rew_1234.5678.pth", "weights": f"{epoch:064x}"}
                file.write(json.dumps({**line, **names, "epoch": epoch, "frame": 100 * epoch}) + "\n")

    append(range(10, 2010))
    tracemalloc.start()
    stored = RunResults.read(out)
    blocks = tracemalloc.take_snapshot().traces
    tracemalloc.stop()
    # Python's table of interned strings may grow just now, by a size that earlier tests decide.
    held = sum(block.size for block in blocks if "sys.intern" not in "".join(block.traceback.format()))
    assert held < 2000 * 1000

    append([5000])
    new = []
    stored.refresh(new.append)
    assert [line["epoch"] for line in new] == [5000]
    assert len(stored.scores(stored.current())) == 2004
    assert stored.newest(stored.current())["epoch"] == 5000


def test_a_reader_starts_over_when_the_record_is_replaced(run):
    play(run)
    out = OutFolder(run / "eval")
    stored = RunResults.read(out)
    out.results.write_text(json.dumps(scores(run, epoch=2)[0]) + "\n")
    stored.refresh()
    assert [score.epoch for score in stored.scores(stored.current()).values()] == [2]


def test_lines_that_are_json_but_no_results_are_passed_over(run):
    play(run)
    line = scores(run)[0]
    with (run / "eval" / "results.jsonl").open("a") as file:
        for odd in ({"version": 1}, {**line, "return": None}, {**line, "scenario": []}, {**line, "status": "other"}):
            file.write(json.dumps(odd) + "\n")
    assert "3 scored (0 new)" in play(run)
    assert "3 scored" in report(run)[0]

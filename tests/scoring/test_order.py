"""After the newest, a backlog is scored from coarse to fine, and toward its best."""

import itertools
import shutil

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from isaac_eval.app.scorer.evaluators import make_evaluator
from isaac_eval.app.scorer.score import open_scorer
from isaac_eval.run.resolve import resolve
from isaac_eval.scoring.first_scores.order import BacklogOrder
from isaac_eval.scoring.pacing import Pace
from isaac_eval.scoring.reporter import Reporter
from isaac_eval.settings import EvalSettings, Job, Scenario
from isaac_eval.store.watching.watcher import ReadyFile
from tests import toys
from tests.scoring.following import QUICK, checked_best
from tests.support import make_run, results, save_untrained, scores
from tools.simulate_order import SHAPES, compare, in_our_order

_CURVES = st.lists(st.floats(-1e30, 1e30), min_size=1, max_size=40)


@settings(max_examples=20)
@given(_CURVES, st.integers(0, 40))
def test_every_checkpoint_has_one_turn_and_a_restart_changes_none(curve, stop):
    order = list(in_our_order(curve))
    assert sorted(order) == list(range(len(curve)))
    assert list(in_our_order(curve, done=order[:stop])) == order[stop:]


@pytest.mark.parametrize("noise", [0.0, 0.03])
@pytest.mark.parametrize("shape", [name for name in SHAPES if name != "rising throughout"])
def test_a_best_that_is_not_the_newest_is_found_in_a_quarter_of_the_scores(shape, noise):
    ours, newest_first = compare(SHAPES[shape], noise, trials=10).mean(axis=0)
    assert ours <= 0.25 * newest_first


@pytest.mark.parametrize("shape", SHAPES)
def test_the_curve_fills_evenly_wherever_the_best_is(shape):
    order = list(itertools.islice(in_our_order(SHAPES[shape](np.linspace(0, 1, 200), 0.3)), 32))
    for count, widest in ((2, 100), (4, 50), (8, 25), (32, 13)):
        assert np.diff(sorted([-1, *order[:count]])).max() <= widest


def test_a_peak_among_ten_thousand_is_reached_in_a_few_dozen_scores():
    assert 6180 in itertools.islice(in_our_order([-abs(at - 6180) for at in range(10_000)]), 80)


def names_in_order(epochs):
    """After the newest, of files that have these epochs by their names."""
    files = sorted((ReadyFile(name, 0.0, 0, epoch) for name, epoch in epochs.items()), key=lambda file: file[::-1])
    order, names = BacklogOrder([("newest", 1000)], {}, is_repeatable=True), []
    while files:
        file = files.pop(order.choose(files))
        order.add(file.path, file.epoch)
        names.append(file.path)
    return names


_NUMBERED = {f"last_ep_{epoch}.pth": epoch for epoch in range(10, 100, 10)}


def test_the_trainers_own_best_comes_right_after_the_newest():
    assert names_in_order({**_NUMBERED, "runs/23/Ant.pth": 23})[0] == "runs/23/Ant.pth"


def test_where_no_name_tells_the_epoch_none_is_taken_for_the_trainers_best():
    assert names_in_order(dict(zip("abcdefg", range(1, 8))))[0] == "d"


def test_a_file_that_may_repeat_a_numbered_one_comes_after_it():
    names = names_in_order({**_NUMBERED, "Ant.pth": 20, "best_agent.pt": 0})
    assert names[0] == "last_ep_20.pth"
    assert names[-1] == "best_agent.pt"


def score(run, steps=None, threads=1, polling=False, **more):
    """Scores a finished run, or stops after so many steps."""
    resolved = resolve(Job(str(run), eval=EvalSettings(**{**QUICK, **more})))
    pace = Pace(max_threads=threads)
    with open_scorer(resolved, make_evaluator(resolved), Reporter(), pace, polling) as (scorer, _):
        for _ in itertools.islice(iter(scorer.step, False), steps):
            pass
    return [line["epoch"] for line in scores(run, scenario="nominal")]


def peaking_run(folder):
    run = toys.toy_run(folder, noise=0.0)
    for epoch in range(1, 25):
        toys.save_constant(run, epoch, 0.9 - abs(epoch - 4.1) / 30)
    return run


def test_a_scorer_keeps_to_that_order_through_restarts_and_shows_the_whole_curve(tmp_path):
    run = peaking_run(tmp_path / "run")
    score(run, steps=5), score(run, steps=5)
    epochs = score(run, keep=3)
    assert epochs == [1 + index for index in in_our_order([-abs(epoch - 4.1) for epoch in range(1, 25)])]
    assert checked_best(run)["epoch"] == 4
    board = EventAccumulator(str(run / "eval" / "summaries")).Reload()
    assert [point.step for point in board.Scalars("eval/return")] == [100 * epoch for epoch in range(1, 25)]


@pytest.mark.slow
def test_the_order_follows_the_figure_that_ranks(tmp_path):
    epochs = score(peaking_run(tmp_path / "run"), rank_by="-return")
    assert epochs == [1 + index for index in in_our_order([abs(epoch - 4.1) for epoch in range(1, 25)])]


@pytest.mark.slow
def test_a_scenario_that_is_added_later_is_also_played_from_coarse_to_fine(tmp_path):
    run = peaking_run(tmp_path / "run")
    epochs = score(run)
    score(run, scenarios={"late": Scenario(action_delay=1)})
    assert [line["epoch"] for line in scores(run, scenario="late")] == epochs


@pytest.mark.slow
def test_the_record_is_the_same_in_any_batch_and_in_a_pool(tmp_path, monkeypatch):
    first = make_run(tmp_path / "first", "Cartpole", "task.env.episodeLength=60")
    for epoch in range(1, 41):
        save_untrained(first, epoch)
    records = []
    for width, polling in ((1, False), (2, False), (12, False), (5, True)):
        monkeypatch.setattr(Pace, "threads", width)
        run = shutil.copytree(first, tmp_path / str(width))
        score(run, polling=polling, batch=width, keep=4, scenarios={"weak": Scenario(motor=0.5)}, rank_by="worst")
        records.append([{**line, "time": 0, "cost": 0} for line in results(run)])
    assert len(records[0]) == 80
    assert all(record == records[0] for record in records)

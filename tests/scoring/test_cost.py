"""What scoring costs, in TensorBoard and in the closing summary."""

import os
import time

import numpy as np
import pytest
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from isaac_eval.outputs.console import ScoreTable
from isaac_eval.rollout.statistics import Durations
from isaac_eval.scoring import scorer
from isaac_eval.scoring.pacing import Pace
from isaac_eval.scoring.publishing import publisher
from isaac_eval.terminal import Terminal
from tests import toys
from tests.scoring.following import following
from tests.support import run_cli, scores


def test_cpu_gpu_memory_and_lag_reach_tensorboard_and_the_summary(tmp_path, monkeypatch, capsys):
    run, now, pace = toys.toy_run(tmp_path / "run", agents=2), round(time.time()) + 1000, Pace()
    for module in (scorer, publisher):
        monkeypatch.setattr(module, "time", type("Clock", (), {"time": lambda: now, "monotonic": time.monotonic}))
    pace.gpu_seconds = 75.0
    with following(run, pace=pace) as follower:
        # The first is from before this process, and the last is not the newest.
        for epoch, age in ((1, 10**6), (3, 40), (4, 5), (5, 2), (2, 500)):
            os.utime(toys.save_constant(run, epoch), (now - age, now - age))
            follower.drain()
        ScoreTable(Terminal()).finish(follower.scorer.summary())
    output = capsys.readouterr().out
    assert " of CPU time, " in output, output
    assert " MB, 1:15 of GPU time." in output, output
    assert "median 5 s, worst 40.0 s." in output

    board, lines = EventAccumulator(str(run / "eval" / "summaries")).Reload(), scores(run)[::-1]
    for name in ("cpu_seconds", "gpu_seconds", "memory_mb", "lag_seconds"):
        shown = {point.step: point.value for point in board.Scalars(f"eval_cost/{name}")}
        assert shown == pytest.approx({line["frame"] // 2: line["cost"][name] for line in lines})
        assert min(shown.values()) > 0


def test_a_run_that_is_not_followed_has_no_lag_to_tell(tmp_path):
    toys.save_constant(toys.toy_run(tmp_path / "run"), 1)
    output = run_cli("play", f"dir_to_monitor={tmp_path / 'run'}", "headless=True")[1]
    assert "of CPU time" in output
    assert "Lag" not in output


@pytest.mark.parametrize("count", [1, 2, 5, 20_000])
def test_the_median_of_durations_is_right_to_two_digits_in_bounded_memory(count):
    values, durations = np.random.default_rng(0).lognormal(size=count), Durations()
    for value in values.tolist():
        durations.add(value)
    assert durations.describe() == {"median": pytest.approx(np.median(values), rel=0.05), "worst": values.max()}
    assert len(durations._counts) < 400

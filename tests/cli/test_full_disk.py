"""A write that finds no room ends in a message with the cause. A limit on the size of files makes real writes fail."""

import contextlib
import resource
import time

import pytest

from tests.support import run_cli
from tests.toys import save_constant, toy_run

QUICK = ("imports=[tests.toys]", "eval.episodes=2", "eval.retest_episodes=0", "eval.settle_seconds=0")


@contextlib.contextmanager
def no_file_above(size):
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)


def test_a_scorer_that_cannot_set_the_old_best_aside_names_the_file_and_the_cause(tmp_path):
    run = toy_run(tmp_path / "run", length=3)
    save_constant(run, 1)
    assert run_cli("play", run, "headless=True", *QUICK)[0] == 0
    with no_file_above(0):
        status, output = run_cli("play", run, "headless=True", "eval.seed=5", *QUICK)
    assert status == 2
    assert "earlier_bests.json: File too large. Make room" in output


@pytest.mark.slow
@pytest.mark.filterwarnings("error::pytest.PytestUnhandledThreadExceptionWarning")
def test_training_outlasts_its_curves_and_says_why_it_cannot_save(tmp_path, monkeypatch):
    from rl_games.algos_torch import torch_ext

    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(torch_ext, "time", type("NoWaiting", (), {"sleep": lambda _: None, "time": time.time}))
    small = ("num_envs=2", "train.params.config.horizon_length=4", "train.params.config.minibatch_size=8")
    with no_file_above(4000):
        status, output = run_cli("train", "task=Cartpole", "max_iterations=8", "headless=True", *small)
    assert status == 2
    assert "Cannot write the training curves: File too large. Training goes on." in output
    assert "Cannot save a checkpoint in" in output

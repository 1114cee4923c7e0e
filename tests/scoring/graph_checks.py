"""Checks of scoring's graphs that run both with a stand-in on the CPU and on a GPU."""

import pytest

from isaac_eval.app.scorer.evaluators import make_evaluator
from isaac_eval.run.resolve import resolve
from isaac_eval.settings import EvalSettings, Job
from tests import toys
from tests.networks import FAST
from tests.scoring.scripted import staged
from tests.support import make_run, untrained_state


def check_graphs_match_eager(resolved, states, capture, tolerance=0):
    eager, graphed = make_evaluator(resolved), make_evaluator(resolved)
    eager.stepper().capture, graphed.stepper().capture = None, capture
    seen = []
    for state in (*states, states[0]):  # the second and third are swaps under the captured graph
        expected, actual = (evaluator.play(staged(evaluator, state), 6, 3).returns for evaluator in (eager, graphed))
        assert actual == pytest.approx(expected, rel=tolerance, abs=tolerance)
        seen.append(actual.tolist())
    assert graphed.stepper().uses_graphs
    assert seen[0] != seen[1]


def built_in(tmp_path, task, deterministic=True, device="cpu"):
    run = make_run(tmp_path / "run", task, "task.env.episodeLength=8")
    resolved = resolve(Job(str(run), eval=EvalSettings(num_envs=4, deterministic=deterministic, device=device)))
    return resolved, [untrained_state(run, epoch) for epoch in (1, 2)]


def foreign(tmp_path, kind, deterministic=True, device="cpu"):
    agent, _ = toys.train_with_rl_games(tmp_path / "run", FAST[kind])
    state = agent.get_weights()
    other = {"model": {key: value if "running" in key else -value for key, value in state["model"].items()}}
    settings = EvalSettings(num_envs=4, deterministic=deterministic, device=device)
    return resolve(Job(str(tmp_path / "run"), eval=settings)), [state, other]

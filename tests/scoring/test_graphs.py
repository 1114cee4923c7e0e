"""The graph path without a GPU. tests/gpu has the same checks on real CUDA graphs."""

import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from isaac_eval.cli.plan import Plan
from isaac_eval.cli.scoring import make_evaluator
from isaac_eval.settings import EvalSettings, Job
from tests import toys
from tests.policy.test_matches_rl_games import FAST
from tests.scoring.scripted import staged
from tests.support import make_run, untrained_state


class _Tape(TorchDispatchMode):
    def __init__(self):
        super().__init__()
        self.calls = []

    def __torch_dispatch__(self, operator, types, arguments=(), options=None):
        forbidden = {torch.Tag.data_dependent_output, torch.Tag.dynamic_output_shape} & set(operator.tags)
        assert not forbidden, f"{operator} reads back to the host"
        assert "lift_fresh" not in str(operator), "a tensor is made from host data"
        result = operator(*arguments, **(options or {}))
        self.calls.append((operator, arguments, options or {}, result))
        return result


def stand_in_capture(work):
    """A stand-in for a CUDA graph: it replays the recorded operators on the same memory, and runs no Python."""
    work()
    with _Tape() as tape:
        work()

    def replay():
        for operator, arguments, options, recorded in tape.calls:
            for old, new in zip(tree_leaves(recorded), tree_leaves(operator(*arguments, **options))):
                if isinstance(old, torch.Tensor) and old.data_ptr() != new.data_ptr():
                    old.copy_(new)

    return replay


def check_graphs_match_eager(plan, states, capture, tolerance=0):
    eager, graphed = make_evaluator(plan), make_evaluator(plan)
    eager._stations["nominal"].capture, graphed._stations["nominal"].capture = None, capture
    seen = []
    for state in (*states, states[0]):  # the second and third are swaps under the captured graph
        expected, actual = (evaluator.play(staged(evaluator, state), 6, 3).returns for evaluator in (eager, graphed))
        assert actual == pytest.approx(expected, rel=tolerance, abs=tolerance)
        seen.append(actual.tolist())
    assert graphed.stepper().uses_graphs
    assert seen[0] != seen[1]


def built_in(tmp_path, task, deterministic=True, device="cpu"):
    run = make_run(tmp_path / "run", task, "task.env.episodeLength=8")
    plan = Plan.of(Job(str(run), eval=EvalSettings(num_envs=4, deterministic=deterministic, device=device)))
    return plan, [untrained_state(run, epoch) for epoch in (1, 2)]


def foreign(tmp_path, kind, deterministic=True, device="cpu"):
    agent, _ = toys.train_with_rl_games(tmp_path / "run", FAST[kind])
    state = agent.get_weights()
    other = {"model": {key: value if "running" in key else -value for key, value in state["model"].items()}}
    settings = EvalSettings(num_envs=4, deterministic=deterministic, device=device)
    return Plan.of(Job(str(tmp_path / "run"), eval=settings)), [state, other]


@pytest.mark.parametrize(("task", "deterministic"), [("Ant", True), ("Cartpole", False), ("Humanoid", True)])
def test_policy_task_and_accounting_replay_with_no_host_read(task, deterministic, tmp_path):
    check_graphs_match_eager(*built_in(tmp_path, task, deterministic), stand_in_capture)


@pytest.mark.parametrize(("kind", "deterministic"), [("lstm", True), ("masked multi-discrete", False), ("cnn", True)])
def test_with_another_simulator_the_policy_alone_replays(kind, deterministic, tmp_path):
    check_graphs_match_eager(*foreign(tmp_path, kind, deterministic), stand_in_capture)


def _does_nothing(work):
    work()
    return lambda: None


def _fails(work):
    raise RuntimeError("operation not permitted when stream is capturing")


@pytest.mark.parametrize("capture", [_does_nothing, _fails])
def test_a_graph_that_fails_its_check_is_dropped_and_said_so(capture, tmp_path, caplog):
    plan, states = built_in(tmp_path, "Cartpole")
    eager, broken = make_evaluator(plan), make_evaluator(plan)
    broken._stations["nominal"].capture = capture
    expected, actual = (evaluator.play(staged(evaluator, states[0]), 4, 0).returns for evaluator in (eager, broken))
    assert actual.tolist() == expected.tolist()
    assert "steps run eagerly" in caplog.text

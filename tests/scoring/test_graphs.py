"""Recorded steps on the CPU, where the CPU graph also stands in for a CUDA graph. tests/gpu has the real ones."""

import dataclasses

import numpy as np
import pytest
import torch

from isaac_eval.app.scorer.evaluators import make_evaluator
from isaac_eval.capture.cpu_graph import cpu_capture
from isaac_eval.rollout.loop import Rollout
from isaac_eval.rollout.statistics import figures
from isaac_eval.rollout.stepper import most_rows_agree
from isaac_eval.run.resolve import resolve
from isaac_eval.settings import EvalSettings, Job
from isaac_eval.tasks.cartpole import Cartpole
from tests.robots import runs as robot_runs
from tests.scoring.graph_checks import built_in, check_graphs_match_eager, foreign
from tests.scoring.scripted import staged
from tests.support import make_run, untrained_state
from tests.tracking import runs as tracking_runs


@pytest.mark.parametrize(("task", "deterministic"), [("Ant", True), ("Cartpole", False), ("Humanoid", True)])
def test_policy_task_and_accounting_replay_with_no_host_read(task, deterministic, tmp_path):
    check_graphs_match_eager(*built_in(tmp_path, task, deterministic), cpu_capture)


@pytest.mark.parametrize(("kind", "deterministic"), [("lstm", True), ("masked multi-discrete", False), ("cnn", True)])
def test_with_another_simulator_the_policy_alone_replays(kind, deterministic, tmp_path):
    check_graphs_match_eager(*foreign(tmp_path, kind, deterministic), cpu_capture)


@pytest.mark.slow
def test_on_the_cpu_recorded_steps_change_no_figure_under_any_scenario(tmp_path):
    run = make_run(tmp_path / "run", "Ant", "task.env.episodeLength=120")
    resolved = resolve(Job(str(run), eval=EvalSettings(num_envs=8, stress=True)))
    eager, recorded = make_evaluator(resolved), make_evaluator(resolved)
    for scenario in eager.scenarios:
        eager.stepper(scenario).capture = None
    state = untrained_state(run, 1)
    state["model"]["a2c_network.mu.weight"] *= 30  # so that some fall
    for scenario in (*eager.scenarios, "nominal"):
        expected, actual = (figures(each.play(staged(each, state), 12, 3, scenario)) for each in (eager, recorded))
        assert actual == expected
    assert 0 < expected["length"]["mean"] < 120
    assert recorded.stepper().uses_graphs


@pytest.mark.parametrize("kind", ["flat", pytest.param("stairs", marks=pytest.mark.slow), "clip"])
def test_a_robots_figures_and_replays_on_several_threads_are_those_of_eager_steps(kind, tmp_path):
    write_run = tracking_runs.write_run if kind == "clip" else robot_runs.write_run
    (path,) = write_run(tmp_path)[0].glob("model_*.pt")
    settings = EvalSettings(num_envs=6, max_steps=15, task={"terrain": kind} if kind == "stairs" else {})
    resolved = resolve(Job(str(path), single=True, robot=str(tmp_path / "quadruped.urdf"), eval=settings))
    evaluator = make_evaluator(resolved)
    weights = evaluator.verify(resolved.run.format.read(path, settings.limits))
    eager, recorded = evaluator.recorder(), evaluator.recorder()
    evaluator.stepper().capture = None
    expected = evaluator.play(weights, 9, 3, observers=[eager])
    rollout = Rollout(weights, 9, 3, make_observers=lambda: [recorded])
    evaluator.play_all([rollout], threads=3)
    assert [stepper.uses_graphs for each in evaluator.simulators.further.values() for stepper in each] == [True]
    assert figures(rollout.result) == figures(expected)
    np.testing.assert_equal(*(list(map(dataclasses.asdict, each.replays().episodes)) for each in (recorded, eager)))


@pytest.mark.parametrize("task", ["Ant", "Cartpole", "Humanoid"])
def test_on_the_cpu_a_step_makes_no_new_tensor(task, tmp_path):
    resolved, states = built_in(tmp_path, task)
    evaluator = make_evaluator(resolved)
    evaluator.play(staged(evaluator, states[0]), 4, 0)
    stepper = evaluator.stepper()
    stepper.start(0, 4)
    with torch.profiler.profile(profile_memory=True) as profile:
        stepper.step()
    assert [event.name for event in profile.events() if event.self_cpu_memory_usage > 0] == []
    assert "aten::addmm_" in {event.name for event in profile.events()}


def test_on_the_cpu_a_users_task_runs_as_written(tmp_path, monkeypatch):
    class Counting(Cartpole):
        calls = 0

        def reward(self, observation):
            self.calls += 1
            return super().reward(observation)

    resolved, states = built_in(tmp_path, "Cartpole")
    monkeypatch.setattr("isaac_eval.envs.mujoco.builtin.variant_class", lambda *_: Counting)
    evaluator = make_evaluator(resolved)
    task = evaluator.stepper().env.task
    task.calls = 0
    steps = evaluator.play(staged(evaluator, states[0]), 4, 0).lengths.max()
    assert task.calls == 2 * steps  # a user's task is played once more, to check that it repeats


def _does_nothing(work):
    work()
    return lambda: None


def _fails(work):
    raise RuntimeError("operation not permitted when stream is capturing")


@pytest.mark.parametrize("capture", [_does_nothing, _fails])
def test_a_graph_that_fails_its_check_is_dropped_and_said_so(capture, tmp_path, caplog):
    resolved, states = built_in(tmp_path, "Cartpole")
    eager, broken = make_evaluator(resolved), make_evaluator(resolved)
    eager.stepper().capture, broken.stepper().capture = None, capture
    expected, actual = (evaluator.play(staged(evaluator, states[0]), 4, 0).returns for evaluator in (eager, broken))
    assert actual.tolist() == expected.tolist()
    assert "steps run eagerly" in caplog.text


@pytest.mark.parametrize(("differing", "passes"), [(3, True), (200, False)])
def test_on_a_gpu_a_few_envs_that_differ_do_not_fail_a_graph(differing, passes):
    expected = torch.ones(1024, 12)
    actual = expected.clone()
    actual[:differing, 0] += 0.1
    assert most_rows_agree(actual, expected) == passes

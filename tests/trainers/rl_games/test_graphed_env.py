"""Training's graphs on the CPU, where the CPU graph stands in for a CUDA graph. tests/gpu has the real ones."""

from functools import partial

import pytest
import torch

from isaac_eval.capture.cpu_graph import cpu_capture
from isaac_eval.tasks.cartpole import Cartpole
from isaac_eval.trainers.rl_games.training.vec_env import TrainingEnv
from tests.tasks.building import TASKS, build
from tests.trainers.rl_games.graph_checks import check_training_steps_equal_eager


def as_on_cuda(name="Cartpole"):
    env = build(name, episodeLength=5)
    env._on_host = False
    return env


@pytest.mark.parametrize("name", TASKS)
def test_replayed_steps_and_resets_equal_eager_ones(name):
    check_training_steps_equal_eager(partial(as_on_cuda, name), cpu_capture)


def test_replayed_steps_run_none_of_the_tasks_python():
    env = as_on_cuda()
    training = TrainingEnv(env, "cpu", 0, cpu_capture)
    training.reset()
    env.task.control = env.task.observe = env.task.reward = None
    assert training.step(torch.ones(3, 1))[1].all()


def _does_nothing(work):
    work()
    return lambda: None


def _fails(work):
    work()
    torch.rand(1)
    raise RuntimeError("operation not permitted when stream is capturing")


@pytest.mark.parametrize("capture", [_does_nothing, _fails])
def test_a_graph_that_fails_is_dropped_with_a_warning(capture, caplog):
    check_training_steps_equal_eager(as_on_cuda, capture, replays=False)
    assert "The task runs eagerly in training" in caplog.text


def test_a_graph_that_leaves_out_resets_is_dropped(caplog):
    env = build("Cartpole")

    def capture_without_resets(work):
        env.step_only(torch.ones(3, dtype=torch.bool))
        replay = cpu_capture(work)
        env.step_only(None)
        return replay

    assert TrainingEnv(env, "cpu", 0, capture_without_resets)._env is env
    assert "results differ" in caplog.text


def test_a_task_that_counts_in_python_stays_eager(monkeypatch):
    class Curriculum(Cartpole):
        calls = 0

        def reward(self, observation):
            self.calls += 1
            return {name: self.calls * term for name, term in super().reward(observation).items()}

    monkeypatch.setattr("isaac_eval.envs.mujoco.builtin.variant_class", lambda *_: Curriculum)
    env = as_on_cuda()
    assert TrainingEnv(env, "cpu", 0, cpu_capture)._env is env


def test_on_the_cpu_training_steps_the_env_itself():
    check_training_steps_equal_eager(partial(build, "Cartpole", episodeLength=5), None, replays=False)

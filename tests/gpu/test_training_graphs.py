"""The task's torch operations as CUDA graphs in training, and what is left after a capture that fails."""

from functools import partial

import pytest
import torch

from isaac_eval.tasks.cartpole import Cartpole
from isaac_eval.trainers.rl_games.training.graphed_env import GraphedEnv
from isaac_eval.trainers.rl_games.training.vec_env import TrainingEnv
from tests.gpu.device import CAPTURE, DEVICE, REHEARSAL, cuda_only
from tests.tasks.building import TASKS, build
from tests.trainers.rl_games.graph_checks import check_training_steps_equal_eager

pytestmark = pytest.mark.gpu
OWN_CHOICE = CAPTURE if REHEARSAL else None  # on CUDA, TrainingEnv needs no telling


@pytest.mark.parametrize("name", TASKS)
def test_training_steps_and_resets_replay_as_eager_ones(name):
    check_training_steps_equal_eager(partial(build, name, device=DEVICE, episodeLength=4), OWN_CHOICE, 5e-3)


@cuda_only
def test_thousands_of_ants_pass_the_check_and_step_without_a_host_read():
    training = TrainingEnv(build("Ant", num_envs=4096, device=DEVICE, episodeLength=10), DEVICE, 0)
    assert isinstance(training._env, GraphedEnv)
    training.reset()
    torch.cuda.set_sync_debug_mode("error")
    try:
        ended = sum(training.step(torch.rand(4096, 8, device=DEVICE))[2] for _ in range(20))
    finally:
        torch.cuda.set_sync_debug_mode("default")
    assert ended.min() >= 2


def test_a_task_that_reads_back_trains_eagerly(monkeypatch, caplog):
    class Branching(Cartpole):
        def control(self):
            return super().control() if self.qpos.isfinite().all() else self.actions

    monkeypatch.setattr("isaac_eval.envs.mujoco.builtin.variant_class", lambda *_: Branching)
    make_env = partial(build, "Cartpole", device=DEVICE, episodeLength=4)
    check_training_steps_equal_eager(make_env, OWN_CHOICE, 5e-3, replays=False)
    assert "The task runs eagerly in training" in caplog.text


@cuda_only
def test_after_a_failed_capture_torch_draws_frees_and_captures_as_before():
    values, stream = torch.zeros(4, device=DEVICE), torch.cuda.current_stream()
    with pytest.raises(RuntimeError, match="captur"):
        CAPTURE(lambda: values.sum().item())
    assert torch.cuda.current_stream() == stream
    assert torch.rand(100, device=DEVICE).std() > 0
    torch.cuda.empty_cache()
    replay = CAPTURE(lambda: values.add_(1))
    values.zero_()
    replay()
    assert values.tolist() == [1.0] * 4

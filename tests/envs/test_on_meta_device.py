"""The torch side of a GPU step, on a device that has no data: a host read, or a constant left on the host, raises."""

import pytest
import torch

from isaac_eval.rollout.tally import Tally
from isaac_eval.settings import EvalSettings
from isaac_eval.trainers.rl_games.config_files import find_config
from isaac_eval.trainers.rl_games.policy import build_policy
from isaac_eval.trainers.rl_games.training.vec_env import TrainingEnv
from tests.physics.on_meta import StandInPhysics
from tests.support import make_run
from tests.tasks.building import TASKS, build


def on_meta(name):
    real = build(name)
    physics = StandInPhysics(real.physics)
    task = type(real.task)(real.task.model, physics.state, real.task.settings, real.task.step_time)
    return type(real)(task, physics)


@pytest.mark.parametrize(
    "mistake", [lambda x: bool(x.any()), lambda x: x.tolist(), lambda x: x[x > 0], lambda x: x + torch.ones(3)]
)
def test_the_device_catches_host_reads_and_mixed_devices(mistake):
    with pytest.raises(RuntimeError):
        mistake(torch.ones(3, device="meta"))


@pytest.mark.parametrize("name", TASKS)
def test_a_training_step_with_its_resets_stays_on_the_device(name):
    env = on_meta(name)
    training = TrainingEnv(env, "meta", 0)
    training.reset()
    observation, reward, done, info = training.step(torch.zeros_like(env.task.actions))
    assert observation["obs"].shape == (3, *env.spec.observation_shape)
    assert {tensor.device.type for tensor in (observation["obs"], reward, done, info["time_outs"])} == {"meta"}


@pytest.mark.parametrize("name", TASKS)
@pytest.mark.parametrize("deterministic", [True, False])
def test_policy_task_and_accounting_stay_on_the_device(name, deterministic, tmp_path):
    env = on_meta(name)
    params = find_config(make_run(tmp_path, name), "", EvalSettings().limits).params
    policy, tally = build_policy(params, env.spec), Tally(env.spec)
    tally.start(2)
    env.step_only(tally.active)
    observation = env.reset(0)
    for _ in range(2):
        actions = policy.act(observation, None, deterministic)
        env.push(torch.zeros(3, 3, device="meta"))
        step = env.step(actions)
        tally.add(step)
        observation = step.observation
    assert {tensor.device.type for tensor in (actions, observation, step.reward, tally.active)} == {"meta"}

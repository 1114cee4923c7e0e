"""A rebuilt task on each back end, Warp on its CPU device, and what a CUDA graph needs of it."""

import pytest
import torch

from tests.envs.contract import copied, play, random_actions
from tests.envs.recording import Capture
from tests.physics.on_meta import StandInPhysics
from tests.robots.env_contract import STATEFUL, RebuiltContract, short_env

both = pytest.mark.parametrize("changes", [{}, STATEFUL], ids=["plain", "stateful"])


class TestPlain(RebuiltContract):
    pass


class TestStateful(RebuiltContract):
    changes = STATEFUL


@pytest.mark.slow
class TestPlainOnWarp(TestPlain):
    warp = True


@pytest.mark.slow
class TestStatefulOnWarp(TestStateful):
    warp = True


@pytest.mark.slow
@pytest.mark.parametrize("changes", [{}, {**STATEFUL, "terrain": "flat"}], ids=["plain", "stateful"])
def test_warp_takes_the_same_steps_as_mjbatch(changes):
    on_warp, on_threads = (play(short_env(changes, 0.16, warp=warp), 12) for warp in (True, False))
    torch.testing.assert_close(on_warp, on_threads, atol=5e-3, rtol=5e-3)


@both
def test_a_step_with_its_resets_stays_on_a_device_that_has_no_data(changes):
    real = short_env(changes, training=True)
    physics = StandInPhysics(real.physics)
    task = type(real.task)(real.task.model, physics.state, real.task.settings, real.task.step_time)
    env = type(real)(task, physics, training=True)
    env.reset(0)
    step = env.step(torch.zeros_like(task.actions))
    tensors = (*step[:5], *step.metrics.values(), env.joint_readings(), env.configuration())
    tensors += (env.command_and_actual(), env.markers(), env.terminations())
    assert {tensor.device.type for tensor in tensors} == {"meta"}


@both
@pytest.mark.parametrize("auto_reset", [False, True])
def test_recorded_ops_replay_to_the_same_steps(changes, auto_reset):
    env = short_env(changes, 0.1)
    env.step_only(None if auto_reset else torch.ones(3, dtype=torch.bool))
    expected = play(env, 12)

    env._on_host = False  # the path that CUDA takes
    buffer = random_actions(env.spec, 1, seed=9)[0]
    with Capture() as applying:
        env.apply(buffer)
    with Capture() as observing:
        step = env.observe()
    env.reset(0)
    for actions, wanted in zip(random_actions(env.spec, 12), expected):
        buffer.copy_(actions)
        applying.replay()
        env.simulate()
        observing.replay()
        torch.testing.assert_close(copied(step), wanted, atol=0, rtol=0)

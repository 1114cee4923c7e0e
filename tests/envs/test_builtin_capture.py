"""What a CUDA graph needs of the torch half of a step, shown without a GPU."""

import pytest
import torch

from isaac_eval.envs.request import EnvRequest
from isaac_eval.errors import UsageError
from tests.envs.contract import copied, play, random_actions
from tests.envs.recording import Capture
from tests.tasks.building import TASKS, build


@pytest.mark.parametrize(
    "mistake", [lambda x: x.any().item(), lambda x: x[x > 0], torch.rand_like, lambda x: x + torch.tensor([1.0])]
)
def test_the_check_catches_what_a_graph_cannot_hold(mistake):
    values = torch.ones(3)
    with pytest.raises(AssertionError), Capture():
        mistake(values)


@pytest.mark.parametrize("name", TASKS)
@pytest.mark.parametrize("auto_reset", [False, True])
def test_recorded_ops_replay_to_the_same_steps(name, auto_reset):
    env = build(name, episodeLength=5)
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


@pytest.mark.parametrize("device", ["mps", "cuda:99"])
def test_a_device_that_is_not_there_is_named(device):
    builtin = pytest.importorskip("isaac_eval.envs.mujoco.builtin")
    with pytest.raises(UsageError, match=device):
        builtin.make_env(EnvRequest("Ant", {}, 2, device))

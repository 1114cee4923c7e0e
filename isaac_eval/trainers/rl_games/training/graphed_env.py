"""An env whose torch operations replay as two graphs, one on each side of the physics."""

from __future__ import annotations

import logging
from typing import Callable, ContextManager, Mapping

import torch
from torch import Tensor

from isaac_eval.capture.cuda_graph import Capture
from isaac_eval.envs.protocol import Env, Staged, Stateful, Step
from isaac_eval.spaces import Continuous, Observation

log = logging.getLogger(__name__)

_CHECKED_STEPS = 3
_TOLERANCE = 1e-5  # both sides run the same kernels on the same state


def with_graphs(env: Env, capture: Capture) -> Env:
    """The env as a GraphedEnv, or itself if it cannot be replayed.

    Its state and torch's generators stay as they were.
    """
    space = env.spec.action_space
    if not (isinstance(env, Staged) and isinstance(env, Stateful) and isinstance(space, Continuous)):
        return env
    state = env.get_state()
    try:
        with torch.no_grad(), _same_random_numbers_after(env.spec.device):
            graphed = GraphedEnv(env, env, len(space.low), capture)
            graphed.check(env, state)
        return graphed
    except Exception as error:  # a user's task may raise anything inside a capture
        cause = str(error).partition("\n")[0]
        log.warning("The task runs eagerly in training, which is slower, because its graph failed: %s", cause)
        return env
    finally:
        env.set_state(state)


class GraphedEnv:
    """Replays an env's recorded steps. Every step returns the same tensors, with new values."""

    def __init__(self, env: Env, stages: Staged, action_size: int, capture: Capture) -> None:
        self.inner = env
        self.spec = env.spec
        self._stages = stages
        self._actions = torch.zeros(env.spec.rows, action_size, device=env.spec.device)
        steps: list[Step] = []
        self._apply = capture(lambda: stages.apply(self._actions))
        self._observe = capture(lambda: steps.append(stages.observe()))
        self._step = steps[-1]  # the run that was recorded, into whose tensors a replay writes

    def reset(self, seed: int) -> Observation:
        return self.inner.reset(seed)

    def step(self, actions: Tensor) -> Step:
        self._actions.copy_(actions.detach())
        self._apply()
        self._stages.simulate()
        return self._observed()

    def close(self) -> None:
        self.inner.close()

    def _observed(self) -> Step:
        self._observe()
        return self._step

    def check(self, env: Stateful, start: Mapping[str, Tensor]) -> None:
        """Compares each graph with eager code from the same state.

        The physics runs once, as a GPU's does not repeat.
        """
        start = dict(start)
        if "steps" in start and self.spec.episode_length:  # so that every other env times out, and is reset
            start["steps"] = start["steps"].clone()
            start["steps"][::2] = self.spec.episode_length - (_CHECKED_STEPS - 1)
        env.set_state(start)
        for _ in range(_CHECKED_STEPS):
            self._actions.uniform_(-1.0, 1.0)
            self._compare(env, lambda: self._stages.apply(self._actions), self._apply)
            self._stages.simulate()
            self._compare(env, self._stages.observe, self._observed)

    def _compare(self, env: Stateful, eager: Callable[[], Step | None], replay: Callable[[], Step | None]) -> None:
        before = env.get_state()
        with _same_random_numbers_after(self.spec.device):
            expected = [*(tensor.clone() for tensor in _tensors(eager())), *env.get_state().values()]
        env.set_state(before)
        actual = [*_tensors(replay()), *env.get_state().values()]
        if not all(map(_agree, actual, expected)):
            raise RuntimeError("its results differ from an eager run's")


def _tensors(step: Step | None) -> list[Tensor]:
    return [tensor for part in step or () for tensor in (part.values() if isinstance(part, Mapping) else (part,))]


def _agree(actual: Tensor, expected: Tensor) -> bool:
    if expected.is_floating_point():
        return torch.allclose(actual, expected, _TOLERANCE, _TOLERANCE, equal_nan=True)
    return torch.equal(actual, expected)


def _same_random_numbers_after(device: str) -> ContextManager[None]:
    return torch.random.fork_rng([torch.device(device)] if device.startswith("cuda") else [])

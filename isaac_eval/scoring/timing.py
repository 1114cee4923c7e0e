"""How long a score will take, from a few steps and before there is any checkpoint."""

from __future__ import annotations

import math
import time

import numpy as np

from isaac_eval.policy.exported import ExportedPolicy
from isaac_eval.policy.policy import Policy, StagedWeights
from isaac_eval.policy.weights import ActorWeights
from isaac_eval.rollout.evaluator import Evaluator
from isaac_eval.rollout.isolation import generators_restored
from isaac_eval.rollout.loop import Rollout

_WARM_UP_STEPS, _TIMED_STEPS = 32, 64  # whole bursts of a GPU
_USUAL_LENGTH = 1000  # steps, for a task that does not state its limit


def _stand_in(key: str, shape: tuple[int, ...]) -> np.ndarray:
    """Weights that really act, since the checks of the graphs and of the slots are made with the first that come."""
    random = np.random.default_rng(0)
    return random.uniform(0.5, 1.5, shape) if "var" in key else random.normal(0.0, 0.1, shape)


def _stand_in_weights(policy: Policy) -> StagedWeights:
    if isinstance(policy, ExportedPolicy):  # only a file tells what its network is
        return policy.stand_in()
    return policy.stage(ActorWeights({key: _stand_in(key, shape) for key, shape in policy.network.shapes.items()}, ""))


def seconds_per_score(evaluator: Evaluator, episodes: int, threads: int) -> float:
    """How long a score of whole episodes takes: the GPU's own seconds, or on the CPU the clock's."""
    weights, spec = _stand_in_weights(evaluator.stepper().policy), evaluator.spec
    rollout = Rollout(weights, (_WARM_UP_STEPS + _TIMED_STEPS + 1) * spec.num_envs, 0)  # a round takes a step or more
    gpu_seconds, readings = [0.0], []

    def has_enough() -> bool:
        readings.append(sum(gpu_seconds) if evaluator.simulators.timer else time.perf_counter())
        return len(readings) >= _WARM_UP_STEPS + _TIMED_STEPS

    with generators_restored(spec.device):
        evaluator.batch.advance([rollout], threads, gpu_seconds.append, has_enough)
    evaluator.batch.clear()
    steps = min(evaluator.max_steps(), spec.episode_length or _USUAL_LENGTH) * math.ceil(episodes / spec.num_envs)
    return steps * (readings[-1] - readings[_WARM_UP_STEPS - 1]) / _TIMED_STEPS

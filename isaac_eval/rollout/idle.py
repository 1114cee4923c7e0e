"""A policy that does nothing, as the yardstick for a task that does not say what that earns."""

from __future__ import annotations

import copy
from typing import Sequence

import torch
from torch import Tensor

from isaac_eval.policy.policy import Policy, StagedWeights
from isaac_eval.policy.weights import ActorWeights
from isaac_eval.spaces import Continuous, EnvSpec, Observation, head_width
from isaac_eval.store.records import Idle, Statistics
from isaac_eval.store.working import means_of

NO_WEIGHTS = StagedWeights("idle", [])


def needs_idle_score(spec: EnvSpec) -> bool:
    """Whether doing nothing has to be played to learn what it earns. Among discrete actions, none means nothing."""
    return isinstance(spec.action_space, Continuous) and not spec.task.idle_quality


def idle_policy(policy: Policy, spec: EnvSpec) -> Policy:
    """Acts as this policy would if its network gave only zeros. It takes NO_WEIGHTS."""
    zeros = torch.zeros(spec.rows, head_width(spec.action_space), device=spec.device)
    zeroed = copy.copy(policy)
    zeroed.network = _ConstantNetwork(zeros)
    actions, _ = zeroed.forward(zeros, [], None, True)
    return Policy(_ConstantNetwork(actions), spec)


def as_idle(played: Statistics) -> Idle:
    """The figures of idle episodes, as they are stored."""
    stds = {"return": played["return"]["std"], "length": played["length"]["std"], **played["metrics_std"]}
    return {"episodes": played["episodes"], "means": means_of(played), "stds": stds}


class _ConstantNetwork:
    capturable = False

    def __init__(self, actions: Tensor) -> None:
        self.buffers: list[Tensor] = []
        self.shapes: dict[str, tuple[int, ...]] = {}
        self._actions = actions

    def stage(self, weights: ActorWeights) -> list[Tensor]:
        return []

    def initial_state(self, rows: int) -> list[Tensor]:
        return []

    def forward(
        self, observation: Observation, state: Sequence[Tensor], mask: Tensor | None, deterministic: bool
    ) -> tuple[Tensor, Sequence[Tensor]]:
        return self._actions.clone(), state  # an env may change its actions in place

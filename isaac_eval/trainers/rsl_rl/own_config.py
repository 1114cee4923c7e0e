"""A run whose network only its project's runner can build, such as one with an estimator."""

from __future__ import annotations

import math
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from isaac_eval.errors import UsageError
from isaac_eval.formats.checkpoint import Checkpoint
from isaac_eval.formats.torch_zip import read_state
from isaac_eval.policy.weights import ActorWeights
from isaac_eval.settings import Limits
from isaac_eval.spaces import ActionSpace, Continuous, EnvSpec, ObservationShape
from isaac_eval.trainers.protocol import RunConfig
from isaac_eval.trainers.rsl_rl.checkpoints import is_for_training
from isaac_eval.trees import Tree

if TYPE_CHECKING:
    from isaac_eval.policy.policy import Policy
    from isaac_eval.trainers.rsl_rl.inference import Inference


@dataclass(frozen=True)
class OwnNetworkConfig(RunConfig):
    """A run of a fork of rsl_rl. It has its `inference` once it has been resolved, which runs the project's code."""

    limits: Limits
    inference: Inference | None = field(default=None, compare=False)

    def policy_settings(self) -> dict[str, object]:
        return {"trainer": "rsl_rl", "network": "the project's own"}  # the source's digest covers the rest

    def build_policy(self, spec: EnvSpec, sigma: float | None = None, slots: int = 1) -> Policy:
        if not self.inference:
            raise UsageError("Only its project's runner can build this network, and this command does not run that.")
        from isaac_eval.trainers.rsl_rl.own_network import OwnPolicy

        shape, actions = self._spaces()
        if (spec.observation_shape, spec.action_space) != (shape, actions):
            raise UsageError(
                f"This policy takes observations of shape {shape}, and the env gives {spec.observation_shape}."
            )
        return OwnPolicy(self.inference, spec, sigma)

    def actor_weights(self, checkpoint: Checkpoint) -> ActorWeights:
        """Every state dict in the file, since any may act. Those of optimisers hold no tensor at their top."""
        saved = read_state(checkpoint.content, self.limits, ())[0]
        names = [name for name in saved if isinstance(name, str) and name]
        groups = read_state(checkpoint.content, self.limits, names)[1]
        return ActorWeights.of({f"{group}/{key}": array for group in groups for key, array in groups[group].items()})

    def spaces(self, weights: ActorWeights) -> tuple[ObservationShape | None, ActionSpace | None]:
        return self._spaces()

    def _spaces(self) -> tuple[ObservationShape | None, ActionSpace | None]:
        if not self.inference:
            return None, None
        return self.inference.observation_shape, Continuous.symmetric(self.inference.action_count, math.inf)

    def env_settings(self) -> Tree:
        return {"parts": {name: part.place for name, part in self.inference.parts.items()}} if self.inference else {}

    def assumptions(self) -> list[str]:
        groups = self.inference.idle_groups if self.inference else ()
        idle = sorted(name for name in groups if not is_for_training(name))
        return [f"The runner's inference policy makes no use of the checkpoints' {name}." for name in idle]

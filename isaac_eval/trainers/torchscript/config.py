"""The run of a TorchScript file."""

from __future__ import annotations

import math
from pathlib import Path
from typing import TYPE_CHECKING

from isaac_eval.errors import UsageError
from isaac_eval.formats.checkpoint import Checkpoint
from isaac_eval.policy.weights import ActorWeights
from isaac_eval.settings import Job
from isaac_eval.spaces import ActionSpace, Continuous, EnvSpec, ObservationShape
from isaac_eval.trainers.exports import ExportConfig, surroundings

if TYPE_CHECKING:
    from isaac_eval.policy.policy import Policy


class TorchScriptConfig(ExportConfig):
    """The run of a policy that is a TorchScript program."""

    def build_policy(self, spec: EnvSpec, sigma: float | None = None, slots: int = 1) -> Policy:
        from isaac_eval.trainers.torchscript.runtime import open_export

        return self.exported_policy(lambda weights: open_export(weights, spec), spec, slots)

    def input_names(self, weights: ActorWeights) -> list[str]:
        from isaac_eval.trainers.torchscript.runtime import input_names

        return input_names(weights)

    def actor_weights(self, checkpoint: Checkpoint) -> ActorWeights:
        return ActorWeights.of(checkpoint.groups["members"])

    def spaces(self, weights: ActorWeights) -> tuple[ObservationShape | None, ActionSpace | None]:
        from isaac_eval.trainers.torchscript.runtime import find_sizes

        sizes = find_sizes(weights)
        if not sizes:
            return None, None
        width, action = sizes
        return (width,), Continuous.symmetric(action.numel(), math.inf) if action.is_floating_point() else None


def load_config(run: Path, job: Job) -> TorchScriptConfig:
    """The run's config. Raises UsageError unless the user trusts the file's code."""
    if not job.trust_code:
        raise UsageError(
            f"{job.target} {'is' if job.single else 'holds'} TorchScript, which is a program that can do whatever you "
            "can. If you trust its author, add trust_code=True. Or else use its checkpoint or its ONNX export."
        )
    return TorchScriptConfig(*surroundings(run, job))

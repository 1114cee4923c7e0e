"""The run of an ONNX file."""

from __future__ import annotations

import importlib.util
import math
from pathlib import Path
from typing import TYPE_CHECKING

from isaac_eval.errors import UsageError
from isaac_eval.formats.checkpoint import Checkpoint
from isaac_eval.policy.weights import ActorWeights
from isaac_eval.settings import Job
from isaac_eval.spaces import ActionSpace, Continuous, Discrete, EnvSpec, MultiDiscrete, ObservationShape
from isaac_eval.trainers.exports import ExportConfig, surroundings
from isaac_eval.trainers.onnx.checkpoints import read_model
from isaac_eval.trainers.onnx.signature import signature_of

if TYPE_CHECKING:
    from onnx import ModelProto

    from isaac_eval.policy.policy import Policy


class OnnxConfig(ExportConfig):
    """The run of a policy that ONNX Runtime plays."""

    def build_policy(self, spec: EnvSpec, sigma: float | None = None, slots: int = 1) -> Policy:
        from isaac_eval.trainers.onnx.runtime import open_export

        return self.exported_policy(lambda weights: open_export(_model(weights), spec), spec, slots)

    def actor_weights(self, checkpoint: Checkpoint) -> ActorWeights:
        return ActorWeights.of(checkpoint.groups["onnx"])

    def input_names(self, weights: ActorWeights) -> list[str]:
        return [key or port.name for key, port in signature_of(_model(weights)).observations.items()]

    def spaces(self, weights: ActorWeights) -> tuple[ObservationShape | None, ActionSpace | None]:
        signature = signature_of(_model(weights))
        shapes = {key: port.shape[1:] for key, port in signature.observations.items()}
        shape = shapes.get("", shapes) if all(map(all, shapes.values())) else None
        sizes = signature.action.shape[1:]
        if signature.action.dtype.startswith("float"):
            return shape, Continuous.symmetric(sizes[0], math.inf) if sizes and sizes[0] else None
        # The file makes the choice, so how many there are to choose from does not matter.
        return shape, Discrete(1) if sizes in ((), (1,)) else MultiDiscrete((1,) * sizes[0])


def _model(weights: ActorWeights) -> ModelProto:
    return read_model(weights.arrays["model"].tobytes())


def load_config(run: Path, job: Job) -> OnnxConfig:
    for package in ("onnx", "onnxruntime"):
        if importlib.util.find_spec(package) is None:
            raise UsageError(f"An ONNX policy needs {package}. Install it: pip install onnx onnxruntime.")
    return OnnxConfig(*surroundings(run, job))

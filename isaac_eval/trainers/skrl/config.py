"""What the YAML of skrl's Runner says of a run."""

from __future__ import annotations

import math
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

import yaml

from isaac_eval.errors import InvalidCheckpoint, UsageError
from isaac_eval.formats.checkpoint import Checkpoint
from isaac_eval.formats.yaml_data import read_yaml
from isaac_eval.policy.weights import ActorWeights, check_finite
from isaac_eval.settings import Job
from isaac_eval.spaces import ActionSpace, Continuous, Discrete, EnvSpec, ObservationShape
from isaac_eval.store.layout import RunFolder
from isaac_eval.trainers.protocol import NoConfig, RunConfig, Training
from isaac_eval.trainers.recognition import saved_configs
from isaac_eval.trainers.run_task import find_task
from isaac_eval.trainers.skrl.checkpoints import FORMAT, OBSERVATION_SCALER, STATE_SCALER
from isaac_eval.trainers.skrl.model import MEAN, VARIANCE, Model, Unsupported, model_of
from isaac_eval.trees import Tree, flatten, lookup, merge_strictly

if TYPE_CHECKING:
    from isaac_eval.policy.policy import Policy

_EXPORT = "export the policy to ONNX, and score that file"


@dataclass(frozen=True)
class SkrlConfig(RunConfig):
    """A run of skrl."""

    document: Tree
    model: Model

    def policy_settings(self) -> dict[str, object]:
        return {"trainer": "skrl", **self.model._asdict()}

    def build_policy(self, spec: EnvSpec, sigma: float | None = None, slots: int = 1) -> Policy:
        from isaac_eval.trainers.skrl.policy import build_policy

        return build_policy(self.model, spec, sigma, slots, knows_env=bool(self.simulator))

    def actor_weights(self, checkpoint: Checkpoint) -> ActorWeights:
        groups = checkpoint.groups
        if self.model.takes_states and OBSERVATION_SCALER in groups:
            raise InvalidCheckpoint("unsupported: its policy takes STATES, which in skrl 2 are not the observations")
        is_version_2 = OBSERVATION_SCALER in groups or OBSERVATION_SCALER in self.document["agent"]
        scaler = groups.get(OBSERVATION_SCALER if is_version_2 else STATE_SCALER, {})
        if self.model.scaler and not scaler:
            raise InvalidCheckpoint("no normaliser: the config has a preprocessor, but the file has none")
        if scaler and not self.model.scaler:
            raise InvalidCheckpoint("wrong network: the file has a preprocessor, but the config has none")
        arrays = {key: array for key, array in groups["policy"].items() if not key.startswith("value_layer.")}
        arrays.update({f"scaler.{key}": array for key, array in scaler.items() if key != "current_count"})
        for key, array in arrays.items():
            check_finite(key, array)
        if MEAN not in arrays or VARIANCE not in arrays:
            return ActorWeights.of(arrays)
        if (arrays[VARIANCE] < 0).any():
            raise InvalidCheckpoint("corrupt: its preprocessor holds a negative variance")
        return ActorWeights.of(arrays, {"": (arrays[MEAN], arrays[VARIANCE])})

    def spaces(self, weights: ActorWeights) -> tuple[ObservationShape | None, ActionSpace | None]:
        model = self.model
        first, last = (weights.arrays.get(f"{layer.name}.weight") for layer in (model.layers[0], model.layers[-1]))
        if first is None or last is None or not first.ndim == last.ndim == 2:
            return (1,), Discrete(1)  # any will do, for the weights to be refused
        if model.kind == "categorical":
            return first.shape[1:], Discrete(len(last))
        # Only an env has the bounds. Sampling alone is not worth a refusal where no env is known.
        clips = model.clip_mean_actions or (model.clip_actions and (model.kind == "deterministic" or self.simulator))
        needs_env = model.kind == "multicategorical" or clips
        return first.shape[1:], None if needs_env else Continuous.symmetric(len(last), math.inf)

    @property
    def training(self) -> Training:
        seed, envs = self.document.get("seed"), lookup(self.task, "scene.num_envs")
        recipe = {key: value for key, value in flatten(self.document).items() if not _is_incidental(key)}
        return Training(seed if isinstance(seed, int) else None, envs if isinstance(envs, int) else None, recipe=recipe)


def _is_incidental(key: str) -> bool:
    return key == "seed" or key.startswith("agent.experiment.")


def recognises_config(document: Tree) -> bool:
    return isinstance(document.get("models"), dict) and isinstance(document.get("agent"), dict)


def load_config(run: Path, job: Job) -> SkrlConfig:
    """Reads the Runner's YAML, and refuses a model that cannot be rebuilt from it."""
    path = None if job.inline_config else _find(Path(job.run_config or run), job)
    document = read_yaml(path, job.eval.limits) if path else yaml.full_load(job.inline_config)
    if not (isinstance(document, dict) and recognises_config(document)):
        raise UsageError(f"{path or 'The config'} lacks skrl's `models` or `agent`. Name the Runner's YAML instead.")
    document = merge_strictly(document, job.params, "train.params.")
    try:
        model = model_of(document)
    except Unsupported as error:
        key, value = error.args
        raise UsageError(
            f"{path or 'The config'} has {key}: {value!r:.80}, and of skrl's policies only a single agent's chain of "
            f"linear layers is rebuilt. Mend it if it is a mistake, or else {_EXPORT}."
        ) from None
    return SkrlConfig(*find_task(run, job, path), path, document, model)


def _find(place: Path, job: Job) -> Path:
    for path in (place, place / "params" / "agent.yaml"):
        if path.is_file():
            return path
    found = [path for path, document in saved_configs(place, job) if recognises_config(document)]
    if len(found) > 1:
        raise UsageError(f"Both {found[0]} and {found[1]} could be this run's config. Choose with run_config=FILE.")
    given = RunFolder.of(job, FORMAT).out.given_config
    if not found and not job.run_config and given.is_file():
        return given
    if not found:
        raise NoConfig(
            f"Found no config in {place}, and skrl's checkpoints do not describe their network. Name the Runner's YAML "
            f"with run_config=FILE. For a model that is written in Python, {_EXPORT}."
        )
    return found[0]

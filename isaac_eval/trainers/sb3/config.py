"""What a Stable-Baselines3 run says of itself. Its network is described only in its checkpoints."""

from __future__ import annotations

import collections
import dataclasses
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Mapping

from isaac_eval.errors import InvalidCheckpoint, UsageError
from isaac_eval.formats.checkpoint import Checkpoint
from isaac_eval.formats.torch_zip import open_zip
from isaac_eval.policy.weights import ActorWeights, check_finite
from isaac_eval.settings import Job, Limits
from isaac_eval.store.layout import RunFolder
from isaac_eval.trainers.protocol import NoCheckpointYet, RunConfig, Training
from isaac_eval.trainers.recognition import saved_configs
from isaac_eval.trainers.run_task import RunTask, check_named_config, find_task
from isaac_eval.trainers.sb3 import zoo
from isaac_eval.trainers.sb3.architecture import Architecture
from isaac_eval.trainers.sb3.checkpoints import FORMAT, WRITER, Sb3Checkpoint, read_actor
from isaac_eval.trainers.sb3.saved_model import SavedModel
from isaac_eval.trainers.sb3.vec_normalize import REMEDY, may_lack_statistics
from isaac_eval.trees import Tree

if TYPE_CHECKING:
    from isaac_eval.policy.policy import Policy
    from isaac_eval.spaces import ActionSpace, EnvSpec, ObservationShape

_FILES_ASKED = 5
_NOT_THE_RECIPE = {"seed", "verbose", "tensorboard_log", "start_time", "num_timesteps"}


@dataclass(frozen=True)
class Sb3Config(RunConfig):
    """A run of Stable-Baselines3."""

    architecture: Architecture
    attributes: Mapping[str, object]  # of the model
    may_lack_statistics: bool
    normalised_by: Path | None = None  # the config that says that its observations are normalised

    def policy_settings(self) -> dict[str, object]:
        return {"trainer": "sb3", **self.architecture._asdict()}

    def build_policy(self, spec: EnvSpec, sigma: float | None = None, slots: int = 1) -> Policy:
        from isaac_eval.trainers.sb3.policy import build_policy

        return build_policy(self.architecture, spec, sigma, slots)

    def actor_weights(self, checkpoint: Checkpoint) -> ActorWeights:
        assert isinstance(checkpoint, Sb3Checkpoint)
        assert checkpoint.architecture
        for key, own, expected in zip(Architecture._fields, checkpoint.architecture, self.architecture):
            if own != expected:
                raise InvalidCheckpoint(f"wrong network: it has {key} {own}, where the run has {expected}")
        arrays, normaliser = checkpoint.groups["actor"], checkpoint.normaliser
        if self.normalised_by and not normaliser:
            raise InvalidCheckpoint(
                f"no normaliser: {self.normalised_by.name} says that observations are normalised, and the VecNormalize "
                f"statistics are missing. {REMEDY}"
            )
        for key, array in arrays.items():
            check_finite(key, array)
        return ActorWeights.of(arrays, {"": (normaliser.mean, normaliser.std**2)} if normaliser else {})

    def spaces(self, weights: ActorWeights) -> tuple[ObservationShape, ActionSpace]:
        return (self.architecture.observations,), self.architecture.actions

    def assumptions(self) -> list[str]:
        doubt = (
            "This model does not record whether it was trained in a VecNormalize, and no statistics lie beside it, so "
            "it gets raw observations. If it was, train with CheckpointCallback(save_vecnormalize=True)."
        )
        return [doubt] if self.may_lack_statistics and not self.normalised_by else []

    @property
    def training(self) -> Training:
        seed, envs = (
            value if isinstance(value := self.attributes.get(key), int) else None for key in ("seed", "n_envs")
        )
        recipe = {
            key: value
            for key, value in self.attributes.items()
            if key not in _NOT_THE_RECIPE and not key.startswith("_")
        }
        return Training(seed, envs, recipe={**recipe, "net_arch": list(self.architecture.widths)})


def recognises_config(document: Tree) -> bool:
    """Whether it is the agent.yaml that Isaac Lab saves for Stable-Baselines3."""
    return "n_timesteps" in document and isinstance(document.get("policy"), str)


def load_config(run: Path, job: Job) -> Sb3Config:
    """The run's config. Its network is that of most of the newest files, so that only a stray one is rejected."""
    if job.params or job.inline_config:
        raise UsageError("A Stable-Baselines3 model holds its own settings. Leave train.params.* and run_config out.")
    place = _settings_place(run, job)
    task, folder = _task(place, job), RunFolder.of(job, FORMAT)
    configs: list[Sb3Config] = []
    faults: dict[Path, str] = {}
    for path in folder.last_written_first() or [folder.out.best_checkpoint]:
        try:
            configs.append(_config_in(path, task, job.eval.limits))
        except InvalidCheckpoint as error:
            faults[path] = str(error)
        except OSError:
            continue
        if len(configs) == _FILES_ASKED:
            break
    if configs:
        votes = collections.Counter(config.architecture for config in configs)
        usual = max(reversed(configs), key=lambda config: votes[config.architecture])
        return dataclasses.replace(usual, normalised_by=_normalised_by(place, job))
    for path, fault in faults.items():
        if fault.startswith("unsupported"):
            raise UsageError(f"Cannot use {path}: {fault}.")
    cause = next((f" {path.name}: {fault}." for path, fault in faults.items()), "")
    raise NoCheckpointYet(f"Found no Stable-Baselines3 model that can be read in {run}.{cause}")


def _config_in(path: Path, task: RunTask, limits: Limits) -> Sb3Config:
    with path.open("rb") as file, open_zip(file, limits, WRITER) as opened:
        model = SavedModel(opened, limits)
        architecture, _ = read_actor(opened, model, limits)
        return Sb3Config(*task, None, architecture, model.plain(), may_lack_statistics(path, opened, model))


def _settings_place(run: Path, job: Job) -> Path:
    """The folder of the run's settings. run_config= names it, Isaac Lab's agent.yaml, or one of the zoo's files."""
    if not job.run_config:
        return run
    named = Path(job.run_config)
    folder = named if named.is_dir() else named.parent
    if not (zoo.settings_folder(folder) and (named.is_dir() or named.name in zoo.FILES)):
        check_named_config(job, recognises_config)
    return folder.parent if folder.name == "params" else folder


def _normalised_by(place: Path, job: Job) -> Path | None:
    """The config, of the zoo or of Isaac Lab, that asks for normalised observations."""
    if settings := zoo.settings_folder(place):
        return settings / "config.yml" if zoo.normalises(settings, job.eval.limits) else None
    configs = saved_configs(Path(job.run_config or place), job)
    return next((path for path, own in configs if recognises_config(own) and own.get("normalize_input")), None)


def _task(run: Path, job: Job) -> RunTask:
    settings = zoo.settings_folder(run)
    if settings:
        return zoo.zoo_task(settings, job)
    task = find_task(run, job)
    if task.origin == "isaaclab" and not task.name and run.parent.parent.name == "sb3":  # logs/sb3/TASK/DATE
        return task._replace(name=run.parent.name)
    return task

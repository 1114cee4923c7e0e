"""All that the rest of the package asks of a trainer. Nothing else reads its config or its checkpoints' keys."""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Callable, Mapping, NamedTuple

from isaac_eval.errors import UsageError
from isaac_eval.trees import Tree, lookup

if TYPE_CHECKING:
    from isaac_eval.formats.checkpoint import Checkpoint, CheckpointFormat
    from isaac_eval.formats.training_curve import TrainingCurve
    from isaac_eval.policy.policy import Policy
    from isaac_eval.policy.weights import ActorWeights
    from isaac_eval.settings import Job, Limits
    from isaac_eval.spaces import ActionSpace, EnvSpec, ObservationShape


class NoConfig(UsageError):
    """The run has no config yet; a follower can wait for it."""


class NoCheckpointYet(NoConfig):
    """The config is sound, but only a checkpoint tells what the network is."""


class Training(NamedTuple):
    """How a run was trained, as far as its config tells."""

    seed: int | None = None
    num_envs: int | None = None
    device: str | None = None
    counts_env_steps: bool = False  # its charts count a step of an env once, and its checkpoints once for each agent
    recipe: Mapping[str, object] = {}  # by the names that a user knows; runs that differ only in seed have the same

    def frames_per_step(self, agents: int) -> int:
        return agents if self.counts_env_steps else 1


@dataclass(frozen=True)
class RunConfig(ABC):
    """A run as its trainer saved it. Only `build_policy` and `check_buildable` may import torch."""

    origin: str  # who wrote `task`: isaac_eval, isaacgym, omniisaacgym, isaaclab, mjlab, or the trainer itself
    simulator: str  # the one that the run was trained in; empty if nothing says
    task_name: str
    task: Tree
    path: Path | None

    @abstractmethod
    def policy_settings(self) -> Mapping[str, object]:
        """All that decides how weights become actions. Scores are ranked together only while it stays the same."""

    @abstractmethod
    def build_policy(self, spec: EnvSpec, sigma: float | None = None, slots: int = 1) -> Policy:
        """The policy, with no weights yet. `slots` is 1 unless its network is a SlottedNetwork. Raises UsageError."""

    @abstractmethod
    def actor_weights(self, checkpoint: Checkpoint) -> ActorWeights:
        """The part of a checkpoint that acts. Raises InvalidCheckpoint."""

    def check_buildable(self) -> None:  # noqa: B027 (optional)
        """Raise UsageError for what can be known to fail without an env."""

    def spaces(self, weights: ActorWeights) -> tuple[ObservationShape | None, ActionSpace | None]:
        """The observations' shape and the action space, where no env can be asked. Each is None if nothing tells."""
        return None, None

    def assumptions(self) -> list[str]:
        """What had to be guessed, each as a warning with its remedy."""
        return []

    @property
    def observation_clip(self) -> float:
        """The clip that the task applies. A policy in use without that task must apply it itself."""
        return float(lookup(self.task, "env.clipObservations") or math.inf)

    @property
    def action_clip(self) -> float:
        """The clip that the trainer applies between its network and the env, on both sides of 0."""
        return math.inf

    @property
    def training(self) -> Training:
        return Training()

    def env_settings(self) -> Tree:
        """What the trainer tells an env besides the task: `EnvRequest.trainer_settings`."""
        return {}

    def network_settings(self) -> Mapping[str, object]:
        """What shapes the network besides `policy_settings`. Runs share a policy only where this is equal."""
        return {}

    def registered_env(self) -> Tree:
        """The task settings for a simulator of the trainer's own name, which holds the envs registered with it."""
        return {}


class Trainer(NamedTuple):
    """How to read one trainer's runs. Its module has this as `TRAINER`, and must load no torch when it is imported."""

    checkpoints: CheckpointFormat
    # Takes the run's folder. Imports nothing; raises NoConfig if there is none yet, and UsageError for a bad one.
    load_config: Callable[[Path, Job], RunConfig]
    training_curve: Callable[[Path], TrainingCurve]  # of the run in that folder
    # For trainer=auto, which asks about a file with any name, a parsed YAML file, and a dict that the API was given.
    # The first may raise InvalidCheckpoint or OSError, which count as no.
    recognises_file: Callable[[Path, Limits], bool] = lambda path, limits: False
    recognises_config: Callable[[Tree], bool] = lambda document: False
    recognises_dict: Callable[[Mapping[str, object]], bool] = lambda weights: False
    from_memory: Callable[[Mapping[str, object], Limits], Checkpoint] | None = None
    # Stands in for `load_config` with weights in memory, where the network follows from the weights.
    config_for: Callable[[Checkpoint, Job], RunConfig] | None = None
    length_curve: Callable[[Path], TrainingCurve] | None = None  # the steps that training's episodes lasted
    is_export: bool = False  # its files make a run only where there is no other trainer's
    # The training reward that a checkpoint tells by its name, or by the file at the path, which may be missing.
    logged_reward: Callable[[str, Path, Limits], float | None] = lambda name, path, limits: None

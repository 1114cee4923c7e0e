"""A run's task as its project's own code builds it."""

from __future__ import annotations

import dataclasses
import functools
import hashlib
import logging
import os
from dataclasses import dataclass
from typing import TYPE_CHECKING, ContextManager, Mapping, Sequence

from isaac_eval.envs.project import play_settings
from isaac_eval.envs.request import EnvRequest
from isaac_eval.errors import UsageError
from isaac_eval.formats.checkpoint import Checkpoint
from isaac_eval.run.task_sources import newest_checkpoints
from isaac_eval.settings import Job
from isaac_eval.spaces import EnvSpec, ObservationShape, head_width
from isaac_eval.store.layout import RunFolder
from isaac_eval.terminal import short_path
from isaac_eval.trainers.protocol import RunConfig
from isaac_eval.trees import Tree, fingerprint

if TYPE_CHECKING:
    from isaac_eval.envs.project.entries import Entry
    from isaac_eval.envs.project.env import ProjectEnv

log = logging.getLogger(__name__)

_SAMPLE_ENVS = 7  # a size that no axis of a network has, so that it shows which is the batch
_INCIDENTAL = ("num_envs", "numEnvs", "seed", "use_gpu", "use_gpu_pipeline", "num_threads", "num_subscenes")
_samples: dict[str, ProjectEnv] = {}


@dataclass(frozen=True)
class ProjectTask:
    """The PlayedTask of a run whose source builds the env."""

    job: Job
    run: RunFolder
    simulator: str
    name: str  # as the user or the run gives it; it may be empty
    saved: Tree  # the run's config of the task, which only IsaacGymEnvs saves
    device: str

    @functools.cached_property
    def entry(self) -> Entry:
        from isaac_eval.envs.project.env import entry_of

        return entry_of(self.job.source, self.name, self.saved)

    def modules_beside(self) -> list[str]:
        """The user's modules that lie outside the checkouts, and so are not in their digest."""
        named = [*self.job.imports, *([self.name.partition(":")[0]] if ":" in self.name else [])]
        return [name for name in named if not self.sample.project.importer.owns(name)]

    def changes(self, more: Mapping[str, object] | None = None, prefix: str = "eval.task.") -> Tree:
        own = play_settings.checked(self.entry.settings, self.job.eval.task, "eval.task.")
        further = play_settings.checked(self.entry.settings, more or {}, prefix)
        # Both what a run remembers and its scenarios can come from its folder, which is only data.
        if "eval.task" in (self.job.recalled or ()) and (key := play_settings.path_in(own)):
            raise UsageError(
                f"eval.task.{key} may name a file for the project's code to load, so it must come from you. "
                "Give each setting of the task that the run remembers again."
            )
        if key := play_settings.path_in(further):
            raise UsageError(f"{prefix}{key} may name a file for the project's code to load. Set it under eval.task.")
        return {**own, **further}

    def tree(self, more: Mapping[str, object] | None = None, prefix: str = "eval.task.") -> Tree:
        return {"name": self.name, "saved": self.saved, "changes": self.changes(more, prefix)}

    @functools.cached_property
    def sample(self) -> ProjectEnv:
        """A few envs of the task, to be asked about. Isaac Gym allows a process only one, which then also plays."""
        from isaac_eval.envs.project.env import make_env

        key = fingerprint({"source": self.job.source, "simulator": self.simulator, **self.tree()})
        if key not in _samples:
            if self.simulator == "isaacgym" and _samples:
                raise _second_simulator()
            is_only = self.simulator == "isaacgym"
            count, device = (self.job.eval.num_envs, self.device) if is_only else (_SAMPLE_ENVS, "cpu")
            request = EnvRequest(self.name, self.tree(), count, device, threads=1, source=tuple(self.job.source))
            with _own_random_numbers():
                _samples[key] = make_env(request)
        return _samples[key]

    def make_env(self, request: EnvRequest) -> ProjectEnv:
        from isaac_eval.envs.project.env import make_env

        if self.simulator != "isaacgym":
            return make_env(dataclasses.replace(request, task_name=self.name))
        if request.task != self.tree():
            raise _second_simulator()
        self.sample.observe_parts(request.trainer_settings.get("parts", {}))
        return self.sample

    def settled(self, config: RunConfig) -> RunConfig:
        """The run's config, with what the project tells of its network."""
        from isaac_eval.trainers.from_project import settled

        with _own_random_numbers():
            return settled(config, self.job, self.entry, self.sample, lambda: newest_checkpoints(self.job, self.run))

    def spec_for(self, config: RunConfig) -> EnvSpec:
        from isaac_eval.trainers.from_project import policy_spec

        with _own_random_numbers():
            return policy_spec(config, self.sample)

    def check_fit(self, config: RunConfig, checkpoints: Sequence[Checkpoint]) -> None:
        """Refuses a task that fits none of these checkpoints. One that fits is enough, since others may be strays."""
        from isaac_eval.trainers.from_project import misfit

        spec = self.spec_for(config)
        if not checkpoints or not all(misfit(config, each, spec) for each in checkpoints):
            return
        observed, driven = spec.observation_shape, head_width(spec.action_space)
        gives = f"has {_sizes(observed)} observations and {driven} actions"
        shape, actions = config.spaces(config.actor_weights(checkpoints[0]))
        if shape and actions and (shape, head_width(actions)) != (observed, driven):
            takes = f"its network takes {_sizes(shape)} observations and gives {head_width(actions)} actions"
        else:
            takes = misfit(config, checkpoints[0], spec).replace("wrong network: ", "").rstrip(".")
        raise UsageError(
            f"The source does not fit {checkpoints[0].name}: {takes}, and {self.entry.origin} {gives}. "
            "Check task=, or check out the commit that this run was trained with."
        )

    @functools.cached_property
    def _played(self) -> Tree:
        """All settings as they are played, alike wherever the checkout lies."""
        settings = {**self.entry.settings, **play_settings.for_playing(self.entry.settings, self.changes())}
        options = {key: value for key, value in self.changes().items() if key in play_settings.Options._fields}
        played = {key: value for key, value in settings.items() if key.rpartition(".")[2] not in _INCIDENTAL}
        return {key: self._without_checkout(value) for key, value in {**played, **options}.items()}

    def _without_checkout(self, value: object) -> object:
        """A setting with the checkouts' own paths taken out of it."""
        if isinstance(value, (list, tuple)):
            return [self._without_checkout(each) for each in value]
        for checkout in (*map(os.path.realpath, self.job.source), *self.job.source):
            value = value.replace(checkout, "") if isinstance(value, str) else value
        return value

    @functools.cached_property
    def _robot_digest(self) -> str:
        """Of the robot's files. The source's digest leaves out meshes, and models that lie elsewhere."""
        simulated = self.sample.simulated
        files = [path for path in simulated.sim.robot.files if path.is_file()] if simulated else []
        return fingerprint({"files": sorted(hashlib.sha256(path.read_bytes()).hexdigest() for path in files)})

    @property
    def digest(self) -> str:
        return fingerprint({"task": self.entry.name, "settings": self._played, "robot": self._robot_digest})

    @property
    def wiring(self) -> Tree:
        settings = {key: value for key, value in self._played.items() if not self.is_test_key(key)}
        return {"task": self.entry.name, "settings": settings, "robot": self._robot_digest}

    def is_test_key(self, key: str) -> bool:
        return play_settings.is_test_key(key)

    def assumptions(self) -> list[str]:
        notes = list(self.sample.spec.assumptions)
        if not self.saved:
            notes.insert(0, "The run saved no settings, so the task is the one that its source has now.")
        if self.simulator == "mujoco":
            notes.insert(0, "The physics is MuJoCo's, behind Isaac Gym's API, so returns may differ from training's.")
        return notes

    def explain(self) -> None:
        simulated = self.sample.simulated
        robot = f", on {short_path(simulated.sim.robot.path)} ({simulated.sim.mass:.1f} kg)" if simulated else ""
        log.info("The project's own code runs %s%s. The return is its own reward.", self.entry.origin, robot)
        for assumption in self.assumptions():
            log.warning("%s", assumption)


def _own_random_numbers() -> ContextManager[None]:
    """Asking a task seeds the global generators, which may be those of a caller's training."""
    from isaac_eval.envs.common.conversion import generators_restored

    return generators_restored("cpu")


def _sizes(shape: ObservationShape) -> str:
    shapes = shape.values() if isinstance(shape, dict) else [shape]
    return " + ".join(" x ".join(map(str, each)) for each in shapes)


def _second_simulator() -> UsageError:
    return UsageError(
        "Isaac Gym allows one simulator in a process, and this one has it. For other task settings, add "
        "simulator=mujoco, or start another command with an eval.out of its own."
    )

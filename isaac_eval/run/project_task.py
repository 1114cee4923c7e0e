"""A run's task as its project's own code builds it."""

from __future__ import annotations

import contextlib
import dataclasses
import functools
import hashlib
import logging
import os
from dataclasses import dataclass
from typing import TYPE_CHECKING, ContextManager, Mapping

from isaac_eval.envs import registry
from isaac_eval.envs.project import play_settings
from isaac_eval.envs.project.recognition import has_own_task, plays_own_task, uses_isaacgym
from isaac_eval.envs.request import EnvRequest
from isaac_eval.errors import InvalidCheckpoint, UsageError
from isaac_eval.formats.checkpoint import Checkpoint
from isaac_eval.gym_api.install import install, real_one_exists
from isaac_eval.settings import Job
from isaac_eval.spaces import EnvSpec, ObservationShape, head_width
from isaac_eval.store.layout import RunFolder
from isaac_eval.terminal import short_path
from isaac_eval.trainers.protocol import RunConfig
from isaac_eval.trees import Tree, fingerprint
from isaac_eval.user_modules import import_modules

if TYPE_CHECKING:
    from isaac_eval.envs.project.entries import Entry
    from isaac_eval.envs.project.env import ProjectEnv

log = logging.getLogger(__name__)

_SAMPLE_ENVS = 7  # a size that no axis of a network has, so that it shows which is the batch
_FILES_ASKED = 3
_INCIDENTAL = ("num_envs", "numEnvs", "seed", "use_gpu", "use_gpu_pipeline", "num_threads", "num_subscenes")
_samples: dict[str, ProjectEnv] = {}


def project_simulator(job: Job, config: RunConfig) -> str:
    """The simulator in which the job's source builds the task. Empty if the task is not to come from there."""
    if config.origin in ("isaaclab", "mjlab") or config.simulator not in ("", "isaacgym"):
        return ""
    if not plays_own_task(job):
        if has_own_task(job.source, job.task) and (job.robot or job.task_file) and not config.task:
            raise UsageError(
                "source= plays the project's own task, and robot= or task_file= rebuilds one. Give only one of them. "
                "If the run remembers the other, add fresh=True."
            )
        return ""
    if job.motion or job.actuator_network:
        raise UsageError("motion= and actuator_network= are for rebuilt tasks, and source= plays the project's own.")
    if not uses_isaacgym(job.source):
        return "rsl_rl"
    return "isaacgym" if job.simulator == "isaacgym" or (job.simulator != "mujoco" and real_one_exists()) else "mujoco"


def import_its_simulator(simulator: str) -> None:
    """Makes `import isaacgym` work. Isaac Gym itself refuses to load after torch."""
    if simulator == "mujoco":
        registry.choose("mujoco", "", "")
        install(over_real=True)
    elif simulator == "isaacgym":
        if not real_one_exists():
            raise UsageError("Isaac Gym is not installed. Leave simulator= out, and the project runs on MuJoCo.")
        from isaac_eval.envs.isaacgym.imports import import_isaacgym_alone

        import_isaacgym_alone()


def import_beside(job: Job) -> None:
    """Imports the modules of `imports=`, which may import the project's."""
    from isaac_eval.envs.project.running.project import project_in

    with project_in(tuple(job.source)).importer.in_place():
        import_modules(job.imports)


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
                raise _only_one()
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
            raise _only_one()
        self.sample.observe_parts(request.trainer_settings.get("parts", {}))
        return self.sample

    def settled(self, config: RunConfig) -> RunConfig:
        """The run's config, with what the project tells of its network."""
        from isaac_eval.trainers.from_project import settled

        with _own_random_numbers():
            return settled(config, self.job, self.entry, self.sample, self._newest_checkpoints)

    def spec_for(self, config: RunConfig) -> EnvSpec:
        from isaac_eval.trainers.from_project import policy_spec

        with _own_random_numbers():
            return policy_spec(config, self.sample)

    def _newest_checkpoints(self) -> list[Checkpoint]:
        checkpoints = []
        for path in self.run.last_written_first()[:_FILES_ASKED]:
            with contextlib.suppress(InvalidCheckpoint, OSError):
                checkpoints.append(self.run.format.read(path, self.job.eval.limits))
        return checkpoints

    def check_fit(self, config: RunConfig, checkpoint: Checkpoint | None) -> None:
        """Refuses a task that fits neither this checkpoint, nor one of the run's newest. A stray one may be any."""
        from isaac_eval.trainers.from_project import misfit

        spec, causes = self.spec_for(config), []
        checkpoints = [checkpoint] if checkpoint else self._newest_checkpoints()
        for each in checkpoints:
            causes.append(misfit(config, each, spec))
            if not causes[-1]:
                return
        if not causes:
            return
        gives = f"has {_sizes(spec.observation_shape)} observations and {head_width(spec.action_space)} actions"
        shape, actions = config.spaces(config.actor_weights(checkpoints[0]))
        takes = causes[0].replace("wrong network: ", "").rstrip(".")
        if (
            shape
            and actions
            and (shape, head_width(actions)) != (spec.observation_shape, head_width(spec.action_space))
        ):
            takes = f"its network takes {_sizes(shape)} observations and gives {head_width(actions)} actions"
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
        return {key: self._moved(value) for key, value in {**played, **options}.items()}

    def _moved(self, value: object) -> object:
        if isinstance(value, (list, tuple)):
            return [self._moved(each) for each in value]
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


def _only_one() -> UsageError:
    return UsageError(
        "Isaac Gym allows one simulator in a process, and this one has it. For other task settings, add "
        "simulator=mujoco, or start another command with an eval.out of its own."
    )

"""RunSpec: what is played, where, and under which settings. Every command and output gets that from here."""

from __future__ import annotations

import dataclasses
import json
import logging
from dataclasses import dataclass
from typing import TYPE_CHECKING, Mapping, Protocol

from isaac_eval.cores import physics_threads
from isaac_eval.envs import registry
from isaac_eval.envs.project.recognition import source_hint
from isaac_eval.envs.request import EnvRequest
from isaac_eval.formats.checkpoint import Checkpoint
from isaac_eval.progress import doing
from isaac_eval.results.older.assumed_code import keep_assumption, keep_first
from isaac_eval.run.devices import Reason
from isaac_eval.run.project_task import ProjectTask
from isaac_eval.run.rebuilt_task import RebuiltTask
from isaac_eval.run.saved_task import SavedTask
from isaac_eval.run.task_sources import network_sizes, newest_checkpoints
from isaac_eval.run.words import as_words
from isaac_eval.settings import Job, changed_settings
from isaac_eval.store.device_kinds import AUTO_DEVICE, settings_id_of
from isaac_eval.store.layout import RunFolder
from isaac_eval.store.records import ScoreSettings
from isaac_eval.tasks.rebuilt.digests import test_digest
from isaac_eval.trainers.protocol import RunConfig
from isaac_eval.trees import Tree, fingerprint, flatten, lookup

if TYPE_CHECKING:
    from isaac_eval.envs.protocol import Env

log = logging.getLogger(__name__)

_DIFFERENCES = (
    *("run_config", "task_file", "motion", "actuator_network", "activation", "params", "sigma"),
    *("eval.task", "eval.env_state", "eval.max_steps", "eval.deterministic"),
)


class PlayedTask(Protocol):
    """A run's task with the changes of `eval.task`: as it was saved, rebuilt, or built by its project."""

    @property
    def digest(self) -> str:
        """The digest of all that decides an episode."""

    @property
    def wiring(self) -> Tree:
        """The part of the task that says how the policy is connected."""

    def tree(self, more: Mapping[str, object] | None = None, prefix: str = "eval.task.") -> Tree:
        """Its settings with these further changes, as an EnvRequest takes them. `prefix` is how the user spelt them."""

    def is_test_key(self, key: str) -> bool:
        """Whether a dotted key only says what the policy is put through."""

    def assumptions(self) -> list[str]:
        """All that was assumed or left out, and could change a score."""

    def explain(self) -> None:
        """Logs where the task came from, and its assumptions."""


@dataclass(frozen=True)
class RunSpec:
    """A job's run, with all that was open settled. `resolve` makes it."""

    job: Job
    run: RunFolder
    config: RunConfig
    simulator: str
    device: str
    kept_device: str = ""  # the run's earlier choice, where eval.device leaves it to that
    reason: Reason | None = None
    code_digest: str = ""  # of the user's code and robot model, as they were when this was made
    is_code_assumed: bool = True  # then the settings leave it out, as the first release's did
    rebuilt: RebuiltTask | None = None
    project: ProjectTask | None = None
    is_first_robot: bool = True  # then the settings leave out its full digest, as those of version 0.1 did
    is_first_task: bool = True  # likewise

    @property
    def played(self) -> PlayedTask:
        return self.rebuilt or self.project or SavedTask(self.config, self.simulator, self.job.eval.task)

    @property
    def task_name(self) -> str:
        if not self.rebuilt:
            return self.config.task_name
        return self.rebuilt.saved.preset or self.config.task_name or self.rebuilt.saved.contract.task_name

    @property
    def is_auto(self) -> bool:
        return self.job.eval.device in AUTO_DEVICE

    @property
    def has_cpu_simulator(self) -> bool:
        """Whether its simulator can be tried on the CPU.

        Others need a GPU, or like Isaac Gym allow a process only one simulator, so that none can be tried.
        """
        return self.simulator in ("mujoco", "gymnasium")

    def on(self, device: str) -> RunSpec:
        return dataclasses.replace(self, device=device, reason=None)

    def task(self, more: Mapping[str, object] | None = None) -> Tree:
        """The task's settings, with `eval.task` and these further changes."""
        return self.played.tree(more)

    def check_fit(self, checkpoint: Checkpoint | None = None) -> None:
        """Refuses a rebuilt task or a project's that does not fit this checkpoint's network, or the newest ones."""
        if not (self.project or self.rebuilt):
            return
        checkpoints = [checkpoint] if checkpoint else newest_checkpoints(self.job, self.run)
        if self.project:
            self.project.check_fit(self.config, checkpoints)
        if self.rebuilt:
            self.rebuilt.check_fit(network_sizes(self.config, checkpoints))

    @doing("Building the simulator")
    def make_env(self, task_changes: Mapping[str, object] | None = None, threads: int = 0, **request: object) -> Env:
        """Builds an env of the task. `request` replaces fields of its EnvRequest, and 0 threads suit the cores."""
        settings = self.job.eval
        fields: Tree = {
            "task_name": self.config.task_name,
            "task": self.task(task_changes),
            "num_envs": min(settings.num_envs, max(settings.episodes, settings.retest_episodes)),
            "device": self.device,
            "origin": self.config.origin,
            "trainer_settings": self.config.env_settings(),
            "imports": tuple(self.job.imports),
            "source": tuple(self.job.source),
            "seed": settings.seed,
            "threads": threads or physics_threads(confined=self.job.gives_way),
            "pixels": self.job.capture_video,
        }
        builder = self.project or registry.load(self.simulator, rebuilt=bool(self.rebuilt))
        return builder.make_env(EnvRequest(**{**fields, **request}))

    def measured(self) -> ScoreSettings:
        """What decides a score, besides the weights. Results are ranked together only where this is equal."""
        settings = self.job.eval
        measured: ScoreSettings = {
            "simulator": self.simulator,
            "task": self.task_name,
            "task_digest": self.played.digest,
            "task_overrides": _as_recorded(settings.task),
            "policy_digest": fingerprint(self.config.policy_settings()),
            "seed": settings.seed,
            "deterministic": settings.deterministic,
            "sigma": self.job.sigma,
            "episodes": settings.episodes,
            "max_steps": settings.max_steps,
        }
        if self.rebuilt:
            contract = self.rebuilt.contract
            measured["rebuilt"] = {
                "episode_steps": contract.episode_steps,
                "is_training_reward": contract.is_training_reward,
                "test_digest": test_digest(contract, self.rebuilt.robot.digest),
            }
            if not self.is_first_task:
                measured["task_digest"] = fingerprint(
                    {"played": self.played.digest, "saved": self.rebuilt.saved_digests}
                )
            if not self.is_first_robot:
                measured["robot_digest"] = self.rebuilt.robot.full_digest
        if not self.is_code_assumed:
            measured["code_digest"] = self.code_digest
        if settings.env_state:
            measured["env_state"] = _as_recorded(settings.env_state)
        return measured if self.device == "cpu" else {**measured, "device_kind": "gpu"}

    @property
    def settings_id(self) -> str:
        return settings_id_of(self.measured())

    @property
    def cpu_id(self) -> str:
        return self.on("cpu").settings_id

    @property
    def wiring(self) -> str:
        """The digest of how the policy is connected. A check vouches only for the wiring that it played."""
        task, policy = self.played.wiring, fingerprint(self.config.policy_settings())
        return fingerprint({"simulator": self.simulator, "task": task, "policy": policy, "code": self.code_digest})

    def rewires(self, changes: Mapping[str, object]) -> bool:
        """Whether these further changes of the task touch its wiring."""
        return not all(map(self.played.is_test_key, flatten(changes)))

    def keep_digests(self) -> None:
        """Records what the settings leave out of the code, robot and task. Call it before storing under them."""
        if self.rebuilt:
            keep_first(self.run.out, "robots", self.rebuilt.robot.digest, self.rebuilt.robot.full_digest)
            keep_first(self.run.out, "tasks", *self.rebuilt.saved_digests)
        elif self.code_digest and self.is_code_assumed:
            keep_assumption(self.run.out, self.cpu_id, self.code_digest)

    @property
    def differs(self) -> list[str]:
        """The settings that differ from the run's own files, as KEY=VALUE."""
        changed = changed_settings(self.job, "task", "scoring")
        return as_words({key: changed[key] for key in _DIFFERENCES if key in changed})

    def tell_differences(self) -> None:
        job, recalled = self.job, self.job.recalled or ()
        words = self.differs
        if "eval.scenarios" in recalled and job.eval.scenarios:
            words.append(f"eval.scenarios.{{{','.join(job.eval.scenarios)}}}")
        if words:
            is_remembered = {*_DIFFERENCES, "eval.scenarios"} & set(recalled)
            origin = " The run remembers its task; fresh=True starts from its files." if is_remembered else ""
            log.info("Unlike the run's own files: %s.%s", " ".join(words), origin)

    def assumptions(self) -> list[str]:
        """All that was assumed or left out, and could change a score."""
        return [*self.config.assumptions(), *self.played.assumptions()]

    def explain(self, scores: bool = True) -> None:
        """Says what is scored where, and each way in which that differs from training."""
        config, settings = self.config, self.job.eval
        actions = "mean" if settings.deterministic else "sampled"
        where = registry.title(self.simulator) + ("" if self.reason else f" on {self.device}")
        name = lookup(self.task(), "env.id", self.task_name)
        if scores:
            log.info("Scoring %s in %s: %d episodes a checkpoint, %s actions.", name, where, settings.episodes, actions)
        else:
            log.info("Playing %s in %s, with %s actions.", name, where, actions)
        self.tell_differences()
        for assumption in config.assumptions():
            log.warning("%s", assumption)
        if self.reason:
            level = logging.WARNING if self.reason.warns else logging.INFO
            log.log(level, "Scoring on %s: %s", self.device, self.reason.text)
        self.played.explain()
        if self.rebuilt and self.rebuilt.saved.preset:
            log.info("A preset is wrong for a fork that has changed its task. %s", source_hint(self.job.target))


def _as_recorded(changes: Tree) -> Tree:
    """Changes by their dotted keys, fit for strict JSON, though a clip can be set to inf."""
    return json.loads(json.dumps(flatten(changes)), parse_constant=lambda word: str(float(word)))

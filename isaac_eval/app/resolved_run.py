"""What a Job means for this run on this machine: the config, the simulator and the settings measured under."""

from __future__ import annotations

import contextlib
import dataclasses
import importlib.util
import json
import logging
import sys
from dataclasses import dataclass
from typing import TYPE_CHECKING, Mapping, NamedTuple

from isaac_eval.app.code_digest import code_digest
from isaac_eval.app.devices import resolve_device, simulator_device
from isaac_eval.app.rebuilt_task import RebuiltTask, rebuild
from isaac_eval.cores import physics_threads
from isaac_eval.envs import registry
from isaac_eval.envs.request import EnvRequest
from isaac_eval.errors import InvalidCheckpoint, UsageError
from isaac_eval.results.kept_device import kept_device
from isaac_eval.run.words import as_words
from isaac_eval.settings import EPISODE_LIMIT, Job, changed_settings
from isaac_eval.spaces import head_width
from isaac_eval.store.assumed_code import NO_CODE, is_assumed, is_first_robot, keep_assumption, keep_robot
from isaac_eval.store.checkpoint import Checkpoint
from isaac_eval.store.device_kinds import AUTO_DEVICE, settings_id_of
from isaac_eval.store.layout import RunFolder
from isaac_eval.store.records import ScoreSettings
from isaac_eval.tasks.rebuilt.contract import is_test_key, test_digest, wiring_digest
from isaac_eval.tasks.registry import default_settings, task_class, task_names
from isaac_eval.tasks.settings import defaults_for, refuse_unread
from isaac_eval.tasks.variants import with_variant
from isaac_eval.trainers.protocol import RunConfig
from isaac_eval.trainers.registry import load_config, run_folder
from isaac_eval.trees import Tree, fingerprint, flatten, lookup, merge, merge_strictly, override
from isaac_eval.user_modules import import_modules

if TYPE_CHECKING:
    from isaac_eval.envs.protocol import Env

log = logging.getLogger(__name__)

# Settings that say where and how large training ran, and not what the task is.
_INCIDENTAL = {"numEnvs", "num_envs", "device", "seed", "log_dir", "use_gpu", "use_gpu_pipeline", "ray_config"}
_INCIDENTAL |= {"num_threads", "num_subscenes", "worker_thread_count"}
_FILES_ASKED = 3
_DIFFERENCES = (
    *("run_config", "task_file", "activation", "params", "sigma"),
    *("eval.task", "eval.env_state", "eval.max_steps", "eval.deterministic"),
)


def check_usd() -> None:
    if not importlib.util.find_spec("pxr"):
        raise UsageError("usd=True needs OpenUSD, which is not installed. Run: pip install usd-core")


class Reason(NamedTuple):
    """Why a device was chosen: the end of a sentence that names it."""

    text: str
    warns: bool = False


def _starting_device(job: Job, kept: str) -> tuple[str, Reason | None]:
    """All that can be settled without timing anything; device_choice.py does the rest."""
    if job.eval.device not in AUTO_DEVICE:
        return resolve_device(job.eval.device, "eval.device"), None
    first = resolve_device("auto", "eval.device")
    if first == "cpu":
        lost = f"this run was scored on {kept}, but no GPU can be used here. The two kinds of score are ranked apart."
        return "cpu", None if kept in ("", "cpu") else Reason(lost, warns=True)
    device = resolve_device("auto", "eval.device", job.training_device)
    if not kept:
        if device == "cpu":
            return device, Reason("training's simulator runs there too.")
        return device, None if job.follow else Reason("no run is followed, so eval.gpu_share does not apply.")
    if kept == "cpu" or job.training_device in ("", "cpu"):  # otherwise the card that training now uses
        try:
            device = resolve_device(kept, "eval.device")
        except UsageError:  # this machine has fewer cards
            device = first
    return device, Reason("this run keeps to the kind of device that it was scored on. eval.device= changes that.")


def _users_code(job: Job, simulator: str, task_name: str) -> str:
    """Its digest. Empty for a built-in task, which no module of the user's can replace."""
    if simulator != "mujoco" or task_name not in task_names():
        return code_digest(job.imports, None) if job.imports else NO_CODE
    task = task_class(task_name)
    if task.__module__.startswith("isaac_eval.tasks."):
        return ""
    from isaac_eval.tasks.loading import model_path

    return code_digest([*job.imports, *({task.__module__} & sys.modules.keys())], model_path(task))


def _as_recorded(changes: Tree) -> Tree:
    """Results are strict JSON, and a clip can be set to inf."""
    return json.loads(json.dumps(flatten(changes)), parse_constant=lambda word: str(float(word)))


def _kept_device(job: Job) -> str:
    return kept_device(run_folder(job).out) if job.eval.device in AUTO_DEVICE else ""


def import_simulator(job: Job, config: RunConfig, native_viewer: bool = False) -> None:
    """Call it before torch or the user's modules are imported."""
    requested = "mujoco" if job.robot or job.task_file else job.simulator
    registry.import_early(
        requested, config.simulator, native_viewer, lambda: _starting_device(job, _kept_device(job))[0]
    )


@dataclass(frozen=True)
class ResolvedRun:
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
    is_first_robot: bool = True  # then the settings leave out its full digest, as those of version 0.1 did

    @classmethod
    def of(cls, job: Job, config: RunConfig | None = None, native_viewer: bool = False) -> ResolvedRun:
        """Imports the user's modules and torch, and checks all that can be checked without building an env."""
        if job.withheld:
            raise UsageError(job.withheld)
        config = config or load_config(job)
        registry.check_name(job.simulator)
        import_simulator(job, config, native_viewer)
        import_modules(job.imports)

        config.check_buildable()
        run = run_folder(job)
        rebuilt = rebuild(job, config, run)
        simulator = "mujoco" if rebuilt else registry.choose(job.simulator, config.simulator, config.task_name)
        kept = _kept_device(job)
        device, reason = _starting_device(job, kept)
        usable = simulator_device(simulator, job.eval.device, "eval.device", device)  # if it differs, that says why
        code = _users_code(job, simulator, "" if rebuilt else config.task_name)
        reason = reason if usable == device else None
        resolved = cls(job, run, config, simulator, usable, kept, reason, code, rebuilt=rebuilt)
        if job.usd and simulator != "isaaclab":  # Isaac Sim's own pxr appears only once it has started
            check_usd()
        resolved._check_task()
        if rebuilt:  # the first release had none, so the code always counts
            is_first = is_first_robot(run.out, rebuilt.robot.digest, rebuilt.robot.full_digest)
            return dataclasses.replace(resolved, is_code_assumed=not job.imports, is_first_robot=is_first)
        return dataclasses.replace(resolved, is_code_assumed=not code or is_assumed(run.out, resolved.cpu_id, code))

    def _check_task(self) -> None:
        try:
            self.task()
            for name, scenario in self.job.eval.scenarios.items():
                self.check_changes(scenario.task, f"eval.scenarios.{name}.task.")
        except UsageError as error:
            if {"eval.task", "eval.scenarios"} & set(self.job.recalled or ()):
                raise UsageError(f"{error} If that is a setting which the run remembers, add fresh=True.") from error
            raise

    def with_config(self, config: RunConfig) -> ResolvedRun:
        rebuilt = self.rebuilt and rebuild(self.job, config, self.run)
        return dataclasses.replace(self, config=config, rebuilt=rebuilt)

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
        """Others need a GPU, or like Isaac Gym allow a process only one simulator, so that none can be tried."""
        return self.simulator in ("mujoco", "gymnasium")

    def on(self, device: str) -> ResolvedRun:
        return dataclasses.replace(self, device=device, reason=None)

    def _saved_task(self) -> tuple[Tree, Tree]:
        """The task as it was trained, and those of its settings that reach the env, and so can be changed."""
        config = self.config
        if self.simulator == "rl_games" and config.origin != "rl_games":
            # The run has a task of its own, and is scored in the env that its trainer knows by name all the same.
            registered = config.registered_env()
            groups = {key: value for key, value in registered.items() if isinstance(value, dict)}
            return {**config.task, **registered}, groups
        if self.simulator == "gymnasium":  # an env's arguments are its own to check
            given = lookup(self.job.eval.task, "env.kwargs")
            unset = dict.fromkeys(given) if isinstance(given, dict) else {}
            return config.task, merge({"env": {"kwargs": unset}}, config.task)
        if self.simulator != "mujoco" or config.task_name not in task_names():
            return config.task, config.task
        saved = with_variant(config.task_name, config.task, config.simulator)
        return saved, merge(defaults_for(config.task_name, saved, config.origin), saved)

    def task(self, more: Mapping[str, object] | None = None) -> Tree:
        """With eval.task, and these further changes."""
        if self.rebuilt:
            return self.rebuilt.tree(more)
        self.check_changes(self.job.eval.task, "eval.task.")
        return override(override(self._saved_task()[0], self.job.eval.task), more or {})

    def check_changes(self, changes: Mapping[str, object], prefix: str) -> None:
        """`prefix` is how the user spelt them."""
        if self.rebuilt:
            self.rebuilt.tree(changes, prefix)
        else:
            saved, changeable = self._saved_task()
            merge_strictly(changeable, changes, prefix)
            if self.simulator == "mujoco" and self.config.task_name in task_names():
                refuse_unread(self.config.task_name, saved, self.config.origin, changes, prefix)

    def check_fit(self, checkpoint: Checkpoint | None = None) -> None:
        """Whether a rebuilt task has the sizes of this checkpoint's network, or else of the run's newest ones."""
        if not self.rebuilt:
            return
        sizes = []
        for source in [checkpoint] if checkpoint else self.run.last_written_first()[:_FILES_ASKED]:
            with contextlib.suppress(InvalidCheckpoint, OSError):
                read = source if isinstance(source, Checkpoint) else self.run.format.read(source, self.job.eval.limits)
                shape, actions = self.config.spaces(self.config.actor_weights(read))
                sizes.append((shape[0] if isinstance(shape, tuple) else None, head_width(actions) if actions else None))
        self.rebuilt.check_fit(sizes)

    def make_env(self, task_changes: Mapping[str, object] | None = None, threads: int = 0, **request: object) -> Env:
        """`request` replaces fields of the scorer's EnvRequest. With `threads` at 0, the cores decide."""
        settings = self.job.eval
        fields: Tree = {
            "task_name": self.config.task_name,
            "task": self.task(task_changes),
            "num_envs": min(settings.num_envs, max(settings.episodes, settings.retest_episodes)),
            "device": self.device,
            "origin": self.config.origin,
            "trainer_settings": self.config.env_settings(),
            "imports": tuple(self.job.imports),
            "seed": settings.seed,
            "threads": threads or physics_threads(confined=self.job.gives_way),
            "pixels": self.job.capture_video,
        }
        return registry.load(self.simulator, rebuilt=bool(self.rebuilt)).make_env(EnvRequest(**{**fields, **request}))

    def measured(self) -> ScoreSettings:
        """What decides a score, besides the weights. Results are ranked together only where this is equal."""
        settings = self.job.eval
        task = self._task_settings()
        if registry.has_new_episode_rules(self.simulator, self.task(), self.config.task_name):
            task["episode rules"] = 2
        measured: ScoreSettings = {
            "simulator": self.simulator,
            "task": self.task_name,
            "task_digest": self.rebuilt.digest if self.rebuilt else fingerprint(task),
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
        """The digest of how the policy is connected. A check vouches for weights only with the wiring that it played.

        Of a task that is not rebuilt, nothing but the length of an episode is known to be no part of that.
        """
        if self.rebuilt:
            task: Tree = {"contract": wiring_digest(self.rebuilt.contract), "robot": self.rebuilt.robot.full_digest}
        else:
            task = {key: value for key, value in self._task_settings().items() if not EPISODE_LIMIT.search(key)}
        policy = fingerprint(self.config.policy_settings())
        return fingerprint({"simulator": self.simulator, "task": task, "policy": policy, "code": self.code_digest})

    def rewires(self, changes: Mapping[str, object]) -> bool:
        """Whether these further changes of the task touch its wiring."""
        return not all(map(is_test_key if self.rebuilt else EPISODE_LIMIT.search, flatten(changes)))

    def _task_settings(self) -> Tree:
        return {key: value for key, value in flatten(self.task()).items() if not _INCIDENTAL & set(key.split("."))}

    def keep_digests(self) -> None:
        """Records the code and the robot that the settings leave out. Call it before anything is stored under them."""
        if self.rebuilt:
            keep_robot(self.run.out, self.rebuilt.robot.digest, self.rebuilt.robot.full_digest)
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
        return [*self.config.assumptions(), *(self.rebuilt.assumptions() if self.rebuilt else ())]

    def explain(self, scores: bool = True) -> None:
        """Say what is scored where, and each way in which that differs from training."""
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
        if self.rebuilt:
            self.rebuilt.explain()
            return
        if self.simulator == "mujoco" and config.simulator != "mujoco":
            log.warning(
                "The physics differs from the run's own: it was trained in %s, and is scored on the built-in %s in "
                "MuJoCo. Scores can be compared with each other, but not with its training reward.",
                *(registry.title(config.simulator), config.task_name),
            )
        if self.simulator == "mujoco" and config.task_name in task_names():
            saved, overridden = flatten(config.task), flatten(settings.task)
            for key, default in flatten(default_settings(config.task_name)).items():
                if saved.get(key, default) != default and key not in overridden:
                    log.info(
                        "  task.%s is %s, as the run saved it; the task's default is %s.", key, saved[key], default
                    )

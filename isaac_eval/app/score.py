"""Builds a scorer for a Job, and runs it."""

from __future__ import annotations

import contextlib
import dataclasses
import functools
import logging
import math
import os
import time
from typing import TYPE_CHECKING, Callable, Iterator, Mapping

from isaac_eval.app.activation_choice import activation_check, with_trial_of, with_tried_activation
from isaac_eval.app.commands import score_words
from isaac_eval.app.device_choice import choose_device, keep_choice
from isaac_eval.app.reporters import outputs
from isaac_eval.app.resolved_run import ResolvedRun
from isaac_eval.cores import physics_threads
from isaac_eval.errors import UsageError
from isaac_eval.outputs.outdated import outdate_unmarked_exports
from isaac_eval.outputs.status import StatusFile
from isaac_eval.run.memory import remember, settings_to_repeat
from isaac_eval.scoring.pacing import Pace
from isaac_eval.scoring.reporter import Reporter, Reporters
from isaac_eval.settings import Job
from isaac_eval.spaces import EnvSpec
from isaac_eval.store.files import cannot_use, read_json, write_bytes
from isaac_eval.store.guard import refuse_unsafe
from isaac_eval.store.layout import RunFolder
from isaac_eval.store.presence import ScorerLock
from isaac_eval.store.records import Provenance, ScorerSummary
from isaac_eval.store.seen import signature_of
from isaac_eval.tasks.rebuilt import task_file
from isaac_eval.terminal import short_path
from isaac_eval.trainers.protocol import NoCheckpointYet, NoConfig, RunConfig
from isaac_eval.trainers.registry import load_config, recognised_trainer, run_folder
from isaac_eval.trees import Tree, fingerprint

if TYPE_CHECKING:
    from isaac_eval.envs.protocol import Env
    from isaac_eval.rollout.evaluator import Evaluator
    from isaac_eval.rollout.scenarios import EnvMaker
    from isaac_eval.scoring.scorer import Scorer

log = logging.getLogger(__name__)

_SMALLEST_PICTURE = 32 * 32  # numbers in an observation


def wait_for_config(job: Job, pace: Pace, waiting: Callable[[], None]) -> RunConfig:
    """A follower waits for a run that has not begun. Checkpoints without a config are an error all the same."""
    announced, failing_since = False, None
    while True:
        try:
            return load_config(job)
        except UsageError as error:
            if not job.follow or pace.finishing.is_set():
                raise
            run = run_folder(job)  # anew, since only its files tell which trainer's it is
            if isinstance(error, NoCheckpointYet) or (isinstance(error, NoConfig) and not run.checkpoints()):
                failing_since = None
                if not announced:
                    awaited = "the first checkpoint" if any(run.root.glob("params/*")) else "a run to appear"
                    log.info("Waiting for %s in %s.", awaited, short_path(run.root))
                    waiting()
                announced = True
            else:  # perhaps half written, or in the midst of being copied
                failing_since = failing_since or time.monotonic()
                if time.monotonic() - failing_since >= job.eval.settle_seconds:
                    raise
        pace.alive()
        time.sleep(min(job.eval.poll_seconds, 0.25))


def wait_for_folder(run: RunFolder, pace: Pace) -> None:
    """Making the run's folder ourselves would send a later `cp -r` or `mv` into it, where nothing looks."""
    if run.root.is_dir() or run.root not in run.out.root.parents:
        return
    log.info("Waiting for a run to appear in %s.", short_path(run.root))
    while not run.root.is_dir() and not pace.finishing.wait(0.25):
        pace.alive()


def make_evaluator(resolved: ResolvedRun, make_env: EnvMaker | None = None) -> Evaluator:
    from isaac_eval.rollout.evaluator import Evaluator

    def make_batch_env(task_changes: Mapping[str, object], slots: int) -> Env:
        return resolved.make_env(task_changes, slots=slots, threads=1)

    return Evaluator(
        make_env or resolved.make_env, resolved.config, resolved.job.eval, resolved.job.sigma, make_batch_env
    )


@dataclasses.dataclass
class _SharedTask:
    """Runs of one task share its envs even where their networks differ: Isaac Gym allows a process only one."""

    envs: dict[str, Env] = dataclasses.field(default_factory=dict)  # by a scenario's task overrides
    evaluators: dict[str, Evaluator] = dataclasses.field(default_factory=dict)  # by network
    explained: set[str] = dataclasses.field(default_factory=set)  # the settings that the user was told of


class Evaluators:
    """`threads` caps those of CPU physics; 0 leaves that to the cores. `scores` is False for a job that makes none."""

    def __init__(self, threads: int = 0, scores: bool = True) -> None:
        self._scores = scores
        self._threads = threads
        self._tasks: dict[str, _SharedTask] = {}
        self._timings: dict[str, float] = {}
        self._lent: list[Evaluator] = []

    @contextlib.contextmanager
    def lend(self, resolved: ResolvedRun) -> Iterator[tuple[ResolvedRun, Evaluator]]:
        """The run on the device that is chosen for it, and its evaluator. The envs stay for the next run."""
        import torch  # only now: ResolvedRun.of has seen to the order of imports

        torch.set_num_threads(1)  # at this batch size more threads only wait for each other
        self.close(sparing=_task_key(resolved))
        resolved = choose_device(resolved, self._time_score)
        self.close(sparing=_task_key(resolved))
        resolved = with_tried_activation(resolved, functools.partial(self._only_env, resolved))
        task = self._tasks.setdefault(_task_key(resolved), _SharedTask())
        if resolved.settings_id not in task.explained:
            task.explained.add(resolved.settings_id)
            resolved.explain(self._scores)
        resolved.check_fit()
        evaluator = self._evaluator(resolved)
        self._lent.append(evaluator)
        try:
            yield resolved, evaluator
        finally:
            self._lent.remove(evaluator)
            if evaluator not in self._lent:
                evaluator.close_batch()  # on a GPU it is large, and each network has its own

    def _only_env(self, resolved: ResolvedRun) -> Env:
        return self._evaluator(resolved).stepper().env

    def _time_score(self, resolved: ResolvedRun) -> float:
        """Once for each set of settings, so that runs that are to be compared end up on one kind of device."""
        from isaac_eval.scoring.timing import seconds_per_score

        job, key = resolved.job, resolved.settings_id
        if key not in self._timings:
            threads = physics_threads(confined=job.gives_way)
            self._timings[key] = seconds_per_score(self._evaluator(resolved), job.eval.episodes, threads)
        return self._timings[key]

    def _evaluator(self, resolved: ResolvedRun) -> Evaluator:
        task = self._tasks.setdefault(_task_key(resolved), _SharedTask())

        def shared_env(task_changes: Mapping[str, object]) -> Env:
            key = fingerprint(task_changes)
            if key not in task.envs:
                task.envs[key] = resolved.make_env(task_changes, threads=self._threads)
            return task.envs[key]

        key = fingerprint({"settings": resolved.settings_id, **resolved.config.network_settings()})
        if key not in task.evaluators:
            task.evaluators[key] = make_evaluator(resolved, shared_env)
        return task.evaluators[key]

    def close(self, sparing: str = "") -> None:
        """Every task that is not lent out."""
        for key, task in list(self._tasks.items()):
            if key != sparing and not any(evaluator in self._lent for evaluator in task.evaluators.values()):
                del self._tasks[key]
                for evaluator in task.evaluators.values():
                    evaluator.close_batch()
                for env in task.envs.values():
                    env.close()


def _task_key(resolved: ResolvedRun) -> str:
    config = resolved.config
    return fingerprint(
        {**resolved.measured(), "policy_digest": "", "env": config.env_settings(), "origin": config.origin}
    )


def give_way(resolved: ResolvedRun, spec: EnvSpec, pace: Pace) -> None:
    """Until training ends."""
    settings = resolved.job.eval
    # An OpenGL context, an Isaac simulator and perhaps a user's env belong to the thread that made them.
    shape = spec.observation_shape
    draws = resolved.job.capture_video or isinstance(shape, dict) or math.prod(shape) >= _SMALLEST_PICTURE
    movable = resolved.simulator == "mujoco" or (resolved.config.task_name == "Gymnasium" and not draws)
    # Ray's actors would all crowd onto the same half of their node.
    pace.begin(settings.gpu_share, settings.idle_priority, not settings.ray, settings.cpu_share, movable)


def score(
    job: Job,
    front: Reporter,
    pace: Pace,
    ready: Callable[[], None] = lambda: None,
    waiting: Callable[[], None] = lambda: None,
) -> ScorerSummary:
    """Returns the summary. `ready` is called once, when the job has proved sound; `waiting`, if no run is there."""
    ready = functools.lru_cache(ready)
    with contextlib.closing(Evaluators()) as evaluators:
        while True:
            config = wait_for_config(job, pace, waiting)
            refuse_unsafe(run_folder(job).out)  # before a simulator is built, and `ready` starts W&B there
            with evaluators.lend(ResolvedRun.of(job, config)) as (resolved, evaluator):
                ready()
                if job.follow:
                    wait_for_folder(resolved.run, pace)
                with open_scorer(resolved, evaluator, front, pace) as (scorer, _):
                    if job.follow:
                        give_way(resolved, evaluator.spec, pace)
                        if not resolved.run.checkpoints():
                            log.info("Waiting for the first checkpoint in %s.", short_path(resolved.run.root))
                    if scorer.run():
                        return scorer.summary()
            job = dataclasses.replace(job, eval=dataclasses.replace(job.eval, rescore=False))  # that has been done
            pace.finishing.wait(job.eval.poll_seconds)  # whoever is deleting may not be done


@contextlib.contextmanager
def open_scorer(
    resolved: ResolvedRun,
    evaluator: Evaluator,
    front: Reporter,
    pace: Pace,
    polling: bool = False,
    sees_task: bool = True,
) -> Iterator[tuple[Scorer, Reporter]]:
    """Holds the output folder while the block runs. `polling` is for a caller that gives it turns.

    `sees_task` is False where the user has built the env, so that its settings may have changed unseen.
    """
    from isaac_eval.scoring.ledger import Ledger
    from isaac_eval.scoring.recheck import Recheck
    from isaac_eval.scoring.scorer import Scorer

    job, run = resolved.job, resolved.run
    with contextlib.ExitStack() as stack:
        lock = ScorerLock(run.out)
        stack.callback(lock.release)
        settings, earlier_id = settings_to_repeat(job), read_json(run.out.best_record).get("settings_id")
        try:
            ledger = Ledger(
                run,
                job.eval,
                resolved.settings_id,
                evaluator.scenarios,
                lambda one: evaluator.verify(one).digest,
                _provenance(resolved, evaluator.spec, settings),
                Recheck(evaluator, pace.pause, always=not sees_task),
            )
        except OSError as error:
            raise cannot_use(error, run.out.root) from None
        if ledger.owns_folder:
            keep_choice(resolved)
            _keep_task(resolved, settings)
            if earlier_id != resolved.settings_id:
                outdate_unmarked_exports(run.out)
        resolved.keep_digests()
        reporter = Reporters([front, StatusFile(run.out), *outputs(resolved, evaluator, ledger, pace)])
        stack.callback(reporter.close)
        same_config, same_activation = config_check(resolved), activation_check(resolved, pace.alive)

        def is_current() -> bool:
            return lock.is_held() and same_config() and same_activation()

        scorer = Scorer(job, run, resolved.measured(), evaluator, ledger, reporter, pace, is_current, polling)
        stack.callback(scorer.close)
        yield scorer, reporter


def _keep_task(resolved: ResolvedRun, settings: Tree) -> None:
    """Writes remembered.yaml, and task.yaml unless the user has named that very file, which is then theirs."""
    path, named = resolved.run.out.task, resolved.job.task_file
    with contextlib.suppress(OSError):  # the scorer reports a full disk
        remember(resolved.run, settings, needs_imports=bool(resolved.code_digest))
        if resolved.rebuilt and not (named and os.path.realpath(named) == os.path.realpath(path)):
            write_bytes(path, task_file.encode(resolved.rebuilt.reading), durable=False)


def _provenance(resolved: ResolvedRun, spec: EnvSpec, settings: Tree) -> Provenance:
    words = score_words({key: value for key, value in settings.items() if key != "eval.out"})
    return {
        "scored_with": {"arguments": words, "folder": os.getcwd()},
        "wiring": resolved.wiring,
        "differs": resolved.differs,
        "assumptions": [*resolved.assumptions(), *spec.assumptions],
    }


def config_check(resolved: ResolvedRun) -> Callable[[], bool]:
    """A run that is deleted and trained again may have another network, which the old config would misread."""
    path = resolved.config.path or resolved.run.root / "config.yaml"  # what task= stands in for may yet be written
    signature: object = "unknown"  # it may have changed already, while the simulator started
    format = None  # of the trainer that the run has turned out to be from

    def unchanged() -> bool:
        nonlocal signature, format
        if resolved.job.follow and not format and (trainer := recognised_trainer(resolved.job)):
            format = trainer.checkpoints
        if format and format != resolved.run.format:
            return False
        now = signature_of(path), signature_of(resolved.run.out.activation)
        if resolved.job.inline_config or not resolved.job.follow or now == signature:
            return True
        signature = now
        try:
            config = with_trial_of(resolved.config, load_config(resolved.job))
            return resolved.with_config(config).settings_id == resolved.settings_id
        except UsageError:
            return False

    return unchanged

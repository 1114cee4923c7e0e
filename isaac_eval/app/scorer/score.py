"""Builds a scorer for a Job, and runs it."""

from __future__ import annotations

import contextlib
import dataclasses
import functools
import logging
import os
import time
from typing import TYPE_CHECKING, Callable, Iterator

from isaac_eval.app.commands import score_words
from isaac_eval.app.scorer.activation_choice import activation_check, with_trial_of
from isaac_eval.app.scorer.evaluators import Evaluators
from isaac_eval.app.scorer.reporters import outputs
from isaac_eval.deploy.files import judge_files_in_run
from isaac_eval.errors import UsageError
from isaac_eval.outputs.outdated import outdate_unmarked_exports
from isaac_eval.outputs.status import StatusFile
from isaac_eval.progress import doing
from isaac_eval.run.device_choice import keep_choice
from isaac_eval.run.memory import remember, settings_to_repeat
from isaac_eval.run.resolve import resolve, with_config
from isaac_eval.run.spec import RunSpec
from isaac_eval.scoring.pacing import Pace
from isaac_eval.scoring.reporter import Reporter, Reporters
from isaac_eval.settings import Job
from isaac_eval.spaces import EnvSpec
from isaac_eval.store.best_record import Provenance, ScorerSummary
from isaac_eval.store.files import cannot_use, read_json, write_bytes
from isaac_eval.store.guard import refuse_unsafe
from isaac_eval.store.layout import RunFolder
from isaac_eval.store.presence import ScorerLock
from isaac_eval.store.seen import signature_of
from isaac_eval.tasks.rebuilt import task_file
from isaac_eval.terminal import short_path
from isaac_eval.trainers.protocol import NoCheckpointYet, NoConfig, RunConfig
from isaac_eval.trainers.registry import load_config, recognised_trainer, run_folder
from isaac_eval.trees import Tree

if TYPE_CHECKING:
    from isaac_eval.rollout.evaluator import Evaluator
    from isaac_eval.scoring.scorer import Scorer

log = logging.getLogger(__name__)


def wait_for_config(job: Job, pace: Pace, waiting: Callable[[], None]) -> RunConfig:
    """The run's config. A follower waits for it, but checkpoints without one are an error all the same."""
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


def wait_for_folder(run: RunFolder, pace: Pace | None = None) -> None:
    """Waits for the run's folder. Making it would send a later `cp -r` or `mv` into it, where nothing looks."""
    if run.root.is_dir() or run.root not in run.out.root.parents:
        return
    log.info("Waiting for a run to appear in %s.", short_path(run.root))
    pace = pace or Pace()
    while not run.root.is_dir() and not pace.finishing.wait(0.25):
        pace.alive()


def score(
    job: Job,
    front: Reporter,
    pace: Pace | None = None,
    ready: Callable[[], None] = lambda: None,
    waiting: Callable[[], None] = lambda: None,
) -> ScorerSummary:
    """Scores the job's run. `ready` is called once, when the job has proved sound; `waiting`, if no run is there.

    Only a supervised scorer needs to bring a `pace`, through which it gives signs of life and is told to finish.
    """
    pace = pace or Pace()
    ready = functools.lru_cache(ready)
    with doing("" if job.follow else "Scoring"), contextlib.closing(Evaluators()) as evaluators:
        while True:
            config = wait_for_config(job, pace, waiting)
            refuse_unsafe(run_folder(job).out)  # before a simulator is built, and `ready` starts W&B there
            with evaluators.lend(resolve(job, config)) as (resolved, evaluator):
                ready()
                if job.follow:
                    wait_for_folder(resolved.run, pace)
                with open_scorer(resolved, evaluator, front, pace) as (scorer, _):
                    if job.follow:
                        pace.give_way(resolved, evaluator.spec)
                        if not resolved.run.checkpoints():
                            log.info("Waiting for the first checkpoint in %s.", short_path(resolved.run.root))
                    if scorer.run():
                        return scorer.summary()
            job = dataclasses.replace(job, eval=dataclasses.replace(job.eval, rescore=False))  # that has been done
            pace.finishing.wait(job.eval.poll_seconds)  # whoever is deleting may not be done


@contextlib.contextmanager
def open_scorer(
    resolved: RunSpec,
    evaluator: Evaluator,
    front: Reporter,
    pace: Pace | None = None,
    polling: bool = False,
    sees_task: bool = True,
) -> Iterator[tuple[Scorer, Reporter]]:
    """A scorer and its outputs, which hold the output folder while the block runs.

    `polling` is for a caller that gives it turns. `sees_task` is False where the user has built the env, so that its
    settings may have changed unseen.
    """
    from isaac_eval.scoring.ledger import Ledger
    from isaac_eval.scoring.recheck import Recheck
    from isaac_eval.scoring.scorer import Scorer

    job, run = resolved.job, resolved.run
    pace = pace or Pace()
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
            judge_files_in_run(resolved)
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


def _keep_task(resolved: RunSpec, settings: Tree) -> None:
    """Writes remembered.yaml, and task.yaml unless the user has named that very file, which is then theirs."""
    path, named = resolved.run.out.task, resolved.job.task_file
    with contextlib.suppress(OSError):  # the scorer reports a full disk
        remember(resolved.run, settings, needs_imports=bool(resolved.code_digest))
        if resolved.rebuilt and not (named and os.path.realpath(named) == os.path.realpath(path)):
            write_bytes(path, task_file.encode(resolved.rebuilt.reading), durable=False)


def _provenance(resolved: RunSpec, spec: EnvSpec, settings: Tree) -> Provenance:
    words = score_words({key: value for key, value in settings.items() if key != "eval.out"})
    return {
        "scored_with": {"arguments": words, "folder": os.getcwd()},
        "wiring": resolved.wiring,
        "differs": resolved.differs,
        "assumptions": list(dict.fromkeys((*resolved.assumptions(), *spec.assumptions))),
    }


def config_check(resolved: RunSpec) -> Callable[[], bool]:
    """A function that tells whether the config still holds. A run that is trained again may have another network."""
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
            return with_config(resolved, config).settings_id == resolved.settings_id
        except UsageError:
            return False

    return unchanged

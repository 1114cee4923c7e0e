"""The policy that margins, diagnose, preflight, check and export ask about: a run's best, or one file."""

from __future__ import annotations

import contextlib
import dataclasses
import logging
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Iterator

from isaac_eval.app.scorer.activation_choice import with_tried_activation
from isaac_eval.app.scorer.evaluators import Evaluators
from isaac_eval.app.scorer.score import score
from isaac_eval.cores import physics_threads
from isaac_eval.errors import InvalidCheckpoint, UsageError
from isaac_eval.formats.checkpoint import Checkpoint
from isaac_eval.outputs.console import ScoreTable
from isaac_eval.outputs.differences import settings_apart
from isaac_eval.plain_data import from_plain
from isaac_eval.results.older.assumed_code import names_code
from isaac_eval.results.reader import RunResults
from isaac_eval.robustness.trials import Trials
from isaac_eval.run.best_checkpoint import read_best
from isaac_eval.run.memory import as_scored
from isaac_eval.run.resolve import resolve
from isaac_eval.run.run_jobs import jobs_in
from isaac_eval.run.spec import RunSpec
from isaac_eval.settings import NOMINAL, STRESS, Job, Scenario
from isaac_eval.store.best_record import BestRecord
from isaac_eval.store.guard import refuse_unsafe
from isaac_eval.store.layout import OutFolder
from isaac_eval.store.records import ScoreSettings
from isaac_eval.store.trial_records import About
from isaac_eval.terminal import Terminal, short_path
from isaac_eval.trainers.registry import run_folder

if TYPE_CHECKING:
    from isaac_eval.policy.policy import StagedWeights
    from isaac_eval.rollout.evaluator import Evaluator

log = logging.getLogger(__name__)

_EPISODES_ONLY = ("seed", "episodes", "device_kind")  # which change how a figure is measured, and not what it is
_OF_THE_TASK = ("simulator", "task_digest", "policy_digest", "robot_digest")


@dataclass(frozen=True)
class Subject:
    """A policy that is ready to be played, with what its run knows of it."""

    resolved: RunSpec
    evaluator: Evaluator
    checkpoint: Checkpoint
    weights: StagedWeights
    best: BestRecord | None  # if these are the weights of the run's best
    scored: ScoreSettings | None  # under which that was chosen

    @property
    def apart(self) -> list[str]:
        """What the best was chosen with, unlike here."""
        return settings_apart(self.scored, self.resolved.measured(), _EPISODES_ONLY) if self.scored else []

    @property
    def about(self) -> About:
        """The keys by which a stored record names this policy and its task."""
        best = None if self.resolved.job.single else self.best  # its copy has lost its name
        alike = self.best if self.scored and not self.apart else None  # with any number of episodes
        return {
            "checkpoint": best["checkpoint"] if best else self.checkpoint.name,
            "epoch": best["epoch"] if best else self.checkpoint.epoch,
            "weights": self.weights.digest,
            "settings_id": alike["settings_id"] if alike else self.resolved.settings_id,
            "differs": self.resolved.differs,
        }

    def trials(self, purpose: str) -> Trials:
        return Trials(self.evaluator, self.weights, f"{purpose} {self.resolved.job.eval.seed}", physics_threads())

    @contextlib.contextmanager
    def writing(self, path: Path) -> Iterator[OutFolder]:
        """Turns a failure to write this file into a UsageError.

        Print what was found first, so that it loses nothing.
        """
        out = self.resolved.run.out
        try:
            out.root.mkdir(parents=True, exist_ok=True)
            self.resolved.keep_digests()
            yield out
        except OSError as error:
            raise UsageError(f"Cannot write {path}: {error.strerror}. Write elsewhere with eval.out=DIR.") from None
        log.info("Wrote %s", short_path(path))


def refuse_several_runs(job: Job) -> None:
    runs = [each.target for each in jobs_in(job).values() if each is not job]
    if runs:
        raise UsageError(f"{short_path(job.target)} is a folder of runs. Name one, such as {short_path(runs[0])}.")


def named_scenarios(job: Job) -> dict[str, Scenario]:
    """The scenarios that a command may name: the usual ones, those that the run was scored under, and the job's.

    A name means what it means in the run's report, which may be harsher than that of eval.stress.
    """
    best = RunResults.read(run_folder(job).out).best
    stored = best.get("scenarios", {}) if best else {}
    scored = {name: from_plain(Scenario, changes, f"eval.scenarios.{name}.") for name, changes in stored.items()}
    return {NOMINAL: Scenario(), **STRESS, **scored, **job.eval.scenarios}


def score_if_needed(job: Job, terminal: Terminal) -> None:
    """Scores a run that has no best yet, or whose task has changed since its best was chosen."""
    refuse_several_runs(job)
    if job.single:
        return
    results = RunResults.read(run_folder(job).out)
    if not results.best:
        log.info("This run has no best yet, so it is scored first.")
    elif _has_changed(results, job):
        log.info("The task, its robot or its code has changed since this run was scored, so it is scored again first.")
        job = as_scored(job)
    else:
        return
    if not score(job, ScoreTable(terminal, follows=False))["best"]:
        raise UsageError(
            f"No checkpoint in {short_path(job.target)} could be scored. Name the run's folder, or a file."
        )
    log.info("")


def _has_changed(results: RunResults, job: Job) -> bool:
    """Whether the settings that the best was scored with now give another task, in the same simulator."""
    line = results.best_line()
    if not line:
        return False
    try:
        now = with_tried_activation(resolve(as_scored(job))).measured()
    except UsageError:  # the command may have the remedy, and says what is wrong if not
        return False
    return now["simulator"] == line["settings"]["simulator"] and not _is_same_task(now, line["settings"])


def _is_same_task(one: ScoreSettings, other: ScoreSettings) -> bool:
    """Whether both are of one task. Code counts only where `other` names some, since a command may bring more."""
    keys = (*_OF_THE_TASK, "code_digest") if names_code(other) else _OF_THE_TASK
    return all(one.get(key) == other.get(key) for key in keys)


def wiring_of_best(results: RunResults, job: Job) -> str:
    """The digest of how the best was connected. Empty if there is no best, or if that cannot be told."""
    if not results.best or "wiring" in results.best:
        return results.best["wiring"] if results.best else ""
    line = results.best_line()  # version 0.1 stored no wiring
    with contextlib.suppress(UsageError):
        resolved = resolve(as_scored(job))
        if line and _is_same_task(resolved.measured(), line["settings"]):
            return resolved.wiring
    return ""


@contextlib.contextmanager
def open_subject(job: Job, evaluators: Evaluators, or_newest: bool = False) -> Iterator[Subject]:
    """The job's file, or else its run's best, with an evaluator for it.

    With `or_newest`, a run whose best is absent or in doubt gives its newest checkpoint.
    """
    refuse_unsafe(run_folder(job).out)
    plain = dataclasses.replace(job, eval=dataclasses.replace(job.eval, stress=False, stress_top=0, scenarios={}))
    with evaluators.lend(resolve(plain)) as (resolved, evaluator):
        run, results = resolved.run, RunResults.read(resolved.run.out)
        best, path = results.best, run.only
        if not path and or_newest and (not best or {"transfer", "not_working"} & set(best["caveats"])):
            path = _newest(resolved)
        try:
            if path:
                checkpoint = run.format.read(path, job.eval.limits)
            elif best:
                checkpoint = read_best(job, resolved.config, best, results.play_command(best))
            else:
                raise UsageError(f"Found no checkpoint in {short_path(run.root)}. Name the run's folder, or a file.")
            weights = evaluator.verify(checkpoint)
        except (InvalidCheckpoint, OSError) as error:
            raise UsageError(
                f"Cannot use {short_path(path or run.out.best_checkpoint)}: {error}. Name another file."
            ) from None
        best = best if best and best["weights"] == weights.digest else None
        line = results.best_line() if best else None
        subject = Subject(resolved, evaluator, checkpoint, weights, best, line["settings"] if line else None)
        if apart := subject.apart:
            log.warning("This is the run's best, but that was chosen with %s, unlike here.", " and ".join(apart))
        yield subject


def _newest(resolved: RunSpec) -> Path | None:
    """The newest checkpoint by epoch, since the files of a run that was copied all have one time."""
    epochs = {}
    for path in resolved.run.last_written_first():
        with contextlib.suppress(InvalidCheckpoint, OSError):
            epochs[path] = resolved.run.format.read(path, resolved.job.eval.limits).epoch
    return max(epochs, key=epochs.__getitem__, default=None)

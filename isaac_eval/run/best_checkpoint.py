"""Reads the checkpoint that best.json names."""

from __future__ import annotations

from isaac_eval.errors import InvalidCheckpoint, UsageError
from isaac_eval.formats.checkpoint import Checkpoint
from isaac_eval.results.older.copies import kept_for_reading
from isaac_eval.settings import Job
from isaac_eval.store.best_record import BestRecord
from isaac_eval.trainers.protocol import RunConfig
from isaac_eval.trainers.registry import run_folder


def read_best(job: Job, config: RunConfig, best: BestRecord, command: str, verb: str = "use") -> Checkpoint:
    """The weights that best.json names. The best's copy may have been deleted, or a scorer may be replacing it."""
    run, causes = run_folder(job), []
    for path in (run.out.best_checkpoint, kept_for_reading(run.out, best["settings_id"]).checkpoint(best["weights"])):
        try:
            checkpoint = run.format.read(path, job.eval.limits)
            if config.actor_weights(checkpoint).digest == best["weights"]:
                return checkpoint
            causes.append("it holds other weights than best.json names")
        except (InvalidCheckpoint, OSError) as error:
            causes.append(str(error) if path.exists() else "it has been deleted")
    raise UsageError(
        f"Cannot {verb} {run.out.best_checkpoint}: {causes[0]}. Name a checkpoint, or score the run again: {command}"
    )

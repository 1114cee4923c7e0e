"""run.json: an output folder holds the results of one training, and refuses those of any other."""

from __future__ import annotations

import contextlib
import os
from pathlib import Path
from typing import Callable, Mapping

from isaac_eval.errors import InvalidCheckpoint, UsageError
from isaac_eval.settings import Limits
from isaac_eval.store.files import read_json, write_json
from isaac_eval.store.layout import OutFolder, RunFolder, checkpoints_in
from isaac_eval.store.records import ScoreLine
from isaac_eval.store.score_point import ScorePoint
from isaac_eval.store.seen import SeenFiles, Signature, signature_of


def recorded_run(out: OutFolder) -> Path | None:
    """The run that the output folder was written for, if run.json names one."""
    run = read_json(out.run_record).get("run")
    return Path(os.path.realpath(out.root / run)) if isinstance(run, str) else None


def was_copied(out: OutFolder) -> bool:
    """Whether the output folder is a copy, or may be one. The times of a copy's files tell nothing."""
    return read_json(out.run_record).get("inode") != out.root.stat().st_ino


def _other_run(out: OutFolder) -> Path | None:
    run = recorded_run(out)
    return run if out.source and run != out.source.root.resolve() else None


def refuse_other_run(out: OutFolder) -> None:
    """Raises UsageError if the folder holds the results of another run that is still there.

    If the recorded run is gone, it may only have moved here. A scorer then looks at the files.
    """
    other = _other_run(out)
    if other and out.source and checkpoints_in((other / out.source.trainers_folder, other), out.suffix):
        raise UsageError(
            f"{out.root} holds the results of another run, {other}. Give {out.source.root} its own eval.out=DIR."
        )


class SameRunCheck:
    """Keeps the results of two trainings out of one output folder.

    For the holder of the folder's lock. `identify` gives the weights in a file, if it can be loaded.
    """

    def __init__(self, run: RunFolder, seen: SeenFiles, limits: Limits, identify: Callable[[Path], str]) -> None:
        self._run = run
        self._folders = (run.root / run.format.folder, run.root)
        self._seen = seen
        self._limits = limits
        self._identify = identify
        self._proof: tuple[str, Signature] | None = None  # a file that was accepted before, and is still there
        self._is_recorded = False

    def check(self, furthest: ScoreLine | None, scored: Callable[[], Mapping[str, ScorePoint]]) -> None:
        """Raises UsageError if the run is no longer the one that was scored.

        Call it before a file is taken in. `furthest` is the score of the last checkpoint that the trainer itself saved.
        """
        if not self._run.out.source or (self._proof and signature_of(self._proof[0]) == self._proof[1]):
            return
        folders = set(map(str, self._folders))
        accepted = ((path, signature) for path, (signature, _) in self._seen.entries.items())
        self._proof = next(
            (at for at in accepted if os.path.dirname(at[0]) in folders and signature_of(at[0]) == at[1]), None
        )
        if self._proof or not furthest or self._check_files(furthest, scored):
            self._record()

    def _check_files(self, furthest: ScoreLine, scored: Callable[[], Mapping[str, ScorePoint]]) -> bool:
        """Compares the run's files with what was scored. False if there is none to go by."""
        run, files = self._run, {}
        for path in checkpoints_in(self._folders, run.format.suffix):
            with contextlib.suppress(InvalidCheckpoint, OSError):
                if path.is_file():
                    files[path] = run.format.peek(path, self._limits), path.stat().st_mtime
        other = _other_run(run.out)
        if not files:
            return not other
        earliest, written = (min(column) for column in zip(*files.values()))
        went_back = max(files.values())[0] > (0, 0) and earliest <= (furthest["frame"], furthest["epoch"])
        if not other and not (went_back and written > furthest["time"]):
            return True
        known = scored()
        places = {(score.frame, score.epoch) for score in known.values()}
        if any(self._identify(path) in known for path, (place, _) in files.items() if place in places):
            return True
        cause = f"they came from {other}" if other else "training has begun again at an earlier epoch"
        raise UsageError(
            f"{run.out.root} holds the results of another training: none of its checkpoints is left in {run.root}, "
            f"and {cause}. Move that folder away, or write elsewhere with eval.out=DIR. If it is the same training, "
            f"copy {run.out.best_checkpoint} into {self._folders[0]}."
        )

    def _record(self) -> None:
        out = self._run.out
        if self._is_recorded:
            return
        with contextlib.suppress(OSError):
            stored = read_json(out.run_record)
            # A scorer of one file does not read the others again, so it cannot vouch for their times.
            inode = stored.get("inode") if self._run.only else out.root.stat().st_ino
            record = {"run": os.path.relpath(self._run.root.resolve(), out.root.resolve()), "inode": inode}
            if not record.items() <= stored.items():
                write_json(out.run_record, record, durable=False)
            self._is_recorded = True

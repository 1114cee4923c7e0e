"""Where things are in a run folder and in our output folder."""

from __future__ import annotations

import os
from dataclasses import dataclass
from pathlib import Path
from typing import Callable, Iterable, NamedTuple, Protocol

from isaac_eval.formats.checkpoint import CheckpointFormat, checkpoint_names
from isaac_eval.settings import Job
from isaac_eval.store.score_point import ScorePoint
from isaac_eval.store.seen import signature_of

SNAPSHOT_PREFIX = "snapshot_"


class TrainingLog(Protocol):
    """What a run's trainer recorded."""

    def replaced_simulator(self, scored_in: str) -> str:
        """The name of the run's own simulator, if the one that it is scored in only stands in for it."""

    def reward(self, score: ScorePoint, agents: int, copy: Path) -> float | None:
        """The reward that was logged when that checkpoint was saved. `copy` may not exist."""

    def episode_length(self, score: ScorePoint) -> float | None:
        """The episodes' length in steps, as logged when that checkpoint was saved."""


class Source(NamedTuple):
    """The run that an output folder is opened for."""

    root: Path
    trainers_folder: str  # inside it
    watched: tuple[Path, ...]  # all that its checkpoints may be in
    training: TrainingLog | None
    passes_over: Callable[[Path], bool] = lambda path: False  # as its CheckpointFormat does


class OutFolder:
    """The paths of all that we write. docs/files.md gives each format. Copies keep the trainer's `suffix`."""

    def __init__(self, root: Path, suffix: str = ".pth", source: Source | None = None) -> None:
        self.root = root
        self.suffix = suffix
        self.source = source
        self.run_record = root / "run.json"
        self.results = root / "results.jsonl"
        self.seen = root / "seen.jsonl"
        self.best_checkpoint = root / f"best{suffix}"
        self.best_record = root / "best.json"
        self.status = root / "status.json"
        self.device = root / "device.json"
        self.code = root / "code.json"
        self.trainer = root / "trainer.json"
        self.given_config = root / "run_config.yaml"
        self.activation = root / "activation.json"
        self.task = root / "task.yaml"
        self.margins = root / "margins.json"
        self.leaders_margins = root / "margins.jsonl"
        self.idle = root / "idle.jsonl"
        self.diagnosis = root / "diagnosis.json"
        self.preflight = root / "preflight.json"
        self.check = root / "check.json"
        self.checks = root / "checks.jsonl"
        self.deployment = root / "deployment.json"
        self.unitree = root / "unitree"
        self.remembered = root / "remembered.yaml"
        self.failures = root / "failures"
        self.lock = root / "scorer.lock"
        self.copies = root / "kept"
        self.snapshots = root / "snapshots"
        self.summaries = root / "summaries"

    @property
    def logs(self) -> Path:
        """The logs of a preflight. `eval.out` may well have such a folder of the user's, so only that job guards it."""
        return self.root / "logs"

    def kept(self, settings_id: str) -> Path:
        return self.copies / settings_id


@dataclass(frozen=True)
class RunFolder:
    """Where a run's checkpoints lie, and where its results go."""

    root: Path
    out: OutFolder
    format: CheckpointFormat
    watched: tuple[Path, ...]  # the folders that checkpoints appear in
    only: Path | None = None  # the one file to score, if the job is no more than that

    @classmethod
    def of(cls, job: Job, format: CheckpointFormat, training: Callable[[Path], TrainingLog] | None = None) -> RunFolder:
        target = Path(os.path.abspath(os.path.expanduser(job.target)))
        folder = target.parent if job.single else target
        root = _run_root(folder, format.folder)
        named_out = Path(os.path.abspath(os.path.expanduser(job.eval.out))) if job.eval.out else None
        out = OutFolder(named_out or root / "eval", format.suffix)
        snapshots = (root / "eval" / "snapshots", out.snapshots)
        is_ours = root in (out.root, out.snapshots) or root.parent == out.copies  # an output folder, without its run
        if not is_ours or (root / format.folder).is_dir():
            everywhere = tuple(dict.fromkeys((root / format.folder, root, *snapshots)))
            log = training(root) if training else None
            out.source = Source(root, format.folder, everywhere, log, format.passes_over)
        if job.single and not job.follow:
            return cls(root, out, format, (folder,), only=target)
        return cls(root, out, format, tuple(dict.fromkeys((root / format.folder, folder, *snapshots))))

    def checkpoints(self) -> list[Path]:
        """The files there now."""
        if self.only:
            return [self.only] if self.only.is_file() else []
        return [path for path in checkpoints_in(self.watched, self.format.suffix) if not self.format.passes_over(path)]

    def last_written_first(self) -> list[Path]:
        """`checkpoints`, less any that has gone meanwhile."""
        written = {path: found.modified_ns for path in self.checkpoints() if (found := signature_of(path))}
        return sorted(written, key=lambda path: (written[path], path), reverse=True)


def checkpoints_in(folders: Iterable[Path], suffix: str) -> list[Path]:
    return [folder / name for folder in folders for name in checkpoint_names(folder, suffix)]


def _run_root(folder: Path, checkpoint_folder: str) -> Path:
    if folder.name == checkpoint_folder:
        return folder.parent
    for inside in (("eval",), ("eval", "snapshots"), ("eval", "kept", folder.name)):
        if folder.parts[-len(inside) :] == inside:
            root = folder.parents[len(inside) - 1]
            if (checkpoint_folder and (root / checkpoint_folder).is_dir()) or OutFolder(root / "eval").results.exists():
                return root
    return folder

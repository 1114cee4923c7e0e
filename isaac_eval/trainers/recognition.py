"""Whether a file or a run is a certain trainer's. A follower asks again and again, so each file is read only once."""

from __future__ import annotations

import contextlib
import functools
from pathlib import Path
from typing import Callable, Iterable, Iterator

import yaml

from isaac_eval.errors import InvalidCheckpoint, UsageError
from isaac_eval.formats.checkpoint import checkpoint_names
from isaac_eval.formats.yaml_data import read_yaml
from isaac_eval.settings import Job, Limits
from isaac_eval.store.layout import RunFolder
from isaac_eval.store.seen import Signature, signature_of
from isaac_eval.trainers.our_exports import FOLDER
from isaac_eval.trainers.protocol import Trainer
from isaac_eval.trees import Tree

_MOST_FILES = 64  # of one folder


def owns_file(trainer: Trainer, path: Path, limits: Limits) -> bool:
    """Whether this file is one of the trainer's checkpoints."""
    signature = signature_of(path)
    return signature is not None and _ask(trainer.recognises_file, path, signature, limits)


def owns_checkpoints(trainer: Trainer, folders: Iterable[Path], limits: Limits) -> bool:
    """Whether one of the first files in these folders is a checkpoint of this trainer."""
    return any(
        owns_file(trainer, folder / name, limits) and not trainer.checkpoints.passes_over(folder / name)
        for folder in folders
        for name in sorted(checkpoint_names(folder, trainer.checkpoints.suffix))[:_MOST_FILES]
    )


def owns_run(trainer: Trainer, job: Job) -> bool:
    """Whether the job's run is this trainer's, by its checkpoints, by the copy of its best, or by its config."""
    run, limits = RunFolder.of(job, trainer.checkpoints), job.eval.limits
    return (
        owns_checkpoints(trainer, (run.root / run.format.folder, run.root, *run.watched), limits)
        or (owns_file(trainer, run.out.best_checkpoint, limits) and not trainer.is_export)
        or owns_config(trainer, job, run.root)
    )


def owns_config(trainer: Trainer, job: Job, run: Path | None) -> bool:
    """Whether the config that the user gave is this trainer's; or without one, any that is saved in `run`."""
    if job.inline_config:
        return trainer.recognises_config(yaml.full_load(job.inline_config))
    place = Path(job.run_config) if job.run_config else run
    return place is not None and any(trainer.recognises_config(document) for _, document in saved_configs(place, job))


def saved_configs(place: Path, job: Job) -> Iterator[tuple[Path, Tree]]:
    """The YAML file at `place`, or those in that folder, as far as they can be read. Callers must not change them."""
    names = sorted([*checkpoint_names(place, ".yaml"), *checkpoint_names(place, ".yml")])[:_MOST_FILES]
    for path in (
        place,
        *(place / folder / "agent.yaml" for folder in ("params", FOLDER)),
        *(place / name for name in names),
    ):
        signature = signature_of(path)
        document = _read(path, signature, job.eval.limits) if signature else None
        if isinstance(document, dict):
            yield path, document


@functools.lru_cache(4096)
def _ask(recognises: Callable[[Path, Limits], bool], path: Path, version: Signature, limits: Limits) -> bool:
    with contextlib.suppress(InvalidCheckpoint, OSError):
        return recognises(path, limits)
    return False


@functools.lru_cache(_MOST_FILES)
def _read(path: Path, version: Signature, limits: Limits) -> object:
    with contextlib.suppress(UsageError):
        return read_yaml(path, limits)
    return None

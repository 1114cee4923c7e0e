"""The deployment files that a check names or that a run holds, each judged as a requirement.

Importing this loads neither torch nor MuJoCo.
"""

from __future__ import annotations

import logging
import os
from pathlib import Path
from typing import TYPE_CHECKING, Collection

from isaac_eval.deploy.unitree.folder import exported_beside
from isaac_eval.errors import UsageError
from isaac_eval.formats.yaml_data import read_yaml
from isaac_eval.results.checks import DEPLOY, digest_of, record_files
from isaac_eval.store.guard import refuse_unsafe
from isaac_eval.store.trial_records import FileInRun, Judgement
from isaac_eval.tasks.rebuilt.readers import deploy, rl_sar
from isaac_eval.tasks.rebuilt.readers.protocol import TaskSource
from isaac_eval.tasks.rebuilt.readers.registry import file_in, files_in, reader_of, source_in
from isaac_eval.terminal import printable, short_path

if TYPE_CHECKING:
    from isaac_eval.run.spec import RunSpec

log = logging.getLogger(__name__)

_READERS = (deploy.READER, rl_sar.READER)
_MOST_NAMED = 2  # differences in a verdict


def judge_file(resolved: RunSpec, given: str) -> Judgement:
    """Whether a file, or the one in a folder, is wired as the run is played. Raises UsageError if it cannot tell."""
    path, rebuilt = _named(given), resolved.rebuilt
    if not (source := _source_in(path, resolved) if path.is_file() else None):
        cause = "is neither Unitree's deploy.yaml nor rl_sar's config.yaml" if path.exists() else "does not exist"
        raise UsageError(f"deploy={given} {cause}. Check the path.")
    if not rebuilt:
        raise UsageError("deploy= compares a file with a task that is rebuilt in MuJoCo. Name the robot: robot=FILE.")
    from isaac_eval.deploy.comparison import compare, require_motor_order

    require_motor_order(source, rebuilt)
    comparison = compare(source, rebuilt, rebuilt.contract, resolved.config.action_clip)
    for remark in comparison.remarks:
        log.warning("%s", remark)
    if comparison.left_to_network and not exported_beside(path):  # an export's network holds the clips
        log.warning("%s", comparison.left_to_network)
    return _judgement(_name(path, resolved), comparison.differences)


def with_its_network(judged: Judgement, given: str, weights: Collection[str]) -> Judgement:
    """That judgement, which fails too if an export has put other weights beside the file."""
    held = exported_beside(_named(given))
    if "weights" not in held or held["weights"] in weights:
        return judged
    other = (
        f"The network beside it was exported from {printable(held.get('checkpoint', 'a checkpoint'))}, with other "
        "weights than are checked. Export again."
    )
    return _judgement(judged["file"], [other, *judged["differences"]])


def _named(given: str) -> Path:
    path = Path(os.path.abspath(given))
    return file_in(path) or path


def judge_files_in_run(resolved: RunSpec) -> list[Judgement]:
    """Compares each deployment file in the run's folder, and stores what the verdict is to say of it.

    Returns the failures of those that disagree with training too, and so not only with the user's `eval.task`.
    """
    rebuilt, clip = resolved.rebuilt, resolved.config.action_clip
    if not rebuilt:
        return []
    from isaac_eval.deploy.comparison import compare

    stored: list[FileInRun] = []
    failures = []
    for path in files_in(resolved.run.root):
        name, is_source = _name(path, resolved), short_path(path) == rebuilt.saved.origin
        if is_source and not resolved.rewires(rebuilt.changes):
            continue
        try:
            if not (source := _source_in(path, resolved)):
                continue
            judged = _judgement(name, compare(source, rebuilt, rebuilt.contract, clip).differences)
            note = judged.get("note", "")
            if note and not is_source and compare(source, rebuilt, rebuilt.saved.contract, clip).differences:
                failures.append(judged)
        except UsageError as error:
            note = f"{name} could not be compared with the run. {error}"
        stored.append({"file": name, "digest": digest_of(path), "note": note})
    _store(resolved, stored)
    return failures


def _store(resolved: RunSpec, files: list[FileInRun]) -> None:
    try:
        if files:
            refuse_unsafe(resolved.run.out)
        record_files(resolved.run.out, resolved.wiring, files)
    except (UsageError, OSError):  # the verdict cannot say it, so it is said here
        for note in filter(None, (each["note"] for each in files)):
            log.warning("%s", note)


def _judgement(name: str, differences: list[str]) -> Judgement:
    count = len(differences)
    judged: Judgement = {
        "name": DEPLOY,
        "limit": 0,
        "value": count,
        "ci95": [count, count],
        "episodes": 0,
        "verdict": "failed" if count else "passed",
        "passed": not count,
        "file": name,
        "differences": differences,
    }
    if count:
        named = f"{name} is not wired as the run is. {' '.join(differences[:_MOST_NAMED])}"
        judged["note"] = named if count <= _MOST_NAMED else f"{named} There are {count} differences in all."
    return judged


def _name(path: Path, resolved: RunSpec) -> str:
    root = resolved.run.root
    return path.relative_to(root).as_posix() if root in path.parents else short_path(path)


def _source_in(path: Path, resolved: RunSpec) -> TaskSource | None:
    limits = resolved.job.eval.limits
    try:
        is_known = reader_of(read_yaml(path, limits)) in _READERS
    except UsageError as error:  # whose remedy is for a run's config
        raise UsageError(str(error).replace("run_config=", "deploy=")) from None
    return source_in(path, limits) if is_known else None

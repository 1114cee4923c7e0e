"""`isaac-eval export format=unitree`: the deploy.yaml and the ONNX file that Unitree's controller loads."""

from __future__ import annotations

import logging
import os
import tempfile
from pathlib import Path
from typing import TYPE_CHECKING

from isaac_eval.app.export import ExportSummary, on_cpu, prepare, refusing, write_onnx
from isaac_eval.app.subject import refuse_several_runs, score_if_needed
from isaac_eval.deploy.unitree.folder import NETWORK, put_in_place, refuse_foreign
from isaac_eval.errors import UsageError
from isaac_eval.progress import doing
from isaac_eval.results.reader import RunResults
from isaac_eval.run.resolve import resolve
from isaac_eval.run.spec import RunSpec
from isaac_eval.settings import Job
from isaac_eval.store.guard import refuse_unsafe
from isaac_eval.terminal import Terminal
from isaac_eval.trainers.registry import run_folder

if TYPE_CHECKING:
    from isaac_eval.deploy.unitree.files import ControllerFiles

log = logging.getLogger(__name__)


class UnitreeSummary(ExportSummary):
    """What `isaac-eval export format=unitree` wrote. Its `file` is the network."""

    folder: str
    files: list[str]  # inside it
    target_difference: float  # the largest, in rad, between the targets from those files and the scored policy's


@doing("Exporting")
def export_unitree(job: Job, terminal: Terminal, out: str = "") -> UnitreeSummary:
    """Writes the controller's files into `out`, or if that is empty into the run's output folder."""
    refuse_several_runs(job)
    run = run_folder(job)
    source = run.only or run.out.best_checkpoint
    folder = Path(os.path.abspath(out or run.out.unitree / source.stem))
    if out and folder.suffix in (".onnx", ".yaml"):
        raise UsageError(f"format=unitree writes several files, so out={out} must be a folder.")
    if source.resolve() == (folder / NETWORK).resolve():
        raise UsageError(f"out={out} holds the file that is exported. Give another folder.")
    refuse_unsafe(run.out)
    with refusing(source, folder, "DIR"):
        refuse_foreign(folder, _files_for(resolve(on_cpu(job))).names)  # so that a refusal comes before any scoring
        score_if_needed(job, terminal)
        return _export(on_cpu(job), folder)


def _files_for(resolved: RunSpec | None) -> ControllerFiles:
    if resolved and resolved.project:
        raise UsageError(
            "format=unitree must know each observation, which only the project's code describes. Export without "
            "format=, or give robot=FILE and task_file=FILE in the place of source=, and add fresh=True."
        )
    if not (resolved and resolved.rebuilt):
        raise UsageError("format=unitree needs a task that is rebuilt in MuJoCo. Name the robot's model: robot=FILE.")
    from isaac_eval.deploy.unitree.files import ControllerFiles
    from isaac_eval.policy.export import check_installed

    check_installed()
    return ControllerFiles(resolved)


def _export(job: Job, folder: Path) -> UnitreeSummary:
    prepared = prepare(job, RunResults.read(run_folder(job).out))
    files = _files_for(prepared.resolved)
    prepared.about["assumptions"] += files.assumptions
    policy = prepared.config.build_policy(prepared.spec)
    policy.load(policy.stage(prepared.weights))
    with tempfile.TemporaryDirectory() as name:
        trial = Path(name)
        summary = write_onnx(prepared, trial / NETWORK)
        contents = files.contents((trial / NETWORK).read_bytes())
        put_in_place(trial, contents)
        difference = files.rehearse(trial, policy)
    refuse_foreign(folder, contents)  # again, since scoring takes a while
    put_in_place(folder, contents)
    for assumption in files.assumptions:
        log.warning("%s", assumption)
    summary["model"].update({"inputs": files.inputs, "outputs": files.outputs})
    return {
        **summary,
        "file": str(folder / NETWORK),
        "folder": str(folder),
        "files": list(contents),
        "target_difference": difference,
    }

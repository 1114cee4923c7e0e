"""`isaac-eval diagnose`: why a policy fails in the second simulator, as a setting that makes it work."""

from __future__ import annotations

import contextlib
import dataclasses
import shlex
from typing import TYPE_CHECKING, TypedDict

import numpy as np

from isaac_eval.app.scorer.evaluators import Evaluators
from isaac_eval.app.subject import Subject, open_subject, refuse_several_runs
from isaac_eval.errors import UsageError
from isaac_eval.outputs.survival import named_with_differences, show_figures
from isaac_eval.progress import doing
from isaac_eval.run.rebuilt_task import RebuiltTask, rebuild
from isaac_eval.run.spec import RunSpec
from isaac_eval.run.words import for_hydra
from isaac_eval.settings import Job
from isaac_eval.store.files import write_json
from isaac_eval.store.records import FarObservation
from isaac_eval.store.trial_records import About
from isaac_eval.task_spec import TaskSpec
from isaac_eval.tasks.rebuilt.contract import Contract
from isaac_eval.terminal import Terminal
from isaac_eval.trees import Tree

if TYPE_CHECKING:
    from isaac_eval.robustness.causes import Figures

_FIRST_LOOK = 48  # episodes
_USUAL_EPISODE = 20.0  # seconds
_ENVS = 24


class Cause(TypedDict):
    """A change of the task that helps the policy, with the evidence."""

    setting: str  # under eval.task
    value: object
    together_with: Tree  # further settings, where one is not enough
    paste: str
    evidence: str
    before: Figures
    after: Figures


class Diagnosis(About):
    """The outcome of a diagnosis, as diagnosis.json holds it."""

    healthy: bool
    figures: Figures
    tried: int
    causes: list[Cause]
    far_observations: list[FarObservation]


@doing("Diagnosing")
def diagnose(job: Job, terminal: Terminal) -> Diagnosis:
    """Looks for the mistake in a rebuilt task that makes its policy fail, by trying changes of it."""
    refuse_several_runs(job)
    # Each change needs a small simulator of its own, which a GPU is slow to build.
    settings = dataclasses.replace(
        job.eval, device="cpu", num_envs=_ENVS, episodes=max(job.eval.episodes, _ENVS), max_steps=None
    )
    job = dataclasses.replace(job, eval=settings)
    with contextlib.closing(Evaluators(scores=False)) as evaluators, open_subject(
        job, evaluators, or_newest=True
    ) as subject:
        diagnosis = _diagnose(subject, terminal)
    terminal.end_progress()
    _show(diagnosis, subject.evaluator.spec.task, terminal)
    with subject.writing(subject.resolved.run.out.diagnosis) as out:
        write_json(out.diagnosis, diagnosis, durable=False)
    return diagnosis


def _diagnose(subject: Subject, terminal: Terminal) -> Diagnosis:
    rebuilt, trials = subject.resolved.rebuilt, subject.trials("diagnose")
    if subject.resolved.project:
        raise UsageError(
            "diagnose looks for mistakes in a rebuilt task's wiring, and with source= the wiring is the project's own. "
            "Check that the checkout is the one that the run was trained with, and read the assumptions above."
        )
    if not rebuilt:
        raise UsageError(
            "diagnose changes the wiring between a policy and its robot, so it needs a task that is rebuilt "
            "in MuJoCo. Add robot=FILE. For other tasks, isaac-eval report compares the observations with training's."
        )

    from isaac_eval.robustness.causes import find_causes, play
    from isaac_eval.robustness.mistakes import repairs

    terminal.progress(f"Playing {subject.about['checkpoint']} as it is")
    seconds = rebuilt.contract.episode_seconds
    (before,) = play(trials, [{}], _FIRST_LOOK, seconds)
    assert before
    falls = before.episodes.lengths[before.episodes.lost()] * rebuilt.contract.control_period
    if not (falls > _USUAL_EPISODE).any():  # shorter episodes then show the same falls
        seconds = min(seconds, _USUAL_EPISODE)
    sizes, far = _against_normaliser(subject)
    candidates = repairs(rebuilt.task, _as_saved(subject.resolved, rebuilt), sizes)
    if before.is_flawless:
        candidates = [repair for repair in candidates if repair.evidence or repair.is_of_family]
    causes: list[Cause] = []
    if candidates:
        before, found = find_causes(trials, candidates, seconds, terminal.progress)
        for repair, after in found:
            (setting, value), *others = repair.changes.items()
            paste = shlex.join(f"eval.task.{key}={for_hydra(each)}" for key, each in repair.changes.items())
            causes.append(
                {
                    "setting": setting,
                    "value": value,
                    "together_with": dict(others),
                    "paste": paste,
                    "evidence": repair.evidence,
                    "before": before.figures(),
                    "after": after.figures(),
                }
            )
    return {
        **subject.about,
        "healthy": before.works and not causes,
        "figures": before.figures(),
        "tried": len(candidates),
        "causes": causes,
        "far_observations": far,
    }


def _as_saved(resolved: RunSpec, rebuilt: RebuiltTask) -> Contract:
    """The run's own contract, without the user's changes or task file."""
    job = dataclasses.replace(resolved.job, task_file="", robot=rebuilt.contract.robot)
    with contextlib.suppress(UsageError):
        rebuilt = rebuild(job, resolved.config, resolved.run) or rebuilt
    return rebuilt.saved.contract


def _against_normaliser(subject: Subject) -> tuple[np.ndarray | None, list[FarObservation]]:
    """Each observation's size in training and here, and those that are far off."""
    from isaac_eval.robustness.diagnosis import ObservationCheck, far_off

    normaliser, evaluator = subject.checkpoint.normaliser, subject.evaluator
    if not normaliser:
        return None, []
    check = ObservationCheck(subject.checkpoint, evaluator.stepper())
    evaluator.play(subject.weights, _ENVS, subject.resolved.job.eval.seed, observers=[check])
    if (seen := check.observations()) is None:
        return None, []
    sizes = np.stack((np.hypot(normaliser.mean, normaliser.std), np.sqrt(np.square(seen).mean(axis=0))))
    return sizes, far_off(seen, normaliser, evaluator.spec.observation_names)


def _show(diagnosis: Diagnosis, task: TaskSpec, terminal: Terminal) -> None:
    line, name, causes = terminal.line, named_with_differences(diagnosis), diagnosis["causes"]
    line("")
    if diagnosis["healthy"]:
        line(f"{name} is healthy: it works in this simulator as it is.", "bold green")
    elif causes:
        line(f"{name} does not work as it should, and this repairs it:", "bold yellow")
        line(f"  {causes[0]['paste']}", "bold green")
        line("Nothing has been changed. To score with that, add it to isaac-eval play once; the run remembers it.")
    else:
        line(
            f"{name} does not work here, and none of {diagnosis['tried']} known mistakes explains that.", "bold yellow"
        )
        line("It may not have learnt its task yet. If it worked in training, compare task.yaml with the training code.")
        line("If you have made the test harder than training was, that may be why: diagnose changes only the wiring.")
    rows = [("as it is", diagnosis["figures"])]
    for cause in causes:
        label = (
            cause["paste"]
            if len(cause["paste"]) < 60
            else " and ".join(f"eval.task.{key}=..." for key in (cause["setting"], *cause["together_with"]))
        )
        rows.append((label + (cause["evidence"] and f" ({cause['evidence']})"), cause["after"]))
    show_figures(terminal, task, rows)
    if diagnosis["far_observations"] and not diagnosis["healthy"]:
        names = ", ".join(entry["name"] for entry in diagnosis["far_observations"][:6])
        line(f"By its normaliser, these observations are furthest from those of training: {names}.", "dim")

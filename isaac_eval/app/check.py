"""`isaac-eval check`: whether a policy meets each requirement of a release, beyond the luck of its episodes."""

from __future__ import annotations

import contextlib
import json
import logging
from pathlib import Path
from typing import Iterator, Mapping, Sequence, TypedDict

from isaac_eval.app.baseline import open_baseline
from isaac_eval.app.export import contract_of
from isaac_eval.app.preflight import preflight_judge, refuse_unrebuilt
from isaac_eval.app.renewal import outdate_reports_above, renew_outputs
from isaac_eval.app.scorer.evaluators import Evaluators
from isaac_eval.app.subject import (
    Subject,
    named_scenarios,
    open_subject,
    refuse_several_runs,
    score_if_needed,
    wiring_of_best,
)
from isaac_eval.deploy.files import judge_file, judge_files_in_run, with_its_network
from isaac_eval.deploy.unitree.folder import NETWORK, holds_our_config
from isaac_eval.errors import UsageError
from isaac_eval.outputs.console import show_standing, show_verdict
from isaac_eval.outputs.export_metadata import our_metadata
from isaac_eval.outputs.survival import named_with_differences, show_judgements
from isaac_eval.progress import doing
from isaac_eval.results.axes import AXES
from isaac_eval.results.checks import begin_check, record_check
from isaac_eval.results.reader import RunResults
from isaac_eval.results.verdict import verdict_on_export
from isaac_eval.robustness.requirements import Requirement, difference, looks
from isaac_eval.robustness.trials import Sample
from isaac_eval.rollout.statistics import Episodes
from isaac_eval.run.resolve import resolve
from isaac_eval.run.words import as_words
from isaac_eval.settings import NOMINAL, STRESS, Job, Scenario
from isaac_eval.store.guard import refuse_unsafe
from isaac_eval.store.trial_records import CheckRecord, Judgement
from isaac_eval.terminal import Terminal
from isaac_eval.trainers.registry import run_folder
from isaac_eval.trees import fingerprint

log = logging.getLogger(__name__)


class Gate(TypedDict):
    """What the user requires of a policy."""

    limits: Mapping[str, object]  # by min.NAME and max.NAME
    baseline: str  # a file or a run
    tolerance: float  # the share of the baseline's return that may be lost
    deploy: str  # a file that must be wired as the run is


def withdraw_pass(job: Job) -> None:
    """Withdraws the run's last pass. Until the check has finished, nothing in the run says "Ship"."""
    out = run_folder(job).out
    if out.check.exists() or out.checks.exists():
        refuse_unsafe(out)
        with contextlib.suppress(OSError):  # the outcome cannot be written either, and that is reported
            begin_check(out)
        renew_outputs(job)


@doing("Checking")
def check(job: Job, gate: Gate, terminal: Terminal) -> CheckRecord:
    """Plays the policy until each requirement is decided, then prints and stores the outcome."""
    scenarios = named_scenarios(job)
    requirements = [Requirement.parse(name, limit, scenarios) for name, limit in gate["limits"].items()]
    if not (requirements or gate["baseline"] or gate["deploy"]):
        raise UsageError(
            "Nothing to check. Give a requirement, such as max.fall_rate=0.05, or baseline=FILE, or deploy=FILE."
        )
    refuse_several_runs(job)
    named_file = [judge_file(resolve(job), gate["deploy"])] if gate["deploy"] else []  # before anything is played
    against_baseline = [NOMINAL, *job.eval.scenarios] if gate["baseline"] else []
    played = {name: scenarios[name] for name in (*(each.scenario for each in requirements), *against_baseline)}
    counts = looks(job.eval.episodes, job.eval.check_episodes)
    if any(each.is_of_preflight for each in requirements):
        refuse_unrebuilt(job)
    score_if_needed(job, terminal)
    with contextlib.ExitStack() as stack:
        evaluators = stack.enter_context(contextlib.closing(Evaluators(scores=False)))
        subject = stack.enter_context(open_subject(job, evaluators))
        _refuse_other_contract(subject)
        wired_as_best = subject.resolved.wiring == wiring_of_best(RunResults.read(subject.resolved.run.out), job)
        caveats = subject.best["caveats"] if subject.best and wired_as_best else []  # they are about that wiring
        for name, scenario in played.items():
            _refuse_idle_scenario(subject, name, scenario)
        baseline = open_baseline(subject, gate["baseline"], evaluators, stack, terminal) if gate["baseline"] else None
        samples = {name: Sample(subject.trials(f"check {name}"), each) for name, each in scenarios.items()}
        judge_preflight = preflight_judge(subject, scenarios, terminal)
        judged = []
        for position, each in enumerate(requirements, 1):
            terminal.progress(f"Checking {each.name} ({position} of {len(requirements)})")
            if each.axis:
                judged.append(_judge_margin(each, subject, samples[each.scenario], counts))
            elif each.is_of_preflight:
                judged.append(judge_preflight(each))
            else:
                judged.append(_judge(each, samples[each.scenario], counts))
        for name in against_baseline:
            assert baseline
            terminal.progress(f"Comparing with the baseline, under {name}")
            # The same weights under the same settings are no regression, however noisy their episodes.
            is_same = (
                baseline.weights.digest == subject.weights.digest
                and baseline.resolved.settings_id == subject.resolved.settings_id
            )
            other = None if is_same else Sample(baseline.trials(f"baseline {name}"), scenarios[name])
            judged.append(_judge_regression(name, samples[name], other, gate["tolerance"], counts))
        terminal.end_progress()
        wrong_files = judge_files_in_run(subject.resolved)
        named_file = [with_its_network(each, gate["deploy"], _names_of_weights(subject)) for each in named_file]
        judged += named_file or wrong_files  # the one that the user names is the one that goes to the robot
        judged += _not_working(subject, samples[NOMINAL].so_far(counts[0]), caveats)
    if caveats:
        judged.append(Requirement("caveats", False, "", NOMINAL, 0).judgement(len(caveats), [len(caveats)] * 2, 0))
    record = _record(subject, played, judged, wired_as_best)
    show_judgements(terminal, named_with_differences(record), judged)
    with subject.writing(subject.resolved.run.out.check) as out:
        record_check(out, record)
    renew_outputs(job)
    outdate_reports_above(job)
    _show_verdict(subject, record, terminal)
    return record


def _names_of_weights(subject: Subject) -> list[str]:
    """The digest of its weights and, if it is an export, that of the weights which it was made from."""
    is_onnx = subject.resolved.run.format.suffix == ".onnx"
    return [subject.weights.digest, our_metadata(subject.checkpoint.content).get("weights", "") if is_onnx else ""]


def _record(
    subject: Subject, played: Mapping[str, Scenario], judged: list[Judgement], wired_as_best: bool
) -> CheckRecord:
    resolved, about, best = subject.resolved, subject.about, subject.best
    # Requirements that were all met with other gains or scales show nothing of the wiring that is exported.
    has_own_wiring = not played or any(not resolved.rewires(scenario.task) for scenario in played.values())
    wiring = resolved.wiring if has_own_wiring else fingerprint({"scenarios of": resolved.wiring})
    own = {name: each.changes() for name, each in played.items() if each not in (STRESS.get(name), Scenario())}
    return {
        **about,
        "differs": [*about["differs"], *as_words({"eval.scenarios": own})],
        "wiring": wiring,
        "wired_as": best["settings_id"] if best and wired_as_best and has_own_wiring else "",
        "passed": all(each["passed"] for each in judged),
        "requirements": judged,
    }


def _show_verdict(subject: Subject, record: CheckRecord, terminal: Terminal) -> None:
    best = RunResults.read(subject.resolved.run.out).best if subject.best else None
    if best and record["wired_as"]:
        show_standing(terminal, best)
    elif best:
        terminal.line("This check played other wiring than the best was scored with, so it is no verdict on that.")
    elif record["wiring"] == subject.resolved.wiring:
        show_verdict(
            terminal, verdict_on_export(subject.resolved.run.out, record["weights"], record["wiring"], None, False)
        )


def _refuse_other_contract(subject: Subject) -> None:
    """Refuses an export that holds another contract than is played.

    A controller follows the contract inside an export, so a check of that file must play the same.
    """
    resolved = subject.resolved
    if not (resolved.rebuilt and resolved.run.format.suffix == ".onnx"):
        return
    if subject.about["checkpoint"] == Path(NETWORK).name and holds_our_config(resolved.run.root):
        return  # its controller follows that file
    held = our_metadata(subject.checkpoint.content)
    played = {key: value for key, value in contract_of(resolved).items() if key != "command_ranges"}
    apart = [key for key, value in played.items() if key in held and held[key] != json.dumps(value)]
    if apart:
        raise UsageError(
            f"{subject.checkpoint.name} was exported with another {' and '.join(apart)} than this check would play. "
            "Give the eval.task.* that it was exported with, or check the run and export it again."
        )


def _refuse_idle_scenario(subject: Subject, name: str, scenario: Scenario) -> None:
    from isaac_eval.robustness.margins import missed_push

    subject.evaluator.check_trial(name, scenario)
    if cause := missed_push(scenario, subject.evaluator):
        raise UsageError(f"The scenario {name} would show nothing: {cause}. Lower eval.scenarios.{name}.push_seconds.")


def _first_decided(judgements: Iterator[Judgement]) -> Judgement:
    """The first judgement that is decided, or else the last."""
    for judgement in judgements:
        if judgement["verdict"] != "undecided":
            break
    return judgement


def _judge(requirement: Requirement, sample: Sample, counts: Sequence[int]) -> Judgement:
    return _first_decided(requirement.judge(sample.of(count), len(counts)) for count in counts)


def _judge_regression(
    scenario: str, own: Sample, other: Sample | None, tolerance: float, counts: Sequence[int]
) -> Judgement:
    def at(count: int) -> Judgement:
        gap, bounds = difference(own.of(count), other.of(count), len(counts)) if other else (0.0, [0.0, 0.0])
        limit = -tolerance * abs(float((other or own).of(count).returns.mean()))
        name = "baseline" if scenario == NOMINAL else f"baseline.{scenario}"
        return Requirement(name, True, "return", scenario, limit).judgement(gap, bounds, count)

    return _first_decided(map(at, counts))


def _judge_margin(requirement: Requirement, subject: Subject, sample: Sample, counts: Sequence[int]) -> Judgement:
    from isaac_eval.robustness.margins import Margins, obstacle

    axis, trials = AXES[requirement.axis], subject.trials(f"check {requirement.name}")
    if cause := obstacle(axis, subject.evaluator, sample.scenario):
        raise UsageError(f"{requirement.name} cannot be measured: {cause}. Leave it out.")
    if axis.is_multiple and requirement.is_minimum:
        log.warning(
            "%s asks for a narrow margin, since a lower multiple is harsher. To require a wide one, write max%s=%g.",
            *(requirement.name, requirement.name[len("min") :], requirement.limit),
        )
    return Margins(trials, [axis], sample.scenario, sample.of).judge(requirement, counts[1:-1])


def _not_working(subject: Subject, nominal: Episodes, caveats: Sequence[str]) -> list[Judgement]:
    """A policy that does not work fails every check, whatever limits it meets."""
    from isaac_eval.robustness.working import why_not_working

    if "not_working" in caveats:  # which fails it already
        return []
    rank_by = subject.best["rank_by"] if subject.best else subject.resolved.job.eval.rank_by
    note = why_not_working(subject.evaluator, nominal, rank_by)
    unmet = Requirement("not_working", False, "", NOMINAL, 0).judgement(1, [1, 1], 0)
    return [{**unmet, "note": note}] if note else []

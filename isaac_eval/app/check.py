"""`isaac-eval check`: whether a policy meets each requirement of a release, beyond the luck of its episodes."""

from __future__ import annotations

import contextlib
import dataclasses
import logging
import os
from pathlib import Path
from typing import TYPE_CHECKING, Iterator, Mapping, Sequence, TypedDict

from isaac_eval.app.score import Evaluators
from isaac_eval.app.subject import About, Subject, open_subject, with_a_best
from isaac_eval.errors import InvalidCheckpoint, UsageError
from isaac_eval.outputs.console import show_caveats
from isaac_eval.outputs.survival import show_judgements
from isaac_eval.scoring.statistics import Episodes
from isaac_eval.scoring.survival.requirements import Requirement, difference, interval_of, looks, values_of
from isaac_eval.settings import NOMINAL, STRESS, Job, Scenario
from isaac_eval.store.axes import AXES
from isaac_eval.store.records import Judgement
from isaac_eval.store.results import RunResults
from isaac_eval.tasks.rebuilt.contract import is_test_key
from isaac_eval.terminal import Terminal, short_path
from isaac_eval.trainers.registry import load_config, run_folder
from isaac_eval.trees import flatten, nest

if TYPE_CHECKING:
    from isaac_eval.scoring.survival.trials import Trials

log = logging.getLogger(__name__)

_MARGIN_CONFIDENCE = 0.98  # at each look, since there may be several


class CheckRecord(About):
    passed: bool
    requirements: list[Judgement]


class Gate(TypedDict):
    limits: Mapping[str, object]  # by min.NAME and max.NAME
    baseline: str  # a file or a run
    tolerance: float  # the share of the baseline's return that may be lost


class _Sample:
    """The episodes of one policy under one scenario, which grow as requirements need more."""

    def __init__(self, trials: Trials, scenario: Scenario, terminal: Terminal) -> None:
        self._trials, self._scenario, self._terminal = trials, scenario, terminal
        self._by_count: dict[int, Episodes] = {}

    def of(self, count: int) -> Episodes:
        if count not in self._by_count:
            played = max(self._by_count, default=0)
            self._terminal.progress(f"Playing episodes {played + 1} to {count}")
            more = self._trials.play([(self._scenario, count - played)])
            self._by_count[count] = Episodes.joined([self._by_count[played], *more] if played else more)
        return self._by_count[count]


def check(job: Job, gate: Gate, terminal: Terminal) -> CheckRecord:
    scenarios = {NOMINAL: Scenario(), **STRESS, **_scored_scenarios(job), **job.eval.scenarios}
    requirements = [Requirement.parse(name, limit, scenarios) for name, limit in gate["limits"].items()]
    if not requirements and not gate["baseline"]:
        raise UsageError("Nothing to check. Give a requirement, such as max.fall_rate=0.05, or baseline=FILE.")
    counts = looks(job.eval.episodes, job.eval.check_episodes)
    with_a_best(job, terminal)
    with contextlib.ExitStack() as stack:
        evaluators = stack.enter_context(contextlib.closing(Evaluators(scores=False)))
        subject = stack.enter_context(open_subject(job, evaluators))
        _refuse_other_task(subject)
        for name in dict.fromkeys([*(each.scenario for each in requirements), *job.eval.scenarios]):
            _refuse_idle_scenario(subject, name, scenarios[name])
        baseline = _baseline(subject, gate["baseline"], evaluators, stack, terminal) if gate["baseline"] else None
        samples = {name: _Sample(subject.trials(f"check {name}"), each, terminal) for name, each in scenarios.items()}
        judged = [
            _judge_margin(each, subject, scenarios[each.scenario], counts, terminal)
            if each.axis
            else _judge(each, samples[each.scenario], counts)
            for each in requirements
        ]
        for name in (NOMINAL, *job.eval.scenarios) if baseline else ():
            assert baseline
            # The same weights under the same settings are no regression, however noisy their episodes.
            is_same = (
                baseline.weights.digest == subject.weights.digest
                and baseline.resolved.settings_id == subject.resolved.settings_id
            )
            other = None if is_same else _Sample(baseline.trials(f"baseline {name}"), scenarios[name], terminal)
            judged.append(_judge_regression(name, samples[name], other, gate["tolerance"], counts))
    terminal.end_progress()
    judged += _caveats(subject)
    record: CheckRecord = {**subject.about, "passed": all(each["passed"] for each in judged), "requirements": judged}
    show_judgements(terminal, record["checkpoint"], judged)
    if subject.best:
        show_caveats(terminal, subject.best)
    subject.write(subject.resolved.run.out.check, record)
    return record


def _scored_scenarios(job: Job) -> dict[str, Scenario]:
    """A name means what it means in the run's report, which may be harsher than that of eval.stress."""
    best = RunResults.read(run_folder(job).out).best
    return {name: Scenario(**changes) for name, changes in best.get("scenarios", {}).items()} if best else {}  # type: ignore[arg-type]


def _refuse_other_task(subject: Subject) -> None:
    """An export carries the task that the best was scored on, so a check must not pass on another by oversight."""
    job, best, scored = subject.resolved.job, subject.best, subject.scored
    if not (best and scored and "rebuilt" in scored) or job.single or job.eval.task or job.task_file:
        return
    if scored["task_digest"] != subject.resolved.measured()["task_digest"]:
        command = RunResults.read(subject.resolved.run.out).play_command(best)
        raise UsageError(
            "The best was scored on another task than this check would play, and an export carries that one. Give the "
            f"same robot=, run_config= and eval.task.* as in: {command}\nOr name a checkpoint, to check it on this one."
        )


def _refuse_idle_scenario(subject: Subject, name: str, scenario: Scenario) -> None:
    from isaac_eval.scoring.survival.margins import missed_push

    subject.evaluator.check_trial(name, scenario)
    if cause := missed_push(scenario, subject.evaluator):
        raise UsageError(f"The scenario {name} would show nothing: {cause}. Lower eval.scenarios.{name}.push_seconds.")


def _judgement(requirement: Requirement, value: float, bounds: list[float], episodes: int) -> Judgement:
    verdict = requirement.verdict(bounds)
    return {
        "name": requirement.name,
        "limit": requirement.limit,
        "value": value,
        "ci95": bounds,
        "episodes": episodes,
        "verdict": verdict,
        "passed": verdict == "passed",
    }


def _first_decided(judgements: Iterator[Judgement]) -> Judgement:
    """Or else the last."""
    for judgement in judgements:
        if judgement["verdict"] != "undecided":
            break
    return judgement


def _judge(requirement: Requirement, sample: _Sample, counts: Sequence[int]) -> Judgement:
    def at(count: int) -> Judgement:
        figure, episodes = requirement.figure, sample.of(count)
        return _judgement(
            requirement, float(values_of(figure, episodes).mean()), interval_of(figure, episodes, len(counts)), count
        )

    return _first_decided(map(at, counts))


def _judge_regression(
    scenario: str, own: _Sample, other: _Sample | None, tolerance: float, counts: Sequence[int]
) -> Judgement:
    def at(count: int) -> Judgement:
        gap, bounds = difference(own.of(count), other.of(count), len(counts)) if other else (0.0, [0.0, 0.0])
        limit = -tolerance * abs(float((other or own).of(count).returns.mean()))
        name = "baseline" if scenario == NOMINAL else f"baseline.{scenario}"
        return _judgement(Requirement(name, True, "return", scenario, limit), gap, bounds, count)

    return _first_decided(map(at, counts))


def _judge_margin(
    requirement: Requirement, subject: Subject, base: Scenario, counts: Sequence[int], terminal: Terminal
) -> Judgement:
    from isaac_eval.scoring.survival.margins import Margins, obstacle

    axis, trials = AXES[requirement.axis], subject.trials(f"check {requirement.name}")
    if cause := obstacle(axis, subject.evaluator, base):
        raise UsageError(f"{requirement.name} cannot be measured: {cause}. Leave it out.")
    if axis.is_multiple and requirement.is_minimum:
        log.warning(
            "%s asks for a narrow margin, since a lower multiple is harsher. To require a wide one, write max%s=%g.",
            *(requirement.name, requirement.name[len("min") :], requirement.limit),
        )
    terminal.progress(f"Measuring the margin of {axis.name}")
    margins = Margins(trials, [axis], base)
    margins.measure()

    def at(count: int) -> Judgement:
        if count and not margins.fails_undisturbed:
            margins.refine(axis.name, count)
        margin = margins.margin(axis.name, _MARGIN_CONFIDENCE)
        judgement = _judgement(
            requirement, margin["value"], margin["interval"], sum(level["episodes"] for level in margin["levels"])
        )
        return {**judgement, "verdict": "failed", "passed": False} if margin["fails_undisturbed"] else judgement

    return _first_decided(map(at, [0, *counts[1:-1]]))


def _caveats(subject: Subject) -> list[Judgement]:
    count = len(subject.best["caveats"]) if subject.best else 0
    return [_judgement(Requirement("caveats", False, "", NOMINAL, 0), count, [count, count], 0)] if count else []


def _wired_as_scored(job: Job) -> Job:
    """A baseline shares the test, such as the ground. A repair of one policy's wiring would break the other."""
    line = RunResults.read(run_folder(job).out).best_line()
    if not (line and "rebuilt" in line["settings"]):
        return job
    wiring = {key: value for key, value in line["settings"]["task_overrides"].items() if not is_test_key(key)}
    test = {key: value for key, value in flatten(job.eval.task).items() if is_test_key(key)}
    return dataclasses.replace(job, eval=dataclasses.replace(job.eval, task=nest({**wiring, **test})))


def _refuse_handicap(baseline: Subject, path: str) -> None:
    """Any policy would pass against a baseline that cannot play as it should."""
    best, scored, now = baseline.best, baseline.scored, baseline.resolved.measured()
    if not (best and scored):
        return
    if "transfer" in best["caveats"]:
        raise UsageError(f"baseline={short_path(path)} is no yardstick. {best['caveat_notes']['transfer']}")
    tests = [each.get("rebuilt", {}).get("test_digest") for each in (scored, now)]
    is_rewired = tests[0] and tests[0] == tests[1] and scored["task_digest"] != now["task_digest"]
    if is_rewired or scored["policy_digest"] != now["policy_digest"]:
        raise UsageError(
            f"baseline={short_path(path)} was scored with {' and '.join(baseline.apart)}, and would act differently "
            "here. Score it again with the run_config= and activation= of this check, or put them in its own config."
        )


def _baseline(
    subject: Subject, path: str, evaluators: Evaluators, stack: contextlib.ExitStack, terminal: Terminal
) -> Subject:
    """In its own run's task if it lies in a run, since that has its own network and gains. Otherwise in this one's."""
    own = subject.resolved
    if not os.path.exists(path):
        raise UsageError(f"baseline={path} does not exist. Give a checkpoint, or a run.")
    robot = own.rebuilt.contract.robot if own.rebuilt else ""
    settings = dataclasses.replace(own.job.eval, out="")
    job = dataclasses.replace(
        own.job, target=os.path.abspath(path), single=os.path.isfile(path), trainer="auto", robot=robot, eval=settings
    )
    has_own_task = not job.single
    with contextlib.suppress(UsageError):
        config = load_config(job)
        has_own_task = has_own_task or bool(config.path and config.path.is_file())
    if has_own_task:
        is_elsewhere = run_folder(job).root != own.run.root
        job = _wired_as_scored(job) if own.rebuilt and is_elsewhere else job
        with_a_best(job, terminal)
        baseline = stack.enter_context(open_subject(job, evaluators))
        if is_elsewhere:
            _refuse_handicap(baseline, path)
        tests = [
            each.get("rebuilt", {}).get("test_digest") or (each["simulator"], each["task_digest"])
            for each in (own.measured(), baseline.resolved.measured())
        ]
        if tests[0] != tests[1]:
            raise UsageError(
                f"baseline={short_path(path)} is from a run with another task, so its return cannot be compared. "
                "Give both the same with eval.task.KEY=VALUE, or copy the file out of its run, to play it in this one."
            )
        return baseline
    try:
        checkpoint = own.run.format.read(Path(path), job.eval.limits)
        return dataclasses.replace(
            subject, checkpoint=checkpoint, weights=subject.evaluator.verify(checkpoint), best=None, scored=None
        )
    except (InvalidCheckpoint, OSError) as error:
        raise UsageError(
            f"Cannot use baseline={short_path(path)}: {error}. Name it in its own run, beside its config."
        ) from None

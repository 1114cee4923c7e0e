"""`isaac-eval preflight`: what a policy does to its motors and feet in scripted manoeuvres, with a log of each."""

from __future__ import annotations

import contextlib
import dataclasses
import functools
import logging
import os
from pathlib import Path
from typing import TYPE_CHECKING, Callable, Mapping, NamedTuple, Sequence

import msgspec

from isaac_eval.app.baseline import open_baseline
from isaac_eval.app.renewal import renew_outputs
from isaac_eval.app.scorer.evaluators import Evaluators
from isaac_eval.app.subject import (
    Subject,
    named_scenarios,
    open_subject,
    refuse_several_runs,
    score_if_needed,
    wiring_of_best,
)
from isaac_eval.deploy.sensors import unmeasured
from isaac_eval.envs.registry import title
from isaac_eval.errors import UsageError, suggest
from isaac_eval.outputs.console import show_caveats
from isaac_eval.outputs.preflight.console import show_preflight
from isaac_eval.outputs.preflight.logs import refuse_foreign_logs, remove_logs, write_logs
from isaac_eval.progress import doing
from isaac_eval.results.reader import RunResults
from isaac_eval.robustness.preflight import outcomes
from isaac_eval.robustness.preflight.requirements import PreflightCheck
from isaac_eval.robustness.preflight.sample import Sample
from isaac_eval.robustness.requirements import Requirement, looks
from isaac_eval.run.resolve import resolve
from isaac_eval.run.words import as_words
from isaac_eval.scene.trajectory import Trajectory
from isaac_eval.settings import NOMINAL, Job, Scenario
from isaac_eval.store.files import FORMAT_VERSION, is_plain_name, write_json
from isaac_eval.store.preflight import Outcomes, PreflightRecord, read_preflight
from isaac_eval.store.trial_records import Judgement
from isaac_eval.tasks.rebuilt.contract import Contract
from isaac_eval.tasks.rebuilt.noise import has_saved_noise, noise_in_words, played_noise, plays_saved_noise
from isaac_eval.terminal import Terminal, short_path
from isaac_eval.trees import Tree, fingerprint, merge

if TYPE_CHECKING:
    from isaac_eval.robustness.preflight.bench import Bench

log = logging.getLogger(__name__)


class _Round(NamedTuple):
    """One policy's episodes, and their figures."""

    episodes: dict[str, list[Trajectory]]  # by manoeuvre
    samples: list[Sample]
    outcomes: Outcomes


def chosen_scenario(named: str, given: Mapping[str, object]) -> str:
    """The scenario to lay over the manoeuvres: the one that is named, or else the only one that is defined.

    `given` are the command's own `eval.` settings. A scenario that the run merely remembers has to be named.
    """
    defined = given.get("scenarios")
    names = [name for name, changes in defined.items() if changes] if isinstance(defined, Mapping) else []
    if named or not (given.get("stress") or len(names) > 1):
        return named or next(iter(names), NOMINAL)
    raise UsageError(
        "A preflight plays one scenario, and this command gives several. Choose one with scenario=NAME, or none with "
        "scenario=nominal."
    )


def refuse_unrebuilt(job: Job) -> None:
    """Refuses a run whose task is not rebuilt, before any time is spent on scoring it."""
    refuse_several_runs(job)
    resolved = resolve(job)
    if not resolved.rebuilt:
        where = "its project's own code (source=)" if resolved.project else title(resolved.simulator)
        raise UsageError(
            f"A preflight needs a task that is rebuilt on a robot's model, and {resolved.task_name or 'this one'} "
            f"plays in {where}, whose commands and motors it cannot reach. Play it with robot=FILE instead. If the "
            "run does not describe its task, add task_file=FILE, as docs/task-file.md shows."
        )


def _open_bench(subject: Subject, name: str, scenario: Scenario) -> Bench:
    """The subject, ready for its manoeuvres under this scenario."""
    from isaac_eval.robustness.preflight.bench import Bench

    return Bench(subject.resolved, subject.checkpoint, name, scenario)


def preflight_judge(
    subject: Subject, scenarios: Mapping[str, Scenario], terminal: Terminal
) -> Callable[[Requirement], Judgement]:
    """What judges a check's requirements on preflight/FIGURE. Those under one scenario share their episodes."""

    @functools.lru_cache(maxsize=None)
    def under(name: str) -> PreflightCheck:
        bench, trials = _open_bench(subject, name, scenarios[name]), subject.trials(f"check preflight {name}")
        most = subject.resolved.job.eval.check_episodes // bench.episodes(bench.manoeuvres[0])
        return PreflightCheck(bench, trials.fresh_seed, looks(2, most) if most > 1 else [1], terminal.progress)

    return lambda requirement: under(requirement.scenario).judge(requirement)


@doing("Running the preflight")
def preflight(job: Job, scenario_name: str, baseline_path: str, terminal: Terminal) -> Tree:
    """Plays, prints and stores the manoeuvres. Returns the record less its plots, and the paths of its `files`."""
    scenarios = named_scenarios(job)
    if scenario_name not in scenarios:
        raise UsageError(
            f"There is no scenario {scenario_name}. {suggest(scenario_name, scenarios)} "
            f"eval.scenarios.{scenario_name}.KEY=VALUE defines one."
        )
    scenario = scenarios[scenario_name]
    refuse_unrebuilt(job)
    score_if_needed(job, terminal)
    with contextlib.ExitStack() as stack:
        evaluators = stack.enter_context(contextlib.closing(Evaluators(scores=False)))
        subject = stack.enter_context(open_subject(job, evaluators))
        bench, seed = _open_bench(subject, scenario_name, scenario), subject.trials("preflight").fresh_seed()
        refuse_foreign_logs(subject.resolved.run.out.logs, [each.name for each in bench.manoeuvres])
        other = None
        if baseline_path:
            baseline = open_baseline(subject, baseline_path, evaluators, stack, terminal)
            alike = _with_noise_of(bench.contract, baseline, scenario)
            other = _play(baseline, _open_bench(baseline, scenario_name, alike), seed, terminal).outcomes
            other["checkpoint"] = short_path(os.path.abspath(baseline_path))  # its own name may be the subject's too
        own = _play(subject, bench, seed, terminal)
    record = _record(subject, bench, own, scenario_name, scenario, other)
    show_preflight(terminal, record)
    if subject.best:
        show_caveats(terminal, subject.best)
    files = _store(subject, record, own.episodes)
    renew_outputs(job)
    figures = {key: value for key, value in record.items() if key != "plots"}
    return {"version": FORMAT_VERSION, **figures, "files": list(map(str, files))}


def _play(subject: Subject, bench: Bench, seed: int, terminal: Terminal) -> _Round:
    name, shown = subject.about["checkpoint"], -1

    def progress(share: float) -> None:
        nonlocal shown
        if int(20 * share) > shown:
            shown = int(20 * share)
            terminal.progress(f"Playing the manoeuvres of {name}: {share:.0%}")

    episodes = bench.play(bench.manoeuvres, seed, progress)
    terminal.end_progress()
    samples = {each.name: Sample(each, bench.limits) for each in bench.manoeuvres}
    for manoeuvre, sample in samples.items():
        sample.add(episodes[manoeuvre])
    figures: Outcomes = {
        "checkpoint": name,
        "weights": subject.weights.digest,
        "manoeuvres": {manoeuvre: outcomes.played(each, episodes[manoeuvre]) for manoeuvre, each in samples.items()},
        "worst": outcomes.worst(list(samples.values())),
    }
    return _Round(episodes, list(samples.values()), figures)


def _with_noise_of(own: Contract, baseline: Subject, scenario: Scenario) -> Scenario:
    """The scenario for a baseline, which gets the same noise on what both observe. Less would flatter it."""
    assert baseline.resolved.rebuilt
    played, noise = played_noise(own, True), {}
    for term in baseline.resolved.rebuilt.contract.observations:
        alike = [each.name for each in own.observations if each.term == term.term]
        if alike:
            noise[term.name] = msgspec.structs.asdict(played[term.name if term.name in alike else alike[0]])
    return dataclasses.replace(scenario, task=merge(scenario.task, {"saved_noise": noise}))


def _record(
    subject: Subject, bench: Bench, own: _Round, name: str, scenario: Scenario, baseline: Outcomes | None
) -> PreflightRecord:
    resolved, about, best, contract = subject.resolved, subject.about, subject.best, bench.contract
    wiring = fingerprint({"scenarios of": resolved.wiring}) if resolved.rewires(scenario.task) else resolved.wiring
    is_wired_as_best = wiring == wiring_of_best(RunResults.read(resolved.run.out), resolved.job)
    noise = {
        term: noise_in_words(each, contract.observation_bias.get(term, 0.0))
        for term, each in played_noise(contract, True).items()
    }
    plots = {each.name: each.plot(own.episodes[each.name]) for each in bench.manoeuvres}
    laid_over = as_words({"eval.scenarios": {name: scenario.changes()}}) if scenario.changes() else []
    return {
        "checkpoint": about["checkpoint"],
        "epoch": about["epoch"],
        "weights": about["weights"],
        "settings_id": about["settings_id"],
        "differs": [*about["differs"], *laid_over],
        "wiring": wiring,
        "wired_as": best["settings_id"] if best and is_wired_as_best else "",
        "scenario": name,
        "noise": {term: words for term, words in noise.items() if words},
        "unmeasured": unmeasured(contract),
        "notes": [*_noise_notes(contract), *bench.notes],
        "assumptions": resolved.assumptions(),
        "worst": own.outcomes["worst"],
        "manoeuvres": own.outcomes["manoeuvres"],
        "motors": {joint: limits.motor for joint, limits in bench.limits.items()},
        "baseline": baseline,
        "labels": outcomes.labels(own.samples),
        "plots": {manoeuvre: plot for manoeuvre, plot in plots.items() if plot["curves"]},
    }


def _noise_notes(contract: Contract) -> list[str]:
    """Sentences on the noise of training that is not played, though it would be by default."""
    if not plays_saved_noise(contract, True):
        return []
    remedy = "eval.task.observations.NAME.noise= sets some."
    unknown = [name for name, noise in contract.saved_noise.items() if not noise]
    if unknown:
        return [
            f"Training's noise on {', '.join(unknown)} is of a kind that is not known here, and is left out. {remedy}"
        ]
    if has_saved_noise(contract) or contract.observation_noise:
        return []
    return [f"The run saved no sensor noise, so a real robot may chatter more. {remedy}"]


@doing("Writing the logs")
def _store(subject: Subject, record: PreflightRecord, episodes: Mapping[str, Sequence[Trajectory]]) -> list[Path]:
    """Earlier logs go first, so that whatever stops this leaves none beside a record of another policy."""
    about = {"checkpoint": record["checkpoint"], "weights": record["weights"], "wiring": record["wiring"]}
    about["differs"] = " ".join(record["differs"])
    with subject.writing(subject.resolved.run.out.preflight) as out:
        earlier = read_preflight(out)
        remove_logs(out.logs, filter(is_plain_name, [*episodes, *(earlier["manoeuvres"] if earlier else ())]))
        write_json(out.preflight, record, durable=False)
        logs = [path for name, played in episodes.items() for path in write_logs(out.logs, name, played, about)]
    log.info("Wrote each manoeuvre's log to %s, as CSV and MCAP.", short_path(out.logs))
    return [out.preflight, *logs]

"""Judges a check's requirements on preflight/FIGURE, which hold the worst over manoeuvres, joints and feet."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Callable, NamedTuple, Sequence

from isaac_eval.errors import UsageError, suggest
from isaac_eval.robustness.loss_curves import LOSS
from isaac_eval.robustness.preflight.figures import OF_FEET, OF_JOINTS, OF_PARTS
from isaac_eval.robustness.preflight.sample import ERROR, FALLS, Estimate, Sample, highest, lowest
from isaac_eval.robustness.requirements import PREFLIGHT, Requirement
from isaac_eval.store.trial_records import Judgement

if TYPE_CHECKING:
    from isaac_eval.robustness.preflight.bench import Bench


class _Asked(NamedTuple):
    """What a requirement is about."""

    samples: list[Sample]
    figure: str
    part: str  # empty for every joint or foot


class PreflightCheck:
    """The manoeuvres of one policy under one scenario, which are played further as requirements need it."""

    def __init__(
        self, bench: Bench, fresh_seed: Callable[[], int], rounds: Sequence[int], progress: Callable[[str], None]
    ) -> None:
        """A figure is judged after each of so many `rounds`."""
        self._bench, self._fresh_seed, self._rounds, self._progress = bench, fresh_seed, rounds, progress
        self._samples = {each.name: Sample(each, bench.limits) for each in bench.manoeuvres}

    def judge(self, requirement: Requirement) -> Judgement:
        """Plays on only those manoeuvres that leave it undecided."""
        asked = self._parse(requirement)
        undecided = asked.samples
        for rounds in self._rounds:
            self._play_up_to(undecided, rounds)
            judgement = self._judgement(requirement, asked)
            if judgement["verdict"] != "undecided":
                break
            alone = ((each, self._judgement(requirement, asked._replace(samples=[each]))) for each in undecided)
            undecided = [sample for sample, own in alone if own["verdict"] == "undecided"]
        return judgement

    def _play_up_to(self, samples: Sequence[Sample], rounds: int) -> None:
        bench = self._bench
        while owed := [each for each in samples if each.episodes < rounds * bench.episodes(each.manoeuvre)]:
            self._progress(f"Playing the manoeuvres {', '.join(each.manoeuvre.name for each in owed)}")
            for name, episodes in bench.play([each.manoeuvre for each in owed], self._fresh_seed()).items():
                self._samples[name].add(episodes)

    def _parse(self, requirement: Requirement) -> _Asked:
        """preflight/FIGURE, with a manoeuvre, a joint or a foot before the figure to narrow it down."""
        *places, figure = requirement.figure[len(PREFLIGHT) :].split("/")
        samples = list(self._samples.values())
        if places and places[0] in self._samples:
            samples = [self._samples[places.pop(0)]]
        own = {sample: [metric.name for metric in sample.manoeuvre.metrics] for sample in samples}
        known = list(dict.fromkeys([FALLS.name, *OF_PARTS, *(name for names in own.values() for name in names)]))
        if figure not in known:
            raise UsageError(f"{requirement.name}: preflight has no figure {figure} there. {suggest(figure, known)}")
        part = "/".join(places)
        parts = list(self._bench.limits) if figure in OF_JOINTS else self._bench.feet if figure in OF_FEET else []
        if part and part not in parts:
            remedy = suggest(places[-1], [*self._samples, *parts])
            raise UsageError(f"{requirement.name}: {part} is no manoeuvre, joint or foot with a {figure}. {remedy}")
        is_everywhere = figure == FALLS.name or figure in OF_PARTS
        return _Asked([sample for sample in samples if is_everywhere or figure in own[sample]], figure, part)

    def _judgement(self, requirement: Requirement, asked: _Asked) -> Judgement:
        figure, estimates, notes = asked.figure, [], []
        for sample in asked.samples:
            parts = [asked.part] if asked.part or figure not in OF_PARTS else sample.comparable_parts(figure)
            found = [sample.estimate(figure, part, ERROR / len(self._rounds)) for part in parts]
            if figure in OF_PARTS and not any(found):
                raise UsageError(f"{requirement.name} cannot be measured: {_why_unmeasurable(figure)}. Leave it out.")
            estimates += [each for each in found if each and all(map(math.isfinite, each))]
            notes.append(_doubt(sample, figure, found))
        worst = (lowest if requirement.is_minimum else highest)(estimates or [Estimate(0.0, 0.0, 0.0)])
        episodes = sum(sample.episodes for sample in asked.samples) if estimates else 0
        judgement = requirement.judgement(worst.value, [worst.low, worst.high], episodes)
        if note := next(filter(None, notes), ""):
            return {**judgement, "verdict": "failed", "passed": False, "note": note}
        return judgement


def _why_unmeasurable(figure: str) -> str:
    if figure in OF_FEET:
        return "this robot stands on no feet"
    if figure.endswith("_share"):
        return "neither the task nor the robot's file gives that limit"
    return "no joint is given a position"


def _doubt(sample: Sample, figure: str, estimates: Sequence[Estimate | None]) -> str:
    """A sentence if these episodes cannot vouch for the figure, whatever its value."""
    name = sample.manoeuvre.name
    if figure != FALLS.name and sample.falls > LOSS * sample.episodes:
        return f"It falls in {sample.falls} of {sample.episodes} episodes of {name}, so they do not show its {figure}."
    if not all(each and all(map(math.isfinite, each)) for each in estimates):
        return f"Its {figure} is not known, since it never came to that in some episodes of {name}."
    return ""

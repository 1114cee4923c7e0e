"""What a reader should know of a run besides its scores: warnings, and how scoring differed from training."""

from __future__ import annotations

from collections import Counter
from typing import Iterator, NamedTuple

import numpy as np

from isaac_eval.envs.registry import title
from isaac_eval.errors import first_few
from isaac_eval.outputs.differences import scenario_apart, settings_apart
from isaac_eval.outputs.report.runs import ScoredRun
from isaac_eval.robustness.diagnosis import COLLAPSE, collapses
from isaac_eval.settings import NOMINAL
from isaac_eval.store.records import Measurement, ScoreLine, is_first_score
from isaac_eval.terminal import number
from isaac_eval.trees import fingerprint, flatten, lookup

# Any other kind of warning is serious, so that a new kind is shown without being listed here. Version 0.1 stored the
# first two, with intervals that did not allow for rare falls.
_MINOR = ("few_falls", "few_survivors", "no_interval", "skipped")


class Notice(NamedTuple):
    """A warning below the verdict."""

    where: str
    text: str
    serious: bool


def notices(run: ScoredRun) -> list[Notice]:
    """The run's warnings, one for each kind. Cautions about an interval count only where they touch the verdict."""
    by_kind: dict[str, list[tuple[ScoreLine, str]]] = {}
    for result in sorted(filter(is_first_score, run.results), key=lambda result: (result["frame"], result["epoch"])):
        for kind, text in result["warnings"].items():
            # A line can tell only of the collapses that were known when it was written.
            if kind not in (*_MINOR, COLLAPSE):
                by_kind.setdefault(kind, []).append((result, text))
    for result, text in () if run.prefers_low_returns else collapses(run.scores()):
        by_kind.setdefault(COLLAPSE, []).append((result, text))

    found = []
    for cases in by_kind.values():
        epochs = list(dict.fromkeys(result["epoch"] for result, _ in cases))
        shown, text = max(cases, key=lambda case: (case[0]["scenario"] == NOMINAL, case[0]["frame"], case[0]["epoch"]))
        under = "" if shown["scenario"] == NOMINAL else f", under {shown['scenario']}"
        others = [epoch for epoch in epochs if epoch != shown["epoch"]]
        also = f" Also at epoch {first_few(others)}." if others else ""
        found.append(Notice(f"Epoch {shown['epoch']}{under}", text + also, True))
    found += [
        Notice("The best", text, kind not in _MINOR)
        for kind, text in run.winner["warnings"].items()
        if kind not in by_kind and kind != COLLAPSE
    ]
    newest = run.newest
    trained, interval = training_reward(run, newest), newest["return"]["ci95"]
    if trained and interval and interval[1] < trained - abs(trained) / 2 and "transfer" not in run.best["caveats"]:
        text = (
            f"It scores {number(newest['return']['mean'])}, where training logged {number(trained)}. "
            "See whether the simulator, the task or the way of choosing actions differs from training."
        )
        found.insert(0, Notice(f"Epoch {newest['epoch']}", text, True))
    scored = {result["checkpoint"] for result in run.scores()}
    missed = [line for line in run.results if line["status"] != "ok"]
    for status in ("rejected", "skipped"):
        misses = {line["checkpoint"]: line["reason"] for line in missed if line["status"] == status}
        files = [f"{name} ({reason})" for name, reason in misses.items() if name not in scored]
        if files:
            found.append(Notice(status.capitalize(), first_few(files) + ".", status not in _MINOR))
    apart = [f"{count} with {how}" for how, count in _scored_otherwise(run).items()]
    if apart:
        text = f"Scores that were measured under other settings: {'; '.join(apart)}. The CSV has them."
        found.append(Notice("Left out", text, False))
    return found


def _scored_otherwise(run: ScoredRun) -> Counter[str]:
    """Counts the first scores that the page leaves out, by how they were measured."""
    counts: Counter[str] = Counter()
    for score in filter(is_first_score, run.all_results):
        if not run.conditions.include(score):
            name, changes = score["scenario"], score["scenario_settings"]
            apart = settings_apart(score["settings"], run.winner["settings"])
            if run.conditions.scenarios.get(name, changes) != changes:
                apart.append(scenario_apart(name, changes))
            is_replaced = score.get("rescored", 0) != run.conditions.rescored
            alike = "the same settings, " + ("before eval.rescore=True" if is_replaced else "given another way")
            counts[" and ".join(apart) or alike] += 1
    return counts


def differences(run: ScoredRun) -> Iterator[tuple[str, object, object]]:
    """Each setting that differs, with its value in training and in scoring."""
    settings, config = run.winner["settings"], run.config
    if config and config.simulator not in ("", settings["simulator"]):
        yield "simulator", title(config.simulator), title(settings["simulator"])
    if settings["deterministic"]:
        yield "actions", "sampled", "mean"
    for key, value in flatten(settings["task_overrides"]).items():
        trained = lookup(config.task, key, "the task's default") if config else "unknown"
        trained = "the run's own" if "rebuilt" in settings else trained
        if trained != value:
            yield f"task.{key}", trained, value
    if config and fingerprint(config.policy_settings()) != settings["policy_digest"]:
        yield "the network's settings", "as the run saved them", "changed, or from another run_config"
    if settings["sigma"] is not None:
        yield "sigma", "learned", settings["sigma"]
    if settings["max_steps"]:
        yield "eval.max_steps", "no cap", settings["max_steps"]
    for name in ("num_envs", "device"):
        trained = getattr(config.training, name) if config else None
        if trained is not None and trained != settings.get(name):
            yield name, trained, settings.get(name)


def training_reward(run: ScoredRun, result: Measurement) -> float | None:
    """The reward that the trainer logged when it saved that checkpoint, if its curve reaches there."""
    steps, rewards = run.training.T
    step = run.step(result)
    # The trainer logs an epoch under the frame at its start, and the curve's points are averages.
    if not len(steps) or not steps[0] <= step <= steps[-1] + 2 * np.diff(steps, prepend=steps[0]).max():
        return None
    return float(np.interp(step, steps, rewards))


def by_action_mode(run: ScoredRun) -> dict[str, Measurement | None]:
    """The best's lines with `mean` and with `sampled` actions, all else being equal."""
    nominal = run.of_best(NOMINAL)
    if not run.winner["settings"]["deterministic"]:
        return {"mean": None, "sampled": nominal}
    lines = filter(None, map(run.of_best, run.scenarios))
    return {
        "mean": nominal,
        "sampled": next((line for line in lines if line["scenario_settings"] == {"sampled": True}), None),
    }

"""Whether a policy works at all: its episodes do not diverge, and it does its task better than one that does nothing.

These rules give the caveat `not_working`. The race, the margins and `check` go by the same ones.
"""

from __future__ import annotations

import math
from typing import Mapping, TypeVar

import numpy as np

from isaac_eval.store.records import BAD_ACTION_RATE, Idle, Means
from isaac_eval.task_spec import TaskSpec
from isaac_eval.terminal import number

Share = TypeVar("Share", float, np.ndarray)

_STRAY_DIVERGENCE = 0.01  # of episodes. Less is a rare fault of the simulator, and counts only as falls.
_LEAST_GAIN = 0.25  # of the way from the quality of doing nothing to a perfect one
_LITTLE_TO_DO = 0.8  # an idle quality so high that a good policy's own sway costs it much of that way
_SLIGHT_GAIN = 0.1  # which is asked of it then
_NOTHING_TO_DO = 0.95  # and so high that a good policy cannot be told from an idle one
_CLEAR_LEAD = 3.0  # standard errors


def why_not_working(played: Means, task: TaskSpec, idle: Idle | None, rank_by: str = "return") -> str:
    """The caveat's note for these nominal episodes, or "". `idle` is what doing nothing earned, if that is known."""
    metrics = played["metrics"]
    if diverges(metrics):
        return _divergence(metrics)
    note = _low_quality(metrics, task, idle) if task.quality in metrics else _no_gain(played, idle, rank_by)
    if note and metrics.get("capped_rate"):
        return f"{note} Its episodes were capped by eval.max_steps, and may be too short to tell."
    return note


def is_shown_to_work(played: Means, task: TaskSpec, idle: Idle | None) -> bool:
    """Whether these episodes are whole, and better than nothing even if what that earns is not known."""
    metrics = played["metrics"]
    can_tell = idle or task.idle_quality in metrics or metrics.get(task.quality, 0.0) >= least_quality(_LITTLE_TO_DO)
    return bool(can_tell) and not metrics.get("capped_rate") and not why_not_working(played, task, idle)


def diverges(metrics: Mapping[str, float]) -> bool:
    """Whether the episodes with these means diverged more often than a simulator's rare fault would explain."""
    return bool(metrics.get(BAD_ACTION_RATE)) or metrics.get("diverged_rate", 0.0) >= _STRAY_DIVERGENCE


def least_quality(idle_quality: Share) -> Share:
    """The quality below which a policy hardly does its task, given that of doing nothing."""
    return idle_quality + _LEAST_GAIN * (1 - idle_quality)


def _divergence(metrics: Mapping[str, float]) -> str:
    diverged, bad_actions = metrics["diverged_rate"], metrics.get(BAD_ACTION_RATE)
    if bad_actions:
        return (
            f"The policy gives actions that are not finite in {percent(bad_actions)} of its episodes. "
            "Look for huge weights in the checkpoint, or a variance of zero or less in its normaliser."
        )
    if bad_actions is None:  # an earlier release did not look at the actions
        return (
            f"{percent(diverged)} of its episodes diverge: its actions are not finite, or the physics blows up. "
            "Score it with eval.rescore=True to learn which."
        )
    return (
        f"The physics diverges in {percent(diverged)} of its episodes, although its actions are finite. "
        "Check the model's masses, inertias and gains, or take a shorter physics step."
    )


def _low_quality(metrics: Mapping[str, float], task: TaskSpec, idle: Idle | None) -> str:
    quality, described = metrics[task.quality], task.metric(task.quality)
    idle_quality = metrics.get(task.idle_quality, idle["means"].get(task.quality) if idle else None)
    if idle_quality is None or idle_quality >= _NOTHING_TO_DO:
        least = least_quality(0.0)
    elif idle_quality >= _LITTLE_TO_DO:
        least = idle_quality + _SLIGHT_GAIN * (1 - idle_quality)
    else:
        least = least_quality(idle_quality)
    if quality >= least:
        return ""
    against = "" if idle_quality is None else f", where doing nothing earns {idle_quality:.2f}"
    return (
        "The policy does its task little or no better than one that does nothing: "
        f"its {described.label if described else task.quality} is {quality:.2f}{against}."
    )


def _no_gain(played: Means, idle: Idle | None, rank_by: str) -> str:
    """A lead in the return will do, or in the success rate, or in whatever the user ranks by."""
    if not idle:
        return ""
    means, idle_means = means_of(played), idle["means"]
    signs = {"return": 1, "success_rate": 1, rank_by.lstrip("-"): -1 if rank_by.startswith("-") else 1}
    if means["return"] == idle_means["return"] == 0:  # a task may pay nothing at all, as some that imitate a motion
        signs.setdefault("length", 1)
    # A policy that did nothing would have the idle one's spread, whatever its own sample shows.
    luck = _CLEAR_LEAD * math.sqrt(1 / played["episodes"] + 1 / idle["episodes"])
    for name in signs.keys() & means.keys() & idle_means.keys():
        if signs[name] * (means[name] - idle_means[name]) > luck * idle["stds"].get(name, 0.0):
            return ""
    return (
        "The policy does its task no better than one that does nothing: "
        f"its return is {number(means['return'])}, where doing nothing earns {number(idle_means['return'])}."
    )


def means_of(played: Means) -> dict[str, float]:
    """The mean of each figure, by its name."""
    return {"return": played["return"]["mean"], "length": played["length"]["mean"], **played["metrics"]}


def percent(share: float) -> str:
    """A share in words. One that is not zero never reads as 0%."""
    return "under 1%" if 0 < share < 0.01 else f"{share:.0%}"


def falls_in_words(metrics: Mapping[str, float]) -> str:
    """The fall rate, with what else a reader must know of it, as in "3%" or "0% before the cap"."""
    text = percent(metrics["fall_rate"])
    if metrics.get("capped_rate"):
        text += " before the cap"
    if metrics.get("diverged_rate"):
        text += f" ({percent(metrics['diverged_rate'])} diverged)"
    return text

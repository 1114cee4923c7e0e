"""The figure that checkpoints are ranked by."""

from __future__ import annotations

from typing import Callable, Literal, NamedTuple

from isaac_eval.errors import UsageError, suggest
from isaac_eval.results.axes import PREFIX, axis_named
from isaac_eval.rollout.statistics import RATES
from isaac_eval.store.records import Statistics
from isaac_eval.task_spec import TaskSpec

_FIGURES: tuple[Literal["mean", "std", "min", "max"], ...] = ("mean", "std", "min", "max")
_ROUNDING = 1e-5  # of a return that is summed in float32


class RankBy(NamedTuple):
    """eval.rank_by, parsed."""

    name: str  # return, worst, length or a metric
    sign: int  # -1 prefers the lowest

    @classmethod
    def parse(cls, text: str) -> RankBy:
        return cls(text[1:], -1) if text.startswith("-") else cls(text, 1)

    def __str__(self) -> str:
        return self.name if self.sign > 0 else f"-{self.name}"

    @property
    def is_worst(self) -> bool:
        """Whether the lowest return over all scenarios ranks."""
        return self == ("worst", 1)

    @property
    def axis(self) -> str:
        """That of margin/AXIS, or empty. The return then finds the leading checkpoints, and the margin chooses."""
        return self.name[len(PREFIX) :] if self.name.startswith(PREFIX) else ""

    def measure(self, line: Statistics) -> tuple[float, float] | None:
        """The mean and the standard deviation of the ranked figure, without the sign."""
        if self.name in ("return", "worst", "length") or self.axis:
            spread = line["length"] if self.name == "length" else line["return"]
            return spread["mean"], spread["std"]
        if self.name in line["metrics"]:
            return line["metrics"][self.name], line["metrics_std"][self.name]
        return None  # and not 0, which would beat every real value of a penalty


def check_rank_by(rank_by: str, task: Callable[[], TaskSpec]) -> None:
    """Refuses a figure that the task does not report. Which reward terms it has shows only in its first score.

    `task` is called only for a name that is none of every score's own.
    """
    known, parsed = ["return", "length", *RATES, "success_rate"], RankBy.parse(rank_by)
    if parsed.axis and parsed.sign > 0:
        axis_named(parsed.axis, f"eval.rank_by={rank_by}")
        return
    if parsed.is_worst or parsed.name in known or parsed.name.startswith("reward/"):
        return
    own = [metric.name for metric in task().metrics]
    if parsed.name not in own:
        offer = suggest(parsed.name, [*known, *own, "worst", "reward/TERM", "margin/AXIS"])
        raise UsageError(f"eval.rank_by={rank_by} names nothing that a score has. {offer}")


class ConstantReward:
    """Notices a task that pays the same at every step, as AMP's do. Its return only repeats the episode's length."""

    def __init__(self) -> None:
        self._per_step: float | None = None
        self._holds = True
        self._is_shown = False  # one checkpoint with episodes of one length could earn evenly by chance

    @property
    def value(self) -> float | None:
        """The reward of every step, or None. None also for a penalty, where a short episode is a good one."""
        return self._per_step if self._holds and self._is_shown else None

    def add(self, score: Statistics) -> None:
        """A nominal first score."""
        if not self._holds:
            return
        returns, lengths = score["return"], score["length"]
        self._is_shown = self._per_step is not None or lengths["std"] > 0
        if self._per_step is None:
            self._per_step = returns["mean"] / (lengths["mean"] or 1)
        pairs = [(returns[key], self._per_step * lengths[key]) for key in _FIGURES]
        slack = _ROUNDING * abs(returns["max"])
        self._holds = self._per_step >= 0 and all(abs(found - expected) <= slack for found, expected in pairs)

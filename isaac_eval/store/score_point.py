"""The little of a score that stays in memory."""

from __future__ import annotations

import sys
from typing import NamedTuple

from isaac_eval.store.best_record import Reported
from isaac_eval.store.records import Measurement
from isaac_eval.store.working import falls_in_words


class ScorePoint(NamedTuple):
    """A score's checkpoint and main figures. Points sort in the order of training."""

    frame: int
    epoch: int
    checkpoint: str
    weights: str
    written: float
    device: str
    mean: float
    low: float  # the 95% interval; the mean itself where there is none
    high: float
    episodes: int = 0
    length: float = 0.0
    fall_rate: float = 0.0  # episodes that diverged count as falls
    diverged_rate: float = 0.0
    capped_rate: float = 0.0

    @classmethod
    def of(cls, line: Measurement) -> ScorePoint:
        name, weights, device = map(sys.intern, (line["checkpoint"], line["weights"], line["settings"]["device"]))
        point = cls(int(line["frame"]), int(line["epoch"]), name, weights, float(line["written"]), device, 0, 0, 0)
        return point.with_figures_of(line)

    def with_figures_of(self, line: Reported) -> ScorePoint:
        mean = float(line["return"]["mean"])
        low, high = map(float, line["return"]["ci95"] or (mean, mean))
        metrics = line["metrics"]
        rates = map(float, (metrics["fall_rate"], metrics.get("diverged_rate", 0), metrics.get("capped_rate", 0)))
        return ScorePoint(*self[:6], mean, low, high, int(line["episodes"]), float(line["length"]["mean"]), *rates)

    @property
    def falls(self) -> str:
        """The fall rate in words."""
        rates = {"fall_rate": self.fall_rate, "diverged_rate": self.diverged_rate, "capped_rate": self.capped_rate}
        return falls_in_words(rates)

"""How often the 95% interval of a score covers the true mean: python -m tools.simulate_intervals"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from isaac_eval.rollout.statistics import describe
from tools.simulate_race import FULL, returns_and_falls, true_mean

FALL_RATES = (0, 0.01, 0.02, 0.05, 0.2, 0.5, 0.8, 0.98)


class Coverage(NamedTuple):
    share: float
    width: float


def coverage(fall_rate: float, trials: int, episodes: int = 64, at_once: bool = False, plain: bool = False) -> Coverage:
    """`at_once`: a fall earns nothing. `plain`: the t-interval alone."""
    returns, fell = returns_and_falls(np.random.default_rng(0), fall_rate, (trials, episodes))
    returns, truth = (returns * ~fell, FULL * (1 - fall_rate)) if at_once else (returns, true_mean(fall_rate))
    low, high = np.array([describe(one, None if plain else falls)["ci95"] for one, falls in zip(returns, fell)]).T
    return Coverage(float(np.mean((low <= truth) & (truth <= high))), float(np.mean(high - low)))


def main(trials: int = 10_000) -> None:
    print("| Falls | Covers | A t-interval | Width | A t-interval's | With 256 episodes | If falls earn nothing |")
    print("|---" * 7 + "|")
    for rate in FALL_RATES:
        ours, plain = coverage(rate, trials), coverage(rate, trials, plain=True)
        many, at_once = coverage(rate, trials, 256), coverage(rate, trials, at_once=True)
        print(
            f"| {rate:.0%} | {ours.share:.1%} | {plain.share:.1%} | {ours.width:.0f} | {plain.width:.0f} "
            f"| {many.share:.1%} | {at_once.share:.1%} |"
        )


if __name__ == "__main__":
    main()

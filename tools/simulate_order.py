"""Counts the scores that a finished run needs until its leader is as good as its best, on simulated curves.

python -m tools.simulate_order [trials]
"""

from __future__ import annotations

import argparse
from typing import Callable, Iterable, Iterator, Sequence

import numpy as np

from isaac_eval.scoring.first_scores.order import BacklogOrder
from isaac_eval.settings import EvalSettings
from isaac_eval.store.watching.watcher import ReadyFile

CHECKPOINTS = 200
Shape = Callable[[np.ndarray, float], np.ndarray]  # true means along a run from 0 to 1, given the place of its peak


def _hill(along: np.ndarray, peak: float, width: float) -> np.ndarray:
    return np.exp(-0.5 * ((along - peak) / width) ** 2)


SHAPES: dict[str, Shape] = {
    "a round peak": lambda along, peak: _hill(along, peak, 0.15),
    "a sharp peak": lambda along, peak: 1 - np.abs(along - peak),
    "a narrow peak beside a lower one": lambda along, peak: np.maximum(
        _hill(along, peak, 0.07), 0.8 * _hill(along, (peak + 0.5) % 1, 0.2)
    ),
    "a collapse": lambda along, peak: np.where(along < peak, 1 - np.exp(-2 * along / peak), 0.2),
    "rising throughout": lambda along, peak: along,
    "falling throughout": lambda along, peak: 1 - along,
}


def in_our_order(scores: Sequence[float], done: Sequence[int] = ()) -> Iterator[int]:
    """The indices of a run with these first scores, as a scorer takes them. Those that are `done` are left out."""
    figures = {str(index): scores[index] for index in done}
    order = BacklogOrder([(str(index), index + 1) for index in done], figures, is_repeatable=True)
    files = [ReadyFile(f"model_{at + 1}.pt", 0.0, 0, at + 1) for at in range(len(scores)) if str(at) not in figures]
    while files:
        index = files.pop(order.choose(files) if figures else -1).epoch - 1
        order.add(str(index), index + 1)
        figures[str(index)] = scores[index]
        yield index


def scores_needed(means: np.ndarray, scores: np.ndarray, order: Iterable[int]) -> int:
    """How many it takes until the one that is ahead is truly within the tolerance of the one that is at the end."""
    enough = means[scores.argmax()] - EvalSettings().tolerance * np.ptp(means)
    leader = None
    for count, index in enumerate(order, 1):
        if leader is None or scores[index] > scores[leader]:
            leader = index
        if means[leader] >= enough:
            return count
    raise ValueError("The order leaves out the best.")


def compare(shape: Shape, noise: float, trials: int) -> np.ndarray:
    """For each trial, the scores needed in our order and newest first. `noise` is a first score's standard error."""
    random, counts = np.random.default_rng(0), []
    for peak in random.uniform(0.05, 0.95, trials):
        means = shape(np.linspace(0, 1, CHECKPOINTS), peak)
        scores = random.normal(means, noise * np.ptp(means))
        orders = in_our_order(scores.tolist()), reversed(range(CHECKPOINTS))
        counts.append([scores_needed(means, scores, order) for order in orders])
    return np.array(counts)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("trials", nargs="?", type=int, default=200)
    trials = parser.parse_args().trials
    print("| Curve | Noise | Scores needed: mean; 9 in 10 | Newest first |\n|---|---|---|---|")
    for name, shape in SHAPES.items():
        for noise in (0.0, 0.03):
            ours, plain = compare(shape, noise, trials).T
            print(f"| {name} | {noise:.0%} | {ours.mean():.0f}; {np.quantile(ours, 0.9):.0f} | {plain.mean():.0f} |")


if __name__ == "__main__":
    main()

"""The order in which older checkpoints are scored: from coarse to fine, and toward the highest scores so far.

The checkpoints that have had their turn cut the run into gaps, and the next one is the middle of a gap. The choice
follows from the files and the results alone, so a restart goes on in the same order.
"""

from __future__ import annotations

import os
from typing import Iterable, Mapping, Sequence

import numpy as np

from isaac_eval.store.watching.watcher import ReadyFile

# tools/simulate_order.py shows what a change does.
_EVEN_TURNS = 8  # the first ones, which all halve the widest gap
_EVEN_EVERY = 3  # so does every third turn after those, which finds a second peak and keeps the curve filling
_WIDTH_WEIGHT = 1.5  # of a gap's share of the run, against the share of the scores that its higher end beats

_UNDER_WAY = 3  # checkpoints whose scores a repeatable choice does without, or else
_UNDER_WAY_SHARE = 0.25  # this share of all so far, so that a wide batch soon fills
_FEW_UNNUMBERED = 3


def place_of(frame: int, epoch: int) -> int:
    """Where on the curve a checkpoint lies. It is 0 for the untrained policy, and for a file that does not say."""
    return frame or epoch


class BacklogOrder:
    """Chooses among the files that are older than the newest.

    `scored` gives the weights and the place of each checkpoint that has had its turn, in that order. `figures` holds
    the ranked figure by weights as scores come, signed so that the highest is the best.

    An order that `is_repeatable` is the same in any batch and at any speed, since it never uses the latest few scores,
    and waits for all others.
    """

    def __init__(self, scored: Iterable[tuple[str, int]], figures: Mapping[str, float], is_repeatable: bool) -> None:
        self._places = dict(scored)
        self._figures = figures
        self._is_repeatable = is_repeatable

    def add(self, weights: str, place: int) -> None:
        """Notes that a checkpoint has its turn."""
        self._places.setdefault(weights, place)

    def can_choose(self, under_way: int) -> bool:
        """Whether the next choice can be made while so many checkpoints still lack their scores."""
        return not self._is_repeatable or len(self._places) < _EVEN_TURNS or under_way <= self._unused()

    def _unused(self) -> int:
        """How many of the latest checkpoints take no part in the next choice with their scores."""
        return max(_UNDER_WAY, int(_UNDER_WAY_SHARE * len(self._places))) if self._is_repeatable else 0

    def choose(self, files: Sequence[ReadyFile]) -> int:
        """The index of the next of these files, which have the newest last."""
        places = np.array([place_of(file.frame, file.epoch) for file in files], dtype=float)
        # A file with no place goes last: skrl's best would else take the score from the numbered file that it repeats.
        waiting = np.flatnonzero(places)
        if not len(waiting):
            return len(files) - 1
        waiting = waiting[np.argsort(places[waiting], kind="stable")]
        chosen = self._trainers_best(files)
        place = places[chosen] if chosen is not None else self._middle_of_next_gap(places[waiting])
        # Files from one point of training may hold the same weights. The score always bears the name of the last.
        return int(np.flatnonzero(places == place)[-1])

    def _trainers_best(self, files: Sequence[ReadyFile]) -> int | None:
        """The index of the file that the trainer kept as its best, in the turns right after the newest.

        A trainer overwrites that file, so its name is one of the few that do not tell the epoch.
        """
        if len(self._places) > 2:
            return None
        unnumbered = [index for index, file in enumerate(files) if _hides_its_place(file)]
        return unnumbered[-1] if 0 < len(unnumbered) <= _FEW_UNNUMBERED else None

    def _middle_of_next_gap(self, waiting: np.ndarray) -> float:
        """Of these sorted places, the next. A gap is as wide as the number of files that wait in it."""
        cuts = np.sort(np.fromiter(self._places.values(), float))
        starts = np.concatenate([[0], np.searchsorted(waiting, cuts, side="right")])
        widths = np.diff(starts, append=len(waiting))
        claims = _WIDTH_WEIGHT * widths / (len(waiting) + len(cuts))
        turn = len(cuts) + 1
        if turn > _EVEN_TURNS and (turn - _EVEN_TURNS) % _EVEN_EVERY:
            claims += self._heights(cuts)
        claims[widths == 0] = -np.inf
        gap = np.flatnonzero(claims == claims.max())[-1]  # the latest, since training mostly improves
        return float(waiting[starts[gap] + widths[gap] // 2])

    def _heights(self, cuts: np.ndarray) -> np.ndarray:
        """For each gap, the share of the known scores that its higher end beats.

        Ranks are unmoved by one score far below the others. The higher end finds a peak just before a collapse.
        """
        used = list(self._places)[: len(self._places) - self._unused()]
        known = [weights for weights in used if weights in self._figures]
        if not known:
            return np.zeros(len(cuts) + 1)
        places = np.array([self._places[weights] for weights in known], dtype=float)
        figures = np.array([self._figures[weights] for weights in known])
        ranks = np.searchsorted(np.sort(figures), figures) / len(figures)
        along = np.lexsort((ranks, places))
        ends = np.pad(np.interp(cuts, places[along], ranks[along]), 1, mode="edge")
        return np.maximum(ends[:-1], ends[1:])


def _hides_its_place(file: ReadyFile) -> bool:
    counts = [str(count) for count in (file.frame, file.epoch) if count]
    return bool(counts) and not any(count in os.path.basename(file.path) for count in counts)

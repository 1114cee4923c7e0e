"""Checks, while it plays, that an env keeps its promises: whole episodes, and nothing left of one round in the next."""

from __future__ import annotations

import weakref
from dataclasses import dataclass
from typing import Callable, Generator

import numpy as np
import torch
from scipy import special

from isaac_eval.policy.policy import StagedWeights
from isaac_eval.rollout.loop import Rollout, play_round, play_rounds
from isaac_eval.rollout.statistics import ENDINGS, Episodes
from isaac_eval.rollout.stepper import GPU_TOLERANCE, PROBE_STEPS, Slot, Stepper

_OPENING = 16  # steps
_BETWEEN_OPENINGS = 25 * _OPENING  # steps of scoring at least, so that the check adds 4% at most
_BETWEEN_ROUNDS = 64  # rollouts
_ALWAYS_CHECKED = 4  # the first rollouts, which may be all that a short run has
_MAX_COLUMNS = 256  # of an observation
_OTHER_START = 0.1  # of how far the envs' observations lie from each other
_FALSE_ALARMS = 1e-4  # for each comparison, where rounding makes episodes drift apart


def cut_short(episodes: Episodes, limit: int | None) -> str:
    """A warning if the episodes that ran out of time did not all get the same time, as the task's `limit` promises."""
    lengths = episodes.lengths[episodes.endings == ENDINGS.index("timed out")]
    count = int((lengths < min(limit, lengths.max()) - 2).sum()) if limit and len(lengths) else 0
    if not count:
        return ""
    return (
        f"{count} of {len(episodes.lengths)} episodes ran out of time early, one after {lengths.min()} of {limit} "
        "steps. If the task starts its episode clock at random, the score is of cut episodes: start it at 0."
    )


class _Trace:
    """A RolloutObserver of one round, which keeps enough to tell whether another went the same way."""

    def __init__(self, envs: int) -> None:
        self.envs = envs
        self.observations: list[np.ndarray] = []  # of the first few steps
        self.opening_returns: np.ndarray | None = None  # if the round got that far
        self.returns = np.zeros(envs)

    def see(self, slot: Slot, step: int) -> None:
        if step == 0:
            self.observations, self.opening_returns = [], None
        if step <= PROBE_STEPS:
            seen, rows = slot.observation, self.envs * slot.stepper.env.spec.num_agents
            parts = [part.reshape(len(part), -1) for part in (seen.values() if isinstance(seen, dict) else [seen])]
            thinned = torch.cat([part[:, :: 1 + part.shape[1] // _MAX_COLUMNS].double() for part in parts], dim=1)
            self.observations.append((thinned * slot.alive[:, None])[:rows].cpu().numpy())
        elif step == _OPENING:
            self.opening_returns = slot.episodes(self.envs).returns

    def round_ended(self, episodes: Episodes) -> None:
        self.returns = episodes.returns


@dataclass
class _FirstRound:
    weights: StagedWeights
    seed: int
    trace: _Trace
    rollouts: int = 0  # that its slot has played, itself included
    unchecked_steps: int = 0


class RepeatCheck:
    """Plays the first round of each slot again after later rollouts: A, B, A. It stops at its first finding.

    The whole round is played after the second rollout and then seldom. In between, only its opening is.
    """

    def __init__(self) -> None:
        self.finding = ""
        self._first: weakref.WeakKeyDictionary[Stepper, dict[int, _FirstRound]] = weakref.WeakKeyDictionary()

    def play(
        self, rollout: Rollout, slot: Slot, max_steps: int, load: Callable[[StagedWeights], None]
    ) -> Generator[bool, None, Episodes]:
        """Plays the rollout, and then the check if one is due. `load` puts other weights into the slot."""
        known, trace = self._first.setdefault(slot.stepper, {}), _Trace(min(slot.size, rollout.episodes))
        episodes = yield from play_rounds(rollout, slot, max_steps, [] if slot.position in known else [trace])
        first = known.setdefault(slot.position, _FirstRound(rollout.weights, rollout.seed, trace))
        first.unchecked_steps += int(episodes.lengths.max())
        whole = first.rollouts % _BETWEEN_ROUNDS == 1
        is_due = whole or first.rollouts < _ALWAYS_CHECKED or first.unchecked_steps >= _BETWEEN_OPENINGS
        if is_due and not self.finding:
            again, steps = _Trace(first.trace.envs), max_steps if whole else min(max_steps, _OPENING)
            load(first.weights)
            yield from play_round(slot, first.seed, again.envs, steps, [again])
            first.unchecked_steps = 0
            self.finding = self.finding or _compare(first.trace, again, whole, slot.stepper.env.spec.device == "cpu")
        first.rollouts += 1
        return episodes


def _compare(first: _Trace, again: _Trace, whole: bool, on_cpu: bool) -> str:
    """Rounding that differs, as on a GPU, shows at once and then grows, but favours neither side."""
    before, span = first.returns, ""
    if not whole and first.opening_returns is not None:
        before, span = first.opening_returns, f" over the first {_OPENING} steps"
    early, early_again = (np.hstack(steps) for steps in zip(*zip(first.observations, again.observations)))
    if on_cpu and np.array_equal(early, early_again):
        same = np.allclose(before, again.returns, rtol=1e-6, atol=0, equal_nan=True)
    else:
        same = not _starts_differ(early, early_again) and not _means_differ(before, again.returns)
    if same:
        return ""
    return (
        f"The same weights and seed gave other episodes when they were played again (a mean return of "
        f"{before.mean():.6g}{span}, then {again.returns.mean():.6g}), so a score may depend on which checkpoints "
        "played before it. Make the env's reset clear all of its state, and seed all of its random numbers."
    )


def _starts_differ(first: np.ndarray, again: np.ndarray) -> bool:
    """In a quarter of the envs or more: a few may differ for a contact that came one step sooner."""
    spread, size = np.linalg.norm(first.std(axis=0)), np.linalg.norm(first, axis=1)
    return bool((np.linalg.norm(again - first, axis=1) > _OTHER_START * spread + GPU_TOLERANCE * size).mean() >= 0.25)


def _means_differ(first: np.ndarray, again: np.ndarray) -> bool:
    """By a paired t-test, which one episode cannot fail."""
    shifts, count = again - first, len(first)
    if count < 2:
        return False
    chance = special.stdtrit(count - 1, 1 - _FALSE_ALARMS / 2) * shifts.std(ddof=1) / np.sqrt(count)
    return bool(abs(shifts.mean()) > chance + GPU_TOLERANCE * np.abs(first).mean())

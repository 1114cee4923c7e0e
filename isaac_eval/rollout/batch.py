"""Plays rollouts side by side: in the slots of one simulator on a GPU, or in a simulator for each thread on the CPU.

On the CPU a rollout has a simulator of its own size to itself, so its numbers are the same with any neighbours. While
one thread runs a policy and a task, the others run physics, and a thread whose episodes have ended takes the next.
"""

from __future__ import annotations

import concurrent.futures
import contextlib
import threading
from typing import Callable, NamedTuple, Sequence

import torch

from isaac_eval.envs.protocol import Batchable, ability
from isaac_eval.rollout.isolation import plain_torch
from isaac_eval.rollout.loop import Pause, Player, Rollout, step_together
from isaac_eval.rollout.simulators import Simulators
from isaac_eval.rollout.stepper import Slot, Stepper


class _Place(NamedTuple):
    slot: Slot
    player: Player


class Batch:
    """Decides which rollouts have a slot, and steps their simulators."""

    def __init__(self, simulators: Simulators) -> None:
        self._simulators = simulators
        self._places: dict[Rollout, _Place] = {}

    def advance(
        self, rollouts: Sequence[Rollout], threads: int, pause: Pause, must_return: Callable[[], bool] = bool
    ) -> None:
        """Play the first of these unfinished rollouts until one has its result, or `must_return`.

        Later ones that have begun keep their slots, as far as the first leave them any, and go on in a later call.
        `pause` and `must_return` are called on the caller's thread.
        """
        with plain_torch(self._simulators.spec.device):
            players = self._players(rollouts, self._simulators.width(threads))
            on_threads = len(players) > 1 and not any(map(_steps_in_bulk, players))
            turn = threading.Lock() if on_threads else None
            for stepper, count in zip(players, thread_shares(threads, len(players))):
                batchable = ability(stepper.env, Batchable)
                if batchable:
                    batchable.use_threads(count, turn)
            try:
                if turn:
                    _on_threads(players, turn, pause, must_return)
                else:
                    timer = self._simulators.timer
                    while all(step_together(*each, timer, pause) for each in players.items()) and not must_return():
                        pass
            except BaseException:
                self.clear()  # a step may have been cut short
                raise

    def clear(self) -> None:
        """Frees every slot. Rollouts that have begun will start over."""
        self._places = {}

    def _players(self, rollouts: Sequence[Rollout], width: int) -> dict[Stepper, list[Player]]:
        staying = rollouts if self._simulators.can_batch else rollouts[:1]
        self._places = {rollout: self._places[rollout] for rollout in staying if rollout in self._places}
        for rollout in rollouts[:width]:
            if rollout not in self._places:
                self._place(rollout, rollouts, width)
        first = [self._places[rollout] for rollout in rollouts[:width] if rollout in self._places]
        players: dict[Stepper, list[Player]] = {place.slot.stepper: [] for place in first}
        for slot, player in self._places.values():
            if slot.stepper in players:  # its simulator moves, so it has to play along
                players[slot.stepper].append(player)
        return players

    def _place(self, rollout: Rollout, by_priority: Sequence[Rollout], width: int) -> None:
        """Seats it in a free slot, or else in that of the last rollout, if that comes after this one."""
        holders = {place.slot[:2]: holder for holder, place in self._places.items()}
        taken = []
        for slot in self._simulators.slots_for(rollout, width):
            if slot[:2] not in holders:
                break
            taken.append(holders[slot[:2]])
        else:
            last = max(taken, key=by_priority.index)
            if by_priority.index(last) < by_priority.index(rollout):
                return
            slot = self._places.pop(last).slot
        self._places[rollout] = _Place(slot, self._simulators.seat(rollout, slot))


def thread_shares(threads: int, simulators: int) -> list[int]:
    """How many threads each simulator's physics gets. Those that are left over go to the most urgent."""
    return [max(1, len(range(index, threads, simulators))) for index in range(simulators)]


def _steps_in_bulk(stepper: Stepper) -> bool:
    batchable = ability(stepper.env, Batchable)
    return bool(batchable and batchable.steps_in_bulk)


def _on_threads(
    players: dict[Stepper, list[Player]], turn: threading.Lock, pause: Pause, must_return: Callable[[], bool]
) -> None:
    """A thread holds `turn` except during physics. Else two would hand the GIL back and forth at each small operation,
    which costs 8% of the rate. It also makes all of them rest when the caller does.

    The threads are new each time, so that they have the caller's priority.
    """
    done, torch_threads = threading.Event(), torch.get_num_threads()

    def play(stepper: Stepper, pause: Pause, must_return: Callable[[], bool]) -> None:
        turn.acquire()
        try:
            while not done.is_set() and step_together(stepper, players[stepper], None, pause) and not must_return():
                pass
        finally:
            done.set()
            with contextlib.suppress(RuntimeError):  # Ctrl-C may have come while it waited for its turn
                turn.release()

    def play_beside(stepper: Stepper) -> None:
        torch.set_num_threads(torch_threads)
        with plain_torch(stepper.env.spec.device):
            play(stepper, lambda _: None, bool)

    own, *others = players
    with concurrent.futures.ThreadPoolExecutor(len(others), "rollout") as executor:
        try:
            futures = [executor.submit(play_beside, stepper) for stepper in others]
            play(own, pause, must_return)
        finally:
            done.set()
    for future in futures:
        future.result()

"""The loop that plays episodes. It is handed its parts, and knows no flag and no file.

`play_rounds` says what one rollout does, and yields whenever it needs a step. `step_together` makes that step, for all
the rollouts that share a simulator. Every score, retest and trial is played by these two.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Callable, ContextManager, Generator, Iterator, NamedTuple, Protocol, Sequence

from isaac_eval.envs.protocol import Preallocated, ability
from isaac_eval.policy.policy import StagedWeights
from isaac_eval.progress import doing, with_share
from isaac_eval.rollout.gpu_timer import GpuTimer
from isaac_eval.rollout.statistics import Episodes
from isaac_eval.rollout.stepper import Slot, Stepper
from isaac_eval.settings import NOMINAL

# Called while the device is idle, with the GPU seconds that were used since the last call.
Pause = Callable[[float], None]
# A rollout that is under way. It gives True for as long as it needs another step.
Player = Iterator[bool]


class RolloutObserver(Protocol):
    """Looks on. It may end episodes, and changes nothing else."""

    def see(self, slot: Slot, step: int) -> None:
        """Called after the reset, with step 0, and after each step. A round may start over before it has ended."""

    def round_ended(self, episodes: Episodes) -> None: ...


@dataclass(eq=False)
class Rollout:
    """Episodes to be played. One that loses its slot starts over, with new observers, and comes out the same."""

    weights: StagedWeights
    episodes: int
    seed: int
    scenario: str = NOMINAL
    make_observers: Callable[[], Sequence[RolloutObserver]] = tuple
    has_begun: bool = False
    played: float = 0.0  # episodes. Those under way count by their steps, as if all would run to the cap.
    result: Episodes | None = None

    def by_round(self, size: int) -> list[Rollout]:
        """The same episodes as a rollout for each round of so many, so that the rounds can play side by side."""
        return [
            replace(self, episodes=min(size, self.episodes - played), seed=self.seed + played)
            for played in range(0, self.episodes, size)
        ]


def playing(rollouts: Sequence[Rollout]) -> ContextManager[object]:
    """Names the playing of these rollouts as the step under way, with how far they are."""

    def how_far() -> str:
        total = sum(rollout.episodes for rollout in rollouts)
        played = sum(rollout.episodes if rollout.result else rollout.played for rollout in rollouts)
        return with_share(f"Playing {total} episode{'' if total == 1 else 's'}", played, total)

    return doing(how_far)


class _Gauge(NamedTuple):
    """Keeps a rollout's `played` up to date through one round."""

    rollout: Rollout
    before: int  # episodes, in its earlier rounds
    per_step: float

    def see(self, slot: Slot, step: int) -> None:
        self.rollout.played = self.before + step * self.per_step

    def round_ended(self, episodes: Episodes) -> None:
        pass


def play_round(
    slot: Slot, seed: int, envs: int, max_steps: int, observers: Sequence[RolloutObserver]
) -> Generator[bool, None, Episodes]:
    """One episode in each of the slot's first so many envs. It yields for the caller to step the simulator."""
    stepper, preallocated = slot.stepper, ability(slot.stepper.env, Preallocated)
    while True:
        stepper.start(seed, envs, slot.position)
        for step in range(max_steps + 1):
            if step:
                yield True
            for observer in observers:
                observer.see(slot, step)
            if not stepper.running[slot.position]:
                break
        # A round in which the physics lost contacts is no result, and is played again with more room.
        if not (preallocated and preallocated.recover_from_overflow(slot.envs)):
            break
    episodes = slot.episodes(envs)
    for observer in observers:
        observer.round_ended(episodes)
    return episodes


def play_rounds(
    rollout: Rollout, slot: Slot, max_steps: int, of_first_round: Sequence[RolloutObserver] = ()
) -> Generator[bool, None, Episodes]:
    """Plays exactly the episodes that the rollout asks for, round by round."""
    observers, rounds = rollout.make_observers(), []
    rollout.has_begun = True
    for played in range(0, rollout.episodes, slot.size):
        envs, watching = min(slot.size, rollout.episodes - played), [*observers, *(() if played else of_first_round)]
        watching.append(_Gauge(rollout, played, envs / max_steps))
        rounds.append((yield from play_round(slot, rollout.seed + played, envs, max_steps, watching)))
    return Episodes.joined(rounds)


def begin(rollout: Rollout, rounds: Generator[bool, None, Episodes]) -> Player:
    """Runs these rounds of the rollout up to their first step. At their end, the rollout gets its result."""

    def play() -> Player:
        rollout.result = yield from rounds

    player = play()
    next(player)
    return player


def step_together(stepper: Stepper, players: Sequence[Player], timer: GpuTimer | None, pause: Pause) -> bool:
    """Steps a simulator once for all of its players. False if one of them has ended."""
    if timer:
        timer.time(stepper.step)
    else:
        stepper.step()
    is_idle = stepper.end_of_burst()
    going_on = [next(player, False) for player in players]
    if is_idle:
        pause(timer.collect() if timer else 0.0)
    return all(going_on)

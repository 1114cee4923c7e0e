"""How often a margin's 95% interval covers the true margin: python -m tools.simulate_margins [SEARCHES]

The real search runs on simulated episodes, in which a robot falls, or stays up and gives up its task.
"""

from __future__ import annotations

import functools
import sys
from types import SimpleNamespace
from typing import NamedTuple

import numpy as np
from scipy import optimize, special

from isaac_eval.results.axes import AXES
from isaac_eval.robustness.giving_up import lost
from isaac_eval.robustness.loss_curves import LOSS
from isaac_eval.robustness.margin_search import MarginSearch
from isaac_eval.robustness.margins import Margins
from isaac_eval.rollout.statistics import ENDINGS, Episodes
from isaac_eval.task_spec import TaskSpec

TASK = TaskSpec(quality="quality", idle_quality="idle")


class Robot(NamedTuple):
    """Each episode has a payload that is too much for it, which scatters about `limit` kg."""

    limit: float
    scatter: float  # in the logarithm
    falls: bool  # or else its quality fades to that of doing nothing, and it falls only at three times that
    speed: float = 1.0  # m/s, the fastest command
    frail: tuple[float, float, float] = (0.0, 1.0, 0.0)  # a share of its episodes, with their own limit and scatter
    has_long_tail: bool = False  # the limits follow Weibull's law, so that even a light payload loses a few

    def play(self, random: np.random.Generator, payload: float, count: int) -> Episodes:
        idle = np.exp(-np.square(random.uniform(-self.speed, self.speed, (2, count))).sum(axis=0) / 0.25)
        luck = random.gumbel(size=count) if self.has_long_tail else random.normal(size=count)
        is_frail = random.random(count) < self.frail[0]
        limit, scatter = np.where(is_frail[:, None], self.frail[1:], (self.limit, self.scatter)).T
        excess = np.log(max(payload, 1e-9) / limit) + scatter * luck
        skill = 0.95 if self.falls else 0.95 * special.expit(-excess / 0.2)
        fell = excess > (0.0 if self.falls else np.log(3))
        endings = np.where(fell, ENDINGS.index("terminated"), ENDINGS.index("timed out"))
        metrics = {"quality": idle + skill * (1 - idle), "idle": idle}
        return Episodes(np.ones(count), np.full(count, 300), endings, metrics, task=TASK)

    def search(self, random: np.random.Generator) -> Margins:
        """The real search for its margin, which has played only the undisturbed episodes."""

        def play(planned):
            return [self.play(random, scenario.payload, count) for scenario, count in planned]

        env = SimpleNamespace(spec=SimpleNamespace(physics_step=0.005))
        return Margins(SimpleNamespace(env=env, play=play, play_for_losses=play), [AXES["payload"]])


@functools.lru_cache(maxsize=None)
def true_margin(robot: Robot) -> float:
    def excess_loss(payload: float) -> float:
        return lost(robot.play(np.random.default_rng(0), payload, 200_000)).mean() - LOSS

    return optimize.brentq(excess_loss, robot.limit / 20, robot.limit * 5, rtol=1e-4)


ROBOTS = {
    "Falls, at a sharp limit": Robot(10.7, 0.1, True),
    "Falls, at a vague limit": Robot(17.0, 0.5, True),
    "Gives up, at a sharp limit": Robot(10.7, 0.1, False),
    "Gives up, at a vague limit": Robot(17.0, 0.5, False),
    "Gives up, under slow commands": Robot(8.0, 0.25, False, speed=0.45),
    "Gives up, under usual commands": Robot(3.3, 0.25, False, speed=0.6),
    "Falls, all at one payload": Robot(12.34, 0.001, True),
    "Falls in 5% with no payload": Robot(17.0, 0.35, True, frail=(0.05, 1e-12, 0.0)),
    "Falls, with a long tail": Robot(30.0, 0.67, True, has_long_tail=True),
    "Falls in 20% at a third of its limit": Robot(24.0, 0.2, True, frail=(0.2, 8.0, 0.2)),
    "Falls in 15% well before a cliff": Robot(14.0, 0.1, True, frail=(0.3, 14.0, 0.9)),
}


class Outcome(NamedTuple):
    """Of many searches."""

    coverage: float
    width: float  # the median factor between the ends of an interval
    episodes: float  # on average, without the undisturbed ones


def simulate(robot: Robot, searches: int) -> Outcome:
    random, truth = np.random.default_rng(0), true_margin(robot)
    found = [robot.search(random).measure(MarginSearch.is_known)["payload"] for _ in range(searches)]
    low, high = np.transpose([margin["interval"] for margin in found])
    episodes = [sum(level["episodes"] for level in margin["levels"][1:]) for margin in found]
    width = np.median(high[low > 0] / low[low > 0])
    return Outcome(float(np.mean((low <= truth) & (truth <= high))), float(width), float(np.mean(episodes)))


if __name__ == "__main__":
    print("| Robot | Covers | Width | Episodes |\n|---|---|---|---|")
    for name, robot in ROBOTS.items():
        coverage, width, episodes = simulate(robot, int(sys.argv[1]) if sys.argv[1:] else 400)
        print(f"| {name} | {coverage:.1%} | {width:.2f} | {episodes:.0f} |", flush=True)

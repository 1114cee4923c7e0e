"""How often a margin's 95% interval covers the true margin: python -m tools.simulate_margins [SEARCHES]

The real search runs on simulated episodes, in which a robot falls, or stays up and gives up its task.
"""

from __future__ import annotations

import sys
from types import SimpleNamespace
from typing import NamedTuple

import numpy as np
from scipy import optimize, special

from isaac_eval.results.axes import AXES
from isaac_eval.robustness.margin_search import LOSS
from isaac_eval.robustness.margins import Margins, lost
from isaac_eval.rollout.statistics import ENDINGS, Episodes
from isaac_eval.task_spec import TaskSpec

TASK = TaskSpec(quality="quality", idle_quality="idle")


class Robot(NamedTuple):
    """Each episode has a payload that is too much for it, which scatters about `limit` kg."""

    limit: float
    scatter: float  # in the logarithm
    falls: bool  # or else its quality fades to that of doing nothing, and it falls only at three times that
    speed: float = 1.0  # m/s, the fastest command

    def play(self, random: np.random.Generator, payload: float, count: int) -> Episodes:
        idle = np.exp(-np.square(random.uniform(-self.speed, self.speed, (2, count))).sum(axis=0) / 0.25)
        excess = np.log(max(payload, 1e-9) / self.limit) + self.scatter * random.normal(size=count)
        skill = 0.95 if self.falls else 0.95 * special.expit(-excess / 0.2)
        fell = excess > (0.0 if self.falls else np.log(3))
        endings = np.where(fell, ENDINGS.index("terminated"), ENDINGS.index("timed out"))
        metrics = {"quality": idle + skill * (1 - idle), "idle": idle}
        return Episodes(np.ones(count), np.full(count, 300), endings, metrics, task=TASK)

    def margin(self) -> float:
        def excess_loss(payload: float) -> float:
            return lost(self.play(np.random.default_rng(0), payload, 200_000)).mean() - LOSS

        return optimize.brentq(excess_loss, self.limit / 20, self.limit * 5, rtol=1e-4)


ROBOTS = {
    "Falls, at a sharp limit": Robot(10.7, 0.1, True),
    "Falls, at a vague limit": Robot(17.0, 0.5, True),
    "Gives up, at a sharp limit": Robot(10.7, 0.1, False),
    "Gives up, at a vague limit": Robot(17.0, 0.5, False),
    "Gives up, under slow commands": Robot(8.0, 0.25, False, speed=0.45),
    "Gives up, under usual commands": Robot(3.3, 0.25, False, speed=0.6),
}


def coverage(robot: Robot, searches: int) -> float:
    random, truth = np.random.default_rng(0), robot.margin()
    trials = SimpleNamespace(
        env=SimpleNamespace(spec=SimpleNamespace(physics_step=0.005)),
        play=lambda planned: [robot.play(random, scenario.payload, count) for scenario, count in planned],
    )
    intervals = [Margins(trials, [AXES["payload"]]).measure()["payload"]["interval"] for _ in range(searches)]
    return float(np.mean([low <= truth <= high for low, high in intervals]))


if __name__ == "__main__":
    for name, robot in ROBOTS.items():
        print(f"| {name} | {coverage(robot, int(sys.argv[1]) if sys.argv[1:] else 400):.1%} |", flush=True)

"""Puts together the lines of results.jsonl."""

from __future__ import annotations

import time
from typing import Callable

from isaac_eval.formats.checkpoint import Checkpoint
from isaac_eval.results.series import Conditions
from isaac_eval.rollout.evaluator import Evaluator
from isaac_eval.rollout.statistics import Episodes
from isaac_eval.store.records import Identity, MissLine, Played, ScoreSettings, Stamp
from isaac_eval.store.watching.watcher import Miss


class ResultLines:
    """Makes the lines of one scorer, each with its settings and its cost."""

    def __init__(
        self,
        evaluator: Evaluator,
        measured: ScoreSettings,
        conditions: Conditions,
        cost: Callable[[], dict[str, float]],
    ) -> None:
        self._evaluator = evaluator
        self._measured = measured
        self._conditions = conditions
        self._cost = cost

    def played(
        self, identity: Identity, episodes: Episodes, scenario: str, seed: int, checkpoint: Checkpoint | None = None
    ) -> Played:
        spec = self._evaluator.stepper(scenario).env.spec
        played: Played = {
            **identity,
            "scenario": scenario,
            **self._evaluator.figures(episodes, scenario, checkpoint),
            "settings": {
                **self._measured,
                "num_envs": spec.num_envs,
                "num_agents": spec.num_agents,
                "device": spec.device,
            },
            "scenario_settings": self._conditions.scenarios[scenario],
            "episode_seed": seed,
            "cost": self._cost(),
        }
        if task_spec := spec.task.stored():
            played["task_spec"] = task_spec
        return played

    def missed(self, miss: Miss) -> MissLine:
        line: MissLine = {
            "kind": "score",
            "status": miss.status,
            "checkpoint": miss.name,
            "reason": miss.reason,
            **self.stamp(),
        }
        if miss.signature:
            line["written"], line["bytes"] = miss.signature.modified_ns / 1e9, miss.signature.size
        return line

    def stamp(self) -> Stamp:
        stamp: Stamp = {"settings_id": self._conditions.settings_id, "time": round(time.time(), 3)}
        return {**stamp, "rescored": self._conditions.rescored} if self._conditions.rescored else stamp

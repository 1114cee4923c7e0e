"""Runs the race for the best on simulated checkpoints whose true means are known.

python tools/simulate_race.py [trials]
"""

from __future__ import annotations

import sys
from typing import Any

import numpy as np

from isaac_eval.scoring.race import Race
from isaac_eval.scoring.statistics import describe
from isaac_eval.settings import NOMINAL, EvalSettings

SETTINGS = EvalSettings()
FULL = 5000.0  # the return of an episode that does not fall


def episodes(random: np.random.Generator, fall_rate: float, count: int) -> np.ndarray:
    """Like an Ant's: near FULL, or a uniform share of it after a fall."""
    fell = random.random(count) < fall_rate
    return random.normal(FULL, 150, count) * np.where(fell, random.random(count), 1.0)


def true_mean(fall_rate: Any) -> Any:
    return FULL * (1 - fall_rate / 2)


def run_race(random: np.random.Generator, fall_rates: np.ndarray, settings: EvalSettings = SETTINGS) -> dict[str, Any]:
    """best.json, with the `spent` episodes added."""
    race, spent = Race(settings, [NOMINAL]), 0

    def play(index: int, count: int, **kind: str) -> None:
        names = {"checkpoint": str(index), "weights": str(index), "epoch": index, "frame": index, "scenario": NOMINAL}
        figures = describe(episodes(random, fall_rates[index], count))
        race.add(
            {
                **names,
                **kind,
                "episodes": count,
                "return": figures,
                "length": {},
                "metrics": {},
                "settings_id": "",
                "written": 0,
            }
        )

    for index in range(len(fall_rates)):
        play(index, settings.episodes, kind="score")
    while retest := race.next_retest():
        play(retest.first["epoch"], retest.episodes, kind="retest", purpose=retest.purpose)
        spent += retest.episodes
    return {**(race.best() or {}), "spent": spent}


def spread_evenly(random: np.random.Generator, fall_rates: np.ndarray) -> int:
    each = SETTINGS.episodes + -(-SETTINGS.retest_episodes // len(fall_rates))
    return int(np.argmax([episodes(random, rate, each).mean() for rate in fall_rates]))


def one_leader(lead: float) -> np.ndarray:
    """Thirty with 30% falls, of which one has a mean that much higher."""
    return np.where(np.arange(30) == 11, 0.3 - 2 * lead / FULL, 0.3)


def compare(fall_rates: np.ndarray, trials: int, seed: int = 0) -> dict[str, float]:
    random, means = np.random.default_rng(seed), true_mean(fall_rates)
    races = [run_race(random, fall_rates) for _ in range(trials)]
    picked = means[[race["epoch"] for race in races]]
    errors = np.array([race["return"]["mean"] for race in races]) - picked
    low, high = np.array([race["return"]["ci95"] for race in races]).T
    return {
        "regret": means.max() - picked.mean(),
        "even regret": means.max() - means[[spread_evenly(random, fall_rates) for _ in range(trials)]].mean(),
        "bias": errors.mean(),
        "bias error": errors.std() / trials**0.5,
        "coverage": np.mean((low <= picked) & (picked <= high)),
        "all rivals": np.mean([len(race["rivals"]) == len(means) - 1 for race in races]),
    }


def coverage(fall_rate: float, trials: int, seed: int = 0) -> float:
    random = np.random.default_rng(seed)
    low, high = np.array([describe(episodes(random, fall_rate, 64))["ci95"] for _ in range(trials)]).T
    return float(np.mean((low <= true_mean(fall_rate)) & (true_mean(fall_rate) <= high)))


if __name__ == "__main__":
    count = int(sys.argv[1]) if len(sys.argv) > 1 else 1000
    print("coverage of 64 episodes:", {rate: coverage(rate, 10 * count) for rate in (0, 0.02, 0.05, 0.2, 0.5, 0.8)})
    fields = {f"one leader by {lead}": one_leader(lead) for lead in (150, 250, 350, 500)}
    fields["levelling off"] = 0.25 + 0.75 * np.exp(-np.arange(30) / 6)
    fields["thirty equal"] = one_leader(0)
    for name, rates in fields.items():
        print(f"{name}:", ", ".join(f"{key} {value:.3g}" for key, value in compare(rates, count).items()))

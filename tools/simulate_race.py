"""Runs the race for the best on simulated checkpoints whose true means are known, beside the last release's.

python -m tools.simulate_race [trials] [--release DIR] [--fields WORD]
"""

from __future__ import annotations

import argparse
import json
import os
import subprocess
import sys
from pathlib import Path
from typing import Any, NamedTuple, Sequence

import numpy as np

from isaac_eval.scoring.race import Race
from isaac_eval.settings import NOMINAL, EvalSettings

SETTINGS = EvalSettings()
FULL = 5000.0  # the return of an episode that does not fall
FIRST_ERROR = 175.0  # the standard error of a first score with 30% falls
UNTIL_DONE = 10**9


class Field(NamedTuple):
    """Checkpoints in the order of their arrival."""

    fall_rates: np.ndarray
    skills: Any = 1.0  # the share of FULL that each earns if it does not fall
    turns: Any = 0  # how many retests there is time for after each arrives

    @property
    def means(self) -> np.ndarray:
        return self.skills * true_mean(self.fall_rates)


def returns_and_falls(random: np.random.Generator, fall_rate: Any, shape: Any) -> tuple[np.ndarray, np.ndarray]:
    """Like an Ant's: near FULL, or a uniform share of it after a fall."""
    fell = random.random(shape) < fall_rate
    return random.normal(FULL, 150, shape) * np.where(fell, random.random(shape), 1.0), fell


def episodes(random: np.random.Generator, fall_rate: Any, shape: Any) -> np.ndarray:
    return returns_and_falls(random, fall_rate, shape)[0]


def true_mean(fall_rate: Any) -> Any:
    return FULL * (1 - fall_rate / 2)


def one_leader(lead: float, size: int = 30) -> Field:
    """All have 30% falls, but for one whose mean is that much higher."""
    return Field(np.where(np.arange(size) == 11, 0.3 - 2 * lead / FULL, 0.3))


def levelling_off(size: int, turns: int = 0) -> Field:
    return Field(0.25 + 0.75 * np.exp(-5 * np.arange(size) / size), turns=turns)


def peaking(size: int, turns: int = 0) -> Field:
    """A training from nothing, which is at its best after 70% of the way and then falls more often."""
    progress = np.linspace(0, 1, size)
    return Field(0.1 + 1.5 * (progress - 0.7) ** 2, np.minimum(1.0, 0.1 + 1.5 * progress), turns)


def like_an_ant() -> Field:
    """Shaped like the scores of an Ant from `make run`, of which the top six are hard to tell apart."""
    means = [900, 730, 710, 1950, 2100, 2700, 2900, 3480, 3800, 3830, 4000, 4050, 4400, 4500, 4550, 4650, 4690]
    means += [4640, 4550, 4450, 4750, 4610, 4730, 4200, 4500, 4100]
    rates = np.array([0.0] * 3 + [0.3] * 9 + [0.12] * 11 + [0.3, 0.15, 0.35])
    return Field(rates, means / true_mean(rates))


def measured_then_backlog(earlier: Sequence[float] = ()) -> Field:
    """Two equals race until no retest is asked for. Then 200 arrive at once, 1.5 standard errors behind them.

    `earlier` are the skills of checkpoints from the start of the training, which widen the tolerance.
    """
    rates = np.array([0.3] * len(earlier) + [0.3 - 2 * 1.5 * FIRST_ERROR / FULL] * 2 + [0.3] * 200)
    turns = np.where(np.arange(len(rates)) == len(earlier) + 1, UNTIL_DONE, 0)
    return Field(rates, np.array([*earlier] + [1.0] * 202), turns)


FIELDS = {
    "26, like a real Ant": like_an_ant(),
    **{f"30, one ahead by {lead}": one_leader(lead) for lead in (150, 250, 350, 500)},
    "30 equals": one_leader(0),
    "30, levelling off": levelling_off(30),
    "30, peaking": peaking(30),
    "30, rare falls": Field(np.linspace(0.1, 0.02, 30)),
    "30, levelling off, retests between": levelling_off(30, turns=2),
    "30, peaking, retests between": peaking(30, turns=2),
    "200, one ahead by 350": one_leader(350, 200),
    "200, levelling off": levelling_off(200),
    "200, peaking": peaking(200),
    "200, peaking, retests between": peaking(200, turns=1),
    "1000, one ahead by 350": one_leader(350, 1000),
    "1000, levelling off": levelling_off(1000),
    "1000, peaking": peaking(1000),
    "2 measured, then 200 weaker": measured_then_backlog(),
    "2 measured after a poor start, then 200 weaker": measured_then_backlog([0.1]),
}


class Trial:
    """One race. A checkpoint's episodes depend on the seed alone, so two versions of the race meet the same luck."""

    def __init__(self, field: Field, seed: Sequence[int], settings: EvalSettings = SETTINGS) -> None:
        self.race = Race(settings, [NOMINAL])
        self.lines: list[dict[str, Any]] = []
        self._seed, self._rates = seed, field.fall_rates
        self._skills, turns = (np.broadcast_to(each, self._rates.shape) for each in (field.skills, field.turns))
        shape = len(self._rates), settings.episodes
        firsts = self._skills[:, None] * episodes(np.random.default_rng(seed), self._rates[:, None], shape)
        means, stds = firsts.mean(axis=1), firsts.std(axis=1, ddof=1)
        self.span = float(np.ptp(means))
        for index, (mean, std) in enumerate(zip(means.tolist(), stds.tolist())):
            self._record(index, settings.episodes, {"mean": mean, "std": std}, kind="score")
            self._retest(turns[index])
        self.tail = self._retest(UNTIL_DONE)  # race episodes after the last arrival
        self.best = self.race.best() or {}

    def _retest(self, turns: int) -> int:
        spent = 0
        for _ in range(turns):
            retest = self.race.next_retest()
            if not retest:
                break
            index = retest.first["epoch"]
            random = np.random.default_rng([*self._seed, index, retest.played + 1])
            returns = self._skills[index] * episodes(random, self._rates[index], retest.episodes)
            figures = {"mean": float(returns.mean()), "std": float(returns.std(ddof=1)) if len(returns) > 1 else 0.0}
            self._record(index, retest.episodes, figures, kind="retest", purpose=retest.purpose)
            spent += retest.episodes if retest.purpose == "race" else 0
        return spent

    def _record(self, index: int, count: int, figures: dict[str, Any], **kind: str) -> None:
        names = {"checkpoint": str(index), "weights": str(index), "epoch": index, "frame": index, "scenario": NOMINAL}
        rest = {"length": {}, "metrics": {}, "settings_id": "", "written": 0}
        self.lines.append({**names, **kind, **rest, "episodes": count, "return": figures})
        self.race.add(self.lines[-1])
        self.race.trim()  # as the ledger does


def spread_evenly(field: Field, trials: int) -> float:
    """The regret if every checkpoint gets the same share of the budget."""
    random, size = np.random.default_rng(0), len(field.fall_rates)
    shape = size, SETTINGS.episodes + -(-SETTINGS.retest_episodes // size)
    scores = [field.skills * episodes(random, field.fall_rates[:, None], shape).mean(axis=1) for _ in range(trials)]
    return float(field.means.max() - field.means[np.argmax(scores, axis=1)].mean())


def measure(field: Field, trials: int, seed: int = 1) -> dict[str, float]:
    means = field.means
    races = [(t.best, t.tail, t.span) for t in (Trial(field, (seed, number)) for number in range(trials))]
    bests, tails, spans = zip(*races)
    picked = means[[best["epoch"] for best in bests]]
    errors = np.array([best["return"]["mean"] for best in bests]) - picked
    return {
        "regret": means.max() - picked.mean(),
        "regret error": picked.std() / trials**0.5,
        "found": np.mean(picked == means.max()),
        "episodes": np.mean(tails),
        "span": np.mean(spans),
        "bias": errors.mean(),
        "bias error": errors.std() / trials**0.5,
        "all rivals": np.mean([len(best["rivals"]) == len(means) - 1 for best in bests]),
    }


def measure_release(checkout: Path, name: str, trials: int) -> dict[str, float]:
    """`measure`, by this same file, with the package of that checkout."""
    command = [sys.executable, __file__, str(trials), "--json", name]
    env = {**os.environ, "PYTHONPATH": str(checkout.resolve())}
    answer = json.loads(subprocess.run(command, env=env, check=True, stdout=subprocess.PIPE).stdout)
    if checkout.resolve() not in Path(answer.pop("source")).parents:
        raise SystemExit(f"{checkout} holds no isaac_eval package. Give --release the root of a checkout.")
    return answer


def is_no_worse(ours: dict[str, float], theirs: dict[str, float]) -> bool:
    """Whether our regret exceeds theirs by no more than luck explains."""
    return bool(ours["regret"] <= theirs["regret"] + 2 * theirs["regret error"])


def print_table(names: Sequence[str], trials: int, checkout: Path) -> bool:
    """False if in some field the regret is worse than the release's."""
    print("| Field | Regret | Release | Tolerance | Even | Episodes | Release | Found | Release |")
    print("|---" * 9 + "|")
    rows, passed = [], True
    for name in names:
        count = max(1, trials // 4) if len(FIELDS[name].fall_rates) >= 1000 else trials
        ours, theirs = measure(FIELDS[name], count), measure_release(checkout, name, count)
        tolerance = SETTINGS.tolerance * ours["span"]
        passed &= is_no_worse(ours, theirs)
        regrets = [f"{each['regret']:.0f} ± {each['regret error']:.0f}" for each in (ours, theirs)]
        counts = [tolerance, spread_evenly(FIELDS[name], count), ours["episodes"], theirs["episodes"]]
        shares = [f"{each['found']:.0%}" for each in (ours, theirs)]
        print("|", " | ".join([name, *regrets, *(f"{each:.0f}" for each in counts), *shares]), "|", flush=True)
        rows.append(ours)
    print(f"Over these fields, the reported score's bias is {np.mean([row['bias'] for row in rows]):.0f}.")
    return passed


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("trials", type=int, nargs="?", default=200, help="races a field; a quarter for fields of 1000")
    parser.add_argument("--release", type=Path, help="a checkout to compare with")
    parser.add_argument("--fields", default="", help="only the fields whose name holds this")
    parser.add_argument(
        "--json", choices=FIELDS, metavar="FIELD", help="print one field's figures, and compare nothing"
    )
    arguments = parser.parse_args()
    if arguments.json:
        source = sys.modules[Race.__module__].__file__
        print(json.dumps({**measure(FIELDS[arguments.json], arguments.trials), "source": source}))
        return
    names = [name for name in FIELDS if arguments.fields in name]
    if not names:
        parser.error(f"no field's name holds {arguments.fields!r}. They are: {'; '.join(FIELDS)}")
    from tools.release import checkout  # not at the top: the release runs this file too, and has no such module

    passed = print_table(names, arguments.trials, arguments.release or checkout())
    sys.exit(0 if passed else "In some field, the regret is worse than the release's.")


if __name__ == "__main__":
    main()

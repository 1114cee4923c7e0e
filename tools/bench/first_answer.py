"""How soon a finished run names a checkpoint that is as good as its best."""

from __future__ import annotations

import shutil
import time
from pathlib import Path
from typing import Any, Callable, Dict, List

import numpy as np
import torch

from isaac_eval.app.scorer.evaluators import make_evaluator
from isaac_eval.settings import NOMINAL, EvalSettings
from tests.scoring.scripted import staged
from tests.support import REPO, Program, scores, wait_until
from tools import release
from tools.bench.setup import BenchSetup, report

Scores = List[Dict[str, Any]]

_CHECKPOINTS = 200
_PEAK = 93  # midway, and as far as can be from the first 16 places of a bisection
_CONTENDERS = range(_PEAK - 20, _PEAK + 21)  # all others are lower by many standard errors
# A quarter of an episode, so the start of a process, which no order shortens, weighs more than in a real run.
_STEPS = 250
_PATIENCE_SECONDS = 1500


def _weakened(state: dict[str, Any], gain: float) -> dict[str, Any]:
    """The checkpoint with its actions scaled by this gain."""
    last_layer = {key: gain * values for key, values in state["model"].items() if "a2c_network.mu." in key}
    return {**state, "model": {**state["model"], **last_layer}}


def _gains(bench: BenchSetup, state: dict[str, Any], shares: np.ndarray) -> np.ndarray:
    """The gains that earn about these shares of the way from standing still to a brisk run."""
    evaluator, gains = make_evaluator(bench.resolved(envs=16, max_steps=_STEPS)), np.linspace(0.05, 0.6, 12)
    played = (evaluator.play(staged(evaluator, _weakened(state, gain)), 16, 0, NOMINAL) for gain in gains.tolist())
    returns = np.maximum.accumulate([episodes.returns.mean() for episodes in played])
    # At both ends the return is level, and would make a plateau of the peak.
    return np.interp(returns[0] + (0.05 + 0.8 * shares) * np.ptp(returns), returns, gains)


def peaking_run(bench: BenchSetup) -> Path:
    """A run of the trained Ant whose return rises evenly to a peak, and falls again."""
    run, state = bench.fresh_run(), torch.load(bench.checkpoint(), "cpu", weights_only=False)
    epochs = np.arange(1, _CHECKPOINTS + 1)
    shares = 1 - np.abs(epochs - _PEAK - 0.1) / (_CHECKPOINTS - _PEAK)  # no two are the same
    for epoch, gain in zip(epochs.tolist(), _gains(bench, state, shares).tolist()):
        saved = {**_weakened(state, gain), "epoch": epoch, "frame": 8192 * epoch}
        torch.save(saved, run / "nn" / f"last_Ant_ep_{epoch}.pth")
    return run


def timed_scores(bench: BenchSetup, source: Path, run: Path, suffice: Callable[[Scores], bool]) -> Scores:
    """The first scores of that source's scorer, until they suffice. Their times count from its start."""
    shutil.rmtree(run / "eval", ignore_errors=True)
    words = (f"dir_to_monitor={run}", "headless=True", f"eval.max_steps={_STEPS}", *bench.flags())
    started = time.time()
    with Program(str(source / "player.py"), *words, cwd=run, env={"PYTHONPATH": str(source)}) as player:

        def is_over() -> bool:
            time.sleep(1)  # to leave the cores to the scorer
            return player.process.poll() is not None or suffice(scores(run))

        wait_until(is_over, timeout=_PATIENCE_SECONDS)
        assert suffice(scores(run)), player.output
    return [{**line, "time": line["time"] - started} for line in scores(run)]


def _means(lines: Scores) -> dict[int, float]:
    return {line["epoch"]: line["return"]["mean"] for line in lines}


def peaking_midway(bench: BenchSetup) -> None:
    """Until all first scores are in, the leader is the highest of them. So the record shows when each took the lead."""
    run = peaking_run(bench)
    ours = timed_scores(bench, REPO, run, lambda lines: set(_CONTENDERS) <= set(_means(lines)))
    means = _means(ours)
    best = max(means, key=means.__getitem__)
    assert best in _CONTENDERS, f"The run does not peak midway: {means}"
    enough = means[best] - EvalSettings().tolerance * (means[best] - min(means.values()))
    theirs = timed_scores(
        bench, release.checkout(), run, lambda lines: any(mean >= enough for mean in _means(lines).values())
    )
    (count, now), (old_count, before) = (
        next((count, line["time"]) for count, line in enumerate(lines, 1) if line["return"]["mean"] >= enough)
        for lines in (ours, theirs)
    )
    same = [mean == means[epoch] for epoch, mean in _means(theirs).items() if epoch in means]
    report(
        f"{_CHECKPOINTS} checkpoints: time until the leader is as good as the best, over the last release's",
        [now / before],
        "0.25 or less",
        f"{now:.1f} s and {before:.1f} s; {count} and {old_count} scores; the best is epoch {best}; "
        f"{sum(same)} of the {len(same)} scores that both made are the same",
    )

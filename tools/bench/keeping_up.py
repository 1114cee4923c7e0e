"""How soon scores come: during a whole training, after its end, and on a machine that is full."""

from __future__ import annotations

import contextlib
import shutil
import tempfile
import time
from pathlib import Path

import numpy as np

from isaac_eval.cores import usable_cores
from isaac_eval.store.files import read_json
from tests.support import REPO, Program, results, scores, wait_until
from tools import release
from tools.bench.setup import BenchSetup, report

_PATIENCE_SECONDS = 3000
_BUSY = "while True: pass"
# A script that starts the worker, and fills every core from its own session once the worker is ready.
_BUSY_TRAINER = f"""
import os, subprocess, sys, time
import isaac_eval
from isaac_eval.processes.parent_pipe import die_with_parent
with isaac_eval.start_worker(sys.argv[1], device="cpu"):
    while not os.path.exists("fill"):
        time.sleep(0.1)
    command = [sys.executable, "-c", {_BUSY!r}]
    for busy in [subprocess.Popen(command, preexec_fn=die_with_parent) for _ in range(int(sys.argv[2]))]:
        busy.wait()
"""


def _train(bench: BenchSetup, source: Path, *flags: str) -> tuple[Program, Path]:
    folder = Path(tempfile.mkdtemp(dir=bench.run.parent))
    words = ["task=Ant", "eval_worker=True", "experiment=ant", "viewer.port=0", *flags]
    words += [f"sim_device={bench.device}", f"rl_device={bench.device}"]
    words += ["num_envs=4", "task.env.episodeLength=5", *bench.flags()] if bench.rehearsal else []
    return Program(str(source / "train.py"), *words, cwd=folder, env={"PYTHONPATH": str(source)}), folder / "runs/ant"


def _whole_run(bench: BenchSetup, source: Path) -> tuple[float, Path]:
    """The seconds from the end of training to the exit, and the run."""
    program, run = _train(bench, source, "capture_video=True", *(["max_iterations=2"] if bench.rehearsal else []))
    with program:
        assert program.process.wait(_PATIENCE_SECONDS) == 0, program.output
        return time.time() - _end_of_training(run), run


def _end_of_training(run: Path) -> float:
    return read_json(run / "eval" / "trainer.json")["updated"]


def _ending(run: Path, seconds: float) -> str:
    """What the seconds after training went into. The race's length is partly luck."""
    ended = _end_of_training(run)
    firsts, retests = (
        [line for line in lines if line["time"] > ended] for lines in (scores(run), results(run, kind="retest"))
    )
    scored = max((line["time"] - ended for line in firsts), default=0.0)
    raced = max((line["time"] - ended for line in retests), default=scored)
    return (
        f"{seconds:.0f} s, of which {scored:.0f} for {len(firsts)} scores, {raced - scored:.0f} for "
        f"{sum(line['episodes'] for line in retests)} retest episodes and {seconds - raced:.0f} for the outputs"
    )


def _lags(run: Path) -> dict[str, list[float]]:
    lines = scores(run)
    newest = [line for at, line in enumerate(lines) if all(line["frame"] > other["frame"] for other in lines[:at])]
    return {
        "Lag of the newest checkpoint": [line["time"] - line["written"] for line in newest],
        "Until a checkpoint, or a newer one, has a score": [
            max(0.0, next(other["time"] for other in lines if other["frame"] >= line["frame"]) - line["written"])
            for line in lines
        ],
    }


def whole_runs(bench: BenchSetup) -> None:
    """`make run`, here and in the last release."""
    (now, run), (before, old_run) = (_whole_run(bench, source) for source in (REPO, release.checkout()))
    note = f"{_ending(run, now)}; the release: {_ending(old_run, before)}"
    report("End of training to exit, over the last release's", [now / before], "0.6 or less", note)
    for (title, lags), earlier in zip(_lags(run).items(), _lags(old_run).values()):
        note = f"worst {max(lags):.0f} s of {len(lags)}; the release: {np.median(earlier):.0f} s, {max(earlier):.0f} s"
        target = "under 15; worst under 60" if title.startswith("Lag") else ""
        report(f"{title}, median s", [np.median(lags)], target, note)


def first_score(bench: BenchSetup) -> None:
    program, run = _train(bench, REPO, "headless=True", "max_iterations=1000000")
    with program:
        wait_until(lambda: scores(run) or program.process.poll() is not None, timeout=_PATIENCE_SECONDS)
        assert scores(run), program.output
        program.interrupt()
        first = scores(run)[0]
        started = min(line["written"] for line in scores(run))
        started = min([started, *(path.stat().st_mtime for path in (run / "eval" / "snapshots").iterdir())])
        note = f"scored on {first['settings']['device']}"
        report("From the start of training to the first score, s", [first["time"] - started], "under 60", note)


def busy_machine(bench: BenchSetup) -> None:
    """Other processes want every core: in the worker's own session, and for player.py in other sessions."""
    for title in ("the worker", "player.py"):
        run = bench.fresh_run()
        with contextlib.ExitStack() as stack:
            if title == "the worker":
                program = Program("-c", _BUSY_TRAINER, run, usable_cores(), cwd=run)
            else:
                words = (f"dir_to_monitor={run}", "evaluation=True", "headless=True", "eval.device=cpu")
                program = Program("player.py", *words, cwd=run)
            stack.enter_context(program).wait_for("Waiting for the first checkpoint")
            (run / "fill").touch()
            for _ in range(0 if title == "the worker" else usable_cores()):
                stack.enter_context(Program("-c", _BUSY, cwd=run))
            time.sleep(1)  # for those to start
            shutil.copyfile(bench.checkpoint(), run / "nn" / "new.pth")
            (line,) = wait_until(lambda run=run: time.sleep(1) or scores(run), timeout=_PATIENCE_SECONDS)
            note = "it said why" if "fills every core" in program.output else "it said nothing"
            lag = line["cost"]["lag_seconds"]
            report(f"A new checkpoint's lag in {title}, with every core busy, s", [lag], "under 150", note)

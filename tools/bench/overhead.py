"""What a load costs training: it is switched on and off many times inside one training run."""

from __future__ import annotations

import contextlib
import dataclasses
import io
import multiprocessing
import os
import re
import signal
import statistics
import time
from typing import Any, Callable
from unittest import mock

import psutil

from isaac_eval.cli.main import main as isaac_eval
from isaac_eval.run_folder.files import read_json
from isaac_eval.training import snapshots, trainer
from tests.support import Program, scores, wait_until
from tools.bench.rig import Rig, report

_BLOCK_SECONDS = 0.7
_FLAGS = {
    "worker": ["eval_worker=True", "headless=True"],
    "viewer": ["eval_worker=True", "capture_video=True", "viewer.port=0"],
    "terminal": [],
}
_WATCH = """
import sys, time
from tools.spectator import Spectator
with Spectator(sys.argv[1]) as spectator:
    while not spectator.figure("step"):
        time.sleep(0.1)
    print("watching")
    time.sleep(1e6)
"""


class _Done(KeyboardInterrupt):
    pass


class Switchboard(trainer.Onlooker):
    """Stops and continues whole process trees between epochs. Each block with a load lies between two without."""

    def __init__(self, rounds: int, start_loads: Callable[[Any], dict[str, list[int]]]) -> None:
        self._rounds = rounds
        self._start_loads = start_loads
        self._loads: dict[str, list[int]] = {}
        self._turns: list[str] = []
        self.blocks: list[tuple[str, float]] = []  # the load, and training's steps a second
        self._start = (0.0, 0)

    def epoch_ended(self, agent: Any) -> None:
        if not self._loads:
            self._loads = self._start_loads(agent)
            for name in self._loads:
                self._send(name, signal.SIGSTOP)
            self._turns = ["", *[turn for name in self._loads for turn in (name, "")] * self._rounds]
        elif time.monotonic() - self._start[0] < _BLOCK_SECONDS:
            return
        else:
            self.blocks.append((self._turns[0], (agent.frame - self._start[1]) / (time.monotonic() - self._start[0])))
            self._send(self._turns.pop(0), signal.SIGSTOP)
        if not self._turns:
            for name in self._loads:
                self._send(name, signal.SIGCONT)
            raise _Done
        self._send(self._turns[0], signal.SIGCONT)
        self._start = (time.monotonic(), agent.frame)

    def _send(self, load: str, number: int) -> None:
        for pid in self._loads.get(load, ()):
            for process in (psutil.Process(pid), *psutil.Process(pid).children(recursive=True)):
                with contextlib.suppress(psutil.NoSuchProcess):
                    process.send_signal(number)


def _loads(
    setting: str, rig: Rig, stack: contextlib.ExitStack, console: io.StringIO, agent: Any
) -> dict[str, list[int]]:
    """Each load's title and processes, once they are all at work."""
    if setting == "terminal":
        peer = stack.enter_context(rig.peer("flat-out", rig.run / "nn"))
        peer.wait_for("ready")
        agent.save(str(rig.run / "nn" / "first"))
        peer.wait_for("acted at")
        words = (f"dir_to_monitor={rig.run}", "evaluation=True", "headless=True", *rig.flags())
        player = stack.enter_context(Program("player.py", *words, cwd=rig.run.parent))
        player.wait_for(lambda: read_json(rig.run / "eval" / "status.json").get("state") in ("scoring", "waiting"))
        return {"a busy player.py in another terminal": [player.process.pid], "rl_games' player": [peer.process.pid]}
    wait_until(lambda: scores(rig.run), timeout=1000)
    if setting == "viewer":
        url = wait_until(lambda: re.search(r"http://\S+", console.getvalue()))[0]
        stack.enter_context(Program("-uc", _WATCH, url, cwd=rig.run.parent)).wait_for("watching")
    title = "a busy worker, videos and a client watching 16 Ants" if setting == "viewer" else "a busy worker"
    return {title: [child.pid for child in psutil.Process().children()]}


def _timed(method: Callable[..., None], seconds: list[float]) -> Callable[..., None]:
    def timing(*arguments: Any) -> None:
        started = time.perf_counter()
        method(*arguments)
        seconds.append(time.perf_counter() - started)

    return timing


def measure(rig: Rig) -> None:
    """Trains three times, each in a fresh process. The first makes the run that the other benchmarks use."""
    for setting, name in (("worker", rig.run.name), ("viewer", "viewer"), ("terminal", "terminal")):
        own = dataclasses.replace(rig, run=rig.run.with_name(name))
        # What train.py sets for a worker. Here torch is imported before it can.
        policy = {} if setting == "terminal" else {"OMP_WAIT_POLICY": "PASSIVE"}
        with mock.patch.dict(os.environ, policy):
            process = multiprocessing.get_context("spawn").Process(target=_train_and_report, args=(own, setting))
            process.start()
        process.join()
        assert process.exitcode == 0


def _train_and_report(rig: Rig, setting: str) -> None:
    words = ["train", "task=Ant", f"experiment={rig.run.name}", f"train.params.config.train_dir={rig.run.parent}"]
    words += [f"sim_device={rig.device}", f"rl_device={rig.device}", *rig.flags()]
    # Checkpoints come faster than they can be scored, so that the scorer is always busy.
    words += ["max_iterations=1000000", "train.params.config.save_frequency=5"]
    words += ["num_envs=4", "task.env.episodeLength=5"] if rig.rehearsal else []
    words += _FLAGS[setting]
    publishing: list[float] = []
    train = trainer.train
    with contextlib.ExitStack() as stack, contextlib.redirect_stdout(io.StringIO()) as console:
        board = Switchboard(rig.rounds, lambda agent: _loads(setting, rig, stack, console, agent))
        trainer.train = lambda params, env, terminal, seen, *rest: train(params, env, terminal, [*seen, board], *rest)
        snapshots.Snapshots._publish = _timed(snapshots.Snapshots._publish, publishing)
        isaac_eval(words)
    assert board.blocks, console.getvalue()

    ratios: dict[str, list[float]] = {}
    for (_, before), (load, speed), (_, after) in zip(board.blocks[::2], board.blocks[1::2], board.blocks[2::2]):
        ratios.setdefault(load, []).append(2 * speed / (before + after))
    on_cpu = rig.device == "cpu" and not rig.rehearsal
    target = ((0.97, 0.95), (0.98, 0.93))[on_cpu][setting == "viewer"]
    for (load, samples), aim in zip(ratios.items(), (f"{target} or more", "")):
        report(f"Training speed beside {load}, over without", samples, aim)
    report(
        f"Training alone ({setting} run), steps/s",
        [speed for _, speed in board.blocks[::2]],
        "" if on_cpu else "above 540k",
    )
    if setting == "worker":
        lag = statistics.median(line["cost"]["lag_seconds"] for line in scores(rig.run))
        report("Lag of a score, s", [lag], "", "median; the worker ran half of the time")
        report("Snapshots every 30 s, % of the trainer's time", [100 * spent / 30 for spent in publishing], "under 0.2")

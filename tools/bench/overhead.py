"""What a load costs training: it is switched on and off many times inside one training run."""

from __future__ import annotations

import contextlib
import dataclasses
import io
import multiprocessing
import os
import re
import signal
import time
from typing import Any, Callable, NamedTuple, Sequence
from unittest import mock

import numpy as np
import psutil

from isaac_eval.cli.main import main as isaac_eval
from isaac_eval.trainers.rl_games.training import runner as training
from isaac_eval.trainers.rl_games.training import snapshots
from tests.support import Program, scores, wait_until
from tools.bench.setup import BenchSetup, report

_BLOCK_SECONDS = 0.3  # at least; a block is whole epochs
_FLAGS = {
    "worker": ["eval_worker=True", "headless=True"],
    "viewer": ["eval_worker=True", "capture_video=True", "viewer.port=0"],
    "terminal": [],
    "spinning": [],  # torch's default, as in a user's own script
}
SETTINGS = list(_FLAGS)
_WATCH = """
import sys, time
from tools.spectator import Spectator
with Spectator(sys.argv[1]) as spectator:
    while True:
        if spectator.figure("step"):
            print("updates", spectator.updates)
        time.sleep(1)
"""


class _Done(KeyboardInterrupt):
    pass


class Load(NamedTuple):
    title: str
    pids: list[int]
    client: Program | None = None  # of the viewer
    every: int = 1  # rounds

    def send(self, number: int) -> None:
        for process in self._processes():
            with contextlib.suppress(psutil.NoSuchProcess):
                process.send_signal(number)

    def work_done(self) -> np.ndarray:
        """CPU seconds, and updates that the client has received: a load that only starved would cost nothing."""
        seconds = 0.0
        for process in self._processes():
            with contextlib.suppress(psutil.NoSuchProcess):
                seconds += sum(process.cpu_times()[:4])
        return np.array([seconds, int(re.findall(r"updates (\d+)\n", self.client.output)[-1]) if self.client else 0])

    def _processes(self) -> list[psutil.Process]:
        roots = [psutil.Process(pid) for pid in self.pids]
        return [process for root in roots for process in (root, *root.children(recursive=True))]


class Block(NamedTuple):
    load: Load | None
    seconds: float
    speed: float  # training's steps a second


class LoadSwitcher(training.TrainerCallback):
    """Stops and continues whole process trees between epochs. Each block with a load lies between two without."""

    def __init__(self, rounds: int, start_loads: Callable[[Any], list[Load]]) -> None:
        self.loads: list[Load] = []
        self.blocks: list[Block] = []
        self.work: dict[str, np.ndarray] = {}  # what each load did in its blocks
        self._rounds = rounds
        self._start_loads = start_loads
        self._turns: list[Load | None] = []
        self._start = (0.0, 0)

    def epoch_ended(self, agent: Any) -> None:
        seconds = time.monotonic() - self._start[0]
        if not self.loads:
            self.loads = self._start_loads(agent)
            for load in self.loads:
                load.send(signal.SIGSTOP)
                self.work[load.title] = -load.work_done()
            due = [load for index in range(self._rounds) for load in self.loads if index % load.every == 0]
            self._turns = [None, *(turn for load in due for turn in (load, None))]
        elif seconds < _BLOCK_SECONDS:
            return
        else:
            ended = self._turns.pop(0)
            self.blocks.append(Block(ended, seconds, (agent.frame - self._start[1]) / seconds))
            if ended:
                ended.send(signal.SIGSTOP)
        if not self._turns:
            for load in self.loads:
                self.work[load.title] += load.work_done()
                load.send(signal.SIGCONT)
            raise _Done
        if self._turns[0]:
            self._turns[0].send(signal.SIGCONT)
        self._start = (time.monotonic(), agent.frame)

    def ratios(self, load: Load) -> list[float]:
        """Each block's loss of time, set against the mean block, since a mean of quotients would lean upward."""
        threes = zip(self.blocks[::2], self.blocks[1::2], self.blocks[2::2])
        pairs = [((1 / a.speed + 1 / b.speed) / 2, 1 / own.speed) for a, own, b in threes if own.load is load]
        alone, beside = np.array(pairs).T
        return list(1 - (beside - alone) / beside.mean())

    def activity(self, load: Load) -> str:
        share, updates = self.work[load.title] / sum(block.seconds for block in self.blocks if block.load is load)
        return f"it got {share:.0%} of a core" + (f"; {updates:.0f} updates/s" if load.client else "")


def _loads(
    setting: str, bench: BenchSetup, stack: contextlib.ExitStack, console: io.StringIO, agent: Any
) -> list[Load]:
    """Returns once they are all at work."""
    if setting in ("terminal", "spinning"):
        del os.environ["OMP_WAIT_POLICY"]  # another terminal would not have it
        words = (f"dir_to_monitor={bench.run}", "evaluation=True", "headless=True", *bench.flags())
        agent.save(str(bench.run / "nn" / "first"))
        player = stack.enter_context(Program("player.py", *words, cwd=bench.run.parent))
        player.wait_for(lambda: scores(bench.run))
        if setting == "spinning":
            return [Load("the same, where torch's threads spin", [player.process.pid])]
        peer = stack.enter_context(bench.peer("flat-out", bench.run / "nn"))
        peer.wait_for("ready")
        agent.save(str(bench.run / "nn" / "second"))
        peer.wait_for("acted at")
        return [
            Load("a busy player.py in another terminal", [player.process.pid]),
            Load("rl_games' player", [peer.process.pid], every=5),
        ]
    wait_until(lambda: scores(bench.run), timeout=1000)
    title, client = "a busy worker", None
    if setting == "viewer":
        url = wait_until(lambda: re.search(r"http://\S+", console.getvalue()))[0]
        client = stack.enter_context(Program("-uc", _WATCH, url, cwd=bench.run.parent))
        client.wait_for(lambda: re.search(r"updates \d+\n", client.output))
        title += ", videos and a client watching 16 Ants"
    load = Load(title, [child.pid for child in psutil.Process().children()], client)
    return [load] if client else [load, Load("nothing, as a check of the method", [])]


def _timed(method: Callable[..., None], seconds: list[float]) -> Callable[..., None]:
    def timing(*arguments: Any) -> None:
        started = time.perf_counter()
        method(*arguments)
        seconds.append(time.perf_counter() - started)

    return timing


def measure(bench: BenchSetup, settings: Sequence[str]) -> None:
    """Trains once for each setting, in a fresh process. The first makes the run that the other benchmarks use."""
    for setting in settings or SETTINGS[: 3 if bench.for_gpu else None]:
        own = dataclasses.replace(bench, run=bench.run.with_name(setting)) if bench.run.exists() else bench
        # What train.py sets. Here torch is imported before it can.
        policy = {} if setting == "spinning" else {"OMP_WAIT_POLICY": "PASSIVE"}
        with mock.patch.dict(os.environ, policy):
            process = multiprocessing.get_context("spawn").Process(target=_train_and_report, args=(own, setting))
            process.start()
        process.join()
        assert process.exitcode == 0


def _train_and_report(bench: BenchSetup, setting: str) -> None:
    words = ["train", "task=Ant", f"experiment={bench.run.name}", f"train.params.config.train_dir={bench.run.parent}"]
    words += [f"sim_device={bench.device}", f"rl_device={bench.device}", *bench.flags(device="auto")]
    # Checkpoints come faster than they can be scored, so that the scorer is always busy.
    words += ["max_iterations=1000000", "train.params.config.save_frequency=5"]
    words += ["num_envs=4", "task.env.episodeLength=5"] if bench.rehearsal else []
    words += _FLAGS[setting]
    publishing: list[float] = []
    train = training.train
    with contextlib.ExitStack() as stack, contextlib.redirect_stdout(io.StringIO()) as console:
        switcher = LoadSwitcher(bench.rounds, lambda agent: _loads(setting, bench, stack, console, agent))
        training.train = lambda params, env, terminal, seen, *rest: train(
            params, env, terminal, [*seen, switcher], *rest
        )
        snapshots.Snapshots._publish = _timed(snapshots.Snapshots._publish, publishing)
        isaac_eval(words)
    assert switcher.blocks, console.getvalue()

    target = ((0.98, 0.93), (0.97, 0.95))[bench.for_gpu][setting == "viewer"]
    for load, aim in zip(switcher.loads, (f"{target} or more", "")):
        report(f"Training speed beside {load.title}, over without", switcher.ratios(load), aim, switcher.activity(load))
    if setting == "viewer":
        report("Videos made meanwhile", [len(list((bench.run / "eval" / "videos").glob("epoch_*.mp4")))])
    alone = [block.speed for block in switcher.blocks[::2]]
    report(f"Training alone ({setting} run), steps/s", alone, "above 540k" if bench.for_gpu else "")
    if setting == "worker":
        costs = [line["cost"] for line in scores(bench.run)]
        running = sum(block.seconds for block in switcher.blocks if block.load is switcher.loads[0])
        if bench.for_gpu:
            share = (costs[-1]["gpu_seconds"] - costs[0]["gpu_seconds"]) / running
            report(
                "The worker's share of GPU time", [share], "", f"it chose {scores(bench.run)[0]['settings']['device']}"
            )
        report("Snapshots every 30 s, % of the trainer's time", [100 * spent / 30 for spent in publishing], "under 0.2")

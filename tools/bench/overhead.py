"""What each load costs training. All are switched on and off in turn, many times, inside one training run."""

from __future__ import annotations

import contextlib
import io
import re
import signal
import statistics
import time
from typing import Any, Callable

import psutil

from isaac_eval.cli.main import main as isaac_eval
from isaac_eval.run_folder.files import read_json
from isaac_eval.training import snapshots, trainer
from tests.support import Program, scores, wait_until
from tools.bench.rig import Rig, report

_BLOCK_SECONDS = 0.7
_WATCH = (
    "import sys, time; from tools.spectator import Spectator\nwith Spectator(sys.argv[1]): print('in'); time.sleep(1e6)"
)


class _Done(KeyboardInterrupt):
    pass


class Switchboard(trainer.Onlooker):
    """Stops and continues whole process trees between epochs. Each block with a load lies between two without."""

    def __init__(self, rig: Rig, stack: contextlib.ExitStack) -> None:
        self._rig = rig
        self._stack = stack
        self._loads: dict[str, list[int]] = {}
        self._turns: list[str] = []
        self.blocks: list[tuple[str, float]] = []  # the load, and training's steps a second
        self._start = (0.0, 0)

    def epoch_ended(self, agent: Any) -> None:
        if not self._loads:
            self._start_loads(agent)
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

    def _start_loads(self, agent: Any) -> None:
        rig, enter = self._rig, self._stack.enter_context

        def follower(name: str, *flags: str) -> Program:
            out = rig.run.parent / name
            words = (f"dir_to_monitor={rig.run}", "evaluation=True", f"eval.out={out}/eval", *rig.flags(), *flags)
            program = enter(Program("player.py", *words, cwd=rig.run.parent))
            program.wait_for(lambda: scores(out))
            return program

        wait_until(lambda: scores(rig.run), timeout=1000)
        other = follower("other", "headless=True")
        shown = follower("shown", "capture_video=True", "video.minutes=1", "viewer.port=0")
        url = shown.wait_for(lambda: re.search(r"http://\S+", shown.output))[0]
        client = enter(Program("-uc", _WATCH, url, cwd=rig.run.parent))
        client.wait_for("in")
        peer = enter(rig.peer("flat-out", rig.run / "nn"))
        peer.wait_for("ready")
        agent.save(str(rig.run / "nn" / "first"))
        peer.wait_for("acted at")
        self._loads = {
            "as eval_worker=True": [read_json(rig.run / "eval" / "status.json")["pid"]],
            "from another terminal": [other.process.pid],
            "with videos and a client watching 16 Ants": [shown.process.pid, client.process.pid],
            "rl_games' player instead": [peer.process.pid],
        }
        for name in self._loads:
            self._send(name, signal.SIGSTOP)
        self._turns = ["", *[turn for name in self._loads for turn in (name, "")] * rig.rounds]


def _timed(method: Callable[..., None], seconds: list[float]) -> Callable[..., None]:
    def timing(*arguments: Any) -> None:
        started = time.perf_counter()
        method(*arguments)
        seconds.append(time.perf_counter() - started)

    return timing


def measure(rig: Rig, *more: str) -> None:
    """Trains the run that the other benchmarks use."""
    words = ["train", "task=Ant", "eval_worker=True", "headless=True", f"experiment={rig.run.name}", *rig.flags()]
    words += [f"train.params.config.train_dir={rig.run.parent}", f"sim_device={rig.device}", f"rl_device={rig.device}"]
    # Checkpoints come faster than they can be scored, so that every scorer is always busy.
    words += ["max_iterations=1000000", "train.params.config.save_frequency=10", *more]
    words += ["num_envs=4", "task.env.episodeLength=5"] if rig.rehearsal else []
    publishing: list[float] = []
    train = trainer.train
    with contextlib.ExitStack() as stack, contextlib.redirect_stdout(io.StringIO()) as console:
        board = Switchboard(rig, stack)
        trainer.train = lambda params, env, terminal, onlookers, *rest: train(
            params, env, terminal, [*onlookers, board], *rest
        )
        snapshots.Snapshots._publish = _timed(snapshots.Snapshots._publish, publishing)
        isaac_eval(words)
    assert board.blocks, console.getvalue()

    ratios: dict[str, list[float]] = {}
    for (_, before), (load, speed), (_, after) in zip(board.blocks[::2], board.blocks[1::2], board.blocks[2::2]):
        ratios.setdefault(load, []).append(2 * speed / (before + after))
    on_cpu = rig.device == "cpu" and not rig.rehearsal
    targets = ("0.98 or more", "0.98 or more", "0.93 or more") if on_cpu else ("0.97 or more",) * 2 + ("0.95 or more",)
    report("Training alone, steps/s", [speed for _, speed in board.blocks[::2]], "" if on_cpu else "above 540k")
    for (load, samples), target in zip(ratios.items(), (*targets, "")):
        report(f"Training speed with the scorer busy: {load}", samples, target)
    lag = statistics.median(line["cost"]["lag_seconds"] for line in scores(rig.run))
    report("Lag of a score, s", [lag], "", "median; the worker ran in one block of eight")
    report("Snapshots every 30 s, % of the trainer's time", [100 * spent / 30 for spent in publishing], "under 0.2")

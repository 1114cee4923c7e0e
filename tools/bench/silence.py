"""How soon each command says something, and the longest that it then stays silent: in a terminal, and in a pipe."""

from __future__ import annotations

import compileall
import contextlib
import os
import pty
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Iterator, Sequence

import numpy as np

from tests.support import REPO
from tools import release
from tools.bench.robot import subject
from tools.bench.setup import BenchSetup, report

_TURNS = 3
_TABLE_HEADER = "95% +-"  # which is printed with the first row
# In an order in which each finds what it needs. Each has its words, and the text at which one that stays is stopped.
_COMMANDS = (
    ("play RUN headless=True eval.confirm_episodes=16", ""),
    ("view RUN viewer.port=0", "Viewer: "),
    ("check RUN min.length=1", ""),
    ("margins RUN axes=[delay]", ""),
    ("diagnose RUN", ""),
    ("preflight RUN eval.preflight_episodes=2", ""),
    ("export RUN", ""),
    ("report RUN", ""),
    ("train task=Cartpole max_iterations=5 eval_worker=True headless=True eval.retest_episodes=0", ""),
)


def silences(bench: BenchSetup) -> None:
    """Each command is timed once in a terminal and once in a pipe. The silence before its exit counts too."""
    _compile(REPO)
    times: dict[str, list[list[float]]] = {}
    for in_a_terminal in (True, False):
        with _unscored_run() as (folder, robot):
            for line, until in _COMMANDS:
                command, *words = line.split()
                if command == "play":  # and the run remembers its task for the others
                    words += [f"robot={robot}", "eval.task.episode_seconds=4"]
                if command not in ("export", "report"):  # which score nothing
                    words.append("eval.episodes=16")
                timed = times_of_output([command, *words], folder, in_a_terminal, until)
                times.setdefault(command, []).append(timed)
    for command, both in times.items():
        first = "; ".join(f"{each[0]:.2f}" for each in both)
        longest = "; ".join(f"{np.diff([0, *each]).max():.2f}" for each in both)
        note = f"first line after {first} s, of {both[-1][-1]:.1f} s in all"
        print(f"| Longest silence of {command} in a terminal; in a pipe, s | {longest} | 2 | {note} |", flush=True)


def first_score(bench: BenchSetup) -> None:
    """From the command to a robot's first score in a terminal, with default settings: here and in the last release."""
    sources = REPO, release.checkout()
    times: dict[Path, list[list[float]]] = {source: [] for source in sources}
    for source in sources:
        _compile(source)
    for source in sources * _TURNS:
        with _unscored_run() as (folder, robot):
            words = ["play", "RUN", f"robot={robot}", "headless=True"]
            times[source].append(times_of_output(words, folder, True, _TABLE_HEADER, source))
    for title, place in (("line", 0), ("score", -1)):
        now, before = (np.array([each[place] for each in times[source]]) for source in sources)
        note = f"{now.mean():.2f} s; the release: {before.mean():.2f} s"
        report(f"Time to a robot's first {title}, over the last release's", list(now / before), note=note)


def _compile(source: Path) -> None:
    """As pip does, or a start would be timed with the compiling of the package."""
    compileall.compile_dir(source / "isaac_eval", quiet=1)


@contextlib.contextmanager
def _unscored_run() -> Iterator[tuple[Path, Path]]:
    """A folder that holds a robot's run as RUN, and the robot's file."""
    with tempfile.TemporaryDirectory() as name:
        _, checkpoint, robot = subject(Path(name))
        shutil.copytree(checkpoint.parent, Path(name, "RUN"), ignore=shutil.ignore_patterns("eval"))
        yield Path(name), robot


def times_of_output(
    words: Sequence[str], cwd: Path, in_a_terminal: bool, until: str = "", source: Path = REPO
) -> list[float]:
    """The seconds from a command's start to each piece of its output, and then to its end, or to the text `until`."""
    ours, theirs = pty.openpty() if in_a_terminal else os.pipe()
    environment = {**os.environ, "PYTHONPATH": str(source), "TERM": "xterm"}
    started, times, output = time.perf_counter(), [], b""
    with subprocess.Popen(
        [sys.executable, "-m", "isaac_eval", *words], cwd=cwd, env=environment, stdout=theirs, stderr=theirs
    ) as process:
        os.close(theirs)
        for chunk in _chunks(ours):
            times.append(time.perf_counter() - started)
            output += chunk
            if until and until.encode() in output:
                process.terminate()
                return times
    assert process.returncode == 0, output.decode(errors="replace")
    return [*times, time.perf_counter() - started]


def _chunks(descriptor: int) -> Iterator[bytes]:
    with open(descriptor, "rb", buffering=0) as file, contextlib.suppress(OSError):  # a terminal's end of file
        yield from iter(lambda: file.read(65536), b"")

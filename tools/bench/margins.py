"""How long all margins of a real Go2 policy take, against the last release."""

from __future__ import annotations

import json
import shutil
import time
from pathlib import Path

from isaac_eval.results.axes import AXES
from tests.support import REPO, SHARED_RUNS, Program
from tools import release
from tools.bench.setup import BenchSetup, report

_RUN, _CHECKPOINT = SHARED_RUNS / "isaaclab_go2_flat", "model_8k.pt"
_ROBOT = SHARED_RUNS.parent / "robots" / "go2" / "go2.urdf"


def _timed_margins(source: Path, folder: Path) -> tuple[float, int]:
    """The seconds that the whole command takes with that source, and the disturbed episodes that it plays."""
    (folder / "params").mkdir(parents=True)
    for path in (_RUN / _CHECKPOINT, *(_RUN / "params").iterdir()):
        shutil.copyfile(path, folder / path.relative_to(_RUN))
    words = ("margins", _CHECKPOINT, f"robot={_ROBOT}", "eval.device=cpu")  # a file, so that nothing is scored first
    started = time.perf_counter()
    with Program("-m", "isaac_eval", *words, cwd=folder, env={"PYTHONPATH": str(source)}) as command:
        status, seconds = command.process.wait(), time.perf_counter() - started
        assert status == 0, command.output
    margins = json.loads((folder / "eval" / "margins.json").read_text())["margins"]
    assert len(margins) == 7, margins
    levels = [(name, level) for name, margin in margins.items() for level in margin["levels"]]
    return seconds, sum(level["episodes"] for name, level in levels if AXES[name].strength(level["level"]))


def against_release(bench: BenchSetup) -> None:
    title = "All margins of a Go2: time over the last release's"
    if not _RUN.is_dir():
        print(f"| {title} | | 0.5 or less | needs the run {_RUN} |", flush=True)
        return
    sources = {"ours": REPO, "released": release.checkout()}
    (now, count), (before, old_count) = (
        _timed_margins(source, bench.run.with_name(f"margins-{name}")) for name, source in sources.items()
    )
    report(title, [now / before], "0.5 or less", f"{now:.0f} s and {before:.0f} s; {count} and {old_count} episodes")

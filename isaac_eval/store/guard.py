"""Refuses an output folder through which a write could reach a file that is not ours.

A run folder may come from a stranger, and an archive can hold links. Each command that writes asks here first.
"""

from __future__ import annotations

import contextlib
import os
import stat
from pathlib import Path
from typing import Iterator

from isaac_eval.errors import UsageError
from isaac_eval.store.files import JsonLines
from isaac_eval.store.layout import OutFolder
from isaac_eval.store.same_run import refuse_other_run

# What we write besides the paths of an OutFolder. `eval.out` may hold anything else, which we never touch.
_OTHER_NAMES = ("videos", "usd", "outdated", "wandb", "wandb.json", "report.html", "report.csv")
_OUR_JSON = b'{\n "version": '  # as write_json begins a file


def refuse_unsafe(out: OutFolder) -> None:
    """Raises UsageError unless all that we may write to is plain files and folders. `out.root` itself may be a link."""
    entries = _our_entries(out)
    if out.root.is_symlink():
        _refuse_foreign_target(out, [entry for entry in entries if entry.name != "wandb"])  # which is only added to
    for entry in entries:
        for path, status in _beneath(entry):
            if fault := _fault_of(path, status, out):
                raise UsageError(f"{path} {fault}, or write elsewhere with eval.out=DIR.")
    if out.results.exists():
        refuse_other_run(out)


def _our_entries(out: OutFolder) -> list[Path]:
    names = {path.name for path in vars(out).values() if isinstance(path, Path) and path.parent == out.root}
    names.update(_OTHER_NAMES)
    try:
        return sorted(path for path in out.root.iterdir() if path.name in names or path.name.startswith("best."))
    except OSError:  # the first write tells of that
        return []


def _beneath(entry: Path) -> Iterator[tuple[Path, os.stat_result]]:
    """This entry and all under it. No link is followed."""
    waiting = [entry]
    while waiting:
        with contextlib.suppress(OSError):  # a scorer may be deleting it
            path = waiting.pop()
            status = path.lstat()
            yield path, status
            if stat.S_ISDIR(status.st_mode) and entry.name != "wandb":  # W&B keeps links of its own there
                waiting += path.iterdir()


def _fault_of(path: Path, status: os.stat_result, out: OutFolder) -> str:
    """What is wrong with it and the remedy, or nothing."""
    if stat.S_ISLNK(status.st_mode):
        return f"is a link to {os.readlink(path)}, and nothing is written through one. Remove it or make it a copy"
    if stat.S_ISDIR(status.st_mode):
        return ""
    if not stat.S_ISREG(status.st_mode):
        return "is neither a file nor a folder. Remove it"
    is_changed_in_place = path.suffix in (".jsonl", ".lock") or out.summaries in path.parents
    if is_changed_in_place and status.st_nlink > 1:
        return "is a hard link, so a write to it would change another file too. Make it a copy"
    return ""


def _refuse_foreign_target(out: OutFolder, entries: list[Path]) -> None:
    """The user may have made the link, or a stranger. So nothing at its end may be lost or come to run."""
    target = Path(os.path.realpath(out.root))
    if out.root.parent.name == "eval" and out.root.name.startswith("exported_"):
        cause = "a folder outside the run's own eval/"
    elif target.name in ("site-packages", "dist-packages"):
        cause = "where Python would run a best.pth"
    elif entries and not any(map(_is_our_record, entries)):
        cause = f"whose {entries[0].name} is not isaac-eval's and could be overwritten"
    else:
        return
    raise UsageError(f"{out.root} is a link to {target}, {cause}. Remove it, or write elsewhere with eval.out=DIR.")


def _is_our_record(path: Path) -> bool:
    if path.is_file():
        with contextlib.suppress(OSError), path.open("rb") as file:
            if path.suffix == ".jsonl":
                return "settings_id" in next(JsonLines(path).read_new(), {})
            return path.name == "scorer.lock" or file.read(len(_OUR_JSON)) == _OUR_JSON
    return False

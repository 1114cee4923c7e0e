"""Finds a run's motion, and ties a task to its content. Importing this loads neither torch nor MuJoCo."""

from __future__ import annotations

import contextlib
import os
import re
from pathlib import Path
from typing import TYPE_CHECKING, Iterator

import msgspec

from isaac_eval.errors import UsageError
from isaac_eval.formats.checkpoint import checkpoint_names
from isaac_eval.formats.motion import MotionFile, is_csv
from isaac_eval.tasks.rebuilt.contract import Reading
from isaac_eval.tasks.rebuilt.readers.protocol import RunFiles
from isaac_eval.tasks.rebuilt.tracking.contract import TrackingContract
from isaac_eval.tasks.rebuilt.tracking.files import load_motion
from isaac_eval.terminal import short_path

if TYPE_CHECKING:
    from isaac_eval.tasks.robots.robot import Robot

_FOLDERS = ("", "params", "param", "exported", "motion", "motions")  # of a run
LEVELS_UP = 7  # from a run to the checkout that it lies in, at most


def attach_motion(reading: Reading, robot: Robot, named: str, files: RunFiles | None, is_task_file: bool) -> None:
    """Gives a tracking task the motion that the user has `named`, or else its own from in or about the run.

    The path in a user's task file is taken as it stands, and no other motion is looked for. If none is found, the task
    stays without, and refuses to be built.
    """
    contract = reading.contract
    if not isinstance(contract, TrackingContract):
        if named:
            raise UsageError(f"motion= is for tracking tasks, and {reading.origin} describes none. Leave it out.")
        return
    settings = contract.motion
    if named or not files:
        path = Path(named) if named else None
    elif is_task_file and settings.file:
        path = _beside(settings.file, files.root)
    else:
        path = _find(settings.file, files, reading.notes)
    if not path:
        settings.digest = ""
        return
    motion = load_motion(path)
    if named and settings.file and _name(settings.file) != path.name and motion.digest != settings.digest:
        # All of these were said of another file.
        contract.motion = settings = msgspec.structs.replace(settings, fps=None, quaternion=None, joint_order=None)
        settings.start, settings.end = 0.0, None
    if is_csv(settings.file) and not is_csv(path):  # the CSV's rate is not that of what was made from it
        settings.fps = None
    settings.file, settings.digest, settings.frames = os.path.abspath(path), motion.digest, len(motion.position)
    if settings.joint_order is None:
        settings.joint_order = _order_of_columns(contract, motion, robot)
    if named:
        reading.sources["motion"] = "set"


def _order_of_columns(contract: TrackingContract, motion: MotionFile, robot: Robot) -> list[str] | None:
    """The joints that the file names, or for a CSV the robot's motors. None where the format's usual order holds."""
    order = contract.joint_order
    if is_csv(contract.motion.file):
        names, usual = [name for name in contract.motor_order if name], robot.joints
    else:
        names, usual = list(motion.joint_names), robot.ordered(order) if isinstance(order, str) else order
    return None if names == [name for name in usual if name in names] else list(map(re.escape, names))


def _parts(saved: str) -> list[str]:
    """The names in a path of any system."""
    return [part for part in re.split(r"[/\\]", saved) if part not in ("", ".", "..")]


def _beside(saved: str, folder: Path) -> Path | None:
    """The file at a path that starts in this folder, or else the one that has moved along with the folder."""
    places = (folder / os.path.expanduser(saved), *(folder / each / _name(saved) for each in (*_FOLDERS, "..")))
    return next(filter(os.path.isfile, (*places, *_places(saved, folder))), None)


def _name(saved: str) -> str:
    return "".join(_parts(saved)[-1:])


def _find(saved: str, files: RunFiles, notes: list[str]) -> Path | None:
    """What lies in the run goes first, since the saved path may hold another motion by now."""
    root, name = files.root, _name(saved)
    nearby = [root / saved, *(root / folder / name for folder in _FOLDERS)] if name else []
    path = (
        next((path for path in nearby if root in path.parents and os.path.isfile(path)), None)
        or _export_with_motion([files.only] if files.only and files.only.suffix == ".onnx" else [])
        or _export_with_motion(_files(root, ".onnx"))
        or next(filter(os.path.isfile, _places(saved, root)), None)
    )
    if not path and (path := _only_motion(root, with_csv=not saved)) and saved:
        notes.append(f"The run's motion {name} is not here, so {short_path(path)} is taken for it.")
    return path


def _places(saved: str, root: Path) -> Iterator[Path]:
    """The saved path, and each end of it under each folder above the run.

    An end has a folder's name in it, since W&B calls every motion motion.npz.
    """
    parts = _parts(saved)
    if parts and os.path.isabs(saved):
        yield Path(saved)
    for start in range(max(0, len(parts) - 2 * LEVELS_UP), len(parts) - 1):
        yield from (folder.joinpath(*parts[start:]) for folder in (root, *root.parents)[: LEVELS_UP + 1])


def _files(root: Path, suffix: str) -> list[Path]:
    return [root / folder / name for folder in _FOLDERS for name in sorted(checkpoint_names(root / folder, suffix))]


def _export_with_motion(exports: list[Path]) -> Path | None:
    """One of these that has a motion inside, unless several have different ones."""
    found: dict[str, Path] = {}
    for path in exports:
        with contextlib.suppress(UsageError):
            if not (motion := load_motion(path)).is_played:  # ours may hold a part, or a motion that was only tried
                found.setdefault(motion.digest, path)
    return next(iter(found.values())) if len(found) == 1 else None


def _only_motion(root: Path, with_csv: bool) -> Path | None:
    """The run's one motion. An .npz stands for the CSV of its name, from which it was made."""
    paths = {
        path.stem: path for suffix in ((".csv", ".npz") if with_csv else (".npz",)) for path in _files(root, suffix)
    }
    sound = []
    for path in paths.values():
        with contextlib.suppress(UsageError):  # such as a log of training
            load_motion(path)
            sound.append(path)
    candidates = sound or list(paths.values())  # so that the user hears what is wrong with a damaged one
    return candidates[0] if len(candidates) == 1 else None

"""The motions that this process has read. Importing this loads neither torch nor MuJoCo."""

from __future__ import annotations

from pathlib import Path

from isaac_eval.errors import UsageError
from isaac_eval.formats.motion import MotionFile, read_motion
from isaac_eval.tasks.rebuilt.tracking.contract import Motion

_KEPT = 4
_loaded: dict[tuple[str, str], MotionFile] = {}  # by path and digest, the newest last


def load_motion(path: Path) -> MotionFile:
    """The motion that is in the file now."""
    motion = read_motion(path)
    _loaded.pop((str(path), motion.digest), None)
    _loaded[str(path), motion.digest] = motion
    for oldest in list(_loaded)[:-_KEPT]:
        _loaded.pop(oldest, None)
    return motion


def motion_of(settings: Motion) -> MotionFile:
    """The motion that a task was read with, although a trainer may be writing its export anew."""
    if not settings.digest:
        sought = f"its motion {settings.file} is not here" if settings.file else "it holds no motion, or several"
        raise UsageError(
            f"This run tracks a motion, and {sought}. Name it with motion=FILE: an .npz, a .csv, or an ONNX export "
            "that has it inside."
        )
    motion = _loaded.get((settings.file, settings.digest)) or load_motion(Path(settings.file))
    if motion.digest != settings.digest:
        raise UsageError(f"The motion {settings.file} has changed since this command began. Run the command again.")
    return motion

"""The motion of a deploy.yaml. Unitree's controller has its file, rate and part in a config.yaml some folders up."""

from __future__ import annotations

import contextlib
from pathlib import Path, PurePosixPath
from typing import TYPE_CHECKING, Iterator

from isaac_eval.errors import UsageError
from isaac_eval.formats.motion import is_csv
from isaac_eval.formats.yaml_data import read_yaml
from isaac_eval.tasks.rebuilt.readers.metadata import assume_stock_motors
from isaac_eval.tasks.rebuilt.readers.protocol import RunFiles
from isaac_eval.tasks.rebuilt.readers.tracking.finding import LEVELS_UP
from isaac_eval.tasks.rebuilt.readers.tracking.usual import assume_usual_task, usual_bodies
from isaac_eval.terminal import short_path
from isaac_eval.trees import Tree, lookup

if TYPE_CHECKING:
    from isaac_eval.tasks.rebuilt.readers.draft import Draft

_CONFIGS = ("config.yaml", "config/config.yaml", "deploy/robots/*/config/config.yaml")
_ROUNDING = 0.05  # the share by which two digits can miss a gain
_KEYS = {"fps": "fps", "time_start": "start", "time_end": "end"}


def read_deployed_motion(draft: Draft, files: RunFiles | None, joints: list[str], driven: list[str]) -> None:
    """Makes a tracking task of a draft that has its joints and their gains."""
    motion = usual_bodies(draft)
    assume_usual_task(draft, {**motion, **(_from_controller(draft, files) if files else {})})
    for key, names in (("stiffness", joints), ("damping", joints), ("action_scale", driven)):
        if isinstance(values := draft.get(key), list) and len(values) == len(names):
            draft.put(None, **{key: dict(zip(names, values))})
    assume_stock_motors(draft, driven, _ROUNDING)
    if lookup(draft.changes, "motion.anchor") is None:
        draft.assume("motion", f"A deploy.yaml names no anchor, so {motion['anchor']} is assumed.")


def _from_controller(draft: Draft, files: RunFiles) -> Tree:
    """What the controller's states that run this policy agree on."""
    path, states = next(_states(files), (None, []))
    if not path or len({state["motion_file"] for state in states}) > 1:
        return {}
    motion: Tree = {"file": states[0]["motion_file"]}
    for theirs, ours in _KEYS.items():
        value = states[0].get(theirs)
        if value is not None and all(state.get(theirs) == value for state in states):
            if isinstance(value, bool) or not isinstance(value, (int, float)):
                raise UsageError(f"In {short_path(path)}, {theirs} is {value!r}. Write it as a number.")
            motion[ours] = value
    if not is_csv(motion["file"]):  # the controller plays an .npz frame by frame
        motion.pop("fps", None)
    told = ", ".join(f"{theirs} {motion[ours]:g}" for theirs, ours in _KEYS.items() if ours in motion)
    if told:
        draft.notes.append(f"The motion is played as {short_path(path)} has it: {told}.")
    return motion


def _states(files: RunFiles) -> Iterator[tuple[Path, list[Tree]]]:
    """Each config.yaml that has states which run this policy on a motion, the nearest first."""
    root = files.root.absolute()
    for folder in (root, *root.parents)[: LEVELS_UP + 1]:
        with contextlib.suppress(OSError):
            for path in (path for pattern in _CONFIGS for path in sorted(folder.glob(pattern)) if path.is_file()):
                with contextlib.suppress(UsageError):
                    states = lookup(read_yaml(path, files.limits), "FSM")
                    own = [each for each in states.values() if _runs(each, root)] if isinstance(states, dict) else []
                    if own:
                        yield path, own


def _runs(state: object, root: Path) -> bool:
    folder, motion = lookup(state, "policy_dir"), lookup(state, "motion_file")
    return isinstance(folder, str) and isinstance(motion, str) and PurePosixPath(folder).name == root.name

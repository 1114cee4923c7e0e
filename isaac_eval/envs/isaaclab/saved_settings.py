"""Writes a run's saved values into the registered task's own settings.

Isaac Lab's `from_dict`, and a full load of mjlab's YAML, would import every function that the file names. Here only
plain values are taken over, and wherever the file names code, the task must already name the same.
"""

from __future__ import annotations

import dataclasses
import enum
import os
import re
from typing import Iterator, Mapping

from isaac_eval.errors import first_few
from isaac_eval.trees import Tree

# Where training ran, what it showed, and what it wrote.
_INCIDENTAL = re.compile(
    r"seed|scene\.(terrain\.)?num_envs|sim\.device|viewer|xr|teleop_devices|ui_window_class_type|(video_)?recorders"
    r"|export_io_descriptors|sim\.(default_)?visualizer_cfgs?|(.*\.)?\w*_dir"
)
_FILE = re.compile(r".*[/\\].*\.[A-Za-z]\w*")
_FILE_KEY = re.compile(r"(_file|policy_path)$")  # such as an actuator's network, which would be run
MODEL_SUFFIXES = (".usd", ".usda", ".usdc", ".usdz", ".urdf", ".xml")  # unlike a policy's file, these hold no code
_FAULTS_SHOWN = 4
_PLAIN = (bool, int, float, str, type(None))


def apply_saved(settings: object, saved: Tree, suffixes: tuple[str, ...] = MODEL_SUFFIXES) -> list[str]:
    """Changes `settings` in place. Returns what could not be applied, as phrases.

    A path is taken over only if its file has one of these `suffixes`.
    """
    return list(_apply(settings, saved, "", suffixes))


def listed(faults: list[str]) -> str:
    """The first few faults, as one phrase."""
    return first_few(faults, _FAULTS_SHOWN, "; ")


def _apply(node: object, saved: Mapping[str, object], prefix: str, suffixes: tuple[str, ...]) -> Iterator[str]:
    own = node if isinstance(node, dict) else vars(node)
    for key in [key for key in own if key not in saved and not _INCIDENTAL.fullmatch(f"{prefix}{key}")]:
        if isinstance(node, dict):
            del node[key]
        elif dataclasses.is_dataclass(own[key]):
            yield f"{prefix}{key} is not in the run"
    for key, value in saved.items():
        path = f"{prefix}{key}"
        if _INCIDENTAL.fullmatch(path):
            continue
        if key not in own and not isinstance(node, dict):
            yield f"{path} is not in the task"
            continue
        faults: list[str] = []
        own[key] = _merged(own.get(key), value, path, faults, suffixes)
        yield from faults


def _merged(own: object, saved: object, path: str, faults: list[str], suffixes: tuple[str, ...]) -> object:
    def keep(fault: str = "") -> object:
        faults.extend([f"{path} {fault}"] if fault else [])
        return own

    if saved is None:
        return None
    if callable(own):
        name = _name_of(own)
        same = saved in (name, name.replace(":", ".")) or (
            name.endswith(":<lambda>") and str(saved).startswith("lambda")
        )
        return keep("" if same else f"names other code ({saved})")
    if dataclasses.is_dataclass(own) or isinstance(own, dict):
        if not isinstance(saved, Mapping):
            return keep("must be a group of settings")
        faults.extend(_apply(own, saved, f"{path}.", suffixes))
        return own
    if isinstance(own, enum.Enum):
        return next((member for member in type(own) if saved in (member.value, [member.value])), own)
    if isinstance(own, slice):
        if saved == [own.start, own.stop, own.step]:
            return own
        own = None
    if not isinstance(own, (*_PLAIN, list, tuple)):  # a tensor or a space, which YAML does not hold as plain data
        return own
    if isinstance(saved, Mapping):
        # In place of None this may be a table of numbers, or else a class's settings, which only code could build.
        if own is None and all(isinstance(value, (int, float, list)) for value in saved.values()):
            return _merged({}, saved, path, faults, suffixes)
        return keep("is a group of settings in the run only")
    if isinstance(saved, list):
        parts = list(own) if isinstance(own, (list, tuple)) and len(own) == len(saved) else [None] * len(saved)
        merged = [
            _merged(part, value, f"{path}.{index}", faults, suffixes)
            for index, (part, value) in enumerate(zip(parts, saved))
        ]
        return tuple(merged) if isinstance(own, tuple) else merged
    if not isinstance(saved, str) or saved == own:
        return saved
    if _FILE.fullmatch(saved) or _FILE.fullmatch(str(own)) or _FILE_KEY.search(path):
        if saved.endswith(suffixes) and os.path.isfile(saved):
            return saved
        # The same file, under another machine's asset root.
        same = isinstance(own, str) and os.path.basename(own) == os.path.basename(saved)
        return keep("" if same else f"names a file that is missing or is no model ({saved})")
    if ":" in saved:
        return keep(f"names other code ({saved})")
    return keep(f"must be a number, not {saved!r}") if isinstance(own, (int, float)) else saved


def _name_of(function: object) -> str:
    """A callable's `module:name`. From 3.0 on it may be a string, which imports what it names when it is called."""
    if isinstance(function, str):
        return str(function)
    return f"{function.__module__}:{getattr(function, '__name__', '')}"

"""task.yaml: a contract, and where each of its values came from. Importing this loads neither torch nor MuJoCo."""

from __future__ import annotations

import contextlib
import os
from pathlib import Path

import yaml

from isaac_eval.errors import UsageError
from isaac_eval.formats.yaml_data import read_yaml
from isaac_eval.settings import Limits
from isaac_eval.tasks.rebuilt.contract import Reading, parse
from isaac_eval.tasks.rebuilt.digests import stored_tree
from isaac_eval.tasks.robots.names import absolute_robot
from isaac_eval.trees import Tree

VERSION = 1
_ABOUT = ("version", "origin", "preset", "sources", "assumptions", "open_questions")
_HEADING = """\
# The task that this run is scored on. To change it, edit a copy, and name that with task_file=FILE.
# `sources` says whether a value was read from the run, taken from a preset, assumed, or set by you.
# Any `assumptions` are reported with every score. Delete one from your copy once you have settled it.
"""


def is_task_file(document: Tree) -> bool:
    return "observations" in document and bool({"control_period", "joint_order"} & document.keys())


def encode(reading: Reading) -> bytes:
    tree = stored_tree(reading.contract)
    about = {"version": VERSION, "origin": reading.origin, **({"preset": reading.preset} if reading.preset else {})}
    sources = {key: reading.sources.get(key, "assumed") for key in tree}
    assumptions = {"assumptions": list(reading.notes)} if reading.notes else {}
    parts = ((about, False), (tree, None), ({"sources": sources, **assumptions}, False))
    dumped = (yaml.safe_dump(part, sort_keys=False, default_flow_style=flow, width=120) for part, flow in parts)
    return (_HEADING + "\n".join(dumped)).encode()


def robot_in(document: Tree, path: Path) -> str:
    """The robot that a task file names. A relative path starts at the file."""
    robot = str(document.get("robot") or "")
    beside = path.parent / os.path.expanduser(robot)
    return absolute_robot(str(beside) if robot and beside.is_file() else robot)


def last_robot(path: Path, limits: Limits) -> tuple[str, str]:
    """The robot and the preset in a task.yaml that a scorer wrote, if that is there."""
    with contextlib.suppress(UsageError):
        document = read_yaml(path, limits) if path.is_file() else None
        if isinstance(document, dict):
            return robot_in(document, path), str(document.get("preset") or "")
    return "", ""


def decode(document: Tree, origin: str) -> Reading:
    version = document.get("version", VERSION)
    if not isinstance(version, int):
        raise UsageError(f"In {origin}, version is {version!r}. Write it as a whole number, without quotes.")
    if version > VERSION:
        raise UsageError(f"{origin} has the version {version!r}, and this isaac-eval reads {VERSION}. Upgrade it.")
    if questions := document.get("open_questions"):
        lines = [f"{key}: {text}" for key, text in questions.items()] if isinstance(questions, dict) else [questions]
        raise UsageError(
            f"{origin} is not finished, so it is not played. These questions are open:\n"
            + "".join(f"  {line}\n" for line in lines)
            + "Correct each of those keys in the file, and delete its entry from open_questions."
        )
    tree = {key: value for key, value in document.items() if key not in _ABOUT}
    contract = parse(tree, f"In {origin}, ")
    notes = document.get("assumptions") or []
    if not (isinstance(notes, list) and all(isinstance(note, str) for note in notes)):
        raise UsageError(f"In {origin}, assumptions is no list of sentences. Write each in quotes, after a dash.")
    return Reading(contract, dict.fromkeys(tree, "read"), origin, list(notes))

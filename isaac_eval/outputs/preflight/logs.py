"""The logs of a preflight: each manoeuvre's episodes as CSV and as MCAP, with a row for each physics step."""

from __future__ import annotations

import codecs
import csv
import io
import json
import os
from pathlib import Path
from typing import Any, Iterable, Iterator, Mapping, Sequence

import numpy as np

from isaac_eval import __version__
from isaac_eval.errors import UsageError
from isaac_eval.outputs.spreadsheet import as_text, encode_csv
from isaac_eval.scene.trajectory import Trajectory
from isaac_eval.store.files import FORMAT_VERSION, head_of, inside, replacing
from isaac_eval.terminal import printable, short_path

_LIBRARY = "isaac-eval"  # in an MCAP's header, by which a later preflight knows the file for ours
_CSV_START = b"time,episode,episode_time,"
_HEAD_BYTES = 64
_TOPIC = "/robot"

Name = Sequence[str]  # of a column, whose parts a CSV joins with slashes, and JSON nests


def _log_paths(folder: Path, manoeuvre: str) -> tuple[Path, Path]:
    return inside(folder, f"{manoeuvre}.csv"), inside(folder, f"{manoeuvre}.mcap")


def _is_ours(path: Path) -> bool:
    head = head_of(path, _HEAD_BYTES)
    if path.suffix == ".mcap":
        return head.startswith(b"\x89MCAP") and _LIBRARY.encode() in head
    return head.lstrip(codecs.BOM_UTF8).startswith(_CSV_START)


def refuse_foreign_logs(folder: Path, manoeuvres: Iterable[str]) -> None:
    """Raises UsageError if writing these logs would replace a user's file, or go through a link."""
    remedy = "Move it, or write elsewhere with eval.out=DIR."
    if folder.is_symlink() or (folder.exists() and not folder.is_dir()):
        raise UsageError(f"{short_path(folder)} is a link or a file, and the logs go into a plain folder. {remedy}")
    for path in (path for name in manoeuvres for path in _log_paths(folder, name)):
        if os.path.lexists(path) and not _is_ours(path):
            raise UsageError(f"{short_path(path)} is there already, and no preflight wrote it. {remedy}")


def remove_logs(folder: Path, manoeuvres: Iterable[str]) -> None:
    """Removes the logs that a preflight wrote of these manoeuvres."""
    for path in (path for name in manoeuvres for path in _log_paths(folder, name)):
        if _is_ours(path):
            path.unlink()


def _columns(episode: Trajectory) -> list[tuple[Name, np.ndarray]]:
    """Each column but those of the time, with its values."""
    of_joints = {key: getattr(episode, key) for key in ("position", "velocity", "target", "torque")}
    of_base = {
        "position": ("xyz", episode.base_position),
        "quaternion": ("wxyz", episode.base_quaternion),
        "linear_velocity": ("xyz", episode.linear_velocity),
        "angular_velocity": ("xyz", episode.angular_velocity),
    }
    columns: list[tuple[Name, np.ndarray]] = []
    for index, joint in enumerate(episode.joints):
        columns += [((joint, key), values[:, index]) for key, values in of_joints.items()]
    for key, (axes, values) in of_base.items():
        columns += [(("base", f"{key}_{axis}"), column) for axis, column in zip(axes, values.T)]
    columns += [(("command", name), column) for name, column in zip(episode.command_names, episode.command.T)]
    for foot, force, slip in zip(episode.feet, episode.foot_force.T, episode.foot_slip.T):
        columns += [(("contact", foot, "force"), force), (("contact", foot, "slip"), slip)]
    return columns


def _lines(episodes: Sequence[Trajectory]) -> Iterator[str]:
    """The rows of a CSV. `time` runs on through the episodes, since PlotJuggler and Foxglove need it to rise."""
    before = 0
    for number, episode in enumerate(episodes):
        time = episode.time
        clock = time + before * episode.physics_step, np.full(len(time), number), time
        table = np.column_stack((*clock, *(values for _, values in _columns(episode))))
        form = "%.10g,%d,%.10g" + ",%.6g" * (table.shape[1] - len(clock))
        yield from (form % tuple(row.tolist()) for row in table)
        before += len(time)


def _nested(names: Sequence[Name]) -> dict[str, Any]:
    """The names as a tree, whose leaves are their places in a row."""
    tree: dict[str, Any] = {}
    for index, (*groups, leaf) in enumerate(names):
        branch = tree
        for group in groups:
            while isinstance(branch.get(group), int):  # a joint that is called time
                group += "_"
            branch = branch.setdefault(group, {})
        branch[leaf] = index
    return tree


def _schema(tree: Mapping[str, Any] | int) -> dict[str, Any]:
    if isinstance(tree, int):
        return {"type": "number"}
    return {"type": "object", "properties": {key: _schema(branch) for key, branch in tree.items()}}


def _template(tree: Mapping[str, Any] | int) -> str:
    """A message as JSON, for `str.format` to fill with a row's cells. Each number is so turned into text only once."""
    if isinstance(tree, int):
        return f"{{{tree}}}"
    keys = (json.dumps(key).replace("{", "{{").replace("}", "}}") for key in tree)
    return "{{" + ",".join(f"{key}:{_template(branch)}" for key, branch in zip(keys, tree.values())) + " }}"


def _header(names: Sequence[Name]) -> bytes:
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerow(as_text("/".join(name)) for name in names)
    return encode_csv(text.getvalue())


def write_logs(folder: Path, manoeuvre: str, episodes: Sequence[Trajectory], about: Mapping[str, str]) -> list[Path]:
    """Writes these episodes, one after another, in both forms. `about` goes into the MCAP's metadata."""
    from mcap.writer import Writer  # it is installed only where the MuJoCo tasks are

    names = [("time",), ("episode",), ("episode_time",), *(name for name, _ in _columns(episodes[0]))]
    tree, paths = _nested(names), _log_paths(folder, manoeuvre)
    template, metadata = _template(tree), {"version": str(FORMAT_VERSION), "manoeuvre": manoeuvre, **about}
    folder.mkdir(exist_ok=True)
    with replacing(paths[0], durable=False) as csv_draft, replacing(paths[1], durable=False) as mcap_draft:  # noqa: SIM117
        with csv_draft.open("wb") as sheet, mcap_draft.open("wb") as stream:
            sheet.write(_header(names))
            writer = Writer(stream)
            writer.start(library=f"{_LIBRARY} {__version__}")
            writer.add_metadata("preflight", {key: printable(text) for key, text in metadata.items()})
            schema = writer.register_schema("isaac_eval.PhysicsStep", "jsonschema", json.dumps(_schema(tree)).encode())
            channel = writer.register_channel(_TOPIC, "json", schema)
            for row, line in enumerate(_lines(episodes)):
                sheet.write(f"{line}\n".encode())
                nanoseconds = round(row * episodes[0].physics_step * 1e9)
                writer.add_message(channel, nanoseconds, template.format(*line.split(",")).encode(), nanoseconds, row)
            writer.finish()
    return list(paths)

"""A reference motion as its file holds it: an .npz, a CSV, or the tables inside an ONNX export.

Nothing here knows a robot, so joints and quaternions stay in the file's own order.
"""

from __future__ import annotations

import contextlib
import functools
import hashlib
import importlib.util
import json
import math
import zipfile
import zlib
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Mapping, NamedTuple

import numpy as np

from isaac_eval.errors import UsageError
from isaac_eval.formats.text import decode_text

if TYPE_CHECKING:
    from onnx import GraphProto, NodeProto, TensorProto

MOST_MEGABYTES = 512  # of a file, packed or unpacked: three hours of a humanoid
PLAYED_KEY = "motion_outputs"  # in the metadata of an export into which we wrote a PlayedMotion: its names, as JSON
_BASE_COLUMNS = 7  # of a CSV: a position and a quaternion
_WIDTHS = {"body_pos_w": 3, "body_quat_w": 4, "body_lin_vel_w": 3, "body_ang_vel_w": 3}
TABLES = ("joint_pos", "joint_vel", *_WIDTHS)
_NEEDED = ("joint_pos", "body_pos_w", "body_quat_w")
_NAMES = ("joint_names", "body_names")
_LOOKUPS = ("Gather", "GatherND", "Identity")  # the operators between an export's table and its output
_LARGEST = 1e6  # m, rad or their speeds
_UNIT_TOLERANCE = 0.05


@dataclass(frozen=True, eq=False)
class MotionFile:
    """The content of a motion's file. Each array is float32, with a row for each frame."""

    position: np.ndarray  # of the base, as is the next
    quaternion: np.ndarray
    joint_position: np.ndarray
    joint_velocity: np.ndarray | None = None
    base_velocity: np.ndarray | None = None  # linear and then angular, in the world's frame
    body_position: np.ndarray | None = None  # (frames, bodies, 3), the base first
    fps: float | None = None  # where the file says
    joint_names: tuple[str, ...] = ()  # likewise, as are the next
    body_names: tuple[str, ...] = ()
    is_played: bool = False  # it is a PlayedMotion, to which the rate and the part of its original no longer apply

    @functools.cached_property
    def digest(self) -> str:
        """Identifies the movement. It is the same for an .npz and for an export that was made with it."""
        content = hashlib.sha256(repr(self.joint_position.shape).encode())
        for values in (self.position, self.quaternion, self.joint_position, self.joint_velocity, self.base_velocity):
            content.update(b"" if values is None else values.tobytes())
        return content.hexdigest()[:12]


class PlayedMotion(NamedTuple):
    """The part of a motion that a task plays, with a row for each control step."""

    tables: dict[str, np.ndarray]  # as an .npz has them
    joint_names: list[str]
    body_names: list[str]  # the base first


def is_csv(path: str | Path) -> bool:
    return Path(path).suffix.lower() == ".csv"


def read_motion(path: Path) -> MotionFile:
    """Raises UsageError with the cause for a file that holds no sound motion."""
    read = {".npz": _from_npz, ".csv": _from_csv, ".onnx": _from_onnx}.get(path.suffix.lower())
    try:
        if not path.is_file():
            raise ValueError("there is no such file")
        if not read:
            raise ValueError("it is no .npz, .csv or .onnx file")
        _check_size(path.stat().st_size)
        motion = read(path)
        _check_frames(motion)
        return motion
    except (ValueError, OSError) as error:
        cause = error.strerror if isinstance(error, OSError) else error
        raise UsageError(f"Cannot use the motion {path}: {cause}. Mend it, or name another with motion=FILE.") from None


def _check_size(size: int) -> None:
    if size > MOST_MEGABYTES * 2**20:
        raise ValueError(f"it is larger than the limit of {MOST_MEGABYTES} MB")


def _check_frames(motion: MotionFile) -> None:
    if len(motion.position) < 2:
        raise ValueError("it has fewer than two frames")
    lengths = np.linalg.norm(motion.quaternion, axis=1)
    if (off := np.flatnonzero(np.abs(lengths - 1) > _UNIT_TOLERANCE)).size:
        raise ValueError(
            f"the base's quaternion in frame {off[0] + 1} has a length of {lengths[off[0]]:.3g}, and not 1"
        )


def _numbers(name: str, values: np.ndarray) -> np.ndarray:
    if values.dtype.kind not in "fiu":
        raise ValueError(f"{name} holds no numbers")
    if (unsound := np.argwhere(~(np.abs(values) <= _LARGEST))).size:
        raise ValueError(f"{name} holds {values[tuple(unsound[0])]} in frame {unsound[0][0] + 1}")
    return np.ascontiguousarray(values, np.float32)


def _from_csv(path: Path) -> MotionFile:
    rows: list[np.ndarray] = []
    for number, line in enumerate(decode_text(path.read_bytes()).splitlines(), 1):
        cells = line.partition("#")[0].strip().rstrip(",").replace('"', "")
        if not cells:
            continue
        try:
            rows.append(np.array(cells.split(","), float))
        except ValueError:
            raise ValueError(
                f"line {number} is not numbers with commas between them, and a motion has no header: {line[:40]!r}"
            ) from None
        if len(rows[-1]) != len(rows[0]):
            raise ValueError(f"line {number} has {len(rows[-1])} numbers, and the first has {len(rows[0])}")
    if not rows or len(rows[0]) <= _BASE_COLUMNS:
        raise ValueError("it has no line of a position, a quaternion and the joints' angles")
    table = _numbers("it", np.array(rows))
    return MotionFile(table[:, :3], table[:, 3:_BASE_COLUMNS], table[:, _BASE_COLUMNS:])


def _from_npz(path: Path) -> MotionFile:
    try:
        with zipfile.ZipFile(path) as archive:
            _check_size(sum(member.file_size for member in archive.infolist()))
        with np.load(path, allow_pickle=False) as file:
            arrays = {key: np.asarray(file[key]) for key in (*TABLES, "fps") if key in file}
            for key in (key for key in _NAMES if key in file):
                with contextlib.suppress(ValueError):  # pickled names are never opened, and no trainer reads them
                    arrays[key] = np.asarray(file[key])
    except (zipfile.BadZipFile, zlib.error, EOFError, MemoryError, RuntimeError):
        raise ValueError("it is no whole archive of NumPy arrays") from None
    return _from_tables(arrays)


def _from_onnx(path: Path) -> MotionFile:
    return motion_in_export(path.read_bytes())


def motion_in_export(content: bytes) -> MotionFile:
    """Raises ValueError for an ONNX model that holds none."""
    if not importlib.util.find_spec("onnx"):
        raise ValueError("reading it needs onnx, which pip install onnx gives")
    import onnx
    from google.protobuf.message import DecodeError

    try:
        model = onnx.ModelProto.FromString(content)
    except DecodeError:
        raise ValueError("the ONNX model is cut off or damaged") from None
    graph, metadata = model.graph, {entry.key: entry.value for entry in model.metadata_props}
    tables = {output.name: _table_behind(graph, output.name) for output in graph.output if output.name in TABLES}
    if not tables:
        raise ValueError("this export has no motion inside")
    try:
        arrays = {name: onnx.numpy_helper.to_array(table) for name, table in tables.items()}
    except (TypeError, KeyError):
        raise ValueError("its tables are damaged") from None
    names = _names_in(metadata)
    motion = _from_tables({**arrays, **names})
    if "body_names" in names and not motion.body_names:
        raise ValueError(
            f"it has {arrays['body_pos_w'].shape[1]} bodies, and its metadata names {len(names['body_names'])}"
        )
    return replace(motion, is_played=PLAYED_KEY in metadata)


def _names_in(metadata: Mapping[str, str]) -> dict[str, np.ndarray]:
    if PLAYED_KEY not in metadata:
        return {key: np.array(metadata[key].split(",")) for key in _NAMES if metadata.get(key)}
    try:
        return {key: np.array(json.loads(metadata[PLAYED_KEY])[key], str, ndmin=1) for key in _NAMES}
    except (ValueError, LookupError, TypeError):
        raise ValueError(f"{PLAYED_KEY} in its metadata is damaged") from None


def _table_behind(graph: GraphProto, output: str) -> TensorProto:
    """The constant of which an output is one row. The graph is not run."""
    tables = {tensor.name: tensor for tensor in graph.initializer}
    tables.update({out: node.attribute[0].t for node in graph.node if _is_constant(node) for out in node.output})
    sources = {
        out: node.input[0] for node in graph.node if node.op_type in _LOOKUPS for out in node.output if node.input
    }
    name = output
    while name in sources:
        name = sources.pop(name)
    if name not in tables or tables[name].data_location == tables[name].EXTERNAL:
        raise ValueError(f"its output {output} is no row of a table inside the file")
    return tables[name]


def _is_constant(node: NodeProto) -> bool:
    return node.op_type == "Constant" and len(node.attribute) == 1


def _from_tables(arrays: Mapping[str, np.ndarray]) -> MotionFile:
    if lacking := [key for key in _NEEDED if key not in arrays]:
        raise ValueError(f"it lacks {' and '.join(lacking)}, which a motion of BeyondMimic or mjlab has")
    of_joints, of_bodies = arrays["joint_pos"].shape, arrays["body_pos_w"].shape
    if len(of_joints) != 2 or len(of_bodies) != 3 or not of_bodies[1]:
        raise ValueError(
            f"joint_pos has the shape {of_joints} and body_pos_w {of_bodies}, and each needs a row for each frame"
        )
    tables = {}
    for key in (key for key in TABLES if key in arrays):
        shape = (of_joints[0], of_bodies[1], _WIDTHS[key]) if key in _WIDTHS else of_joints
        if arrays[key].shape != shape:
            raise ValueError(f"{key} has the shape {arrays[key].shape}, where the other arrays call for {shape}")
        tables[key] = _numbers(key, arrays[key])
    velocities = [tables[key][:, 0] for key in ("body_lin_vel_w", "body_ang_vel_w") if key in tables]
    return MotionFile(
        tables["body_pos_w"][:, 0],
        tables["body_quat_w"][:, 0],
        tables["joint_pos"],
        tables.get("joint_vel"),
        np.hstack(velocities) if len(velocities) == 2 else None,
        tables["body_pos_w"],
        _rate(arrays.get("fps")),
        _names(arrays.get("joint_names"), of_joints[1]),
        _names(arrays.get("body_names"), of_bodies[1]),
    )


def _rate(saved: np.ndarray | None) -> float | None:
    if saved is None or saved.size != 1 or saved.dtype.kind not in "fiu":
        return None
    rate = float(saved.item())
    return rate if 0 < rate < math.inf else None


def _names(saved: np.ndarray | None, count: int) -> tuple[str, ...]:
    """The names of the columns, if there is one for each."""
    if saved is None or saved.shape != (count,) or saved.dtype.kind not in "US":
        return ()
    return tuple(saved.astype(str).tolist())

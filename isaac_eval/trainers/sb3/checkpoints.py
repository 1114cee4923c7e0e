"""The zips that `model.save` writes. Our copy of one also holds its VecNormalize file, so that the two cannot part."""

from __future__ import annotations

import io
import re
import zipfile
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from isaac_eval.errors import InvalidCheckpoint
from isaac_eval.formats.checkpoint import Checkpoint, CheckpointFormat, Normaliser
from isaac_eval.formats.torch_zip import open_zip, read_member, read_state
from isaac_eval.settings import Limits
from isaac_eval.store.files import write_bytes
from isaac_eval.trainers.sb3.architecture import Architecture, architecture_of
from isaac_eval.trainers.sb3.saved_model import SavedModel
from isaac_eval.trainers.sb3.vec_normalize import (
    FOLDER,
    MEMBER,
    Statistics,
    find_statistics,
    parse_statistics,
    statistics_versions,
    warning_if_borrowed,
)

WRITER = "model.save"
_CRITICS = re.compile(r"(mlp_extractor\.value_net|value_net|critic|critic_target|actor_target)\.")
# An observation x becomes clip((x - mean) * scale + offset). The offset is what float32 loses of the mean, which
# matters for a number that never varies.
MEAN, SCALE, OFFSET, CLIP = (f"vec_normalize.{part}" for part in ("mean", "scale", "offset", "clip"))


@dataclass(frozen=True, eq=False)
class Sb3Checkpoint(Checkpoint):
    """A checkpoint that also describes its network."""

    architecture: Architecture | None = None


def read_actor(
    opened: zipfile.ZipFile, model: SavedModel, limits: Limits
) -> tuple[Architecture, dict[str, np.ndarray]]:
    """The network in a model's zip, and its weights that act."""
    if "policy.pth" not in opened.namelist():
        raise InvalidCheckpoint("incomplete: policy.pth is missing from the zip")
    _, groups = read_state(read_member(opened, opened.getinfo("policy.pth")), limits, [""])
    arrays = {key: array for key, array in groups[""].items() if not _CRITICS.match(key)}
    architecture = architecture_of(model, arrays)
    noise = ("log_std", "actor.log_std") if architecture.uses_sde else ()
    return architecture, {key: array for key, array in arrays.items() if key not in noise}


def _parse(name: str, content: bytes, limits: Limits) -> Checkpoint:
    with open_zip(io.BytesIO(content), limits, WRITER) as opened:
        model = SavedModel(opened, limits)
        architecture, arrays = read_actor(opened, model, limits)
        if damaged := opened.testzip():
            raise InvalidCheckpoint(f"corrupt: {damaged[:80]} fails its checksum")
        saved = _statistics_in(opened)
    found = parse_statistics(saved, limits)[0] if saved else None
    statistics = found or Statistics.none(architecture.observations)
    with np.errstate(over="ignore", invalid="ignore"):  # the weights' check refuses what does not fit
        mean, scale = statistics.mean.astype(np.float32), 1 / statistics.std
        clip = np.full(mean.shape, min(statistics.clip, float(np.finfo(np.float32).max)))
        arrays.update({MEAN: mean, SCALE: scale, OFFSET: (mean - statistics.mean) * scale, CLIP: clip})
        normaliser = Normaliser(mean, statistics.std.astype(np.float32)) if found else None
    steps = model.count("num_timesteps")
    warning = warning_if_borrowed(saved, model, limits) if saved else ""
    return Sb3Checkpoint(name, content, {"actor": arrays}, steps, steps, normaliser, None, warning, architecture)


def _peek(path: Path, limits: Limits) -> tuple[int, int]:
    with path.open("rb") as file, open_zip(file, limits, WRITER) as opened:
        steps = SavedModel(opened, limits).count("num_timesteps")
    return steps, steps


def recognises_file(path: Path, limits: Limits) -> bool:
    with path.open("rb") as file, open_zip(file, limits, WRITER) as opened:
        return "_stable_baselines3_version" in opened.namelist()


def _statistics_in(opened: zipfile.ZipFile) -> bytes | None:
    return read_member(opened, opened.getinfo(MEMBER)) if MEMBER in opened.namelist() else None


def _with_statistics(path: Path, content: bytes, limits: Limits) -> bytes:
    file = io.BytesIO(content)
    with open_zip(file, limits, WRITER) as opened:
        if MEMBER in opened.namelist():
            return content
        model = SavedModel(opened, limits)
        read_actor(opened, model, limits)  # a network that is refused is the first thing to hear of
    statistics = find_statistics(path, model, limits)
    if statistics is None:
        return content
    with zipfile.ZipFile(file, "a") as opened:
        opened.writestr(zipfile.ZipInfo(MEMBER), statistics)
    return file.getvalue()


def _unpack_statistics(path: Path, limits: Limits) -> None:
    """Writes the statistics beside our copy of a model, under the name that Isaac Lab's play script looks for."""
    target = path.with_suffix(".pkl")
    with path.open("rb") as file, open_zip(file, limits, WRITER) as opened:
        statistics = _statistics_in(opened)
    if statistics is None:
        target.unlink(missing_ok=True)
    elif not (target.is_file() and target.read_bytes() == statistics):
        write_bytes(target, statistics)


FORMAT = CheckpointFormat(".zip", FOLDER, _parse, _peek, _with_statistics, _unpack_statistics, statistics_versions)

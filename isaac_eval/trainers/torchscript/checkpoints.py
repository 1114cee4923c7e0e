"""The zips that torch.jit.save writes. Here they are only checked for damage; nothing in them is loaded."""

from __future__ import annotations

import io
import zipfile
from pathlib import Path

import numpy as np

from isaac_eval.errors import InvalidCheckpoint
from isaac_eval.formats.checkpoint import Checkpoint, CheckpointFormat
from isaac_eval.formats.torch_zip import open_zip, read_member
from isaac_eval.settings import Limits
from isaac_eval.trainers.exports import epoch_in
from isaac_eval.trainers.our_exports import FOLDER

_WRITER = "torch.jit.save"


def _members(opened: zipfile.ZipFile) -> dict[str, zipfile.ZipInfo]:
    """The zip's members, by their paths inside its one folder, which is named after the file as first saved."""
    members = {member.filename.partition("/")[2]: member for member in opened.infolist()}
    if "constants.pkl" not in members or "data.pkl" not in members:
        raise InvalidCheckpoint(f"not a checkpoint: it is not the zip that {_WRITER} writes")
    return members


def _parse(name: str, content: bytes, limits: Limits) -> Checkpoint:
    with open_zip(io.BytesIO(content), limits, _WRITER) as opened:
        members = {
            key: np.frombuffer(read_member(opened, member), np.uint8) for key, member in _members(opened).items()
        }
    # These differ from one save of a policy to the next.
    acting = {key: own for key, own in members.items() if not key.endswith((".debug_pkl", "serialization_id"))}
    return Checkpoint(name, content, {"members": acting}, epoch_in(name), 0)


def _peek(path: Path, limits: Limits) -> tuple[int, int]:
    with path.open("rb") as file, open_zip(file, limits, _WRITER) as opened:
        _members(opened)
    return 0, epoch_in(path.name)


def recognises_file(path: Path, limits: Limits) -> bool:
    _peek(path, limits)
    return True


FORMAT = CheckpointFormat(".pt", FOLDER, _parse, _peek)

"""Puts the controller's files in their folder: all of them or none, and never over a file of somebody else's."""

from __future__ import annotations

import contextlib
import hashlib
import os
import re
from pathlib import Path
from typing import Iterable, Mapping

from isaac_eval.errors import UsageError
from isaac_eval.formats.onnx_metadata import read_metadata, spells_our_keys
from isaac_eval.store.files import replacing, write_bytes
from isaac_eval.terminal import short_path

CONFIG, NETWORK = "params/deploy.yaml", "exported/policy.onnx"
NPZ, CSV = "params/motion.npz", "params/motion.csv"  # a tracking policy has one of these

_HEADING = "# Written by isaac-eval export, version 1, digest {}. Its verdict is in ../exported/policy.onnx.\n"
_OUR_HEADING = re.compile(r"# Written by isaac-eval export, version \d+, digest (\w+)\..*\n")


def signed(text: str, motions: Mapping[str, bytes]) -> bytes:
    """A deploy.yaml under the heading by which it is known as ours, as are these files beside it."""
    body = b"".join(_motion_comment(name, content) for name, content in motions.items()) + text.encode()
    return _HEADING.format(_digest(body)).encode() + body


def _motion_comment(name: str, content: bytes) -> bytes:
    return f"# Its motion is {name}, digest {_digest(content)}.\n".encode()


def _is_unedited(content: bytes) -> bool:
    """Whether a deploy.yaml is as an export wrote it. Gains that somebody has edited are not ours to replace."""
    text = content.decode("utf-8-sig", "replace").replace("\r\n", "\n")
    heading = _OUR_HEADING.match(text)
    return heading is not None and heading[1] == _digest(text[heading.end() :].encode())


def _digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:12]


def _is_ours(folder: Path, name: str) -> bool:
    path = folder / name
    if path.is_symlink() or not path.is_file():
        return False
    if name in (NPZ, CSV):
        return (
            _is_ours(folder, CONFIG)
            and _motion_comment(name, path.read_bytes()).strip() in (folder / CONFIG).read_bytes()
        )
    return _is_unedited(path.read_bytes()) if name == CONFIG else spells_our_keys(path.read_bytes())


def holds_our_config(folder: Path) -> bool:
    """Whether an export wrote this folder's deploy.yaml."""
    return _is_ours(folder, CONFIG)


def exported_beside(config: Path) -> dict[str, str]:
    """The metadata of the network that the controller loads with this deploy.yaml. Empty unless an export wrote it."""
    folder = config.parent.parent
    with contextlib.suppress(OSError):
        if config == folder / CONFIG and (folder / NETWORK).is_file():
            content = (folder / NETWORK).read_bytes()
            return read_metadata(content) if spells_our_keys(content) else {}
    return {}


def refuse_foreign(folder: Path, names: Iterable[str]) -> None:
    """Raises UsageError if these files would replace one that no export wrote."""
    for name in names:
        path = folder / name
        if blocking := [each for each in (folder, path.parent) if os.path.lexists(each) and not each.is_dir()]:
            raise UsageError(f"{short_path(blocking[0])} is no folder. Give another, as in out=DIR.")
        if os.path.lexists(path) and not _is_ours(folder, name):
            raise UsageError(
                f"Cannot write {short_path(path)}: it is there already, and is not as an export left it. Move it, or "
                "give another out=DIR."
            )


def put_in_place(folder: Path, contents: Mapping[str, bytes]) -> None:
    """Writes these files, by their names in the folder. After an OSError, it holds the files that it held before."""
    paths = {folder / name: content for name, content in contents.items()}
    outdated = [folder / name for name in (NPZ, CSV) if name not in contents and _is_ours(folder, name)]
    earlier = {path: path.read_bytes() if path.exists() else None for path in paths}
    try:
        with contextlib.ExitStack() as drafts:  # each is whole before the first takes its place
            for path, content in paths.items():
                path.parent.mkdir(parents=True, exist_ok=True)
                drafts.enter_context(replacing(path)).write_bytes(content)
    except BaseException:  # one policy's network must never lie beside another's gains
        for path, before in earlier.items():
            _restore(path, before)
        raise
    for path in outdated:
        path.unlink()


def _restore(path: Path, content: bytes | None) -> None:
    with contextlib.suppress(OSError):
        if content is None:
            path.unlink()
        elif path.read_bytes() != content:
            path.unlink()  # first, which makes room and leaves no wrong pair
            write_bytes(path, content)

"""Tells the ONNX files that `isaac-eval export` wrote from those of a trainer. Ours say nothing new about a run."""

from __future__ import annotations

import functools
import importlib.util
from pathlib import Path

from isaac_eval.formats.checkpoint import MB, checkpoint_names
from isaac_eval.formats.onnx_metadata import OUR_KEYS, read_metadata
from isaac_eval.settings import Limits
from isaac_eval.store.seen import Signature, signature_of

FOLDER = "exported"  # where Isaac Lab's play scripts put theirs


def is_our_export(path: Path, limits: Limits) -> bool:
    """Whether `isaac-eval export` wrote this file, as its metadata tells."""
    signature = signature_of(path)
    return signature is not None and path.suffix == ".onnx" and _has_our_metadata(path, signature, limits)


def is_by_product(path: Path) -> bool:
    """Whether we exported this file into a run that has a policy of its own. Alone, our export is the policy."""
    if not is_our_export(path, Limits()):
        return False
    run = path.parent.parent if path.parent.name == FOLDER else path.parent
    return any(
        not is_our_export(folder / name, Limits())
        for folder in (run, run / FOLDER)
        for suffix in (".pt", ".onnx")
        for name in checkpoint_names(folder, suffix)
    )


@functools.lru_cache(4096)
def _has_our_metadata(path: Path, version: Signature, limits: Limits) -> bool:
    if not importlib.util.find_spec("onnx"):
        return False
    try:
        return path.stat().st_size <= limits.checkpoint_mb * MB and read_metadata(path.read_bytes()).keys() >= OUR_KEYS
    except OSError:
        return False

"""The metadata that mjlab writes into its ONNX exports: lists of names or numbers, joined by commas."""

from __future__ import annotations

import re
from typing import Iterable

from isaac_eval.tasks.rebuilt.readers.protocol import Metadata


def listed_in(metadata: Metadata, key: str) -> list[str]:
    """The entries under this key. Empty unless they are in mjlab's form: our own exports hold JSON there."""
    value = metadata.get(key, "")
    return value.split(",") if re.fullmatch(r'[^\[\]{}"]+', value) else []


def mjlabs_own(exports: Iterable[Metadata]) -> Metadata:
    """The first of these that mjlab wrote."""
    return next((metadata for metadata in exports if listed_in(metadata, "joint_names")), {})

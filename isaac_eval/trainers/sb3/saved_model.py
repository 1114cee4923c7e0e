"""The `data` of a model's zip: its attributes as JSON, with a cloudpickle for each one that JSON cannot hold."""

from __future__ import annotations

import base64
import json
import zipfile
from typing import Mapping

import numpy as np

from isaac_eval.errors import InvalidCheckpoint
from isaac_eval.formats.checkpoint import check_size
from isaac_eval.formats.inert_pickle import Call, Name, as_array, load_objects
from isaac_eval.formats.torch_zip import read_member
from isaac_eval.settings import Limits

_PICKLED = ":serialized:"


class SavedModel:
    """The attributes of a saved model. Each is decoded only when it is asked for, and then as data."""

    def __init__(self, opened: zipfile.ZipFile, limits: Limits) -> None:
        names = opened.namelist()
        if "data" not in names:
            raise InvalidCheckpoint("not a checkpoint: the zip lacks the `data` of a Stable-Baselines3 model")
        if "_stable_baselines3_version" not in names:  # it is written after the weights
            raise InvalidCheckpoint("incomplete: the zip ends before its Stable-Baselines3 version")
        attributes = json.loads(read_member(opened, opened.getinfo("data")))
        if not isinstance(attributes, dict):
            raise InvalidCheckpoint("corrupt: its `data` holds no attributes")
        self._attributes: dict[str, object] = attributes
        self._limits = limits

    def get(self, key: str) -> object:
        value = self._attributes.get(key)
        if not (isinstance(value, dict) and isinstance(value.get(_PICKLED), str)):
            return value
        check_size(len(value[_PICKLED]) * 3 // 4, self._limits, "pickle_mb", f"its {key}")
        try:
            return load_objects(base64.b64decode(value[_PICKLED]))
        except (InvalidCheckpoint, ValueError):
            raise InvalidCheckpoint(
                f"unsafe: its {key} is damaged or holds code of its own, which is never run. "
                "Export the policy to ONNX, and score that file"
            ) from None

    def has(self, key: str) -> bool:
        return self._attributes.get(key) is not None

    def count(self, key: str) -> int:
        value = self._attributes.get(key)
        return int(value) if isinstance(value, (int, float)) and 0 <= value < 2**62 else 0

    def array(self, key: str) -> np.ndarray | None:
        """An attribute as an array. None if it is missing, or cannot be read."""
        try:
            return as_array(self.get(key))
        except InvalidCheckpoint:
            return None

    def plain(self) -> dict[str, object]:
        """The attributes that are numbers, text or switches."""
        return {key: value for key, value in self._attributes.items() if isinstance(value, (int, float, str))}


def class_of(value: object) -> str:
    """The dotted name of a pickled class, or of a pickled object's class."""
    return value.dotted[:80] if isinstance(value, (Name, Call)) else type(value).__name__


def attributes_of(value: object) -> Mapping[str, object]:
    return value.state if isinstance(value, Call) and isinstance(value.state, dict) else {}

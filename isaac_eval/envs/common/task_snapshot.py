"""What a task holds in Python, to be put back before each round, so that no checkpoint leaves anything to the next."""

from __future__ import annotations

import copy
import inspect
from collections import deque
from typing import Callable, Collection

import numpy as np
import torch
from torch import Tensor

_DATA = (int, float, list, dict, deque, np.ndarray, Tensor)


def attributes_of(task: object) -> dict[str, object]:
    """A task's attributes, with the data of its class, such as a counter that starts there."""
    inherited = inspect.getmembers(type(task), lambda value: isinstance(value, _DATA))
    return {**{name: value for name, value in inherited if not name.startswith("__")}, **vars(task)}


class TaskSnapshot:
    """A copy of some of a task's attributes, and of what is in the containers, arrays and torch modules among them.

    All is put back in place, since tasks keep views of their tensors, and the simulator shares some of them.
    `opens` tells further objects whose attributes are copied too.
    """

    def __init__(
        self, task: object, names: Collection[str], opens: Callable[[object], bool] = lambda value: False
    ) -> None:
        self._attributes = vars(task)
        self._values = {name: value for name, value in attributes_of(task).items() if name in names}
        self._contents: list[tuple[object, object]] = []
        waiting, seen = list(self._values.values()), {id(self._attributes)}
        while waiting:
            value = waiting.pop()
            is_opened = isinstance(value, torch.nn.Module) or opens(value)
            value = getattr(value, "__dict__", value) if is_opened and not isinstance(value, dict) else value
            if id(value) in seen:
                continue
            seen.add(id(value))
            if isinstance(value, (dict, list, deque, tuple)):
                waiting += value.values() if isinstance(value, dict) else value
            if isinstance(value, (dict, list, deque)) or (isinstance(value, np.ndarray) and value.flags.writeable):
                self._contents.append((value, copy.copy(value)))
            elif isinstance(value, Tensor) and value.layout == torch.strided and not _is_expanded(value):
                self._contents.append((value.detach(), value.detach().clone()))

    def restore(self) -> None:
        self._attributes.update(self._values)
        for live, saved in self._contents:
            if isinstance(live, dict) and isinstance(saved, dict):
                live.clear()
                live.update(saved)
            elif isinstance(live, (list, deque)) and isinstance(saved, (list, deque)):
                live.clear()
                live.extend(saved)
            elif isinstance(live, Tensor) and isinstance(saved, Tensor):
                live.copy_(saved)
            elif isinstance(live, np.ndarray):
                live[...] = saved


def _is_expanded(tensor: Tensor) -> bool:
    """Whether the tensor is an expanded view, which cannot be written to."""
    return any(stride == 0 and size > 1 for size, stride in zip(tensor.shape, tensor.stride()))

"""The base of the API's records, which in Isaac Gym are C++ structs."""

from __future__ import annotations

import copy
from typing import Any, Callable, ClassVar


def number(value: Any) -> float:
    """A float from a number, or from an array or a tensor that holds one."""
    return float(value.item() if hasattr(value, "item") else value)


_CONVERSIONS: dict[str, Callable[[Any], object]] = {"float": number, "int": int, "bool": bool}


class Struct:
    """A dataclass that has only its own fields, and holds plain copies of what is assigned to them."""

    __dataclass_fields__: ClassVar[dict[str, Any]]

    def __setattr__(self, name: str, value: object) -> None:
        field = self.__dataclass_fields__.get(name)
        if field is None:
            raise AttributeError(f"gymapi.{type(self).__name__} has no attribute {name!r}")
        vars(self)[name] = _CONVERSIONS.get(field.type, copy.deepcopy)(value)

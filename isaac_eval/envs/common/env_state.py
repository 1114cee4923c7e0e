"""The level of a curriculum, as a vec env gives it with `get_env_state`, and as checkpoints save it."""

from __future__ import annotations

import copy
import itertools
import json
import re
from collections import deque
from typing import Any, Mapping

from isaac_eval.errors import UsageError, first_few
from isaac_eval.trees import Tree, flatten, merge_strictly, override

_WHOLE = "value"  # the name of a state that is no dict
_UNNAMED = "(unnamed entries)"  # those whose key a command line cannot take
_MAX_ENTRIES, _MAX_NAME, _MAX_ITEMS, _NAMED = 1000, 120, 16, 3
_NAME = re.compile(rf"[\w.-]{{1,{_MAX_NAME}}}")


class HeldEnvState:
    """Keeps a vec env at one state, so that every checkpoint meets the same task."""

    def __init__(self, env: Any) -> None:
        can_hold = hasattr(env, "get_env_state") and hasattr(env, "set_env_state")
        self._env = env if can_hold and env.get_env_state() is not None else None
        self._held = self._as_built = copy.deepcopy(self._now())

    def _now(self) -> object:
        return None if self._env is None else self._env.get_env_state()

    def choose(self, changes: Tree) -> dict[str, object]:
        """Holds the state that the env was built with, with these changes, from now on. Returns its entries."""
        self._held = built = self._as_built
        if changes:
            before = entries(built)
            merge_strictly(before, changes, "eval.env_state.")
            self._held = override(built, changes) if isinstance(built, Mapping) else changes[_WHOLE]
            self.restore()
            taken = entries(self._now())
            ignored = [name for name, value in flatten(changes).items() if taken.get(name) == before[name] != value]
            if ignored:
                raise UsageError(
                    f"The env's set_env_state did not take eval.env_state.{ignored[0]}. Leave it out, or change the "
                    "task setting that makes the env ignore it, such as DeXtreme's adr_load_from_checkpoint."
                )
        return entries(self._held)

    def restore(self) -> None:
        """Puts the held state back, unless it is seen to be unchanged: IsaacGymEnvs prints each state it is given."""
        held = entries(self._held)
        if self._env is not None and (None in held.values() or entries(self._now()) != held):
            self._env.set_env_state(copy.deepcopy(self._held))


def entries(state: object) -> dict[str, object]:
    """Its values by dotted name, with None for one that is no number, word or short list of numbers.

    A checkpoint's may be of any size and may contain itself, so only so much of it is looked at.
    """
    found: dict[str, object] = {}
    waiting = deque([("" if isinstance(state, Mapping) else _WHOLE, state)])
    for _ in range(_MAX_ENTRIES):
        if not waiting:
            break
        name, value = waiting.popleft()
        if isinstance(value, Mapping) and len(name) < _MAX_NAME:
            keys = itertools.islice(value, _MAX_ENTRIES - len(waiting))
            waiting += [(_UNNAMED if _short(key) is None else f"{name}.{key}".lstrip("."), value[key]) for key in keys]
        elif value is not None and _NAME.fullmatch(name):
            found[name] = _short(value.tolist() if hasattr(value, "tolist") else value)
        elif value is not None:
            found[_UNNAMED] = None
    return found


def _is_number(value: object) -> bool:
    return isinstance(value, float) or (isinstance(value, int) and abs(value) < 2**63)


def _short(value: object) -> object:
    if isinstance(value, (list, tuple)) and len(value) <= _MAX_ITEMS:
        return list(value) if all(item is None or _is_number(item) for item in value) else None
    return value if _is_number(value) or (isinstance(value, str) and _NAME.fullmatch(value)) else None


def listed(state: Mapping[str, object], prefix: str = "", separator: str = ", ") -> str:
    """The first few entries, as a command line takes them."""
    words = [
        name if value is None else f"{prefix}{name}={json.dumps(value, separators=(',', ':'))}"
        for name, value in state.items()
    ]
    return first_few(words, _NAMED, separator)


def difference(saved: object, held: Mapping[str, object]) -> str:
    """Sentences for a checkpoint whose env_state is not the one that it is scored at; else nothing."""
    trained = {name: value for name, value in entries(saved).items() if value is None or value != held.get(name)}
    if not trained:
        return ""
    begins = f"The checkpoint's env_state has {listed(trained)}"
    choosable = {name: value for name, value in trained.items() if value is not None and name in held}
    if not choosable:
        return f"{begins}, which is not applied: every checkpoint is scored at {listed(held) or 'the first level'}."
    return (
        f"{begins}, but every checkpoint is scored at {listed({name: held[name] for name in choosable})}. "
        f"To score them at this one's level, add {listed(choosable, 'eval.env_state.', ' ')}."
    )

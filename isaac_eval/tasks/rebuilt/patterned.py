"""The keys of a task that may map patterns of joints or bodies to values. Importing this loads no MuJoCo."""

from __future__ import annotations

from typing import Mapping

from isaac_eval.tasks.rebuilt.contract import MASS_KEYS, PER_JOINT
from isaac_eval.trees import Tree, flatten

BY_PATTERN = (*PER_JOINT, *MASS_KEYS, "motor", "action")


def with_patterns(old: object, new: Mapping[str, object]) -> Tree:
    """One value for all, or a map, with these patterns added. They come last, since the last match counts."""
    patterns = flatten(new)  # the command line splits a pattern at its dots
    earlier = flatten(old) if isinstance(old, Mapping) else {} if old is None else {".*": old}
    return {**{pattern: each for pattern, each in earlier.items() if pattern not in patterns}, **patterns}

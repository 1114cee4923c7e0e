"""How a project's task is changed for scoring, and what the user may change besides. Importing this loads no torch.

Forks add switches of their own, so those are recognised by the words in their names.
"""

from __future__ import annotations

import re
from typing import Mapping, NamedTuple

from isaac_eval.errors import UsageError, suggest
from isaac_eval.settings import EPISODE_LIMIT
from isaac_eval.trees import Tree, flatten, merge_strictly

TERRAINS = ("flat", "saved", "rough", "slope", "stairs", "sill")

_RANDOMISATION = re.compile(r"(^|\.)(domain_rand\w*|randomi[sz]ation)\.|(^|\.)randomi[sz]e\w*$", re.IGNORECASE)
_DISTURBANCE = re.compile(r"(^|\.)(add_?\w*noise|push_?robots?|\w*disturbance)$|^noise\.\w+$", re.IGNORECASE)
_RANDOM_AMOUNT = re.compile(r"^domain_rand\w*\.\w*(noise|delay)$")
_CURRICULUM = re.compile(r"curriculum\w*$|^curriculum\.", re.IGNORECASE)  # the second holds aids, such as a lift
_REAL_TIME = "env.test"  # with which unitree_rl_gym sleeps
_TERRAIN_CURRICULUM = re.compile(r"(^|\.)terrain\.curriculum$")
_MESH = re.compile(r"(^|\.)terrain\.(mesh_type|terrainType)$")
_SECONDS = re.compile(r"^env\.(episode_length_s|learn\.episodeLength_s)$")
_PUSH_SECONDS = "env.learn.pushInterval_s"  # AnymalTerrain pushes whatever its switch says
_NEVER = 1e6  # seconds
_TEST_KEYS = re.compile(
    r"terrain(_height)?$|collapse_is_fall$|(env\.)?terrain\.(?!measure)|commands\.(ranges\.|resampling_time$)"
    r"|domain_rand\w*\.|noise\.|rewards\.scales\.|env\.randomCommandVelocityRanges\."
)


class Options(NamedTuple):
    """Our own settings of a project's task, which stand beside those of its config under eval.task."""

    terrain: str = "flat"
    terrain_height: float | None = None
    episode_seconds: float | None = None
    collapse_is_fall: bool = True

    @property
    def replaces_ground(self) -> bool:
        """Whether the ground is one of ours, which takes the place of the task's plane."""
        return self.terrain not in ("flat", "saved") or bool(self.terrain_height)


def options_in(changes: Mapping[str, object]) -> Options:
    return Options(**{key: changes[key] for key in Options._fields if key in changes})  # type: ignore[arg-type]


def is_test_key(key: str) -> bool:
    """Whether a key only says what the policy is put through."""
    return bool(_TEST_KEYS.match(key) or EPISODE_LIMIT.search(key))


def checked(settings: Tree, changes: Mapping[str, object], prefix: str) -> Tree:
    """The user's changes by their dotted keys. Raises UsageError for one that is unknown, or could not act."""
    flat = flatten(changes)
    merge_strictly({**settings, **Options()._asdict()}, flat, prefix)
    options = options_in(flat)
    if options.terrain not in TERRAINS:
        raise UsageError(f"There is no {prefix}terrain={options.terrain}. {suggest(str(options.terrain), TERRAINS)}")
    for key, low, high in (("terrain_height", 0.0, 2.0), ("episode_seconds", 0.05, 3600.0)):
        value = flat.get(key)
        if value is not None and (type(value) not in (int, float) or not low <= value <= high):
            raise UsageError(f"{prefix}{key} must be a number from {low:g} to {high:g}, not {value!r}.")
    if options.episode_seconds and not any(map(_SECONDS.match, settings)):
        own = " or ".join(prefix + key for key in settings if EPISODE_LIMIT.search(key)) or "eval.max_steps"
        raise UsageError(f"This task's config has no length in seconds for {prefix}episode_seconds. Set {own}.")
    if options.terrain == "saved" and options.terrain_height is not None:
        raise UsageError(f"{prefix}terrain=saved has heights of its own. Leave terrain_height out.")
    return flat


def path_in(changes: Mapping[str, object]) -> str:
    """The first key that is set to more than a word. The project may unpickle a file of that name, or evaluate it."""

    def is_word(value: object) -> bool:
        if isinstance(value, (list, tuple, dict)):
            return all(map(is_word, value.items() if isinstance(value, dict) else value))
        return not isinstance(value, str) or bool(re.fullmatch(r"\w*", value))

    return next((key for key, value in changes.items() if not is_word(value)), "")


def has_terrain(settings: Tree) -> bool:
    return any(_MESH.search(key) and value in ("trimesh", "heightfield") for key, value in settings.items())


def is_flattened(settings: Tree, options: Options) -> bool:
    """Whether the task has terrain, and flat ground is asked for."""
    return has_terrain(settings) and options.terrain == "flat" and not options.replaces_ground


def for_playing(settings: Tree, changes: Mapping[str, object], keeps_switches: bool = False) -> Tree:
    """The changes to a config that turn off noise, pushes, randomisation and curricula, and then the user's own.

    Some tasks observe what they have randomised, and fail without it. With `keeps_switches`, randomisation stays on,
    and each of its ranges shrinks to its middle.
    """
    options = options_in(changes)
    played: Tree = {}
    for key, value in settings.items():
        is_random = bool(_RANDOMISATION.search(key))
        is_curriculum = _CURRICULUM.search(key) and not _lays_out_terrain(key, options)
        is_unwanted = _DISTURBANCE.search(key) or key == _REAL_TIME or (is_random and not keeps_switches)
        if value is True and (is_curriculum or is_unwanted):
            played[key] = False
        elif isinstance(value, float) and _RANDOM_AMOUNT.match(key):
            played[key] = 0.0
        elif is_random and keeps_switches and _is_range(value):
            played[key] = _middle(value)
        elif _MESH.search(key) and value in ("trimesh", "heightfield") and options.terrain != "saved":
            played[key] = "plane"
        elif _SECONDS.match(key) and options.episode_seconds:
            played[key] = options.episode_seconds
        elif key == _PUSH_SECONDS:
            played[key] = _NEVER
    return {**played, **{key: value for key, value in changes.items() if key not in Options._fields}}


def once_built(settings: Tree) -> Tree:
    """The changes to the config of a task that exists, and so has laid out its terrain."""
    return {key: False for key, value in settings.items() if value is True and _TERRAIN_CURRICULUM.search(key)}


def _lays_out_terrain(key: str, options: Options) -> bool:
    return options.terrain == "saved" and bool(_TERRAIN_CURRICULUM.search(key))


def _is_range(value: object) -> bool:
    return isinstance(value, (list, tuple)) and len(value) == 2 and all(type(each) in (int, float) for each in value)


def _middle(bounds: list[float]) -> list[float]:
    """Whole numbers stay whole, since they may count steps."""
    is_whole = all(isinstance(each, int) for each in bounds)
    return [sum(bounds) // 2 if is_whole else sum(bounds) / 2] * 2

"""From a run's saved task settings, whoever wrote them, to checked settings for a built-in task."""

from __future__ import annotations

import copy
import logging
import math
from pathlib import PurePosixPath
from typing import Callable, Mapping

from isaac_eval.errors import UsageError, suggest
from isaac_eval.tasks.registry import default_settings
from isaac_eval.tasks.variants import VARIANTS, variant_of
from isaac_eval.trees import Tree, flatten, lookup

log = logging.getLogger(__name__)

# OmniIsaacGymEnvs and Isaac Lab have tasks of these names, which take the same number of actions and are not the same.
_OTHER_TASKS = {
    ("omniisaacgym", "Humanoid"): "orders its joints breadth first and has 87 observations, not 108",
    ("isaaclab", "Ant"): "has other observations, another joint order and other rewards",
    ("isaaclab", "Humanoid"): "has other observations, another joint order and other rewards",
    ("isaaclab", "Cartpole"): "has other observations, forces and rewards",
}
# What another simulator fixes in its code, and so never saves.
_UNSAVED = {("omniisaacgym", "Cartpole"): {"startSpread": [1.0, 0.5, math.pi / 8, math.pi / 4]}}
# The settings of OmniIsaacGymEnvs' Ant that ours lacks. Its ground is Isaac Sim's default one, whose friction is 0.5.
_OMNI_ANT = {
    "angularVelocityScale": 1.0,
    "alive_reward_scale": 0.5,
    "plane": {"staticFriction": 0.5, "dynamicFriction": 0.5},
}
_STOCK_ASSETS = {"Ant": "nv_ant.xml", "Humanoid": "nv_humanoid.xml", "Cartpole": "cartpole.urdf"}
_STOCK_MATERIAL = {"static_friction": 1.0, "dynamic_friction": 1.0, "restitution": 0.0}  # of OmniIsaacGymEnvs
# Keys under `env` that change nothing for a policy, or that `_warn_of_changes` looks at.
_NOT_SETTINGS = {
    "env.numEnvs",
    "env.numObservations",
    "env.numActions",
    "env.envSpacing",
    "env.enableDebugVis",
    "env.enableCameraSensors",
    "env.renderFPS",
    "env.asset",
    "env.plane.restitution",
}


def _number(value: object) -> float:
    """NaN, which fails every comparison, for what is no number."""
    return value if isinstance(value, (int, float)) and not isinstance(value, bool) else math.nan


def _is_finite(value: object) -> bool:
    return abs(_number(value)) < 1e38  # in float32


def _is_count(value: object) -> bool:
    return 1 <= _number(value) < 2**31 and _number(value) % 1 == 0


def _are_numbers(value: object, count: int) -> bool:
    return isinstance(value, (list, tuple)) and len(value) == count and all(map(_is_finite, value))


_COUNT = (_is_count, "a whole number, 1 or more")
_CLIP = (lambda value: value is None or _number(value) > 0, "a number above 0, or null for no clipping")
_FRICTION = (lambda value: _is_finite(value) and _number(value) >= 0, "a number, 0 or more")
_RULES: dict[str, tuple[Callable[[object], bool], str]] = {
    "env.episodeLength": _COUNT,
    "env.controlFrequencyInv": _COUNT,
    "env.clipActions": _CLIP,
    "env.clipObservations": _CLIP,
    "env.plane.staticFriction": _FRICTION,
    "env.plane.dynamicFriction": _FRICTION,
    "sim.dt": (lambda value: _is_finite(value) and _number(value) >= 1e-4, "0.0001 seconds or more"),
    "sim.substeps": (lambda value: value is None or _is_count(value), _COUNT[1]),
    "sim.gravity": (lambda value: value is None or _are_numbers(value, 3), "a list of 3 numbers"),
}


def defaults_for(name: str, saved: Mapping[str, object], origin: str) -> Tree:
    """The settings that hold where this run saved none."""
    defaults, variant = default_settings(name), variant_of(name, saved, origin)
    defaults["env"].update(_UNSAVED.get((origin, name), {}))
    if name in VARIANTS:
        defaults["env"]["variant"] = variant
    if variant.startswith("omniisaacgym"):
        defaults["env"].update(copy.deepcopy(_OMNI_ANT))
    return defaults


def refuse_unread(name: str, saved: Tree, origin: str, changes: Mapping[str, object], prefix: str) -> None:
    """Raises UsageError for a change to a key that the run saved, and that the built-in task never reads."""
    read, before = flatten(defaults_for(name, saved, origin)), flatten(saved)
    for key, value in flatten(changes).items():
        if key not in read and key != "sim.up_axis" and value != before.get(key):
            raise UsageError(f"{prefix}{key} would change nothing: the built-in {name} does not read it. Leave it out.")


def resolve_settings(name: str, saved: Mapping[str, object], origin: str) -> Tree:
    """The task's defaults, overlaid with `saved`. What would change the task but cannot be honoured is logged."""
    if (origin, name) in _OTHER_TASKS:
        source = {"omniisaacgym": "OmniIsaacGymEnvs", "isaaclab": "Isaac Lab"}[origin]
        raise UsageError(
            f"The {name} of {source} {_OTHER_TASKS[origin, name]}, so its score on the built-in {name}, which follows "
            "IsaacGymEnvs, would mean nothing. Score this run in the simulator that trained it."
        )
    defaults = defaults_for(name, saved, origin)
    settings = {section: _overlay(defaults[section], saved.get(section), section) for section in ("env", "sim")}
    _warn_of_changes(name, saved)
    if origin == "omniisaacgym" and name == "Ant":
        log.warning(
            "The built-in Ant follows the source of OmniIsaacGymEnvs for this run, but has not been tried with a "
            "policy from there. Compare the score with the training reward before you rely on it."
        )
    return settings


def _overlay(defaults: Mapping[str, object], saved: object, path: str) -> Tree:
    saved = {} if saved is None else saved
    if not isinstance(saved, Mapping):
        raise UsageError(f"task.{path} is {saved!r}. Make it a mapping with keys such as {', '.join(defaults)}.")
    for key in saved:
        # The other keys under `sim` tune PhysX.
        if key not in defaults and path != "sim" and f"{path}.{key}" not in _NOT_SETTINGS:
            log.warning("The built-in task ignores task.%s.%s. %s", path, key, suggest(str(key), defaults))
    return {
        key: _overlay(default, saved.get(key), f"{path}.{key}")
        if isinstance(default, Mapping)
        else _checked(saved.get(key, default), default, f"{path}.{key}")
        for key, default in defaults.items()
    }


def _checked(value: object, default: object, path: str) -> object:
    accepts, wanted = _RULES.get(path) or _rule_like(default)
    if not accepts(value):
        raise UsageError(f"task.{path} is {value!r}. Set it to {wanted}.")
    return value


def _rule_like(default: object) -> tuple[Callable[[object], bool], str]:
    if isinstance(default, bool):
        return lambda value: isinstance(value, bool), "True or False"
    if _is_finite(default):
        return _is_finite, f"a number, such as {default}"
    if isinstance(default, (list, tuple)) and default and all(map(_is_finite, default)):
        return lambda value: _are_numbers(value, len(default)), f"a list of {len(default)} numbers"
    return lambda value: True, "anything"


def _warn_of_changes(name: str, saved: Mapping[str, object]) -> None:
    if lookup(saved, "sim.up_axis") not in (None, "z"):
        raise UsageError("task.sim.up_axis is not z, and the built-in tasks know no other. Set it to z.")
    for switch in ("task.randomize", "domain_randomization.randomize"):
        if lookup(saved, switch):
            log.warning(
                "task.%s is on, but the built-in %s has no domain randomisation: it runs without.", switch, name
            )
    asset = lookup(saved, "env.asset.assetFileName")
    if asset and PurePosixPath(str(asset)).name != _STOCK_ASSETS.get(name):
        log.warning("The run used the asset %r, but the built-in %s keeps its own model: scores differ.", asset, name)
    if lookup(saved, "sim.default_physics_material", _STOCK_MATERIAL) != _STOCK_MATERIAL:
        log.warning("task.sim.default_physics_material is ignored: the built-in %s keeps its own friction.", name)
    if lookup(saved, "env.plane.restitution"):
        log.warning("task.env.plane.restitution is ignored: the built-in ground does not bounce.")

"""A saved config as its tool's terms see it: objects with attributes, and each SceneEntityCfg with its indices."""

from __future__ import annotations

import copy
import re
from typing import Any, Iterator, Sequence

from isaac_eval.errors import UsageError, suggest
from isaac_eval.tasks.robots.robot import matching
from isaac_eval.trees import Tree

NOT_KEPT = "not kept"
_KINDS = {"joint": "joints", "body": "bodies", "geom": "geoms", "site": "sites", "actuator": "actuators"}
# What is only drawn, builds the world or differs from run to run. It is long, and no term reads it.
_DISPENSABLE = re.compile(
    r".*visualizer_cfg|viewer|recorders|video_recorders|viz|visual_material|sub_terrains|seed|log_dir|device|noise|physx"
    r"|render|solver_cfg|collisions|lights|cameras|textures|materials|sky_light|rigid_props|articulation_props|_.*"
)


def kept_config(value: Any, is_params: bool = False) -> Any:
    """The part of a saved env that a task keeps for its terms."""
    if isinstance(value, list):
        return [kept_config(each, is_params) for each in value]
    if not isinstance(value, dict):
        return value
    if _is_entity(value):
        picks = {key: each for key, each in value.items() if each is not None and each != [None] * 3}
        return {"preserve_order": False, **picks}
    return {
        key: NOT_KEPT
        if each is not None and not is_params and _DISPENSABLE.fullmatch(str(key))
        else kept_config(each, is_params or key == "params")
        for key, each in value.items()
    }


def _is_entity(value: Tree) -> bool:
    return "name" in value and bool({"preserve_order", "joint_ids", "body_ids"} & value.keys())


class Config(dict):
    """A saved map. It may have been a dict or an object, so it answers as both."""

    def __getattr__(self, name: str) -> Any:
        if name not in self:
            raise AttributeError(f"the run's config has no {name} there")
        if isinstance(self[name], str) and self[name] == NOT_KEPT:
            raise UsageError(f"it reads {name} of the env's config, which the task here does not keep")
        return self[name]

    def __setattr__(self, name: str, value: object) -> None:
        self[name] = value


def as_config(value: Any) -> Any:
    """A copy in which each map is a Config or a SceneEntityCfg."""
    if isinstance(value, (list, tuple)):
        return [as_config(each) for each in value]
    if not isinstance(value, dict):
        return value
    if _is_entity(value):
        return SceneEntityCfg(
            **{key: _as_indices(each) if key.endswith("_ids") else each for key, each in value.items()}
        )
    return Config({key: as_config(each) for key, each in value.items()})


def _as_indices(saved: Any) -> Any:
    if saved is None or saved == "slice(None,None,None)":
        return slice(None)
    return slice(*saved) if isinstance(saved, list) and None in saved else saved


def entities_in(value: object) -> Iterator[SceneEntityCfg]:
    if isinstance(value, SceneEntityCfg):
        yield value
    elif isinstance(value, (dict, list, tuple)):
        for each in value.values() if isinstance(value, dict) else value:
            yield from entities_in(each)


class SceneEntityCfg:
    """Names a part of the scene, and some of its joints, bodies, geoms, sites or actuators."""

    joint_names: Any = None
    body_names: Any = None
    geom_names = site_names = actuator_names = fixed_tendon_names = None
    joint_ids: Any = slice(None)
    body_ids: Any = slice(None)
    geom_ids = site_ids = actuator_ids = fixed_tendon_ids = slice(None)
    preserve_order = False

    def __init__(self, name: str, joint_names: Any = None, **picks: Any) -> None:
        self.name, self.joint_names = name, joint_names
        vars(self).update(picks)

    def resolve(self, scene: Any) -> None:
        """Works out the indices from the names. All of a kind, listed in their own order, stay a slice."""
        for kind, plural in _KINDS.items():
            patterns, indices = getattr(self, f"{kind}_names"), getattr(self, f"{kind}_ids")
            if patterns is None and isinstance(indices, slice):
                continue
            part = scene[self.name]
            every = getattr(part, f"{kind}_names")
            if patterns is None:
                indices = [indices] if isinstance(indices, int) else list(indices)
                patterns = [every[index] for index in indices]
            else:
                patterns = [patterns] if isinstance(patterns, str) else list(patterns)
                indices, _ = getattr(part, f"find_{plural}")(patterns, preserve_order=self.preserve_order)
            setattr(self, f"{kind}_names", patterns)
            setattr(self, f"{kind}_ids", slice(None) if patterns == every else indices)

    def replace(self, **changes: Any) -> SceneEntityCfg:
        changed = copy.deepcopy(self)
        vars(changed).update(changes)
        return changed


def resolve_matching_names(
    keys: str | Sequence[str], list_of_strings: Sequence[str], preserve_order: bool = False
) -> tuple[list[int], list[str]]:
    """The indices and the names that match: in the list's order, or with `preserve_order` pattern by pattern."""
    every, indices = list(list_of_strings), []
    for pattern in [keys] if isinstance(keys, str) else keys:
        if not (found := matching(pattern, every)):
            raise ValueError(f"the robot's model has nothing there that matches {pattern}. {suggest(pattern, every)}")
        indices += [every.index(name) for name in found]
    indices = list(dict.fromkeys(indices)) if preserve_order else sorted(set(indices))
    return indices, [every[index] for index in indices]


def resolve_matching_names_values(
    data: dict[str, Any], list_of_strings: Sequence[str], preserve_order: bool = False
) -> tuple[list[int], list[str], list[Any]]:
    """Likewise for a map of patterns, with the value of each name."""
    indices, names = resolve_matching_names(list(data), list_of_strings, preserve_order)
    values = {name: value for pattern, value in data.items() for name in matching(pattern, names)}
    return indices, names, [values[name] for name in names]


class Keywords:
    """The base of the simulator's config classes, which here only hold what they are given."""

    def __init__(self, **values: object) -> None:
        vars(self).update(values)
        getattr(self, "__post_init__", lambda: None)()


def configclass(cls: type) -> type:
    """Gives a class its attributes as keywords."""
    cls.__init__ = Keywords.__init__  # type: ignore[misc]
    return cls

"""What a project's code gets when it imports a name from Isaac Lab or mjlab."""

from __future__ import annotations

import re
from typing import Any, Callable, Sequence

from isaac_eval.tasks.rebuilt.source import articulation, configs, contacts, env, managers, sensors
from isaac_eval.tasks.rebuilt.source.files import split_name
from isaac_eval.tasks.rebuilt.source.lab_math import LabMath
from isaac_eval.tasks.rebuilt.source.modules import Modules
from isaac_eval.tasks.rebuilt.source.stock_terms import STOCK_TERMS

_STOCK_MODULE = re.compile(
    r"((omni\.isaac\.(lab|orbit)|isaaclab|mjlab)\.envs|(omni\.isaac\.lab_|isaaclab_|mjlab\.)tasks\..*velocity)\.mdp(\.|$)"
)


class _NeverMade:
    """A class of which the scene here holds no object."""


def _undescribed(function: Any = None, **_: object) -> Any:
    """A decorator that only describes a term, with or without arguments."""
    return function or (lambda decorated: decorated)


_NAMED: dict[str, object] = {
    "Articulation BaseArticulation Entity": articulation.Articulation,
    "ContactSensor BaseContactSensor": contacts.ContactSensor,
    "RayCaster RayCastSensor TerrainHeightSensor": sensors.RayCaster,
    "Imu Pva": sensors.Imu,
    "BuiltinSensor": sensors.BuiltinSensor,
    "ManagerBasedEnv ManagerBasedRLEnv ManagerBasedRlEnv": env.Env,
    "ManagerTermBase": managers.ManagerTermBase,
    "CommandTerm": managers.CommandTerm,
    "UniformVelocityCommand": managers.UniformVelocityCommand,
    "ActionTerm JointAction JointPositionAction": managers.ActionTerm,
    "RigidObject RigidObjectCollection DeformableObject Camera TiledCamera RayCasterCamera": _NeverMade,
    "SceneEntityCfg": configs.SceneEntityCfg,
    "ManagerTermBaseCfg ObservationTermCfg TerminationTermCfg CommandTermCfg": configs.Keywords,
    "configclass": configs.configclass,
    "resolve_matching_names": configs.resolve_matching_names,
    "resolve_matching_names_values": configs.resolve_matching_names_values,
    "generic_io_descriptor": _undescribed,
}
_FIXED = {name: value for names, value in _NAMED.items() for name in names.split()}


def stock_term(tool: str, function: str) -> Callable[..., Any] | None:
    """Our own version of this saved function, if it is a stock one of that tool."""
    module, name = split_name(function)
    return STOCK_TERMS[tool].get(name) if _STOCK_MODULE.match(module) else None


def project_modules(checkouts: Sequence[str], tool: str, math: LabMath) -> Modules:
    """A fresh set of the modules in these checkouts, as they are imported under that tool."""

    def spare(module: str, name: str) -> object:
        if module == "warp" and name == "to_torch":  # the first releases of Isaac Lab 3 gave Warp's arrays
            return lambda array: array
        if module.endswith(("utils.math", "lab_api.math")) and not name.startswith("_"):
            return getattr(math, name, None)
        return stock_term(tool, f"{module}:{name}")

    return Modules(checkouts, _FIXED, spare)

"""Reads a file or makes a solid, once for each set of options."""

from __future__ import annotations

import functools
from pathlib import Path
from typing import NamedTuple

from isaac_eval.errors import UsageError
from isaac_eval.formats.xml_data import parse_xml
from isaac_eval.gym_api.assets.description import Description, ImportOptions
from isaac_eval.gym_api.assets.mjcf import import_mjcf
from isaac_eval.gym_api.assets.urdf import import_urdf
from isaac_eval.gym_api.refusal import unsupported
from isaac_eval.tasks.robots.robot import Robot, build_robot, parse_robot
from isaac_eval.tasks.robots.source import RobotSource

_CACHED = 16


class Origin(NamedTuple):
    """Where an asset comes from."""

    path: Path  # of its file; a solid has only a name
    solid: str = ""  # a solid's URDF


class Imported(NamedTuple):
    """An asset's model, and what else its file states. Both are shared, and so stay as they are."""

    robot: Robot
    description: Description


def file_origin(folder: str, name: str) -> Origin:
    """Raises UsageError where there is no such file, or it is neither a URDF nor an MJCF."""
    path = Path(folder, name).absolute()
    if path.suffix.lower().startswith((".usd", ".osim")):
        raise unsupported(f"the {path.suffix} asset {path.name}", "Give the task a URDF or an MJCF of it.")
    if not path.is_file():
        raise UsageError(f"The task loads the asset {path}, which does not exist. Correct the path in its config.")
    return Origin(path)


def solid_origin(kind: str, turn: str = "0 0 0", **sizes: str | float) -> Origin:
    """One shape of a URDF, turned by these roll, pitch and yaw."""
    shape = " ".join([kind, *(f'{key}="{value}"' for key, value in sizes.items())])
    collision = f'<collision><origin rpy="{turn}"/><geometry><{shape}/></geometry></collision>'
    return Origin(Path(kind), f'<robot name="{kind}"><link name="{kind}">{collision}</link></robot>')


def import_asset(origin: Origin, options: ImportOptions) -> Imported:
    """The asset's model. It is read again once any of its files has changed."""
    if not _imported(origin, options).robot.source.is_current():
        _imported.cache_clear()
    return _imported(origin, options)


@functools.lru_cache(_CACHED)
def _imported(origin: Origin, options: ImportOptions) -> Imported:
    description = Description()

    def read(path: Path) -> RobotSource:
        root = parse_xml(origin.solid) if origin.solid else parse_robot(path)[1]
        return (import_mjcf if root.tag == "mujoco" else import_urdf)(root, path, options, description)

    return Imported(build_robot(origin.path, read, must_stand=False), description)

"""What `robot=` may name, and the model to suggest for a run. Importing this loads neither torch nor MuJoCo."""

from __future__ import annotations

import importlib.util
import os
import re
from pathlib import Path

from isaac_eval.errors import UsageError, suggest
from isaac_eval.progress import doing

# As asset paths and tasks spell them. Isaac Lab's own G1 is an earlier design than Menagerie's, with other joints.
_WELL_KNOWN = {
    "go2(?![_-]?w)": "unitree_go2",
    "go1": "unitree_go1",
    "a1": "unitree_a1",
    r"g1(?!(_minimal)?\.usd)": "unitree_g1",
    "h1(?![_-]?2)": "unitree_h1",
    "anymal[_-]?b": "anybotics_anymal_b",
    "anymal([_-]?c|$)": "anybotics_anymal_c",
    "spot": "boston_dynamics_spot",
    "t1": "booster_t1",
    "berkeley[_-]humanoid": "berkeley_humanoid",
}


def how_to_name(asset: str) -> str:
    """A sentence for a run that calls its robot `asset`."""
    last = asset.replace("\\", "/").rpartition("/")[2].lower()
    for pattern, name in _WELL_KNOWN.items():
        if re.search(rf"(?<![a-z0-9]){pattern}(?![a-z0-9])", last):
            return f"Name the robot's model: robot={name} takes it from MuJoCo Menagerie, and robot=FILE from a file."
    return "Name the robot's model with robot=FILE, a URDF or an MJCF, or by its name in MuJoCo Menagerie."


def absolute_robot(robot: str) -> str:
    """The same robot from any working folder."""
    path = os.path.expanduser(robot)
    return os.path.abspath(path) if robot and (not _is_a_name(robot) or os.path.isfile(path)) else robot


def _is_a_name(robot: str) -> bool:
    return bool(re.fullmatch(r"\w+", robot))


def needs_download(robot: str) -> bool:
    """Whether this names a Menagerie model that is not on this machine yet. It uses no network."""
    if not _is_a_name(robot) or os.path.isfile(robot) or not importlib.util.find_spec("mujoco_menagerie"):
        return False
    import mujoco_menagerie as menagerie

    cache = menagerie.Cache()
    # With MENAGERIE_ROOT set, nothing is ever downloaded.
    return robot in menagerie.names() and not cache.root and not cache.is_cached(menagerie.get(robot))


def robot_file(robot: str) -> Path:
    """The file that `robot=` names. A Menagerie model is downloaded at its first use."""
    path = Path(robot).expanduser()
    if path.is_file():
        return path.absolute()
    if not _is_a_name(robot):
        problem = "is a folder" if path.is_dir() else "does not exist"
        raise UsageError(f"robot={robot} {problem}. Give the path of a URDF or an MJCF file.")
    if not importlib.util.find_spec("mujoco_menagerie"):
        raise UsageError(f"robot={robot} is no file. For a model of MuJoCo Menagerie: pip install mujoco-menagerie.")
    import mujoco_menagerie as menagerie

    if robot not in menagerie.names():
        raise UsageError(f"robot={robot} is no file, and not in MuJoCo Menagerie. {suggest(robot, menagerie.names())}")
    try:
        entry = menagerie.get(robot)
        with doing(f"Getting {robot} from MuJoCo Menagerie"):
            return Path(entry.xml(entry.default_model))
    except (menagerie.MenagerieError, OSError) as error:
        raise UsageError(
            f"Cannot get {robot} from MuJoCo Menagerie: {error}. Without a network, set MENAGERIE_ROOT to a copy of "
            "it, or give robot=FILE."
        ) from None

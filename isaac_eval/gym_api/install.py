"""Makes `import isaacgym` give this implementation, in this process only. Importing this module loads no torch."""

from __future__ import annotations

import importlib
import sys
from importlib.machinery import ModuleSpec
from importlib.util import module_from_spec

from isaac_eval.errors import UsageError

_NAME = "isaacgym"
_MODULES = ("gymapi", "gymtorch", "gymutil", "torch_utils", "terrain_utils")


def is_installed() -> bool:
    """Whether `isaacgym` is this implementation."""
    spec = getattr(sys.modules.get(_NAME), "__spec__", None)
    return spec is not None and spec.origin == __name__


def real_one_exists() -> bool:
    """Whether another `isaacgym` has been imported, or could be."""
    if sys.modules.get(_NAME) is not None and not is_installed():
        return True
    specs = (finder.find_spec(_NAME, None) for finder in sys.meta_path if hasattr(finder, "find_spec"))
    # A bare folder of that name, such as the unpacked download, has no origin and cannot serve.
    return any(spec is not None and spec.origin is not None for spec in specs)


def install() -> None:
    """Takes the place of any installed Isaac Gym in this process. Raises UsageError if that has been imported."""
    if is_installed():
        return
    loaded = getattr(sys.modules.get(_NAME), "__file__", None)
    if loaded:
        raise UsageError(
            f"Isaac Gym is already imported from {loaded}, so its API cannot run on MuJoCo in this process. "
            "Take `import isaacgym` out of your program, or leave out simulator=mujoco."
        )
    package = module_from_spec(ModuleSpec(_NAME, None, origin=__name__, is_package=True))
    modules = {name: importlib.import_module(f"isaac_eval.gym_api.modules.{name}") for name in _MODULES}
    vars(package).update(modules)
    sys.modules.update({_NAME: package, **{f"{_NAME}.{name}": module for name, module in modules.items()}})

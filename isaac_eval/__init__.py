"""Score, keep and watch rl_games checkpoints while they train.

The names in `__all__` are the whole public API; docs/api.md describes them. Each is imported at first use, since
Isaac Gym has to be imported before torch.
"""

from isaac_eval.launch import keep_out_working_folder

keep_out_working_folder()  # before any other import, which could be found there

import importlib  # noqa: E402
from pathlib import Path  # noqa: E402
from typing import Any  # noqa: E402

__version__ = "0.2.0"
# Where install.py puts the packages that the viewer needs in other versions than the environment has.
VIEWER_PACKAGES = Path(__file__).parent.with_name("isaac_eval_viewer_packages")

_HOMES = {
    "InvalidCheckpoint": "errors",
    "Task": "tasks.base",
    "UsageError": "errors",
    "evaluate": "api.notebook",
    "load_policy": "api.notebook",
    "preflight": "api.manoeuvres",
    "register_task": "tasks.registry",
    "register_term": "tasks.rebuilt.registry",
    "start_worker": "api.worker",
    "use_player": "api.player",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f"{__name__}.{_HOMES[name]}"), name)


def __dir__() -> "list[str]":
    return [*__all__, "__version__"]

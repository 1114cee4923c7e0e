"""What is done with the saved config of an IsaacGymEnvs task before the task is built."""

from __future__ import annotations

import contextlib
from pathlib import Path, PurePath
from typing import ContextManager

from hydra import initialize_config_dir
from hydra.core.global_hydra import GlobalHydra

from isaac_eval.errors import UsageError
from isaac_eval.formats.interpolation import is_unresolved
from isaac_eval.trees import Tree, flatten, lookup


def composing_from(folder: Path | None) -> ContextManager[object]:
    """Lets a task compose further YAMLs from IsaacGymEnvs' cfg/, as the Factory tasks do."""
    if not (folder and folder.is_dir()):
        return contextlib.nullcontext()
    GlobalHydra.instance().clear()
    return initialize_config_dir(str(folder), version_base="1.2")


def refuse_code(task: Tree) -> None:
    """Refuses saved settings that a task would evaluate, or whose file it would unpickle."""
    for key, value in flatten(task).items():
        if is_unresolved(value):
            raise UsageError(f"The run's task.{key} is {value}, which is not evaluated. Give it: eval.task.{key}=...")
    motions = PurePath(str(lookup(task, "env.motion_file", "")))
    if motions.is_absolute() or ".." in motions.parts:
        raise UsageError(
            f"The run's motion file, {motions}, would be unpickled. If you trust it, copy it into IsaacGymEnvs' "
            f"assets/amp/motions, and add eval.task.env.motion_file={motions.name}."
        )
    if lookup(task, "env.loadInitialStates"):
        raise UsageError(
            "The run's file of start states would be unpickled. Add eval.task.env.loadInitialStates=False."
        )

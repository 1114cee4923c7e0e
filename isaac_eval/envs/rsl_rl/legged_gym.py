"""Builds a task of legged_gym, or of a fork under any name, from the registry that the user's imports have filled."""

from __future__ import annotations

import sys

from isaac_eval.envs.common.conversion import CURRICULUM_IS_OFF
from isaac_eval.envs.request import EnvRequest
from isaac_eval.errors import UsageError, suggest


def make_task(request: EnvRequest) -> tuple[object, list[str]]:
    """The task as a VecEnv, and a sentence for each way in which it may differ from training's."""
    name = request.task_name
    modules = [
        module
        for key, module in list(sys.modules.items())
        if key.endswith(".task_registry") and hasattr(getattr(module, "task_registry", None), "task_classes")
    ]
    module = next((module for module in modules if name in module.task_registry.task_classes), None)
    if not module:
        known = [task for module in modules for task in module.task_registry.task_classes]
        raise UsageError(
            f"No imported package has registered the task {name}. {suggest(name, known) + ' ' if known else ''}"
            "For legged_gym, add imports=[legged_gym.envs]. For any other VecEnv, write task=module:function."
        )
    flags = {"task": name, "num_envs": request.num_envs, "sim_device": request.device, "rl_device": request.device}
    flags["pipeline"] = "cpu" if request.device == "cpu" else "gpu"
    ours = sys.argv
    # Each fork has arguments of its own, and only its parser knows their defaults.
    sys.argv = [name, *(f"--{key}={value}" for key, value in flags.items())]
    if not request.native_viewer:
        sys.argv.append("--headless")
    try:
        arguments = module.get_args()
    finally:
        sys.argv = ours
    env, settings = module.task_registry.make_env(name=name, args=arguments)
    assumptions = ["legged_gym saves no settings with a run, so the task has those that its package has now."]
    # Only now, since the same switch lays out the terrain.
    for group in (getattr(settings, key, None) for key in ("terrain", "commands")):
        if group and getattr(group, "curriculum", False):
            group.curriculum = False
            assumptions[1:] = [CURRICULUM_IS_OFF]
    return env, assumptions

"""The three ways in which a project offers a task: legged_gym's registry, IsaacGymEnvs' task map, and a function."""

from __future__ import annotations

import inspect
from typing import Any, Hashable, Mapping, Protocol

from isaac_eval.envs.common.named_code import refuse_named_code
from isaac_eval.envs.isaacgym.imports import clear_resolvers
from isaac_eval.envs.isaacgym.task_config import composing_from, refuse_code
from isaac_eval.envs.project.configs import changed_copy, flat_settings
from isaac_eval.envs.project.recognition import task_map_configs, task_map_file
from isaac_eval.envs.project.running.project import Project
from isaac_eval.envs.project.task_registry import OTHER_WAY, RegisteredTask, registers_tasks
from isaac_eval.errors import UsageError, suggest
from isaac_eval.terminal import short_path
from isaac_eval.trees import Tree
from isaac_eval.user_modules import allow_modules


class Entry(Hashable, Protocol):
    """A task of a project, before it is built."""

    name: str
    origin: str  # in words
    settings: Tree  # of its config, by dotted keys; empty if that cannot be changed
    train_settings: Tree  # likewise, of its runner

    def build(self, changes: Mapping[str, object], num_envs: int, device: str) -> Any:
        """The project's env, with these changes to its config."""

    def runner(self, env: Any, device: str) -> Any:
        """The project's runner for an env that `build` has returned. Raises UsageError."""


def find_entry(project: Project, name: str, saved: Tree) -> Entry:
    """The task of this name. `saved` is the run's config for it, which only IsaacGymEnvs saves."""
    if ":" in name:
        return FunctionTask(project, name)
    if task_map_file(project.source) and (saved or not registers_tasks(project)):
        return MappedTask(project, name, saved)
    if registers_tasks(project):
        return RegisteredTask(project, name)
    raise UsageError(
        f"Found neither a task_registry nor an isaacgym_task_map in {' or '.join(map(short_path, project.source))}. "
        + OTHER_WAY
    )


class MappedTask:
    """A task in the `isaacgym_task_map` of IsaacGymEnvs or a fork, with the config that its run saved."""

    def __init__(self, project: Project, name: str, saved: Tree) -> None:
        file = task_map_file(project.source)
        module = file and project.packages.module_of(file)
        if not (file and module):
            raise UsageError(f"The project's isaacgym_task_map is in no module that can be imported. {OTHER_WAY}")
        if not (isinstance(saved.get("env"), dict) and "sim" in saved and "physics_engine" in saved):
            raise UsageError("This run holds no IsaacGymEnvs task. Name the one that it was trained on: task=NAME.")
        self._project, self._saved = project, saved
        self.name, self.origin = name, f"the task {name} of {short_path(file)}"
        self.settings: Tree = flat_settings(saved)
        self.train_settings: Tree = {}
        project.folder = file.parents[1]

        def load() -> Mapping[str, Any]:
            if not project.importer.modules():
                clear_resolvers()
            return project.importer.load(module[0]).isaacgym_task_map

        self._tasks = project.call("as it is imported", load)
        if name not in self._tasks:
            raise UsageError(f"The project's isaacgym_task_map has no {name}. {suggest(name, self._tasks)}")
        if getattr(self._tasks[name], "dict_obs_cls", False):
            raise UsageError(f"{name} observes a dict that only IsaacGymEnvs' own trainer joins, in Isaac Gym itself.")

    def build(self, changes: Mapping[str, object], num_envs: int, device: str) -> object:
        config = changed_copy(self._saved, changes)
        refuse_code(config)
        refuse_named_code(config, ())
        config["env"]["numEnvs"], config["rl_device"] = num_envs, device
        config["sim"]["use_gpu_pipeline"] = config["sim"].setdefault("physx", {})["use_gpu"] = device != "cpu"
        task = self._tasks[self.name]
        arguments = {
            "rl_device": device,
            "sim_device": "cpu:0" if device == "cpu" else device,  # AllegroKuka needs the index
            "graphics_device_id": -1,
            "headless": True,
            "virtual_screen_capture": False,
            "force_render": False,
        }
        parameters = inspect.signature(task).parameters
        if not any(each.kind is each.VAR_KEYWORD for each in parameters.values()):
            arguments = {key: value for key, value in arguments.items() if key in parameters}

        def make() -> object:
            for module in self._project.importer.modules():
                if "EXISTING_SIM" in vars(module):  # which would hand it the last task's simulator
                    vars(module)["EXISTING_SIM"] = None
            with composing_from(task_map_configs(self._project.source)):
                return task(cfg=config, **arguments)

        return self._project.call(f"to build {self.name}", make, device)

    def runner(self, env: object, device: str) -> object:
        raise UsageError("IsaacGymEnvs has no runner of rsl_rl's kind. Export the policy, and score that file.")


class FunctionTask:
    """The user's `module:function`. It takes num_envs and a device, and returns the env, or the env and its runner."""

    def __init__(self, project: Project, name: str) -> None:
        module, _, function = name.partition(":")
        self._project = project
        self.name, self.origin = name, f"the function {name}"
        self.settings: Tree = {}
        self.train_settings: Tree = {}
        self._runners: list[object] = []  # the first that it has returned
        allow_modules([module])

        def load() -> object:
            try:
                return project.importer.load(module)
            except ModuleNotFoundError as error:
                raise UsageError(
                    f"Cannot import {module}, named in task=: {error}. It is looked for in source= and in the "
                    "working folder."
                ) from None

        self._function: Any = getattr(project.call("as it is imported", load), function, None)
        if not callable(self._function):
            raise UsageError(f"task={name}, but {module} has no function {function}. Check the name.")

    def build(self, changes: Mapping[str, object], num_envs: int, device: str) -> object:
        made = self._project.call(
            f"in {self.name}", lambda: self._function(num_envs, device), device, num_envs=num_envs
        )
        env, *others = made if isinstance(made, tuple) else (made,)
        self._runners = self._runners or [each for each in others if hasattr(each, "get_inference_policy")]
        return env

    def runner(self, env: object, device: str) -> object:
        if not self._runners:
            raise UsageError(f"Only the project's runner can build this network. Let {self.name} return (env, runner).")
        return self._runners[0]

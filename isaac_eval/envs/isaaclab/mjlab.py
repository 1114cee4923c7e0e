"""A run of mjlab's training script, in the env that its params/env.yaml describes."""

from __future__ import annotations

import contextlib
import dataclasses
import io
import logging
import math
from typing import Any, Iterator

import torch
from torch import Tensor

from isaac_eval.envs.common.conversion import CURRICULUM_IS_OFF, add_assumption
from isaac_eval.envs.common.observation_groups import ObservationGroups
from isaac_eval.envs.isaaclab.saved_settings import MODEL_SUFFIXES, apply_saved, listed
from isaac_eval.envs.protocol import Env, Step
from isaac_eval.envs.request import EnvRequest
from isaac_eval.errors import UsageError
from isaac_eval.scene.shapes import Scene
from isaac_eval.spaces import Continuous, EnvSpec
from isaac_eval.trees import Tree

log = logging.getLogger(__name__)

_OWN_TASK = "For a task of your own, name the package that registers it: imports=[your_package]."
_DATA_SUFFIXES = (*MODEL_SUFFIXES, ".npz")  # a motion to track, which mjlab reads without pickle


class MjlabEnv:
    """An env of mjlab, which resets within an episode's last step. The clip of its wrapper is part of the policy."""

    def __init__(self, env: Any, trainer_settings: Tree) -> None:
        self._env = env
        sample = env.reset()[0]
        self._groups = ObservationGroups({"preferred_group": "actor", **trainer_settings}, sample)
        shape = tuple(self._groups.join(sample).shape[1:])
        actions = Continuous.symmetric(env.action_manager.total_action_dim, math.inf)
        self.spec = EnvSpec(env.num_envs, shape, actions, str(env.device), 1, env.max_episode_length, env.step_dt)
        # Each env is a world of its own, and a task moves only some of its bodies to the env's place in the grid.
        origins, positions = env.scene.env_origins[:, None], env.sim.data.xpos[:, 1:]
        is_moved = (positions - origins).norm(dim=2).mean(0) < positions.norm(dim=2).mean(0)
        self._is_moved = is_moved[None, :, None]

    def reset(self, seed: int) -> Tensor:
        from mjlab.utils.random import seed_rng

        seed_rng(seed)  # the env's own `seed` prints
        return self._groups.join(self._env.reset()[0])

    def step(self, actions: Tensor) -> Step:
        observation, reward, terminated, timed_out, _ = self._env.step(actions)
        done = terminated | timed_out
        return Step(self._groups.join(observation), reward.float(), terminated, done & ~terminated, done)

    def scene(self) -> Scene:
        from isaac_eval.physics.model import scene_of

        scene = scene_of(self._env.sim.mj_model)
        # The terrain is one for all envs, and may have thousands of shapes.
        shapes = (shape for shape in scene.shapes if shape.body < 0 or scene.bodies[shape.body] != "terrain")
        return dataclasses.replace(scene, shapes=tuple(shapes))

    def poses(self) -> Tensor:
        data, origins = self._env.sim.data, self._env.scene.env_origins[:, None]
        return torch.cat([data.xpos[:, 1:] - origins * self._is_moved, data.xquat[:, 1:]], dim=2)

    def close(self) -> None:
        self._env.close()


def make_env(request: EnvRequest) -> Env:
    """Builds the registered task that fits the run, with the run's saved values."""
    if request.origin != "mjlab":
        raise UsageError(
            "simulator=mjlab needs a run of mjlab's own training script, with its params/env.yaml. "
            "Train there, and follow with isaac-eval play logs/rsl_rl/NAME/DATE evaluation=True."
        )
    log.info("Starting mjlab. The first start compiles its kernels, which can take minutes.")
    printed = io.StringIO()
    try:
        with contextlib.redirect_stdout(printed):
            from mjlab.envs import ManagerBasedRlEnv

            from isaac_eval.physics.warp_driver import start_warp

            start_warp()
            env = MjlabEnv(ManagerBasedRlEnv(_settings(request), request.device), request.trainer_settings)
    finally:
        log.debug("mjlab printed:\n%s", printed.getvalue())
    if request.task.get("curriculum"):
        add_assumption(env, CURRICULUM_IS_OFF)
    return env


def _settings(request: EnvRequest) -> Any:
    settings = _task_that_fits(request.task_name, request.task)
    settings.scene.num_envs, settings.seed = request.num_envs, request.seed
    settings.recorders, settings.auto_reset = {}, True
    settings.curriculum = {}
    return settings


def _task_that_fits(name: str, saved: Tree) -> Any:
    """The settings of the registered task that takes all of the saved values.

    A run does not save its task's name. Tasks with the same code and classes differ only in the saved values.
    """
    import mjlab.tasks  # noqa: F401  # registers them
    from mjlab.tasks.registry import list_tasks, load_env_cfg

    tasks = {task: load_env_cfg(task) for task in ([name] if name in list_tasks() else list_tasks())}
    faults = {task: apply_saved(settings, saved, _DATA_SUFFIXES) for task, settings in tasks.items()}
    fitting = [task for task in tasks if not faults[task]]
    if not fitting:
        nearest = min(tasks, key=lambda task: len(faults[task]))
        raise UsageError(
            f"The run's env.yaml fits no task of mjlab as it is installed. In {nearest}: {listed(faults[nearest])}. "
            f"Use the version that it was trained with. {_OWN_TASK}"
        )
    if len({tuple(_classes(tasks[task])) for task in fitting}) > 1:
        raise UsageError(f"The run's env.yaml fits each of {', '.join(fitting)}. Name its own with task=NAME.")
    if name not in tasks:
        log.info("The run's env.yaml fits mjlab's task %s, which is built with its values.", fitting[0])
    return tasks[fitting[0]]


def _classes(node: object) -> Iterator[type]:
    """The classes of a task's groups of settings, which env.yaml does not name."""
    if dataclasses.is_dataclass(node) and not isinstance(node, type):
        yield type(node)
        node = vars(node)
    if isinstance(node, (dict, list, tuple)):
        for part in node.values() if isinstance(node, dict) else node:
            yield from _classes(part)

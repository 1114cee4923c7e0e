"""Builds the env of a project's task: on our physics behind Isaac Gym's API, or in Isaac Gym itself."""

from __future__ import annotations

import dataclasses
import functools
import itertools
import json
from typing import TYPE_CHECKING, Any, Sequence

import numpy as np
import torch
from torch import Tensor

from isaac_eval.envs.common.conversion import layers_of, seed_globals
from isaac_eval.envs.common.vectorised import VectorisedEnv
from isaac_eval.envs.project import assumptions, play_settings
from isaac_eval.envs.project.configs import flat_settings, put
from isaac_eval.envs.project.entries import Entry, find_entry
from isaac_eval.envs.project.hooks import LateActions, Steering
from isaac_eval.envs.project.legged_env import LeggedEnv
from isaac_eval.envs.project.play_settings import Options
from isaac_eval.envs.project.running.project import Project, ProjectFailure, project_in
from isaac_eval.envs.project.simulated import Hooks, SimulatedEnv
from isaac_eval.envs.project.velocity import command_ranges
from isaac_eval.envs.protocol import Env, Step
from isaac_eval.envs.request import EnvRequest
from isaac_eval.errors import UsageError
from isaac_eval.gym_api.backend import Backend, creating_sims
from isaac_eval.spaces import Continuous, Observation
from isaac_eval.tasks.rebuilt.model.terrain import Terrain, usual_terrain
from isaac_eval.trees import Tree

if TYPE_CHECKING:
    from isaac_eval.gym_api.sim.sim import Sim

_AROUND_A_START = 0.5 * np.stack(np.meshgrid(*[np.linspace(-1, 1, 11)] * 2), axis=-1).reshape(-1, 2)  # m


class ProjectEnv:
    """A project's task as an Env. It has the abilities of its `inner` env, which it steps as the project's code."""

    def __init__(self, project: Project, inner: Env, own: Any, task: Any, notes: Sequence[str]) -> None:
        self.project, self.inner = project, inner
        self.own, self.task = own, task  # the project's env inside its wrappers, and without them
        self.settings = flat_settings(getattr(task, "cfg", {}))  # as it was built
        self.simulated = inner if isinstance(inner, SimulatedEnv) else None
        plain = self.simulated.inner if self.simulated else inner
        self.legged = plain if isinstance(plain, LeggedEnv) else None
        self.spec = dataclasses.replace(inner.spec, assumptions=tuple(notes))

    def observe_parts(self, parts: Tree) -> None:
        """Gives these parts from now on, for a simulator that allows no second env to be built with them."""
        if self.legged and parts:
            self.legged.observe_parts(parts)
            self.spec = dataclasses.replace(self.spec, observation_shape=self.legged.spec.observation_shape)

    def reset(self, seed: int) -> Observation:
        with self.project.running("to start an episode", self.spec.device):
            return self.inner.reset(seed)

    def step(self, actions: Tensor) -> Step:
        with self.project.running("in a step", self.spec.device):
            return self.inner.step(actions)

    def close(self) -> None:
        self.inner.close()


def entry_of(source: Sequence[str], name: str, saved: Tree) -> Entry:
    """The project's task of this name, which is looked up once. `saved` is the run's config for it, if it has one."""
    return _entry(tuple(source), name, json.dumps(saved, default=str))


@functools.lru_cache(maxsize=None)
def _entry(source: tuple[str, ...], name: str, saved: str) -> Entry:
    return find_entry(project_in(source), name, json.loads(saved))


def make_env(request: EnvRequest, *, warp: bool = False) -> ProjectEnv:
    """The request's `task` holds the run's `saved` config, and the user's `changes` by their dotted keys."""
    project, changes = project_in(request.source), request.task["changes"]
    entry = entry_of(request.source, request.task_name, request.task["saved"])
    options, failures = play_settings.options_in(changes), []
    # Some tasks observe what they have randomised, or cannot do without their terrain.
    grounds = [changes]
    if play_settings.is_flattened(entry.settings, options):
        grounds.append({**changes, "terrain": "saved"})
    attempts: list[Tree] = []
    for own, keeps_switches in itertools.product(grounds, (False, True)):
        played = play_settings.for_playing(entry.settings, own, keeps_switches)
        if played in attempts:
            continue
        attempts.append(played)
        try:
            return _build(project, entry, request, played, options, warp, keeps_switches)
        except UsageError as failure:
            failures.append(failure)
            if not isinstance(failures[0], ProjectFailure):
                break
    raise failures[0]


def _build(
    project: Project,
    entry: Entry,
    request: EnvRequest,
    played: Tree,
    options: Options,
    warp: bool,
    keeps_switches: bool,
) -> ProjectEnv:
    terrain = usual_terrain(options.terrain, options.terrain_height) if options.replaces_ground else None
    seed_globals(0)
    with creating_sims(Backend(request.device, request.threads, warp, terrain.ground if terrain else None)) as sims:
        own = entry.build(played, request.num_envs, request.device)
    task, sim = _task_in(own), sims[-1] if sims else None
    project.look_for_cuda(task)
    if task.num_envs != request.num_envs:
        raise UsageError(f"{entry.origin} has {task.num_envs} envs, where {request.num_envs} were asked for.")
    settings = flat_settings(getattr(task, "cfg", {}))
    for key, value in play_settings.once_built(settings).items():
        put(task.cfg, key, value)
    if getattr(task, "curriculum", None) is True:  # IsaacGymEnvs' tasks keep a copy of the switch
        task.curriculum = False
    if terrain:
        _start_on(terrain, task, sim)
    if sim and not sim.grounds and play_settings.is_flattened(entry.settings, options):
        raise ProjectFailure(f"{entry.origin} lays out no ground. Check the terrain in its config.")
    is_flat = sim.is_flat if sim else not play_settings.has_terrain(settings)

    def adapt() -> Env:
        with torch.no_grad():
            env = _adapted(project, own, task, sim, settings, request, options)
            env.reset(0)
            env.step(torch.zeros(env.spec.rows, _action_count(env), device=request.device))
        return env

    env = project.call("in its first steps", adapt, request.device)
    notes = [
        *assumptions.of_settings(entry, settings, played, keeps_switches),
        *assumptions.of_ground(entry.settings, options, is_flat),
        *assumptions.of_measures(env, task, options),
    ]
    return ProjectEnv(project, env, own, task, [*notes, *(sim.assumptions if sim else ())])


def _task_in(env: object) -> Any:
    """The task inside any wrappers: the layer that has the episodes' clock."""
    layers = [
        each for each in layers_of(env) if {"episode_length_buf", "progress_buf"} & set(getattr(each, "__dict__", ()))
    ]
    if not layers:
        raise UsageError(
            f"The project's env is a {type(env).__name__}, which has neither legged_gym's episode_length_buf nor "
            "IsaacGymEnvs' progress_buf, so its episodes cannot be told apart."
        )
    return layers[-1]


def _action_count(env: Env) -> int:
    space = env.spec.action_space
    if not isinstance(space, Continuous):
        raise UsageError("The project's task has discrete actions, and only continuous ones are played from source.")
    return len(space.low)


def _start_on(terrain: Terrain, task: Any, sim: Sim | None) -> None:
    """Moves each env to a start on our ground, and up to the highest point under its robot."""
    if not (sim and isinstance(getattr(task, "env_origins", None), Tensor)):
        raise UsageError(
            "Other ground needs a task in MuJoCo that starts its robots at env_origins, as legged_gym's do. "
            "Use eval.task.terrain=flat or saved."
        )
    if not sim.has_given_ground or len(sim.grounds) > 1:
        raise UsageError(
            "The task lays out a terrain of its own in the place of a plane, so it cannot be given other ground. "
            "Use eval.task.terrain=saved, or set its config's terrain to a plane under eval.task."
        )
    starts = np.resize(terrain.starts, (task.num_envs, 2))
    heights = terrain.ground.height_at(starts[:, None] + _AROUND_A_START).max(axis=1)
    task.env_origins[:] = torch.from_numpy(np.column_stack((starts, heights)))


def _adapted(
    project: Project,
    own: Any,
    task: Any,
    sim: Sim | None,
    settings: Tree,
    request: EnvRequest,
    options: Options,
) -> Env:
    """The project's env as an Env. `own` is the task inside its wrappers."""
    ranges = command_ranges(task, settings)
    hooks = Hooks(LateActions(task), Steering(task) if ranges else None)
    env: Env
    if hasattr(task, "episode_length_buf"):
        inputs = request.trainer_settings.get("parts", {})
        env = LeggedEnv(own, task, inputs, request.device, lambda value: project.importer.owns(type(value).__module__))
    else:
        spaces = {"observation_space": own.observation_space, "action_space": own.action_space}
        env = VectorisedEnv(own, spaces, request.device, is_private=True)
    _action_count(env)  # refuses discrete actions
    return SimulatedEnv(env, task, sim, hooks, ranges, options.collapse_is_fall) if sim else env

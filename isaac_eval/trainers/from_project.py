"""Settles how a run's policy is built and fed, once its project's task exists. This runs the project's code."""

from __future__ import annotations

import contextlib
import dataclasses
import functools
from typing import Callable, Sequence

import torch

from isaac_eval.envs.project.entries import Entry
from isaac_eval.envs.project.env import ProjectEnv
from isaac_eval.envs.project.recognition import files_with
from isaac_eval.envs.project.step_outputs import Part, match_parts, shape_of
from isaac_eval.errors import InvalidCheckpoint, UsageError
from isaac_eval.formats.checkpoint import Checkpoint
from isaac_eval.settings import Job
from isaac_eval.spaces import EnvSpec, head_width
from isaac_eval.trainers.exports import ExportConfig
from isaac_eval.trainers.protocol import RunConfig
from isaac_eval.trainers.rsl_rl.agent import ACTIVATIONS
from isaac_eval.trainers.rsl_rl.config import RslRlConfig
from isaac_eval.trainers.rsl_rl.inference import Inference
from isaac_eval.trainers.rsl_rl.own_config import OwnNetworkConfig
from isaac_eval.trainers.rsl_rl.own_network import saved_groups
from isaac_eval.trainers.rsl_rl.weights import layout_of

_STOCK_CLASSES = ("ActorCritic", "ActorCriticRecurrent")
_HAS_RUNNER = rb"def get_inference_policy\b"
_PROBE_SIZES = (1.0, 10.0, 300.0)  # of observations: the larger reach any clip or squashing
_TOLERANCE = 1e-4

Checkpoints = Callable[[], Sequence[Checkpoint]]


def settled(config: RunConfig, job: Job, entry: Entry, env: ProjectEnv, checkpoints: Checkpoints) -> RunConfig:
    """The config with all that the project tells of its network. `env` is a small one, which plays no score."""
    config = dataclasses.replace(config, task_name=entry.name)
    if isinstance(config, ExportConfig):
        return _with_its_parts(config, env, checkpoints)
    if isinstance(config, RslRlConfig):
        return _stock_or_own(config, job, entry, env)
    return _with_own_network(config, job, entry, env) if isinstance(config, OwnNetworkConfig) else config


def _stock_or_own(config: RslRlConfig, job: Job, entry: Entry, env: ProjectEnv) -> RunConfig:
    """Weights of the usual form are played by our own network, unless the project's runner acts otherwise on such."""
    named = str(entry.train_settings.get("policy.activation", "")).lower().replace("crelu", "relu")
    if job.activation:
        return dataclasses.replace(config, overruled="" if named == config.actor.activation else named)
    if named in ACTIVATIONS:
        config = dataclasses.replace(config.with_activation(named), knows_activation=True, trial=None)
    is_stock = entry.train_settings.get("runner.policy_class_name", _STOCK_CLASSES[0]) in _STOCK_CLASSES
    if is_stock and (not named or named in ACTIVATIONS) and not files_with(job.source, _HAS_RUNNER):
        return config
    try:
        inference = _inference(entry, env)
    except UsageError as error:
        doubt = f"The network is taken to be rsl_rl's usual one, since the project's own could not be compared: {error}"
        return dataclasses.replace(config, doubt=doubt) if entry.train_settings else config
    if _acts_alike(inference, config, env):
        return dataclasses.replace(config, knows_activation=True, trial=None)
    return _with_own_network(config, job, entry, env)


def _with_own_network(config: RunConfig, job: Job, entry: Entry, env: ProjectEnv) -> OwnNetworkConfig:
    if job.activation:
        raise UsageError(
            "The project's own runner builds this network, with its own activation. Leave activation= out."
        )
    task = config.origin, config.simulator, config.task_name, config.task
    return OwnNetworkConfig(*task, config.path, job.eval.limits, _inference(entry, env))


@functools.lru_cache(maxsize=None)
def _inference(entry: Entry, env: ProjectEnv) -> Inference:
    legged, device = env.legged, env.spec.device
    if not legged:
        raise UsageError("A runner of rsl_rl's kind needs an env of legged_gym's. Export the policy, and score that.")
    runner, actions = entry.runner(env.own, device), head_width(env.spec.action_space)

    def ask() -> Inference:
        with torch.no_grad():
            return Inference(env.project, runner, legged.parts(), actions)

    return env.project.call("in its network", ask, device)


@functools.lru_cache(maxsize=None)
def _untrained(inference: Inference) -> Checkpoint:
    return Checkpoint("untrained", b"", saved_groups(inference), 0, 0)


def _acts_alike(inference: Inference, config: RslRlConfig, env: ProjectEnv) -> bool:
    """Whether our network gives the runner's actions, with the runner's weights."""
    has_played = inference.holds is not None  # which it does only once it has been found to differ
    if len(inference.parts) > 1 or has_played:
        return False
    (part,), checkpoint = inference.parts.values(), _untrained(inference)
    try:
        policy = dataclasses.replace(config, layout=layout_of(checkpoint.groups)).build_policy(env.spec)
        policy.load(policy.stage(config.actor_weights(checkpoint)))
    except (InvalidCheckpoint, UsageError):
        return False
    random = torch.Generator().manual_seed(0)
    state = [part.values.new_zeros(layers, env.spec.rows, units) for layers, units in inference.memory.shapes]
    with torch.no_grad():
        for size in _PROBE_SIZES:
            observation = size * torch.randn(part.values.shape, generator=random).to(part.values)
            theirs, state = inference([observation], state)
            if not torch.allclose(policy.act(observation), theirs, _TOLERANCE, _TOLERANCE * size):
                return False
    return bool(env.legged and part.place == env.legged.actors_place)


def _with_its_parts(config: ExportConfig, env: ProjectEnv, checkpoints: Checkpoints) -> ExportConfig:
    """An export that does not take the actor's observation alone may take a history, in its place or beside it."""
    parts = _parts(env)
    if not any(part.role != "privileged" for part in parts[1:]):
        return config
    for checkpoint in checkpoints():
        with contextlib.suppress(InvalidCheckpoint):
            names = config.input_names(config.actor_weights(checkpoint))
            runs = functools.partial(_runs_on, config, checkpoint, env.spec, names)
            if chosen := match_parts(names, parts, runs):
                places = {name: part.place for name, part in zip(names, chosen)}
                is_usual = len(chosen) == 1 and chosen[0] is parts[0]
                return config if is_usual else dataclasses.replace(config, parts=places)
    return config


def _runs_on(
    config: RunConfig, checkpoint: Checkpoint, spec: EnvSpec, names: Sequence[str], parts: Sequence[Part]
) -> bool:
    return not misfit(config, checkpoint, _spec_for(spec, names, parts))


def misfit(config: RunConfig, checkpoint: Checkpoint, spec: EnvSpec) -> str:
    """Why this checkpoint's network does not fit an env of this spec. Empty if it does, or has some other fault."""
    try:
        config.build_policy(spec).stage(config.actor_weights(checkpoint))
    except InvalidCheckpoint as error:
        return str(error) if str(error).startswith("wrong network") else ""
    except UsageError as error:
        return str(error)
    return ""


@functools.lru_cache(maxsize=None)
def _parts(env: ProjectEnv) -> list[Part]:
    with env.project.running("in a step", env.spec.device), torch.no_grad():
        return env.legged.parts() if env.legged else []


def policy_spec(config: RunConfig, env: ProjectEnv) -> EnvSpec:
    """The spec that an env of this task has when it gives what this config's policy observes."""
    places = config.env_settings().get("parts")
    if not places:
        return env.spec
    by_place = {part.place: part for part in _parts(env)}
    return _spec_for(env.spec, list(places), [by_place[place] for place in places.values()])


def _spec_for(spec: EnvSpec, names: Sequence[str], parts: Sequence[Part]) -> EnvSpec:
    observed = {name: part.values for name, part in zip(names, parts)}
    return dataclasses.replace(spec, observation_shape=shape_of(observed))

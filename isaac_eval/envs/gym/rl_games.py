"""Envs registered with rl_games, its own and the user's; and what IsaacGymEnvs adds to rl_games."""

from __future__ import annotations

import copy
import dataclasses
import importlib
from types import ModuleType
from typing import TYPE_CHECKING, Callable

from rl_games.common import env_configurations, vecenv

from isaac_eval.envs.common.conversion import layers_of
from isaac_eval.envs.common.named_code import refuse_named_code
from isaac_eval.envs.common.serial import SerialEnvs
from isaac_eval.envs.common.vectorised import VectorisedEnv
from isaac_eval.envs.gym.envpool import PoolEnv
from isaac_eval.envs.gym.mujoco_scene import in_series
from isaac_eval.envs.gym.whole_games import as_whole_games, without_training_aids
from isaac_eval.envs.protocol import Env
from isaac_eval.envs.request import EnvRequest
from isaac_eval.errors import UsageError
from isaac_eval.trees import Tree

if TYPE_CHECKING:
    from rl_games.torch_runner import Runner

# With these arguments, rl_games' own envs unpickle an opponent's checkpoint, or clear a folder for recordings.
_UNSAFE_ARGUMENTS = {"slime_gym": "self_play", "atari_gym": "directory"}
_ISAAC_GYM = "isaac_eval_isaacgym"


def make_env(request: EnvRequest) -> Env:
    """Builds the env that the run's config names to rl_games."""
    config = request.trainer_settings
    name = str(config.get("env_name"))
    kind = env_configurations.configurations.get(name, {}).get("vecenv_type")
    if kind not in vecenv.vecenv_config:
        raise UsageError(
            f"This run's env, {name}, is not registered with rl_games. Name the module that calls "
            "env_configurations.register and vecenv.register for it: imports=[your_module]."
        )
    arguments = copy.deepcopy(dict(request.task.get("env_config", config.get("env_config")) or {}))
    arguments.pop("ray_config", None)  # for ray.init, where it could name a cluster to join, or packages to install
    refuse_named_code(arguments, request.imports)
    if arguments.get(key := _UNSAFE_ARGUMENTS.get(name, "")):
        raise UsageError(f"A run's config may not give {name} its {key}. Add eval.task.env_config.{key}=null.")
    if name != "atari_gym":  # which keeps its wrappers, for `as_whole_games`
        arguments = without_training_aids(arguments)
    try:
        env = _build(name, kind, arguments, request)
    except ImportError as error:
        raise UsageError(f"The env {name} needs a package that is missing ({error}). Install it with pip.") from error
    except env_configurations.gym.error.Error as error:  # Gym or Gymnasium, as the installed rl_games has it
        raise UsageError(
            f"Cannot build the env {name}: {error} If a package registers it, add imports=[that_package]."
        ) from error
    env.spec = dataclasses.replace(env.spec, value_size=env.spec.value_size or config.get("value_size"))
    return env


def _build(name: str, kind: str, arguments: Tree, request: EnvRequest) -> SerialEnvs | VectorisedEnv:
    if kind == "RAY":  # a process for each env would cost far more than it gains at this size
        arguments.pop("seed", None)
        create = env_configurations.configurations[name]["env_creator"]
        envs = [create(**copy.deepcopy(arguments)) for _ in range(request.num_envs)]
        return in_series([as_whole_games(env, layers_of(env)) for env in envs], request.device, request.pixels)
    if kind == "ENVPOOL":
        return PoolEnv(lambda **ours: vecenv.create_vec_env(name, request.num_envs, **{**arguments, **ours}), request)
    if "env_config" in request.trainer_settings:  # as rl_games' trainer does
        arguments["seed"] = request.seed
    try:
        env = vecenv.create_vec_env(name, request.num_envs, **arguments)
    except TypeError as error:  # its player passes no seed, nor does its trainer with `seed: 0`
        if "'seed'" not in str(error) or arguments.pop("seed", None) is None:
            raise
        env = vecenv.create_vec_env(name, request.num_envs, **arguments)
    return VectorisedEnv(env, env.get_env_info(), request.device, request.pixels, is_private=True)


def isaacgym_vec_env(create_task: Callable[[], object], observes_dict: bool, request: EnvRequest) -> vecenv.IVecEnv:
    """The vec env that IsaacGymEnvs' own train.py hands to rl_games."""
    from isaacgymenvs.utils import rlgames_utils as theirs

    def prepare_runner(runner: Runner) -> None:
        runner.algo_observer = theirs.MultiObserver([runner.algo_observer, theirs.RLGPUAlgoObserver()])
        runner.algo_factory.register_builder("amp_continuous", lambda **given: _amp("continuous").AMPAgent(**given))

    env_configurations.register(_ISAAC_GYM, {"env_creator": create_task})
    if observes_dict:
        inputs, spaces = request.trainer_settings["inputs"], {"obs": "observation_space", "states": "state_space"}
        named = {part: {**named, "space_name": spaces[part]} for part, named in inputs.items()}
        env = theirs.ComplexObsRLGPUEnv(_ISAAC_GYM, request.num_envs, named)
    else:
        env = theirs.RLGPUEnv(_ISAAC_GYM, request.num_envs)
    env.prepare_runner = prepare_runner
    return env


def offer_amp() -> None:
    """Registers AMP's network and model, as IsaacGymEnvs' train.py does. They are imported only when they are built."""
    from rl_games.algos_torch import model_builder

    if "amp" not in model_builder.NETWORK_REGISTRY:
        model_builder.register_network("amp", lambda **_: _amp("network_builder").AMPBuilder())
        model_builder.register_model("continuous_amp", lambda network: _amp("models").ModelAMPContinuous(network))


def _amp(part: str) -> ModuleType:
    return importlib.import_module(f"isaacgymenvs.learning.amp_{part}")

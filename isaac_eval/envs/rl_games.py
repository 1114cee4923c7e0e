"""Envs registered with rl_games, its own and the user's."""

from __future__ import annotations

import copy

from rl_games.common import env_configurations, vecenv

from isaac_eval.envs.conversion import refuse_imports
from isaac_eval.envs.protocol import Env
from isaac_eval.envs.request import EnvRequest
from isaac_eval.envs.serial import SerialEnvs
from isaac_eval.envs.vectorised import VectorisedEnv
from isaac_eval.errors import UsageError


def make_env(request: EnvRequest) -> Env:
    config = request.params["config"]
    name = str(config.get("env_name"))
    kind = env_configurations.configurations.get(name, {}).get("vecenv_type")
    if kind not in vecenv.vecenv_config:
        raise UsageError(
            f"This run's env, {name}, is not registered with rl_games. Name the module that calls "
            "env_configurations.register and vecenv.register for it: imports=[your_module]."
        )
    arguments = copy.deepcopy(dict(request.task.get("env_config", config.get("env_config")) or {}))
    refuse_imports(arguments)
    try:
        if kind == "RAY":  # a process for each env would cost far more than it gains at this size
            for key in ("seed", "ray_config"):
                arguments.pop(key, None)
            create = env_configurations.configurations[name]["env_creator"]
            return SerialEnvs([create(**copy.deepcopy(arguments)) for _ in range(request.num_envs)], request.device)
        if "env_config" in config:  # as rl_games' trainer does
            arguments["seed"] = request.seed
        env = vecenv.create_vec_env(name, request.num_envs, **arguments)
    except ImportError as error:
        raise UsageError(f"The env {name} needs a package that is missing ({error}). Install it with pip.") from error
    return VectorisedEnv(env, env.get_env_info(), request.device)

"""What rl_games' `params` say of a run."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

from isaac_eval.trainers.protocol import RunConfig, Training
from isaac_eval.trainers.rl_games.config_checks import SIGMA_KEYS, SWITCHES, check_network, is_built_in
from isaac_eval.trainers.rl_games.sizes import action_space, observation_shape
from isaac_eval.trainers.rl_games.weights import actor_weights
from isaac_eval.trees import Tree, flatten, lookup

if TYPE_CHECKING:
    from isaac_eval.formats.checkpoint import Checkpoint
    from isaac_eval.policy.policy import Policy
    from isaac_eval.policy.weights import ActorWeights
    from isaac_eval.spaces import ActionSpace, EnvSpec, ObservationShape

_NOT_THE_RECIPE = {"seed", "full_experiment_name", "train_dir", "log_dir", "device", "device_name"}
_NOT_THE_RECIPE |= {"load_checkpoint", "load_path", "torch_threads"}


@dataclass(frozen=True)
class RlGamesConfig(RunConfig):
    """A run of rl_games."""

    params: Tree
    # The installed rl_games has built this network in this process, so it decides what any key of it means.
    is_live: bool = False

    def policy_settings(self) -> dict[str, object]:
        switches = {key: self.params["config"].get(key, default) for key, default in SWITCHES.items()}
        if any(lookup(self.params, f"network.space.continuous.{key}") is not None for key in SIGMA_KEYS):
            switches["honours_sigma_keys"] = True  # isaac-eval 0.1 ignored them, so its scores are kept apart
        return {**{key: self.params.get(key) for key in ("algo", "model", "network", "env")}, **switches}

    def build_policy(self, spec: EnvSpec, sigma: float | None = None, slots: int = 1) -> Policy:
        from isaac_eval.trainers.rl_games.policy import build_policy

        self.check_buildable()
        return build_policy(self.params, spec, sigma, slots, self.path or "the config")

    def check_buildable(self) -> None:
        if not is_built_in(self.params["network"]):
            from isaac_eval.trainers.rl_games.stock_network import check_registered

            check_registered(self.params)
        elif not self.is_live:
            check_network(self.params["network"], self.path or "The config")

    def actor_weights(self, checkpoint: Checkpoint) -> ActorWeights:
        return actor_weights(checkpoint, self.params)

    def spaces(self, weights: ActorWeights) -> tuple[ObservationShape | None, ActionSpace | None]:
        shapes = {key: array.shape for key, array in weights.arrays.items()}
        return observation_shape(shapes, self.params), action_space(shapes, self.params, self.simulator)

    @property
    def training(self) -> Training:
        config = self.params["config"]
        envs = config.get("num_actors")
        recipe = {
            key: value
            for key, value in flatten(self.params, "train.params.").items()
            if key.rpartition(".")[2] not in _NOT_THE_RECIPE and key != "train.params.config.name"  # the experiment's
        }
        is_ppo = self.params["algo"]["name"] != "sac"
        return Training(
            self.params.get("seed"), envs if isinstance(envs, int) else None, config.get("device"), is_ppo, recipe
        )

    @property
    def num_envs(self) -> int:
        """The number of envs of a config that is about to be trained with. One that was saved need not say."""
        return self.params["config"]["num_actors"]

    def env_settings(self) -> Tree:
        config, networks = self.params["config"], {"obs": "network", "states": "config.central_value_config.network"}
        return {
            **{key: config[key] for key in ("env_name", "env_config", "value_size") if key in config},
            "wrapper": self.params.get("env") or {},
            # DeXtreme's tasks observe a dict, from which the actor's and the critic's networks each name their parts.
            "inputs": {
                part: {"names": list(network["inputs"]), "concat": network.get("name") != "complex_net"}
                for part, key in networks.items()
                if isinstance(network := lookup(self.params, key), dict) and "inputs" in network
            },
        }

    def network_settings(self) -> dict[str, object]:
        return {key: self.params["config"].get(key) for key in ("value_size", "normalize_input_keys")}

    def registered_env(self) -> Tree:
        config = self.params["config"]
        return {"env_config": config.get("env_config") or {}, "env_name": config.get("env_name")}

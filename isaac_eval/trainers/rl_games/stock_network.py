"""Any other network, run through its own rl_games model."""

from __future__ import annotations

import contextlib
import copy
import dataclasses
import io
from typing import Sequence

import torch
from rl_games.algos_torch import model_builder
from rl_games.algos_torch.running_mean_std import RunningMeanStdObs
from torch import Tensor

from isaac_eval.errors import UsageError
from isaac_eval.policy.weights import ActorWeights
from isaac_eval.spaces import Continuous, Discrete, EnvSpec, Observation
from isaac_eval.trainers.rl_games.version_2 import honour_sigma_keys, with_optional_norms
from isaac_eval.trainers.rl_games.weights import acting_state, check_fits, shapes_of, with_sigma
from isaac_eval.trees import Tree


def check_registered(params: Tree) -> None:
    """Raises UsageError unless rl_games has builders for the config's network and model."""
    builder = model_builder.ModelBuilder()
    factories = {"network": builder.network_builder.network_factory, "model": builder.model_factory}
    for kind, factory in factories.items():
        if params[kind]["name"] not in factory._builders:
            raise UsageError(
                f"This run needs the {kind} builder {params[kind]['name']}, which rl_games does not have. "
                f"Name the module that calls model_builder.register_{kind} for it: imports=[your_module]."
            )


class _DictNormaliser(RunningMeanStdObs):
    """Normalises some keys of a dict observation, as forks do. rl_games 1.6.5 cannot script its own."""

    def forward(self, observation: dict[str, Tensor]) -> dict[str, Tensor]:
        return {**observation, **{key: part(observation[key]) for key, part in self.running_mean_std.items()}}


class StockNetwork:
    """A Network around a model that rl_games has built."""

    capturable = False

    def __init__(self, params: Tree, spec: EnvSpec, sigma: float | None) -> None:
        check_registered(params)
        shape, actions, device = spec.observation_shape, spec.action_space, spec.device
        self._device = device
        self._sigma = sigma
        self._is_sac = params["algo"]["name"] == "sac"
        if isinstance(actions, Continuous):
            count: int | list[int] = len(actions.low)
        else:
            count = actions.choices if isinstance(actions, Discrete) else list(actions.choices)
        normalises = params["config"].get("normalize_input", False)
        build = {
            "actions_num": count,
            "input_shape": shape,
            "num_seqs": 1,
            "value_size": spec.value_size or params["config"].get("value_size", 1),
            "normalize_value": False,
            "normalize_input": normalises and not isinstance(shape, dict),
        }
        if self._is_sac and not isinstance(shape, dict):
            build.update(obs_dim=shape[0], action_dim=count)
        if params["network"]["name"] == "amp":  # any size will do for its discriminator, which is not loaded
            build["amp_input_shape"] = (1,)
        # Building prints each layer, and draws initial weights from the caller's random stream.
        with contextlib.redirect_stdout(io.StringIO()), torch.random.fork_rng(devices=[]):
            self._model = model_builder.ModelBuilder().load(copy.deepcopy(params)).build(build)
            if normalises and isinstance(shape, dict):
                keys = params["config"].get("normalize_input_keys") or shape
                self._model.running_mean_std = _DictNormaliser({key: shape[key] for key in keys})
                self._model.normalize_input = True
        honour_sigma_keys(self._model, params)
        self._norms = with_optional_norms(self._model, params["network"])
        self._model.to(device).eval().requires_grad_(False)
        state = acting_state(self._model, params)
        self.buffers = list(state.values())
        self.shapes = shapes_of(state)

    def stage(self, weights: ActorWeights) -> list[Tensor]:
        if self._norms:
            weights = dataclasses.replace(weights, arrays=self._norms.laid_out(weights.arrays))
        check_fits(weights, self.shapes)
        arrays = with_sigma(weights, self._sigma).arrays
        return [torch.tensor(arrays[key]).to(buffer.dtype) for key, buffer in zip(self.shapes, self.buffers)]

    def initial_state(self, rows: int) -> list[Tensor]:
        if not self._model.is_rnn():
            return []
        return [
            torch.zeros(part.shape[0], rows, part.shape[2], device=self._device)
            for part in self._model.get_default_rnn_state()
        ]

    @torch.no_grad()
    def forward(
        self, observation: Observation, state: Sequence[Tensor], mask: Tensor | None, deterministic: bool
    ) -> tuple[Tensor, Sequence[Tensor]]:
        if self._is_sac:
            distribution = self._model.actor(self._model.norm_obs(observation))
            return (distribution.mean if deterministic else distribution.sample()), state
        inputs = {"is_train": False, "prev_actions": None, "obs": observation, "rnn_states": list(state) or None}
        outputs = self._model(inputs if mask is None else {**inputs, "action_masks": mask})
        state = outputs["rnn_states"] if state else state
        if not deterministic:
            return outputs["actions"], state
        if "mus" in outputs:
            return outputs["mus"], state
        logits = outputs["logits"]
        if isinstance(logits, Tensor):
            return logits.argmax(dim=-1), state
        return torch.stack([part.argmax(dim=-1) for part in logits], dim=-1), state

"""Checks a checkpoint before rl_games resumes from it, since rl_games runs whatever a pickle holds."""

from __future__ import annotations

import contextlib
import functools
import io
import re
import tempfile
from pathlib import Path
from typing import Any, Callable, Iterator, Mapping

import torch
from torch import Tensor, nn

from isaac_eval.errors import InvalidCheckpoint, UsageError
from isaac_eval.formats.checkpoint import Checkpoint
from isaac_eval.settings import Limits
from isaac_eval.trainers.rl_games.checkpoints import read_checkpoint
from isaac_eval.trainers.rl_games.training.runner import Agent, TrainerCallback
from isaac_eval.trainers.rl_games.weights import acting_state, actor_weights, check_fits, shapes_of, todays_name
from isaac_eval.trees import Tree

# Until 2022, rl_games saved its normalisers beside its networks. For each network: its own name for those now.
_NORMALISERS = {
    "model": {"running_mean_std": "running_mean_std", "reward_mean_std": "value_mean_std"},
    "assymetric_vf_nets": {"assymetric_vf_mean_std": "running_mean_std", "reward_mean_std": "value_mean_std"},
}


def _placed(storage: object, location: str) -> Any:
    """A `map_location` that moves a tensor to the host if its card is missing, and else leaves it as it was saved."""
    kind, _, index = location.partition(":")
    return None if kind == "cuda" and int(index or 0) < torch.cuda.device_count() else storage


class Resumption(TrainerCallback):
    """Restores the agent from a checkpoint that has been checked."""

    def __init__(self, path: Path, params: Tree, limits: Limits) -> None:
        self._path = path
        self._params = params
        with self._explained():
            checkpoint = read_checkpoint(path, limits)
            self._weights = actor_weights(checkpoint, params)
        self._content = checkpoint.content
        self._check_unfinished(checkpoint)

    def _check_unfinished(self, checkpoint: Checkpoint) -> None:
        """Refuses a checkpoint that has reached a limit. rl_games looks at those only after an epoch."""
        for unit, reached, flag in (
            ("epoch", checkpoint.epoch, "max_iterations"),
            ("frame", checkpoint.frame, "train.params.config.max_frames"),
        ):
            limit = self._params["config"].get(f"max_{unit}s")
            if isinstance(limit, (int, float)) and 0 <= limit <= reached:
                raise UsageError(
                    f"Nothing is left to train: {self._path} is at {unit} {reached}, and training ends at {unit} "
                    f"{limit:.0f}. To train on, set {flag} above {reached}."
                )

    def built(self, agent: Agent) -> None:
        with self._explained():
            check_fits(self._weights, shapes_of(acting_state(agent.model, self._params)))
        agent.restore = functools.partial(self._restore, agent, agent.restore)

    def _restore(self, agent: Agent, restore: Callable[..., None], _path: str, **options: object) -> None:
        """Restores from the bytes that were checked: the file may have changed, or name a card that is absent."""
        try:
            saved = {"frame": 0, **torch.load(io.BytesIO(self._content), map_location=_placed, weights_only=False)}
            networks = {"model": agent.model, "assymetric_vf_nets": getattr(agent, "central_value_net", None)}
            for group, network in networks.items():
                if group in saved and network is not None:
                    normalisers = {now: saved[then] for then, now in _NORMALISERS[group].items() if saved.get(then)}
                    saved[group] = self._renamed(saved[group], normalisers, network)
            with tempfile.TemporaryDirectory() as folder:
                copy = str(Path(folder) / "resumed.pth")
                torch.save(saved, copy)
                restore(copy, **options)
        except (KeyError, ValueError, RuntimeError, ImportError) as error:
            cause = f"the file has no {error}" if isinstance(error, KeyError) else " ".join(str(error).split())
            raise UsageError(
                f"Cannot resume from {self._path}: its actor fits, but rl_games cannot restore the rest ({cause}). "
                "Give a full checkpoint of this trainer, or score this one with test=True."
            ) from error

    def _renamed(
        self, entries: Mapping[str, Tensor], normalisers: Mapping[str, Mapping[str, Tensor]], network: nn.Module
    ) -> dict[str, Tensor]:
        """A network's saved state under the names that it has now, with those of the normalisers that it holds."""

        def stem(key: str) -> str:
            """A central value's network has gained a level since."""
            inner = re.sub(r"^(model\.)?(a2c_network\.)?", "", todays_name(key, self._params))
            return todays_name(f"a2c_network.{inner}", self._params)

        own = network.state_dict()
        names, renamed = {stem(key): key for key in own}, {}
        for key, values in entries.items():
            name = todays_name(key, self._params)
            renamed[name if name in own else names.get(stem(key), key)] = values
        for normaliser, state in normalisers.items():
            stems = {stem(f"{normaliser}.{key}"): values for key, values in state.items()}
            renamed.update({names[key]: values for key, values in stems.items() if key in names})
        return renamed

    @contextlib.contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise UsageError(f"Cannot read checkpoint={self._path}: {error.strerror}. Check the path.") from None
        except InvalidCheckpoint as error:
            raise UsageError(
                f"Cannot resume from {self._path}: {error}. Give a checkpoint of this task and network."
            ) from None

"""Checks a checkpoint before rl_games resumes from it, since rl_games runs whatever a pickle holds."""

from __future__ import annotations

import contextlib
from pathlib import Path
from typing import Any, Iterator, Mapping

from isaac_eval.errors import InvalidCheckpoint, UsageError
from isaac_eval.policy.weights import ActorWeights, acting_state, actor_weights, check_shapes, shapes_of
from isaac_eval.run_folder.checkpoint import read_checkpoint
from isaac_eval.settings import Limits
from isaac_eval.training.trainer import Onlooker


class Resumption(Onlooker):
    def __init__(self, path: Path, params: Mapping[str, Any], limits: Limits) -> None:
        self.path = path
        self._params = params
        with self._explained():
            self._weights: ActorWeights = actor_weights(read_checkpoint(path, limits), params)

    def built(self, agent: Any) -> None:
        with self._explained():
            check_shapes(self._weights, shapes_of(acting_state(agent.model, self._params)))

    @contextlib.contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise UsageError(f"Cannot read checkpoint={self.path}: {error.strerror}. Check the path.") from None
        except InvalidCheckpoint as error:
            raise UsageError(
                f"Cannot resume from {self.path}: {error}. Give a checkpoint of this task and network."
            ) from None

"""Isaac Lab and rsl_rl's VecEnv observe named groups, of which a trainer joins some into one vector for its actor."""

from __future__ import annotations

from typing import Mapping

import torch
from torch import Tensor

from isaac_eval.errors import UsageError
from isaac_eval.trees import Tree

_USUAL = "policy"


class ObservationGroups:
    """Joins the groups that the actor observes.

    `settings` are an EnvRequest's `trainer_settings`, and `sample` is an observation of the env.

    `observation_groups` there lists the groups. Without it, the actor gets the `preferred_group` if the env has one of
    that name, and else `policy`.
    """

    def __init__(self, settings: Tree, sample: Tensor | Mapping[str, object]) -> None:
        names = list(settings.get("observation_groups") or ())
        if isinstance(sample, Tensor):  # an env from before there were groups
            sample = {names[0] if len(names) == 1 else _USUAL: sample}
        known, preferred = list(sample.keys()), settings.get("preferred_group")
        self._names = names or [preferred if preferred in known else _USUAL]
        for name in self._names:
            if name not in known:
                raise UsageError(
                    f"The policy observes the group {name}, and this env has only {', '.join(known)}. "
                    "Check task=, and the obs_groups in the run's config."
                )
            group = sample[name]
            if not isinstance(group, Tensor) or group.dim() != 2:
                raise UsageError(
                    f"The observation group {name} is not one vector for each env, and only such can be scored. "
                    "Check the obs_groups in the run's config."
                )

    def join(self, observation: Tensor | Mapping[str, Tensor]) -> Tensor:
        if isinstance(observation, Tensor):
            return observation
        groups = [observation[name] for name in self._names]
        return groups[0] if len(groups) == 1 else torch.cat(groups, dim=-1)

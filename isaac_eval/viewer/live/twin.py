"""A second env that is given the first one's actions, and how far the two have come apart."""

from __future__ import annotations

import numpy as np
import torch
from torch import Tensor

from isaac_eval.envs.protocol import Env, Stateful, Step, Visible, ability
from isaac_eval.errors import UsageError
from isaac_eval.spaces import Observation
from isaac_eval.viewer.frame import PosedScene


class Twin:
    """A second env with the first one's sizes and actions."""

    def __init__(self, env: Env, first: Env) -> None:
        if not all(hasattr(env, name) for name in ("spec", "reset", "step", "close")):
            raise UsageError(f"A {type(env).__name__} is no Env. Return an object with spec, reset, step and close.")
        for name in ("num_envs", "num_agents", "action_space"):
            ours, theirs = getattr(first.spec, name), getattr(env.spec, name)
            if ours != theirs:
                raise UsageError(f"Its {name} is {theirs}, and the first env's is {ours}. Make them equal.")
        self.env = env
        self._visible = ability(env, Visible)
        self._scene = self._visible.scene() if self._visible else None

    def take_state(self, first: Env) -> bool:
        """Copy the first env's state. False where that cannot give one, or this one cannot take it."""
        source, target = ability(first, Stateful), ability(self.env, Stateful)
        if source and target:
            target.set_state({name: part.to(self.env.spec.device) for name, part in source.get_state().items()})
        return bool(source and target)

    def step(self, actions: Tensor) -> Step:
        return self.env.step(actions.to(self.env.spec.device))

    def figure(self, env: int) -> PosedScene | None:
        if not self._visible or not self._scene:
            return None
        return PosedScene(self._scene, self._visible.poses()[[env]].cpu().numpy())


def differences(first: Step, second: Step, row: int) -> dict[str, float]:
    """The observations' root mean square difference, where they can be compared, and the rewards' difference."""
    gaps = {"reward": abs(float(first.reward[row]) - float(second.reward[row]))}
    ours, theirs = _flat(first.observation, row), _flat(second.observation, row)
    if ours.shape == theirs.shape:
        gaps["observation"] = float((ours - theirs).square().mean().sqrt())
    return gaps


def _flat(observation: Observation, row: int) -> Tensor:
    parts = [observation[key] for key in sorted(observation)] if isinstance(observation, dict) else [observation]
    return torch.cat([part[row].flatten().cpu() / (255.0 if part.dtype == torch.uint8 else 1.0) for part in parts])


def side_by_side(pictures: list[np.ndarray], with_difference: bool) -> np.ndarray:
    """One picture of them all, left to right."""
    if with_difference and len(pictures) == 2 and pictures[0].shape == pictures[1].shape:
        pictures = [*pictures, np.abs(pictures[0].astype(np.int16) - pictures[1]).astype(np.uint8)]
    if len(pictures) == 1:
        return pictures[0]
    height, gap = max(len(picture) for picture in pictures), max(1, pictures[0].shape[1] // 40)
    padded = [np.pad(each, ((0, height - len(each)), (0, gap), (0, 0)), constant_values=255) for each in pictures]
    return np.concatenate(padded, axis=1)[:, :-gap]

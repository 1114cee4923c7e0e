"""Pictures of envs that have no Scene: what they render, or else what their policy sees."""

from __future__ import annotations

import os
import random
from typing import Any

import numpy as np
import torch

from isaac_eval.spaces import Observation


def enable_rendering(env: object) -> bool:
    """Whether `rendered` will work. Many of rl_games' env creators pass no `render_mode` on, so it is set here."""
    core = getattr(env, "unwrapped", env)
    metadata = getattr(core, "metadata", None) or {}
    if "rgb_array" not in metadata.get("render_modes", metadata.get("render.modes", ())):
        return False
    # pygame would otherwise greet the user, open the sound card, and swallow SIGTERM.
    os.environ.setdefault("PYGAME_HIDE_SUPPORT_PROMPT", "1")
    os.environ.setdefault("SDL_AUDIODRIVER", "dummy")
    os.environ.setdefault("SDL_NO_SIGNAL_HANDLERS", "1")
    if hasattr(core, "render_mode"):
        core.render_mode = "rgb_array"
    return True


def rendered(env: Any) -> np.ndarray:
    """The env's own picture. The generators are put back afterwards, so that looking cannot change a score."""
    core = getattr(env, "unwrapped", env)
    own = getattr(getattr(core, "np_random", None), "bit_generator", None)
    states = random.getstate(), np.random.get_state(), own.state if own else None
    try:
        frame = core.render() if hasattr(core, "render_mode") else core.render(mode="rgb_array")
    finally:
        random.setstate(states[0])
        np.random.set_state(states[1])
        if own:
            own.state = states[2]
    return np.ascontiguousarray(frame[..., :3], np.uint8)


def is_image(observation: Observation) -> bool:
    return not isinstance(observation, dict) and observation.dtype == torch.uint8 and observation.dim() == 4


def of_observation(observation: Observation, row: int) -> np.ndarray:
    """A picture of what the policy sees in one row.

    Three channels are taken for colour, and any other number for a stack of grey frames, the newest last.
    """
    assert not isinstance(observation, dict)
    image = observation[row].cpu().numpy()
    if image.shape[0] < image.shape[2]:
        image = image.transpose(1, 2, 0)
    return image.copy() if image.shape[2] == 3 else image[..., -1:].repeat(3, axis=2)

"""From what gym-style envs return to the tensors of a Step, and back."""

from __future__ import annotations

import contextlib
import dataclasses
import logging
import random
from typing import Any, Iterator, Mapping

import numpy as np
import torch
from torch import Tensor

from isaac_eval.errors import UsageError
from isaac_eval.spaces import EnvSpec, Observation, ObservationShape

log = logging.getLogger(__name__)

CURRICULUM_IS_OFF = (
    "The task's curriculum is off, so that every checkpoint meets the same task. That may be easier than training's."
)
_SUCCESS_KEYS = ("successes", "success", "is_success", "battle_won")
TIMEOUT_KEYS = ("time_outs", "TimeLimit.truncated")


def add_assumption(env: Any, sentence: str) -> None:
    """Says how an adapter has changed the task, and puts that into the env's spec, from where the results get it."""
    log.info("%s", sentence)
    env.spec = dataclasses.replace(env.spec, assumptions=(*env.spec.assumptions, sentence))


def seed_globals(seed: int) -> None:
    """Seeds the global generators. Many envs draw from those, and offer no other way to be seeded."""
    random.seed(seed)
    np.random.seed(seed % 2**32)
    torch.manual_seed(seed)


@contextlib.contextmanager
def generators_restored(device: str) -> Iterator[None]:
    """Puts the random generators of Python, NumPy and torch back as they were before the block."""
    python_state, numpy_state = random.getstate(), np.random.get_state()
    in_use = torch.cuda.is_initialized() or device != "cpu"
    try:
        with torch.random.fork_rng(devices=range(torch.cuda.device_count()) if in_use else []):
            yield
    finally:
        random.setstate(python_state)
        np.random.set_state(numpy_state)


def layers_of(env: object) -> Iterator[Any]:
    """The env, and each that it wraps."""
    seen = set()
    while env is not None and id(env) not in seen:
        seen.add(id(env))
        yield env
        attributes = getattr(env, "__dict__", {})
        env = next((attributes[name] for name in ("env", "_env", "envs", "venv", "_task") if name in attributes), None)


def is_pool(env: object) -> bool:
    """Whether this is a pool of EnvPool, whose classes are made at run time and differ between its versions."""
    return hasattr(type(env), "all_env_ids")


def has_own_seed(env: object) -> bool:
    """Whether the env has a `seed` method that works. Those of rl_games' IVecEnv and of EnvPool do nothing."""
    method = getattr(type(env), "seed", None)
    return callable(method) and not is_pool(env) and method.__qualname__ != "IVecEnv.seed"


def step_time_of(env: object) -> float:
    """The seconds of one step, from the env's frame rate if it gives one."""
    for layer in layers_of(env):
        metadata = getattr(layer, "metadata", None)
        for key in ("render_fps", "video.frames_per_second"):
            if isinstance(metadata, Mapping) and metadata.get(key):
                return 1 / metadata[key]
    return EnvSpec.step_time


def without_info(returned: object) -> object:
    """The observation from a `reset` of gym's style or Gymnasium's."""
    return returned[0] if isinstance(returned, tuple) and len(returned) == 2 else returned


def policy_view(observation: object, shape: ObservationShape) -> Any:
    """The policy's part of an observation, without the critic's states that rl_games takes beside `obs`."""
    if isinstance(observation, Mapping) and "obs" in observation:
        nested = isinstance(observation["obs"], Mapping)
        if nested or not isinstance(shape, dict) or "obs" not in shape:
            return observation["obs"]
    return observation


def to_observation(observation: object, spec: EnvSpec) -> Observation:
    """What an env returned, as the tensors that `spec` describes."""
    shape = spec.observation_shape
    seen = policy_view(observation, shape)
    if isinstance(shape, dict):
        return {key: to_input(seen[key], spec.device).reshape(spec.rows, *own) for key, own in shape.items()}
    return to_input(seen, spec.device).reshape(spec.rows, *shape)


def to_input(values: object, device: str) -> Tensor:
    """A tensor of the type that rl_games gives a network: float32, but for images, and tensors of indices or flags."""
    tensor = to_tensor(values, device)
    stays = tensor.dtype == torch.uint8 or (isinstance(values, Tensor) and not tensor.is_floating_point())
    return tensor if stays else tensor.float()


def to_tensor(values: object, device: str) -> Tensor:
    if isinstance(values, Tensor):
        return values.detach().to(device)
    if isinstance(values, list) and values and isinstance(values[0], Tensor):
        return torch.stack(values).detach().to(device)
    return torch.from_numpy(np.array(values)).to(device)


def to_mask(values: object, spec: EnvSpec) -> Tensor:
    return to_tensor(values, spec.device).bool().reshape(spec.rows, -1)


def per_row(values: object, spec: EnvSpec, width: int = 1) -> Tensor | None:
    """One value for each row, or None for a shape that does not say which is whose.

    There may be one for each row or env, or `width` for each, of which the first is taken.
    """
    tensor = to_tensor(values, spec.device)
    if tensor.dim() == 0:
        return tensor.expand(spec.rows) if spec.num_envs == 1 else None
    if len(tensor) in (spec.rows, spec.num_envs) and (tensor.numel() == len(tensor) or tensor.shape[1:] == (width,)):
        column = tensor.reshape(len(tensor), -1)[:, 0]
        return column if len(column) == spec.rows else column.repeat_interleave(spec.num_agents)
    return tensor.flatten() if tensor.shape == (spec.num_envs, spec.num_agents) else None


def unfit_rewards(shape: tuple[int, ...], count: int, spec: EnvSpec) -> UsageError:
    """The error for a step that gave rewards of this shape, where it should have given `count` of them."""
    several = f", or ({count}, {spec.value_size}) as its value_size says" if (spec.value_size or 1) > 1 else ""
    return UsageError(
        f"The env's step gave rewards of shape {tuple(shape)}, where ({count},) is needed{several}. Add them up in "
        "the env. If they are several kinds of reward, give their number as its value_size, and the first is scored."
    )


def from_info(info: object, keys: tuple[str, ...], spec: EnvSpec) -> Tensor | None:
    """The first of these keys that a batched info, or a list of infos, has for each env."""
    for key in keys:
        with contextlib.suppress(TypeError, ValueError):  # the env has its own use for this name
            if isinstance(info, Mapping):
                if key in info:
                    return per_row(info[key], spec)
            elif isinstance(info, (list, tuple)) and any(isinstance(own, Mapping) and key in own for own in info):
                width = spec.rows // len(info)
                values = [np.asarray(own.get(key, 0) if isinstance(own, Mapping) else 0, dtype=float) for own in info]
                return per_row(np.concatenate([np.resize(value, width) for value in values]), spec)
    return None


def outcomes_of(info: object, spec: EnvSpec) -> dict[str, Tensor]:
    """The `outcomes` of a Step.

    After a reset within the step, Gymnasium's info is the new episode's, and holds the old one's.
    """
    final = info.get("final_info") if isinstance(info, Mapping) else None
    final = list(final) if isinstance(final, np.ndarray) else final
    success = from_info(info if final is None else final, _SUCCESS_KEYS, spec)
    return {} if success is None else {"success": success}

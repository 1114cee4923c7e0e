"""Try a task's methods once, so that a wrong shape gives a message and not a wrong score by broadcasting."""

from __future__ import annotations

from typing import Mapping

import torch
from torch import Tensor

from isaac_eval.errors import UsageError
from isaac_eval.tasks.base import Task

_RESERVED = {"return", "worst", "length", "success", "diverged"}  # a score's own figures, as are these:
_RESERVED |= {f"{kind}_rate" for kind in ("fall", "timeout", "capped", "diverged", "bad_action", "success")}


def check_task(task: Task) -> tuple[int, list[str]]:
    """The size of the task's observation, and the names of its reward's terms."""
    name, num_envs = type(task).__name__, len(task.qpos)

    def require(what: str, value: object, dtype: torch.dtype | None, *shapes: tuple[int, ...]) -> None:
        if not (isinstance(value, Tensor) and value.shape in shapes and dtype in (None, value.dtype)):
            found = f"{value.dtype} of shape {tuple(value.shape)}" if isinstance(value, Tensor) else repr(value)
            raise UsageError(f"{name}.{what} is {found}. Return a {dtype or 'torch'} tensor of shape {shapes[0]}.")

    for what, start, like in zip(("qpos", "qvel"), task.start(), (task.qpos, task.qvel)):
        require(f"start()'s {what}", start, torch.float32, tuple(like.shape), tuple(like.shape[1:]))
    require("control()", task.control(), None, (num_envs, task.model.nu))
    _check_hooks(task)
    observation = task.observe()
    size = observation.shape[-1] if isinstance(observation, Tensor) and observation.ndim > 1 else 1
    require("observe()", observation, torch.float32, (num_envs, size))
    terms = task.reward(observation)
    if not isinstance(terms, Mapping) or not terms or "termination" in terms:
        raise UsageError(f'{name}.reward() must name its terms, none "termination". Return a dict: {{"speed": ...}}.')
    for term, value in terms.items():
        require(f"reward()[{term!r}]", value, None, (num_envs,))
    require("terminated()", task.terminated(observation), torch.bool, (num_envs,))
    success = task.success(observation)
    if success is not None:
        require("success()", success, torch.bool, (num_envs,))
    metrics = task.episode_metrics(task.terminated(observation))
    if not isinstance(metrics, Mapping) or _RESERVED & set(metrics):
        raise UsageError(f"{name}.episode_metrics() must return a dict, with none of {', '.join(sorted(_RESERVED))}.")
    for metric, value in metrics.items():
        require(f"episode_metrics()[{metric!r}]", value, None, (num_envs,))
    if len(task.observation_names) not in (0, size):
        raise UsageError(f"{name} names {len(task.observation_names)} observations and gives {size}. Name each once.")
    for key, action in task.keys.items():
        if len(action) != task.model.nu:
            raise UsageError(f"{name}.keys[{key!r}] has {len(action)} numbers. Give {task.model.nu}, one an actuator.")
    return size, list(terms)


def _check_hooks(task: Task) -> None:
    """Both mistakes would let one episode leak into another. The first reset clears what this leaves in the state."""
    name = type(task).__name__
    before = {key: value for key, value in vars(task).items() if any(value is own for own in task._episode_state)}
    task.on_step()
    marked = [tensor.fill_(1).clone() for tensor in task._episode_state]
    task.on_episode_start(torch.zeros_like(task._episode_steps, dtype=torch.bool))
    for key, tensor in before.items():
        if vars(task).get(key) is not tensor:
            raise UsageError(f"{name} replaces its episode state {key}. Change it in place: self.{key}.copy_(...).")
    if not task.qpos.is_meta and not all(map(torch.equal, marked, task._episode_state)):
        raise UsageError(f"{name}.on_episode_start() changes envs that go on. Choose the rows with torch.where.")

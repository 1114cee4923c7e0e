"""Finds the observations, the reward and the dones in whatever a fork's `step` returns."""

from __future__ import annotations

import contextlib
import itertools
import re
from typing import Any, Callable, Iterator, Mapping, NamedTuple, Sequence, Tuple, Union

import torch
from torch import Tensor

from isaac_eval.errors import UsageError
from isaac_eval.spaces import ObservationShape

# The indices and keys that lead to a tensor in what `step` returns, or ATTRIBUTE and a name.
Place = Tuple[Union[int, str], ...]

ATTRIBUTE = "attribute"
_ACTORS_KEYS = ("obs", "policy", "actor", "observations", "observation", "actor_obs")
_OBSERVED = re.compile(r"obs|hist", re.IGNORECASE)
_ROLES = {  # the first that matches a name
    "privileged": re.compile(r"priv|critic|teacher|terminal|termination|amp_|^states?(_buf)?$", re.IGNORECASE),
    "history": re.compile(r"hist|stack|seq", re.IGNORECASE),
    "command": re.compile(r"command|cmd", re.IGNORECASE),
    "observation": re.compile(r""),
}
_MOST_TRIES = 400
_WRAP_IT = "Wrap the env so that it returns (observations, rewards, dones, extras), for task=module:function."


class Part(NamedTuple):
    """A tensor with a row for each env, which a policy might observe."""

    name: str
    place: Place
    values: Tensor

    @property
    def role(self) -> str:
        return role_of(self.name)


class StepLayout(NamedTuple):
    """Where each thing stands in what `step` returns."""

    observation: Place  # the actor's, unless it asks for others
    reward: int
    dones: tuple[int, ...]  # an episode ends where any of these says so
    extras: int | None


def shape_of(observed: Mapping[str, Tensor]) -> ObservationShape:
    """The shape of an observation of these parts. One part alone is a plain tensor."""
    shapes = {name: tuple(values.shape[1:]) for name, values in observed.items()}
    return shapes if len(shapes) > 1 else next(iter(shapes.values()))


def role_of(name: str) -> str:
    return next(role for role, words in _ROLES.items() if words.search(name))


def layout_of(returned: object, task: Any) -> StepLayout:
    """The layout of one step's result. What is one of the task's own buffers goes before what only looks like it."""
    name, rows = type(task).__name__, task.num_envs
    if not isinstance(returned, (tuple, list)) or len(returned) < 3:
        raise UsageError(f"The step of {name} returns no tuple of three values or more. {_WRAP_IT}")
    vectors = {
        index: value
        for index, value in enumerate(returned)
        if index and isinstance(value, Tensor) and value.shape in ((rows,), (rows, 1))
    }
    rewards = [index for index, value in vectors.items() if value.is_floating_point()]
    flags = [index for index in vectors if index not in rewards]
    reward = [index for index in rewards if vectors[index] is getattr(task, "rew_buf", None)] or rewards
    done = [index for index in vectors if vectors[index] is getattr(task, "reset_buf", None)]
    wide = [each for each in returned if isinstance(each, Tensor) and each.numel() > rows]
    is_reward_wide = any(each is getattr(task, "rew_buf", None) for each in wide)
    if is_reward_wide or not reward or not (done or flags):
        shapes = ", ".join(
            str(tuple(each.shape)) if isinstance(each, Tensor) else type(each).__name__ for each in returned
        )
        raise UsageError(
            f"The step of {name} returns {shapes}, without one reward and one done for each env. {_WRAP_IT}"
        )
    # As in Gymnasium, a second flag right after the first is for time that ran out.
    dones = done[:1] or [index for index in flags if index == flags[0] or _is_flag_after(vectors, index, flags[0])]
    extras = next((index for index, each in enumerate(returned) if index > dones[0] and isinstance(each, dict)), None)
    return StepLayout(_actors_place(returned[0], (0,), name), reward[0], tuple(dones), extras)


def _is_flag_after(vectors: Mapping[int, Tensor], index: int, first: int) -> bool:
    return index == first + 1 and vectors[index].dtype == torch.bool


def _actors_place(observation: Any, place: Place, task: str) -> Place:
    if isinstance(observation, Tensor):
        return place
    key: int | str | None = 0 if isinstance(observation, (tuple, list)) and observation else None
    if isinstance(observation, Mapping):
        keys = list(observation.keys())
        plain = [each for each in keys if role_of(str(each)) == "observation"]
        key = next((each for each in _ACTORS_KEYS if each in keys), plain[0] if len(plain) == 1 else None)
    if key is None:
        raise UsageError(f"Cannot tell the actor's part of the observations of {task}. {_WRAP_IT}")
    return _actors_place(observation[key], (*place, key), task)


def value_at(place: Sequence[int | str], returned: Any, layers: Sequence[object]) -> Tensor:
    if place[0] == ATTRIBUTE:
        return next(vars(layer)[str(place[1])] for layer in layers if place[1] in vars(layer))
    for key in place:
        returned = returned[key]
    return returned


def parts_of(returned: object, layout: StepLayout, layers: Sequence[Any]) -> list[Part]:
    """All that a policy might observe: the actor's observation, the rest of what is returned, and then buffers."""
    rows = layers[-1].num_envs

    def is_part(value: object) -> bool:
        return isinstance(value, Tensor) and value.is_floating_point() and value.dim() > 1 and len(value) == rows

    buffers = {name: value for layer in layers[::-1] for name, value in vars(layer).items() if is_part(value)}

    def name_of(place: Place, value: Tensor) -> str:
        same = [name for name, buffer in buffers.items() if buffer is value]
        alike = [name for name, buffer in buffers.items() if _OBSERVED.search(name) and torch.equal(buffer, value)]
        otherwise = "commands" if _are_commands(value, layers[-1]) else f"output_{place[-1]}"
        return place[-1] if isinstance(place[-1], str) else next(iter(same + alike), otherwise)

    parts = [Part(name_of(place, each), place, each) for place, each in _leaves(returned, ()) if is_part(each)]
    parts.sort(key=lambda part: part.place != layout.observation)
    for name, value in buffers.items():
        if _OBSERVED.search(name) and not any(torch.equal(value, part.values) for part in parts):
            parts.append(Part(name, (ATTRIBUTE, name), value))
    return [part._replace(values=part.values.detach().float().clone()) for part in parts]


def _are_commands(value: Tensor, task: Any) -> bool:
    """Whether these are the first of the task's commands, as they are or scaled."""
    commands, scale = getattr(task, "commands", None), getattr(task, "commands_scale", [1.0])
    if not isinstance(commands, Tensor) or commands.dim() != 2 or not value.any():
        return False
    first = commands[:, : value.shape[1]]
    with contextlib.suppress(RuntimeError, TypeError, IndexError):  # the scale may be for other columns, or no number
        return torch.equal(first, value) or torch.equal(first * torch.as_tensor(scale)[: first.shape[1]], value)
    return False


def _leaves(value: Any, place: Place) -> Iterator[tuple[Place, Any]]:
    if isinstance(value, (tuple, list, Mapping)):
        for key, item in value.items() if isinstance(value, Mapping) else enumerate(value):
            yield from _leaves(item, (*place, key))
    else:
        yield place, value


def match_parts(names: Sequence[str], parts: Sequence[Part], runs: Callable[[Sequence[Part]], bool]) -> list[Part]:
    """The part for each of a policy's arguments, by their names and by whether it `runs` on them. Empty if unclear.

    The first part is the actor's observation. What is privileged goes only to an argument that is named so.
    """

    def by_name(name: str) -> list[Part]:
        alike = [part for part in parts[1:] if part.role == role_of(name)]
        returned = [part for part in alike if part.place[0] != ATTRIBUTE]
        buffers = [part for part in alike if part.place[0] == ATTRIBUTE]
        return [parts[0], *alike] if role_of(name) == "observation" else [*returned, parts[0], *buffers]

    def by_size(name: str) -> list[Part]:
        return [parts[0], *(part for part in parts[1:] if part.role != "privileged" or role_of(name) == "privileged")]

    def working(candidates: Callable[[str], list[Part]]) -> Iterator[list[Part]]:
        for chosen in itertools.islice(itertools.product(*map(candidates, names)), _MOST_TRIES):
            if len({part.place for part in chosen}) == len(names) and runs(chosen):
                yield list(chosen)

    if named := next(working(by_name), None):
        return named
    sized = list(itertools.islice(working(by_size), 2))
    return sized[0] if len(sized) == 1 else []

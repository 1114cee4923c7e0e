"""The memory that a module keeps in its own attributes, turned into a state with a row for each env."""

from __future__ import annotations

import collections
from typing import Any, Callable, Iterable, NamedTuple, Sequence

import torch
from torch import Tensor, nn

from isaac_eval.errors import InvalidCheckpoint

_NUMBERS = (bool, int, float)
_SEQUENCES = (list, tuple, collections.deque)
_OF_EVERY_MODULE = frozenset(vars(nn.Module()))
_PROBE_CALLS = 3


class Attribute(NamedTuple):
    """An attribute or a buffer of a module."""

    owner: Any
    name: str

    def get(self) -> Any:
        return getattr(self.owner, self.name, None)

    def set(self, value: object) -> None:
        setattr(self.owner, self.name, value)


class _Memory(NamedTuple):
    attribute: Attribute
    first: Any  # its value before any call
    form: Any  # its value after some
    axes: list[int | None]  # of the batch, in each tensor or number of `form`


def attributes_of(modules: Iterable[nn.Module]) -> list[Attribute]:
    """The buffers of these modules and of all inside them, and what else they hold."""
    parts = {id(part): part for module in modules for part in module.modules()}
    return [
        Attribute(part, name)
        for part in parts.values()
        for name in (*part._buffers, *vars(part))
        if name not in _OF_EVERY_MODULE and not name.startswith("_flat_weight")
    ]


class HiddenState:
    """The attributes that a call changes and a later one reads. They are found by calling.

    `attributes` lists those that may be, and `call` acts on a made-up observation of `rows` rows, which is the same
    for the same number.
    Raises InvalidCheckpoint for a memory that several envs would have to share.
    """

    def __init__(self, attributes: Callable[[], Iterable[Attribute]], call: Callable[[int], Tensor], rows: int) -> None:
        self._rows = rows
        first = {each: _copied(each.get()) for each in attributes() if _is_data(each.get())}
        opening, changed = call(0), {}
        for index in range(1, _PROBE_CALLS + 1):
            now = (each for each in attributes() if _is_data(each.get()))
            changed.update(dict.fromkeys(each for each in now if not _same(each.get(), first.get(each))))
            call(index)
        forms = {each: _copied(each.get()) for each in changed}
        read = [each for each in forms if _is_read(each, forms, call)]
        self._memories = [_Memory(each, first.get(each), forms[each], self._axes(each, forms[each])) for each in read]
        self.changed = list(changed)
        for each, form in forms.items():
            each.set(_mapped(form, lambda leaf: leaf * 0) if each in read else form)
        # Where zeros do not act as the first values do, the state has a further part, which says that it has begun.
        zeros = _mapped([each.form for each in self._memories], lambda leaf: leaf * 0)
        firsts = [each.first for each in self._memories]
        self._starts_at_zero = _same(firsts, zeros) or (
            not _leaves(firsts) and torch.equal(call(0), opening) and self._goes_on_alike(call, forms)
        )
        for each in changed:
            each.set(first.get(each))
        units = [_as_tensor(leaf).numel() // rows for each in self._memories for leaf in _leaves(each.form)]
        self.shapes = [(1, count) for count in (*units, *([] if self._starts_at_zero else [1]))]

    def _goes_on_alike(self, call: Callable[[int], Tensor], forms: dict[Attribute, Any]) -> bool:
        for index in range(1, _PROBE_CALLS + 1):
            call(index)
        return all(_same(each.attribute.get(), forms[each.attribute]) for each in self._memories)

    def _axes(self, attribute: Attribute, form: object) -> list[int | None]:
        axes: list[int | None] = []
        for shape in (_as_tensor(leaf).shape for leaf in _leaves(form)):
            order = (1, 0) if len(shape) == 3 else range(len(shape))  # an RNN's is (layers, batch, units)
            axes.append(next((axis for axis in order if shape[axis] == self._rows), None))
        if None in axes and self._rows > 1:
            raise InvalidCheckpoint(
                f"unsupported: it keeps one {attribute.name[:80]} for all envs, and not a row for each"
            )
        return axes

    def run(self, call: Callable[[], Tensor], state: Sequence[Tensor]) -> tuple[Tensor, list[Tensor]]:
        """The result of a call from this state, and the next state. Each part is (1, rows, units), and 0 at first."""
        parts = iter(state)
        for memory in self._memories:
            leaves = [_shaped(next(parts), *pair) for pair in zip(_leaves(memory.form), memory.axes)]
            memory.attribute.set(_refilled(memory.form, leaves))
        result = call()
        after = self._read(state)
        if self._starts_at_zero:
            return result, after
        has_begun = state[-1] > 0
        for memory in self._memories:
            memory.attribute.set(self._first_values(memory, has_begun.shape[1]))
        opening = call()
        after = [torch.where(has_begun, *pair) for pair in zip(after, self._read(state))]
        rows = has_begun.reshape(-1, *[1] * (result.dim() - 1))
        return torch.where(rows, result, opening), [*after, torch.ones_like(state[-1])]

    def _read(self, like: Sequence[Tensor]) -> list[Tensor]:
        pairs = [pair for each in self._memories for pair in zip(_leaves(each.attribute.get()), each.axes)]
        return [
            _as_tensor(leaf).transpose(0, axis or 0).reshape(1, -1, part.shape[2]).to(part)
            for (leaf, axis), part in zip(pairs, like)
        ]

    def _first_values(self, memory: _Memory, rows: int) -> object:
        shapes = ([_as_tensor(leaf).shape for leaf in _leaves(value)] for value in (memory.first, memory.form))
        if next(shapes) != next(shapes):  # it makes its memory in its first call
            return _copied(memory.first)
        leaves = [
            _copied(leaf) if axis is None else leaf.narrow(axis, 0, 1).repeat_interleave(rows, axis)
            for leaf, axis in zip(_leaves(memory.first), memory.axes)
        ]
        return _refilled(memory.first, leaves)


def _is_read(attribute: Attribute, forms: dict[Attribute, Any], call: Callable[[int], Tensor]) -> bool:
    """Whether another value of it changes a call. Networks also keep their last outputs, only for others to read."""
    outcomes = []
    for value in (forms[attribute], _mapped(forms[attribute], lambda leaf: leaf == 0 if _is_flag(leaf) else leaf + 1)):
        for each, form in {**forms, attribute: value}.items():
            each.set(_copied(form))
        outcomes.append([call(0), *(_copied(each.get()) for each in forms)])
    return not _same(*outcomes)


def _is_flag(leaf: Any) -> bool:
    return _as_tensor(leaf).dtype == torch.bool


def _is_data(value: object) -> bool:
    if isinstance(value, _SEQUENCES):
        return all(map(_is_data, value))
    return value is None or (isinstance(value, (Tensor, *_NUMBERS)) and not isinstance(value, nn.Parameter))


def _leaves(value: object) -> list[Any]:
    if isinstance(value, _SEQUENCES):
        return [leaf for item in value for leaf in _leaves(item)]
    return [] if value is None else [value]


def _mapped(value: Any, change: Callable[[Any], Any]) -> Any:
    """The same lists and tuples, with each tensor and number changed. Each keeps its type."""
    if isinstance(value, collections.deque):
        return collections.deque((_mapped(item, change) for item in value), value.maxlen)
    if isinstance(value, (list, tuple)):
        return (list if isinstance(value, list) else tuple)(_mapped(item, change) for item in value)
    if value is None:
        return None
    return change(value).to(value.dtype) if isinstance(value, Tensor) else type(value)(change(value))


def _refilled(form: object, leaves: Sequence[object]) -> object:
    given = iter(leaves)
    return _mapped(form, lambda leaf: next(given))


def _copied(value: object) -> Any:
    return _mapped(value, lambda leaf: leaf.detach().clone() if isinstance(leaf, Tensor) else leaf)


def _as_tensor(leaf: Any) -> Tensor:
    return leaf if isinstance(leaf, Tensor) else torch.tensor(leaf)


def _same(one: object, other: object) -> bool:
    ones, others = ([_as_tensor(leaf) for leaf in _leaves(value)] for value in (one, other))
    return len(ones) == len(others) and all(
        a.shape == b.shape and bool(((a == b) | ((a != a) & (b != b))).all()) for a, b in zip(ones, others)
    )


def _shaped(part: Tensor, like: Any, axis: int | None) -> Any:
    """One part of a state, in the form in which the module holds it."""
    if not isinstance(like, Tensor):
        return part.item()
    if axis is None:
        return part.reshape(like.shape).to(like.device, copy=True)
    return part.reshape(-1, *like.transpose(0, axis).shape[1:]).transpose(0, axis).to(like.device).contiguous().clone()

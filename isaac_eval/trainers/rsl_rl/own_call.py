"""Finds out by trial how the policy of a project's own runner is called, and on which parts of what its env gives."""

from __future__ import annotations

import contextlib
import inspect
from typing import Any, Callable, Iterator, NamedTuple, Sequence

import torch
from torch import Tensor, nn

from isaac_eval.envs.project.step_outputs import Part, match_parts, role_of
from isaac_eval.errors import UsageError
from isaac_eval.policy.hidden_state import attributes_of

EXPORT_IT = "Export the policy with the project's own script, and score that file."

Function = Callable[[Sequence[Tensor]], Any]  # takes the values of the parts


class Call(NamedTuple):
    """A way to call the policy."""

    function: Function
    parts: dict[str, Part]  # by the names of its arguments


def actions_of(function: Function, values: Sequence[Tensor]) -> Tensor:
    """Calls it on copies, which it may change. Of several results, the actions are the first."""
    returned = function([each.clone() for each in values])
    return returned[0] if isinstance(returned, (tuple, list)) else returned


@contextlib.contextmanager
def undone(modules: Sequence[nn.Module]) -> Iterator[None]:
    """Puts back what a trial call leaves in the modules."""
    held = {each: each.get() for each in attributes_of(modules)}
    copies = {each: value.clone() for each, value in held.items() if isinstance(value, Tensor)}
    lists = {each: list(value) for each, value in held.items() if hasattr(value, "extend")}
    try:
        with torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(0)
            yield
    finally:
        for each in attributes_of(modules):
            if each not in held:
                delattr(*each)
            elif each.get() is not held[each]:
                each.set(held[each])
        for each, values in copies.items():
            held[each].data = held[each].data.copy_(values) if held[each].shape == values.shape else values
        for each, items in lists.items():
            held[each].clear()
            held[each].extend(items)


class CallFinder:
    """Tries calls until one gives actions of the right shape. The trials leave nothing in the modules."""

    def __init__(self, modules: Sequence[nn.Module], action_count: int) -> None:
        self._modules, self._action_count = modules, action_count
        self._objection = ""  # the first error with which the policy met the parts that it was tried on

    def _tried(self, function: Function, values: Sequence[Tensor]) -> Tensor | None:
        try:
            with undone(self._modules):
                actions = actions_of(function, values)
        except UsageError:
            raise
        except Exception as error:  # the project's code may object to a wrong part in any way
            self._objection = self._objection or f"{type(error).__name__}: {' '.join(str(error).split())[:200]}"
            return None
        fits = isinstance(actions, Tensor) and actions.shape == (len(values[0]), self._action_count)
        return actions if fits else None

    def find(self, runner: Any, parts: Sequence[Part]) -> Call:
        """Raises UsageError if no call works."""
        if hasattr(runner, "get_inference_policy"):
            takes_device = "device" in inspect.signature(runner.get_inference_policy).parameters
            policy = runner.get_inference_policy(**({"device": str(parts[0].values.device)} if takes_device else {}))
            if call := self._matched(policy, parts) or self._on_a_dict(policy, parts):
                return call
        # Some runners leave it to their play script to join an encoder and an actor. Their algorithm does that too.
        if hasattr(getattr(runner, "alg", None), "act"):
            call = self._matched(runner.alg.act, parts, lambda: runner.alg.transition.action_mean)
            if call and not self._needs_privilege(call):
                return _without_privilege(call)
        sizes = ", ".join(f"{part.name} {tuple(part.values.shape[1:])}" for part in parts)
        objection = f" It fails with {self._objection}." if self._objection else ""
        raise UsageError(
            f"Cannot tell how the policy of {type(runner).__name__} is to be called on what the env gives: {sizes}."
            f"{objection} {EXPORT_IT}"
        )

    def _matched(
        self, policy: Callable[..., object], parts: Sequence[Part], result: Callable[[], object] | None = None
    ) -> Call | None:
        for names in _argument_lists(policy):

            def function(values: Sequence[Tensor], names: Sequence[str] = names) -> object:
                returned = policy(values[0], **dict(zip(names[1:], values[1:])))
                return result() if result else returned

            def runs(chosen: Sequence[Part], function: Callable[..., object] = function) -> bool:
                return self._tried(function, [part.values for part in chosen]) is not None

            if chosen := match_parts(names, parts, runs):
                return Call(function, dict(zip(names, chosen)))
        return None

    def _on_a_dict(self, policy: Callable[..., object], parts: Sequence[Part]) -> Call | None:
        """The call of a policy that takes the env's whole dict of observations."""
        entries = {str(part.place[1]): part for part in parts if part.place[0] == 0 and len(part.place) == 2}

        def function(values: Sequence[Tensor]) -> object:
            return policy(dict(zip(entries, values)))

        is_dict = entries and isinstance(parts[0].place[-1], str)
        if is_dict and self._tried(function, [part.values for part in entries.values()]) is not None:
            return Call(function, entries)
        return None

    def _needs_privilege(self, call: Call) -> bool:
        """Whether its actions depend on what only the critic observes, as those of a teacher do."""
        values = [part.values for part in call.parts.values()]
        moved = [part.values + (role_of(name) == "privileged") for name, part in call.parts.items()]
        one, other = self._tried(call.function, values), self._tried(call.function, moved)
        return one is None or other is None or not torch.equal(one, other)


def _without_privilege(call: Call) -> Call:
    """The same call with zeros for what only the critic observes, which a robot does not have."""
    kept = {name: part for name, part in call.parts.items() if role_of(name) != "privileged"}

    def function(values: Sequence[Tensor]) -> object:
        given, rows = dict(zip(kept, values)), values[0].shape[0]
        zeros = {name: part.values.new_zeros(rows, *part.values.shape[1:]) for name, part in call.parts.items()}
        return call.function(list({**zeros, **given}.values()))

    return Call(function, kept)


def _argument_lists(policy: Callable[..., object]) -> list[list[str]]:
    """The arguments to try: with an optional history, then only those that it must have, and then all its tensors."""
    parameters = inspect.signature(policy.forward if isinstance(policy, nn.Module) else policy).parameters.values()
    named = [each for each in parameters if each.kind not in (each.VAR_POSITIONAL, each.VAR_KEYWORD)]
    required = [each.name for each in named if each.default is each.empty] or ["observations"]
    optional = [each.name for each in named if each.default is None and each.name not in required]
    histories = [name for name in optional if role_of(name) == "history"]
    lists = ([*required, *histories], required, [*required, *optional])
    return [list(names) for names in dict.fromkeys(map(tuple, lists))]

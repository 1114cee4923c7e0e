"""The network that a project's own runner has built: how it is called, which weights it takes, and what it remembers.

The runner never reads a checkpoint. It is asked to save one, which shows where each entry of such a file belongs.
"""

from __future__ import annotations

import contextlib
import inspect
from typing import Any, Callable, Iterator, Mapping, NamedTuple, Sequence

import torch
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

from isaac_eval.envs.project.running.project import Project
from isaac_eval.envs.project.running.surroundings import replaced
from isaac_eval.envs.project.step_outputs import Part, match_parts, role_of
from isaac_eval.errors import InvalidCheckpoint, UsageError
from isaac_eval.policy.hidden_state import HiddenState, attributes_of
from isaac_eval.trainers.rsl_rl.checkpoints import is_for_training

_EXPORT_IT = "Export the policy with the project's own script, and score that file."


class _Call(NamedTuple):
    function: Callable[[Sequence[Tensor]], object]  # takes the values of the parts
    parts: dict[str, Part]  # by the names of its arguments
    name: str


class _Saved(BaseException):
    """Carries what a runner was about to save. No `except Exception` of the project's catches it."""


class _Touched(TorchFunctionMode):
    """Notes the memory of every tensor that an operation is given."""

    def __init__(self) -> None:
        super().__init__()
        self.addresses: set[int] = set()

    def __torch_function__(self, function: Any, types: Any, given: Any = (), named: Any = None) -> Any:
        for value in (*given, *(named or {}).values()):
            tensors = value if isinstance(value, (list, tuple)) else (value,)
            self.addresses.update(each.data_ptr() for each in tensors if isinstance(each, Tensor))
        return function(*given, **(named or {}))


class Inference:
    """A runner's policy. `parts` are what its env gives, with the actor's observation first. Raises UsageError."""

    def __init__(self, project: Project, runner: Any, parts: Sequence[Part], action_count: int) -> None:
        self._project, self._modules = project, _modules_of(runner)
        self.device, self.action_count = str(parts[0].values.device), action_count
        self.holds: object = None  # the weights that were last put into it
        self._objection = ""  # the first error with which the policy met the parts that it was tried on
        for module in self._modules:
            module.eval().requires_grad_(False)
        saved = _saved_by(runner, project)
        self.saved = {
            f"{group}/{key}": value
            for group, entries in saved.items()
            if isinstance(entries, Mapping)
            for key, value in entries.items()
            if isinstance(value, Tensor)
        }
        _refuse_objects(saved, project)
        self._call = self._find_call(runner, parts)
        self.parts, self.name = self._call.parts, self._call.name
        samples = [part.values for part in self.parts.values()]

        def probe(index: int) -> Tensor:
            torch.manual_seed(index)  # a network may draw, too
            return self._actions([torch.randn_like(each) for each in samples])

        try:
            self.memory = HiddenState(lambda: attributes_of(self._modules), probe, len(samples[0]))
        except InvalidCheckpoint as error:
            raise UsageError(f"The project's network is {error}. {_EXPORT_IT}") from None
        self.acting = self._acting(samples)

    def __call__(self, values: Sequence[Tensor], state: Sequence[Tensor]) -> tuple[Tensor, list[Tensor]]:
        with self._project.running("in its network", self.device):
            return self.memory.run(lambda: self._actions([each.to(self.device) for each in values]), state)

    def _actions(self, values: Sequence[Tensor]) -> Tensor:
        return _first(self._call.function([each.clone() for each in values]))

    @contextlib.contextmanager
    def _undone(self) -> Iterator[None]:
        """Puts back what a trial call leaves in the modules."""
        held = {each: each.get() for each in attributes_of(self._modules)}
        copies = {each: value.clone() for each, value in held.items() if isinstance(value, Tensor)}
        lengths = {each: list(value) for each, value in held.items() if hasattr(value, "extend")}
        try:
            with torch.random.fork_rng(devices=[]):
                torch.default_generator.manual_seed(0)
                yield
        finally:
            for each in attributes_of(self._modules):
                if each not in held:
                    delattr(*each)
                elif each.get() is not held[each]:
                    each.set(held[each])
            for each, values in copies.items():
                held[each].data = held[each].data.copy_(values) if held[each].shape == values.shape else values
            for each, items in lengths.items():
                held[each].clear()
                held[each].extend(items)

    def _tried(self, function: Callable[[Sequence[Tensor]], object], values: Sequence[Tensor]) -> Tensor | None:
        try:
            with self._undone():
                actions = _first(function([each.clone() for each in values]))
        except UsageError:
            raise
        except Exception as error:  # the project's code may object to a wrong part in any way
            self._objection = self._objection or f"{type(error).__name__}: {' '.join(str(error).split())[:200]}"
            return None
        return actions if isinstance(actions, Tensor) and actions.shape == (len(values[0]), self.action_count) else None

    def _find_call(self, runner: Any, parts: Sequence[Part]) -> _Call:
        self._objection = ""
        if hasattr(runner, "get_inference_policy"):
            takes_device = "device" in inspect.signature(runner.get_inference_policy).parameters
            policy = runner.get_inference_policy(**({"device": self.device} if takes_device else {}))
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
            f"{objection} {_EXPORT_IT}"
        )

    def _matched(
        self, policy: Callable[..., object], parts: Sequence[Part], result: Callable[[], object] | None = None
    ) -> _Call | None:
        for names in _argument_lists(policy):

            def function(values: Sequence[Tensor], names: Sequence[str] = names) -> object:
                returned = policy(values[0], **dict(zip(names[1:], values[1:])))
                return result() if result else returned

            def runs(chosen: Sequence[Part], function: Callable[..., object] = function) -> bool:
                return self._tried(function, [part.values for part in chosen]) is not None

            if chosen := match_parts(names, parts, runs):
                return _Call(function, dict(zip(names, chosen)), _name_of(policy))
        return None

    def _on_a_dict(self, policy: Callable[..., object], parts: Sequence[Part]) -> _Call | None:
        """The call of a policy that takes the env's whole dict of observations."""
        entries = {str(part.place[1]): part for part in parts if part.place[0] == 0 and len(part.place) == 2}

        def function(values: Sequence[Tensor]) -> object:
            return policy(dict(zip(entries, values)))

        is_dict = entries and isinstance(parts[0].place[-1], str)
        if is_dict and self._tried(function, [part.values for part in entries.values()]) is not None:
            return _Call(function, entries, _name_of(policy))
        return None

    def _needs_privilege(self, call: _Call) -> bool:
        """Whether its actions depend on what only the critic observes, as those of a teacher do."""
        values = [part.values for part in call.parts.values()]
        moved = [part.values + (role_of(name) == "privileged") for name, part in call.parts.items()]
        one, other = self._tried(call.function, values), self._tried(call.function, moved)
        return one is None or other is None or not torch.equal(one, other)

    def _acting(self, samples: Sequence[Tensor]) -> dict[str, Tensor]:
        """The saved tensors that a checkpoint must fill. Raises UsageError if a weight acts that no file holds."""
        state = [samples[0].new_zeros(layers, len(samples[0]), units) for layers, units in self.memory.shapes]
        with self._undone(), _Touched() as touched:
            self.memory.run(lambda: self._actions(samples), state)
        kept = {tensor.data_ptr() for tensor in self.saved.values()}
        for module in self._modules:
            for name, weight in module.named_parameters():
                if weight.data_ptr() in touched.addresses - kept:
                    raise UsageError(f"The project's runner does not save {name} with its checkpoints. {_EXPORT_IT}")
        memories = {each.name for each in self.memory.changed}
        self.idle_groups = {key.partition("/")[0] for key in self.saved} - {
            key.partition("/")[0] for key, tensor in self.saved.items() if tensor.data_ptr() in touched.addresses
        }
        return {
            key: tensor
            for key, tensor in self.saved.items()
            if key.replace("/", ".").rpartition(".")[2] not in memories
            if tensor.data_ptr() in touched.addresses or not is_for_training(key)
        }


def _without_privilege(call: _Call) -> _Call:
    """The same call with zeros for what only the critic observes, which a robot does not have."""
    kept = {name: part for name, part in call.parts.items() if role_of(name) != "privileged"}

    def function(values: Sequence[Tensor]) -> object:
        given, rows = dict(zip(kept, values)), values[0].shape[0]
        zeros = {name: part.values.new_zeros(rows, *part.values.shape[1:]) for name, part in call.parts.items()}
        return call.function(list({**zeros, **given}.values()))

    return _Call(function, kept, call.name)


def _first(returned: Any) -> Tensor:
    return returned[0] if isinstance(returned, (tuple, list)) else returned


def _name_of(policy: Callable[..., object]) -> str:
    owner = getattr(policy, "__self__", policy)
    is_method = owner is not policy or isinstance(policy, nn.Module)
    return f"{type(owner).__name__}.{getattr(policy, '__name__', 'forward')}" if is_method else "its inference policy"


def _argument_lists(policy: Callable[..., object]) -> list[list[str]]:
    """The arguments to try: with an optional history, then only those that it must have, and then all its tensors."""
    parameters = inspect.signature(policy.forward if isinstance(policy, nn.Module) else policy).parameters.values()
    named = [each for each in parameters if each.kind not in (each.VAR_POSITIONAL, each.VAR_KEYWORD)]
    required = [each.name for each in named if each.default is each.empty] or ["observations"]
    optional = [each.name for each in named if each.default is None and each.name not in required]
    histories = [name for name in optional if role_of(name) == "history"]
    lists = ([*required, *histories], required, [*required, *optional])
    return [list(names) for names in dict.fromkeys(map(tuple, lists))]


def _modules_of(runner: Any) -> list[nn.Module]:
    holders = (runner, getattr(runner, "alg", runner))
    found = (value for holder in holders for value in vars(holder).values() if isinstance(value, nn.Module))
    return list({id(module): module for module in found}.values())


def _saved_by(runner: Any, project: Project) -> Mapping[str, object]:
    """What the runner would save. Its tensors share their memory with the network's."""

    def catch(saved: object, *given: object, **named: object) -> None:
        raise _Saved(saved)

    further = [each for each in inspect.signature(runner.save).parameters.values() if each.default is each.empty][1:]
    try:
        with replaced(torch, "save", catch):
            runner.save(
                str(project.scratch / "model_0.pt"), *(0 for each in further if each.kind is each.POSITIONAL_OR_KEYWORD)
            )
    except _Saved as saved:
        if isinstance(saved.args[0], Mapping):
            return saved.args[0]
    raise UsageError(f"The project's runner saves no dict with torch.save. {_EXPORT_IT}")


def _refuse_objects(saved: Mapping[str, object], project: Project) -> None:
    for name, value in saved.items():
        is_object = isinstance(value, nn.Module) or project.importer.owns(type(value).__module__)
        if is_object and not is_for_training(name):
            raise UsageError(
                f"The project's runner pickles its {name} as a {type(value).__name__}, and checkpoints are read only "
                f"as data. {_EXPORT_IT}"
            )

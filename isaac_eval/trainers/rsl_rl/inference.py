"""The network that a project's own runner has built: which weights it takes, and what it remembers.

The runner never reads a checkpoint. It is asked to save one, which shows where each entry of such a file belongs.
"""

from __future__ import annotations

import inspect
from typing import Any, Mapping, Sequence

import torch
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

from isaac_eval.envs.project.running.project import Project
from isaac_eval.envs.project.running.surroundings import replaced
from isaac_eval.envs.project.step_outputs import Part, shape_of
from isaac_eval.errors import InvalidCheckpoint, UsageError
from isaac_eval.policy.hidden_state import HiddenState, attributes_of
from isaac_eval.trainers.rsl_rl.checkpoints import is_for_training
from isaac_eval.trainers.rsl_rl.own_call import EXPORT_IT, CallFinder, actions_of, undone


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
        self._call = CallFinder(self._modules, action_count).find(runner, parts)
        self.parts = self._call.parts
        self.observation_shape = shape_of({name: part.values for name, part in self.parts.items()})
        samples = [part.values for part in self.parts.values()]

        def probe(index: int) -> Tensor:
            torch.manual_seed(index)  # a network may draw, too
            return self._actions([torch.randn_like(each) for each in samples])

        try:
            self.memory = HiddenState(lambda: attributes_of(self._modules), probe, len(samples[0]))
        except InvalidCheckpoint as error:
            raise UsageError(f"The project's network is {error}. {EXPORT_IT}") from None
        self.acting = self._acting(samples)

    def __call__(self, values: Sequence[Tensor], state: Sequence[Tensor]) -> tuple[Tensor, list[Tensor]]:
        with self._project.running("in its network", self.device):
            return self.memory.run(lambda: self._actions([each.to(self.device) for each in values]), state)

    def _actions(self, values: Sequence[Tensor]) -> Tensor:
        return actions_of(self._call.function, values)

    def _acting(self, samples: Sequence[Tensor]) -> dict[str, Tensor]:
        """The saved tensors that a checkpoint must fill. Raises UsageError if a weight acts that no file holds."""
        state = [samples[0].new_zeros(layers, len(samples[0]), units) for layers, units in self.memory.shapes]
        with undone(self._modules), _Touched() as touched:
            self.memory.run(lambda: self._actions(samples), state)
        kept = {tensor.data_ptr() for tensor in self.saved.values()}
        for module in self._modules:
            for name, weight in module.named_parameters():
                if weight.data_ptr() in touched.addresses - kept:
                    raise UsageError(f"The project's runner does not save {name} with its checkpoints. {EXPORT_IT}")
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
    raise UsageError(f"The project's runner saves no dict with torch.save. {EXPORT_IT}")


def _refuse_objects(saved: Mapping[str, object], project: Project) -> None:
    for name, value in saved.items():
        is_object = isinstance(value, nn.Module) or project.importer.owns(type(value).__module__)
        if is_object and not is_for_training(name):
            raise UsageError(
                f"The project's runner pickles its {name} as a {type(value).__name__}, and checkpoints are read only "
                f"as data. {EXPORT_IT}"
            )

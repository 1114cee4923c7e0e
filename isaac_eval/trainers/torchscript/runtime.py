"""Runs a TorchScript policy. Loading one runs its code, so only a config made with trust_code=True comes here."""

from __future__ import annotations

import contextlib
import functools
import io
import re
import warnings
import zipfile
from typing import Sequence

import torch
from torch import Tensor, nn

from isaac_eval.errors import InvalidCheckpoint
from isaac_eval.policy.exported import Export, Forward
from isaac_eval.policy.hidden_state import Attribute, HiddenState
from isaac_eval.policy.weights import ActorWeights
from isaac_eval.spaces import EnvSpec, Observation
from isaac_eval.trainers.torchscript.recognition import recognise

_DECLARED = re.compile(rb"^  (\w+) : ", re.MULTILINE)  # an attribute of a class, in the file's source text


def open_export(weights: ActorWeights, spec: EnvSpec) -> Export:
    """Loads the program, and turns whatever memory it keeps in its attributes into a state for each env."""
    module, shapes = _load(weights, spec.device), spec.observation_shape
    takes_parts = isinstance(shapes, dict) and len(input_names(weights)) > 1

    def act(observation: Observation) -> Tensor:
        given = list(observation.values()) if isinstance(observation, dict) and takes_parts else [observation]
        # Otherwise it is compiled anew after a few calls, and then rounds differently.
        with torch.jit.optimized_execution(False):
            return _actions_in(module(*(each.clone() if isinstance(each, Tensor) else each for each in given)))

    def probe(index: int) -> Tensor:
        random = torch.Generator().manual_seed(index)

        def draw(shape: tuple[int, ...]) -> Tensor:
            return torch.rand(1, *shape, generator=random).to(spec.device)

        return act({key: draw(own) for key, own in shapes.items()} if isinstance(shapes, dict) else draw(shapes))

    attributes = _attributes(module, weights)
    memory = HiddenState(lambda: attributes, probe, rows=1)

    def forward(observation: Observation, state: Sequence[Tensor], mask: Tensor | None) -> tuple[Tensor, list[Tensor]]:
        return memory.run(lambda: act(observation), state)

    if memory.shapes:
        return Export(forward, 1, forward, memory.shapes, vectorised=_vectorised(forward))
    return Export(
        forward, 1, forward, [], module, _vectorised(forward), lambda width: recognise(_load(weights, "cpu"), width)
    )


def _vectorised(forward: Forward) -> Forward:
    """A program for one env as one for many. Its operations are each given a further axis."""

    def one(observation: Observation, state: list[Tensor]) -> tuple[Tensor, list[Tensor]]:
        row = (
            {key: part[None] for key, part in observation.items()}
            if isinstance(observation, dict)
            else observation[None]
        )
        actions, after = forward(row, [part[:, None] for part in state], None)
        return actions.flatten(), [part[:, 0] for part in after]

    def many(observation: Observation, state: Sequence[Tensor], mask: Tensor | None) -> tuple[Tensor, list[Tensor]]:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # of operations that then run row by row
            return torch.vmap(one, in_dims=(0, 1), out_dims=(0, 1))(observation, list(state))

    return many


def _actions_in(returned: object) -> Tensor:
    """What the program returns, or the first of several things if no other looks like it."""
    actions, *others = returned if isinstance(returned, tuple) and returned else (returned,)
    if not isinstance(actions, Tensor) or any(getattr(each, "shape", None) == actions.shape for each in others):
        raise InvalidCheckpoint(f"unsupported: it returns a {type(returned).__name__}, and not just its actions")
    return actions


def _attributes(module: nn.Module, weights: ActorWeights) -> list[Attribute]:
    """A loaded module does not list its attributes, but its source text declares them."""
    sources = (values.tobytes() for name, values in weights.arrays.items() if name.endswith(".py"))
    names = sorted({name.decode() for source in sources for name in _DECLARED.findall(source)})
    return [
        Attribute(part, name)
        for part in module.modules()
        for name in names
        if part._c.hasattr(name) and name not in part._parameters and not name.startswith("_flat_weight")  # type: ignore[operator, union-attr]
    ]


@functools.lru_cache(maxsize=4)
def input_names(weights: ActorWeights) -> list[str]:
    """The names of the arguments that the program must be given."""
    arguments = _load(weights, "cpu").forward.schema.arguments[1:]  # type: ignore[attr-defined]
    return [argument.name for argument in arguments if not argument.has_default_value()]


def find_sizes(weights: ActorWeights) -> tuple[int, Tensor] | None:
    """The width of its observations and one action, if it runs on just one of the widths that its tensors have."""
    module, found = _load(weights, "cpu"), []
    for width in {tensor.shape[-1] for tensor in module.state_dict().values() if tensor.dim()}:
        with contextlib.suppress(RuntimeError, torch.jit.Error, InvalidCheckpoint), torch.no_grad():
            found.append((width, _actions_in(module(torch.zeros(1, width)))))
    # One number is stretched to any width by a normaliser.
    found = [entry for entry in found if entry[0] > 1 or len(found) == 1]
    return found[0] if len(found) == 1 else None


def _load(weights: ActorWeights, device: str) -> nn.Module:
    """Loads the module from the members that were checked, and that the digest covers."""
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w") as archive:
        for name, values in weights.arrays.items():
            archive.writestr(f"policy/{name}", values.tobytes())
    content.seek(0)
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # TorchScript is deprecated, which its user cannot help here
            return torch.jit.load(content, map_location=device).eval()
    except (RuntimeError, ValueError, IndexError, torch.jit.Error) as error:
        raise InvalidCheckpoint(f"corrupt: torch cannot load it ({' '.join(str(error).split())[:160]})") from None

"""Runs a TorchScript policy. Loading one runs its code, so only a config made with trust_code=True comes here."""

from __future__ import annotations

import contextlib
import io
import warnings
import zipfile
from typing import Sequence

import torch
from torch import Tensor, nn

from isaac_eval.errors import InvalidCheckpoint
from isaac_eval.policy.exported import Export
from isaac_eval.policy.weights import ActorWeights
from isaac_eval.spaces import Observation

# The exporters of legged_gym, Isaac Lab and rsl_rl keep the memory of one env in these buffers.
_MEMORY = ("hidden_state", "cell_state")


def open_export(weights: ActorWeights, device: str) -> Export:
    """Loads the program, and turns the memory that it keeps in buffers into a state for each env."""
    module = _load(weights, device)
    buffers = dict(module.named_buffers(recurse=False))
    names = [name for name in _MEMORY if name in buffers and buffers[name].dim() == 3]

    def forward(observation: Observation, state: Sequence[Tensor], mask: Tensor | None) -> tuple[Tensor, list[Tensor]]:
        for name, part in zip(names, state):
            setattr(module, name, part.clone())
        # Otherwise it is compiled anew after a few calls, and then rounds differently.
        with torch.jit.optimized_execution(False):
            actions = module(observation.clone() if isinstance(observation, Tensor) else observation)
        if not isinstance(actions, Tensor):
            raise InvalidCheckpoint(f"unsupported: it returns a {type(actions).__name__}, and not just its actions")
        return actions, [getattr(module, name) for name in names]

    shapes = [(buffers[name].shape[0], buffers[name].shape[2]) for name in names]
    return Export(forward, 1, forward, shapes, None if names else module)


def find_sizes(weights: ActorWeights) -> tuple[int, Tensor] | None:
    """The width of its observations and one action, if it runs on just one of the widths that its tensors have."""
    module, found = _load(weights, "cpu"), []
    for width in {tensor.shape[-1] for tensor in module.state_dict().values() if tensor.dim()}:
        with contextlib.suppress(RuntimeError, torch.jit.Error), torch.no_grad():
            found.append((width, module(torch.zeros(1, width))))
    # One number is stretched to any width by a normaliser.
    found = [entry for entry in found if entry[0] > 1 or len(found) == 1]
    return found[0] if len(found) == 1 and isinstance(found[0][1], Tensor) else None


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

"""`isaacgym.gymtorch`: between torch's tensors and the API's handles."""

from __future__ import annotations

import torch

from isaac_eval.gym_api.values.tensor import Tensor

# Tasks import all of this module, and TorchScript would take the handle's class for torch's Tensor.
__all__ = ["torch", "unwrap_tensor", "wrap_tensor"]


def wrap_tensor(gym_tensor: Tensor) -> torch.Tensor:
    """The tensor behind a handle. It shares its memory with every other that the handle gives."""
    return gym_tensor.data.detach()


def unwrap_tensor(torch_tensor: torch.Tensor) -> Tensor:
    """A handle to the tensor's memory."""
    return Tensor(torch_tensor.detach() if torch_tensor.requires_grad else torch_tensor)

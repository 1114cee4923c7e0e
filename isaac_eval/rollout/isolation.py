"""For a caller that is also training: scoring leaves its random numbers alone, and its torch modes change no score."""

from __future__ import annotations

import contextlib
from typing import Iterator

import torch

from isaac_eval.envs.common.conversion import generators_restored


@contextlib.contextmanager
def _full_float32() -> Iterator[None]:
    """Turns off TF32, which rounds a GPU's products to three digits. rl_games turns it on, and cuDNN starts with it.

    Torch has switches for all operations, and from 2.9 on also one for each. It objects where the two disagree, so
    both are set.
    """
    backends, operations = torch.backends, []
    if hasattr(backends, "fp32_precision"):
        owners = {"cuda": ["matmul"], "cudnn": ["conv", "rnn"], "mkldnn": ["matmul", "conv", "rnn"]}
        operations = [getattr(getattr(backends, owner), name) for owner, names in owners.items() for name in names]
    with contextlib.ExitStack() as restoring:
        for operation in operations:
            restoring.callback(setattr, operation, "fp32_precision", operation.fp32_precision)
        with contextlib.suppress(RuntimeError):  # the older switches cannot be read once the newer have been used
            restoring.callback(torch.set_float32_matmul_precision, torch.get_float32_matmul_precision())
            torch.set_float32_matmul_precision("highest")
        with contextlib.suppress(RuntimeError):
            restoring.callback(setattr, backends.cudnn, "allow_tf32", backends.cudnn.allow_tf32)
            backends.cudnn.allow_tf32 = False
        for operation in operations:
            operation.fp32_precision = "ieee"
        yield


@contextlib.contextmanager
def plain_torch(device: str) -> Iterator[None]:
    """Torch in float32 on this device, with no gradients. Most of these modes belong to a thread, so each enters it."""
    with contextlib.ExitStack() as stack:
        stack.enter_context(_full_float32())
        if device != "cpu":
            stack.enter_context(torch.cuda.device(device))
        stack.enter_context(torch.autocast(device.partition(":")[0], enabled=False))
        stack.enter_context(torch.inference_mode(False))
        stack.enter_context(torch.no_grad())
        yield


@contextlib.contextmanager
def isolated(device: str) -> Iterator[None]:
    """Runs the block in plain torch, and leaves the caller's random generators alone."""
    with generators_restored(device), plain_torch(device):
        yield

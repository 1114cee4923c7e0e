"""Where the simulations that a project creates are to run. Importing this module loads no torch."""

from __future__ import annotations

import contextlib
from contextvars import ContextVar
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Iterator

if TYPE_CHECKING:
    from isaac_eval.scene.ground import Ground


@dataclass(frozen=True)
class Backend:
    """The physics under a simulation."""

    device: str = "cpu"  # mjbatch on the CPU, and MuJoCo Warp on CUDA
    threads: int = 0  # of mjbatch; 0 takes all cores
    warp: bool = False  # MuJoCo Warp on the CPU too: slow, and meant for tests
    ground: Ground | None = None  # takes the place of the task's flat ground


_chosen: ContextVar[tuple[Backend, list[Any]] | None] = ContextVar("backend", default=None)


@contextlib.contextmanager
def creating_sims(backend: Backend) -> Iterator[list[Any]]:
    """Within the block, `create_sim` takes this back end whatever it is asked for, and adds its `Sim` to the list."""
    sims: list[Any] = []
    token = _chosen.set((backend, sims))
    try:
        yield sims
    finally:
        _chosen.reset(token)


def backend_for(gpu: int | None) -> Backend:
    """The chosen back end. Where none is, that of the GPU that the project asks for, if it exists."""
    if chosen := _chosen.get():
        return chosen[0]
    import torch

    return Backend(f"cuda:{gpu}" if gpu is not None and 0 <= gpu < torch.cuda.device_count() else "cpu")


def note_created(sim: object) -> None:
    """Hands a new sim to the `creating_sims` block, if there is one."""
    if chosen := _chosen.get():
        chosen[1].append(sim)

"""CUDA graphs: a step of 64 envs is bound by its launches, and a graph makes them one."""

from __future__ import annotations

import contextlib
import warnings
from typing import Callable

import torch

from isaac_eval.capture.garbage import collection_paused

Work = Callable[[], None]
# Runs the work a few times, and returns what replays it on the same tensors.
Capture = Callable[[Work], Work]

_WARM_UPS = 3


def cuda_capture(device: str) -> Capture:
    """Records torch's work as a CUDA graph.

    A capture that fails raises, and leaves torch as it was, so that the caller can go on eagerly.
    """

    def capture(work: Work) -> Work:
        with torch.cuda.device(device):
            side, current = torch.cuda.Stream(), torch.cuda.current_stream()
            side.wait_stream(current)
            try:
                with torch.cuda.stream(side):
                    # cuBLAS and cuDNN allocate at first use, which must not happen inside the capture.
                    for _ in range(_WARM_UPS):
                        work()
                    side.synchronize()
                    with collection_paused():
                        return _record(work).replay
            finally:
                current.wait_stream(side)

    return capture


def _record(work: Work) -> torch.cuda.CUDAGraph:
    """Not with `torch.cuda.graph`, which after a failed capture leaves its own stream current."""
    graph, pool = torch.cuda.CUDAGraph(), torch.cuda.graph_pool_handle()
    graph.capture_begin(pool=pool, capture_error_mode="thread_local")
    try:
        work()
    except BaseException:
        with contextlib.suppress(RuntimeError):  # it would only hide the cause
            _end(graph, pool)
        raise
    _end(graph, pool)
    return graph


def _end(graph: torch.cuda.CUDAGraph, pool: tuple[int, int]) -> None:
    try:
        graph.capture_end()
    except RuntimeError:
        # CUDA has ended the capture, but some versions of torch raise before they tell their allocator, which then
        # cannot empty its cache, and their random generator, which then refuses to draw until a capture succeeds.
        for name in ("_cuda_endAllocateToPool", "_cuda_endAllocateCurrentStreamToPool"):  # the second is the older
            with contextlib.suppress(AttributeError, RuntimeError, TypeError):
                getattr(torch._C, name)(torch.cuda.current_device(), pool)
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "The CUDA Graph is empty")
            empty = torch.cuda.CUDAGraph()
            empty.capture_begin(capture_error_mode="thread_local")
            empty.capture_end()
        raise

"""CUDA graphs: a step of 64 envs is bound by its launches, and a graph makes them one."""

from __future__ import annotations

from typing import Callable

import torch

Work = Callable[[], None]
# Runs the work a few times, and returns what replays it on the same tensors.
Capture = Callable[[Work], Work]

_WARM_UPS = 3


def cuda_capture(device: str) -> Capture:
    def capture(work: Work) -> Work:
        with torch.cuda.device(device):
            # cuBLAS and cuDNN allocate at first use, which must not happen inside the capture.
            side = torch.cuda.Stream()
            side.wait_stream(torch.cuda.current_stream())
            with torch.cuda.stream(side):
                for _ in range(_WARM_UPS):
                    work()
            torch.cuda.current_stream().wait_stream(side)
            graph = torch.cuda.CUDAGraph()
            with torch.cuda.graph(graph, stream=side, capture_error_mode="thread_local"):
                work()
        return graph.replay

    return capture

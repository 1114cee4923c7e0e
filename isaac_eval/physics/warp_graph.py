"""Run Warp code in order with torch's work, as a graph where that proves equal to running it eagerly."""

from __future__ import annotations

import contextlib
import functools
import logging
from typing import Callable, ContextManager, Sequence

import torch
import warp as wp
from torch import Tensor

from isaac_eval.capture.garbage import collection_paused

log = logging.getLogger(__name__)

TOLERANCE = 1e-3  # sums on a GPU are not deterministic
_AGREEING = 0.9  # of the envs: a rare one differs for a contact that came one substep sooner


def device_guard(device: wp.Device) -> ContextManager[object]:
    """Makes this GPU the thread's current one, and afterwards the caller's again.

    Warp launches a graph on whichever GPU is current, and its other calls leave their own GPU current, also for torch.
    """
    return torch.cuda.device(device.ordinal) if device.is_cuda else contextlib.nullcontext()


class WarpGraph:
    """Warp's launches, replayed as one CUDA graph where that is sound.

    A call runs `launch` after the work on torch's current stream, and before whatever is queued there next.
    """

    def __init__(self, launch: Callable[[], None], device: wp.Device) -> None:
        self._launch = launch
        self._device = device
        self.graph: wp.Graph | None = None

    def __call__(self) -> None:
        with device_guard(self._device):
            self._run()

    def _run(self) -> None:
        stream = _wrapped(torch.cuda.current_stream(self._device.ordinal)) if self._device.is_cuda else None
        if self.graph is not None:
            wp.capture_launch(self.graph, stream)
            return
        # On Warp's own stream, since it may free a temporary array while a torch side stream is still using it.
        with wp.ScopedDevice(self._device):
            if stream is not None:
                self._device.stream.wait_stream(stream)
            self._launch()
            if stream is not None:
                stream.wait_stream(self._device.stream)

    def capture(self, prepare: Callable[[], None], outputs: Sequence[Tensor]) -> None:
        """Keep a graph if, after `prepare`, its `outputs` match an eager run's. Else warn, and stay eager."""
        prepare()
        self()  # also loads the kernels, which a capture must not have to do
        expected = [tensor.clone() for tensor in outputs]
        try:
            with device_guard(self._device):
                self.graph = self._record()
            for _ in range(2):  # a graph that allocates can fail at its second launch
                prepare()
                self()
                if not all(map(_most_rows_agree, outputs, expected)):
                    raise RuntimeError("its results differ from an eager run's")
        except Exception as error:
            self.graph = None
            log.warning("The physics runs eagerly, which is much slower, because its Warp graph failed: %s", error)

    def _record(self) -> wp.Graph:
        """On Warp's own stream, since torch's default stream cannot be captured. A graph launches on any stream."""
        if self._device.is_cuda and not wp.is_conditional_graph_supported():  # only with a Warp built for CUDA 12
            raise RuntimeError("its loops need CUDA 12.4 or later. Update the NVIDIA driver.")
        if self._device.is_cuda and not self._device.is_mempool_enabled:
            raise RuntimeError("it needs CUDA's memory pools. Check that the driver's nvidia-uvm module is loaded.")
        wp.synchronize_device(self._device)
        with collection_paused(), wp.ScopedDevice(self._device), wp.ScopedCapture(force_module_load=False) as capture:
            self._launch()
        return capture.graph


def _most_rows_agree(actual: Tensor, expected: Tensor) -> bool:
    return bool(torch.isclose(actual, expected, TOLERANCE, TOLERANCE).all(dim=1).float().mean() >= _AGREEING)


@functools.lru_cache(maxsize=None)
def _wrapped(stream: torch.cuda.Stream) -> wp.Stream:
    """Kept for good: when a wrapper is collected, Warp forgets the stream under every other wrapper too."""
    return wp.stream_from_torch(stream)

"""A session of ONNX Runtime with limits on its memory and time. A graph of a few bytes can ask for any amount."""

from __future__ import annotations

import contextlib
import functools
import threading
import time
from concurrent import futures
from typing import Callable, Mapping, Sequence, TypeVar

import numpy as np
import onnxruntime
from onnx import ModelProto

from isaac_eval.errors import InvalidCheckpoint
from isaac_eval.trainers.onnx.checkpoints import graphs_in

MOST_MB = 1024  # for the tensors of all sessions in a process
MOST_SECONDS = 3.0  # of CPU time, to open a graph or to run it once
_LOOK_SECONDS = 0.1
_OUT_OF_MEMORY = ("Available memory of", "Failed to allocate", "bad_alloc", "overflow")
# The sizes of these operators' outputs can depend on the observation, so one quick step does not vouch for the next.
_SIZED_BY_VALUES = {
    *("ConstantOfShape", "Expand", "Tile", "Range", "Pad", "Resize", "Upsample", "OneHot", "MaxUnpool", "Col2Im"),
    *("CenterCropPad", "AffineGrid", "DFT", "STFT", "MelWeightMatrix", "HannWindow", "HammingWindow"),
    *("BlackmanWindow", "If", "NonZero", "Compress", "Unique", "TopK"),
}

Result = TypeVar("Result")


class LimitedSession:
    """Runs a graph on one CPU thread. Going past a limit raises InvalidCheckpoint."""

    def __init__(self, model: ModelProto) -> None:
        _share_limited_arena()
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1
        options.log_severity_level = 4  # its errors reach us as exceptions
        options.add_session_config_entry("session.use_env_allocators", "1")
        self._run_options = onnxruntime.RunOptions()
        self._run_options.log_severity_level = 4
        self._session = self._watched(
            lambda: onnxruntime.InferenceSession(
                model.SerializeToString(),
                options,
                providers=["CPUExecutionProvider"],
                disabled_optimizers=["ConstantFolding"],  # which takes its memory outside the arena
            )
        )
        operators = {node.op_type for graph in graphs_in(model.graph) for node in graph.node}
        self._is_steady = not operators & _SIZED_BY_VALUES
        self._quick_for: set[tuple[int, ...]] = set()  # the sizes of inputs that have proved quick

    def run(self, outputs: Sequence[str], feed: Mapping[str, np.ndarray]) -> list[np.ndarray]:
        run = functools.partial(self._session.run, outputs, feed, self._run_options)
        sizes = tuple(values.size for values in feed.values())
        if sizes in self._quick_for:
            return run()
        results = self._watched(run)
        if self._is_steady:
            self._quick_for.add(sizes)
        return results

    def _watched(self, work: Callable[[], Result]) -> Result:
        """Does the work on a thread that can be left behind: ONNX Runtime stops only between two operators."""
        outcome: futures.Future[Result] = futures.Future()

        def do() -> None:
            try:
                outcome.set_result(work())
            except Exception as error:
                outcome.set_exception(error)

        # The process's CPU time, since a scorer at idle priority may wait for any length of time.
        deadline = time.process_time() + MOST_SECONDS
        threading.Thread(target=do, daemon=True).start()
        while not futures.wait([outcome], _LOOK_SECONDS).done:
            if time.process_time() > deadline:
                self._run_options.terminate = True
                raise InvalidCheckpoint(f"too slow: one step of its graph is past the limit of {MOST_SECONDS:g} s")
        error = outcome.exception()
        if error and (isinstance(error, MemoryError) or any(sign in str(error) for sign in _OUT_OF_MEMORY)):
            raise InvalidCheckpoint(f"too large: what its graph computes is past the limit of {MOST_MB} MB") from None
        return outcome.result()


@functools.lru_cache(None)
def _share_limited_arena() -> None:
    """Caps the allocator that sessions share, which is the only one that can be given a limit."""
    kind, usual = onnxruntime.OrtAllocatorType.ORT_ARENA_ALLOCATOR, onnxruntime.OrtMemType.DEFAULT
    arena = onnxruntime.OrtArenaCfg({"max_mem": MOST_MB * 2**20})
    with contextlib.suppress(RuntimeError):  # the user's program has set one up, with the limit that it wants
        onnxruntime.create_and_register_allocator(onnxruntime.OrtMemoryInfo("Cpu", kind, 0, usual), arena)

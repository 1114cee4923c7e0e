"""Physics on the second GPU, whose caller works on the first. CUDA is a stand-in that tracks the current device."""

import contextlib
from types import SimpleNamespace

import pytest
import torch

wp = pytest.importorskip("warp")


@pytest.fixture
def cuda(monkeypatch):
    cuda = SimpleNamespace(current=0, launched_on=[])

    @contextlib.contextmanager
    def torch_guard(index):
        before, cuda.current = cuda.current, index
        yield
        cuda.current = before

    def wait_stream(stream):
        cuda.current = 1  # Warp's calls make their device current, and leave it so

    cuda.stream = SimpleNamespace(wait_stream=wait_stream)
    monkeypatch.setattr(torch.cuda, "device", torch_guard)
    monkeypatch.setattr(torch.cuda, "current_stream", lambda index: object())
    monkeypatch.setattr(wp, "stream_from_torch", lambda stream: cuda.stream)
    monkeypatch.setattr(wp, "ScopedDevice", lambda device: torch_guard(device.ordinal))
    monkeypatch.setattr(wp, "capture_launch", lambda graph, stream: cuda.launched_on.append(cuda.current))
    return cuda


@pytest.mark.parametrize("graph", ["a graph", None], ids=["replayed", "eager"])
def test_it_runs_on_its_own_gpu_and_leaves_the_callers_current(graph, cuda, monkeypatch):
    from isaac_eval.physics.warp_graph import WarpGraph

    second = SimpleNamespace(is_cuda=True, ordinal=1, stream=cuda.stream)
    stepping = WarpGraph(lambda: cuda.launched_on.append(cuda.current), second)
    stepping.graph = graph
    stepping()
    assert (cuda.launched_on, cuda.current) == ([1], 0)

"""A GPU that torch can use and Warp cannot. What each reports of the card and its driver is a stand-in."""

import sys
from types import SimpleNamespace

import pytest

from isaac_eval.errors import UsageError
from isaac_eval.run import devices
from isaac_eval.run.devices import simulator_device

wp = pytest.importorskip("warp")


@pytest.fixture
def machine(monkeypatch):
    def install(toolkit=(13, 4), driver=(13, 0), architecture=89):
        usable = toolkit and driver and driver[0] >= toolkit[0]
        monkeypatch.setattr(wp, "get_cuda_toolkit_version", lambda: toolkit)
        monkeypatch.setattr(wp, "get_cuda_driver_version", lambda: driver)
        monkeypatch.setattr(wp, "get_cuda_device_count", lambda: 1 if usable else 0)
        monkeypatch.setattr(wp, "get_cuda_supported_archs", lambda: [75, 89, 90])
        monkeypatch.setattr(wp, "get_cuda_device", lambda index: SimpleNamespace(name="card", arch=architecture))

    monkeypatch.setattr("torch.cuda.is_available", lambda: True)
    monkeypatch.setattr("torch.cuda.device_count", lambda: 1)
    devices._warn_once.cache_clear()
    return install


@pytest.mark.parametrize("versions", [{}, {"toolkit": (12, 9), "driver": (12, 4)}, {"toolkit": (12, 9)}])
def test_a_gpu_that_warp_can_use_is_taken_in_silence(versions, machine, caplog):
    machine(**versions)
    assert simulator_device("mujoco", "", "sim_device") == "cuda:0"
    assert caplog.messages == []


@pytest.mark.parametrize(("name", "default"), [("", ""), ("auto", ""), ("auto", "cuda:0")])
def test_an_old_driver_means_the_cpu_and_one_line_with_the_remedy(name, default, machine, caplog):
    machine(driver=(12, 4))
    for _ in range(2):
        assert simulator_device("mujoco", name, "eval.device", default) == "cpu"
    assert caplog.messages == [
        f"The built-in simulator runs on the CPU, not on cuda:0. Warp {wp.__version__} is built for CUDA 13, and the "
        "NVIDIA driver supports only 12.4. Update the driver to R580 or later, or install a Warp for CUDA 12: "
        "pip install warp-lang==1.17.0"
    ]


@pytest.mark.parametrize(
    ("versions", "remedy"),
    [
        ({"driver": (12, 8)}, "R580 or later, or install"),
        ({"driver": (11, 8)}, "R580 or later$"),
        ({"driver": None}, "nvidia-smi"),
        ({"toolkit": None}, "built without CUDA"),
        ({"architecture": 70}, "sm_75 or later.*warp-lang==1.17.0"),
    ],
)
def test_a_gpu_that_was_asked_for_is_refused_with_the_remedy(versions, remedy, machine):
    machine(**versions)
    with pytest.raises(UsageError, match=f"sim_device=cuda:0, but .*sim_device=cpu.*{remedy}"):
        simulator_device("mujoco", "cuda:0", "sim_device")


@pytest.mark.parametrize("simulator", ["isaacgym", "isaaclab", "gymnasium", "rl_games"])
def test_other_simulators_need_no_warp(simulator, machine, monkeypatch):
    monkeypatch.setitem(sys.modules, "isaac_eval.physics.warp_driver", None)
    assert simulator_device(simulator, "", "sim_device") == "cuda:0"


def test_without_warp_the_built_in_simulator_takes_the_cpu(machine, monkeypatch, caplog):
    monkeypatch.setitem(sys.modules, "isaac_eval.physics.warp_driver", None)
    assert simulator_device("mujoco", "", "sim_device") == "cpu"
    assert "pip install mujoco-warp" in caplog.text

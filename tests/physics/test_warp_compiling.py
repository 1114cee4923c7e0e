"""Real compilations by Warp, of kernels that are small enough to be quick."""

import logging
import re
from pathlib import Path

import pytest
from filelock import FileLock

from tests.support import Program, run_program
from tests.tasks.building import build

wp = pytest.importorskip("warp")

# Compiles two modules. With an argument, it goes on to the second only once a file of that name exists.
SCRIPT = """
import logging, os, sys, time
import warp as wp
from isaac_eval.physics import warp_compiling, warp_driver

@wp.kernel(module="unique")
def first(values: wp.array[float]):
    values[0] = 1.0

@wp.kernel(module="unique")
def second(values: wp.array[float]):
    values[0] = 2.0

logging.basicConfig(level="INFO", format="%(message)s")
warp_compiling.REPORT_SECONDS = 0
warp_driver.start_warp()
with warp_compiling.compiling_in_turn():
    wp.launch(first, 1, [wp.zeros(1, device="cpu")], device="cpu")
    while sys.argv[1:] and not os.path.exists(sys.argv[1]):
        os.utime(os.path.join(wp.config.kernel_cache_dir, "isaac_eval.compiled"))  # stands in for more modules
        time.sleep(0.05)
    wp.launch(second, 1, [wp.zeros(1, device="cpu")], device="cpu")
"""


@pytest.mark.slow
def test_two_processes_compile_once_with_progress_and_a_third_is_silent(tmp_path):
    script, go = tmp_path / "kernels.py", tmp_path / "go"
    script.write_text(SCRIPT)
    place = {"cwd": tmp_path, "env": {"WARP_CACHE_PATH": str(tmp_path / "cache")}}
    with Program(str(script), go, **place) as trainer:
        trainer.wait_for("Compiling MuJoCo Warp's kernels.")
        with Program(str(script), **place) as worker:
            worker.wait_for("Waiting for another process to compile")
            go.touch()
            assert trainer.wait() == 0
            assert worker.wait() == 0
            assert "Compil" not in worker.output
        assert re.search(r"module 2, \d+ s\.\nCompiled 2 module\(s\) in \d+ s\.", trainer.output)
    lines = run_program(str(script), **place).splitlines()
    assert [line for line in lines if "NVIDIA CUDA driver" not in line] == []  # Warp's C++ says that there is none


def test_a_simulator_starts_in_silence_from_a_warm_cache(caplog, capfd):
    build("Cartpole", warp=True)
    caplog.clear()
    capfd.readouterr()
    with caplog.at_level(logging.INFO, "isaac_eval"):
        build("Cartpole", warp=True)
    assert caplog.messages == []
    assert capfd.readouterr() == ("", "")


@pytest.fixture
def compiling(tmp_path, monkeypatch):
    from isaac_eval.physics import warp_compiling

    wp.init()
    monkeypatch.setattr(wp.config, "kernel_cache_dir", str(tmp_path))
    return warp_compiling


def test_nobody_waits_for_good_on_a_process_that_has_stalled(compiling, tmp_path, monkeypatch, caplog):
    monkeypatch.setattr(compiling, "STALLED_SECONDS", 0)
    with caplog.at_level(logging.INFO), FileLock(tmp_path / "isaac_eval.lock"), compiling.compiling_in_turn():
        assert "goes on without it" in caplog.text


def test_a_failure_gives_up_the_turn_and_restores_warps_logger(compiling, tmp_path):
    logger = wp.get_logger()
    with pytest.raises(ZeroDivisionError), compiling.compiling_in_turn():
        raise ZeroDivisionError
    with FileLock(tmp_path / "isaac_eval.lock", timeout=0):
        assert wp.get_logger() is logger


def test_a_cache_that_cannot_hold_a_lock_still_serves(compiling, tmp_path):
    (tmp_path / "isaac_eval.lock").mkdir()
    with compiling.compiling_in_turn():
        wp.get_logger().info("Module stand_in load on device 'cpu' took 1 ms (compiled)")
    assert (tmp_path / "isaac_eval.compiled").exists()


@pytest.mark.parametrize("architecture", [89, 90])
def test_our_kernels_compile_for_gpus(architecture, tmp_path):
    from isaac_eval.physics import warp_kernels

    wp.init()
    (binary,) = wp.compile_aot_module(warp_kernels, arch=architecture, module_dir=tmp_path, use_ptx=False)
    code = Path(binary).read_bytes()
    assert code[:4] == b"\x7fELF"
    assert int.from_bytes(code[18:20], "little") == 190  # EM_CUDA
    assert f"sm_{architecture}".encode() in code
    for kernel in ("_clear_diverged", "_note_overflow", "_add_reactions"):
        assert re.search(rf"\.text\.{kernel}_\w+_cuda_kernel_forward".encode(), code)

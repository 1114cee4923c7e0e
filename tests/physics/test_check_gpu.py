"""The command that checks a GPU must report whatever its steps do."""

import os
import signal

import psutil
import pytest
import torch

from tests.support import REPO, run_program, wait_until
from tools import check_gpu
from tools.check_gpu import Step, run_steps


def test_a_step_that_fails_or_hangs_loses_no_other(monkeypatch, capfd):
    monkeypatch.setattr(check_gpu, "_GRACE_SECONDS", 0.1)
    planned = [
        Step("fails", 100, ["-c", "raise SystemExit(3)"]),
        Step("hangs", 0.1, ["-c", "import threading; threading.Event().wait()"]),
        Step("works", 100, ["-c", "print('| a row |')"]),
    ]
    verdicts = run_steps(planned, 500, os.environ)
    assert verdicts == {"fails": "FAILED with status 3", "hangs": "stopped at its time limit", "works": "passed"}
    assert "## works\n| a row |\nworks: passed" in capfd.readouterr().out


def test_a_stopped_step_takes_along_what_it_started(monkeypatch):
    monkeypatch.setattr(check_gpu, "_GRACE_SECONDS", 0.1)
    process = psutil.Popen(["sh", "-c", "trap '' INT; sleep 1000 & wait"])
    (child,) = wait_until(process.children)
    check_gpu._stop(process)
    wait_until(lambda: not child.is_running() or child.status() == psutil.STATUS_ZOMBIE)
    assert process.wait() == -signal.SIGKILL


def test_nothing_starts_once_the_budget_is_spent():
    assert run_steps([Step("late", 100, ["-c", "pass"])], 0, os.environ) == {"late": "not run: no time was left"}


def test_the_steps_fit_the_budget_and_robots_come_before_any_benchmark():
    planned = check_gpu.steps(False)
    assert sum(step.seconds + check_gpu._GRACE_SECONDS for step in planned) <= check_gpu._BUDGET_SECONDS
    assert "tests/gpu/test_rebuilt_task.py" in planned[2].arguments


def test_the_further_steps_fit_a_budget_too():
    planned = [check_gpu.steps(False)[0], *check_gpu.further_steps(False)]
    assert sum(step.seconds + check_gpu._GRACE_SECONDS for step in planned) <= check_gpu._BUDGET_SECONDS


def test_a_step_may_take_the_time_that_later_ones_do_not_need(monkeypatch):
    limits = []
    monkeypatch.setattr(check_gpu, "_run", lambda arguments, seconds, environment: limits.append(seconds))
    check_gpu.run_sharing([Step("first", 100, []), Step("second", 200, [])], 500, {})
    assert limits == pytest.approx([290, 495], abs=4)


def test_the_test_files_that_steps_name_exist():
    named = [word for step in check_gpu.steps(False) for word in step.arguments if word.startswith("tests/")]
    assert len(named) > 3
    assert [path for path in named if not (REPO / path).exists()] == []


@pytest.mark.slow
@pytest.mark.skipif(torch.cuda.is_available(), reason="needs a machine without a GPU")
def test_without_a_gpu_it_says_so_and_passes_nothing():
    pytest.importorskip("mujoco_warp")
    output = run_program("-m", "tools.check_gpu", cwd=REPO, status=1)
    assert "torch finds no CUDA device" in output
    assert "passed" not in output

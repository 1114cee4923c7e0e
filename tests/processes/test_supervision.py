"""A worker that dies, hangs or cannot start, through the API that a user's training script calls."""

import contextlib
import logging
import subprocess
import sys

import pytest

import isaac_eval
from isaac_eval.processes import supervisor
from isaac_eval.processes.supervisor import StallClock
from tests import toys
from tests.support import make_run, run_program, scores, wait_until


@pytest.fixture
def start(tmp_path, capsys):
    run, shown = toys.toy_run(tmp_path / "run", switches=str(tmp_path)), []

    def console():
        shown.append(capsys.readouterr().out)
        return "".join(shown)

    def start(**settings):
        settings = {"retest_episodes": 0, "idle_priority": False, **settings}
        return run, isaac_eval.start_worker(run, imports=["tests.toys"], **settings), console

    yield start
    logging.getLogger("isaac_eval").handlers.clear()
    logging.getLogger("isaac_eval").propagate = True


@pytest.mark.slow
def test_a_crash_is_reported_and_restarts_are_bounded(start, tmp_path):
    (tmp_path / "out_of_memory").touch()
    run, worker, console = start(max_restarts=1)
    with worker:
        toys.save_constant(run, 1)
    assert console().count("CUDA out of memory. Tried") >= 2
    assert (console().count("Restart 1 of 1"), console().count("not started again")) == (1, 1)
    assert "eval.device=cpu" in console()


@pytest.mark.slow
def test_a_hung_worker_is_replaced_and_its_work_gets_done(start, tmp_path):
    (tmp_path / "hold").touch()
    run, worker, console = start(hang_seconds=3)
    with worker:
        toys.save_constant(run, 1)
        wait_until(lambda: (tmp_path / "held").exists() and "hung" in console(), console)
        (tmp_path / "hold").unlink()
    assert [line["epoch"] for line in scores(run)] == [1]


@pytest.mark.slow
def test_a_mistake_is_said_once_and_not_retried(start):
    _, worker, console = start(task={"lenght": 1})
    worker.stop()
    assert console().count("eval.task.lenght") == 1
    assert "Restart" not in console()


def test_other_ranks_start_nothing(start, monkeypatch):
    monkeypatch.setenv("RANK", "1")
    run, worker, _ = start()
    worker.stop()
    assert not (run / "eval").exists()


@contextlib.contextmanager
def child(code):
    with subprocess.Popen([sys.executable, "-c", f"print(flush=True)\n{code}"], stdout=subprocess.PIPE) as process:
        process.stdout.readline()
        try:
            yield process
        finally:
            process.kill()


@pytest.mark.skipif(sys.platform != "linux", reason="reads threads' states")
def test_waiting_for_the_cpu_is_no_stall_while_spinning_and_sleeping_are(monkeypatch):
    now = iter(range(10**9))
    monkeypatch.setattr(supervisor, "time", type("Clock", (), {"monotonic": lambda: next(now)}))  # a second a tick
    with child("while True: pass") as spinner:
        # Runnable, with next to no CPU time in these thousand seconds: as if starved.
        clock = StallClock(spinner.pid)
        assert max(clock.tick() for _ in range(1000)) < 100
        wait_until(lambda: clock.tick() > 0)
    with child("import time; time.sleep(1000)") as sleeper:
        clock = StallClock(sleeper.pid)
        wait_until(lambda: clock.tick() > 100)


def test_starting_a_worker_and_reading_its_run_loads_no_torch_and_no_simulator(tmp_path):
    script = (
        "import sys, isaac_eval; isaac_eval.start_worker(sys.argv[1], sys.argv[1]).stop(finish=False);"
        "print('loaded:', sorted({'torch', 'rl_games', 'mujoco'} & set(sys.modules)))"
    )
    assert "loaded: []" in run_program("-c", script, make_run(tmp_path / "run"), cwd=tmp_path)

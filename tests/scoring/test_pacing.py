import os
import subprocess
import sys

import pytest

from isaac_eval import cores
from isaac_eval.rollout.gpu_timer import GpuTimer
from isaac_eval.scoring import pacing
from isaac_eval.scoring.sharing import neighbours
from tests.support import run_program

_CORES = """
import os
from isaac_eval.cores import usable_cores
from isaac_eval.scoring.pacing import Pace
pace, cores = Pace(), len(os.sched_getaffinity(0))
for change in (lambda: pace.begin(1, True), lambda: pace.begin(1, True), pace.finish):
    change()
    print(len(os.sched_getaffinity(0)), usable_cores() == cores)
Pace().begin(1, True, confined=False)
print(len(os.sched_getaffinity(0)), os.sched_getscheduler(0) == os.SCHED_IDLE)
"""


@pytest.mark.skipif(sys.platform != "linux", reason="affinity")
def test_the_scorer_keeps_to_half_of_the_cores_until_training_ends(tmp_path):
    cores = len(os.sched_getaffinity(0))
    half = max(1, cores // 2)
    assert run_program("-c", _CORES, cwd=tmp_path).splitlines() == [f"{n} True" for n in (half, half, cores, cores)]


def on_a_clock_of_its_own(monkeypatch):
    now, beats = [100.0], []
    monkeypatch.setattr(pacing.time, "monotonic", lambda: now[0])
    monkeypatch.setattr(neighbours, "_cpu_seconds_by_process", dict)
    pace = pacing.Pace(beat=lambda: beats.append(now[0]))
    monkeypatch.setattr(
        pace.finishing, "wait", lambda seconds: pace.finishing.is_set() or now.__setitem__(0, now[0] + seconds)
    )
    return pace, now, beats


@pytest.mark.parametrize(("own_session", "kept_waiting", "seconds"), [(True, 0.75, 16), (True, 0, 4), (False, 0.75, 4)])
def test_from_another_session_it_rests_only_if_the_cpu_is_wanted(own_session, kept_waiting, seconds, monkeypatch):
    pace, now, _ = on_a_clock_of_its_own(monkeypatch)
    waited = [0.0]
    monkeypatch.setattr(cores, "yield_cpu", lambda *_: None)
    monkeypatch.setattr(pacing, "owns_session", lambda: own_session)
    monkeypatch.setattr(pacing, "seconds_kept_waiting", lambda: waited[0])
    pace.begin(gpu_share=0.02, idle_priority=True)
    for _ in range(8):
        now[0] += 0.5
        waited[0] += 0.5 * kept_waiting
        pace.pause()
    assert now[0] - 100 == pytest.approx(seconds)


def test_bursts_on_a_gpu_keep_to_their_share_until_training_ends(monkeypatch):
    pace, now, beats = on_a_clock_of_its_own(monkeypatch)
    pace.begin(gpu_share=0.02, idle_priority=False)

    def elapsed_over_bursts():
        start = now[0]
        for _ in range(10):
            now[0] += 0.1
            pace.pause(gpu_seconds=0.1)
        return now[0] - start

    assert elapsed_over_bursts() == pytest.approx(50)
    assert max(later - earlier for earlier, later in zip(beats, beats[1:])) < 1, "a rest must not look like a hang"
    assert "eval.gpu_share" in pace.hindrance()
    pace.finish()
    assert elapsed_over_bursts() == pytest.approx(1)
    assert pace.gpu_seconds == pytest.approx(2)


def test_a_stall_in_mid_burst_earns_no_long_rest(monkeypatch):
    pace, now, _ = on_a_clock_of_its_own(monkeypatch)
    pace.begin(gpu_share=0.02, idle_priority=False)
    start = now[0] = now[0] + 60
    pace.pause(gpu_seconds=0.02)
    assert now[0] - start == pytest.approx(0.98)


def test_the_gpus_timer_counts_neither_the_wait_for_a_turn_nor_anothers_turn_in_mid_step(monkeypatch):
    now = [0.0]

    class StandInEvent:
        def __init__(self, enable_timing):
            self.synchronize = lambda: None

        def record(self):
            self.milliseconds = now[0]

        def elapsed_time(self, later):
            return later.milliseconds - self.milliseconds

    monkeypatch.setattr("torch.cuda.Event", StandInEvent)
    timer = GpuTimer()
    for _ in range(2):
        for milliseconds in (2, 2, 3, 2, 500, 2):
            now[0] += 100
            timer.time(lambda milliseconds=milliseconds: now.__setitem__(0, now[0] + milliseconds))
        assert timer.collect() == pytest.approx(0.015)


@pytest.mark.parametrize(("floor", "idle", "share"), [(0.04, 0.0, 0.04), (0.1, 0.0, 0.1), (0.04, 0.5, 1), (0, 0.0, 1)])
def test_on_a_full_machine_it_takes_its_floor_and_no_more(floor, idle, share, monkeypatch):
    """A stand-in for the scheduler: no CPU time until the scorer counts as starved, and then all it asks for."""
    pace, now, _ = on_a_clock_of_its_own(monkeypatch)
    used = [0.0]
    monkeypatch.setattr(cores, "yield_cpu", lambda *_: None)
    monkeypatch.setattr(cores, "idle_seconds", lambda confined: idle * now[0])
    monkeypatch.setattr(pacing.time, "process_time", lambda: used[0])
    pace.begin(gpu_share=1, idle_priority=True, cpu_share=floor)
    start = now[0] = now[0] + 10
    for _ in range(3000):
        pace.pause()
        now[0] += 0.004
        used[0] += 0.004
    assert used[0] / (now[0] - start) == pytest.approx(share, rel=0.02)
    assert ("fills every core" in pace.hindrance()) == (share < 1)


def beside_a_neighbour(monkeypatch):
    """A stand-in for the scheduler's counts. `step` spends 4 ms of CPU time, and gives the rest that follows."""
    pace, now, _ = on_a_clock_of_its_own(monkeypatch)
    used, waited = [0.0], {71: 0.0, 72: 0.0}
    monkeypatch.setattr(cores, "yield_cpu", lambda *_: None)
    monkeypatch.setattr(cores, "reclaim_cpu", lambda: None)
    monkeypatch.setattr(cores, "seconds_kept_waiting", waited.get)
    monkeypatch.setattr(pacing.time, "process_time", lambda: used[0])
    monkeypatch.setattr(pacing.time, "thread_time", lambda: 0.0)
    monkeypatch.setattr(neighbours, "_cpu_seconds_by_process", lambda: {7: now[0]})
    monkeypatch.setattr(neighbours, "_busiest_threads", lambda pid: [71, 72])
    pace.begin(gpu_share=1, idle_priority=True)

    def step(seconds, neighbour_waits):
        used[0] += 0.004
        waited[72] += neighbour_waits
        ended = now[0] = now[0] + seconds
        pace.pause()
        return now[0] - ended

    step(0.004, 0.0)
    return pace, step


@pytest.mark.parametrize(
    ("seconds", "neighbour_waits", "rests"),
    [
        pytest.param(0.004, 0.0, False, id="a core is free"),
        pytest.param(0.004, 0.0003, False, id="it only takes a moment to wake"),
        pytest.param(0.004, 0.002, True, id="it waits while we have a core"),
        pytest.param(0.02, 0.012, False, id="it may have waited while we did too"),
    ],
)
def test_it_leaves_its_core_when_a_neighbour_waits_for_one(seconds, neighbour_waits, rests, monkeypatch):
    _, step = beside_a_neighbour(monkeypatch)
    assert [step(seconds, neighbour_waits) > 0 for _ in range(3)] == [rests] * 3
    assert step(0.004, 0.0) == 0


def test_after_training_it_rests_for_no_neighbour(monkeypatch):
    pace, step = beside_a_neighbour(monkeypatch)
    pace.finish()
    assert step(0.004, 0.002) == 0


@pytest.mark.skipif(sys.platform != "linux", reason="priorities")
def test_a_neighbour_is_another_process_that_has_no_idle_priority():
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE) as other:
        assert other.pid in neighbours._cpu_seconds_by_process()
        os.sched_setscheduler(other.pid, os.SCHED_IDLE, os.sched_param(0))
        assert {other.pid, os.getpid()}.isdisjoint(neighbours._cpu_seconds_by_process())
    assert os.getpid() in neighbours._busiest_threads(os.getpid())
    assert neighbours._busiest_threads(other.pid) == []
    assert cores.seconds_kept_waiting(other.pid) == 0


@pytest.mark.skipif(sys.platform != "linux" or cores.usable_cores() < 2, reason="it needs two cores to choose from")
def test_a_process_that_is_pinned_away_from_the_spare_cores_is_no_neighbour():
    granted = os.sched_getaffinity(0)
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE) as other:
        os.sched_setaffinity(other.pid, granted - set(cores.spare_cores()))
        assert cores.has_claim_to_our_cores(other.pid)
        os.sched_setaffinity(0, cores.spare_cores())
        try:
            assert not cores.has_claim_to_our_cores(other.pid)
        finally:
            os.sched_setaffinity(0, granted)

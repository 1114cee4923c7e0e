import os
import sys

import pytest

from isaac_eval.scoring import pacing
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
    pace = pacing.Pace(beat=lambda: beats.append(now[0]))
    monkeypatch.setattr(
        pace.finishing, "wait", lambda seconds: pace.finishing.is_set() or now.__setitem__(0, now[0] + seconds)
    )
    return pace, now, beats


@pytest.mark.parametrize(("own_session", "kept_waiting", "seconds"), [(True, 0.75, 10), (True, 0, 4), (False, 0.75, 4)])
def test_from_another_session_it_rests_only_if_the_cpu_is_wanted(own_session, kept_waiting, seconds, monkeypatch):
    pace, now, _ = on_a_clock_of_its_own(monkeypatch)
    waited = [0.0]
    monkeypatch.setattr(pacing, "yield_cpu", lambda confined: None)
    monkeypatch.setattr(pacing, "owns_session", lambda: own_session)
    monkeypatch.setattr(pacing, "seconds_kept_waiting", lambda: waited[0])
    pace.begin(gpu_share=0.02, idle_priority=True)
    pace.start_burst()
    for _ in range(8):
        now[0] += 0.5
        waited[0] += 0.5 * kept_waiting
        pace.pause()
    assert now[0] - 100 == pytest.approx(seconds)


def test_bursts_on_a_gpu_keep_to_their_share_until_training_ends(monkeypatch):
    pace, now, beats = on_a_clock_of_its_own(monkeypatch)
    pace.on_gpu = True
    pace.begin(gpu_share=0.02, idle_priority=False)

    def elapsed_over_bursts():
        start = now[0]
        pace.start_burst()
        for _ in range(10):
            now[0] += 0.1
            pace.pause()
        return now[0] - start

    assert elapsed_over_bursts() == pytest.approx(50)
    assert max(later - earlier for earlier, later in zip(beats, beats[1:])) < 1, "a rest must not look like a hang"
    pace.finish()
    assert elapsed_over_bursts() == pytest.approx(1)
    assert pace.gpu_seconds == pytest.approx(2)


@pytest.mark.parametrize("earlier", [0, 5])
def test_a_stall_in_mid_burst_earns_no_long_rest(earlier, monkeypatch):
    pace, now, _ = on_a_clock_of_its_own(monkeypatch)
    pace.on_gpu = True
    pace.begin(gpu_share=0.02, idle_priority=False)
    pace.start_burst()
    for burst in (*[0.02] * earlier, 60):
        start = now[0] = now[0] + burst
        pace.pause()
    assert 0 < now[0] - start < 10

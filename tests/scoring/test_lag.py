"""The newest checkpoint comes first, and a scorer that is behind says why."""

import contextlib
import logging
import math
import os
import sys
from unittest.mock import Mock

import pytest

from isaac_eval import cores
from isaac_eval.cores import usable_cores
from isaac_eval.scoring import scorer
from isaac_eval.scoring.lag import LagWatch
from isaac_eval.scoring.pacing import Pace
from isaac_eval.scoring.sharing import cpu_share
from isaac_eval.settings import Job
from tests import toys
from tests.scoring.following import following
from tests.support import Program, make_run, results, save_untrained, scores, wait_until


class Saving(Pace):
    """On one thread. It calls the next of `events` at every third step."""

    def __init__(self):
        super().__init__(max_threads=1)
        self.events, self._steps = [], 0

    def pause(self, gpu_seconds=0.0):
        self._steps += 1
        if self.events and self._steps % 3 == 0:
            self.events.pop(0)()


@pytest.fixture
def run(tmp_path, monkeypatch):
    monkeypatch.setattr(scorer, "_LOOK_SECONDS", 0)
    return make_run(tmp_path / "run", "Ant", "task.env.episodeLength=30", "task.env.terminationHeight=-1.0")


def scored_while_saving(run, before, meanwhile, **settings):
    pace = Saving()
    with following(run, pace=pace, **settings) as follower:
        save_untrained(run, before[0])
        follower.drain()
        for epoch in before[1:]:
            save_untrained(run, epoch)
        pace.events = [lambda epoch=epoch: (save_untrained(run, epoch), follower.notice()) for epoch in meanwhile]
        follower.drain()
    return [line["epoch"] for line in scores(run, scenario="nominal")]


def test_a_new_checkpoint_goes_ahead_of_an_older_one_that_is_under_way(run):
    assert scored_while_saving(run, before=[5, 1, 2], meanwhile=[6]) == [5, 6, 2, 1]


def test_an_older_checkpoint_waits_its_turn(run):
    assert scored_while_saving(run, before=[5, 2], meanwhile=[3]) == [5, 2, 3]


def test_a_trainer_that_saves_all_the_time_keeps_no_score_from_ending(run):
    epochs = scored_while_saving(run, before=[1, 2], meanwhile=range(3, 7), target_lag=1e6)
    assert epochs[:3] == [1, 3, 6]
    assert sorted(epochs) == [1, 2, 3, 4, 5, 6]


def overwrite_best(run, follower, epochs):
    for epoch in epochs:
        save_untrained(run, epoch, "Ant.pth")
        follower.notice()


@pytest.mark.parametrize(
    ("versions", "seconds_older", "order"), [([3, 4], 0, [2, 4]), ([3, 4], 30, [4, 2]), ([4], 0, [4, 2])]
)
def test_a_recent_file_that_stays_goes_ahead_of_one_that_is_overwritten_unscored(run, versions, seconds_older, order):
    with following(run, pace=Saving()) as follower:
        lasting = save_untrained(run, 2)
        os.utime(lasting, (lasting.stat().st_mtime - seconds_older,) * 2)
        overwrite_best(run, follower, versions)
        follower.drain()
    assert [line["epoch"] for line in scores(run)] == order


def test_a_file_that_is_overwritten_unscored_still_goes_ahead_of_an_older_backlog(run):
    with following(run, pace=Saving()) as follower:
        save_untrained(run, 2)
        follower.drain()
        save_untrained(run, 1)
        overwrite_best(run, follower, [3, 4])
        follower.drain()
    assert [line["epoch"] for line in scores(run)] == [2, 4, 1]


def test_versions_that_were_missed_neither_count_as_queued_nor_hold_up_the_newest(run):
    front = Mock()
    with following(run, front, Saving()) as follower:
        overwrite_best(run, follower, range(1, 7))
        follower.scorer.step()
        assert len(results(run, status="skipped")) == 5
        follower.scorer.step()
    assert [line["epoch"] for line in scores(run)] == [6]
    assert max(call.args[0]["backlog"] for call in front.status.call_args_list) == 1


def test_in_another_simulator_a_retest_gives_up_its_place_and_comes_out_the_same(tmp_path, monkeypatch):
    monkeypatch.setattr(scorer, "_LOOK_SECONDS", 0)
    confirmations = []
    for interrupted in (False, True):
        run, pace = toys.toy_run(tmp_path / str(interrupted), length=20), Saving()
        toys.save_constant(run, 1, 0.9), toys.save_constant(run, 2, 0.1)
        with following(run, pace=pace, retest_episodes=64, confirm_episodes=8) as follower:
            follower.until(lambda run=run: len(scores(run)) == 2)
            if interrupted:
                pace.events = [lambda run=run, follower=follower: (toys.save_constant(run, 3, 0.2), follower.notice())]
            follower.drain()
        confirmations.append(results(run, purpose="confirm")[0]["return"])
    assert [(line["kind"], line["epoch"]) for line in results(run)[2:]] == [("score", 3), ("retest", 1)]
    assert confirmations[0] == confirmations[1]


def test_being_behind_is_told_with_its_cause_now_and_then_and_so_is_catching_up(caplog):
    caplog.set_level(logging.INFO)
    watch = LagWatch(target=60, started=1000, cause=lambda: "a cause")
    watch.waiting(written=0, now=1059)
    assert caplog.messages == []
    for now in range(1061, 1700, 10):
        watch.waiting(written=0, now=now)
    watch.scored(written=1690, now=1700)
    assert ["a cause" in message for message in caplog.messages] == [True, True, False]
    assert "caught up" in caplog.messages[-1]


# The cores seem full while the file `busy` exists, and no thread may leave idle priority, as without privileges.
_FULL_MACHINE = """
import os, time
from isaac_eval import cores
from isaac_eval.scoring.sharing import cpu_share
from isaac_eval.tasks.cartpole import Cartpole
cpu_share._WINDOW_SECONDS = 0.05
cpu_share.CpuShare._spare_seconds = lambda self, used: 0.0 if os.path.exists("busy") else 1e9
cores.reclaim_cpu = lambda: None
from isaac_eval.physics.threaded import ThreadedPhysics
step = ThreadedPhysics.step
def noted(physics, active=None):
    with open("priorities", "a") as file:
        file.write("i" if cores.has_idle_priority() else "n")
    step(physics, active)
ThreadedPhysics.step = noted
"""


@pytest.mark.skipif(sys.platform != "linux", reason="SCHED_IDLE")
@pytest.mark.slow
def test_only_while_starved_does_scoring_run_at_normal_priority(tmp_path):
    run, noted = make_run(tmp_path / "run", "Cartpole", "task.env.episodeLength=20"), tmp_path / "priorities"
    (tmp_path / "full_machine.py").write_text(_FULL_MACHINE)
    words = ("evaluation=True", "headless=True", "imports=[full_machine]", "eval.retest_episodes=0", "eval.cpu_share=1")
    with Program("player.py", f"dir_to_monitor={run}", *words, cwd=tmp_path) as player:
        player.wait_for("Waiting for the first checkpoint")

        def score_another():
            count = len(scores(run))
            noted.write_text("")
            save_untrained(run, count + 1)
            player.wait_for(lambda: len(scores(run)) > count)
            return set(noted.read_text())

        assert score_another() == {"i"}
        (tmp_path / "busy").touch()
        wait_until(lambda: score_another() == {"n"})
        (tmp_path / "busy").unlink()
        wait_until(lambda: score_another() == {"i"})
        assert player.interrupt() == 0


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="SCHED_IDLE")
def test_with_every_core_busy_a_checkpoint_is_scored_and_the_console_says_why_it_is_late(tmp_path):
    run = make_run(tmp_path / "run", "Ant", "task.env.episodeLength=200", "task.env.terminationHeight=-1.0")
    words = (f"dir_to_monitor={run}", "evaluation=True", "headless=True", "eval.target_lag=10")
    with Program("player.py", *words, cwd=tmp_path) as player, contextlib.ExitStack() as stack:
        player.wait_for("Waiting for the first checkpoint")
        for core in sorted(os.sched_getaffinity(0))[: usable_cores()]:
            busy = stack.enter_context(Program("-c", "while True: pass", cwd=tmp_path))
            os.sched_setaffinity(busy.process.pid, {core})
        save_untrained(run, 1)
        player.wait_for("other work fills every core")
        player.wait_for(lambda: scores(run))
        assert player.interrupt() == 0


@pytest.mark.parametrize(
    ("simulator", "task", "shape", "videos", "movable"),
    [
        ("mujoco", "Ant", (60,), True, True),
        ("gymnasium", "Gymnasium", (3,), False, True),
        ("gymnasium", "Gymnasium", (3,), True, False),
        ("gymnasium", "Gymnasium", (64, 64, 3), False, False),
        ("rl_games", "toy", (3,), False, False),
        ("isaacgym", "Ant", (60,), False, False),
    ],
)
def test_an_env_that_may_belong_to_its_thread_is_never_moved(simulator, task, shape, videos, movable):
    pace, job = Pace(), Job("", capture_video=videos)
    pace.begin = Mock()
    pace.give_way(Mock(job=job, simulator=simulator, config=Mock(task_name=task)), Mock(observation_shape=shape))
    assert pace.begin.call_args.args[-1] is movable


def test_where_the_system_tells_no_idle_time_the_scorer_never_counts_as_starved(monkeypatch):
    monkeypatch.setattr(cores, "yield_cpu", lambda *_: None)
    monkeypatch.setattr(cores.psutil, "cpu_times", lambda percpu: [])
    monkeypatch.setattr(cpu_share, "_WINDOW_SECONDS", 1e-9)
    share = cpu_share.CpuShare(floor=1.0, confined=True, movable=True)
    share.measure()
    assert share.spare == math.inf
    assert not share.is_starved

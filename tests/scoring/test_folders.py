import errno
import os
import pathlib
import shutil

import pytest
import torch
from watchdog.observers import Observer

import isaac_eval
from isaac_eval.scoring.reporter import Reporter
from isaac_eval.store import files, presence
from isaac_eval.store.layout import OutFolder
from isaac_eval.store.seen import signature_of
from isaac_eval.store.watching import changes, watcher
from tests import toys
from tests.scoring.following import checked_best, following
from tests.support import results, run_cli, scores
from tests.toys import as_bytes, constant_state, save_constant


@pytest.fixture
def run(tmp_path):
    return toys.toy_run(tmp_path / "run", noise=0.0)


def epochs(run):
    return [line["epoch"] for line in scores(run)]


def test_a_checkpoint_that_lands_in_mid_episode_changes_no_episode(run, monkeypatch):
    save_constant(run, 1, 0.25, "toy.pth")
    step = toys.Toy.step

    def overwriting(env, actions):
        if env.steps == 2 and not results(run):
            save_constant(run, 2, 0.75, "toy.pth")
        return step(env, actions)

    monkeypatch.setattr(toys.Toy, "step", overwriting)
    with following(run) as follower:
        follower.until(lambda: len(scores(run)) == 2)
    assert [(line["epoch"], line["return"]["min"], line["return"]["max"]) for line in scores(run)] == [
        (1, 1.25, 1.25),
        (2, 3.75, 3.75),
    ]


def test_a_bad_file_is_rejected_once_and_the_rest_go_on(run):
    (run / "nn" / "half.pth").write_bytes(as_bytes(constant_state(0.9))[:900])
    (run / "nn" / "folder.pth").mkdir()
    os.mkfifo(run / "nn" / "pipe.pth")
    save_constant(run, 1)
    for _ in range(2):
        with following(run, settle_seconds=0) as follower:
            follower.drain()
    assert [(line["status"], line.get("reason", "")[:9]) for line in results(run)] == [
        ("ok", ""),
        ("rejected", "truncated"),
    ]
    with following(run, settle_seconds=0) as follower:
        follower.drain()
        save_constant(run, 2, name="half.pth")
        follower.until(lambda: epochs(run) == [1, 2])


def test_files_with_the_same_weights_are_scored_once(run):
    for index in range(3):
        torch.save({**constant_state(0.5), "last_mean_rewards": index}, run / "nn" / f"copy{index}.pth")
    with following(run) as follower:
        follower.drain()
    assert len(results(run)) == 1


def test_order_comes_from_inside_the_files(run):
    for epoch, name, modified in ((1000, "a", 100), (9, "c", 300), (10, "b", 200)):
        os.utime(save_constant(run, epoch, name=f"{name}.pth"), (modified, modified))
    with following(run) as follower:
        follower.drain()
    assert epochs(run) == [1000, 10, 9]


def test_however_a_file_arrives_it_is_scored_once(run):
    save_constant(run, 1)
    with following(run) as follower:
        follower.until(lambda: epochs(run) == [1])
        save_constant(run, 2, name="draft.tmp").rename(run / "nn" / "renamed.pth")
        follower.until(lambda: epochs(run) == [1, 2])
        content = as_bytes(constant_state(0.003, 3))
        with (run / "nn" / "slow.pth").open("wb", buffering=0) as file:
            for start in range(0, len(content), 500):
                follower.drain()
                file.write(content[start : start + 500])
        follower.until(lambda: epochs(run) == [1, 2, 3])
        before = (run / "nn" / "ep_1.pth").stat()
        os.utime(save_constant(run, 4, name="ep_1.pth"), ns=(before.st_atime_ns, before.st_mtime_ns))  # as cp -p does
        follower.until(lambda: epochs(run) == [1, 2, 3, 4])
        follower.drain()
    assert len(results(run)) == 4


def test_an_overwrite_within_one_tick_of_a_coarse_clock_is_not_missed(run, monkeypatch):
    frozen = lambda path: (seen := signature_of(path)) and seen._replace(modified_ns=10**9, changed_ns=10**9)  # noqa: E731
    monkeypatch.setattr(watcher, "signature_of", frozen)
    monkeypatch.setattr(watcher, "_COARSE_CLOCK_SECONDS", 0)
    save_constant(run, 1, name="toy.pth")
    with following(run) as follower:
        follower.scorer.step()
        save_constant(run, 2, name="toy.pth")
        follower.drain()
    assert epochs(run) == [1, 2]


def test_events_alone_find_a_file(run):
    with following(run, poll_seconds=1000.0) as follower:
        follower.scorer.step()
        save_constant(run, 1)
        follower.until(lambda: epochs(run) == [1])


@pytest.mark.parametrize("fault", ["silent", "limit"])
def test_polling_finds_files_when_no_event_comes(fault, run, monkeypatch, caplog):
    def refuse(*_):
        raise OSError(errno.ENOSPC, "inotify watch limit reached")

    if fault == "limit":
        monkeypatch.setattr(Observer, "schedule", refuse)
    monkeypatch.setattr(changes.Changes, "on_any_event", lambda *_: None)
    with following(run) as follower:
        follower.drain()
        save_constant(run, 1)
        follower.until(lambda: epochs(run) == [1])
    assert ("by polling" in caplog.text) == (fault == "limit")


def test_a_burst_is_scored_newest_first_then_from_coarse_to_fine_and_shows_the_backlog(run):
    backlogs, front = [], Reporter()
    front.status = lambda status: backlogs.append(status["backlog"])
    with following(run, front) as follower:
        follower.drain()
        for epoch in range(1, 21):
            save_constant(run, epoch)
        follower.drain()
    assert epochs(run)[:4] == [20, 10, 15, 5]
    assert sorted(epochs(run)) == list(range(1, 21))
    assert sorted(set(backlogs)) == list(range(20))


@pytest.mark.slow
def test_a_file_overwritten_too_fast_costs_bounded_disk_and_starves_no_other(run):
    save_constant(run, 1)
    with following(run, keep=3) as follower:
        for epoch in range(2, 250):
            save_constant(run, epoch, name="toy.pth")
            follower.notice()
            if epoch % 2:
                follower.until(lambda epoch=epoch: len(scores(run)) == epoch // 2)
        assert 1 in epochs(run)
        follower.drain()
    assert epochs(run)[-1] == 249 == checked_best(run)["epoch"]
    assert "overwritten" in results(run, status="skipped")[0]["reason"]
    assert len(list((run / "eval" / "kept").rglob("*.pth"))) <= 4
    assert len((run / "eval" / "seen.jsonl").read_text().splitlines()) <= 110


def test_a_file_deleted_before_its_turn_is_noted(run):
    doomed, _ = save_constant(run, 1), save_constant(run, 2)
    with following(run) as follower:
        follower.scorer.step()
        doomed.unlink()
        save_constant(run, 3)
        follower.drain()
    assert epochs(run) == [2, 3]
    assert [(line["checkpoint"], line["reason"]) for line in results(run, status="skipped")] == [
        ("ep_1.pth", "deleted before its turn")
    ]


class Killed(BaseException):
    pass


def test_death_at_every_write_loses_and_repeats_nothing(tmp_path, monkeypatch):
    """tools/soak.py does this with real kills, at random moments."""
    deaths = 0
    while True:
        run, countdown = toys.toy_run(tmp_path / f"run{deaths}"), iter(range(deaths, -(10**6), -1))
        for epoch, action in ((3, 0.1), (2, 0.9), (1, 0.5)):
            save_constant(run, epoch, action)

        def mortal(write, countdown=countdown):
            def dying(*arguments, **options):
                if next(countdown) <= 0:
                    raise Killed
                return write(*arguments, **options)

            return dying

        with monkeypatch.context() as patch:
            patch.setattr(os, "replace", mortal(os.replace))
            patch.setattr(files.JsonLines, "append", mortal(files.JsonLines.append))
            try:
                with following(run) as follower:
                    follower.drain()
                break
            except Killed:
                deaths += 1
        with following(run) as follower:
            follower.drain()
        assert epochs(run) == [3, 2, 1]
        assert checked_best(run)["epoch"] == 2
    assert deaths > 15


@pytest.mark.parametrize("lost_bytes", [1, 200])
def test_a_torn_last_line_is_mended(lost_bytes, run):
    save_constant(run, 2, 0.1), save_constant(run, 1, 0.9)
    with following(run) as follower:
        follower.drain()
    record = run / "eval" / "results.jsonl"
    record.write_bytes(record.read_bytes()[:-lost_bytes])
    save_constant(run, 3, 0.2)
    with following(run) as follower:
        follower.drain()
    assert sorted(epochs(run)) == [1, 2, 3]
    assert checked_best(run)["epoch"] == 1


@pytest.mark.parametrize(
    "lost", [["best.pth", "nn"], ["kept", "nn"], ["best.json", "best.pth", "kept"], ["seen.jsonl"]]
)
def test_the_best_is_restored_from_whatever_is_left(lost, run):
    save_constant(run, 1, 0.9), save_constant(run, 2, 0.1)
    with following(run) as follower:
        follower.drain()
    for name in lost:
        path = run / name if name == "nn" else run / "eval" / name
        shutil.rmtree(path) if path.is_dir() else path.write_bytes(b"damaged")
    with following(run) as follower:
        follower.drain()
    assert (epochs(run), checked_best(run)["epoch"]) == ([2, 1], 1)


def test_history_and_best_survive_a_resume_from_an_older_checkpoint(run):
    for epoch, action in ((10, 0.1), (20, 0.9), (30, 0.3)):
        os.utime(save_constant(run, epoch, action), (1000, 1000))
    with following(run) as follower:
        follower.drain()
    presence.announce_trainer(OutFolder(run / "eval"), "training")
    save_constant(run, 20, 0.2)
    with following(run) as follower:
        follower.drain()
    assert epochs(run) == [30, 20, 10, 20]
    assert checked_best(run)["return"]["mean"] == pytest.approx(4.5)
    assert files.read_json(run / "eval" / "status.json")["newest"]["return"]["mean"] == pytest.approx(1.0)


def test_a_second_scorer_is_told_who_holds_the_folder(run, monkeypatch):
    monkeypatch.setattr(presence, "_PATIENCE_SECONDS", 0)
    with following(run):
        status, output = run_cli("play", f"dir_to_monitor={run}", "headless=True")
    assert status == 2, output
    assert f"process {os.getpid()} on" in output


def test_a_full_disk_harms_nothing_and_loses_no_score(run, caplog):
    import resource

    save_constant(run, 1, 0.1)
    with following(run) as follower:
        follower.drain()
        save_constant(run, 2, 0.9), save_constant(run, 3, 0.5)
        record = (run / "eval" / "results.jsonl").read_bytes()
        limits = resource.getrlimit(resource.RLIMIT_FSIZE)
        resource.setrlimit(resource.RLIMIT_FSIZE, (len(record) + 100, limits[1]))  # real short writes, then errors
        try:
            follower.drain()
        finally:
            resource.setrlimit(resource.RLIMIT_FSIZE, limits)
        assert (run / "eval" / "results.jsonl").read_bytes() == record
        assert checked_best(run)["epoch"] == 1
        assert caplog.text.count("held in memory until you make room") == 1
        follower.drain()
    assert (epochs(run), checked_best(run)["epoch"]) == ([1, 3, 2], 2)


def test_a_read_only_run_names_eval_out_and_works_with_it(run, tmp_path, monkeypatch):
    save_constant(run, 1)
    before, mkdir = sorted(run.rglob("*")), pathlib.Path.mkdir

    def read_only(path, *arguments, **options):  # permissions do not bind root, who runs CI
        if run in path.parents:
            raise OSError(errno.EROFS, os.strerror(errno.EROFS))
        mkdir(path, *arguments, **options)

    monkeypatch.setattr(pathlib.Path, "mkdir", read_only)
    play = ("play", f"dir_to_monitor={run}", "headless=True")
    status, output = run_cli(*play)
    assert status == 2, output
    assert "Read-only file system" in output
    assert "eval.out=" in output
    assert run_cli(*play, f"eval.out={tmp_path}/eval")[0] == 0
    assert (epochs(tmp_path), sorted(run.rglob("*"))) == ([1], before)


def test_other_settings_are_never_ranked_together_and_lose_no_best(run):
    save_constant(run, 1, 0.9)
    play = ("play", f"dir_to_monitor={run}", "headless=True")
    run_cli(*play)
    (run / "nn" / "ep_1.pth").unlink()
    second = save_constant(run, 2, 0.1)
    run_cli("play", f"checkpoint={second}", "headless=True", "eval.max_steps=3")
    assert checked_best(run)["epoch"] == 1
    run_cli(*play, "eval.max_steps=2")
    assert (checked_best(run)["epoch"], checked_best(run)["length"]["max"]) == (1, 2)
    run_cli(*play)
    assert (checked_best(run)["epoch"], checked_best(run)["length"]["max"]) == (1, 5)


def test_a_reporter_that_fails_is_logged_once_and_stops_nothing(run, caplog):
    front = Reporter()
    front.result = lambda result: 1 / 0
    save_constant(run, 1), save_constant(run, 2)
    with following(run, front) as follower:
        follower.drain()
    assert (epochs(run), caplog.text.count("ZeroDivisionError")) == ([2, 1], 1)


def test_results_of_a_later_format_are_left_alone(run):
    (run / "eval").mkdir()
    (run / "eval" / "results.jsonl").write_text('{"version": 2}\n')
    with pytest.raises(isaac_eval.UsageError, match="newer isaac-eval"), following(run):
        pass


def test_a_restart_reads_no_scored_file_again_even_after_a_move(run, monkeypatch):
    save_constant(run, 1), save_constant(run, 2)
    with following(run) as follower:
        follower.drain()
    monkeypatch.setattr(
        "isaac_eval.trainers.rl_games.checkpoints.peek_state", lambda path, limits: pytest.fail(f"{path} was read")
    )
    with following(run.rename(run.with_name("moved"))) as follower:
        follower.drain()
    assert epochs(run.with_name("moved")) == [2, 1]


def test_whoever_gives_up_the_folder_unused_is_not_taken_for_dead(run):
    presence.ScorerLock(OutFolder(run / "eval")).release()
    assert files.read_json(run / "eval" / "status.json")["state"] == "stopped"

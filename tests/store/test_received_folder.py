"""Whatever a received eval/ holds, no command changes a file outside it."""

import json
import os
import shutil

import pytest

import isaac_eval
from isaac_eval.store.files import write_json
from tests.support import run_cli, scores
from tests.toys import save_constant, toy_run

QUICK = ("imports=[tests.toys]", "eval.episodes=2", "eval.retest_episodes=0", "eval.settle_seconds=0")


def play(run, *more):
    return run_cli("play", run, "headless=True", *QUICK, *more)


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.fixture(scope="module")
def scored(tmp_path_factory):
    run = toy_run(tmp_path_factory.mktemp("scored") / "run", length=3)
    save_constant(run, 1)
    status, output = play(run)
    assert status == 0, output
    return run


@pytest.fixture
def run(scored, tmp_path):
    """A scored run, with one more checkpoint to score."""
    run = shutil.copytree(scored, tmp_path / "run")
    save_constant(run, 2)
    return run


@pytest.fixture
def home(tmp_path):
    """The user's own files, under names that we too would write or delete. They must stay as they are."""
    home = tmp_path / "home"
    (home / "snapshots").mkdir(parents=True)
    for name in ("thesis.pth", "notes.txt", "status.json", "draft", ".unfinished-1", "snapshots/model.pth"):
        (home / name).write_text("mine")
    before = contents(home)
    yield home
    assert contents(home) == before


def replace(path):
    """Makes room for something else at this path."""
    if path.is_dir():
        shutil.rmtree(path)
    path.unlink(missing_ok=True)
    path.parent.mkdir(exist_ok=True)
    return path


def slow_after(count, cases):
    """The first cases run by default, and the others in the slow lane."""
    return [*cases[:count], *(pytest.param(case, marks=pytest.mark.slow) for case in cases[count:])]


FOLDERS = ("kept/*", "kept", "summaries/*", "summaries", "videos/chapters", "usd", "failures", "snapshots", "outdated")
FILES = ("results.jsonl", "seen.jsonl", "margins.jsonl", "scorer.lock", "summaries/*/events*")


@pytest.mark.parametrize("name", slow_after(3, [*FILES[:2], *FOLDERS, "wandb", *FILES[2:], "best.pth"]))
def test_a_link_inside_the_output_folder_is_refused_by_name(run, home, name):
    path = next(run.glob(f"eval/{name}"), run / "eval" / name)
    replace(path).symlink_to(home / "notes.txt" if name in (*FILES, "best.pth") else home)
    status, output = play(run)
    assert status == 2
    assert f"{path} is a link" in output


@pytest.mark.parametrize("name", slow_after(1, FILES))
def test_a_hard_link_to_a_file_that_is_changed_in_place_is_refused(run, home, name):
    path = next(run.glob(f"eval/{name}"), run / "eval" / name)
    os.link(home / "notes.txt", replace(path))
    status, output = play(run)
    assert status == 2
    assert f"{path} is a hard link" in output


@pytest.mark.timeout(30)
@pytest.mark.parametrize(
    "name", slow_after(1, ["results.jsonl", "seen.jsonl", "best.json", "run_config.yaml", "task.yaml"])
)
def test_a_fifo_is_refused_and_not_waited_for(run, name):
    os.mkfifo(replace(run / "eval" / name))
    status, output = play(run)
    assert status == 2
    assert name in output


@pytest.mark.parametrize("command", ["margins", "diagnose", "check max.fall_rate=1", "export", "report"])
def test_every_command_that_writes_refuses_a_link(run, home, command):
    replace(run / "eval" / "kept").symlink_to(home)
    name, *more = command.split()
    status, output = run_cli(name, run, *more, *QUICK)
    assert status == 2
    assert "kept is a link" in output


def test_a_worker_is_refused_before_training_begins(run, home):
    replace(run / "eval" / "snapshots").symlink_to(home)
    with pytest.raises(isaac_eval.UsageError, match="snapshots is a link"):
        isaac_eval.start_worker(run).stop(finish=False)


def test_a_link_in_the_place_of_a_draft_is_not_written_through(run, home):
    (run / "eval" / f".unfinished-{os.getpid()}-status.json").symlink_to(home / "notes.txt")
    assert play(run)[0] == 0


def test_stored_names_that_lead_out_of_the_folder_are_never_followed(run, home):
    best = json.loads((run / "eval" / "best.json").read_text())
    escape = "../../../../home/thesis"
    for name in ("results.jsonl", "best.json"):
        path = run / "eval" / name
        path.write_text(path.read_text().replace(best["weights"], escape))
    (run / "eval" / "best.pth").unlink()
    status, output = run_cli("export", run, *QUICK)
    assert status == 2
    assert "leads out of" in output
    play(run)


def test_a_link_that_the_user_made_as_the_output_folder_works_and_leaves_their_files_alone(run, tmp_path):
    scratch = tmp_path / "scratch"
    scratch.mkdir()
    (scratch / "latest").symlink_to(run)
    replace(run / "eval").symlink_to(scratch)
    assert play(run)[0] == 0
    save_constant(run, 3)
    assert play(run)[0] == 0
    assert len(scores(run)) == 3
    assert (scratch / "latest").is_symlink()


def test_a_linked_output_folder_is_ours_from_the_first_file_that_we_wrote_there(run, tmp_path):
    (tmp_path / "scratch" / "wandb").mkdir(parents=True)
    write_json(tmp_path / "scratch" / "device.json", {"device": "cpu"})
    replace(run / "eval").symlink_to(tmp_path / "scratch")
    status, output = play(run)
    assert status == 0, output


def test_an_output_folder_that_was_moved_behind_a_link_works(run, tmp_path):
    (run / "eval").symlink_to((run / "eval").rename(tmp_path / "scratch"))
    status, output = play(run)
    assert status == 0, output
    assert len(scores(run)) == 2


def test_an_output_folder_that_links_to_someones_files_is_refused(run, home):
    replace(run / "eval").symlink_to(home)
    status, output = play(run)
    assert status == 2
    assert "is not isaac-eval's" in output


def test_an_output_folder_that_links_to_another_runs_changes_nothing_there(run, scored):
    before = contents(scored)
    replace(run / "eval").symlink_to(scored / "eval")
    status, output = play(run)
    assert status == 2
    assert "another run" in output
    assert contents(scored) == before


def test_no_best_pth_is_put_where_python_would_run_it(run, tmp_path):
    (packages := tmp_path / "site-packages").mkdir()
    replace(run / "eval").symlink_to(packages)
    assert play(run)[0] == 2
    assert not list(packages.iterdir())


@pytest.mark.parametrize("damage", [None, "yesterday", {"return": []}])
def test_a_damaged_record_of_the_trainer_or_of_earlier_bests_does_not_stop_the_scorer(run, damage):
    (kept,) = (run / "eval" / "kept").iterdir()
    write_json(run / "eval" / "trainer.json", {"started": damage})
    write_json(kept / "earlier_bests.json", {"weights": damage})
    status, output = play(run)
    assert status == 0, output
    assert len(scores(run)) == 2

"""Nothing deletes or replaces the best until something has been measured to be better under the same settings."""

import json
import shutil

import pytest

from isaac_eval.formats.checkpoint import CheckpointFormat
from isaac_eval.store.files import read_json
from tests import toys
from tests.scoring.following import checked_best, following
from tests.scoring.interrupting import interrupted_at
from tests.support import Program, results, run_cli, scores
from tests.toys import save_constant

QUICK = ("headless=True", "eval.retest_episodes=0", "eval.episodes=4", "eval.num_envs=4")


def trained(folder, *actions):
    run = toys.toy_run(folder)
    for epoch, action in enumerate(actions, 1):
        save_constant(run, epoch, action)
    return run


def play(target, *settings, status=0):
    ended, output = run_cli("play", target, *QUICK, *settings)
    assert ended == status, output
    return output


@pytest.fixture
def run(tmp_path):
    """Scored, and the file of its best has been pruned."""
    run = trained(tmp_path / "run", 0.1, 0.9, 0.2)
    play(run)
    (run / "nn" / "ep_2.pth").unlink()
    return run


def best_bytes(run):
    return (run / "eval" / "best.pth").read_bytes()


@pytest.mark.parametrize(
    "change",
    [["eval.episodes=8"], ["eval.scenarios.late.action_delay=1", "eval.rank_by=worst"], ["eval.rescore=True"]],
)
def test_a_best_whose_file_was_pruned_is_scored_from_its_copy(run, change):
    before, written = best_bytes(run), scores(run, epoch=2)[0]["written"]
    play(run, *change)
    assert (checked_best(run)["checkpoint"], best_bytes(run)) == ("ep_2.pth", before)
    assert [line["written"] for line in scores(run, epoch=2)] == pytest.approx([written] * 2, abs=1e-3)


def test_a_contender_whose_file_was_pruned_can_win_under_other_settings(run):
    (run / "nn" / "ep_1.pth").unlink()
    play(run, "eval.seed=1", "eval.rank_by=-return")
    assert checked_best(run)["checkpoint"] == "ep_1.pth"


def test_one_file_does_not_replace_a_best_whose_score_is_lost(run):
    before = best_bytes(run)
    (run / "eval" / "results.jsonl").unlink()
    play(run / "nn" / "ep_1.pth", "eval.keep=1")
    assert best_bytes(run) == before


def pretty(record):
    return "".join(json.dumps(json.loads(line), indent=2) + "\n" for line in record.splitlines()).encode()


@pytest.mark.parametrize("rewrite", [None, pretty, lambda record: record.replace(b"\n", b"\r")])
def test_a_record_that_cannot_be_read_is_left_whole_and_the_best_is_scored_again(run, rewrite):
    record, before = run / "eval" / "results.jsonl", best_bytes(run)
    content = rewrite(record.read_bytes()) if rewrite else b""
    record.write_bytes(content) if rewrite else record.unlink()
    shutil.rmtree(run / "eval" / "kept")
    output = play(run)
    assert "3 scored (3 new)" in output
    assert output.count("Warning:") == (1 if rewrite else 0), output
    assert record.read_bytes().startswith(content)
    assert (read_json(run / "eval" / "best.json")["checkpoint"], best_bytes(run)) == ("ep_2.pth", before)


def test_a_best_pth_that_cannot_be_loaded_and_has_no_other_copy_is_kept(run):
    (run / "eval" / "best.pth").write_bytes(b"days of training")
    assert "A copy of it stays as" in play(run)
    assert b"days of training" in [path.read_bytes() for path in (run / "eval" / "kept").rglob("*.pth")]


def test_a_second_run_is_refused_the_output_folder_of_the_first(tmp_path):
    first, second = trained(tmp_path / "a", 0.9), trained(tmp_path / "b", 0.1, 0.2)
    out = f"eval.out={tmp_path / 'eval'}"
    play(first, out)
    assert f"holds the results of another run, {first}" in play(second, out, status=2)
    assert run_cli("report", second, out)[0] == 2
    moved = first.rename(tmp_path / "moved")
    assert "holds the results of another training" in play(second, out, status=2)
    assert "(0 new)" in play(moved, out)
    assert len(results(tmp_path)) == 1


@pytest.mark.parametrize("actions", [(0.3,), (0.3, 0.4, 0.5, 0.6)])
def test_a_run_that_was_wiped_and_trained_again_is_not_ranked_with_the_old_one(run, actions):
    before = results(run)
    shutil.rmtree(run / "nn")
    (trained(run.with_name("again"), *actions) / "nn").rename(run / "nn")
    assert "training has begun again" in play(run, status=2)
    assert results(run) == before
    shutil.copyfile(run / "eval" / "best.pth", run / "nn" / "resumed_from.pth")
    assert f"({len(actions)} new)" in play(run)


def test_a_copied_run_and_one_that_went_on_after_a_wipe_are_the_same_training(run, tmp_path):
    assert "(0 new)" in play(shutil.copytree(run, tmp_path / "copy", copy_function=shutil.copyfile))
    for path in (run / "nn").iterdir():
        path.unlink()
    save_constant(run, 4, 0.5)
    assert "4 scored (1 new)" in play(run)


@pytest.mark.parametrize("name", ["best.pth", "best.json"])
def test_a_follower_restores_a_best_that_is_removed(run, name):
    with following(run) as follower:
        follower.drain()
        before = (run / "eval" / name).read_bytes()
        (run / "eval" / name).unlink()
        follower.drain()
        assert (run / "eval" / name).read_bytes() == before


def test_a_follower_ends_a_line_that_an_editor_left_open_and_starts_over_without_its_record(run):
    record = run / "eval" / "results.jsonl"
    with following(run) as follower:
        follower.drain()
        record.write_bytes(record.read_bytes().rstrip())
        save_constant(run, 4)
        follower.drain()
        assert [line["epoch"] for line in scores(run)] == [3, 2, 1, 4]
        record.unlink()
        assert follower.scorer.turn() == "over"


def test_a_rescore_that_is_interrupted_goes_on_and_no_old_score_counts(run, monkeypatch):
    step = toys.Toy.step
    monkeypatch.setattr(toys.Toy, "step", lambda env, actions: step(env, -actions))  # a change that no digest sees
    assert "(0 new)" in play(run)
    with interrupted_at(12):
        play(run, "eval.rescore=True", status=130)
    assert "rescore" not in read_json(run / "eval" / "best.json")["caveat_notes"]["incomplete"].rpartition("/run")[2]
    assert "3 scored (2 new)" in play(run)
    assert checked_best(run)["epoch"] == 1
    assert [line.get("rescored", 0) for line in scores(run)] == [0, 0, 0, 1, 1, 1]


def test_a_checkpoint_that_does_not_fit_into_memory_is_refused_and_the_others_are_scored(tmp_path, monkeypatch):
    def starved(name, content, limits):
        if name == "ep_2.pth":
            raise MemoryError  # a stand-in for a cap on memory; the slow test has a real one
        return parse(name, content, limits)

    from isaac_eval.trainers import rl_games

    run, parse = trained(tmp_path / "run", 0.1, 0.9), rl_games.TRAINER.checkpoints.parse
    checkpoints = CheckpointFormat(**{**vars(rl_games.TRAINER.checkpoints), "parse": starved})
    monkeypatch.setattr(rl_games, "TRAINER", rl_games.TRAINER._replace(checkpoints=checkpoints))
    assert "Rejected ep_2.pth: too large: it does not fit into the memory" in play(run, "eval.settle_seconds=0")
    assert checked_best(run)["epoch"] == 1


_CAPPED = """
import resource, sys, psutil, tests.toys
from isaac_eval.cli.main import main

resource.setrlimit(resource.RLIMIT_AS, (psutil.Process().memory_info().vms + 600 * 2**20,) * 2)
sys.exit(main(sys.argv[1:]))
"""


@pytest.mark.slow
def test_under_a_real_cap_on_memory_the_large_checkpoint_is_refused_and_the_small_one_scored(tmp_path):
    import torch

    run = trained(tmp_path / "run", 0.1)
    torch.save({**toys.constant_state(0.9, 2), "optimizer": torch.zeros(2**27)}, run / "nn" / "large.pth")
    with Program("-c", _CAPPED, "play", run, *QUICK, "eval.settle_seconds=0", cwd=tmp_path) as player:
        assert player.wait() == 0, player.output
        assert "Rejected large.pth: too large" in player.output
    assert checked_best(run)["epoch"] == 1

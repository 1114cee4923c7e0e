"""What the table of scores says, and what it leaves to results.jsonl and the report."""

import pytest

from isaac_eval.outputs.console import ScoreTable
from isaac_eval.terminal import Terminal, short_path
from tests import toys
from tests.support import make_run, run_cli, save_untrained, scores


@pytest.fixture(scope="module")
def scored(tmp_path_factory):
    """The run, and the output of scoring it and of doing so again. Its episodes are too short for a fall."""
    run = make_run(tmp_path_factory.mktemp("run"), "Cartpole", "task.env.episodeLength=5")
    for epoch in (1, 2, 3):
        save_untrained(run, epoch)
    play = ("play", f"dir_to_monitor={run}", "headless=True", "eval.retest_episodes=16", "eval.confirm_episodes=32")
    return run, run_cli(*play)[1], run_cli(*play)[1]


def test_a_healthy_run_has_no_warning(scored):
    run, output, _ = scored
    assert [line["warnings"] for line in scores(run)] == [{}] * 3
    assert "Warning" not in output


def test_a_caution_about_the_best_is_told_once_also_when_nothing_is_new(tmp_path):
    run = toys.toy_run(tmp_path)
    for epoch in (1, 2):
        toys.save_constant(run, epoch, epoch / 10)
    for _ in range(2):
        output = run_cli("play", run, "headless=True", "eval.episodes=1", "eval.retest_episodes=0")[1]
        assert output.count("One episode gives no interval") == 1


def test_rivals_are_counted_and_not_listed(tmp_path):
    run = toys.toy_run(tmp_path, noise=1.0)
    for epoch in range(1, 9):
        toys.save_constant(run, epoch, 0.5 + epoch / 10**4)
    output = run_cli("play", f"dir_to_monitor={run}", "headless=True", "eval.retest_episodes=0")[1]
    assert "  cannot be told from 7 other checkpoints, which may be as good\n" in output


def test_rows_out_of_order_are_explained_once(scored):
    assert scored[1].count("older checkpoints from coarse to fine") == 1


def test_one_file_gets_the_caution_about_its_own_figure(tmp_path):
    path = toys.save_constant(toys.toy_run(tmp_path), 1)
    assert (
        "One episode gives no interval" in run_cli("play", f"checkpoint={path}", "headless=True", "eval.episodes=1")[1]
    )


@pytest.mark.parametrize(("how", "told"), [("overwritten", False), ("deleted", True)])
def test_a_checkpoint_that_the_trainer_overwrote_is_no_news(how, told, capsys):
    ScoreTable(Terminal()).result({"status": "skipped", "checkpoint": "Ant.pth", "reason": f"{how} before its turn"})
    assert ("Ant.pth" in capsys.readouterr().out) == told


@pytest.mark.parametrize("follows", [True, False])
def test_only_a_follower_waits_for_the_next_checkpoint(follows, capsys):
    ScoreTable(Terminal(), follows=follows).status({"state": "waiting", "scored": 3})
    assert ("Waiting for the next checkpoint" in capsys.readouterr().out) == follows


def test_a_path_is_relative_only_within_the_working_folder(tmp_path, monkeypatch):
    (tmp_path / "here").mkdir()
    monkeypatch.chdir(tmp_path / "here")
    assert short_path(tmp_path / "here" / "..run") == "..run"
    assert short_path("../there") == str(tmp_path / "there")


def test_a_checkpoint_that_has_its_score_is_not_counted_twice_in_the_progress(scored, capsys):
    line = scores(scored[0])[0]
    table = ScoreTable(Terminal())
    table.recalled(line)
    table.status({"state": "scoring", "checkpoint": line["checkpoint"], "scored": 1, "backlog": 0, "newest": None})
    assert "1/1 scored" in capsys.readouterr().out

"""A trainer that is one file gets all that rl_games has."""

import json
import re

import pytest

from tests.support import Program, results, run_cli, scores
from tools.spectator import Spectator

TRAINER = "trainer=tests.toy_trainer"
BALANCES, TOPPLES, RESTS = [[0.05], [0.1], [-1.5], [-0.2]], [[0], [0], [1.5], [0.2]], [[0]] * 4
SMALL = ("eval.episodes=8", "eval.retest_episodes=16", "eval.confirm_episodes=8", "eval.settle_seconds=0")


def save(run, iteration, gains):
    draft = run / "policies" / "draft"
    draft.write_text(json.dumps({"iteration": iteration, "gains": gains}))
    return draft.rename(draft.with_name(f"{iteration}.gains"))


@pytest.fixture
def run(tmp_path):
    (tmp_path / "run" / "policies").mkdir(parents=True)
    (tmp_path / "run" / "task.json").write_text(json.dumps({"name": "Cartpole", "env": {"episodeLength": 100}}))
    return tmp_path / "run"


def test_its_checkpoints_are_scored_and_the_best_is_kept_in_its_own_format(run):
    _, best, _ = (save(run, *each) for each in enumerate((RESTS, BALANCES, TOPPLES)))
    save(run, 3, [[1.0]])
    status, output = run_cli("play", f"dir_to_monitor={run}", TRAINER, "headless=True", *SMALL)
    assert status == 0, output
    assert [line["epoch"] for line in scores(run)] == [2, 1, 0]
    assert (run / "eval" / "best.gains").read_bytes() == best.read_bytes()
    assert "best.gains" in output
    assert "wrong network" in results(run, status="rejected")[0]["reason"]


def test_it_gets_a_report(run):
    save(run, 1, BALANCES), save(run, 2, TOPPLES)
    run_cli("play", f"dir_to_monitor={run}", TRAINER, "headless=True", *SMALL)
    status, output = run_cli("report", run, TRAINER)
    assert status == 0, output
    assert "Best, not checked: epoch 1" in (run / "eval" / "report.html").read_text()


@pytest.mark.slow
def test_it_is_followed_and_shown(run, tmp_path):
    words = (f"dir_to_monitor={run}", TRAINER, "evaluation=True", "viewer.port=0", "eval.idle_priority=False")
    with Program("player.py", *words, *SMALL, cwd=tmp_path) as player:
        url = player.wait_for(lambda: re.search(r"http://\S+", player.output))[0]
        with Spectator(url) as spectator:
            for iteration, gains in ((7, TOPPLES), (8, BALANCES)):
                save(run, iteration, gains)
                player.wait_for(lambda iteration=iteration: scores(run, epoch=iteration))
                player.wait_for(lambda iteration=iteration: spectator.figure("epoch") == str(iteration))
        assert player.interrupt() == 0


def test_an_unknown_trainer_is_refused_by_name(run):
    status, output = run_cli("play", f"dir_to_monitor={run}", "trainer=rlgames")
    assert status == 2
    assert "Did you mean rl_games?" in output

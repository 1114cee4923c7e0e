"""Scoring a folder again in another way loses no best, and crowns no wrong one."""

import shutil

import pytest
import yaml
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from isaac_eval.app.scorer.score import config_check
from isaac_eval.run.resolve import resolve
from isaac_eval.settings import Job
from isaac_eval.store.files import read_json
from tests import toys
from tests.scoring.following import checked_best, following
from tests.support import make_run, run_cli, scores
from tests.toys import as_bytes, constant_state, save_constant

QUICK = ("headless=True", "eval.retest_episodes=0")


@pytest.fixture
def run(tmp_path):
    """The higher the epoch, the higher the return."""
    run = toys.toy_run(tmp_path / "run", noise=0.0)
    for epoch in (1, 2, 3, 4):
        save_constant(run, epoch, epoch / 10)
    return run


def play(target, *settings):
    kind = "checkpoint" if target.is_file() else "dir_to_monitor"
    status, output = run_cli("play", f"{kind}={target}", *QUICK, *settings)
    assert status == 0, output
    return output


def copies(run):
    return sorted((run / "eval" / "kept").rglob("*.pth"))


def test_one_file_under_another_ranking_changes_neither_the_best_nor_its_contenders(run):
    play(run, "eval.rank_by=-return")
    before = copies(run)
    play(save_constant(run, 5, 0.5), "eval.keep=1")
    assert (checked_best(run)["epoch"], copies(run)) == (1, before)


def test_one_file_without_the_scenarios_leaves_their_curves(run):
    play(run, "eval.scenarios.wild.sampled=True")
    play(save_constant(run, 5, 0.5), "fresh=True")
    board = EventAccumulator(str(run / "eval" / "summaries")).Reload()
    assert [len(board.Scalars(tag)) for tag in ("eval/return", "eval_scenarios/wild")] == [5, 4]


def test_the_best_of_an_earlier_ranking_returns_with_it(run):
    play(run, "eval.rank_by=-return")
    (run / "nn" / "ep_1.pth").unlink()
    assert "no longer by -return. The earlier one stays as" in play(run, "eval.keep=1")
    play(run, "eval.keep=1")
    assert checked_best(run)["epoch"] == 4
    play(run, "eval.rank_by=-return")
    assert checked_best(run)["epoch"] == 1


def test_the_worst_of_other_scenarios_is_another_ranking(run):
    worst = ("eval.rank_by=worst", "eval.keep=1")
    wild = (*worst, "eval.scenarios.wild.sampled=True")
    play(run, *wild)
    (run / "nn" / f"ep_{checked_best(run)['epoch']}.pth").unlink()
    earlier = checked_best(run)["weights"]
    save_constant(run, 5, 0.9)
    assert "worst of these scenarios" in play(run, *worst, "eval.scenarios.wild=null")
    assert "From now on" not in play(run, *worst)
    assert earlier in [copy.stem for copy in copies(run)]
    before = checked_best(run)
    play(save_constant(run, 6, 1.0), *wild)
    assert checked_best(run) == before


def test_new_settings_keep_the_earlier_best_though_best_pth_was_its_only_copy(run):
    play(run)
    shutil.rmtree(run / "eval" / "kept")
    (run / "nn" / "ep_4.pth").unlink()
    play(run, "eval.max_steps=2")
    assert checked_best(run)["epoch"] == 4
    play(run)
    assert checked_best(run)["epoch"] == 4


def test_copies_that_fail_to_load_for_a_while_are_not_deleted(run):
    play(run)
    shutil.rmtree(run / "nn")
    before = copies(run)
    assert "cannot be loaded" in play(run, "eval.limits.checkpoint_mb=0.001")
    assert (len(before), copies(run)) == (4, before)


def test_a_copied_run_ranks_checkpoints_that_were_not_kept(run):
    play(run, "eval.keep=1")
    (run / "eval" / "seen.jsonl").unlink()  # a copy's change times match none of its lines
    play(run, "eval.rank_by=-return")
    assert checked_best(run)["epoch"] == 1


def test_a_scenario_added_later_can_crown_one_that_was_no_contender(run):
    steady = constant_state(0.25, epoch=0)
    steady["model"]["a2c_network.sigma"] -= 9
    (run / "nn" / "steady.pth").write_bytes(as_bytes(steady))
    for epoch in (1, 2, 3, 4):  # sampling drowns their actions, so they average about 0
        wild = constant_state(0.3 + epoch / 10, epoch)
        wild["model"]["a2c_network.sigma"] += 9
        (run / "nn" / f"ep_{epoch}.pth").write_bytes(as_bytes(wild))
    play(run)
    play(run, "eval.scenarios.wild.sampled=True", "eval.rank_by=worst", "eval.keep=2")
    assert read_json(run / "eval" / "best.json")["checkpoint"] == "steady.pth"


def test_a_backlog_of_higher_first_scores_neither_displaces_nor_deletes_a_retested_best(tmp_path):
    run = toys.toy_run(tmp_path / "run", noise=1.0)
    for epoch, action in enumerate((0.5, 0.501), 1):
        save_constant(run, epoch, action)
    with following(run, num_envs=16, episodes=16, retest_episodes=512, confirm_episodes=16, keep=4) as follower:
        follower.drain()
        best, content = checked_best(run), (run / "eval" / "best.pth").read_bytes()
        for path in (run / "nn").iterdir():
            path.unlink()
        # All first scores meet the same noise, so equals cannot differ by luck. These are ahead by as much as luck is.
        shift = (best["selection"]["mean"] - scores(run)[0]["return"]["mean"]) / 5
        for epoch in range(3, 15):
            save_constant(run, epoch, 0.55 + shift + epoch / 1000)
        follower.notice()
        follower.until(lambda: len(scores(run)) == 14)
    assert min(score["return"]["mean"] for score in scores(run)[2:]) > best["selection"]["mean"]
    assert (run / "eval" / "best.pth").read_bytes() == content
    assert best["weights"] in [copy.stem for copy in copies(run)]


def test_a_best_pth_of_the_users_own_is_never_overwritten(run, tmp_path):
    (tmp_path / "best.pth").write_bytes(b"mine")
    status, output = run_cli("play", f"dir_to_monitor={run}", f"eval.out={tmp_path}", *QUICK)
    assert status == 2, output
    assert "would be overwritten" in output
    assert (tmp_path / "best.pth").read_bytes() == b"mine"


def test_a_config_that_changes_while_the_simulator_starts_is_noticed(run):
    resolved = resolve(Job(str(run), follow=True))
    assert config_check(resolved)()
    (run / "toy.yaml").write_text((run / "toy.yaml").read_text().replace("elu", "tanh"))
    assert not config_check(resolved)()


def test_a_runs_own_config_replaces_the_one_that_stood_in_for_it(tmp_path):
    stand_in = yaml.safe_load((make_run(tmp_path / "other") / "config.yaml").read_text())
    is_current = config_check(resolve(Job(str(tmp_path / "run"), follow=True, fallback_config=stand_in)))
    assert is_current()
    make_run(tmp_path / "run", "Cartpole", "train.params.network.mlp.activation=tanh")
    assert not is_current()

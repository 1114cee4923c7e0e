"""Stored scores are ranked with new ones only while the task still gives them."""

import json
import logging
import shutil

import numpy as np
import pytest
from rl_games.torch_runner import Runner

import isaac_eval
from isaac_eval.trees import merge
from tests import toys
from tests.robots.runs import QUICK, isaaclab_env, write_run
from tests.support import REPO, answer_of, results, scores

RELEASED_GO2 = REPO.parent / "shared" / "released" / "v1_go2"


@pytest.fixture(autouse=True)
def _restore_logging():
    yield
    logging.getLogger("isaac_eval").handlers.clear()
    logging.getLogger("isaac_eval").propagate = True


def follow_with_the_drop_in(run, monkeypatch, bonus):
    """The toy pays a bonus at each step, which no setting tells of."""
    step, checkpoints = toys.Toy.step, len(list((run / "nn").iterdir()))

    def paying(env, actions):
        observation, reward, *rest = step(env, actions)
        return observation, reward + bonus, *rest

    player = {"evaluation": True, "dir_to_monitor": str(run / "nn"), "games_num": 64 * checkpoints}
    with monkeypatch.context() as patch:
        patch.setattr(toys.Toy, "step", paying)
        runner = isaac_eval.use_player(Runner())
        runner.load({"params": merge(toys.PPO, {"config": {"player": player}})})
        runner.run({"train": False, "play": True})
    return json.loads((run / "eval" / "best.json").read_text())["epoch"]


@pytest.mark.parametrize(("is_deterministic", "bonus"), [(True, 0), (True, 0.02), (False, 0), (False, 0.5)])
def test_the_drop_in_begins_a_new_set_only_if_the_bests_score_does_not_repeat(
    tmp_path, monkeypatch, is_deterministic, bonus
):
    if not is_deterministic:
        random = np.random.default_rng(0)
        monkeypatch.setattr(toys.Toy, "seed", lambda env, seed: setattr(env, "random", random))
    run = toys.toy_run(tmp_path / "run")
    toys.save_constant(run, 1, 0.5)
    follow_with_the_drop_in(run, monkeypatch, 0)
    toys.save_constant(run, 2, 0.49 if is_deterministic else 0.25)
    assert follow_with_the_drop_in(run, monkeypatch, bonus) == 1
    assert [line["epoch"] for line in scores(run)] == ([1, 1, 2] if bonus else [1, 2])


@pytest.mark.parametrize("collapses", [False, True])
def test_an_older_score_of_a_rebuilt_task_stands_unless_its_best_now_falls(tmp_path, collapses):
    run, robot = write_run(tmp_path, isaaclab_env(1.0))
    words = ("play", run, robot, *QUICK, *(["eval.task.observations.projected_gravity.scale=-1"] if collapses else []))
    answer_of(*words)
    (line,), best = results(run), json.loads((run / "eval" / "best.json").read_text())
    for record, name in ((line, "results.jsonl"), (best, "best.json")):
        record.pop("task_spec", None)
        record["metrics"].pop("idle_tracking", None)
        record["metrics"].update(fall_rate=0.0, timeout_rate=1.0)
        record["return"]["mean"] *= 1.001  # as from another machine
        (run / "eval" / name).write_text(json.dumps(record) + "\n")
    for _ in range(2):
        best = answer_of(*words)[0]["best"]
        assert len(scores(run)) == (2 if collapses else 1)
        assert (best["metrics"]["fall_rate"] > 0.5) == collapses


@pytest.mark.slow
@pytest.mark.skipif(not RELEASED_GO2.is_dir(), reason="the released folders are not beside the checkout")
def test_a_healthy_released_folder_keeps_its_scores(tmp_path):
    run = shutil.copytree(RELEASED_GO2, tmp_path / "go2", copy_function=shutil.copyfile)
    before = results(run)
    settings = ("eval.episodes=16", "eval.num_envs=16", "eval.task.stiffness=27", "eval.task.episode_seconds=6")
    best = answer_of("play", run, f"robot={run / 'robot' / 'go2.urdf'}", "headless=True", *settings)[0]["best"]
    assert results(run) == before
    assert (best["settings_id"], best["caveats"]) == ("0000ed71d1b2", [])
    assert best["length"]["ci95"][1] == 300

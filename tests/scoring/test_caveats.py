"""best.json, and whoever reads it, says when the pick cannot be trusted."""

import errno
import json
import os
import shlex
import shutil
import subprocess

import pytest
import torch
import yaml
from tensorboard.compat.proto.event_pb2 import Event
from tensorboard.compat.proto.summary_pb2 import Summary
from tensorboard.summary.writer.record_writer import RecordWriter

from isaac_eval.results import caveats
from isaac_eval.results.kept import Kept
from isaac_eval.results.reader import RunResults
from isaac_eval.settings import NOMINAL, Job
from isaac_eval.store.best_record import as_stored
from isaac_eval.store.files import read_json
from isaac_eval.store.score_point import ScorePoint
from isaac_eval.trainers.registry import run_folder
from tests import toys
from tests.scoring.following import following
from tests.scoring.interrupting import interrupted_at
from tests.support import REPO, SHARED_RUNS, Program, needs_shared_runs, run_cli, scores
from tests.toys import constant_state, save_constant

SMALL = ("headless=True", "eval.episodes=8", "eval.num_envs=8", "eval.retest_episodes=16", "eval.confirm_episodes=8")


@pytest.fixture
def run(tmp_path):
    """The oldest is the best, and is scored last."""
    run = toys.toy_run(tmp_path / "run", length=5)
    for epoch, action in ((1, 0.9), (2, 0.2), (3, 0.1)):
        save_constant(run, epoch, action)
    return run


def play(target, *settings, status=0):
    ended, output = run_cli("play", target, *SMALL, *settings)
    assert ended == status, output
    return output


def stored(run):
    return read_json(run / "eval" / "best.json")


def read(run):
    return RunResults.read(run_folder(Job(str(run))).out).best


def finish(run):
    """Run the command that the caveat gives."""
    words = shlex.split(read(run)["caveat_notes"]["incomplete"].partition("finish with: ")[2])
    status, output = run_cli(*words[words.index("play") :])
    assert status == 0, output


def as_the_release_left_it(run):
    best = {key: value for key, value in stored(run).items() if not key.startswith(("file", "caveat", "scored_with"))}
    (run / "eval" / "best.json").write_text(json.dumps(best))
    (run / "eval" / "run.json").unlink()


@pytest.mark.parametrize("by_the_release", [False, True])
def test_after_ctrl_c_the_best_is_incomplete_until_its_command_has_been_run(run, by_the_release):
    settings = ("eval.seed=7", "eval.task.env_config.length=4", "eval.scenarios.late.action_delay=1")
    with interrupted_at(12):
        play(run, *settings, status=130)
    assert (stored(run)["epoch"], stored(run)["caveats"]) == (3, ["incomplete"])
    if by_the_release:
        as_the_release_left_it(run)
    finish(run.rename(run.with_name("it's moved")))
    run = run.with_name("it's moved")
    assert (stored(run)["epoch"], stored(run)["file"], stored(run)["caveats"]) == (1, "best.pth", [])
    assert as_stored(read(run)) == stored(run)
    assert len(scores(run)) == 6
    assert len({line["settings_id"] for line in scores(run)}) == 1


def test_whenever_episodes_are_played_best_json_already_says_that_work_is_owed(run, monkeypatch):
    """So it is true after a kill, which leaves no time to write anything."""
    step, said = toys.Toy.step, set()
    monkeypatch.setattr(toys.Toy, "step", lambda *given: said.add(str(stored(run).get("caveats"))) or step(*given))
    with following(run, retest_episodes=16, confirm_episodes=4) as follower:
        follower.drain()
        assert stored(run)["caveats"] == []
        save_constant(run, 4, 0.95)
        follower.drain()
    assert said == {"None", "['incomplete']"}
    assert (stored(run)["epoch"], stored(run)["caveats"]) == (4, [])


@pytest.mark.slow
def test_after_a_real_kill_the_command_finishes_the_work_from_another_folder(tmp_path):
    run = toys.toy_run(tmp_path / "run", switches=str(tmp_path))
    save_constant(run, 1, 0.1)
    follow = ("evaluation=True", "eval.idle_priority=False", "imports=[tests.toys]")
    with Program("player.py", run, *SMALL, *follow, cwd=REPO) as player:
        player.wait_for(lambda: stored(run).get("caveats") == [])
        (tmp_path / "hold").touch()
        save_constant(run, 2, 0.9)
        player.wait_for((tmp_path / "held").exists)
    (tmp_path / "hold").unlink()
    assert stored(run)["caveats"] == ["incomplete"]
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(tmp_path)
        patch.setenv("PYTHONPATH", str(REPO))
        command = read(run)["caveat_notes"]["incomplete"].partition("finish with: ")[2]
        refused = subprocess.run(command, shell=True, capture_output=True, text=True)
        assert "name it in imports=" in refused.stderr  # a run folder never names code that then runs
        subprocess.run(f"{command} 'imports=[tests.toys]'", shell=True, check=True)
    assert (stored(run)["epoch"], stored(run)["caveats"]) == (2, [])


def test_checkpoints_that_came_after_the_scorer_make_the_best_incomplete_and_nothing_else_does(run, tmp_path):
    shutil.copyfile(run / "nn" / "ep_1.pth", run / "nn" / "same_weights.pth")
    (run / "nn" / "broken.pth").write_bytes(b"broken")
    (run / "nn" / "folder.pth").mkdir()
    play(run, "eval.settle_seconds=0")
    copy = shutil.copytree(run, tmp_path / "copy", copy_function=shutil.copyfile)
    assert read(run)["caveats"] == read(copy)["caveats"] == []
    save_constant(copy, 4)
    os.utime(save_constant(run, 4, name="ep_3.pth"), (2e9, 2e9))
    assert read(run)["caveats"] == read(copy)["caveats"] == ["incomplete"]


def test_one_file_of_many_is_an_incomplete_best_and_one_file_again_spoils_no_complete_one(run):
    play(run / "nn" / "ep_3.pth", "eval.retest_episodes=0")
    assert stored(run)["caveats"] == ["incomplete"]
    finish(run)
    play(run / "nn" / "ep_2.pth")
    assert (stored(run)["epoch"], stored(run)["caveats"]) == (1, [])


def test_a_leader_whose_copy_finds_no_room_is_a_caveat_and_a_failure(run, monkeypatch):
    def refuse(*_):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    play(run)
    before = (run / "eval" / "best.pth").read_bytes()
    save_constant(run, 4, 1.0)
    with monkeypatch.context() as patch:
        patch.setattr(Kept, "add", refuse)  # a stand-in for a disk with room for lines, and none for a checkpoint
        for _ in range(2):
            play(run, status=1)
            assert (stored(run)["epoch"], stored(run)["caveats"]) == (1, ["incomplete"])
            assert read(run)["caveat_notes"]["incomplete"].startswith("Epoch 4 is ahead, but its copy could not be")
    assert (run / "eval" / "best.pth").read_bytes() == before
    finish(run)
    assert (stored(run)["epoch"], stored(run)["caveats"]) == (4, [])


def test_a_scenario_that_the_best_collapses_under_is_named_and_a_shorter_episode_is_not(run):
    wild = constant_state(0.95, 4)
    wild["model"]["a2c_network.sigma"] += 9  # sampling drowns its action
    torch.save(wild, run / "nn" / "wild.pth")
    harmless = ("eval.scenarios.short.task.env_config.length=1", "eval.scenarios.late.action_delay=1")
    play(run, "eval.episodes=32", *harmless)
    assert stored(run)["caveats"] == []
    play(run, "eval.episodes=32", *harmless, "eval.scenarios.wild.sampled=True")
    note = stored(run)["caveat_notes"]["stress"]
    assert note.startswith("The best collapses under wild (")
    assert "short" not in note
    as_the_release_left_it(run)
    assert read(run)["caveat_notes"] == {"stress": note}


def point(mean, half=10.0, falls=0.0, episodes=64):
    return ScorePoint(1, 1, "a.pth", "a", 0.0, "cpu", mean, mean - half, mean + half, episodes, 100.0, falls)


@pytest.mark.parametrize(
    ("nominal", "stressed", "lowest", "verdict"),
    [
        (point(1000), point(450), 0, "fails"),
        (point(1000), point(550), 0, "holds"),
        (point(1000, 300), point(450, 300), 0, "holds"),
        (point(1000), point(700, falls=0.6), 0, "fails"),
        (point(1000, 0, episodes=1), point(10, 0, episodes=1), 0, "holds"),
        (point(-150), point(-300), -1200, "holds"),
        (point(-150), point(-900), -1200, "fails"),
    ],
)
def test_failing_a_scenario_is_losing_half_beyond_luck(nominal, stressed, lowest, verdict):
    note = caveats.stress({NOMINAL: nominal, "icy": stressed}, {NOMINAL: {}, "icy": {"friction": 0.1}}, lowest)
    assert ("fails" if note else "holds") == verdict


@pytest.mark.parametrize(
    ("logged", "scored", "verdict"),
    [(7279, 158, "fails"), (494, 232, "fails"), (4457, 4040, "works"), (494, 481, "works")],
)
def test_the_shared_physx_runs_fall_on_either_side_of_the_line_for_transfer(logged, scored, verdict):
    note = caveats.transfer([point(scored, 60)], [logged], {"max_steps": None, "task_overrides": {}}, "Isaac Gym")
    assert ("fails" if note else "works") == verdict


def log_in_the_curve(run, path, reward):
    (run / "summaries").mkdir()
    with (run / "summaries" / "events.out.tfevents.1").open("wb") as file:
        for step, value in ((0, 1.0), (100, 1.0), (300, reward)):
            summary = Summary(value=[Summary.Value(tag="rewards/step", simple_value=value)])
            RecordWriter(file).write(Event(step=step, summary=summary).SerializeToString())


def log_in_the_name(run, path, reward):
    path.rename(path.with_name(f"last_toy_ep_3_rew__{reward}_.pth"))


def log_in_the_file(run, path, reward):
    torch.save({**torch.load(path), "last_mean_rewards": reward}, path)


@pytest.mark.parametrize("log", [log_in_the_curve, log_in_the_name, log_in_the_file])
def test_a_policy_that_training_saw_do_far_better_does_not_transfer_though_it_is_not_the_best(run, log):
    """The run claims to be Isaac Gym's, and the toy env stands in for that."""
    (run / "config.yaml").write_text(yaml.safe_dump({"task": {"name": "Toy"}, "train": {"params": toys.PPO}}))
    log(run, run / "nn" / "ep_3.pth", 12.5)
    play(run, "simulator=rl_games")
    assert (stored(run)["epoch"], stored(run)["caveats"]) == (1, ["transfer"])
    assert "stand-in for Isaac Gym" in stored(run)["caveat_notes"]["transfer"]
    assert "training logged 12.5" in stored(run)["caveat_notes"]["transfer"]
    as_the_release_left_it(run)
    assert read(run)["caveats"] == ["transfer"]


def test_one_file_that_does_not_transfer_says_so_on_the_console(run):
    (run / "config.yaml").write_text(yaml.safe_dump({"task": {"name": "Toy"}, "train": {"params": toys.PPO}}))
    log_in_the_file(run, run / "nn" / "ep_3.pth", 12.5)
    assert "Caveat (transfer): The policy does not work" in play(run / "nn" / "ep_3.pth", "simulator=rl_games")


def test_a_run_in_its_own_simulator_or_with_episodes_cut_short_is_not_said_to_fail_the_transfer(run):
    log_in_the_name(run, run / "nn" / "ep_3.pth", 12.5)
    play(run)
    assert stored(run)["caveats"] == []
    (run / "config.yaml").write_text(yaml.safe_dump({"task": {"name": "Toy"}, "train": {"params": toys.PPO}}))
    play(run, "simulator=rl_games", "eval.max_steps=2")
    assert stored(run)["caveats"] == []


@pytest.mark.slow
@needs_shared_runs
@pytest.mark.parametrize(
    ("name", "broken", "expected"),
    [
        ("isaacgym_ant", [], []),
        ("isaacgym_ant", ["eval.task.env.powerScale=0.1"], ["transfer"]),
        ("omniisaacgym_cartpole", [], []),
        ("omniisaacgym_cartpole", ["eval.task.env.maxEffort=1"], ["not_working", "transfer"]),
    ],
)
def test_a_physx_policy_gets_the_caveat_only_in_a_task_that_was_broken(name, broken, expected, tmp_path):
    play(SHARED_RUNS / name, f"eval.out={tmp_path / 'eval'}", "eval.retest_episodes=0", *broken)
    assert stored(tmp_path)["caveats"] == expected

"""Our player beside Isaac Lab's own trainer."""

import json
import shutil

import pytest

from tests.support import SHARED_RUNS, Program, needs_shared_runs, run_program, scores, wait_until

pytestmark = pytest.mark.slow

TASK = "Isaac-Cartpole-Direct"
QUICK = ("headless=True", "eval.retest_episodes=0", "eval.idle_priority=False")
COMPILING = 1800  # seconds that a first start may take on a busy machine


def assert_a_plain_loop_agrees(run, lines, seconds, folder):
    own_files = {"TORCH_FORCE_NO_WEIGHTS_ONLY_LOAD": "1"}
    names = [line["checkpoint"] for line in lines]
    run_program("tests/isaaclab/plain_loop.py", run, 64, seconds, *names, cwd=folder, env=own_files)
    expected = json.loads((folder / "means.json").read_text())
    ours = {line["checkpoint"]: line["return"]["mean"] for line in lines}
    print(*(f"{name}: {ours[name]:.6f}, and in a plain loop {expected[name]:.6f}" for name in names), sep="\n")
    assert ours == pytest.approx(expected, abs=1e-3)


def test_the_player_follows_the_trainer_and_a_plain_loop_agrees(tmp_path):
    run = tmp_path / "logs" / "rl_games" / "cartpole_direct" / "followed"
    agent = {"device": "cpu", "device_name": "cpu", "torch_compile": False, "minibatch_size": 1024, "save_frequency": 3}
    training = (
        *("train", "--rl_library", "rl_games", "--task", TASK, "--num_envs", 64, "--max_iterations", 6),
        *("--device", "cpu", "--run_timestamp", run.name, "env.episode_length_s=1.5", "agent.params.torch_threads=1"),
        *(f"agent.params.config.{key}={value}" for key, value in agent.items()),
    )
    with Program("player.py", "evaluation=True", f"dir_to_monitor={run}", *QUICK, cwd=tmp_path) as player:
        player.wait_for("Waiting for a run")
        with Program("-m", "isaaclab", *training, cwd=tmp_path) as trainer:
            wait_until(lambda: trainer.process.poll() is not None, lambda: trainer.output, COMPILING)
            assert trainer.wait() == 0, trainer.output
        wait_until(lambda: scores(run, epoch=3) or player.process.poll() is not None, lambda: player.output, COMPILING)
        player.wait_for(lambda: scores(run, epoch=3) and scores(run, epoch=6))
        assert player.interrupt() == 0, player.output
    lines = scores(run)
    assert max(line["length"]["mean"] for line in lines) <= 90, "the run's override of the episode length was lost"
    assert_a_plain_loop_agrees(run, lines, 1.5, tmp_path)


@needs_shared_runs
def test_a_run_from_another_machine_that_names_no_task_is_scored(tmp_path):
    run = shutil.copytree(SHARED_RUNS / "isaaclab_cartpole", tmp_path / "run")
    (run / "run.json").unlink()  # as before Isaac Lab 3.0
    assert "task=Isaac-" in run_program("player.py", f"dir_to_monitor={run}", *QUICK, cwd=tmp_path, status=2)
    print(run_program("player.py", f"dir_to_monitor={run}", f"task={TASK}", *QUICK, cwd=tmp_path))
    means = [line["return"]["mean"] for epoch in (10, 20, 30) for line in scores(run, epoch=epoch)]
    assert len(means) == 3
    assert means == sorted(means), "its training reward rose from each to the next"

"""isaac-eval beside mjlab's own scripts. tools/test_mjlab.sh runs these, in an environment that has the real mjlab."""

import json
import shutil

import pytest

from tests.mjlab.shared import COMPILING, training
from tests.support import SHARED_RUNS, Program, needs_shared_runs, run_program, scores, wait_until

pytestmark = pytest.mark.slow

ENVS, SECONDS = 8, 0.5
QUICK = ("headless=True", f"eval.episodes={ENVS}", "eval.retest_episodes=0", "eval.idle_priority=False")

# Its play script with the viewer replaced, since that would open a window or a port, and never return.
PLAY = """
import mjlab.scripts.play as script

class Viewer:
    def __init__(self, env, policy, **options):
        self.run = lambda: print("acted", env.step(policy(env.get_observations()))[1].shape)

script.NativeMujocoViewer = Viewer
script.main()
"""


@pytest.mark.parametrize("task", ["Mjlab-Cartpole-Swingup", "Mjlab-Velocity-Flat-Unitree-Go1"])
def test_a_followed_run_gets_the_scores_of_a_plain_loop_and_its_play_script_loads_the_best(task, tmp_path):
    with training(task, {"env.scene.num-envs": ENVS, "env.episode-length-s": SECONDS}, tmp_path) as (trainer, run):
        with Program("-m", "isaac_eval", "play", run, "evaluation=True", *QUICK, cwd=tmp_path) as player:
            is_done = lambda: len(scores(run)) == 3 or player.process.poll() is not None  # noqa: E731
            wait_until(is_done, lambda: player.output + trainer.output, COMPILING)
            player.wait_for(lambda: (run / "eval" / "best.pt").is_file())
            assert player.interrupt() == 0, player.output
        assert trainer.wait() == 0, trainer.output
    print(player.output)
    ours = {line["checkpoint"]: line["return"]["mean"] for line in scores(run)}
    assert sorted(ours) == ["model_0.pt", "model_2.pt", "model_4.pt"]
    assert not any("unrepeatable" in line["warnings"] for line in scores(run))

    run_program("tests/mjlab/plain_loop.py", task, run, ENVS, SECONDS, *ours, cwd=tmp_path)
    expected = json.loads((tmp_path / "means.json").read_text())
    print(*(f"{name}: {ours[name]:.6f}, and in a plain loop {expected[name]:.6f}" for name in ours), sep="\n")
    assert ours == pytest.approx(expected, abs=1e-4)

    best = ("--checkpoint-file", run / "eval" / "best.pt", "--viewer", "native", "--device", "cpu")
    assert "acted" in run_program("-c", PLAY, task, *best, cwd=tmp_path)


@needs_shared_runs
def test_a_run_of_a_task_that_is_not_installed_is_refused_with_what_differs(tmp_path):
    run = shutil.copytree(SHARED_RUNS / "mjlab_g1", tmp_path / "run")
    output = run_program("-m", "isaac_eval", "play", run, *QUICK, cwd=tmp_path, status=2)
    assert "fits no task of mjlab" in output
    assert "imports=[your_package]" in output

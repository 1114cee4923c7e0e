"""A rebuilt task on MuJoCo Warp on a CUDA device."""

import functools

import pytest
import torch

from isaac_eval.envs.mujoco import rebuilt
from tests.envs.contract import play
from tests.gpu.device import DEVICE, REHEARSAL
from tests.physics.robot_checks import (
    check_contacts_with_stairs_match_the_cpu,
    check_margins_with_self_collisions_match_the_cpu,
)
from tests.robots.env_contract import STATEFUL, RebuiltContract, short_env
from tests.robots.runs import isaaclab_env, write_run
from tests.support import run_cli, scores

pytestmark = pytest.mark.gpu
CLOSE = {"atol": 5e-3, "rtol": 5e-3}  # sums on a GPU are not deterministic


@pytest.mark.parametrize("terrain", ["flat", "stairs"])
def test_a_policy_scores_as_on_the_cpu(terrain, tmp_path, monkeypatch):
    """From the same starts. Episodes drift apart, so the figures only have to be near."""
    count = 8 if REHEARSAL else 128
    sizes = (f"eval.episodes={count}", f"eval.num_envs={count}", "eval.retest_episodes=0", "eval.batch=1")

    def score(folder, device):
        run, robot = write_run(folder, isaaclab_env(2.0))
        ground = (f"eval.task.terrain={terrain}", *(["eval.task.terrain_height=0.02"] if terrain == "stairs" else []))
        status, output = run_cli("play", run, robot, "headless=True", f"eval.device={device}", *sizes, *ground)
        assert status == 0, output
        assert "eager" not in output
        return scores(run)[0]

    on_cpu = score(tmp_path / "cpu", "cpu")
    monkeypatch.setattr(rebuilt, "make_env", functools.partial(rebuilt.make_env, warp=True))
    on_warp = score(tmp_path / "warp", DEVICE)
    assert on_warp["return"]["mean"] == pytest.approx(on_cpu["return"]["mean"], rel=0.05)
    assert on_warp["metrics"]["fall_rate"] == pytest.approx(on_cpu["metrics"]["fall_rate"], abs=0.15)


def test_tumbling_robots_touch_the_stairs_as_deeply_as_on_the_cpu(tmp_path):
    check_contacts_with_stairs_match_the_cpu(tmp_path, DEVICE)


def test_a_model_with_margins_and_self_collisions_runs_as_on_the_cpu(tmp_path):
    check_margins_with_self_collisions_match_the_cpu(tmp_path, DEVICE)


@pytest.mark.parametrize("changes", [{}, {**STATEFUL, "terrain": "flat"}], ids=["plain", "self_collisions"])
def test_the_graphs_take_the_same_steps_as_the_cpu(changes):
    env = short_env(changes, 0.16, warp=True, device=DEVICE)
    assert env.physics.stepping.graph is not None
    torch.testing.assert_close(play(env, 12), play(short_env(changes, 0.16), 12), **CLOSE)


class TestQuadrupedOnCuda(RebuiltContract):
    changes, warp, device, tolerance, horizon = STATEFUL, True, DEVICE, CLOSE["atol"], 5

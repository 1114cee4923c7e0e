"""The tests' quadruped on MuJoCo Warp's CPU device. Terrain and self-collisions are slow to compile."""

from pathlib import Path

import pytest
import torch

from tests.physics.robot_checks import (
    STAIRS,
    check_contacts_with_stairs_match_the_cpu,
    check_margins_with_self_collisions_match_the_cpu,
)
from tests.robots.building import quadruped_env

mujoco = pytest.importorskip("mujoco")
pytest.importorskip("mujoco_warp")
pytestmark = pytest.mark.slow


def test_the_start_up_check_does_not_bury_the_robot_in_the_stairs(tmp_path, monkeypatch):
    from isaac_eval.physics.warp_graph import WarpGraph

    heights, capture = [], WarpGraph.capture

    def watched(self, prepare, outputs):
        prepare()
        heights.append(outputs[0][:, 2].clone())
        capture(self, prepare, outputs)

    monkeypatch.setattr(WarpGraph, "capture", watched)
    env = quadruped_env(tmp_path, STAIRS, warp=True)
    assert env.task.qpos[:, 2].min() > 0.8
    assert torch.equal(heights[0], env.task.qpos[:, 2])


def test_a_robot_that_blows_up_is_put_on_the_stairs_not_in_them(tmp_path):
    env = quadruped_env(tmp_path, STAIRS, warp=True)
    env.task.qvel[1] = torch.nan
    env.physics.step()
    assert env.physics.diverged.tolist() == [False, True, False]
    assert env.task.qpos[1, 2] > 0.8


def test_terrain_takes_little_scratch_memory(tmp_path):
    data = quadruped_env(tmp_path, STAIRS, warp=True).physics._data
    assert data.naccdmax / data.nworld == 9  # boxes, of which the quadruped has one more than spheres


def test_a_trunk_that_lies_across_stairs_is_held_as_on_the_cpu(tmp_path):
    """On its back and askew, it is over more triangles than Warp looks at, and touches only the edges of steps."""
    heights = []
    for warp in (False, True):
        env = quadruped_env(tmp_path, STAIRS, num_envs=8, warp=warp)
        qpos = env.task.qpos
        qpos[:, 0], qpos[:, 1] = 0.0, torch.linspace(-2.5, -2.2, 8)
        qpos[:, 2] = env.task.ground_height(qpos[:, None, :2] + torch.tensor([0.0, 0.15]))[:, 0] + 0.06
        qpos[:, 3:7] = torch.tensor([0.0, 0.9239, 0.3827, 0.0])
        env.task.qvel.zero_()
        for _ in range(12):
            env.physics.step()
        heights.append(qpos[:, 2].clone())
    torch.testing.assert_close(*heights, atol=0.01, rtol=0)


def test_it_stands_on_stairs_as_on_the_cpu(tmp_path):
    ends = []
    for warp in (False, True):
        env = quadruped_env(tmp_path, STAIRS, warp=warp)
        for _ in range(25):
            env.step(torch.zeros(3, 12))
        ends.append(env.task.qpos.clone())
    torch.testing.assert_close(*ends, atol=0.03, rtol=0)


def test_tumbling_robots_touch_the_stairs_as_deeply_as_on_the_cpu(tmp_path):
    check_contacts_with_stairs_match_the_cpu(tmp_path, "cpu")


def test_a_model_with_margins_and_self_collisions_runs_as_on_the_cpu(tmp_path):
    check_margins_with_self_collisions_match_the_cpu(tmp_path, "cpu")


def test_the_repaired_terrain_kernel_compiles_for_a_gpu(tmp_path):
    import warp as wp
    from mujoco_warp._src.collision_convex import ccd_hfield_kernel_builder

    from isaac_eval.physics.warp_collisions import collisions_repaired

    wp.init()
    kinds = int(mujoco.mjtGeom.mjGEOM_HFIELD), int(mujoco.mjtGeom.mjGEOM_BOX)
    with collisions_repaired(35):
        kernel = ccd_hfield_kernel_builder(*kinds, 35, 35, 0, 0)
        (code,) = wp.compile_aot_module(kernel.module, arch=89, module_dir=tmp_path, use_ptx=True)
    assert ".target sm_89" in Path(code).read_text()
    assert "_touch_prism" in next(tmp_path.glob("*.cu")).read_text()

"""The tests' quadruped on MuJoCo Warp's CPU device. Terrain and self-collisions are slow to compile."""

import pytest
import torch

from tests.envs.contract import play
from tests.robots import quadruped
from tests.robots.building import env_of, quadruped_env, read_saved

mujoco = pytest.importorskip("mujoco")
pytest.importorskip("mujoco_warp")
pytestmark = pytest.mark.slow

STAIRS = {"terrain": "stairs"}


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
    flat_on_its_back, heights = {**STAIRS, "terminations": None}, []
    for warp in (False, True):
        env = quadruped_env(tmp_path, flat_on_its_back, num_envs=8, warp=warp)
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


def with_margins(folder):
    """The quadruped as an MJCF whose shapes have a margin of 1 mm, as Menagerie's Go2 has."""
    spec = mujoco.MjSpec.from_string(
        quadruped.urdf().replace("<link", '<mujoco><compiler fusestatic="false"/></mujoco><link', 1)
    )
    spec.body("base").add_freejoint()
    for geom in spec.geoms:
        geom.margin = 0.001
    path = folder / "quadruped.xml"
    path.write_text(spec.to_xml())
    return path


def test_a_model_with_margins_and_self_collisions_runs_as_on_the_cpu(tmp_path):
    contract = read_saved(tmp_path, changes={"self_collisions": True}, robot=with_margins(tmp_path)).contract
    on_cpu, on_warp = env_of(contract), env_of(contract, warp=True)
    assert on_cpu.task.model.geom_margin.max() == 0.001
    torch.testing.assert_close(play(on_warp, 10), play(on_cpu, 10), atol=5e-3, rtol=5e-3)
    assert "collision margins" in on_warp.spec.assumptions[0]
    assert on_cpu.spec.assumptions == ()

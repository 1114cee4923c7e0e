"""The adapter in this process, on a direct task and a manager-based one."""

import sys
import tempfile
from pathlib import Path

import numpy as np
import pytest
import torch
from isaaclab.utils.io import dump_yaml
from isaaclab_tasks.utils import parse_env_cfg

from isaac_eval.envs.isaaclab import env as isaaclab
from isaac_eval.envs.protocol import Visible
from isaac_eval.envs.request import EnvRequest
from isaac_eval.errors import UsageError
from isaac_eval.formats.yaml_data import read_yaml
from isaac_eval.settings import Limits
from isaac_eval.trees import merge
from tests.envs.contract import EnvContract

pytestmark = pytest.mark.slow

CARTPOLE = "Isaac-Cartpole-Direct"


def request(task, changes=None, presets=(), num_envs=3, **fields):
    """With the settings as Isaac Lab's trainer saves them."""
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "env.yaml")
        dump_yaml(str(path), parse_env_cfg(task, overrides=[f"presets={name}" for name in presets]))
        saved = merge(read_yaml(path, Limits()), {"episode_length_s": 0.5, **(changes or {})})
    wrapping = {"wrapper": {"clip_observations": 5.0, "clip_actions": 1.0}}
    return EnvRequest(task, saved, num_envs, origin="isaaclab", trainer_settings=wrapping, **fields)


class TestCartpole(EnvContract):
    abilities = (Visible,)
    steps_to_end = 70
    tolerance = 1e-4  # the solver starts from its last solution

    def make(self):
        return isaaclab.make_env(request(CARTPOLE))

    def test_a_second_simulator_is_refused(self, env):
        with pytest.raises(UsageError, match="one simulator in a process"):
            self.make()

    def test_each_env_is_drawn_about_its_own_origin(self, env):
        observation = env.reset(0)
        scene, poses = env.scene(), env.poses()
        assert {shape.body for shape in scene.shapes} == set(range(len(scene.bodies)))
        rail, cart, pole = poses.unbind(1)
        np.testing.assert_allclose(rail, rail[:1].expand_as(rail), atol=1e-5)
        np.testing.assert_allclose((cart - rail)[:, :3].norm(dim=1), observation[:, 0].abs(), atol=1e-4)
        turned = 2 * (pole[:, 3:] * cart[:, 3:]).sum(dim=1).abs().clamp(max=1).acos()
        np.testing.assert_allclose(turned, observation[:, 1].abs(), atol=2e-3)
        assert rail[0, 3].abs() == pytest.approx(1), "w comes first"


class TestManagerBasedCartpole(EnvContract):
    abilities = (Visible,)
    steps_to_end = 70
    tolerance = 1e-4

    def make(self):
        return isaaclab.make_env(request("Isaac-Cartpole"))


def test_one_env_is_enough():
    env = isaaclab.make_env(request(CARTPOLE, num_envs=1))
    try:
        observation = env.reset(0)
        assert env.step(observation[:, :1]).reward.shape == (1,)
        assert env.poses().shape == (1, 3, 7)
    finally:
        env.close()


def test_a_task_that_draws_its_clocks_on_a_full_reset_plays_whole_episodes(monkeypatch):
    env = isaaclab.make_env(request(CARTPOLE, {"episode_length_s": 0.15}, num_envs=8))
    try:
        kind, limit = type(env._core), env.spec.episode_length
        reset = kind._reset_idx

        def drawing(task, *given):  # as its anymal_c and quadcopter do, whose assets are online only
            reset(task, *given)
            task.episode_length_buf[:] = torch.randint_like(task.episode_length_buf, high=limit)

        monkeypatch.setattr(kind, "_reset_idx", drawing)
        env._env.reset()
        assert env._core.episode_length_buf.any(), "Isaac Lab's own reset no longer goes through _reset_idx"
        env.reset(0)
        assert not env._core.episode_length_buf.any()
        assert not any(env.step(torch.zeros(8, 1)).truncated.any() for _ in range(limit - 2))
    finally:
        env.close()


@pytest.mark.parametrize(
    "changes",
    [
        {"scene": {"cartpole": {"spawn": {"func": "this:s"}}}},
        {"sim": {"physics": {"launcher_type": "this:s"}}},
        {"action_noise_model": {"class_type": "this:s"}},
    ],
)
def test_code_that_the_run_names_is_not_imported(changes):
    with pytest.raises(UsageError, match="does not fit"):
        isaaclab.make_env(request(CARTPOLE, changes))
    assert "this" not in sys.modules


def test_the_preset_that_the_run_chose_is_found_again():
    settings = isaaclab._settings(CARTPOLE, request(CARTPOLE, presets=["newton_kamino"]))
    assert "Kamino" in type(settings.sim.physics.solver_cfg).__name__


@pytest.mark.parametrize("needs", [{"presets": ["isaacsim_physx"]}, {"native_viewer": True}])
def test_what_needs_isaac_sim_says_so(needs):
    with pytest.raises(UsageError, match="needs Isaac Sim"):
        isaaclab.make_env(request(CARTPOLE, **needs))

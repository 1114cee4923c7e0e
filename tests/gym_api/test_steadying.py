"""Torques that a task computes itself, as legged_gym does."""

import numpy as np
import pytest
import torch

from isaac_eval.gym_api.modules import gymapi
from tests.gym_api.building import STANCE, at, gym, load, make_sim, model_of, populate, unwrap, wrap


class Task:
    def __init__(self, urdf, stiffness, damping, count=2):
        self.sim, self.stiffness, self.damping = make_sim(floor=None), stiffness, damping
        asset = load(self.sim, urdf, default_dof_drive_mode=gymapi.DOF_MODE_EFFORT, collapse_fixed_joints=True)
        populate(self.sim, (asset, at()), count=count)
        self.state = wrap(gym.acquire_dof_state_tensor(self.sim)).view(count, 12, 2)
        self.state[..., 0] = STANCE + 0.1 * torch.rand(count, 12, generator=torch.Generator().manual_seed(count))
        gym.set_dof_state_tensor(self.sim, unwrap(self.state))

    def step(self):
        for _ in range(4):
            torques = self.stiffness * (STANCE - self.state[..., 0]) - self.damping * self.state[..., 1]
            gym.set_dof_actuation_force_tensor(self.sim, unwrap(torques.clamp(-15, 15)))
            gym.simulate(self.sim)
            gym.refresh_dof_state_tensor(self.sim)

    def shaking(self):
        for _ in range(30):
            self.step()
        return self.state[..., 1].abs().max()

    def armature(self):
        return model_of(self.sim).dof_armature[6:18]


def test_the_gains_that_would_shake_are_measured_and_steadied(urdf):
    task = Task(urdf, 40, torch.tensor([0.2, 0.2, 6.0] * 4))
    assert task.shaking() > 1  # too much for the armature that is assumed
    task = Task(urdf, 40, torch.tensor([0.2, 0.2, 6.0] * 4))
    task.sim.steady(task.step)
    assert task.sim.world.gains == pytest.approx([0.3, 0.3, 6.1] * 4, rel=0.005)
    assert (task.armature() > 0).tolist() == [False, False, True] * 4
    assert task.armature().max() < 6.1 * 0.005 / 1.5
    assert task.shaking() < 0.1
    assert "FL_calf_joint" in task.sim.assumptions[0]
    task.sim.tune(motor=2)
    assert task.shaking() < 0.1


def test_gains_that_are_stable_change_nothing(urdf):
    task = Task(urdf, 5, 0.1)
    assert "are not known" in task.sim.assumptions[0]
    assert task.armature().min() > 0
    task.sim.steady(task.step)
    assert not task.armature().any()
    assert task.sim.assumptions == ()


def test_the_armature_does_not_depend_on_the_envs(urdf):
    few, many = (Task(urdf, 30, 1.0, count) for count in (1, 5))
    for task in (few, many):
        task.sim.steady(task.step)
    assert few.armature().any()
    np.testing.assert_array_equal(few.armature(), many.armature())


def test_a_torque_that_stays_at_its_limit_is_not_taken_for_harmless(urdf):
    task = Task(urdf, 1e7, 1.0)
    task.stiffness = torch.tensor([5.0] * 11 + [1e7])
    task.sim.steady(task.step)
    assert np.isnan(task.sim.world.gains).tolist() == [False] * 11 + [True]

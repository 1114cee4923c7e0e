"""The batched torch tasks against one env at a time in plain MuJoCo, written from IsaacGymEnvs' formulas."""

import math

import numpy as np
import pytest
import torch
from scipy.spatial.transform import Rotation

from tests.envs.contract import random_actions
from tests.tasks.building import build

mujoco = pytest.importorskip("mujoco")

TARGET = np.array([1000.0, 0.0, 0.0])
DT = 0.0166


def wrap(angle):
    return math.atan2(math.sin(angle), math.cos(angle))


def foot_wrenches(model, data, feet):
    """Newton and Euler on each foot, for the acceleration that the constraint forces give."""
    acceleration = np.zeros((1, model.nv))
    mujoco.mj_solveM(model, data, acceleration, data.qfrc_constraint[None])
    wrenches = []
    for foot in feet:
        body, linear, angular = model.body(foot), np.zeros((3, model.nv)), np.zeros((3, model.nv))
        mujoco.mj_jacBodyCom(model, data, linear, angular, body.id)
        principal, to_site = data.ximat[body.id].reshape(3, 3), data.site(foot).xmat.reshape(3, 3).T
        inertia = principal @ np.diag(body.inertia) @ principal.T
        wrenches += [to_site @ (body.mass * linear @ acceleration[0]), to_site @ inertia @ angular @ acceleration[0]]
    return np.concatenate(wrenches)


def plain_runner(name, task, data, action):
    model, ant = task.model, name == "Ant"
    distance = np.linalg.norm((TARGET - data.qpos[:3])[:2])
    data.ctrl = action
    readings = []
    for _ in range(4 if ant else 2):
        mujoco.mj_step(model, data)
        readings.append(foot_wrenches(model, data, task.feet))
    forces = np.mean(readings[len(readings) // 2 :], axis=0)  # over the second of PhysX's two substeps

    rotation = Rotation.from_quat(np.roll(data.qpos[3:7], -1))
    yaw, _, roll = rotation.as_euler("ZYX") % (2 * math.pi)
    to_target = TARGET - data.qpos[:3]
    angles = [yaw, roll, math.atan2(to_target[2], to_target[0]) - yaw]
    to_target[2] = 0
    up, heading = rotation.apply([0, 0, 1])[2], rotation.apply([1, 0, 0]) @ to_target / np.linalg.norm(to_target)
    low, high = model.jnt_range[1:].T
    positions = (2 * data.qpos[7:] - high - low) / (high - low)
    velocities = data.qvel[6:] * (0.2 if ant else 0.1)
    if ant:
        spin, forces = data.qvel[3:6], forces * 0.1
        costs = 0.005 * sum(action**2) + 0.05 * sum(abs(action * velocities)) + 0.1 * sum(positions > 0.99)
    else:
        spin, angles = data.qvel[3:6] * 0.25, [wrap(angle) for angle in angles]
        forces = np.concatenate(((data.qfrc_constraint + data.qfrc_passive)[6:], forces)) * 0.01
        strength = model.actuator_gear[:, 0] / 135
        costs = 0.01 * sum(action**2) + 0.05 * sum(abs(action * velocities) * strength)
        costs += sum(0.25 * (abs(x) - 0.98) / 0.02 * ratio for x, ratio in zip(positions, strength) if abs(x) > 0.98)
    velocity = rotation.inv().apply(data.qvel[:3])
    observation = [data.qpos[2], *velocity, *spin, *angles, up, heading, *positions, *velocities, *forces, *action]
    if data.qpos[2] < (0.31 if ant else 0.8):
        return observation, -2.0 if ant else -1.0, True
    reward = (distance - np.linalg.norm(to_target)) / DT + (0.5 if ant else 2.0) - costs
    return observation, reward + (0.1 if up > 0.93 else 0) + 0.5 * min(1, heading / 0.8), False


def plain_cartpole(name, task, data, action):
    data.ctrl = 400 * action
    mujoco.mj_step(task.model, data, 2)
    (position, angle), (speed, spin) = data.qpos, data.qvel
    fell = abs(position) > 3 or abs(angle) > math.pi / 2
    reward = -2.0 if fell else 1 - angle**2 - 0.01 * abs(speed) - 0.005 * abs(spin)
    return np.clip([position, speed, angle, spin], -5, 5), reward, fell


@pytest.mark.parametrize(
    ("name", "plain", "sizes"),
    [("Ant", plain_runner, (60, 8)), ("Humanoid", plain_runner, (108, 21)), ("Cartpole", plain_cartpole, (4, 1))],
)
def test_observations_rewards_and_falls_match(name, plain, sizes):
    env = build(name, num_envs=6)
    assert (*env.spec.observation_shape, len(env.spec.action_space.low)) == sizes
    env.step_only(torch.ones(6, dtype=torch.bool))
    if name != "Cartpole":  # away from the axis and turned every way
        env.task.qpos[1:, :2] = torch.tensor([80.0, -40.0])
        env.task.qpos[3:, 2] += 1
        env.task.qpos[3:, 3:7] = torch.from_numpy(Rotation.random(3, random_state=0).as_quat())
        env.task.qpos[0, 2:7] = torch.tensor([0.3, 0, 1, 0, 0])  # on its back
    falls = []
    for actions in 1.2 * random_actions(env.spec, 80):
        before = env.get_state()
        step = env.step(actions)
        for row in range(6):
            data = mujoco.MjData(env.task.model)
            data.qpos, data.qvel = before["qpos"][row], before["qvel"][row]
            observation, reward, fell = plain(name, env.task, data, actions[row].clamp(-1, 1).double().numpy())
            # A Humanoid's foot is not quite aligned with its site, so its torques have small cross terms.
            np.testing.assert_allclose(step.observation[row], observation, atol=2e-2 if name == "Humanoid" else 1e-3)
            assert step.reward[row].item() == pytest.approx(reward, abs=2e-3)
            assert step.terminated[row].item() == fell
            falls.append(fell)
    assert 0 < sum(falls) < len(falls)


@pytest.mark.parametrize("name", ["Ant", "Humanoid"])
def test_runners_start_as_in_isaac_gym_and_act_in_joint_order(name):
    env = build(name, num_envs=200)
    model, qpos, qvel = env.task.model, env.task.qpos.numpy(), env.task.qvel.numpy()
    low, high = model.jnt_range[1:].T
    rest = np.clip(0, low, high)
    np.testing.assert_allclose(qpos[:, :7], [[0, 0, 0.44 if name == "Ant" else 1.34, 1, 0, 0, 0]] * 200)
    np.testing.assert_allclose(qpos[:, 7:].min(0), np.maximum(rest - 0.2, low), atol=0.02)
    np.testing.assert_allclose(qpos[:, 7:].max(0), np.minimum(rest + 0.2, high), atol=0.02)
    np.testing.assert_allclose(abs(qvel).max(0), [0] * 6 + [0.1] * model.nu, atol=0.005)
    assert model.actuator_trnid[:, 0].tolist() == list(range(1, model.njnt))


@pytest.mark.parametrize("warp", [False, True])
def test_poses_are_those_of_the_present_state(warp):
    env = build("Ant", warp=warp, episodeLength=3)
    data = mujoco.MjData(env.task.model)
    for actions in random_actions(env.spec, 4):  # across an auto-reset
        env.step(actions)
        data.qpos = env.task.qpos[1]
        mujoco.mj_kinematics(env.task.model, data)
        np.testing.assert_allclose(env.poses()[1], np.hstack((data.xpos, data.xquat))[1:], atol=1e-5)

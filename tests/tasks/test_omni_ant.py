"""The Ant of OmniIsaacGymEnvs, against the formulas in its source. No checkpoint that it trained was at hand."""

import math

import numpy as np
import pytest
import torch
import yaml

from isaac_eval.envs.request import EnvRequest
from tests.envs.contract import random_actions
from tests.support import make_run, run_cli, save_untrained, scores
from tests.tasks.building import build

mujoco = pytest.importorskip("mujoco")

LEGS = ("front_left", "back_left", "back_right", "front_right")
JOINTS = [f"{leg}_{joint}" for joint in ("hip", "ankle") for leg in LEGS]


def saved_task(switch="use_fabric"):
    """The keys of its Ant.yaml that differ from IsaacGymEnvs'."""
    env = {"powerScale": 0.5, "controlFrequencyInv": 2, "angularVelocityScale": 0.5, "alive_reward_scale": 0.7}
    material = {"static_friction": 1.0, "dynamic_friction": 1.0, "restitution": 0.0}
    sim = {"dt": 0.0083, "add_ground_plane": True, switch: True, "default_physics_material": material}
    return {"name": "Ant", "env": env, "sim": sim}


def omni_ant(switch="use_fabric"):
    pytest.importorskip("mjbatch")
    from isaac_eval.envs.mujoco.builtin import make_env

    return make_env(EnvRequest("Ant", saved_task(switch), 4, origin="omniisaacgym", threads=1))


def ankle_wrench(model, data, leg):
    """What the thigh passes to the foot, at the ankle, in a frame with x along the ankle's axis and the foot's z."""
    joint, foot = data.joint(f"{leg}_ankle"), data.body(f"{leg}_foot")
    torque, force = foot.cfrc_int[:3], foot.cfrc_int[3:]
    torque = torque + np.cross(data.subtree_com[1] - joint.xanchor, force)
    up = foot.xmat.reshape(3, 3)[:, 2]
    to_frame = np.array([joint.xaxis, np.cross(up, joint.xaxis), up])
    return [*to_frame @ force, *to_frame @ torque]


def test_it_observes_and_rewards_as_its_source_says():
    env, model = omni_ant(), build("Ant").task.model
    model.geom_friction[:, 0] = 0.75
    assert env.task.qpos[:, 2].tolist() == [0.5] * 4
    env.step_only(torch.ones(4, dtype=torch.bool))
    env.task.qpos[1, 3:7] = torch.tensor([math.cos(1), 0, 0, -math.sin(1)])  # a yaw of -2
    low, high = np.array([model.joint(name).range for name in JOINTS]).T
    at_limit = 0
    for actions in random_actions(env.spec, 40):
        before, step = env.get_state(), env.step(actions)
        for row, action in enumerate(actions.double().numpy()):
            data = mujoco.MjData(model)
            data.qpos, data.qvel = before["qpos"][row], before["qvel"][row]
            for name, value in zip(JOINTS, action):
                data.joint(name).qfrc_applied = 15 * 0.5 * value
            mujoco.mj_step(model, data, 3)
            mujoco.mj_forward(model, data)
            mujoco.mj_rnePostConstraint(model, data)
            feet = np.ravel([ankle_wrench(model, data, leg) for leg in LEGS])
            mujoco.mj_step(model, data)
            positions = (2 * np.ravel([data.joint(name).qpos for name in JOINTS]) - low - high) / (high - low)
            speeds = 0.2 * np.ravel([data.joint(name).qvel for name in JOINTS])
            seen = step.observation[row]
            np.testing.assert_allclose(seen[12:], [*positions, *speeds, *0.1 * feet, *action], atol=2e-3)
            np.testing.assert_allclose(seen[4:7], 0.5 * data.qvel[3:6], atol=1e-3)
            assert seen[7:10].abs().max() <= math.pi
            if not step.terminated[row]:
                assert step.terms["alive"][row].item() == pytest.approx(0.7)
                assert step.terms["joints_at_limit"][row] == -sum(seen[12:20] > 0.99)
                at_limit += sum(seen[12:20] > 0.99)
    assert at_limit > 0
    assert step.observation[1, 7] < -1


def test_before_its_release_of_2023_the_feet_sense_as_in_isaac_gym():
    old = omni_ant("use_flatcache")
    ours = build("Ant", num_envs=4, powerScale=0.5, plane={"staticFriction": 0.5, "dynamicFriction": 0.5})
    ours.set_state(old.get_state())
    order = [JOINTS.index(name) for name in ours.task.joints]
    for actions in random_actions(old.spec, 20):
        feet = old.step(actions).observation[:, 28:52]
        torch.testing.assert_close(feet, ours.step(actions[:, order]).observation[:, 28:52], atol=1e-3, rtol=1e-3)
    assert feet.abs().max() > 0.1


def test_its_run_is_scored_with_a_warning_that_no_real_policy_has_confirmed_the_task(tmp_path):
    run = make_run(tmp_path / "run", "Ant")
    save_untrained(run, 1)
    train = yaml.safe_load((run / "config.yaml").read_text())["train"]
    (run / "config.yaml").write_text(yaml.safe_dump({"task": saved_task(), "train": train}))
    quick = ("headless=True", "eval.episodes=4", "eval.retest_episodes=0", "eval.max_steps=20")
    status, output = run_cli("play", f"dir_to_monitor={run}", *quick)
    assert status == 0, output
    assert len(scores(run)) == 1
    assert "has not been tried with a policy" in output
    assert "ignore" not in output

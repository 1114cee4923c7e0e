"""A tracking task's episodes, against plain MuJoCo and SciPy, and on each back end."""

import tempfile
from pathlib import Path
from typing import ClassVar

import mujoco
import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation

from isaac_eval.scene.transforms import from_wxyz, matrix
from isaac_eval.tasks.rebuilt.mdp.kinematics import Kinematics
from isaac_eval.tasks.robots.source import Frame
from tests.envs.builtin_contract import BuiltinContract
from tests.envs.contract import play
from tests.physics.on_meta import StandInPhysics
from tests.robots import quadruped
from tests.robots.building import env_of
from tests.tracking import runs

EXACT = {"reset.pose": {"x": [0, 0], "yaw": [0, 0]}, "reset.velocity.y": [0, 0], "reset.joint_offset": [0, 0]}
EVERY_TERM = {
    "observations": {name: {"term": name} for name in ("motion_anchor_pos_b", "robot_body_pos_b", "robot_body_ori_b")},
    "terminations": {"ends": {"term": "bodies_off", "params": {"limit": 0.2, "height_only": False}}},
    "motion": {"anchor": "FL_thigh", "bodies": [*runs.BODIES, "RR_foot"], "end": 0.4},
}


def tracking_env(changes, arrays=None, **request):
    with tempfile.TemporaryDirectory() as folder:
        return env_of(runs.read_env(Path(folder), changes, arrays).contract, **request)


@settings(max_examples=15, deadline=None, derandomize=True)
@given(st.integers(0, 2**32 - 1), st.integers(1, 20))
def test_kinematics_equal_mujocos_on_any_tree(seed, count):
    random, spec = np.random.default_rng(seed), mujoco.MjSpec()
    bodies = [spec.worldbody.add_body(name="0", mass=1, inertia=(1, 1, 1), explicitinertial=True)]
    bodies[0].add_freejoint()
    for index in range(1, count):
        parent = bodies[-1 if random.random() < 0.7 else random.integers(index)]
        bodies.append(parent.add_body(name=str(index), pos=random.normal(size=3), quat=random.normal(size=4)))
        bodies[-1].add_geom(size=(0.1, 0, 0))
        for kind in random.choice([mujoco.mjtJoint.mjJNT_HINGE, mujoco.mjtJoint.mjJNT_SLIDE], random.integers(3)):
            bodies[-1].add_joint(type=kind, axis=random.normal(size=3), pos=random.normal(size=3), ref=random.normal())
    model = spec.compile()
    data, offset = mujoco.MjData(model), matrix(random.normal(size=3), Rotation.from_rotvec(random.normal(size=3)))
    data.qpos[:] = random.normal(size=model.nq)
    data.qpos[3:7] /= np.linalg.norm(data.qpos[3:7])
    mujoco.mj_kinematics(model, data)
    names = [str(index) for index in range(count)]
    ours = Kinematics(model, [Frame(name, offset) for name in names])(torch.tensor(data.qpos[None]).float())
    expected = [matrix(data.body(name).xpos, from_wxyz(data.body(name).xquat)) @ offset for name in names]
    np.testing.assert_allclose(ours[0], np.array(expected)[:, :3], atol=1e-4)


def tumbling(qpos):
    times = np.linspace(0, 1, len(qpos))
    qpos[:, :3] += np.outer(times, (0.5, 0.2, 0.3))
    qpos[:, 3:7] = np.roll(Rotation.from_rotvec(np.outer(times + 0.3, (0.5, -0.8, 2.0))).as_quat(), 1, axis=1)


def test_observations_and_errors_equal_those_of_a_plain_loop():
    arrays = runs.tables(change=tumbling)
    changes = {"observations.place": {"term": "motion_anchor_pos_b"}, "motion.anchor": "FL_thigh"}
    env = tracking_env(changes, arrays, num_envs=1)
    env.step_only(torch.ones(1, dtype=torch.bool))
    model, data = env.task.model, mujoco.MjData(env.task.model)
    tracked, anchor = [model.body(name).id - 1 for name in runs.BODIES], model.body("FL_thigh").id - 1

    def robot():
        data.qpos[:] = env.task.qpos[0]
        mujoco.mj_kinematics(model, data)
        return data.xpos[1:].copy(), from_wxyz(data.xquat[1 + anchor])

    observation, errors = env.reset(0), []
    for frame in range(1, 13):
        (places, turn), wanted = robot(), arrays["body_pos_w"][frame]
        wanted_turn = from_wxyz(arrays["body_quat_w"][frame, anchor])
        seen = [arrays["joint_pos"][frame], arrays["joint_vel"][frame], (turn.inv() * wanted_turn).as_matrix()[:, :2]]
        np.testing.assert_allclose(observation[0, :30], np.concatenate(seen, axis=None), atol=1e-5)
        np.testing.assert_allclose(observation[0, -3:], turn.inv().apply(wanted[anchor] - places[anchor]), atol=1e-5)
        yaw = Rotation.from_euler("z", (turn * wanted_turn.inv()).as_euler("ZYX")[0])
        anchored = yaw.apply(wanted - wanted[anchor]) + np.array((*places[anchor, :2], wanted[anchor, 2]))
        step = env.step(torch.full((1, 12), 0.2))
        observation, (places, _) = step.observation, robot()
        gaps = [np.linalg.norm(each - places, axis=1)[tracked].mean() for each in (anchored, wanted)]
        angles = data.qpos[7:][runs.columns(quadruped.ISAACLAB_ORDER)]
        errors.append([*gaps, np.abs(angles - arrays["joint_pos"][frame]).mean()])
    ours = [step.metrics[name].item() for name in ("body_error", "global_body_error", "joint_error")]
    np.testing.assert_allclose(ours, np.mean(errors, axis=0), atol=1e-5)
    squares = np.square(anchored - places)[tracked].sum(1).mean(), np.square(wanted - places)[anchor].sum()
    rewards = [step.terms[name].item() for name in ("tracking", "anchor_tracking")]
    np.testing.assert_allclose(rewards, 0.02 * np.exp(-np.divide(squares, (0.2**2, 0.3**2))) * (1, 0.5), rtol=1e-4)


def test_a_clip_at_another_rate_is_resampled_with_its_velocities():
    def reference(fps):
        env = tracking_env({"motion.fps": fps, "motion.start": 0.1}, runs.tables(fps=fps, change=tumbling))
        return env.task.command_term.reference

    resampled, exact = reference(120), reference(50)
    np.testing.assert_allclose(resampled.qpos, exact.qpos, atol=1e-3)
    np.testing.assert_allclose(resampled.qvel[:, 6:], exact.qvel[:, 6:], atol=0.02)
    np.testing.assert_allclose(resampled.qvel[:, 3:6], [(0.5, -0.8, 2.0)] * 46, atol=1e-3)


def test_an_episode_starts_on_the_clip_at_any_second_with_its_ghost_and_ends_with_the_clip():
    env, actions = tracking_env({**EXACT, "terminations": []}, num_envs=1), torch.zeros(1, 12)
    assert env.start_at(0.795) == pytest.approx(0.8)
    env.reset(0)
    np.testing.assert_allclose(env.task.qpos, runs.configurations([0.8]), atol=1e-6)
    steps = [env.step(actions) for _ in range(5)]
    ghost = env.poses()[0, -env.scene().ghost_bodies :]
    np.testing.assert_allclose(ghost[:, :3], runs.tables()["body_pos_w"][45], atol=1e-5)
    steps += [env.step(actions) for _ in range(5)]
    assert [bool(step.truncated) for step in steps] == [False] * 9 + [True]
    assert steps[-1].metrics["completion"] == 1
    assert env.start_at(1e9) == pytest.approx(0.98)


def test_the_ghost_stays_in_view_of_a_robot_that_has_drifted():
    env = tracking_env(EXACT, num_envs=1)
    env.task.qpos[:, 0] += 3.0
    poses = env.poses()[0]
    np.testing.assert_allclose(poses[-env.scene().ghost_bodies, :3] - poses[0, :3], (-0.5, 0, 0), atol=1e-6)


def test_a_standing_start_takes_only_the_place_and_the_heading_of_the_clip():
    task = tracking_env({**EXACT, "motion.start_pose": "default"}).task
    np.testing.assert_allclose(task.qpos[0, [0, 1, 3, 6]], runs.configurations([0])[0, [0, 1, 3, 6]], atol=1e-6)
    np.testing.assert_allclose(task.qpos[0, task.position_columns], runs.default_pose(), atol=1e-6)
    assert not task.qvel.any()


def test_on_uneven_ground_the_reference_goes_where_the_robot_starts():
    env = tracking_env({**EXACT, "terrain": "stairs"})
    assert env.task.qpos[:, 2].min() > 0.5
    assert env.step(torch.zeros(3, 12)).metrics["global_body_error"].max() < 0.02


class TestTheContractOfAnEnv(BuiltinContract):
    changes: ClassVar = EVERY_TERM

    def make(self):
        return tracking_env(self.changes, warp=self.warp, device=self.device)


@pytest.mark.slow
class TestOnWarp(TestTheContractOfAnEnv):
    warp = True


@pytest.mark.slow
def test_warp_takes_the_same_steps_as_mjbatch():
    on_warp, on_threads = (play(tracking_env(EVERY_TERM, warp=warp), 12) for warp in (True, False))
    torch.testing.assert_close(on_warp, on_threads, atol=5e-3, rtol=5e-3)


def test_a_step_with_its_resets_stays_on_a_device_that_has_no_data():
    real = tracking_env({**EVERY_TERM, "terrain": "rough"})
    physics = StandInPhysics(real.physics)
    task = type(real.task)(real.task.model, physics.state, real.task.settings, real.task.step_time)
    env = type(real)(task, physics)
    env.reset(0)
    step = env.step(torch.zeros_like(task.actions))
    assert {tensor.device.type for tensor in (*step[:5], *step.metrics.values(), env.configuration())} == {"meta"}

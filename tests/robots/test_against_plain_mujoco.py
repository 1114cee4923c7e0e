"""The batched env against one robot in plain MuJoCo."""

import mujoco
import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation

from isaac_eval.tasks.rebuilt.mdp.robot_state import RobotState
from isaac_eval.tasks.rebuilt.mdp.terms import base_height, height_scan
from tests.robots import runs
from tests.robots.building import env_of, quadruped_env, read_saved
from tests.robots.plain_loop import LIMIT, SATURATION, TOP_SPEED, PlainRobot

STEPS, CLOSE = 15, {"atol": 2e-3, "rtol": 2e-3}
DC_CURVE = {"saturation_effort": SATURATION, "velocity_limit": TOP_SPEED}
ACTIONS = torch.rand(STEPS, 3, 12, generator=torch.Generator().manual_seed(0)) * 1.2 - 0.6
MOVING = {"reset.velocity": {"x": [-1, 1], "roll": [-1, 1]}, "reset.joint_offset": [-0.1, 0.1]}


def plain_twin(env, row, motor, **more):
    task = env.task
    return PlainRobot(task.qpos[row].numpy(), task.qvel[row].numpy(), task.command[row].numpy().copy(), motor, **more)


@pytest.mark.parametrize(
    ("motor", "own_delay", "scenario"),
    [
        ("implicit", 0, {}),
        ("ideal", 0, {}),
        ("dc", 0, {}),
        ("ideal", 15, {}),
        ("implicit", 0, {"delay_ms": 10}),
        ("dc", 5, {"delay_ms": 25, "payload": 2.0}),
    ],
)
def test_observations_rewards_and_metrics_equal_a_plain_loops(tmp_path, motor, own_delay, scenario):
    motors = {"motor": motor, "effort_limit": LIMIT, **(DC_CURVE if motor == "dc" else {})}
    env = quadruped_env(tmp_path, {**motors, **MOVING, "delay_ms": own_delay})
    env.tune_block(slice(1, 3), 1, 1, 1, **scenario)
    observation = env.reset(4)
    late = (own_delay + scenario.get("delay_ms", 0)) // 5
    plain = {0: plain_twin(env, 0, motor, delay=own_delay // 5)}
    plain[2] = plain_twin(env, 2, motor, delay=late, payload=scenario.get("payload", 0))
    for actions in ACTIONS:
        for row, robot in plain.items():
            np.testing.assert_allclose(observation[row], np.concatenate(robot.terms()), **CLOSE)
        step = env.step(actions)
        observation = step.observation
        for row, robot in plain.items():
            assert step.reward[row].item() == pytest.approx(robot.step(actions[row].numpy()), abs=1e-5)
    for row, robot in plain.items():
        assert {name: value[row].item() for name, value in step.metrics.items()} == pytest.approx(robot.metrics(), 2e-3)
        assert robot.metrics()["torque_saturation"] > 0
        assert robot.data.ncon > 0


@settings(max_examples=12)
@given(st.lists(st.tuples(st.integers(1, 4), st.integers(0, 2)), min_size=7, max_size=7), st.booleans(), st.booleans())
def test_a_history_holds_each_terms_past_values_of_this_episode(tmp_path_factory, shapes, by_time, newest_first):
    folder = tmp_path_factory.mktemp("history")
    short = {**MOVING, "episode_seconds": 0.08}
    changes = {**short, "history_order": "time" if by_time else "term", "newest_first": newest_first}
    for name, (history, delay) in zip(runs.TERMS, shapes):
        changes[f"observations.{name}"] = {"history": history, "delay": delay, "clip": [-0.5, 0.5], "scale": 3}
    env, bare = quadruped_env(folder, changes), quadruped_env(folder, short)
    observation, frames = env.reset(0), [bare.reset(0)]
    for actions in ACTIONS[:7]:
        ages = range(4) if newest_first else range(3, -1, -1)
        pairs = [(term, age) for age in ages for term in range(7) if age < shapes[term][0]]
        parts = [
            frames[max(0, len(frames) - 1 - age - shapes[term][1])].split([3, 3, 3, 3, 12, 12, 12], 1)[term]
            for term, age in (pairs if by_time else sorted(pairs, key=lambda pair: pair[0]))
        ]
        torch.testing.assert_close(observation, torch.cat(parts, 1).clamp(-0.5, 0.5) * 3)
        observation, step = env.step(actions).observation, bare.step(actions)
        frames = [step.observation] if step.first.all() else [*frames, step.observation]


def test_after_a_fall_tracking_counts_the_rest_of_the_episode_as_zero(tmp_path):
    env = quadruped_env(tmp_path, {"reset.pose.roll": [3.0, 3.0], "effort_limit": LIMIT}, num_envs=1)
    plain = plain_twin(env, 0, "implicit")
    while not (step := env.step(torch.zeros(1, 12))).first:
        plain.step(np.zeros(12))
        assert 1 not in plain.model.geom_bodyid[plain.data.contact.geom]
    plain.step(np.zeros(12))
    assert 1 in plain.model.geom_bodyid[plain.data.contact.geom]
    assert step.terminated
    assert step.metrics["tracking"].item() == pytest.approx(
        plain.metrics()["tracking"] * len(plain.figures) / 150, 1e-3
    )


def ray_heights(model, points):
    data, only_ground = mujoco.MjData(model), np.zeros(1, np.int32)
    data.qpos[2] = -50
    mujoco.mj_forward(model, data)
    down = np.array([0.0, 0, -1])
    return np.array(
        [20 - mujoco.mj_ray(model, data, np.array([*xy, 20.0]), down, None, 1, -1, only_ground) for xy in points]
    )


PATCHES = [{"kind": kind, "share": 1, "heights": [-0.1, -0.05], "width": 0.45} for kind in ("stairs", "boxes", "waves")]


@pytest.mark.parametrize("terrain", ["rough", "slope", "stairs", "saved"])
def test_the_height_of_the_ground_is_where_mujocos_ray_meets_it(tmp_path, terrain):
    patches = {"saved_terrain": PATCHES} if terrain == "saved" else {}
    task = read_saved(tmp_path, changes={"terrain": terrain, **patches}).task
    ground = task.built.terrain.ground
    reach = round((ground.period / 2 + 2) / ground.cell)
    points = np.random.default_rng(0).uniform(-reach, reach, (60, 2))
    points[:30, 0], points[30:, 1] = points[:30, 0].round(), points[30:, 1].round()  # where triangles and squares agree
    points = points * ground.cell + 1e-6
    expected = ray_heights(task.model, points)
    assert np.ptp(expected) > 0.03
    for tiles in (0, 3):
        heights = task.ground_height(torch.tensor(points[None] - tiles * ground.period).float())
        np.testing.assert_allclose(heights[0], expected, atol=1e-4)


def test_a_height_scan_turns_with_the_heading_alone_and_goes_on_past_the_edge_of_the_tile(tmp_path):
    env = quadruped_env(tmp_path, {"terrain": "slope"}, num_envs=1)
    turn = Rotation.from_euler("ZYX", [0.7, 0.2, -0.3])
    env.task.qpos[0, :7] = torch.tensor([10.5, 0.1, 1.5, *np.roll(turn.as_quat(), 1)])
    env.task.on_step()
    assert (env.task.qpos[0, 0], env.configuration()[0, 0]) == (2.5, 10.5)
    grid = [(x, y, 0) for y in (-0.2, 0, 0.2) for x in (-0.4, -0.2, 0, 0.2, 0.4)]
    expected = 1.5 - ray_heights(env.task.model, Rotation.from_euler("z", 0.7).apply(grid)[:, :2] + (2.5, 0.1))
    np.testing.assert_allclose(height_scan(RobotState(env.task), (0.8, 0.4), 0.2, offset=0)[0], expected, atol=1e-4)
    assert base_height(RobotState(env.task)).item() == pytest.approx(expected[7], abs=1e-4)


def test_a_bodys_pose_is_mujocos(tmp_path):
    task = quadruped_env(tmp_path, {**MOVING, "reset.pose.pitch": [-1, 1]}).task
    data = mujoco.MjData(task.model)
    data.qpos[:] = task.qpos[2]
    mujoco.mj_kinematics(task.model, data)
    position, rotation = RobotState(task).body_pose("RL_foot")
    calf = data.body("RL_calf")
    np.testing.assert_allclose(rotation[2].ravel(), calf.xmat, atol=1e-5)
    np.testing.assert_allclose(position[2], calf.xpos - 0.17 * calf.xmat[2::3], atol=1e-5)


def test_commands_keep_their_ranges_shares_and_times(tmp_path):
    commands = {"x": [0.2, 1], "seconds": [0.06, 0.06], "standing_share": 0.25, "heading_share": 0.5, "heading": [1, 1]}
    env = env_of(read_saved(tmp_path, changes={"commands": commands, "reset.pose.yaw": [0, 0]}).contract, 400)
    history = [env.task.command.clone()] + [env.step(torch.zeros(400, 12)).observation[:, 9:12] for _ in range(4)]
    stands = (history[0] == 0).all(1)
    assert stands.float().mean() == pytest.approx(0.25, abs=0.06)
    assert ((history[0][~stands, 2] - 0.5).abs() < 1e-5).float().mean() == pytest.approx(0.5, abs=0.08)
    assert 0.2 <= history[0][~stands, 0].min() < 0.25 < 0.95 < history[0][:, 0].max() <= 1
    assert [torch.equal(now[:, :2], then[:, :2]) for then, now in zip(history, history[1:])] == [
        True,
        True,
        False,
        True,
    ]


def test_each_episode_draws_one_delay_from_the_whole_range(tmp_path):
    delays = quadruped_env(tmp_path, {"delay_ms": 5, "delay_spread_ms": 10}, num_envs=60).task.actuators.delay()
    assert delays.unique().tolist() == [1, 2, 3]
    assert (delays == delays[:, :1]).all()

"""What is not known is refused by name, and the examples of docs/task-file.md supply it."""

import re

import pytest
import torch

import isaac_eval
from isaac_eval.errors import UsageError
from isaac_eval.tasks.rebuilt import contract
from isaac_eval.tasks.rebuilt.mdp import rewards, terms
from isaac_eval.tasks.rebuilt.velocity.contract import Commands, VelocityContract
from isaac_eval.trees import merge, nest
from tests.robots import quadruped, runs
from tests.robots.building import env_of, read_file, read_saved
from tests.support import REPO

PAGE = (REPO / "docs" / "task-file.md").read_text()
MOTOR = "scene.robot.actuators.legs."
FEET = {"observations.policy.feet": {"func": "my_robot.mdp:feet_contact", "params": {"threshold": 2.0}}}
STRAYED = {"terminations.strayed": {"func": "my_robot.mdp:too_far", "params": {"metres": 0.5}, "time_out": False}}
FILTERED = {MOTOR + "class_type": "my_robot.actuators:FilteredMotor"}


def edited(folder, edits, changes=None):
    return read_saved(folder, merge(runs.isaaclab_env(), nest(edits)), changes)


def examples(language):
    return re.findall(rf"```{language}\n(.*?)```", PAGE, re.DOTALL)


@pytest.fixture
def documented_terms():
    exec("\n".join(examples("python")), {})


@pytest.mark.parametrize(
    ("edits", "message"),
    [
        (FEET, r'observation feet .*register_term\("observation", "feet_contact"'),
        (STRAYED, r'register_term\("termination", "too_far".*terminations\.strayed=null'),
        (FILTERED, r'register_term\("motor", "FilteredMotor"'),
        ({"observations.policy.base_lin_vel.func": "my_robot.mdp:base_lin_vel"}, "my_robot.mdp:base_lin_vel"),
        ({"observations.policy.last_action.modifiers": [{"func": "a:b"}]}, "last_action_modified"),
        ({"observations.policy.base_lin_vel.params.asset_cfg": runs.entity("ball")}, "base_lin_vel_modified"),
        ({"actions.joint_pos.class_type": "isaaclab.envs.mdp.actions:EMAJointAction"}, "EMAJointAction"),
        ({"commands.base_velocity.class_type": "my_robot:Gaits"}, r"my_robot:Gaits.*commands\.kind=uniform"),
        ({"commands.base_velocity.ranges": None}, "no velocity task"),
        ({"scene.robot": None}, "direct task"),
        (
            {MOTOR + "class_type": "isaaclab.actuators.actuator_net:ActuatorNetLSTM", MOTOR + "network_file": "a.pt"},
            "a.pt is not on this machine.*actuator_network=FILE.*eval.task.motor=ideal",
        ),
        ({MOTOR + "stiffness": None}, "eval.task.stiffness=NUMBER"),
        ({MOTOR + "stiffness": 0.0}, "no action moves a joint"),
        ({MOTOR + "joint_names_expr": [".*_HAA"]}, r"No joint .* has a motor.*Dropped.*_HAA"),
    ],
)
def test_what_is_not_known_is_refused_by_name(tmp_path, edits, message):
    with pytest.raises(UsageError, match=message):
        _ = edited(tmp_path, edits).task


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"stifness": 1}, "stiffness"),
        ({"stiffness": {"FL_knee": 1}}, "FL_knee.*no such joint"),
        ({"stiffness": [1, 2]}, "2 numbers, and 12 joints"),
        ({"damping": -1}, "0 or more"),
        ({"action_joints": ["*_hip"]}, "no regular expression"),
        ({"terminations.base_contact.params.threshold": float("nan")}, "threshold is nan"),
        ({"observations.scan": {"term": "height_scan", "params": {"ordering": "ij"}}}, "xy or yx"),
        ({"commands.x": [1, -1]}, r"\[lowest, highest\]"),
        ({"observations.last_action.scale": [1, 2]}, "12 numbers here, and its scale has 2"),
        ({"terminations.base_contact.params.bodies": ["bass"]}, "no body bass"),
    ],
)
def test_a_mistaken_change_is_refused_with_its_key(tmp_path, changes, message):
    with pytest.raises(UsageError, match=message):
        _ = edited(tmp_path, {}, changes).task


def test_a_kind_of_terrain_is_not_guessed_from_its_name(tmp_path):
    patches = {"boxes": {"proportion": 1.0, "function": "isaaclab.terrains:repeated_objects_terrain"}}
    terrain = {"terrain_type": "generator", "terrain_generator": {"size": (8, 8), "sub_terrains": patches}}
    assert edited(tmp_path, {"scene.terrain": terrain}).task.built.terrain is None
    with pytest.raises(UsageError, match="sub-terrain boxes"):
        _ = edited(tmp_path, {"scene.terrain": terrain}, {"terrain": "saved"}).task


@pytest.mark.parametrize(
    ("inputs", "hint"), [(45, "without base_lin_vel or"), (240, "history of 5 steps"), (50, "takes 2 more")]
)
def test_a_network_of_another_size_gets_both_laid_out(tmp_path, inputs, hint):
    rebuilt = edited(tmp_path, {})
    rebuilt.check_fit([(inputs, 12), (48, 12)])
    with pytest.raises(UsageError, match=rf"(?s)takes {inputs} obs.*has 48 obs.*\n  joint_pos_rel +12\n.*{hint}"):
        rebuilt.check_fit([(inputs, 12)])


@pytest.mark.usefixtures("documented_terms")
def test_the_documented_observation_feels_the_feet_land(tmp_path):
    env = env_of(edited(tmp_path, FEET).contract)
    assert env.reset(0)[:, 48:].tolist() == [[0] * 4] * 3
    assert [env.step(torch.zeros(3, 12)) for _ in range(25)][-1].observation[:, 48:].tolist() == [[1] * 4] * 3
    assert env.is_users_code


@pytest.mark.usefixtures("documented_terms")
def test_the_documented_termination_ends_only_the_episode_that_strays(tmp_path):
    env = env_of(edited(tmp_path, STRAYED).contract)
    env.task.qpos[1, 0] = 0.6
    assert env.step(torch.zeros(3, 12)).terminated.tolist() == [False, True, False]


@pytest.mark.usefixtures("documented_terms")
def test_the_documented_motor_filters_its_torque_and_forgets_it_at_a_reset(tmp_path):
    env = env_of(edited(tmp_path, FILTERED, {"control_period": 0.005}).contract)
    for _ in range(2):
        env.reset(0)
        env.step(torch.full((3, 12), 0.5))
        expected = 0.5 * runs.STIFFNESS * runs.ACTION_SCALE * 0.5
        torch.testing.assert_close(env.task.joint_torque, torch.full((3, 12), expected))


def test_a_users_pd_motor_moves_the_robot_as_the_ideal_one_does(tmp_path):
    isaac_eval.register_term("motor", "Mine", lambda m: m.stiffness * (m.target - m.position) - m.damping * m.velocity)
    ends = []
    for kind in ("ideal", "Mine"):
        env = env_of(edited(tmp_path, {}, {"motor": {".*": "ideal", "F.*": kind}, "effort_limit": 3}).contract)
        ends.append([env.step(torch.full((3, 12), 0.4)).observation for _ in range(10)][-1])
    torch.testing.assert_close(*ends, atol=1e-3, rtol=0)


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda robot: robot.command, "unexpected keyword argument 'threshold'"),
        (lambda robot, threshold: robot.command[:, 0], r"shape \(num_envs, n\)"),
        (lambda robot, threshold: robot.contact_force(["paw"]), "no body paw"),
        (lambda robot, threshold: robot.root_pos_w, "feet cannot be computed.*root_pos_w"),
    ],
)
def test_a_mistake_in_a_users_term_is_named(tmp_path, function, message):
    isaac_eval.register_term("observation", "feet_contact", function)
    with pytest.raises(UsageError, match=message):
        _ = edited(tmp_path, FEET).task


def test_the_documented_task_file_builds_and_the_page_names_every_key_and_term(tmp_path):
    (tmp_path / "task.yaml").write_text(examples("yaml")[0])
    assert read_file(tmp_path / "task.yaml", quadruped.write(tmp_path)).task.observe().shape == (1, 45)
    groups = VelocityContract, Commands, contract.Observation, contract.Reset, contract.Patch
    names = [key for group in groups for key in group.__struct_fields__]
    names += [*terms.OBSERVATIONS, *terms.TERMINATIONS, *rewards.REWARDS]
    assert [name for name in names if f"`{name}`" not in PAGE] == []

"""Stock functions, run from real checkouts, equal the standard terms on the same states.

ISAAC_EVAL_CHECKOUTS lists folders as PATH does. A case whose module none of them has is skipped.
"""

import os

import pytest
import torch
import yaml

from isaac_eval.tasks.rebuilt.source.files import root_of, split_name
from isaac_eval.tasks.rebuilt.source.lab_math import LabMath
from isaac_eval.tasks.rebuilt.source.stand_ins import project_modules
from tests.robots import files, quadruped, runs
from tests.source_terms.runs import LAB_3, SENSORS, env_for, rebuilt, stumble

pytestmark = pytest.mark.slow

CHECKOUTS = tuple(filter(None, os.environ.get("ISAAC_EVAL_CHECKOUTS", "").split(os.pathsep)))
ROBOT_LAB = "robot_lab.tasks.manager_based.locomotion.velocity.mdp"
ROUGH = {"terrain": "rough", "reset": {"pose": {"roll": [-0.4, 0.4], "pitch": [-0.4, 0.4]}}}
KNEES = runs.entity(joint_names=[".*_calf_joint", "FR_hip_joint"], preserve_order=True)


def need(function):
    if not root_of(split_name(function)[0], CHECKOUTS):
        pytest.skip(f"no checkout has {function}")


def assert_equal_from_source(folder, terms, saved, robot=None, edits=None):
    """`terms` are saved ones, which are read once without the source and once are run from it."""
    for term in terms.values():
        need(term["func"])
    group = next(iter(saved["observations"].values()))
    group.get("terms", group).update(terms)
    standard = rebuilt(folder, None, edits, ROUGH, saved, robot, source=())
    plain = yaml.safe_load(yaml.dump(terms).replace("!!python/object/apply:builtins.slice", ""))
    theirs = {f"their_{name}": {"term": term["func"], "params": term["params"]} for name, term in plain.items()}
    sourced = rebuilt(folder, None, edits, {**ROUGH, "observations": theirs}, saved, robot, CHECKOUTS)
    ours, values = stumble(env_for(standard, 8), 20), stumble(env_for(sourced, 8), 20)
    modules = project_modules(CHECKOUTS, sourced.contract.saved_env.tool, LabMath("wxyz"))
    for name in terms:
        assert modules.find(terms[name]["func"]).__code__.co_filename.startswith(CHECKOUTS)
        print(f"{terms[name]['func']}: {(values[f'their_{name}'] - ours[name]).abs().max():.1e}")
        assert ours[name].abs().max() > 0
        torch.testing.assert_close(values[f"their_{name}"], ours[name], atol=2e-5, rtol=1e-5)


def test_isaac_labs_own_observations(tmp_path):
    names = (
        "base_lin_vel base_ang_vel projected_gravity root_lin_vel_w root_ang_vel_w root_quat_w root_pos_w joint_effort"
    )
    names += " joint_vel_rel last_action generated_commands joint_pos_limit_normalized"
    names += " body_pose_w imu_ang_vel current_time_s"
    terms = {f"stock_{name}": runs.observation(name) for name in names.split()}
    terms["knees"] = runs.observation("joint_pos_rel", asset_cfg=KNEES)
    terms["scan"] = runs.observation("height_scan", sensor_cfg=runs.entity("scanner"))
    need(terms["scan"]["func"])
    is_lab_3 = any(root_of("isaaclab_newton", (checkout,)) for checkout in CHECKOUTS)
    assert_equal_from_source(tmp_path, terms, runs.isaaclab_env(), edits={**SENSORS, **(LAB_3 if is_lab_3 else {})})


def test_mjlabs_own_observations(tmp_path):
    def term(function, module="envs", **params):
        return {"func": f"mjlab.{module}.mdp.observations.{function}", "params": params}

    saved = files.mjlab_env()
    feet = {"mode": "subtree", "pattern": ".*_calf", "entity": "robot"}
    saved["scene"]["sensors"].append({"name": "feet", "primary": feet, "reduce": "netforce", "track_air_time": True})
    terms = {
        f"stock_{name}": term(name) for name in ("base_lin_vel", "projected_gravity", "joint_vel_rel", "last_action")
    }
    terms.update(
        {
            name: term(name, "tasks.velocity", sensor_name="feet")
            for name in ("foot_contact", "foot_air_time", "foot_contact_forces")
        }
    )
    terms["knees"] = term("joint_pos_rel", asset_cfg=KNEES, biased=True)
    terms["speed"] = term("builtin_sensor", sensor_name="robot/imu_lin_vel")
    assert_equal_from_source(tmp_path, terms, saved, files.write_mjcf(tmp_path))


def test_unitree_rl_labs_clock(tmp_path):
    clock = {"func": "unitree_rl_lab.tasks.locomotion.mdp.observations:gait_phase", "params": {"period": 0.8}}
    assert_equal_from_source(tmp_path, {"clock": clock}, runs.isaaclab_env())


def test_robot_labs_observations_and_command(tmp_path):
    params = {
        "asset_cfg": runs.entity(joint_names=quadruped.FILE_ORDER, preserve_order=True),
        "wheel_asset_cfg": runs.entity(joint_names=".*_calf_joint"),
    }
    terms = {
        "legs": {"func": f"{ROBOT_LAB}.observations:joint_pos_rel_without_wheel", "params": params},
        "clock": {"func": f"{ROBOT_LAB}.observations:phase", "params": {"cycle_time": 0.7}},
    }
    command = {"commands.base_velocity.class_type": f"{ROBOT_LAB}.commands:UniformThresholdVelocityCommand"}
    assert_equal_from_source(tmp_path, terms, runs.isaaclab_env(), edits=command)

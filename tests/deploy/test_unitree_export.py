"""export format=unitree writes what the controller loads, or refuses by name and changes nothing."""

import errno
import json
import os
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest
from onnx import TensorProto, helper, numpy_helper

from isaac_eval.deploy.unitree import files as unitree_files
from isaac_eval.deploy.unitree.folder import put_in_place
from isaac_eval.deploy.unitree.network import for_controller
from isaac_eval.errors import UsageError
from tests.deploy.runs import FEW, blind_env, config_in, contents_of, random_actor
from tests.robots import quadruped
from tests.robots.files import SDK_ORDER, pose_of
from tests.robots.runs import ACTION_SCALE, DAMPING, STIFFNESS, write_run
from tests.run.walking import LOOSE, metadata, succeeds
from tests.support import run_cli

ORDER = quadruped.ISAACLAB_ORDER


def export(folder, *words, inputs=45, outputs=12, env=None):
    """(exit status, output) of the export of one random network to `folder`/files."""
    run, robot = write_run(folder, env or blind_env(), {1: random_actor(inputs, outputs)})
    return run_cli("export", run / "model_1.pt", robot, "format=unitree", f"out={folder / 'files'}", *words)


def verdict_in(folder):
    return json.loads(metadata(folder / "exported" / "policy.onnx")["verdict"])["kind"]


def test_the_config_has_each_key_that_the_controller_reads(files):
    config = config_in(files)
    assert config["joint_ids_map"] == [3, 0, 9, 6, 4, 1, 10, 7, 5, 2, 11, 8]
    assert config["step_dt"] == 0.02
    assert (config["stiffness"], config["damping"]) == ([STIFFNESS] * 12, [DAMPING] * 12)
    assert config["default_joint_pos"] == list(map(pose_of, ORDER))
    action = {"clip": None, "scale": [ACTION_SCALE] * 12, "offset": config["default_joint_pos"], "joint_ids": None}
    assert config["actions"] == {"JointPositionAction": {**action, "joint_names": [".*"]}}
    assert config["commands"]["base_velocity"]["ranges"]["lin_vel_y"] == [-0.4, 0.4]
    names = ["base_ang_vel", "projected_gravity", "velocity_commands", "joint_pos_rel", "joint_vel_rel", "last_action"]
    assert list(config["observations"]) == names
    assert config["observations"]["last_action"] == {"params": {}, "clip": None, "scale": [1] * 12, "history_length": 1}


def test_the_network_has_the_controllers_names_and_shapes_and_the_trainers_clip(files):
    session = onnxruntime.InferenceSession(files / "exported" / "policy.onnx")
    ports = [(port.name, port.shape) for port in (*session.get_inputs(), *session.get_outputs())]
    assert ports == [("obs", [1, 45]), ("actions", [1, 12])]
    assert np.abs(session.run(None, {"obs": np.full((1, 45), 50, np.float32)})[0]).max() == 1
    assert verdict_in(files) == "not_checked"


def test_gains_go_by_motor_and_all_else_by_action(tmp_path):
    words = ("eval.task.stiffness.FL_calf_joint=21", "eval.task.action_scale.FL_calf_joint=0.3")
    status, output = export(tmp_path, *words, "eval.task.target_high.FL_calf_joint=-1.45", "eval.task.commands.x=[2,2]")
    assert status == 0, output
    config = config_in(tmp_path / "files")
    action = config["actions"]["JointPositionAction"]
    assert config["stiffness"].index(21) == SDK_ORDER.index("FL_calf_joint")
    assert action["scale"].index(0.3) == action["clip"].index([-np.inf, -1.45]) == ORDER.index("FL_calf_joint")
    assert config["commands"]["base_velocity"]["ranges"]["lin_vel_x"] == [-0.8, 0.8], "a test's commands stay behind"


@pytest.mark.slow
def test_a_history_by_time_and_another_order_of_actions_stop_a_controller_that_would_misread_them(tmp_path):
    env = blind_env()
    env["observations"]["policy"]["history_length"] = 2
    clock = "eval.task.observations.clock={term:gait_phase,params:{period:0.6,standstill:0.1},history:2}"
    words = ("eval.task.history_order=time", f"eval.task.action_joints=[{','.join(SDK_ORDER)}]", clock)
    status, output = export(tmp_path, *words, "eval.task.observation_clip=0.9", inputs=94, env=env)
    assert status == 0, output
    config = config_in(tmp_path / "files")
    assert config["joint_ids_map"] == list(range(12))
    assert config["observations"]["joint_vel_rel"]["params"]["asset_cfg"]["joint_ids"] == [*map(SDK_ORDER.index, ORDER)]
    assert list(config["observations"])[-2:] == ["use_gym_history", "scale_first"]
    assert config["observations"]["use_gym_history"] is True
    assert config["observations"]["gait_phase_my"]["params"] == {"period": 0.6}
    assert "gait clock starts two control steps further on" in output


@pytest.mark.parametrize(
    ("words", "named"),
    [
        (["observations.speed.term=base_lin_vel"], "speed (base_lin_vel), and the robot does not measure"),
        (["observations.scan.term=height_scan"], "scan (height_scan), and the robot does not measure"),
        (["observations.load.term=joint_effort"], "load is joint_effort, which the controller does not compute"),
        (["observations.base_ang_vel.params.frame=world"], "base_ang_vel with frame=world"),
        (["observations.again.term=last_action"], "again is a second last_action"),
        (["observations.joint_vel_rel.delay=1"], "eval.task.observations.joint_vel_rel.delay=0"),
        (["observations.last_action.history=2", "newest_first=True"], "newest_first"),
        (["observations.last_action.history=2", "history_order=time"], "gives all terms one length"),
        (["action_joints=[.*_thigh_joint,.*_calf_joint]"], "RR_hip_joint were held at the default pose"),
        (["stiffness.FL_hip_joint=0"], "gives FL_hip_joint no stiffness"),
        (["motor_order=[FR_hip_joint]"], "does not so name FL_hip_joint"),
    ],
)
def test_what_the_controller_cannot_do_is_refused_by_name(tmp_path, words, named):
    status, output = export(tmp_path, *(f"eval.task.{word}" for word in words))
    assert status == 2
    assert named in output
    assert not (tmp_path / "files").exists()


@pytest.mark.parametrize(
    ("key", "spoil", "named"),
    [
        ("joint_ids_map", lambda motors: motors[::-1], "its target for"),
        ("observations", lambda terms: dict(reversed(terms.items())), "its target for"),
        ("damping", lambda gains: [*gains[:-1], 9.0], "damping of RL_calf_joint is 9"),
        ("step_dt", lambda period: period / 2, "control period is 0.01"),
    ],
)
def test_files_that_act_otherwise_leave_the_earlier_ones_untouched(run, files, monkeypatch, key, spoil, named):
    encode, before = unitree_files.encode, contents_of(files)
    monkeypatch.setattr(
        unitree_files, "encode", lambda config, names: encode({**config, key: spoil(config[key])}, names)
    )
    status, output = run_cli("export", run, "format=unitree", f"out={files}")
    assert status == 2
    assert named in output
    assert contents_of(files) == before


def test_a_network_without_the_tasks_clip_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(unitree_files, "for_controller", lambda *given: for_controller(*given[:3], np.inf))
    status, output = export(tmp_path, "eval.task.action_clip=0.9")
    assert status == 2
    assert "on large observations its actions differ" in output


@pytest.mark.parametrize("name", ["params/deploy.yaml", "exported/policy.onnx"])
def test_a_file_that_is_not_as_an_export_left_it_is_never_replaced(run, files, name):
    (files / name).write_bytes((files / name).read_bytes().replace(b"16.0", b"18.0").replace(b"weights", b"learned"))
    before = contents_of(files)
    status, output = run_cli("export", run, "format=unitree", f"out={files}")
    assert status == 2
    assert f"{name}: it is there already" in output
    assert contents_of(files) == before


@pytest.mark.parametrize("failing", ["a", "b"])
def test_a_write_that_fails_leaves_no_new_file_beside_an_old_one(tmp_path, monkeypatch, failing):
    put_in_place(tmp_path, {"a": b"old", "b": b"old"})
    before, replace = contents_of(tmp_path), os.replace

    def on_full_disk(source, target):
        if Path(target).name == failing:
            raise OSError(errno.ENOSPC, "No space left on device")
        replace(source, target)

    monkeypatch.setattr(os, "replace", on_full_disk)
    with pytest.raises(OSError, match="No space"):
        put_in_place(tmp_path, {"a": b"new", "b": b"new"})
    assert contents_of(tmp_path) == before


@pytest.mark.slow
def test_an_export_in_the_output_folder_follows_the_verdict(run):
    succeeds("export", run, "format=unitree")
    succeeds("check", run, LOOSE, *FEW)
    assert verdict_in(run / "eval" / "unitree" / "best") == "ship"
    succeeds("export", run, "format=unitree")
    succeeds("play", run, "headless=True", *FEW, "eval.task.stiffness=15")
    assert not (run / "eval" / "unitree" / "best" / "exported" / "policy.onnx").exists()


@pytest.mark.slow
def test_the_exported_folder_is_a_run_that_plays_and_can_be_checked(exported_once, files):
    robot = f"robot={exported_once / 'quadruped.urdf'}"
    succeeds("check", files, robot, LOOSE, *FEW, "eval.task.episode_seconds=2")


def model_of(nodes, inputs, outputs, opset=17):
    inputs, outputs = (
        [helper.make_tensor_value_info(name, TensorProto.FLOAT, (1, 2)) for name in names]
        for names in (inputs, outputs)
    )
    graph = helper.make_graph(nodes, "policy", inputs, outputs, [numpy_helper.from_array(np.float32(2), "two")])
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", opset)]).SerializeToString()


def test_a_foreign_network_keeps_only_its_actions_in_a_form_that_an_older_runtime_reads():
    nodes = [helper.make_node("Neg", ["x"], ["obs"]), helper.make_node("Mul", ["obs", "two"], ["action"])]
    content = model_of(
        [*nodes, helper.make_node("Abs", ["x"], ["actions_before"])], ["x"], ["actions_before", "action"]
    )
    adapted = for_controller(content, 2, 2, 5.0)
    onnx.checker.check_model(model := onnx.load_from_string(adapted))
    assert model.ir_version <= 10
    (actions,) = onnxruntime.InferenceSession(adapted).run(None, {"obs": np.float32([[1, -9]])})
    assert actions.tolist() == [[-2, 5]]


def test_a_network_with_a_memory_or_a_later_opset_is_refused():
    nodes = [helper.make_node("Add", ["obs", "h_in"], [name]) for name in ("actions", "h_out")]
    with pytest.raises(UsageError, match="recurrent"):
        for_controller(model_of(nodes, ["obs", "h_in"], ["actions", "h_out"]), 2, 2, np.inf)
    with pytest.raises(UsageError, match="opset 23"):
        for_controller(model_of([helper.make_node("Neg", ["obs"], ["a"])], ["obs"], ["a"], 23), 2, 2, np.inf)


@pytest.mark.slow
def test_an_unknown_order_of_motors_is_asked_for(tmp_path):
    run, robot = write_run(tmp_path, blind_env(), {1: random_actor(45)})
    quadruped.write(tmp_path, quadruped.urdf().replace("FR_", "FQ_"))
    words = ("export", run / "model_1.pt", robot, "format=unitree", f"out={tmp_path / 'files'}")
    status, output = run_cli(*words)
    assert status == 2
    assert "eval.task.motor_order" in output
    succeeds(*words, f"eval.task.motor_order=[{','.join(ORDER[::-1]).replace('FR_', 'FQ_')}]")
    assert config_in(tmp_path / "files")["joint_ids_map"] == list(range(11, -1, -1))


@pytest.mark.slow
def test_a_policy_that_was_trained_here_is_exported(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    robot, tiny = f"robot={quadruped.write(tmp_path)}", ("num_envs=8", "max_iterations=1", "task.episode_seconds=0.5")
    succeeds("train", "task=Velocity", robot, *tiny, "experiment=sighted", "headless=True")
    assert "task.observes_velocity=False" in run_cli("export", "runs/sighted", "format=unitree")[1]
    succeeds("train", "task=Velocity", robot, *tiny, "experiment=a", "headless=True", "task.observes_velocity=False")
    succeeds("export", "runs/a", *FEW, "format=unitree", "out=files")
    assert config_in(tmp_path / "files")["joint_ids_map"] == list(range(12))

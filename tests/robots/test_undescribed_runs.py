"""Runs without a config: an mjlab export that has only its metadata, and one that describes nothing."""

import numpy as np
import onnx
import pytest
import yaml
from onnx import helper, numpy_helper

import isaac_eval
from isaac_eval.errors import UsageError
from isaac_eval.run.request import make_job
from isaac_eval.run.resolve import resolve
from isaac_eval.tasks.rebuilt.first_task import first_task
from isaac_eval.tasks.robots.robot import load_robot
from tests.robots import files, quadruped, runs
from tests.robots.building import read_saved
from tests.support import run_cli, scores

ORDER = quadruped.ISAACLAB_ORDER
METADATA = {
    "run_path": "local",
    "joint_names": ",".join(ORDER),
    "joint_stiffness": ",".join([f"{runs.STIFFNESS:.3f}"] * 12),
    "joint_damping": ",".join([f"{runs.DAMPING:.3f}"] * 12),
    "default_joint_pos": ",".join(f"{files.pose_of(name):.3f}" for name in ORDER),
    "command_names": "twist",
    "observation_names": "base_lin_vel,base_ang_vel,projected_gravity,command,joint_pos,joint_vel,actions",
    "action_scale": str(runs.ACTION_SCALE),
}


def export(path, **changes):
    """The tests' walker as an ONNX file, with mjlab's metadata."""
    state = {key: value.numpy() for key, value in runs.walker().items()}
    constants = {"mean": state["obs_normalizer._mean"], "std": state["obs_normalizer._std"] + np.float32(0.01)}
    constants.update(low=np.float32(-1), high=np.float32(1), **{key: state[key] for key in state if "mlp" in key})
    steps = [("Sub", ["mean"], {}), ("Div", ["std"], {})]
    for layer in sorted({key.rpartition(".")[0] for key in state if "mlp" in key}):
        steps += [("Gemm", [f"{layer}.weight", f"{layer}.bias"], {"transB": 1}), ("Elu", [], {})]
    steps[-1] = ("Clip", ["low", "high"], {})
    names = ["obs", *map(str, range(len(steps) - 1)), "actions"]
    nodes = [helper.make_node(op, [a, *more], [b], **keys) for (op, more, keys), a, b in zip(steps, names, names[1:])]
    ports = [[helper.make_tensor_value_info(name, 1, [1, size])] for name, size in (("obs", 48), ("actions", 12))]
    weights = [numpy_helper.from_array(np.asarray(value), key) for key, value in constants.items()]
    graph = helper.make_graph(nodes, "policy", *ports, weights)
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8)
    helper.set_model_props(model, {**METADATA, **changes})
    path.parent.mkdir(exist_ok=True)
    onnx.save(model, path)
    return path


def rebuilt(target, robot, **changes):

    return resolve(make_job(target, {"robot": str(robot), "eval": {"task": changes}})).rebuilt


def test_an_export_walks_on_its_metadata_alone(tmp_path):
    changes = {"episode_seconds": 2, "armature": runs.ARMATURE, "commands": {"x": [-0.8, 0.8]}}
    policy, robot = export(tmp_path / "run" / "policy.onnx"), quadruped.write(tmp_path)
    metrics = isaac_eval.evaluate(policy, robot=str(robot), episodes=4, task=changes)["metrics"]
    assert metrics["fall_rate"] == 0
    assert metrics["velocity_error"] < 0.25


def test_an_exports_scales_clips_histories_and_imu_are_read_and_the_rest_is_listed(tmp_path):
    export(
        tmp_path / "run" / "policy.onnx",
        observation_names="base_ang_vel,command",
        observation_terms_scale="0.250,2.000;2.000;0.500",
        observation_terms_clip="-inf;inf,-1.000;1.000",
        observation_terms_history_length="3.000,0.000",
        joint_damping=",".join(["1.019"] * 12),
        action_scale=",".join(["0.250"] * 8 + ["0.500"] * 4),
        filter_hz="4",
    )
    task = rebuilt(tmp_path / "run", files.write_mjcf(tmp_path))
    turning, command = task.contract.observations
    assert (turning.scale, turning.clip, turning.history) == (0.25, None, 3)
    assert turning.params["rotation"] == pytest.approx([0, 0, 0, 1])
    assert (command.scale, command.clip, command.history) == ([2, 2, 0.5], (-1, 1), 1)
    assert task.contract.armature == pytest.approx(runs.STIFFNESS / (20 * np.pi) ** 2)
    assert task.task.built.motors.effort_limit.tolist() == [16] * 8 + [32] * 4
    for word in ("only names its observations", "control period", "filter_hz", "armatures"):
        assert word in " ".join(task.assumptions())


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"joint_names": METADATA["joint_names"] + ",neck"}, "13 joints, and quadruped.urdf has 12, without neck"),
        ({"joint_names": METADATA["joint_names"] + ",neck"}, "neck.*joint_damping has 12.*run_config=FILE"),
        ({"action_scale": "0.5,0.5"}, "action_scale has 2 numbers.*action_joints"),
        ({"joint_stiffness": ",".join("1" * 12), "joint_damping": ",".join("0" * 12)}, "gains lie outside MuJoCo"),
        ({"observation_names": "command,phase"}, "observation phase .* not known"),
        ({"observation_terms_scale": "1.0"}, "1 entries for 7 observations"),
    ],
)
def test_what_an_export_leaves_open_is_refused_by_name(tmp_path, changes, message):
    export(tmp_path / "run" / "policy.onnx", **changes)
    with pytest.raises(UsageError, match=message):
        _ = rebuilt(tmp_path / "run", quadruped.write(tmp_path)).task


def test_joints_that_the_model_lacks_are_dropped_once_the_driven_ones_are_named(tmp_path):
    lists = {key: f"1.5,{METADATA[key]}" for key in ("joint_stiffness", "joint_damping", "default_joint_pos")}
    export(tmp_path / "run" / "policy.onnx", joint_names=f"thumb,{METADATA['joint_names']}", **lists)
    task = rebuilt(tmp_path / "run", quadruped.write(tmp_path), action_joints=[".*_joint"])
    assert task.task.built.motors.stiffness.tolist() == [runs.STIFFNESS] * 12
    assert "no such joint: thumb" in " ".join(task.assumptions())


def test_exports_of_different_tasks_are_not_scored_as_one(tmp_path):
    export(tmp_path / "run" / "a.onnx")
    export(tmp_path / "run" / "b.onnx", run_path="other")
    assert rebuilt(tmp_path / "run", quadruped.write(tmp_path))
    export(tmp_path / "run" / "c.onnx", action_scale="0.1")
    with pytest.raises(UsageError, match=r"a\.onnx and c\.onnx .* action_scale differs"):
        rebuilt(tmp_path / "run", quadruped.write(tmp_path))


def test_a_first_task_file_is_written_once_and_played_only_when_no_question_is_open(tmp_path):
    run, robot = runs.write_run(tmp_path, env=False)
    path = run / "eval" / "first_task.yaml"
    play = (
        "play",
        run,
        "headless=True",
        "eval.episodes=2",
        "eval.retest_episodes=0",
    )
    status, output = run_cli(*play, robot)
    assert (status, output.count("first_task.yaml")) == (2, 2)
    task = yaml.safe_load(path.read_text())
    assert "48 inputs fit the usual terms with base_lin_vel" in task["open_questions"]["observations"]

    task.update(joint_order="isaaclab", episode_seconds=0.2, open_questions={"stiffness": "Which?"})
    path.write_text(yaml.dump(task))
    assert "already" in run_cli(*play, robot)[1]
    assert yaml.safe_load(path.read_text()) == task
    status, output = run_cli(*play, f"task_file={path}")
    assert status == 2
    assert "stiffness: Which?" in output
    assert scores(run) == []

    path.write_text(yaml.dump({**task, "open_questions": None}))
    assert run_cli(*play, f"task_file={path}", "eval.idle_priority=False")[0] == 0
    assert len(scores(run)) == 1


@pytest.mark.parametrize(("inputs", "outputs"), [(45, 12), (47, 12), (235, 12), (270, 12), (470, 12)])
def test_a_first_task_has_the_networks_size_where_a_usual_layout_does(tmp_path, inputs, outputs):

    robot = str(quadruped.write(tmp_path))
    task = yaml.safe_load(first_task(load_robot(robot), robot, inputs, outputs))
    assert task.pop("open_questions").keys() <= task.keys()
    assert read_saved(tmp_path, task).task.observe().shape == (1, inputs)

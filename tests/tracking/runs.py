"""Tracking runs of the tests' quadruped, laid out as each tool saves them.

In their clip it squats and rises, away from the origin and turned. Their policy takes the reference's angles for its
targets, which is all that such a clip needs.
"""

import functools
import tempfile
from pathlib import Path

import mujoco
import numpy as np
import torch
import yaml

from isaac_eval.run.request import make_job
from isaac_eval.run.resolve import resolve
from isaac_eval.tasks.robots.robot import load_robot
from tests.robots import quadruped, runs
from tests.robots.building import read_file
from tests.support import run_cli

FORMS = ("isaaclab", "export", "deploy")
SECONDS, HEADING, PLACE = 1.0, 0.6, (1.0, -0.5)
STIFFNESS, DAMPING, SCALE = 40.0, 1.5, 0.5
POSE = {"hip": 0.0, "thigh": 0.71, "calf": -1.43}
BODIES = ["base", *(f"{leg}_calf" for leg in quadruped.LEGS)]
OBSERVED = 24 + 6 + 12  # the command, the anchor's rotation and the joints
QUICK = ("headless=True", "eval.episodes=4", "eval.retest_episodes=0", "eval.idle_priority=False")
PACKAGE = "whole_body_tracking.tasks.tracking.mdp"


@functools.lru_cache
def model():
    with tempfile.TemporaryDirectory() as folder:
        return load_robot(str(quadruped.write(Path(folder)))).model


def configurations(times):
    """`qpos` at these times, with the feet on the ground. The joints are in the order of the file."""
    thigh = 0.8 + 0.3 * np.sin(2 * np.pi * np.asarray(times))
    turn = (np.cos(HEADING / 2), 0, 0, np.sin(HEADING / 2))
    return np.array([[*PLACE, 0.34 * np.cos(angle) + 0.02, *turn, *[0, angle, -2 * angle] * 4] for angle in thigh])


def columns(order):
    return [quadruped.FILE_ORDER.index(name) for name in order]


def tables(seconds=SECONDS, fps=50, order=quadruped.ISAACLAB_ORDER, change=lambda qpos: None):
    """The arrays of an .npz, worked out by MuJoCo. `change` may edit the configurations first."""
    qpos, data = configurations(np.arange(round(seconds * fps) + 1) / fps), mujoco.MjData(model())
    change(qpos)
    positions, quaternions = [], []
    for data.qpos[:] in qpos:
        mujoco.mj_kinematics(model(), data)
        positions.append(data.xpos[1:].copy())
        quaternions.append(data.xquat[1:].copy())
    joints = qpos[:, 7:][:, columns(order)]
    arrays = {
        "joint_pos": joints,
        "joint_vel": np.gradient(joints, 1 / fps, axis=0),
        "body_pos_w": np.array(positions),
        "body_quat_w": np.array(quaternions),
        "body_lin_vel_w": np.gradient(positions, 1 / fps, axis=0),
        "body_ang_vel_w": np.zeros_like(positions),
    }
    return {"fps": np.array([fps]), **{key: values.astype(np.float32) for key, values in arrays.items()}}


def write_npz(path, arrays=None):
    path.parent.mkdir(parents=True, exist_ok=True)
    np.savez(path, **(arrays or tables()))
    return path


def csv_rows(seconds=SECONDS, fps=30):
    """With quaternions as xyzw, and joints as the SDK numbers its motors, which is the order of the file."""
    qpos = configurations(np.arange(round(seconds * fps) + 1) / fps)
    return np.hstack((qpos[:, :3], qpos[:, [4, 5, 6, 3]], qpos[:, 7:]))


def write_csv(path, rows=None):
    path.parent.mkdir(parents=True, exist_ok=True)
    np.savetxt(path, csv_rows() if rows is None else rows, "%.7f", ",")
    return path


def default_pose():
    return np.array([POSE[name.split("_")[1]] for name in quadruped.ISAACLAB_ORDER])


def gains(share=1.0):
    """The matrix and the bias of a policy that takes this share of each move. It leads by what the damping costs."""
    weight = np.zeros((12, OBSERVED), np.float32)
    weight[:, :12], weight[:, 12:24] = share * np.eye(12) / SCALE, share * np.eye(12) * DAMPING / STIFFNESS / SCALE
    return weight, (-share * default_pose() / SCALE).astype(np.float32)


def actor(share=1.0):
    """The offset keeps its ELU where it is linear."""
    weight, bias = map(torch.from_numpy, gains(share))
    hidden = {"mlp.0.weight": weight, "mlp.0.bias": bias + 10}
    return {
        **hidden,
        "mlp.2.weight": torch.eye(12),
        "mlp.2.bias": torch.full((12,), -10.0),
        "distribution.std_param": torch.ones(12),
    }


def isaaclab_env(motion_file="/home/someone/project/motions/squat.npz", package=PACKAGE):
    """The keys of BeyondMimic's params/env.yaml that matter here."""
    env = runs.isaaclab_env(10.0)
    robot, named = env["scene"]["robot"], {"command_name": "motion"}
    robot["actuators"]["legs"].update(stiffness=STIFFNESS, damping=DAMPING)
    robot["soft_joint_pos_limit_factor"] = 0.95
    env["actions"]["joint_pos"]["scale"], env["events"] = SCALE, {}
    del env["scene"]["contact_forces"]
    command, anchor = runs.observation("generated_commands"), runs.observation("motion_anchor_ori_b")
    command["params"] = dict(named)
    anchor.update(func=f"{package}.observations:motion_anchor_ori_b", params=dict(named))
    env["observations"]["policy"] = {"command": command, "anchor": anchor, "joints": runs.observation("joint_pos_rel")}
    ends = {
        "anchor_pos": ("bad_anchor_pos_z_only", {"threshold": 0.1}),
        "anchor_ori": ("bad_anchor_ori", {"threshold": 0.8, "asset_cfg": runs.entity()}),
        "ee_body_pos": ("bad_motion_body_pos_z_only", {"threshold": 0.1, "body_names": BODIES[1:]}),
    }
    del env["terminations"]["base_contact"]
    for name, (function, params) in ends.items():
        env["terminations"][name] = {"func": f"{package}.terminations:{function}", "params": {**named, **params}}
    motion = {
        "class_type": f"{package}.commands:MotionCommand",
        "resampling_time_range": (1e9, 1e9),
        "asset_name": "robot",
        "motion_file": str(motion_file),
        "anchor_body_name": "base",
        "body_names": list(BODIES),
        "pose_range": {"x": (-0.02, 0.02), "yaw": (-0.1, 0.1)},
        "velocity_range": {"y": (-0.1, 0.1)},
        "joint_position_range": (-0.03, 0.03),
        "adaptive_alpha": 0.001,
    }
    return {**env, "commands": {"motion": motion}}


def deploy_yaml():
    pose = default_pose().tolist()
    term = {"params": {}, "clip": None, "scale": None, "history_length": 1}
    of_motion = {**term, "params": {"command_name": "motion"}}
    return {
        "joint_ids_map": columns(quadruped.ISAACLAB_ORDER),
        "step_dt": 0.02,
        "stiffness": [STIFFNESS] * 12,
        "damping": [DAMPING] * 12,
        "default_joint_pos": pose,
        "commands": {},
        "actions": {"JointPositionAction": {"scale": [SCALE] * 12, "offset": list(pose), "joint_ids": None}},
        "observations": {"motion_command": of_motion, "motion_anchor_ori_b": dict(of_motion), "joint_pos_rel": term},
    }


def write_export(path, arrays=None, share=1.0):
    """The policy as ONNX. With `arrays`, it also has BeyondMimic's motion and metadata."""
    import onnx
    from onnx import helper, numpy_helper

    def port(name, *shape):
        return helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, shape)

    constants = dict(zip(("weight", "bias"), gains(share)))
    nodes = [helper.make_node("Gemm", ["obs", "weight", "bias"], ["actions"], transB=1)]
    inputs, outputs, metadata = [port("obs", 1, OBSERVED)], [port("actions", 1, 12)], {}
    if arrays:
        inputs.append(port("time_step", 1, 1))
        constants["flat"] = np.array([1])
        nodes.append(helper.make_node("Reshape", ["time_step", "flat"], ["time"]))
        nodes.append(helper.make_node("Cast", ["time"], ["frame"], to=onnx.TensorProto.INT64))
        tracked = [model().body(name).id - 1 for name in BODIES]
        for key in (key for key in arrays if key != "fps"):
            constants[f"all {key}"] = table = arrays[key][:, tracked] if key.startswith("body") else arrays[key]
            nodes.append(helper.make_node("Gather", [f"all {key}", "frame"], [key]))
            outputs.append(port(key, 1, *table.shape[1:]))
        numbers = {"joint_stiffness": STIFFNESS, "joint_damping": DAMPING, "action_scale": SCALE}
        for key, value in {**numbers, "default_joint_pos": default_pose()}.items():
            metadata[key] = ",".join(f"{each:.3f}" for each in np.broadcast_to(value, 12))
        metadata.update(joint_names=",".join(quadruped.ISAACLAB_ORDER), body_names=",".join(BODIES))
        metadata.update(observation_names="command,motion_anchor_ori_b,joint_pos", command_names="motion")
        metadata.update(anchor_body_name="base", run_path="local")
    initializers = [numpy_helper.from_array(values, name) for name, values in constants.items()]
    graph = helper.make_graph(nodes, "policy", inputs, outputs, initializers)
    export = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 13)], ir_version=8)
    helper.set_model_props(export, metadata)
    path.parent.mkdir(parents=True, exist_ok=True)
    onnx.save(export, path)
    return path


def write_run(folder, form="isaaclab", actors=None, arrays=None):
    """The run in one of FORMS, and the settings that play it."""
    run, robot = folder / "run", f"robot={quadruped.write(folder)}"
    if form == "export":
        write_export(run / "squat.onnx", arrays or tables())
        return run, (robot,)
    if form == "deploy":
        write_export(run / "exported" / "policy.onnx")
        write_csv(run / "params" / "squat.csv")
        (run / "params" / "deploy.yaml").write_text(yaml.safe_dump(deploy_yaml(), sort_keys=False))
        return run, (robot, "eval.task.motion.fps=30")
    runs.write_run(folder, isaaclab_env(), actors or {100: actor()})
    agent = {"algorithm": {"class_name": "PPO"}, "actor": {"class_name": "MLPModel", "activation": "elu"}}
    (run / "params" / "agent.yaml").write_text(yaml.dump(agent))
    write_npz(run / "squat.npz", arrays)
    return run, (robot,)


def said(*words, status=0):
    actual, output = run_cli(*words)
    assert actual == status, output
    return output


def resolved(run, task=None, **settings):
    robot = str(next(folder / "quadruped.urdf" for folder in run.parents if (folder / "quadruped.urdf").is_file()))
    return resolve(make_job(run, {"robot": robot, "eval": {"task": task or {}}, **settings}))


def motion_of(run, **settings):
    return resolved(run, **settings).rebuilt.contract.motion


def read_env(folder, changes=None, arrays=None, env=None):
    """The task of an env.yaml with its motion beside it."""
    write_npz(folder / "squat.npz", arrays)
    (folder / "env.yaml").write_text(yaml.dump(env or isaaclab_env(), sort_keys=False))
    return read_file(folder / "env.yaml", quadruped.write(folder), changes)

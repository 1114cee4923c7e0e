"""The quadruped with wheels for feet, and its task as each tool saves it."""

import re

import yaml

from isaac_eval.trees import merge, nest
from tests.robots import files, quadruped, runs

LEGS, WHEELS = ".*_(hip|thigh|calf)_joint", ".*_foot_joint"
WHEEL_NAMES = [f"{leg}_foot_joint" for leg in quadruped.LEGS]
SCALE, DAMPING, RADIUS = 10.0, 0.5, 0.04


def write(folder):
    text = re.sub(r'(_foot_joint" type=)"fixed">', r'\1"continuous"><axis xyz="0 1 0"/>', quadruped.urdf())
    return quadruped.write(folder, text.replace('radius="0.02"', f'radius="{RADIUS}"'))


def isaaclab_env(action="JointVelocityAction", **keys):
    saved = runs.isaaclab_env()
    legs, moves = saved["scene"]["robot"]["actuators"]["legs"], saved["actions"]["joint_pos"]
    kind = moves["class_type"].replace("JointPositionAction", action)
    wheels = {**legs, "joint_names_expr": [WHEELS], "stiffness": 0.0, "damping": DAMPING}
    turns = {"class_type": kind, "joint_names": [WHEELS], "scale": SCALE, "offset": 0.0, **keys}
    edits = {"scene.robot.actuators.wheels": wheels, "actions.joint_pos.joint_names": [LEGS], "actions.wheels": turns}
    return merge(saved, nest(edits))


def mjlab_env(actuator, name="wheels", **keys):
    saved = files.mjlab_env()
    actuators = saved["scene"]["entities"]["robot"]["articulation"]["actuators"]
    actuators[0]["target_names_expr"] = saved["actions"]["joint_pos"]["actuator_names"] = [LEGS]
    actuators.append({"target_names_expr": [WHEELS], "armature": 0.01, **actuator})
    saved["actions"][name] = {"actuator_names": [WHEELS], "scale": SCALE, "offset": 0.0, **keys}
    return saved


def write_rl_sar(folder, order=None, **keys):
    """The path of a config.yaml. `order` lists the policy's joints, of which the wheels are optional."""
    motors = [*quadruped.FILE_ORDER, *WHEEL_NAMES]
    order = order or [*quadruped.ISAACLAB_ORDER, *WHEEL_NAMES]

    def each(leg, wheel):
        return [wheel if name in WHEEL_NAMES else leg(name) if callable(leg) else leg for name in order]

    base = {"dt": 0.005, "decimation": 4, "num_of_dofs": 16, "joint_names": motors, "joint_mapping": list(range(16))}
    config = {
        "model_name": "policy.pt",
        "observations": ["ang_vel", "gravity_vec", "commands", "dof_pos", "dof_vel", "actions"],
        "observations_history": [],
        "observations_history_priority": "time",
        **{"clip_obs": 100.0, "clip_actions_lower": each(-50.0, -50.0), "clip_actions_upper": each(50.0, 50.0)},
        **{"rl_kp": each(runs.STIFFNESS, 0.0), "rl_kd": each(runs.DAMPING, DAMPING), "fixed_kp": each(60.0, 0.0)},
        **{"lin_vel_scale": 2.0, "ang_vel_scale": 0.25, "dof_pos_scale": 1.0, "dof_vel_scale": 0.05},
        "commands_scale": [2.0, 2.0, 0.25],
        "num_of_dofs": len(order),
        "action_scale": each(runs.ACTION_SCALE, SCALE),
        "wheel_indices": [index for index, name in enumerate(order) if name in WHEEL_NAMES],
        "torque_limits": each(12.0, 3.0),
        "default_dof_pos": each(files.pose_of, 0.0),
        "joint_mapping": [motors.index(name) for name in order],
    }
    path = folder / "dog" / "walk" / "config.yaml"
    path.parent.mkdir(parents=True, exist_ok=True)
    (folder / "dog" / "base.yaml").write_text(yaml.dump({"dog": base}))
    path.write_text(yaml.dump({"dog/walk": {**config, **keys}}))
    return path

"""Each motor against Isaac Lab's own actuator class, on the same targets and states.

ACTUATOR_NETS may name a folder with anydrive_v3_lstm.pt and unitree_go1.pt, which then replace the tests' networks.
"""

import os
from pathlib import Path

import numpy as np
import pytest
import torch
from isaaclab import actuators
from isaaclab.envs import mdp
from isaaclab.utils import replace
from isaaclab.utils.io import dump_yaml
from isaaclab.utils.types import ArticulationActions
from isaaclab_assets.robots.anymal import ANYDRIVE_3_LSTM_ACTUATOR_CFG
from isaaclab_assets.robots.spot import SPOT_CFG
from isaaclab_assets.robots.unitree import GO1_ACTUATOR_CFG
from isaaclab_tasks.utils import parse_env_cfg

from tests.robots import actuator_nets, files, quadruped, runs
from tests.robots.peer import ask, assert_same

pytestmark = pytest.mark.slow

ENVS, STEPS, NAMES = 8, 12, quadruped.ISAACGYM_ORDER
POSE = torch.tensor([files.pose_of(name) for name in NAMES])
PD = {"joint_names_expr": [".*"], "stiffness": 9.0, "damping": 0.7}
MOTORS = {
    "implicit": actuators.ImplicitActuatorCfg(**PD, joint_effort_limit=8.0),
    "ideal": actuators.IdealPDActuatorCfg(**PD, actuator_effort_limit=8.0),
    "dc": actuators.DCMotorCfg(**PD, actuator_effort_limit=8.0, saturation_effort=12.0, actuator_velocity_limit=9.0),
    "remotized": replace(SPOT_CFG.actuators["spot_knee"], joint_names_expr=[".*"], max_delay=0),
    "lstm": replace(ANYDRIVE_3_LSTM_ACTUATOR_CFG, joint_names_expr=[".*"]),
    "mlp": replace(GO1_ACTUATOR_CFG, joint_names_expr=[".*"]),
}
PUBLISHED = {"lstm": "anydrive_v3_lstm.pt", "mlp": "unitree_go1.pt"}
ACTIONS = {  # each with the field of Isaac Lab's command that it fills, and a scale that reaches the limits
    "position": (mdp.JointPositionActionCfg, "joint_positions", 1.0),
    "velocity": (mdp.JointVelocityActionCfg, "joint_velocities", 10.0),
    "effort": (mdp.JointEffortActionCfg, "joint_efforts", 5.0),
}
CASES = [(motor, action) for motor in MOTORS for action in ACTIONS if motor not in PUBLISHED or action == "position"]


def network_file(motor, folder):
    if published := os.environ.get("ACTUATOR_NETS"):
        return str(Path(published, PUBLISHED[motor]))
    return str(actuator_nets.save(getattr(actuator_nets, motor)(), folder / f"{motor}.pt"))


def their_torques(folder, motor, action):
    """Leaves the task, and the states on which the actuator was asked, in the folder."""
    cfg, settings = parse_env_cfg("Isaac-Velocity-Flat-UnitreeGo2"), MOTORS[motor]
    if motor in PUBLISHED:
        settings = replace(settings, network_file=network_file(motor, folder))
    kind, field, scale = ACTIONS[action]
    cfg.scene.robot.actuators = {"all": settings}
    cfg.scene.robot.init_state.joint_pos = runs.POSE
    cfg.actions.joint_pos = kind(asset_name="robot", joint_names=[".*"], scale=scale)
    dump_yaml(str(folder / "env.yaml"), cfg)
    actions, positions, velocities = torch.randn(3, STEPS, ENVS, 12, generator=torch.Generator().manual_seed(0))
    positions, velocities = positions + POSE, 5 * velocities
    np.savez(folder / "states.npz", joint_names=NAMES, action=actions, joint_pos=positions, joint_vel=velocities)
    actuator, torques = settings.class_type(settings, NAMES, slice(None), ENVS, "cpu"), []
    actuator.reset(slice(None))
    for given, position, velocity in zip(actions, positions, velocities):
        command = {name: torch.zeros(ENVS, 12) for _, name, _ in ACTIONS.values()}
        command[field] = scale * given + POSE * (action == "position")
        actuator.compute(ArticulationActions(**command), position, velocity)
        torques.append(actuator.applied_effort.numpy().copy())
    return np.array(torques)


@pytest.fixture(scope="module")
def torques(tmp_path_factory):
    folders = [tmp_path_factory.mktemp("_".join(case)) for case in CASES]
    theirs = [their_torques(folder, *case) for folder, case in zip(folders, CASES)]
    ours = ask("drive", quadruped.write(folders[0]), *(folder / "env.yaml" for folder in folders))
    return {case: [{"torque": np.array(each)} for each in pair] for case, *pair in zip(CASES, theirs, ours)}


@pytest.mark.parametrize(("motor", "action"), CASES)
def test_a_motor_gives_the_torques_of_isaac_labs_class(torques, motor, action):
    assert_same(*torques[motor, action], "torque", 1e-3)

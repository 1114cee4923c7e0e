"""A model of Unitree's controller, which knows nothing but the files that it loads and the robot's readings.

It shares no code with the task that was scored, so that a mistake in the files shows as a difference between the two.
"""

from __future__ import annotations

import math
from collections import deque
from pathlib import Path
from typing import NamedTuple

import numpy as np
from scipy.spatial.transform import Rotation

from isaac_eval.deploy.unitree.config import ANCHOR, AXES, KEYBOARD, WAIST
from isaac_eval.deploy.unitree.folder import CONFIG, NETWORK
from isaac_eval.deploy.unitree.motion import Clip
from isaac_eval.deploy.unitree.network import INPUT, OUTPUT
from isaac_eval.formats.yaml_data import read_yaml
from isaac_eval.scene.transforms import from_wxyz
from isaac_eval.settings import Limits
from isaac_eval.tasks.rebuilt.readers.deploy import RESTING_CLOCK, STANDSTILL
from isaac_eval.trainers.onnx.checkpoints import read_model
from isaac_eval.trainers.onnx.session import LimitedSession
from isaac_eval.trees import Tree, lookup


class LowState(NamedTuple):
    """What the robot reports at one moment."""

    quaternion: np.ndarray  # of the IMU, wxyz
    gyroscope: np.ndarray
    positions: np.ndarray  # by motor, as is the next
    velocities: np.ndarray
    joystick: np.ndarray  # ahead, to the left and anticlockwise


class Controller:
    """Plays the policy in a folder, step by step."""

    def __init__(self, folder: Path, limits: Limits, clip: Clip | None) -> None:
        self._clip = clip
        self.config: Tree = read_yaml(folder / CONFIG, limits)
        self.motors: list[int] = self.config["joint_ids_map"]
        self._session = LimitedSession(read_model((folder / NETWORK).read_bytes()))
        self._terms = {name: term for name, term in self.config["observations"].items() if isinstance(term, dict)}
        self._histories: dict[str, deque[np.ndarray]] = {
            name: deque(maxlen=term["history_length"]) for name, term in self._terms.items()
        }
        self.action, self._steps = np.zeros(len(self.motors), np.float32), 0

    def reset(self, state: LowState) -> None:
        """Takes over the robot, and fills each history with what it reports now."""
        self.action, self._steps = np.zeros_like(self.action), 0
        for name, history in self._histories.items():
            history.extend([self._observed(name, state)] * self._terms[name]["history_length"])

    def step(self, state: LowState) -> np.ndarray:
        """The target of each of `motors`."""
        for name, history in self._histories.items():
            history.append(self._observed(name, state))
        histories = list(self._histories.values())
        groups = zip(*histories) if self.config["observations"].get("use_gym_history") else histories
        self.action = self.infer(np.concatenate([values for group in groups for values in group]))
        self._steps += 1
        term = self.config["actions"]["JointPositionAction"]
        targets = self.action * np.array(term["scale"]) + term["offset"]
        return targets.clip(*np.transpose(term["clip"])) if term["clip"] else targets

    def infer(self, observation: np.ndarray) -> np.ndarray:
        """The network's actions for one observation."""
        return self._session.run([OUTPUT], {INPUT: observation.astype(np.float32)[None]})[0][0]

    def _observed(self, name: str, state: LowState) -> np.ndarray:
        term = self._terms[name]
        values = self._computed(name, term["params"], state)
        values = values[chosen] if (chosen := lookup(term, "params.asset_cfg.joint_ids")) else values
        return (values.clip(*term["clip"]) if term["clip"] else values) * term["scale"]

    def _computed(self, name: str, params: Tree, state: LowState) -> np.ndarray:
        if name in ("velocity_commands", KEYBOARD):
            return self._command(state)
        if name == RESTING_CLOCK and np.linalg.norm(self._command(state)) < STANDSTILL:
            return np.zeros(2)
        if name in ("gait_phase", RESTING_CLOCK):
            # The real clock is two steps further on from the start, which no file can change. The export says so.
            angle = 2 * math.pi * self._steps * self.config["step_dt"] / params["period"]
            return np.array([math.sin(angle), math.cos(angle)])
        if self._clip and name in ("motion_command", ANCHOR):
            quaternion, positions, velocities = (rows[min(self._steps, len(rows) - 1)] for rows in self._clip)
            if name == "motion_command":
                return np.concatenate((positions[self.motors], velocities[self.motors]))
            # The real one first turns the clip to the robot's heading. This robot starts in the clip's own world.
            turn = _torso(state.quaternion, state.positions).inv() * _torso(quaternion, positions)
            return turn.as_matrix()[:, :2].ravel()
        if name == "projected_gravity":
            return from_wxyz(state.quaternion).inv().apply([0.0, 0.0, -1.0])
        return {
            "base_ang_vel": state.gyroscope,
            "joint_pos": state.positions[self.motors],
            "joint_pos_rel": state.positions[self.motors] - self.config["default_joint_pos"],
            "joint_vel_rel": state.velocities[self.motors],
            "last_action": self.action,
        }[name]

    def _command(self, state: LowState) -> np.ndarray:
        ranges = self.config["commands"]["base_velocity"]["ranges"]
        return state.joystick.clip(*np.transpose([ranges[axis] for axis in AXES.values()]))


def _torso(quaternion: np.ndarray, positions: np.ndarray) -> Rotation:
    return from_wxyz(quaternion) * Rotation.from_euler("ZXY", positions[WAIST])

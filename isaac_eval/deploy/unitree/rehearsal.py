"""Lets the controller drive the simulated robot from the files that were written, beside the policy that was scored."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Mapping, Sequence

import numpy as np
import torch

from isaac_eval.deploy.unitree.controller import Controller, LowState
from isaac_eval.errors import UsageError
from isaac_eval.spaces import Observation
from isaac_eval.tasks.rebuilt.mdp.robot_state import RobotState

if TYPE_CHECKING:
    from isaac_eval.envs.mujoco.rebuilt import RebuiltEnv
    from isaac_eval.policy.policy import Policy

_STEPS, _COMMAND_STEPS = 200, 40
_TOLERANCE = 1e-3  # rad, or of an action's size: well above float32's rounding, and below any mistake
_SPREADS = np.geomspace(0.5, 1000, 12)  # of random observations, which so reach every clip


class Rehearsal:
    """One robot, which the controller and the scored policy both watch. Its methods raise UsageError if they differ."""

    def __init__(self, controller: Controller, policy: Policy, env: RebuiltEnv, motor_order: Sequence[str]) -> None:
        self._controller, self._policy, self._env = controller, policy, env
        self._task, self._order = env.task, list(motor_order)
        self._names = env.task.built.joints.names
        self._driven = [self._names.index(motor_order[motor]) for motor in controller.motors]

    def check_settings(self) -> None:
        """Compares the period and the gains, which show in no target."""
        config, built = self._controller.config, self._task.built
        _require("control period", config["step_dt"], built.contract.control_period)
        for key in ("stiffness", "damping"):
            for motor, joint in zip(self._controller.motors, self._driven):
                _require(f"{key} of {self._names[joint]}", config[key][motor], getattr(built.motors, key)[joint])

    def check_clips(self) -> None:
        """Compares the two networks on observations far beyond those of an episode."""
        contract, random = self._task.built.contract, np.random.default_rng(0)
        observation_clip, action_clip = contract.observation_clip or math.inf, contract.action_clip or math.inf
        for spread in _SPREADS:
            observation = random.normal(0, spread, len(self._task.observation_names)).astype(np.float32)
            seen = torch.from_numpy(observation).clamp(-observation_clip, observation_clip)
            scored = self._policy.act(seen[None])[0].numpy()
            gap = np.abs(self._controller.infer(observation) - scored.clip(-action_clip, action_clip)).max()
            if not gap <= _TOLERANCE * max(1.0, np.abs(scored).max(), spread / 10):
                raise _refusal(f"on large observations its actions differ by {gap:.2g}")

    def play(self, ranges: Mapping[str, Sequence[float]]) -> float:
        """Plays a few seconds, with commands from these ranges. Returns the largest difference of a target, in rad."""
        env, controller, random = self._env, self._controller, np.random.default_rng(0)
        self._steer(ranges, None)
        observation: Observation = env.reset(0)
        is_new, largest = True, 0.0
        for step in range(1, _STEPS + 1):
            state = self._low_state()
            if is_new:
                controller.reset(state)
            theirs = controller.step(state)
            env.apply(self._policy.act(observation))
            ours = self._task.control()[0, self._driven].numpy()
            gaps = np.abs(theirs - ours)
            if not (gaps <= _TOLERANCE * np.maximum(1, np.abs(ours))).all():
                worst = int(gaps.argmax())
                raise _refusal(
                    f"in step {step} its target for {self._names[self._driven[worst]]} is {theirs[worst]:.4g}, "
                    f"where that policy's is {ours[worst]:.4g}"
                )
            largest = max(largest, float(gaps.max()))
            if step % _COMMAND_STEPS == 0:
                self._steer(ranges, random)
            # The controller's action moves the robot, so both see one last action, and no rounding builds up.
            outcome = env.step(torch.from_numpy(controller.action)[None])
            observation, is_new = outcome.observation, bool(outcome.first)
        return largest

    def _steer(self, ranges: Mapping[str, Sequence[float]], random: np.random.Generator | None) -> None:
        """Moves the joystick at random, or else lets go of it."""
        if ranges:
            low, high = np.transpose(list(ranges.values()))
            self._env.steer(np.clip(random.uniform(low, high) if random else 0.0, low, high).tolist())

    def _low_state(self) -> LowState:
        robot = RobotState(self._task)

        def by_motor(values: torch.Tensor) -> np.ndarray:
            named = dict(zip(self._names, values[0].tolist()))
            return np.array([named.get(name, 0.0) for name in self._order])

        quaternion, gyroscope, joystick = (
            np.array(each[0].tolist()) for each in (robot.quaternion, robot.angular_velocity, robot.command)
        )
        return LowState(quaternion, gyroscope, by_motor(robot.joint_position), by_motor(robot.joint_velocity), joystick)


def _require(what: str, written: float, scored: float) -> None:
    if not math.isclose(written, scored, rel_tol=1e-6):
        raise _refusal(f"its {what} is {written:g}, where the task's is {scored:g}")


def _refusal(cause: str) -> UsageError:
    return UsageError(f"The controller would not act as the policy that was scored: {cause}. Nothing was written.")

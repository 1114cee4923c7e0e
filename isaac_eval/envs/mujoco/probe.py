"""A rebuilt task in which each env plays a scripted episode, and every physics step is recorded."""

from __future__ import annotations

import math
from typing import NamedTuple, Sequence

import numpy as np
import torch
from scipy.spatial.transform import Rotation
from torch import Tensor

from isaac_eval.envs.mujoco.rebuilt import RebuiltEnv
from isaac_eval.envs.protocol import Step
from isaac_eval.physics.threaded import ThreadedPhysics
from isaac_eval.scene.trajectory import Trajectory
from isaac_eval.tasks.rebuilt.mdp.held_pose import hold
from isaac_eval.tasks.rebuilt.mdp.manoeuvres import Manoeuvre, Script
from isaac_eval.tasks.rebuilt.model.action_terms import held_targets
from isaac_eval.tasks.rebuilt.model.feet import Feet


class Part(NamedTuple):
    """What one env plays."""

    manoeuvre: Manoeuvre
    script: Script


class Probe:
    """An Env over one that was built on the CPU for a `probed` request. Each env plays one episode after a reset.

    A manoeuvre lasts its own time, whatever the length of the task's episodes.
    """

    def __init__(self, env: RebuiltEnv, parts: Sequence[Part]) -> None:
        assert isinstance(env.physics, ThreadedPhysics)
        self.inner, self.spec = env, env.spec
        self.playing = torch.ones(len(parts), dtype=torch.bool)
        self._physics, self._task, self._parts = env.physics, env.task, parts
        built = env.task.built
        self._motors = np.flatnonzero(~built.motors.is_passive)
        self._feet = Feet(built.model, built.robot, built.stance)
        self._lengths = [max(1, self._steps_in(part.manoeuvre.seconds)) for part in parts]
        overtimes = (self._steps_in(part.manoeuvre.overtime_seconds) for part in parts)
        self._ends = [length + overtime for length, overtime in zip(self._lengths, overtimes)]
        self._states: list[list[np.ndarray]] = []  # of this control step's physics steps, as are the next
        self._readings: list[np.ndarray] = []
        env.watch = self._before_physics_step

    def _steps_in(self, seconds: float) -> int:
        return math.ceil(seconds / self.spec.step_time - 1e-6)

    def reset(self, seed: int) -> Tensor:
        self._steps = 0
        self._recorded: list[list[np.ndarray]] = [[] for _ in self._parts]
        self._endings: dict[int, tuple[bool, dict[str, float]]] = {}
        self.playing.fill_(True)
        self._steer()
        self.inner.reset(seed)
        hold(self._task, torch.tensor([part.manoeuvre.starts_held for part in self._parts]), seed)
        return self.inner.set_state(self.inner.get_state())

    def _steer(self) -> None:
        """Gives each env the command that its script has for the next step that the policy decides on."""
        if self._parts[0].script:
            now = (self._steps + 0.5) * self.spec.step_time
            due = [[command for start, command in part.script if start <= now][-1] for part in self._parts]
            self._task.command_term.steer(due)

    def step(self, actions: Tensor) -> Step:
        self._steps += 1
        self._steer()
        self._states, self._readings = [], []
        step = self.inner.step(actions)
        self._readings.append(self._physics.latest_readings())
        rows = self._rows()
        for env in self.playing.nonzero()[:, 0].tolist():
            diverged = bool(step.outcomes["diverged"][env])
            if self._steps <= self._lengths[env]:
                # Once the physics has blown up, its numbers mean nothing.
                self._recorded[env].append(np.nan_to_num(rows[: 1 if diverged else None, env], True, 0.0, 0.0, 0.0))
            is_judged = self._steps * self.spec.step_time > self._parts[env].manoeuvre.grace_seconds
            fell = diverged or (is_judged and bool(step.terminated[env]))
            if fell or self._steps == self._ends[env]:
                self.playing[env] = False
                self._endings[env] = fell, {name: float(values[env]) for name, values in step.metrics.items()}
        return step

    @property
    def progress(self) -> float:
        """The share of the longest episode that has been played."""
        return self._steps / max(self._ends)

    def _before_physics_step(self, targets: Tensor) -> None:
        task = self._task
        if self._states:  # a physics step's forces are known once it has been taken
            self._readings.append(self._physics.latest_readings())
        pose = task.base_pose if task.built.contract.fixed_base else task.configuration()[:, :7]
        joints = task.qpos[:, task.position_columns], task.qvel[:, task.velocity_columns], targets
        of_base = (values.numpy().copy() for values in (pose, task.base_velocity, task.command))
        self._states.append([*(values.numpy()[:, self._motors] for values in joints), *of_base])

    def _rows(self) -> np.ndarray:
        """(physics steps, envs, columns) of the last control step. `_widths` tells the columns apart."""
        readings = np.concatenate(self._readings)
        with np.errstate(all="ignore"):
            forces = readings[:, self._motors], *self._feet.force_and_slip(readings)
            columns = [*map(np.concatenate, zip(*self._states)), *forces]
            self._widths = [each.shape[1] for each in columns]
            return np.hstack(columns).astype(np.float32).reshape(len(self._states), len(self._parts), -1)

    def episode(self, env: int) -> Trajectory:
        """What this env played, once it has ended."""
        columns = np.split(np.concatenate(self._recorded[env]), np.cumsum(self._widths)[:-1], axis=1)
        position, velocity, target, pose, base_velocity, command, torque, foot_force, foot_slip = columns
        joints, (fell, metrics) = self._task.built.joints, self._endings[env]
        start = joints.values("default_pose", 0)
        if not self._parts[env].manoeuvre.starts_held:
            start[self._motors] = position[0]
        return Trajectory(
            physics_step=self.spec.physics_step,
            joints=[joints.names[index] for index in self._motors],
            held=held_targets(self._task.built.actions, start)[self._motors],
            position=position,
            velocity=velocity,
            target=target,
            torque=torque,
            base_position=pose[:, :3],
            base_quaternion=pose[:, 3:],
            linear_velocity=Rotation.from_quat(pose[:, [4, 5, 6, 3]]).inv().apply(base_velocity[:, :3]),
            angular_velocity=base_velocity[:, 3:],
            command_names=self._task.command_term.names,
            command=command,
            feet=self._feet.names,
            foot_force=foot_force,
            foot_slip=foot_slip,
            fell=fell,
            metrics=metrics,
        )

    def close(self) -> None:
        self.inner.close()

"""The built-in simulator for a task that a contract describes."""

from __future__ import annotations

import dataclasses
import math
from typing import Callable, Sequence

import numpy as np
import torch
from mujoco import MjModel
from torch import Tensor

from isaac_eval.envs.mujoco.builtin import BuiltinEnv
from isaac_eval.envs.protocol import Marked, Seekable, Staged, Steerable
from isaac_eval.envs.request import EnvRequest
from isaac_eval.physics.protocol import Physics
from isaac_eval.scene.ghost import with_ghost
from isaac_eval.scene.shapes import Scene
from isaac_eval.spaces import Continuous
from isaac_eval.tasks.rebuilt.contract import Contract, parse
from isaac_eval.tasks.rebuilt.mdp.commands import ClipCommand
from isaac_eval.tasks.rebuilt.mdp.robot_state import RobotState
from isaac_eval.tasks.rebuilt.model.build import build_model
from isaac_eval.tasks.rebuilt.registry import has_users_terms
from isaac_eval.tasks.rebuilt.source.terms import ContactsNeeded, refuse_before_building
from isaac_eval.tasks.rebuilt.task import ContractTask
from isaac_eval.tasks.robots.robot import load_robot

_LEASH = 0.5  # m: the farthest that a ghost is drawn from its robot, which may drift out of view over a long clip


def make_env(request: EnvRequest, *, warp: bool = False) -> RebuiltEnv:
    """The env of the contract that the request's `task` holds as a tree."""
    contract = parse(request.task, "task.")
    refuse_before_building(contract, request.source)
    try:
        return _build(contract, request, warp, has_run_contacts=False)
    except ContactsNeeded:  # they slow the physics, so a model gets them only once a term has asked
        return _build(contract, request, warp, has_run_contacts=True)


def _build(contract: Contract, request: EnvRequest, warp: bool, has_run_contacts: bool) -> RebuiltEnv:
    built = build_model(contract, load_robot(contract.robot), request.probed, has_run_contacts, warp)
    settings = {
        "robot_model": built,
        "source": request.source,
        "is_noisy": request.training or request.probed,
        "episodeLength": contract.episode_steps,
        "clipActions": contract.action_clip,
        "clipObservations": contract.observation_clip,
    }
    return RebuiltEnv.build(
        ContractTask, settings, built.model, built.substeps, contract.training_scales, request, warp
    )


class RebuiltEnv(BuiltinEnv):
    """The built-in simulator on a `ContractTask`. It is Instrumented, and has the abilities that its task allows."""

    task: ContractTask
    watch: Callable[[Tensor], None] | None = None  # is shown the motors' targets before each physics step

    def __init__(self, task: ContractTask, physics: Physics, training: bool = False) -> None:
        super().__init__(task, physics, training)
        contract = task.built.contract
        has_users_family = not type(contract).__module__.startswith("isaac_eval.")
        has_users_motors = bool(task.built.motors.is_registered.any())
        self.is_users_code = has_users_family or has_users_terms(contract) or has_users_motors
        self.joint_names, self.termination_names = task.built.joints.names, task.termination_manager.names
        self.joint_actions = task.built.joints.kinds_of_action
        if task.source_terms:  # they keep their state in Python, so no step is recorded and no rollouts share an env
            self.lacks, self.is_users_code, self.steps_in_bulk = (*self.lacks, Staged), True, False
        if not task.task_spec.controls:
            self.lacks = (*self.lacks, Steerable)
        if not task.task_spec.markers:
            self.lacks = (*self.lacks, Marked)
        self._clip = task.command_term if isinstance(task.command_term, ClipCommand) else None
        if not self._clip:
            self.lacks = (*self.lacks, Seekable)
        actions = Continuous.symmetric(task.actions.shape[1], contract.action_clip or math.inf)
        self.spec = dataclasses.replace(self.spec, action_space=actions, can_fall=bool(self.termination_names))

    def simulate(self) -> None:
        actuators, ctrl = self.task.actuators, self.physics.state.ctrl
        if not (actuators.is_delayed or actuators.has_functions or self._delays.any() or self.watch):
            self.physics.step(self._active)
            return
        schedule = self._delay.schedule(actuators.delay() + self._delays_on_device).unbind(1)

        def control(substep: int) -> None:
            if self.watch:
                self.watch(schedule[substep])
            ctrl.copy_(actuators.controls(schedule[substep]))

        self.physics.step(self._active, control)

    def _use_model(self, model: MjModel, envs: slice) -> None:
        super()._use_model(model, envs)
        self.task.use_model(model, envs)

    def scene(self) -> Scene:
        built = self.task.built
        scene = dataclasses.replace(built.robot.scene, ground=built.terrain.ground if built.terrain else None)
        return with_ghost(scene) if self._clip else scene

    def configuration(self) -> Tensor:
        """The robot's `qpos`, and then its ghost's if it has one."""
        own = self.task.configuration()
        return torch.cat((own, self._clip.ghost()), dim=1) if self._clip else own

    def poses_at(self, configurations: np.ndarray) -> np.ndarray:
        if not self._clip:
            return super().poses_at(configurations)
        own, ghost = np.split(configurations.copy(), 2, axis=1)
        gap = ghost[:, :2] - own[:, :2]
        ghost[:, :2] = own[:, :2] + gap * _LEASH / np.linalg.norm(gap, axis=1, keepdims=True).clip(min=_LEASH)
        return np.concatenate((super().poses_at(own), super().poses_at(ghost)), axis=1)

    def start_at(self, seconds: float) -> float:
        assert self._clip
        spec = self.spec
        first = self._clip.start_at(round((seconds - spec.task.clip_start) / spec.step_time))
        self._step_limit.fill_(self.task.built.contract.episode_steps - first)
        return spec.task.clip_start + first * spec.step_time

    def steer(self, command: Sequence[float] | None) -> None:
        self.task.command_term.steer(command)

    def command_and_actual(self) -> Tensor:
        robot = RobotState(self.task)
        return torch.stack((robot.command, self.task.command_term.actual(robot)), dim=1)

    def markers(self) -> Tensor:
        return self.task.command_term.markers(RobotState(self.task))

    def joint_readings(self) -> Tensor:
        robot = RobotState(self.task)
        targets = self.task.control()[:, : len(self.joint_names)]
        followed = torch.where(self.task.is_wheel, robot.joint_velocity, robot.joint_position)
        return torch.stack((targets, followed, robot.joint_torque), dim=1)

    def terminations(self) -> Tensor:
        return self.task.termination_manager.holding

"""The motion that each robot is asked for, and how well it follows.

The timing is that of BeyondMimic and mjlab. A robot starts on the clip's first frame. The policy sees the frame that it
is to reach, and is judged against that frame once it has acted.
"""

from __future__ import annotations

from functools import cached_property
from pathlib import Path
from typing import Iterator, Mapping, Sequence

import numpy as np
import torch
from torch import Tensor

from isaac_eval.tasks.rebuilt.mdp.commands import ClipCommand
from isaac_eval.tasks.rebuilt.mdp.kinematics import Kinematics, sum_of_three
from isaac_eval.tasks.rebuilt.mdp.manoeuvres import Manoeuvre
from isaac_eval.tasks.rebuilt.mdp.robot_state import RobotState
from isaac_eval.tasks.rebuilt.mdp.robot_task import RobotTask
from isaac_eval.tasks.rebuilt.tracking.contract import TrackingContract
from isaac_eval.tasks.rebuilt.tracking.manoeuvres import tracking_manoeuvres
from isaac_eval.tasks.rebuilt.tracking.mistakes import repairs
from isaac_eval.tasks.rebuilt.tracking.reference import Reference
from isaac_eval.tasks.rebuilt.tracking.spec import ANCHOR_WIDTH, BODY_WIDTH, tracking_spec
from isaac_eval.tasks.rebuilt.tracking.starts import ClipStarts
from isaac_eval.trees import Tree


class Moment:
    """The robots and the reference at one moment, in the clip's own world. A pose is (3, 4): a rotation and a place."""

    def __init__(self, command: MotionCommand, robot: RobotState) -> None:
        self.robot, self._command = robot, command

    @cached_property
    def poses(self) -> Tensor:
        """(num_envs, tracked bodies + 1, 3, 4) of the robot. The last is the anchor."""
        return self._command.kinematics(self._command.configuration())

    @cached_property
    def row(self) -> Tensor:
        """(num_envs,): the row of the reference that is due now."""
        return self._command.rows()

    @cached_property
    def due(self) -> Tensor:
        """As `poses`, of the reference now."""
        return self._command.poses.index_select(0, self.row)

    @cached_property
    def next_anchor(self) -> Tensor:
        """(num_envs, 3, 4): the reference's anchor after the coming step."""
        return self._command.next_anchors.index_select(0, self.row)

    @cached_property
    def gaps(self) -> Tensor:
        """(num_envs, tracked bodies + 1, 3): from each body to its place in the reference."""
        return self.due[..., 3] - self.poses[..., 3]

    @cached_property
    def anchored_gaps(self) -> Tensor:
        """(num_envs, tracked bodies, 3): the same, with the reference slid and turned onto the robot's anchor.

        That is the anchor as it was before the step, as in training. Heights stay as they are.
        """
        own, due = self._command.last_anchor, self.due[:, -1]
        ahead = sum_of_three(own[:, :2, :3] * due[:, :1, :3], 2)  # the world's x, under the turn from theirs to ours
        cos, sin = (ahead / (ahead * ahead).sum(1, keepdim=True).sqrt().clamp(min=1e-9)).unsqueeze(2).unbind(1)
        x, y = (self.due[:, :-1, :2, 3] - due[:, None, :2, 3]).unbind(2)
        level = torch.stack((cos * x - sin * y, sin * x + cos * y), dim=2) + own[:, None, :2, 3]
        return torch.cat((level - self.poses[:, :-1, :2, 3], self.gaps[:, :-1, 2:]), dim=2)


class MotionCommand(ClipCommand):
    """The reference's joint positions, and then its joint velocities, in the policy's order."""

    def __init__(self, task: RobotTask) -> None:
        super().__init__(task)
        contract, joints = task.built.contract, task.built.joints.names
        assert isinstance(contract, TrackingContract)
        self._contract = contract
        self.reference = reference = Reference(contract, task.built)
        self.names = [f"{name} {kind}" for kind in ("position", "velocity") for name in joints]
        self.spec, self.notes = tracking_spec(contract), reference.notes()
        self.kinematics = Kinematics(task.model, reference.frames, task.qpos.device)
        following = np.minimum(np.arange(len(reference.qpos)) + 1, len(reference.qpos) - 1)  # the row after each
        self.poses, self.next_anchors = task.tensor(reference.poses), task.tensor(reference.poses[following, -1])
        self._qpos = task.tensor(reference.qpos)
        qpos, qvel = task.tensor(reference.qpos[following]), task.tensor(reference.qvel[following])
        self._commands = torch.cat((qpos[:, task.position_columns], qvel[:, task.velocity_columns]), dim=1)
        self._starts = ClipStarts(task, contract.motion.start_pose == "default")
        self._origin = task.episode_state(3)
        self.last_anchor = task.episode_state(3, 4)  # the robot's, before the step
        self._sums = task.episode_state(4)  # over the episode: tracking, and the three errors
        self._to_means = task.tensor(_weights_of_means(len(reference.bodies), len(joints)))
        self._moment: Moment | None = None
        self.rewards = {"tracking": lambda: self._qualities[:, 0], "anchor_tracking": lambda: self._qualities[:, 1]}
        self.start_at(0)

    def start_at(self, step: int) -> int:
        self._first, self._last = min(max(step, 0), self._contract.episode_steps - 1), len(self._qpos) - 1
        self._starts.begin_at(self.reference.qpos[self._first], self.reference.qvel[self._first])
        return self._first

    def rows(self) -> Tensor:
        """(num_envs,): each episode's row of the reference."""
        return (self.task.episode_steps + self._first).clamp_max(self._last)

    def configuration(self) -> Tensor:
        """The robots' `qpos` in the clip's own world."""
        qpos = self.task.configuration()
        return torch.cat((qpos[:, :3] - self._origin, qpos[:, 3:]), dim=1) if self.task.built.terrain else qpos

    def moment(self, robot: RobotState) -> Moment:
        """One for each state, so that all terms share its work."""
        if not self._moment or self._moment.robot is not robot:
            self._moment = Moment(self, robot)
        return self._moment

    def start_state(self, qpos: Tensor, qvel: Tensor) -> tuple[Tensor, Tensor]:
        return self._starts.state()

    def start(self, envs: Tensor) -> None:
        if self.task.built.terrain:
            torch.where(envs.unsqueeze(1), self._starts.origin(), self._origin, out=self._origin)
        anchor = self.kinematics(self.configuration())[:, -1]
        torch.where(envs.view(-1, 1, 1), anchor, self.last_anchor, out=self.last_anchor)

    def planned(self, robot: RobotState) -> Tensor:
        return self._commands.index_select(0, self.moment(robot).row)

    def measure(self, robot: RobotState) -> None:
        now = self.moment(robot)
        gaps = torch.cat((now.anchored_gaps, now.gaps), dim=1)
        self.last_anchor.copy_(now.poses[:, -1])
        squares = sum_of_three(gaps * gaps, 2)
        joints = robot.command[:, : len(robot.joint_names)] - robot.joint_position
        means = torch.cat((squares, squares.sqrt(), joints.abs()), dim=1) @ self._to_means
        self._qualities = means[:, :2].exp()
        self._sums += torch.cat((self._qualities[:, :1], means[:, 2:]), dim=1)

    def metrics(self, terminated: Tensor) -> Mapping[str, Tensor]:
        """After a fall, the rest of the episode counts as not tracked. The errors are of the steps that were played."""
        steps, whole = self.task.episode_steps.float(), float(self._contract.episode_steps - self._first)
        tracking, body, in_world, joints = (self._sums / steps.unsqueeze(1)).unbind(1)
        return {
            "tracking": torch.where(terminated, self._sums[:, 0] / whole, tracking),
            "body_error": body,
            "global_body_error": in_world,
            "joint_error": joints,
            "completion": (steps - terminated.float()) / float(self._last - self._first),
        }

    def actual(self, robot: RobotState) -> Tensor:
        return torch.cat((robot.joint_position, robot.joint_velocity), dim=1)

    def ghost(self) -> Tensor:
        qpos = self._qpos.index_select(0, self.rows())
        return torch.cat((qpos[:, :3] + self._origin, qpos[:, 3:]), dim=1) if self.task.built.terrain else qpos

    def repairs(self) -> Iterator[tuple[Tree, str]]:
        return repairs(self._contract, self.reference, self.task.built)

    def manoeuvres(self) -> Sequence[Manoeuvre]:
        return tracking_manoeuvres(self.spec, self._contract.episode_steps * self._contract.control_period)

    def deployment(self) -> Tree:
        contract, reference = self._contract, self.reference
        start, end = np.array((contract.clip_steps.start, contract.clip_steps.stop)) * contract.control_period
        return {
            "motion": {
                "file": Path(contract.motion.file).name,
                "digest": contract.motion.digest,
                "frames": contract.motion.frames,
                "fps": contract.motion.fps or 1 / contract.control_period,
                "quaternion": reference.layout.quaternion,
                "joint_names": reference.layout.joints,
                "anchor": reference.anchor,
                "bodies": reference.bodies,
                "seconds": [round(float(start), 9), round(float(end), 9)],
            }
        }


def _weights_of_means(bodies: int, joints: int) -> np.ndarray:
    """The matrix from all of a step's distances to the exponents of the two rewards, and to the three errors.

    Its rows are the squares of the anchored gaps and of those in the world, then the gaps themselves, then the joints.
    """
    squares, gaps = np.zeros((2, 2 * bodies + 1, 5))
    squares[:bodies, 0], squares[-1, 1] = -1 / BODY_WIDTH**2 / bodies, -1 / ANCHOR_WIDTH**2
    gaps[:bodies, 2] = gaps[bodies:-1, 3] = 1 / bodies
    return np.vstack((squares, gaps, np.tile((0, 0, 0, 0, 1 / joints), (joints, 1))))

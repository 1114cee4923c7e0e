"""What a term sees of the robot."""

from __future__ import annotations

from functools import cached_property
from typing import Any, Sequence

import mujoco
import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor

from isaac_eval.errors import UsageError, suggest
from isaac_eval.tasks.rebuilt.mdp.robot_task import RobotTask
from isaac_eval.tasks.rebuilt.model.sensors import contact_sensor
from isaac_eval.tasks.robots.source import Frame
from isaac_eval.trees import as_list


def _products_to_matrix() -> np.ndarray:
    """(16, 9): a rotation matrix is linear in the products of its quaternion's parts."""
    table, unit = np.zeros((4, 4, 9)), np.eye(4)

    def matrix(quaternion: np.ndarray) -> np.ndarray:
        result = np.empty(9)
        mujoco.mju_quat2Mat(result, quaternion)
        return result

    for row, column in np.ndindex(4, 4):
        own = matrix(unit[row]) + matrix(unit[column])
        table[row, column] = own / 2 if row == column else (matrix(unit[row] + unit[column]) - own) / 2
    return table.reshape(16, 9)


PRODUCTS_TO_MATRIX = _products_to_matrix()


def rotation_matrix(quaternion: Tensor, products_to_matrix: Tensor) -> Tensor:
    """(n, 4) wxyz to (n, 3, 3). The second argument is `PRODUCTS_TO_MATRIX` on the same device."""
    return ((quaternion.unsqueeze(2) * quaternion.unsqueeze(1)).reshape(-1, 16) @ products_to_matrix).view(-1, 3, 3)


def crossing(vector: ArrayLike) -> np.ndarray:
    """The matrix M for which `row @ M` is the cross product of the row with this vector."""
    return np.cross(np.eye(3), np.asarray(vector))


class RobotState:
    """One moment of all envs. Each tensor has a row for each env, and joints are in the policy's order.

    A term may be replayed as a CUDA graph, so it makes its constants with `constant`.
    """

    def __init__(self, task: RobotTask) -> None:
        self._task = task
        self.joint_names = task.built.joints.names
        self.default_pose = task.default_pose  # (joints,)
        self.last_action = task.actions
        self.command = task.command
        self.angular_velocity = task.base_velocity[:, 3:]  # in the base's frame
        self.quaternion = task.base_pose[:, 3:]  # wxyz
        self.joint_torque = task.joint_torque  # in the last physics step
        self.keep, self.constant = task.keep, task.constant

    def of_joints(self, values: Tensor, patterns: Sequence[str] | None) -> Tensor:
        """The columns of the joints that match, pattern by pattern. None takes all."""
        if patterns is None:
            return values

        def columns() -> Tensor:
            return self._task.indices([self.joint_names.index(name) for name in self.joint_names_matching(patterns)])

        return values.index_select(-1, self.keep(("joints", *as_list(patterns)), columns))

    def joint_names_matching(self, patterns: Sequence[str] | None) -> list[str]:
        wanted = as_list(".*" if patterns is None else patterns)
        return [self.joint_names[index] for index in self._task.built.joints.select(wanted, "it")]

    @property
    def command_term(self) -> Any:
        """The family's `CommandTerm`, for the terms that read more of it than the command's numbers."""
        return self._task.command_term

    @cached_property
    def time(self) -> Tensor:
        """(num_envs, 1) seconds since the episode began."""
        return self._task.episode_steps.unsqueeze(1) * self._task.step_time

    @cached_property
    def position(self) -> Tensor:
        """(num_envs, 3): the base's place in the world."""
        return (self._task.configuration() if self._task.built.terrain else self._task.base_pose)[:, :3]

    @cached_property
    def rotation(self) -> Tensor:
        """(num_envs, 3, 3), from the base's frame to the world's."""
        return rotation_matrix(self.quaternion, self.constant(PRODUCTS_TO_MATRIX))

    @cached_property
    def heading(self) -> Tensor:
        """(num_envs,) radians from the world's x."""
        return torch.atan2(self.rotation[:, 1, 0], self.rotation[:, 0, 0])

    @cached_property
    def gravity(self) -> Tensor:
        """The unit vector that points down, in the base's frame."""
        return -self.rotation[:, 2]

    @cached_property
    def linear_velocity(self) -> Tensor:
        """The velocity of the contract's `velocity_point`, in the base's frame."""
        is_origin = self._task.built.contract.velocity_point == "origin"
        return self._origin_velocity if is_origin else self.velocity_at(self._task.model.body_ipos[1])

    @cached_property
    def _origin_velocity(self) -> Tensor:
        return (self._task.base_velocity[:, :3].unsqueeze(2) * self.rotation).sum(1)

    def velocity_at(self, point: ArrayLike) -> Tensor:
        """The velocity of a point on the base. Both are in the base's frame."""
        return torch.addmm(self._origin_velocity, self.angular_velocity, self.constant(crossing(point)))

    @cached_property
    def joint_position(self) -> Tensor:
        return self._task.qpos.index_select(1, self._task.position_columns)

    @cached_property
    def joint_velocity(self) -> Tensor:
        return self._task.qvel.index_select(1, self._task.velocity_columns)

    def contact_force(
        self, bodies: Sequence[str] | None = None, ground_only: bool = False, substeps: int | None = 1
    ) -> Tensor:
        """(num_envs, bodies) newtons: the most in the last `substeps` physics steps.

        None takes the base for the bodies, and the whole control step for the substeps.
        """
        built, bodies = self._task.built, [bodies] if isinstance(bodies, str) else bodies

        def columns() -> Tensor:
            frames = [frame for pattern in bodies or [built.robot.base] for frame in self._frames(pattern)]
            is_filtered = bool(ground_only and built.contract.self_collisions)
            names = dict.fromkeys(contact_sensor(frame.body, is_filtered) for frame in frames)
            return self._task.indices([built.sensors.contacts.index(name) for name in names])

        sensors = self.keep(("contact", ground_only, *(bodies or ())), columns)
        forces = self._task.contact_forces(substeps).index_select(2, sensors)
        return (forces * forces).sum(3).amax(1).sqrt()

    def _frames(self, pattern: str) -> list[Frame]:
        robot = self._task.built.robot
        if found := robot.frames(pattern):
            return found
        raise UsageError(f"{robot.path.name} has no body {pattern}. {suggest(pattern, robot.scene.bodies)}")

    def body_pose(self, name: str) -> tuple[Tensor, Tensor]:
        """The position and the (num_envs, 3, 3) rotation of a body or a link, in the world."""
        model, frame = self._task.model, self.keep(("frame", name), lambda: self._frames(name)[0])
        chain = [model.body(frame.body).id]
        while chain[0] > 1:
            chain.insert(0, int(model.body_parentid[chain[0]]))
        position, rotation = self.position, self.rotation
        for body in chain[1:]:
            turn = np.empty(9)
            mujoco.mju_quat2Mat(turn, model.body_quat[body])
            position = position + rotation @ self.constant(model.body_pos[body])
            rotation = rotation @ self.constant(turn.reshape(3, 3))
            for joint in range(model.body_jntadr[body], model.body_jntadr[body] + model.body_jntnum[body]):
                position, rotation = self._past_joint(joint, position, rotation)
        if np.array_equal(frame.offset, np.eye(4)):
            return position, rotation
        return position + rotation @ self.constant(frame.offset[:3, 3]), rotation @ self.constant(frame.offset[:3, :3])

    def _past_joint(self, joint: int, position: Tensor, rotation: Tensor) -> tuple[Tensor, Tensor]:
        model = self._task.model
        column, axis = int(model.jnt_qposadr[joint]), model.jnt_axis[joint]
        moved = (self._task.qpos[:, column] - float(model.qpos0[column])).view(-1, 1, 1)
        if model.jnt_type[joint] == mujoco.mjtJoint.mjJNT_SLIDE:
            return position + moved[:, 0] * (rotation @ self.constant(axis)), rotation
        if model.jnt_type[joint] != mujoco.mjtJoint.mjJNT_HINGE:
            raise UsageError(f"A term needs a body beyond the ball joint {model.joint(joint).name}. Name another body.")
        cross, anchor = crossing(axis), self.constant(model.jnt_pos[joint])
        turn = moved.sin() * self.constant(cross) + (1 - moved.cos()) * self.constant(cross @ cross)
        return position - rotation @ turn @ anchor, rotation + rotation @ turn

    def ground_height(self, points: Tensor) -> Tensor:
        """(num_envs, n, 2) places in the world to (num_envs, n) heights."""
        return self._task.ground_height(points)

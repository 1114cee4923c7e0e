"""What a motor that is a function sees of its joints."""

from __future__ import annotations

from typing import TYPE_CHECKING

from torch import Tensor

if TYPE_CHECKING:
    import numpy as np

    from isaac_eval.tasks.rebuilt.mdp.robot_task import RobotTask


class MotorState:
    """A motor's own joints, before each physics step."""

    # Each is (num_envs, joints).
    target: Tensor  # a position, a velocity or an effort, as `actions` says
    position: Tensor
    velocity: Tensor

    def __init__(self, task: RobotTask, indices: np.ndarray) -> None:
        joints, motors = task.built.joints, task.built.motors
        self.names = [joints.names[index] for index in indices]
        self.actions = [joints.kinds_of_action[index] for index in indices]
        self.step_time = float(task.model.opt.timestep)
        self.stiffness, self.damping = task.tensor(motors.stiffness[indices]), task.tensor(motors.damping[indices])
        self.effort_limit = task.tensor(motors.effort_limit[indices])
        self.velocity_limit = task.tensor(motors.velocity_limit[indices])
        self.constant = task.constant
        self._gains = task.tensor(motors.gains[indices])
        self._task = task
        self._kept: dict[str, Tensor] = {}

    @property
    def pd_torque(self) -> Tensor:
        """What an ideal PD motor would give, under any kind of action."""
        return self._gains * self.target - self.stiffness * self.position - self.damping * self.velocity

    def state(self, name: str, *shape: int) -> Tensor:
        """A live (num_envs, *shape) tensor that is zero as an episode starts. Change it in place."""
        if name not in self._kept:
            self._kept[name] = self._task.episode_state(*shape)
        return self._kept[name]

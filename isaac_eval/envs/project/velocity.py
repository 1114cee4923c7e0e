"""The velocity family's metrics and collapse, for a project's task that has velocity commands."""

from __future__ import annotations

import contextlib
import inspect
import re
from typing import TYPE_CHECKING, Any, Dict, Tuple

import numpy as np
import torch
from torch import Tensor

from isaac_eval.envs.project.controller import per_joint
from isaac_eval.tasks.rebuilt.velocity.measures import SUMS, episode_metrics, step_figures, tracking_and_errors
from isaac_eval.tasks.rebuilt.velocity.spec import velocity_spec
from isaac_eval.trees import Tree

if TYPE_CHECKING:
    from isaac_eval.gym_api.sim.sim import Sim
    from isaac_eval.tasks.rebuilt.velocity.collapse import CollapseRule

Ranges = Dict[str, Tuple[float, float]]  # of the commands x, y and yaw

# As legged_gym and IsaacGymEnvs name the ranges of the first three commands.
_RANGES = {
    axis: re.compile(rf"command.*\.({names})$", re.IGNORECASE)
    for axis, names in (("x", "lin_vel_x|linear_x"), ("y", "lin_vel_y|linear_y"), ("yaw", "ang_vel_(yaw|z)|yaw"))
}
# A line that draws one column of the commands, and the name of the range that it draws from.
_DRAW = re.compile(r"commands\[[\w:]+,\s*(\d)\]\s*=[^=]*?ranges(?:\[[\"']|\.)(\w+)")
_GRAVITY = 9.81
_LAST_STEPS = 3  # before its limit, at which a task may already have started the next episode


def command_ranges(task: Any, settings: Tree) -> Ranges:
    """The ranges of x, y and yaw. Empty unless the task's first three commands are those velocities."""
    commands, ranges = getattr(task, "commands", None), {}
    pairs = {key: value for key, value in settings.items() if isinstance(value, (list, tuple)) and len(value) == 2}
    for axis, pattern in _RANGES.items():
        if key := min(filter(pattern.search, pairs), key=len, default=None):
            ranges[axis] = (float(pairs[key][0]), float(pairs[key][1]))
    is_batch = isinstance(commands, Tensor) and commands.dim() == 2 and commands.shape[1] >= len(_RANGES)
    has_base = hasattr(task, "base_lin_vel") or hasattr(task, "root_states")
    return ranges if is_batch and has_base and len(ranges) == len(_RANGES) and not _draws_others(task) else {}


def _draws_others(task: Any) -> bool:
    """Whether its code draws a velocity into another column, as wheeled bipeds do that still inherit all the ranges."""
    with contextlib.suppress(AttributeError, OSError, TypeError):
        for column, name in _DRAW.findall(inspect.getsource(task._resample_commands)):
            axes = [index for index, pattern in enumerate(_RANGES.values()) if pattern.search(f"commands.{name}")]
            if int(column) < len(_RANGES) and (axes not in ([], [int(column)]) or "height" in name):
                return True
    return False


def _world_axis(turn: Tensor, axis: int) -> Tensor:
    """(num_envs, 3): the world's x, y or z axis in the frames of these xyzw quaternions."""
    *parts, w = turn.unbind(1)
    own, ahead, behind = (parts[(axis + step) % 3] for step in range(3))
    entries = (
        1 - 2 * (ahead * ahead + behind * behind),
        2 * (own * ahead - behind * w),
        2 * (own * behind + ahead * w),
    )
    return torch.stack([entries[(column - axis) % 3] for column in range(3)], dim=1)


class VelocityMeasures:
    """How well each robot has followed its commands in the episode so far, and whether it has collapsed.

    The task may replace its tensors, so the `note_` methods copy them. The others can then be recorded as a graph.
    """

    def __init__(
        self, task: Any, sim: Sim, ranges: Ranges, step_time: float, steps: int, collapse_is_fall: bool
    ) -> None:
        self.spec = velocity_spec(**ranges)
        self._task, self._sim, self._step_time, self._whole = task, sim, step_time, steps
        self._episode_state: list[Tensor] = []
        self._command, self._actual = torch.zeros(2, sim.num_envs, 3, device=sim.device)
        self._sums, self._steps = self._zeros(SUMS), self._zeros()
        self._weight = torch.full_like(self._steps, sim.mass * _GRAVITY)
        self._collapse = self._collapse_rule() if collapse_is_fall else None

    @property
    def detects_collapse(self) -> bool:
        return self._collapse is not None

    def _zeros(self, *shape: int, dtype: torch.dtype = torch.float32) -> Tensor:
        self._episode_state.append(torch.zeros(self._sim.num_envs, *shape, dtype=dtype, device=self._sim.device))
        return self._episode_state[-1]

    def _collapse_rule(self) -> CollapseRule | None:
        # These need a newer MuJoCo than there is for Isaac Gym's own Python, where the rest of this module runs too.
        from isaac_eval.tasks.rebuilt.model.stance import stance_in
        from isaac_eval.tasks.rebuilt.velocity.collapse import CollapseRule

        asset = self._sim.robot
        pose = per_joint(self._task, "default_dof_pos", len(asset.dof_names))
        if pose is None:
            return None
        angles = dict(zip(asset.dof_names, pose.tolist()))
        stance, model = stance_in(asset.robot, angles, (1.0, 0.0, 0.0, 0.0)), asset.robot.model
        feet = set()
        for body in model.geom_bodyid[stance.feet]:
            while body > 1 and model.body(body).name not in asset.body_names:  # it was merged into its parent
                body = model.body_parentid[body]
            feet.add(asset.body_names.index(model.body(body).name) if body > 1 else 0)
        self._feet = torch.tensor(sorted(feet), device=self._sim.device)

        def constant(values: Any) -> Tensor:
            return torch.tensor(np.asarray(values), dtype=torch.float32, device=self._sim.device)

        return CollapseRule(stance, self._step_time, self._whole * self._step_time, constant, self._zeros)

    def set_mass(self, kilograms: float) -> None:
        self._weight.fill_(kilograms * _GRAVITY)

    def restart(self, envs: Tensor | slice = slice(None)) -> None:
        for tensor in self._episode_state:
            tensor[envs] = 0

    def command(self) -> Tensor:
        return self._task.commands[:, :3].float()

    def actual(self) -> Tensor:
        """(num_envs, 3). The task's own velocities are those from before it reset an env, as its reward had them."""
        linear, angular = (getattr(self._task, name, None) for name in ("base_lin_vel", "base_ang_vel"))
        if linear is None or angular is None:
            base = self._sim.base_state()
            rotations = torch.stack([_world_axis(base[:, 3:7], axis) for axis in range(3)], dim=1)
            linear, angular = (base[:, 7:].view(-1, 2, 3) @ rotations).unbind(1)
        return torch.cat((linear[:, :2], angular[:, 2:]), dim=1).float()

    def note_command(self) -> None:
        """Call it before a step, in which the task may draw the next."""
        self._command.copy_(self.command())

    def note_actual(self) -> None:
        """Call it after a step."""
        self._actual.copy_(self.actual())

    def measure(self) -> None:
        """Adds the step that has been noted to the episode's sums."""
        command, actual = self._command, self._actual
        _, velocities, torques = self._sim.joint_state()
        power = (torques * velocities).abs().sum(1, keepdim=True)
        tracking, errors = tracking_and_errors(command, actual[:, :2], actual[:, 2])
        self._sums += step_figures(tracking, errors, power, actual).nan_to_num_(0.0, 0.0, 0.0)
        self._steps += 1

    def collapsed(self) -> Tensor:
        """(num_envs,) bool. Call it once after each `measure`."""
        if not self._collapse:
            return torch.zeros_like(self._steps, dtype=torch.bool)
        position, turn = self._sim.base_pose()
        on_feet = self._sim.contact_forces()[..., 2].index_select(1, self._feet).abs().sum(1)
        is_last = self._steps >= self._whole - _LAST_STEPS
        ground = None if self._sim.is_flat else self._ground_height
        return self._collapse(position, _world_axis(turn, 2), on_feet, self._weight, is_last, ground)

    def _ground_height(self, points: Tensor) -> Tensor:
        return torch.as_tensor(self._sim.ground_height(points.cpu().numpy())).to(points)

    def metrics(self, terminated: Tensor) -> dict[str, Tensor]:
        # The commands that a fallen robot would have got are not known, so those that it did get stand for them.
        whole_idle = self._sums[:, 1] / self._steps * self._whole
        whole = float(self._whole)
        return episode_metrics(self._sums, self._steps, whole, whole_idle, terminated, self._step_time, self._weight)

    def markers(self) -> Tensor:
        level = torch.stack((self.command(), self.actual()), dim=1)[:, :, :2]
        return torch.nn.functional.pad(level, (0, 1))

"""The functions of `isaaclab.utils.math` that terms use, under their names and with their arguments.

Quaternions are wxyz up to Isaac Lab 2 and in mjlab, and xyzw from Isaac Lab 3 on. Leading dimensions broadcast.
"""

from __future__ import annotations

import math
from typing import Any, Callable, Sequence, Union

import numpy as np
import torch
from torch import Tensor

Size = Union[int, Sequence[int]]


def _cross(first: Tensor, second: Tensor) -> Tensor:
    return torch.linalg.cross(*torch.broadcast_tensors(first, second))


def _shape(size: Size) -> tuple[int, ...]:
    return (size,) if isinstance(size, int) else tuple(size)


class PlainMath:
    """Those that no order of a quaternion affects."""

    def scale_transform(self, x: Tensor, lower: Tensor, upper: Tensor) -> Tensor:
        return (2 * x - lower - upper) / (upper - lower)

    def unscale_transform(self, x: Tensor, lower: Tensor, upper: Tensor) -> Tensor:
        return (x * (upper - lower) + lower + upper) / 2

    def saturate(self, x: Tensor, lower: Tensor, upper: Tensor) -> Tensor:
        return x.minimum(upper).maximum(lower)

    def normalize(self, x: Tensor, eps: float = 1e-9) -> Tensor:
        return torch.nn.functional.normalize(x, dim=-1, eps=eps)

    def wrap_to_pi(self, angles: Tensor) -> Tensor:
        """An angle on the edge keeps its sign."""
        wrapped = (angles + math.pi) % (2 * math.pi) - math.pi
        return wrapped.masked_fill((wrapped == -math.pi) & (angles > 0), math.pi)

    def copysign(self, mag: float, other: Tensor) -> Tensor:
        return torch.full_like(other, mag).copysign(other)

    def convert_quat(self, quat: Any, to: str = "xyzw") -> Any:
        shift = {"xyzw": -1, "wxyz": 1}[to]
        return np.roll(quat, shift, -1) if isinstance(quat, np.ndarray) else torch.as_tensor(quat).roll(shift, -1)

    def skew_symmetric_matrix(self, vec: Tensor) -> Tensor:
        return _cross(torch.eye(3).to(vec), vec.reshape(-1, 1, 3))

    def matrix_from_euler(self, euler_angles: Tensor, convention: str) -> Tensor:
        unit = result = torch.eye(3).to(euler_angles)
        for axis, angle in zip(convention, euler_angles[..., None, None].unbind(-3)):
            cross = _cross(unit, unit["XYZ".index(axis)])
            result = result @ (unit + angle.sin() * cross + (1 - angle.cos()) * cross @ cross)
        return result

    def sample_uniform(self, lower: Any, upper: Any, size: Size, device: str) -> Tensor:
        return lower + (upper - lower) * torch.rand(_shape(size), device=device)

    def sample_log_uniform(self, lower: Any, upper: Any, size: Size, device: str) -> Tensor:
        low, high = (torch.as_tensor(bound, dtype=torch.float32, device=device).log() for bound in (lower, upper))
        return self.sample_uniform(low, high, size, device).exp()

    def sample_gaussian(self, mean: Any, std: Any, size: Size, device: str) -> Tensor:
        return mean + std * torch.randn(mean.shape if isinstance(mean, Tensor) else _shape(size), device=device)


class LabMath(PlainMath):
    """All of them. `euler_from_zero` tells whether Euler angles run from 0 to 2 pi where a caller does not say."""

    def __init__(self, order: str, euler_from_zero: Callable[[], bool] = lambda: False) -> None:
        self._is_w_first, self._euler_from_zero = order == "wxyz", euler_from_zero

    def _split(self, quat: Tensor) -> tuple[Tensor, Tensor]:
        """Its real part, (..., 1), and its vector, (..., 3)."""
        return (quat[..., :1], quat[..., 1:]) if self._is_w_first else (quat[..., 3:], quat[..., :3])

    def _join(self, real: Tensor, vector: Tensor) -> Tensor:
        return torch.cat((real, vector) if self._is_w_first else (vector, real), dim=-1)

    def from_wxyz(self, wxyz: Tensor) -> Tensor:
        """Our own quaternions in this order. Isaac Lab has no such function."""
        return wxyz if self._is_w_first else wxyz.roll(-1, -1)

    def default_orientation(self, num: int, device: str) -> Tensor:
        return self._join(torch.ones(num, 1, device=device), torch.zeros(num, 3, device=device))

    def quat_unique(self, q: Tensor) -> Tensor:
        return torch.where(self._split(q)[0] < 0, -q, q)

    def quat_conjugate(self, q: Tensor) -> Tensor:
        real, vector = self._split(q)
        return self._join(real, -vector)

    def quat_inv(self, q: Tensor, eps: float = 1e-9) -> Tensor:
        return self.quat_conjugate(q) / q.square().sum(-1, keepdim=True).clamp(min=eps)

    def quat_mul(self, q1: Tensor, q2: Tensor) -> Tensor:
        (a, u), (b, v) = self._split(q1), self._split(q2)
        return self._join(a * b - (u * v).sum(-1, keepdim=True), a * v + b * u + _cross(u, v))

    def quat_apply(self, quat: Tensor, vec: Tensor) -> Tensor:
        if quat.shape[:-1] != vec.shape[:-1] and quat.numel() * 3 == vec.numel() * 4:  # they pair up row by row
            quat = quat.reshape(*vec.shape[:-1], 4)
        real, vector = self._split(quat)
        return vec + 2 * _cross(vector, _cross(vector, vec) + real * vec)

    def quat_apply_inverse(self, quat: Tensor, vec: Tensor) -> Tensor:
        return self.quat_apply(self.quat_conjugate(quat), vec)

    def quat_rotate(self, q: Tensor, v: Tensor) -> Tensor:
        return self.quat_apply(q, v)

    def quat_rotate_inverse(self, q: Tensor, v: Tensor) -> Tensor:
        return self.quat_apply_inverse(q, v)

    def quat_apply_yaw(self, quat: Tensor, vec: Tensor) -> Tensor:
        return self.quat_apply(self.yaw_quat(quat), vec)

    def yaw_quat(self, quat: Tensor) -> Tensor:
        yaw = self._angles(quat)[2]
        return self.quat_from_euler_xyz(torch.zeros_like(yaw), torch.zeros_like(yaw), yaw)

    def matrix_from_quat(self, quaternions: Tensor) -> Tensor:
        real, vector = self._split(self.normalize(quaternions).unsqueeze(-2))
        axes = torch.eye(3).to(quaternions)
        return (axes + 2 * _cross(vector, _cross(vector, axes) + real * axes)).transpose(-1, -2).contiguous()

    def quat_from_matrix(self, matrix: Tensor) -> Tensor:
        """The quaternion whose largest part is positive."""
        trace = matrix.diagonal(dim1=-2, dim2=-1).sum(-1)[..., None, None]
        skew = matrix - matrix.transpose(-1, -2)
        mixed = torch.stack((skew[..., 2, 1], skew[..., 0, 2], skew[..., 1, 0]), dim=-1)
        squares = matrix + matrix.transpose(-1, -2) + (1 - trace) * torch.eye(3).to(matrix)
        # Four times the products of the quaternion's parts. Each row is a multiple of it, and the longest is surest.
        top, bottom = torch.cat((1 + trace, mixed.unsqueeze(-2)), -1), torch.cat((mixed.unsqueeze(-1), squares), -1)
        products = torch.cat((top, bottom), dim=-2)
        surest = products.diagonal(dim1=-2, dim2=-1).argmax(-1)[..., None, None]
        return self.from_wxyz(self.normalize(products.take_along_dim(surest, dim=-2).squeeze(-2)))

    def quat_from_angle_axis(self, angle: Tensor, axis: Tensor) -> Tensor:
        half = angle.unsqueeze(-1) / 2
        return self.normalize(self._join(half.cos(), half.sin() * self.normalize(axis)))

    def quat_from_euler_xyz(self, roll: Tensor, pitch: Tensor, yaw: Tensor) -> Tensor:
        angles = torch.broadcast_tensors(roll, pitch, yaw)
        x, y, z = map(self.quat_from_angle_axis, angles, torch.eye(3).to(roll))
        return self.quat_mul(z, self.quat_mul(y, x))

    def _angles(self, quat: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        real, vector = self._split(quat)
        w, (x, y, z) = real[..., 0], vector.unbind(-1)
        roll = torch.atan2(w * x + y * z, 0.5 - x * x - y * y)
        yaw = torch.atan2(w * z + x * y, 0.5 - y * y - z * z)
        return roll, (2 * (w * y - x * z)).clamp(-1, 1).asin(), yaw

    def euler_xyz_from_quat(self, quat: Tensor, wrap_to_2pi: bool | None = None) -> tuple[Tensor, ...]:
        from_zero = self._euler_from_zero() if wrap_to_2pi is None else wrap_to_2pi
        return tuple(angle % (2 * math.pi) if from_zero else angle for angle in self._angles(quat))

    def axis_angle_from_quat(self, quat: Tensor, eps: float = 1e-6) -> Tensor:
        real, vector = self._split(self.quat_unique(quat))
        return 2 * vector / torch.sinc(torch.atan2(vector.norm(dim=-1, keepdim=True), real) / math.pi)

    def quat_box_minus(self, q1: Tensor, q2: Tensor) -> Tensor:
        return self.axis_angle_from_quat(self.quat_mul(q1, self.quat_conjugate(q2)))

    def quat_box_plus(self, q: Tensor, delta: Tensor, eps: float = 1e-6) -> Tensor:
        return self.quat_unique(self.quat_mul(self.quat_from_angle_axis(delta.norm(dim=-1), delta), q))

    def quat_error_magnitude(self, q1: Tensor, q2: Tensor) -> Tensor:
        return self.quat_box_minus(q1, q2).norm(dim=-1)

    def combine_frame_transforms(
        self, t01: Tensor, q01: Tensor, t12: Tensor | None = None, q12: Tensor | None = None
    ) -> tuple[Tensor, Tensor]:
        position = t01 if t12 is None else t01 + self.quat_apply(q01, t12)
        return position, q01 if q12 is None else self.quat_mul(q01, q12)

    def subtract_frame_transforms(
        self, t01: Tensor, q01: Tensor, t02: Tensor | None = None, q02: Tensor | None = None
    ) -> tuple[Tensor, Tensor]:
        back = self.quat_inv(q01)
        return self.combine_frame_transforms(self.quat_apply(back, -t01 if t02 is None else t02 - t01), back, None, q02)

    def rigid_body_twist_transform(self, v0: Tensor, w0: Tensor, t01: Tensor, q01: Tensor) -> tuple[Tensor, Tensor]:
        return self.quat_apply_inverse(q01, v0 + _cross(w0, t01)), self.quat_apply_inverse(q01, w0)

    def compute_pose_error(
        self, t01: Tensor, q01: Tensor, t02: Tensor, q02: Tensor, rot_error_type: str = "axis_angle"
    ) -> tuple[Tensor, Tensor]:
        turn = self.quat_mul(q02, self.quat_inv(q01))
        return t02 - t01, turn if rot_error_type == "quat" else self.axis_angle_from_quat(turn)

    def transform_points(self, points: Tensor, pos: Tensor | None = None, quat: Tensor | None = None) -> Tensor:
        moved = points if quat is None else points @ self.matrix_from_quat(quat).transpose(-1, -2)
        moved = moved if pos is None else moved + pos.unsqueeze(-2)
        return moved.squeeze(0) if moved.dim() > points.dim() else moved.clone()

"""Batched rotations, with quaternions as xyzw. TorchScript compiles these, so they keep to its subset of Python."""

from typing import Tuple

import numpy as np
import torch
from torch import Tensor


def normalize(x: Tensor, eps: float = 1e-9) -> Tensor:
    """Vectors of length 1."""
    return x / torch.linalg.vector_norm(x, dim=-1, keepdim=True).clamp_min(eps)


def quat_unit(a: Tensor) -> Tensor:
    """Quaternions of length 1."""
    return normalize(a)


def quat_conjugate(a: Tensor) -> Tensor:
    """The opposite rotations."""
    return torch.cat((-a[..., :3], a[..., 3:]), dim=-1)


def quat_mul(a: Tensor, b: Tensor) -> Tensor:
    """The rotation `b`, and then `a`."""
    a_axis, a_real, b_axis, b_real = a[..., :3], a[..., 3:], b[..., :3], b[..., 3:]
    axis = a_real * b_axis + b_real * a_axis + torch.linalg.cross(a_axis, b_axis)
    return torch.cat((axis, a_real * b_real - (a_axis * b_axis).sum(-1, keepdim=True)), dim=-1)


def quat_apply(a: Tensor, b: Tensor) -> Tensor:
    """The vectors `b`, turned by `a`. Only the number of each has to agree, and the result has the shape of `b`."""
    turns, vectors = a.reshape(-1, 4), b.reshape(-1, 3)
    axis = turns[:, :3]
    swept = torch.linalg.cross(axis, vectors)
    return torch.add(vectors, turns[:, 3:] * swept + torch.linalg.cross(axis, swept), alpha=2).view(b.shape)


def _sandwich(q: Tensor, v: Tensor, way: float) -> Tensor:
    """Rodrigues' formula in half angles. Unlike `quat_apply`, it takes the cosine from the real part alone."""
    axis, real = q[..., :3], q[..., 3:]
    across = torch.add(real * v, torch.linalg.cross(axis, v), alpha=way)
    half = torch.addcmul(real * across, axis, (axis * v).sum(-1, keepdim=True))
    return half + half - v


def quat_rotate(q: Tensor, v: Tensor) -> Tensor:
    """From the frame of `q` into the world's."""
    return _sandwich(q, v, 1.0)


def quat_rotate_inverse(q: Tensor, v: Tensor) -> Tensor:
    """From the world's frame into that of `q`."""
    return _sandwich(q, v, -1.0)


def quat_from_angle_axis(angle: Tensor, axis: Tensor) -> Tensor:
    """Turns about axes of any length."""
    half = angle.unsqueeze(-1) / 2
    return normalize(torch.cat((normalize(axis) * half.sin(), half.cos()), dim=-1))


def quat_from_euler_xyz(roll: Tensor, pitch: Tensor, yaw: Tensor) -> Tensor:
    """Turns about the world's x, then its y, then its z."""
    roll, pitch, yaw = torch.broadcast_tensors(roll / 2, pitch / 2, yaw / 2)
    zero = torch.zeros_like(roll)
    about_x = torch.stack((roll.sin(), zero, zero, roll.cos()), dim=-1)
    about_y = torch.stack((zero, pitch.sin(), zero, pitch.cos()), dim=-1)
    about_z = torch.stack((zero, zero, yaw.sin(), yaw.cos()), dim=-1)
    return quat_mul(about_z, quat_mul(about_y, about_x))


def get_euler_xyz(q: Tensor) -> Tuple[Tensor, Tensor, Tensor]:
    """Roll, pitch and yaw, each from 0 to 2 pi."""
    products = q.unsqueeze(-1) * q.unsqueeze(-2)
    xx, xy, xz, xw, _, yy, yz, yw, _, _, zz, zw, _, _, _, ww = products.flatten(-2).unbind(-1)
    roll = torch.atan2(2 * (yz + xw), (ww - xx) + (zz - yy))
    pitch = torch.asin((2 * (yw - xz)).clamp(-1.0, 1.0))
    yaw = torch.atan2(2 * (xy + zw), (ww - zz) + (xx - yy))
    return roll % (2 * np.pi), pitch % (2 * np.pi), yaw % (2 * np.pi)

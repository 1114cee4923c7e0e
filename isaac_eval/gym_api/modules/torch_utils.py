"""`isaacgym.torch_utils`: batched rotations, with quaternions as xyzw, and small helpers.

Projects import all of it, and count on `np` and `torch` coming along. They also call these functions from TorchScript,
which compiles them then, so they keep to its subset of Python.
"""

from typing import Any, List, Tuple

import numpy as np
import torch
from torch import Tensor

from isaac_eval.gym_api.backend import backend_for as _backend_for


def to_torch(x: Any, dtype: torch.dtype = torch.float, device: Any = None, requires_grad: bool = False) -> Tensor:
    """A new tensor, by default on the simulation's device."""
    device = _backend_for(0).device if device is None else device
    if isinstance(x, Tensor):
        return x.detach().to(device, dtype, copy=True).requires_grad_(requires_grad)
    return torch.tensor(x, dtype=dtype, device=device, requires_grad=requires_grad)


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


def normalize_angle(x: Tensor) -> Tensor:
    """The same angles, from -pi to pi."""
    return torch.atan2(x.sin(), x.cos())


def tf_vector(q: Tensor, v: Tensor) -> Tensor:
    """Directions, from a frame into the world's."""
    return quat_apply(q, v)


def get_basis_vector(q: Tensor, v: Tensor) -> Tensor:
    """Where the axis `v` of a frame points in the world."""
    return quat_rotate(q, v)


def tf_apply(q: Tensor, t: Tensor, v: Tensor) -> Tensor:
    """Points, from the frame that has the rotation `q` and the position `t` into the world's."""
    return t + quat_apply(q, v)


def tf_inverse(q: Tensor, t: Tensor) -> Tuple[Tensor, Tensor]:
    """The rotation and the position of the world, as this frame sees them."""
    back = quat_conjugate(q)
    return back, quat_apply(back, -t)


def tf_combine(q1: Tensor, t1: Tensor, q2: Tensor, t2: Tensor) -> Tuple[Tensor, Tensor]:
    """The second frame, which is given within the first, in the world."""
    return quat_mul(q1, q2), tf_apply(q1, t1, t2)


def get_axis_params(
    value: float, axis_idx: int, x_value: float = 0.0, dtype: Any = float, n_dims: int = 3
) -> List[Any]:
    """A vector that has `value` along one axis. Its first entry is always `x_value`."""
    vector = np.zeros(n_dims)
    vector[axis_idx] = value
    vector[0] = x_value
    return list(vector.astype(dtype))


def copysign(a: float, b: Tensor) -> Tensor:
    """The size of `a`, with each sign of `b`."""
    return abs(a) * torch.sign(b)


def torch_rand_float(lower: float, upper: float, shape: Tuple[int, int], device: str) -> Tensor:
    """Uniform numbers."""
    return lower + (upper - lower) * torch.rand(shape, device=device)


def torch_random_dir_2(shape: Tuple[int, int], device: str) -> Tensor:
    """Uniform directions in the plane, for a shape of (n, 1)."""
    bearing = torch_rand_float(-np.pi, np.pi, shape, device).squeeze(-1)
    return torch.stack((bearing.cos(), bearing.sin()), dim=-1)


def tensor_clamp(t: Tensor, min_t: Tensor, max_t: Tensor) -> Tensor:
    """Each value within its own bounds. Where those cross, the lower one counts."""
    return t.clamp(max=max_t).clamp(min=min_t)


def scale(x: Tensor, lower: Tensor, upper: Tensor) -> Tensor:
    """From -1..1 to the bounds."""
    return lower + (upper - lower) * (x + 1) / 2


def unscale(x: Tensor, lower: Tensor, upper: Tensor) -> Tensor:
    """From the bounds to -1..1."""
    return 2 * (x - lower) / (upper - lower) - 1


unscale_np = unscale

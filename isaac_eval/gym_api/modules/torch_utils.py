"""`isaacgym.torch_utils`: batched rotations, with quaternions as xyzw, and small helpers.

Projects import all of it, and count on `np` and `torch` coming along. They also call these functions from TorchScript,
which compiles them then, so they keep to its subset of Python.
"""

from typing import Any, List, Tuple

import numpy as np
import torch
from torch import Tensor

from isaac_eval.gym_api.backend import backend_for as _backend_for
from isaac_eval.gym_api.values.quaternions import (  # noqa: F401
    get_euler_xyz,
    normalize,
    quat_apply,
    quat_conjugate,
    quat_from_angle_axis,
    quat_from_euler_xyz,
    quat_mul,
    quat_rotate,
    quat_rotate_inverse,
    quat_unit,
)


def to_torch(x: Any, dtype: torch.dtype = torch.float, device: Any = None, requires_grad: bool = False) -> Tensor:
    """A new tensor, by default on the simulation's device."""
    device = _backend_for(0).device if device is None else device
    if isinstance(x, Tensor):
        return x.detach().to(device, dtype, copy=True).requires_grad_(requires_grad)
    return torch.tensor(x, dtype=dtype, device=device, requires_grad=requires_grad)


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

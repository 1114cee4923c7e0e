"""Where a robot's bodies are, for many configurations at once and in a few tensor operations.

MuJoCo's own positions are a physics step old after a step, and are not there as an episode starts.
"""

from __future__ import annotations

from typing import Sequence

import mujoco
import numpy as np
import torch
from torch import Tensor

from isaac_eval.errors import UsageError
from isaac_eval.scene.transforms import from_wxyz, matrix
from isaac_eval.tasks.rebuilt.mdp.robot_state import PRODUCTS_TO_MATRIX, crossing
from isaac_eval.tasks.robots.source import Frame

_BASE = 0  # the first node of the tree. Each further one is a joint.


class Kinematics:
    """The poses of some frames of a model whose base is free.

    Each round joins pairs of the transforms that are known by then, so a chain of 16 takes 4 rounds.
    """

    def __init__(self, model: mujoco.MjModel, frames: Sequence[Frame], device: torch.device | str = "cpu") -> None:
        self._model = model
        self._chains: list[tuple[int, ...]] = [(_BASE,)]  # of each node: all from the base to itself
        self._joints: list[int] = []
        self._terms = [np.zeros((0, 4, 12))]
        self._places = {1: (_BASE, np.eye(4))}  # of each body: a node, and a transform from there
        places = [self._place_of(model.body(frame.body).id) for frame in frames]
        offsets = np.array([offset @ frame.offset for (_, offset), frame in zip(places, frames)])

        def floats(values: np.ndarray) -> Tensor:
            return torch.tensor(values, dtype=torch.float32, device=device)

        def indices(values: Sequence[int] | np.ndarray) -> Tensor:
            return torch.tensor(np.asarray(values, np.int64), device=device)

        rounds, found = _rounds_for([self._chains[node] for node, _ in places], len(self._chains))
        self._rounds = [(indices(np.transpose(pairs).ravel()), len(pairs)) for pairs in rounds]
        self._found = indices(found)
        self._offsets = None if (offsets == np.eye(4)).all() else floats(offsets[:, :3]).unsqueeze(3)
        columns = model.jnt_qposadr[self._joints]
        self._columns, self._zeros = indices(columns), floats(model.qpos0[columns]).unsqueeze(1)
        self._weights = floats(np.concatenate(self._terms)).transpose(1, 2).contiguous()
        self._to_base, self._one = floats(_base_weights().T), floats(np.ones(()))

    def _place_of(self, body: int) -> tuple[int, np.ndarray]:
        model = self._model
        if body not in self._places:
            node, offset = self._place_of(int(model.body_parentid[body]))
            offset = offset @ matrix(model.body_pos[body], from_wxyz(model.body_quat[body]))
            for joint in range(model.body_jntadr[body], model.body_jntadr[body] + model.body_jntnum[body]):
                self._chains.append((*self._chains[node], len(self._chains)))
                self._joints.append(joint)
                self._terms.append((offset @ _joint_terms(model, joint))[:, :3].reshape(1, 4, 12))
                node, offset = len(self._chains) - 1, np.eye(4)
            self._places[body] = node, offset
        return self._places[body]

    def __call__(self, qpos: Tensor) -> Tensor:
        """(rows, nq) to (rows, frames, 3, 4): each frame's rotation, and then its place, in the world."""
        rows = len(qpos)
        moved = qpos.t().index_select(0, self._columns) - self._zeros
        factors = torch.stack((self._one.expand_as(moved), moved.sin(), moved.cos(), moved), dim=1)
        products = (qpos[:, 3:7, None] * qpos[:, None, 3:7]).reshape(rows, 16)
        base = torch.mm(self._to_base, torch.cat((qpos[:, :3], products), dim=1).t())
        joints = torch.bmm(self._weights, factors).view(-1, 3, 4, rows)
        room = self._one.expand(sum(count for _, count in self._rounds), 3, 4, rows)
        known, start = torch.cat((base.view(1, 3, 4, rows), joints, room)), len(self._chains)
        for pairs, count in self._rounds:
            first, second = known.index_select(0, pairs).split(count)
            _joined(first, second, out=known[start : start + count])
            start += count
        poses = known.index_select(0, self._found)
        return (poses if self._offsets is None else _joined(poses, self._offsets)).permute(3, 0, 1, 2)


def sum_of_three(values: Tensor, dim: int) -> Tensor:
    """The sum over an axis of three. On the CPU, two additions take a fraction of the time of `sum`."""
    x, y, z = values.unbind(dim)
    return x + y + z


def _rounds_for(chains: Sequence[tuple[int, ...]], nodes: int) -> tuple[list[list[tuple[int, int]]], list[int]]:
    """The pairs to join in each round, and where each chain's product then is. Products are numbered after the nodes.

    A chain is cut after a power of two, so that chains share their parts.
    """
    cuts: dict[tuple[int, ...], int] = {}
    waiting = list(chains)
    while waiting:
        if len(chain := waiting.pop()) > 1:
            cuts[chain] = cut = 2 ** ((len(chain) - 1).bit_length() - 1)
            waiting += chain[:cut], chain[cut:]
    numbers: dict[tuple[int, ...], int] = {(node,): node for node in range(nodes)}
    rounds: dict[int, list[tuple[int, int]]] = {}
    for chain, cut in sorted(cuts.items(), key=lambda each: each[1]):
        rounds.setdefault(cut, []).append((numbers[chain[:cut]], numbers[chain[cut:]]))
        numbers[chain] = len(numbers)
    return list(rounds.values()), [numbers[chain] for chain in chains]


def _joined(first: Tensor, second: Tensor, out: Tensor | None = None) -> Tensor:
    """The products of (n, 3, 4, rows) transforms. With the rows last, this is much faster than `@` on the CPU."""
    columns, rows = first.unsqueeze(3).unbind(2), second.unsqueeze(1).unbind(2)
    product = torch.mul(columns[0], rows[0], out=out).addcmul_(columns[1], rows[1]).addcmul_(columns[2], rows[2])
    product[:, :, 3:].add_(columns[3])
    return product


def _joint_terms(model: mujoco.MjModel, joint: int) -> np.ndarray:
    """(4, 4, 4): a joint's transform is the sum of these, weighted by 1, its angle's sine and cosine, and itself."""
    terms, axis = np.zeros((4, 4, 4)), model.jnt_axis[joint]
    terms[0] = np.eye(4)
    if model.jnt_type[joint] == mujoco.mjtJoint.mjJNT_SLIDE:
        terms[3, :3, 3] = axis
        return terms
    if model.jnt_type[joint] != mujoco.mjtJoint.mjJNT_HINGE:
        raise UsageError(
            f"The task needs a body beyond the ball joint {model.joint(joint).name}, which has no single angle. "
            "For a motion, name other bodies in eval.task.motion.bodies."
        )
    cross = crossing(axis)
    terms[0, :3, :3] += cross @ cross
    terms[1, :3, :3], terms[2, :3, :3] = cross, -cross @ cross
    return matrix(model.jnt_pos[joint]) @ terms @ matrix(-model.jnt_pos[joint])


def _base_weights() -> np.ndarray:
    """(19, 12): from a position, and the products of a quaternion's parts, to the top three rows of a transform."""
    weights = np.zeros((19, 3, 4))
    weights[:3, :3, 3], weights[3:, :3, :3] = np.eye(3), PRODUCTS_TO_MATRIX.reshape(16, 3, 3)
    return weights.reshape(19, 12)

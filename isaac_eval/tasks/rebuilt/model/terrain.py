"""The heights of rough ground, slopes, stairs and a sill. They are the same in every run, so that scores compare."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from isaac_eval.errors import UsageError
from isaac_eval.scene.ground import Ground
from isaac_eval.tasks.rebuilt.contract import Contract, Patch

_PATCH = 8.0  # m along each side
_SAVED_PATCHES = 4  # along each side of training's terrain
_FINE, _COARSE = 0.05, 0.1  # m between heights; a step's riser is as deep as this
_BORDER = 0.25  # m of level ground around a patch of the saved terrain
_USUAL = {
    "rough": Patch("rough", 1, (0.06, 0.06)),
    "slope": Patch("slope", 1, (0.2, 0.2)),
    "stairs": Patch("stairs", 1, (0.08, 0.08), width=0.3),
    "sill": Patch("sill", 1, (0.05, 0.05), width=0.1, platform=3.0),
}
_KINDS = ("flat", "rough", "slope", "stairs", "boxes", "waves")


class Terrain(NamedTuple):
    """One tile of uneven ground, and the places on it where robots start."""

    ground: Ground
    starts: np.ndarray  # (n, 2): x and y


def make_terrain(contract: Contract) -> Terrain | None:
    """The ground that the contract asks for, or None where that is flat."""
    if contract.terrain == "saved":
        return _saved(contract.saved_terrain, np.random.default_rng(0)) if contract.saved_terrain else None
    return usual_terrain(contract.terrain, contract.terrain_height)


def usual_terrain(kind: str, height: float | None) -> Terrain | None:
    """Rough ground, a slope, stairs or a sill, of this height or else of the usual one. None where that is flat."""
    random = np.random.default_rng(0)
    if height == 0 or (kind == "flat" and height is None):
        return None
    patch = _USUAL["rough" if kind == "flat" else kind]
    cell = _FINE if patch.kind in ("stairs", "sill") else _COARSE
    heights = _patch(patch, patch.heights[1] if height is None else height, cell, 0.0, random)
    starts = random.uniform(-0.5, 0.5, (256, 2)) * _PATCH if patch.kind == "rough" else np.zeros((1, 2))
    return Terrain(_centred(heights, cell), starts)


def _saved(patches: list[Patch], random: np.random.Generator) -> Terrain:
    """Training's terrain: each kind in its share, at difficulties that are spread evenly over its range."""
    for patch in patches:
        if patch.kind not in _KINDS:
            raise UsageError(
                f"Training's terrain has {patch.kind}, which is not known here. "
                "Use eval.task.terrain=rough, slope or stairs, or edit saved_terrain in a copy of task.yaml."
            )
    count, shares = _SAVED_PATCHES**2, np.cumsum([patch.share for patch in patches])
    chosen = np.searchsorted(shares, (np.arange(count) + 0.5) / count * shares[-1])
    tiles = []
    for index, which in enumerate(chosen):
        patch, difficulty = patches[which], ((chosen[:index] == which).sum() + 0.5) / (chosen == which).sum()
        low, high = patch.heights
        # Isaac Lab draws rough ground from the whole range at every difficulty.
        height = high - low if patch.kind == "rough" else low + difficulty * (high - low)
        tiles.append(_patch(patch, height, _FINE, _BORDER, random))
    grid = [[tiles[index] for index in row] for row in random.permutation(count).reshape(_SAVED_PATCHES, -1)]
    centres = (np.arange(_SAVED_PATCHES) - (_SAVED_PATCHES - 1) / 2) * _PATCH
    return Terrain(_centred(np.block(grid), _FINE), np.stack(np.meshgrid(centres, centres), -1).reshape(-1, 2))


def _centred(heights: np.ndarray, cell: float) -> Ground:
    return Ground(np.roll(heights - heights.min(), len(heights) // 2, (0, 1)).astype(np.float32), cell)


def _patch(patch: Patch, height: float, cell: float, border: float, random: np.random.Generator) -> np.ndarray:
    line = np.arange(round(_PATCH / cell)) * cell - _PATCH / 2
    x, y = np.meshgrid(line, line)
    from_centre = np.maximum(np.abs(x), np.abs(y))
    inward = np.clip(_PATCH / 2 - border - from_centre, 0, max(0.0, _PATCH / 2 - border - patch.platform / 2))
    width = patch.width or 1.0
    if patch.kind == "slope":
        return height * inward
    if patch.kind == "stairs":
        return height * np.ceil(inward / width - 1e-6)
    if patch.kind == "sill":  # all around the start, so that a robot meets it whichever way it goes
        return height * (np.abs(from_centre - (patch.platform + width) / 2) <= width / 2 + 1e-6)
    if patch.kind == "rough":
        coarse = random.uniform(0, abs(height), (round(_PATCH / _COARSE),) * 2)
        weights = np.stack(
            [np.interp(line, line[:: round(_COARSE / cell)], one, period=_PATCH) for one in np.eye(len(coarse))]
        )
        heights = weights.T @ coarse @ weights
    elif patch.kind == "boxes":
        index = ((line - line[0]) / width + 1e-6).astype(int)
        heights = random.uniform(-abs(height), abs(height), (index[-1] + 1,) * 2)[np.ix_(index, index)]
        heights[from_centre <= patch.platform / 2] = height
    elif patch.kind == "waves":
        heights = height / 2 * (np.sin(2 * np.pi * x / width) + np.cos(2 * np.pi * y / width))
    else:
        heights = np.zeros_like(x)
    return np.where(from_centre <= _PATCH / 2 - border + 1e-6, heights, 0.0)

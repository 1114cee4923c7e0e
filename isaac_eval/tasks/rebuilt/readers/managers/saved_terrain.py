"""The terrain generator of Isaac Lab or mjlab, as patches. Settings tell the kinds, since mjlab saves no class."""

from __future__ import annotations

import re

from isaac_eval.tasks.rebuilt.readers.ledger import ignore
from isaac_eval.tasks.rebuilt.readers.saved_terms import terms_in
from isaac_eval.trees import Tree

_KINDS = {  # by the key of their heights
    "step_height_range": "stairs",
    "slope_range": "slope",
    "grid_height_range": "boxes",
    "noise_range": "rough",
    "amplitude_range": "waves",
}


def saved_patches(terrain: Tree | None) -> list[Tree]:
    """The contract's `saved_terrain`, from the scene's terrain."""
    if not terrain or terrain.get("terrain_type", "plane") == "plane":
        ignore("The ground is a plane.", terrain, "terrain_generator", "usd_path")
        return []
    if terrain["terrain_type"] != "generator":
        ignore("terrain=saved refuses this type of ground.", terrain, "terrain_generator", "usd_path")
        return [{"kind": f"the type {terrain['terrain_type']}", "share": 1.0}]
    generator = terrain["terrain_generator"]
    ignore(
        "Of a sub-terrain, terrain=saved has the kind, share, heights and widths.", generator, "sub_terrains", "size"
    )
    return [
        _patch(name, saved, generator["size"][0])
        for name, saved in terms_in(generator["sub_terrains"])
        if saved["proportion"] > 0
    ]


def _patch(name: str, saved: Tree, size: float) -> Tree:
    described, share = f"{name} {saved.get('function', '')}", saved["proportion"]
    key = next((key for key in _KINDS if key in saved), None)
    if not key:
        # Its own name might be that of a kind that is known, whose heights would then be missing.
        is_flat = re.search("flat|plane", saved.get("function") or name)
        return {"kind": "flat" if is_flat else f"the sub-terrain {name}", "share": share}
    sign = -1 if saved.get("inverted") or "inv" in described else 1
    width = size / saved["num_waves"] if "num_waves" in saved else saved.get("step_width", saved.get("grid_width", 0.0))
    heights, platform = [sign * height for height in saved[key]], saved.get("platform_width", 2.0)
    return {"kind": _KINDS[key], "share": share, "heights": heights, "width": width, "platform": platform}

"""Recorded episodes on disk: an .npz with no pickle in it."""

from __future__ import annotations

import json
import zipfile
import zlib
from pathlib import Path
from typing import Any

import numpy as np

from isaac_eval.scene.ground import Ground
from isaac_eval.scene.shapes import Episode, Replays, Scene, Shape
from isaac_eval.store.files import FORMAT_VERSION, replacing


def save_replays(path: Path, replays: Replays) -> None:
    """Writes the episodes and their scene to one file."""
    arrays: dict[str, Any] = {}

    def describe(item: Shape | Episode | Ground) -> dict[str, object]:
        fields = dict(vars(item))
        for key, value in fields.items():
            if isinstance(value, np.ndarray):
                fields[key] = {"array": f"array{len(arrays)}"}
                arrays[fields[key]["array"]] = value
        return fields

    index = {
        "version": FORMAT_VERSION,
        "bodies": replays.scene.bodies,
        "focus": replays.scene.focus,
        "ground": replays.scene.ground and describe(replays.scene.ground),
        "ghost_bodies": replays.scene.ghost_bodies,
        "shapes": [describe(shape) for shape in replays.scene.shapes],
        "episodes": [describe(episode) for episode in replays.episodes],
    }
    with replacing(path, durable=False) as draft:
        np.savez(draft, index=np.array(json.dumps(index, default=lambda number: number.item())), **arrays)


def load_replays(path: Path) -> Replays | None:
    """The episodes in this file. None if it is gone or damaged."""
    try:
        with np.load(path, allow_pickle=False) as file:

            def restore(fields: dict[str, Any]) -> dict[str, Any]:
                arrays = {key: file[value["array"]] for key, value in fields.items() if isinstance(value, dict)}
                tuples = {key: tuple(value) for key, value in fields.items() if isinstance(value, list)}
                return {**fields, **arrays, **tuples}

            index = json.loads(file["index"].item())
            shapes = tuple(Shape(**restore(fields)) for fields in index["shapes"])
            episodes = tuple(Episode(**restore(fields)) for fields in index["episodes"])
            ground = Ground(**restore(index["ground"])) if index.get("ground") else None
            scene = Scene(tuple(index["bodies"]), shapes, index["focus"], ground, index.get("ghost_bodies", 0))
            return Replays(scene, episodes)
    except (OSError, ValueError, KeyError, TypeError, EOFError, zipfile.BadZipFile, zlib.error):
        return None

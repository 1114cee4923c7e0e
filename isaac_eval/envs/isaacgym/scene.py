"""Isaac Gym gives no shapes back, so this notes what a task loads while it is built, and reads those files itself."""

from __future__ import annotations

import contextlib
import dataclasses
import functools
import logging
from pathlib import Path
from typing import TYPE_CHECKING, Callable, Iterator

import numpy as np

from isaac_eval.envs.isaacgym.robot_files import Link, read_links
from isaac_eval.scene.shapes import Scene, Shape
from isaac_eval.scene.transforms import moved, turn

if TYPE_CHECKING:
    from isaacgym.gymapi import Asset, Env, Gym, Vec3

log = logging.getLogger(__name__)

Links = Callable[[], "dict[str, Link]"]

_MARKER = Shape("sphere", 0, (0.03, 0.0, 0.0))


def _file(sim: object, rootpath: str, filename: str, options: object = None) -> Links:
    folder, y_up = Path(rootpath).absolute(), getattr(options, "flip_visual_attachments", False)
    return functools.partial(read_links, folder / filename, folder, y_up)


def _solid(shape: Shape) -> Links:
    return lambda: {"": Link(None, np.eye(4), [shape])}


# The calls that make an asset, each with a function of the same parameters that says where to find its shapes.
ASSET_CALLS: dict[str, Callable[..., Links]] = {
    **dict.fromkeys(("load_asset", "load_urdf", "load_mjcf"), _file),
    "create_box": lambda sim, width, height, depth, options=None: _solid(
        Shape("box", 0, (width / 2, height / 2, depth / 2))
    ),
    "create_sphere": lambda sim, radius, options=None: _solid(Shape("sphere", 0, (radius, 0.0, 0.0))),
    "create_capsule": lambda sim, radius, width, options=None: _solid(
        moved(Shape("capsule", 0, (radius, width / 2, 0.0)), turn("y", np.pi / 2))  # along x
    ),
}


class AssetLog:
    """Takes the place of gymapi's Gym, and passes every call on to it. Only the first env's actors are kept."""

    def __init__(self, gym: Gym) -> None:
        self.gym = gym
        self._readers: dict[int, tuple[Asset, Links]] = {}  # the asset is held, to keep its id
        self._env: Env | None = None
        self._actors: dict[int, Asset] = {}
        self._colours: dict[tuple[int, int], tuple[float, ...]] = {}

    def __getattr__(self, name: str) -> object:
        return functools.partial(self._make_asset, name) if name in ASSET_CALLS else getattr(self.gym, name)

    def _make_asset(self, call: str, *given: object, **named: object) -> Asset:
        asset = getattr(self.gym, call)(*given, **named)
        self._readers[id(asset)] = (asset, ASSET_CALLS[call](*given, **named))
        return asset

    def create_actor(self, env: Env, asset: Asset, *more: object, **named: object) -> int:
        actor = self.gym.create_actor(env, asset, *more, **named)
        self._env = env if self._env is None else self._env
        if env is self._env:
            self._actors[actor] = asset
        return actor

    def set_rigid_body_color(self, env: Env, actor: int, body: int, mesh_type: object, colour: Vec3) -> None:
        self.gym.set_rigid_body_color(env, actor, body, mesh_type, colour)
        if env is self._env:
            self._colours[actor, body] = (colour.x, colour.y, colour.z, 1.0)

    def body_count(self) -> int:
        return 0 if self._env is None else self.gym.get_env_rigid_body_count(self._env)

    @functools.cached_property
    def scene(self) -> Scene:
        bodies: list[str] = []
        shapes = []
        for actor, asset in self._actors.items():
            names = list(self.gym.get_actor_rigid_body_names(self._env, actor))
            label, scale = self.gym.get_actor_name(self._env, actor), self.gym.get_actor_scale(self._env, actor)
            for body, shape in self._shapes(asset, names, label):
                shape = moved(shape, np.diag([scale, scale, scale, 1.0]))
                rgba = self._colours.get((actor, body), shape.rgba)
                shapes.append(dataclasses.replace(shape, body=len(bodies) + body, rgba=rgba))
            bodies += [f"{label}/{name}" for name in names]
        return Scene(tuple(bodies), tuple(shapes))

    def _shapes(self, asset: Asset, names: list[str], label: str) -> Iterator[tuple[int, Shape]]:
        try:
            links = self._readers[id(asset)][1]()
        except (OSError, ValueError, LookupError, SyntaxError) as error:
            log.warning("Cannot read the shapes of %s (%s), so its bodies are drawn as dots.", label, error)
            yield from ((body, _MARKER) for body in range(len(names)))
            return
        for name, link in links.items():
            # With collapse_fixed_joints, a link is part of its parent's body.
            shapes, offset = link.shapes, np.eye(4)
            while name not in names and link.parent is not None:
                name, link, offset = link.parent, links[link.parent], link.offset @ offset
            yield from ((names.index(name) if name in names else 0, moved(shape, offset)) for shape in shapes)


@contextlib.contextmanager
def logging_assets() -> Iterator[AssetLog]:
    """Notes the assets and actors of the task that is built in the block."""
    from isaacgym import gymapi

    acquire = gymapi.acquire_gym
    assets = AssetLog(acquire())
    gymapi.acquire_gym = lambda *_, **__: assets
    try:
        yield assets
    finally:
        gymapi.acquire_gym = acquire

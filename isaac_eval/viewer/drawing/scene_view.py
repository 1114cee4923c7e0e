"""Draws a Frame in viser's scene: robots and ghosts on their ground, or an env's own picture."""

from __future__ import annotations

import time
from typing import Callable

import numpy as np
import viser

from isaac_eval.scene.meshes import triangles
from isaac_eval.scene.shapes import FIXED, Scene
from isaac_eval.viewer.drawing.floors import FlatFloor, Terrain
from isaac_eval.viewer.drawing.markers import MarkerView
from isaac_eval.viewer.drawing.placement import Grid, ShapePlacer, SharedGround, pointed_at
from isaac_eval.viewer.drawing.solids import ROOT, linear, new_name
from isaac_eval.viewer.frame import Frame, PosedScene

_GHOST = (150, 90, 235)
_FIELD_OF_VIEW = 0.62  # radians, top to bottom
_VIEW_FROM = np.array((0.36, -0.8, 0.48))
_SMOOTH = ("sphere", "capsule", "ellipsoid")
_PICTURE_PIXELS = 360  # a smaller picture is enlarged before it is sent, since the browser would blur it


class _Instances:
    """One scene's shapes, many times over. Shapes of one form are instances of one mesh, which is one message."""

    def __init__(self, api: viser.SceneApi, scene: Scene, count: int, ghostly: bool) -> None:
        self.placer = ShapePlacer(scene)
        forms: dict[tuple[str, object, float], list[int]] = {}
        for index, shape in enumerate(scene.shapes):
            if ghostly and scene.is_ghost(shape):  # a rival has the same reference
                continue
            form = id(shape.vertices) if shape.kind == "mesh" else tuple(np.round(shape.size, 5))
            forms.setdefault((shape.kind, form, shape.rgba[3]), []).append(index)
        self.positions = np.zeros((count, 0, 3))  # of each shape, as last drawn
        self._batches = []
        for (kind, _, alpha), indices in forms.items():
            colours = np.array([_GHOST if ghostly else np.multiply(scene.shapes[i].rgba[:3], 255) for i in indices])
            # Capsules of two colours that meet at a joint share a surface, where they would flicker.
            scales = np.where((colours == colours[0]).all(1) & (kind == "capsule"), 1.025, 1.0)
            opacity = 0.42 if ghostly else alpha
            mesh = api.add_batched_meshes_simple(
                new_name(),
                *triangles(scene.shapes[indices[0]]),
                batched_wxyzs=np.tile((1.0, 0.0, 0.0, 0.0), (count * len(indices), 1)),
                batched_positions=np.zeros((count * len(indices), 3)),
                batched_colors=np.tile(linear(colours), (count, 1)),
                batched_scales=np.tile(scales, count),
                opacity=opacity if opacity < 1 else None,
                flat_shading=kind not in _SMOOTH,
                cast_shadow=not (ghostly or scene.is_ghost(scene.shapes[indices[0]])),
                receive_shadow=False,
                lod="off",
            )
            self._batches.append((mesh, indices))

    def move(self, poses: np.ndarray, shifts: np.ndarray) -> None:
        positions, turns = self.placer.place(poses)
        positions += shifts[:, None]
        self.positions = positions
        for mesh, indices in self._batches:
            mesh.batched_positions = positions[:, indices].reshape(-1, 3)
            mesh.batched_wxyzs = turns[:, indices].reshape(-1, 4)


class _World:
    """The floor, the robots and their ghosts, for one scene and one number of envs."""

    def __init__(self, api: viser.SceneApi, robots: PosedScene, frame: Frame) -> None:
        count = len(robots.poses)
        self._robots = _Instances(api, robots.scene, count, ghostly=False)
        self._ghosts = _Instances(api, frame.ghosts.scene, count, ghostly=True) if frame.ghosts else None

        pose, ground = np.nan_to_num(robots.poses[0], posinf=0.0, neginf=0.0), robots.scene.ground
        (low, high), base = self._robots.placer.bounds(pose), pose[robots.scene.focus]
        extent = np.maximum(high - low, 0.05)
        size = float(np.median(extent) + min(extent.max(), 3 * np.median(extent))) / 2
        markers = frame.markers.described if frame.markers else ()
        if any(marker.kind == "point" for marker in markers):  # a goal may be anywhere within the robot's reach
            size = float(extent.max())
        self._size, spacing = size, extent[:2] + 0.7 * size
        has_arrows = any(marker.kind == "arrow" for marker in markers)
        if has_arrows or robots.scene.ghost_bodies:  # it faces any way, and its arrows or its ghost need room
            spacing = np.full(2, max(spacing.max(), 1.1 * extent[2]))
        self._aside = np.zeros(2)
        if frame.ghosts and frame.beside and not ground:
            axis = int(spacing[1] < 1.3 * spacing[0])
            self._aside[axis] = spacing[axis]
        roaming = all(shape.body != FIXED for shape in robots.scene.shapes)
        self._grid = SharedGround(ground, size) if ground else Grid(count, spacing, roaming)
        distance = size * (6.5 if frame.ghosts or ground else 3.6 + 1.35 * min(count, 36) ** 0.5)
        distance = max(distance, 4.4 * float(extent[2]) * has_arrows)  # they have to fit under the header
        across_x = not ground and extent[1] > 2 * extent[0] and extent[1] > extent[2]  # as for a cart on a rail along y
        self.way_back = distance * (_VIEW_FROM[[1, 0, 2]] * (-1, -1, 1) if across_x else _VIEW_FROM)
        level = float(ground.height_at(base[:2])) if ground else 0.0
        # Above the robot's middle, which leaves room for the header.
        self.height = float(low[2] + high[2]) / 2 - level + distance / (9 if has_arrows else 12)
        ring = (0.62 * float(np.median(extent)), size / 40) if count > 1 else None
        self._floor: FlatFloor | Terrain
        if ground:
            self._floor = Terrain(api, ground, distance, ring)
        else:
            self._floor = FlatFloor(api, distance, ring, 0.0 if roaming else float(low[2]))
        self._markers = MarkerView(api, markers, float(extent.max()), float(high[2] - base[2])) if markers else None
        self._drawn = time.monotonic()

    def draw(self, robots: PosedScene, frame: Frame, follow: bool) -> None:
        poses = np.nan_to_num(robots.poses, posinf=0.0, neginf=0.0)
        ghosts = np.nan_to_num(frame.ghosts.poses, posinf=0.0, neginf=0.0) if frame.ghosts else poses
        spots = poses[:, robots.scene.focus, :2].astype(float)
        ghost_shift = self._aside
        if frame.ghosts:
            ahead = ghosts[frame.chosen, frame.ghosts.scene.focus, :2] - spots[frame.chosen]
            if frame.follow_ghost:
                spots[frame.chosen] += ahead
            elif frame.follow_both and follow and isinstance(self._grid, Grid):
                pull = self._grid.pull(ahead)
                ghost_shift = self._aside + pull
                spots[frame.chosen] += (ahead + pull) / 2
        now = time.monotonic()
        shifts = self._grid.shifts(spots, frame.chosen, follow, now - self._drawn) - np.append(self._aside / 2, 0)
        self._drawn = now
        self._robots.move(poses, shifts)
        if self._ghosts:
            self._ghosts.move(ghosts, shifts + np.append(ghost_shift, 0))
        self._floor.draw(self._grid.centre, (spots + shifts[:, :2])[frame.chosen])
        if self._markers and frame.markers:
            self._markers.draw(frame.markers.vectors, poses[frame.chosen, robots.scene.focus], shifts[frame.chosen])

    def env_under(self, click: viser.SceneClickEvent) -> int | None:
        if len(self._robots.positions) == 1:  # it stands for whichever env is chosen
            return None
        origin, direction = np.array(click.ray_origin), np.array(click.ray_direction)
        return pointed_at(self._robots.positions, origin, direction, self._size / 2)


class SceneView:
    """The 3D view. `on_pick` is given the env that a user clicks on, on one of viser's threads."""

    def __init__(self, server: viser.ViserServer, on_pick: Callable[[int], None]) -> None:
        self._server = server
        self._on_pick = on_pick
        self._world: _World | None = None
        self._screen: viser.ImageHandle | None = None
        self._layout: tuple[object, ...] = ()
        self._view: tuple[float, ...] = ()
        api = server.scene
        self._root = api.add_frame(ROOT, show_axes=False)
        api.configure_default_lights(enabled=False, cast_shadow=False)
        api.configure_environment_map(None)
        api.add_light_hemisphere("/sky", ground_color=(150, 155, 170), intensity=1.5, position=(0, 0, 1))
        api.add_light_directional("/sun", color=(255, 248, 238), intensity=1.9, cast_shadow=True, position=(-1, -3, 7))
        server.initial_camera.fov = _FIELD_OF_VIEW
        # Not on the meshes: viser outlines a clickable one under the pointer, and that outline's shader fails in fog.
        api.on_click()(self._pick)

    def _pick(self, click: viser.SceneClickEvent) -> None:
        world = self._world
        env = world.env_under(click) if world else None
        if env is not None:
            self._on_pick(env)

    def draw(self, frame: Frame, follow: bool) -> None:
        robots, picture = frame.robots, None if frame.robots else frame.picture
        layout = (
            robots and (robots.scene, len(robots.poses)),
            frame.ghosts and (frame.ghosts.scene, frame.beside),
            None if picture is None else picture.shape,
            frame.markers and frame.markers.described,
        )
        with self._server.atomic():
            if layout != self._layout:
                self._layout = layout
                self._rebuild(frame, picture)
            if self._world and robots:
                self._world.draw(robots, frame, follow)
            elif self._screen and picture is not None:
                self._screen.image = enlarged(picture)
        self._server.flush()

    def _rebuild(self, frame: Frame, picture: np.ndarray | None) -> None:
        api = self._server.scene
        self._root.remove()
        self._root = api.add_frame(ROOT, show_axes=False)
        self._world = self._screen = None
        if frame.robots:
            self._world = world = _World(api, frame.robots, frame)
            self._look(np.array((0, 0, world.height)), world.way_back)
        elif picture is not None:
            width = picture.shape[1] / picture.shape[0]
            upright = (0.5**0.5, -(0.5**0.5), 0.0, 0.0)
            self._screen = api.add_image(
                new_name(), enlarged(picture), width, 1.0, wxyz=upright, format="jpeg", jpeg_quality=90
            )
            api.configure_fog(1, 2, enabled=False)
            self._look(np.array((0, 0, 0.14)), np.array((0, -max(2.4, 1.35 * width), 0)))

    def _look(self, target: np.ndarray, way_back: np.ndarray) -> None:
        """Moves the cameras, unless they were last sent to much the same place: a user may have moved them since."""
        view = (*target, *way_back)
        if not self._view or not np.allclose(view, self._view, rtol=0.15, atol=0.2):
            self._view = view
            self._server.initial_camera.position, self._server.initial_camera.look_at = target + way_back, target
            for client in self._server.get_clients().values():
                client.camera.position, client.camera.look_at = target + way_back, target


def enlarged(picture: np.ndarray) -> np.ndarray:
    """A small picture with each pixel repeated, so that it stays sharp."""
    times = _PICTURE_PIXELS // len(picture)
    return picture.repeat(times, axis=0).repeat(times, axis=1) if times > 1 else picture

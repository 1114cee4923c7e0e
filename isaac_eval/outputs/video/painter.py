"""Draws a Scene with MuJoCo's renderer. It runs as a process of its own, which renderer.py starts.

On flat ground, shadows are the shapes again, squashed, since a shadow map costs a software GL several times as much.
So does multisampling, which there covers only the part of the picture with the shapes: flat ground has no edges.
"""

from __future__ import annotations

import math
import os
from multiprocessing.connection import Connection
from typing import TYPE_CHECKING, Tuple

import mujoco
import numpy as np

from isaac_eval.outputs.video import ground_meshes
from isaac_eval.outputs.video.crops import Crop, corners, crop_around, draw_crop
from isaac_eval.scene.shapes import FIXED, SIZES_USED, Scene

if TYPE_CHECKING:
    from numpy.typing import ArrayLike

View = Tuple[float, float, float]  # azimuth, elevation, distance

_HORIZON = (0.90, 0.93, 0.97)
_HORIZON_LEVELS = np.round(np.multiply(_HORIZON, 255)).astype(np.int16)
_ZENITH = (0.45, 0.66, 0.93)
_TILES = ((0.80, 0.83, 0.87), (0.745, 0.78, 0.83))
_SHADOW = (0.53, 0.57, 0.65, 1.0)
_SUN = np.array([-0.35, 0.45, -1.0])  # the way that its light travels
# Nearly flat, as GL inverts it to turn the normals.
_SQUASH = np.array([[1, 0, -_SUN[0] / _SUN[2]], [0, 1, -_SUN[1] / _SUN[2]], [0, 0, 1e-4]])
_GROUND_TILES = 400  # from its centre to an edge
_LARGEST_CROP = 0.7  # of the picture; beyond that, it is quicker to multisample all of it
_FOG, _FOG_OVER_TERRAIN = (1.2, 6.0), (1.5, 4.0)  # where it starts and ends, in distances from the camera to the robot


class _BadScene(Exception):
    pass


def _words(numbers: ArrayLike) -> str:
    return " ".join(map(str, np.ravel(numbers).tolist()))


def _model_text(scene: Scene, size: tuple[int, int], tile: float, view: View, field_of_view: float, slices: int) -> str:
    """The MJCF of a scene, with one mocap body for each of its bodies. No name from the scene goes in."""
    geoms: dict[int, str] = dict.fromkeys(range(FIXED, len(scene.bodies)), "")
    meshes = ground_meshes.assets() if scene.ground else ""
    for index, shape in enumerate(scene.shapes):
        if shape.kind == "mesh":
            if shape.vertices is None or shape.faces is None or not len(shape.faces):
                continue
            # MuJoCo weighs every mesh, and refuses one without volume. A speck gives it some.
            speck = shape.vertices[0] + 2e-3 * np.array([[0, 0, 0], [1, 0, 0], [0, 1, 0], [0, 0, 1]])
            sides = len(shape.vertices) + np.array([[0, 2, 1], [0, 1, 3], [0, 3, 2], [1, 2, 3]])
            meshes += f'<mesh name="m{index}" vertex="{_words(shape.vertices)} {_words(speck)}" '
            meshes += f'face="{_words(shape.faces)} {_words(sides)}"/>'
            form = f'mesh="m{index}"'
        else:
            form = f'size="{_words(np.maximum(shape.size[: SIZES_USED.get(shape.kind, 3)], 1e-6))}"'
        geoms[shape.body] += (
            f'<geom type="{shape.kind}" {form} pos="{_words(shape.position)}" quat="{_words(shape.quaternion)}" '
            f'rgba="{_words(shape.rgba)}" material="paint" group="{int(scene.is_ghost(shape))}"/>'
        )
    bodies = "".join(f'<body mocap="true">{text}</body>' for text in geoms.values())
    azimuth, distance = math.radians(view[0]), view[2]
    ahead = np.array([math.cos(azimuth), math.sin(azimuth), 0])
    plane = f'<geom type="plane" size="{_GROUND_TILES * tile} {_GROUND_TILES * tile} {tile * 20}" material="ground"/>'
    fog = _FOG_OVER_TERRAIN if scene.ground else _FOG
    # Relief shows in light that comes from one side.
    headlight, sunlight = (0.2, 1.4) if scene.ground else (0.3, 1.0)
    return f"""<mujoco>
      <compiler inertiafromgeom="false"/>
      <statistic extent="{distance}"/>
      <visual>
        <global offwidth="{size[0]}" offheight="{size[1]}" fovy="{field_of_view}"/>
        <quality offsamples="4" shadowsize="{1024 if scene.ground else 0}"
                 numslices="{slices}" numstacks="{slices * 2 // 3}" numquads="1"/>
        <headlight ambient="0.42 0.42 0.44" diffuse="{_words([headlight] * 3)}" specular="0.05 0.05 0.05"/>
        <map znear="0.1" zfar="14" fogstart="{fog[0]}" fogend="{fog[1]}" shadowclip="0.6"/>
        <rgba fog="{_words(_HORIZON)} 1"/>
      </visual>
      <default><geom contype="0" conaffinity="0"/></default>
      <asset>
        <texture name="tiles" type="2d" builtin="checker" width="256" height="256"
                 rgb1="{_words(_TILES[0])}" rgb2="{_words(_TILES[1])}"/>
        <material name="ground" texture="tiles" texrepeat="{_GROUND_TILES} {_GROUND_TILES}" emission="1" specular="0"/>
        <material name="paint" specular="0.5" shininess="0.5"/>
        {meshes}
      </asset>
      <worldbody>
        <light directional="true" dir="{_words(_SUN)}" specular="0.4 0.4 0.4"
               diffuse="{_words(np.multiply((0.5, 0.48, 0.44), sunlight))}"/>
        {ground_meshes.GEOMS if scene.ground else plane}
        <!-- A wall so far off that it is all fog, for the sky to be painted on. -->
        <geom type="plane" size="{100 * distance} {100 * distance} {200 * distance}"
              pos="{_words(8 * distance * ahead)}" zaxis="{_words(-ahead)}"/>
        {bodies}
      </worldbody>
    </mujoco>"""


def _sky(height: int, elevation: float, field_of_view: float) -> np.ndarray:
    """The colour of each row above the horizon, (rows, 1, 3). A skybox would be fogged over, and costs far more."""
    slopes = np.linspace(1, -1, height) * math.tan(math.radians(field_of_view / 2))
    degrees = elevation + np.degrees(np.arctan(slopes))
    blueness = np.tanh(degrees[degrees > 0] / 9)[:, None, None]
    return (255 * (_HORIZON + blueness * np.subtract(_ZENITH, _HORIZON))).astype(np.uint8)


class Painter:
    """A GL context and a MuJoCo model that draw one scene in any pose."""

    def __init__(self, scene: Scene, size: tuple[int, int], view: View, field_of_view: float, tile: float) -> None:
        self._size, self._tile = size, tile
        self._camera = mujoco.MjvCamera()
        self._camera.azimuth, self._camera.elevation, self._camera.distance = view
        slices = 16 if size[1] <= 480 else 28
        try:
            self._model = mujoco.MjModel.from_xml_string(_model_text(scene, size, tile, view, field_of_view, slices))
        except ValueError as error:
            raise _BadScene(error) from None
        self._data = mujoco.MjData(self._model)
        # Both at full size, since NumPy is slow to broadcast along an axis of three.
        self._sky = np.repeat(_sky(size[1], view[1], field_of_view), size[0], axis=1)
        self._fog = np.broadcast_to(_HORIZON_LEVELS, self._sky.shape).copy()
        self._renderer = mujoco.Renderer(self._model, size[1], size[0], 2 * len(scene.shapes) + 8)
        self._option, self._perturb = mujoco.MjvOption(), mujoco.MjvPerturb()
        self._option.geomgroup[:] = 0
        self._option.geomgroup[0] = 1
        self._model.geom_group[self._model.geom_bodyid == 0] = (
            1  # the ground and the sky, which like a ghost cast no shadow
        )
        self._ground_only = mujoco.MjvOption()
        self._ground_only.geomgroup[:] = 1 - self._option.geomgroup
        flags = self._renderer.scene.flags
        flags[:] = 0
        for flag in (mujoco.mjtRndFlag.mjRND_FOG, mujoco.mjtRndFlag.mjRND_CULL_FACE):
            flags[flag] = 1
        self._multisampled = self._renderer._mjr_context  # it has no public name
        self._ground = None
        if scene.ground:
            flags[mujoco.mjtRndFlag.mjRND_SHADOW] = 1
            slopes = math.tan(math.radians(field_of_view / 2)) * np.array([size[0] / size[1], 1])
            depth = _FOG_OVER_TERRAIN[1] * view[2]
            self._ground = ground_meshes.GroundMeshes(scene.ground, self._model, self._multisampled, depth, slopes)
        else:
            self._model.vis.quality.offsamples = 0
            self._plain = mujoco.MjrContext(self._model, mujoco.mjtFontScale.mjFONTSCALE_50)

    def draw(self, pose: np.ndarray, target: np.ndarray, elevation: float) -> np.ndarray:
        """Draws one pose. The world moves by whole tiles to stay about the origin, where float32 is exact enough."""
        shift = np.append(np.round(target[:2] / (2 * self._tile)) * 2 * self._tile, 0)
        self._camera.lookat[:], self._camera.elevation = target - shift, elevation
        self._model.light_pos[0] = target - shift - self._camera.distance * _SUN  # its shadow map covers little
        self._data.mocap_pos[0] = -shift
        self._data.mocap_pos[1:] = pose[:, :3] - shift
        self._data.mocap_quat[1:] = pose[:, 3:]
        mujoco.mj_kinematics(self._model, self._data)
        mujoco.mj_camlight(self._model, self._data)
        self._renderer.update_scene(self._data, self._camera, self._ground_only)
        if not self._ground:
            return self._on_flat_ground()
        self._add_shapes()
        self._ground.show(self._renderer.scene, shift)
        return self._renderer.render()  # the camera looks too far down to see the sky

    def _on_flat_ground(self) -> np.ndarray:
        (width, height), scene, horizon = self._size, self._renderer.scene, len(self._sky)
        pixels = np.empty((height, width, 3), np.uint8)
        lift = (0, 0, 5e-4 * self._camera.distance)  # of a shadow over the ground
        points = corners(self._model, self._data)
        crop = crop_around(np.concatenate([points, points @ _SQUASH.T + lift]), scene, self._size)
        if crop.area > _LARGEST_CROP * width * height:
            crop = Crop(0, 0, width, height)
        else:
            pixels[:horizon] = self._sky
            draw_crop(Crop(0, horizon, width, height), scene, self._plain, pixels)
        self._add_shapes()
        for geom in self._add_shapes():
            geom.mat[:] = (_SQUASH @ geom.mat.reshape(3, 3)).reshape(geom.mat.shape)
            geom.pos[:] = _SQUASH @ geom.pos + lift
            geom.rgba[:], geom.emission, geom.specular, geom.transparent = _SHADOW, 0, 0, 0
        draw_crop(crop, scene, self._multisampled, pixels)
        above = crop.of(pixels[:horizon])
        gaps = np.abs(above - crop.of(self._fog))
        is_sky = gaps[..., 0] + gaps[..., 1] + gaps[..., 2] < 12
        np.copyto(above, crop.of(self._sky), where=is_sky[..., None])
        return pixels

    def _add_shapes(self) -> list[mujoco.MjvGeom]:
        scene = self._renderer.scene
        before = scene.ngeom
        mujoco.mjv_addGeoms(self._model, self._data, self._option, self._perturb, mujoco.mjtCatBit.mjCAT_ALL, scene)
        return [scene.geoms[index] for index in range(before, scene.ngeom)]


def main() -> None:
    """Serves the parent process over standard input.

    The parent sends the Painter's arguments, and then those of each `draw`. The first answer is empty, or says why the
    scene cannot be drawn. The others are raw pixels.
    """
    parent = Connection(0)
    try:
        painter = Painter(*parent.recv())
        parent.send_bytes(b"")
        while True:
            parent.send_bytes(painter.draw(*parent.recv()).tobytes())
    except _BadScene as error:
        parent.send_bytes(" ".join(str(error).split())[:200].encode())
    except EOFError:
        os._exit(0)  # tearing GL down can crash


if __name__ == "__main__":
    main()

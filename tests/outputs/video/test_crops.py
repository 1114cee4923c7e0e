"""Multisampling only the part of a picture that has the shapes, against multisampling all of it."""

import dataclasses
import sys

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from isaac_eval.scene.framing import FIELD_OF_VIEW
from tests.outputs.video.props import BALL, EVERY_KIND, moving
from tests.support import run_program

SIZE = (161, 121)


def shares():
    """Yields for each picture the share of it that is multisampled, and the share that is not as it would be."""
    from isaac_eval.outputs.video import painter

    random, crops, draw_crop = np.random.default_rng(0), [], painter.draw_crop
    painter.draw_crop = lambda crop, *rest: (crops.append(crop), draw_crop(crop, *rest))
    with_ghost = dataclasses.replace(EVERY_KIND, bodies=("robot", "ghost"), ghost_bodies=1)
    painters = []  # freeing one would disturb the GL context of the next
    for scene, elevation in ((with_ghost, -11.0), (BALL, -89.9)):
        painters.append(painter.Painter(scene, SIZE, (115.0, elevation, 9.0), FIELD_OF_VIEW, 1.0))
        # In the middle, against the sky, cut by an edge, out of sight, and behind the camera.
        for place in ((0, 0, 0.7), (0, 0, 2.5), (3, 1.5, 0.7), (30, 14, 0.7), (5, -10, 12)):
            pose = moving(1, len(scene.bodies))[0]
            pose[:, :3], pose[:, 3:] = place, Rotation.random(len(pose), random).as_quat()
            pictures = []
            for painter._LARGEST_CROP in (-1.0, 1.0):
                pictures.append(painters[-1].draw(pose, np.array([0, 0, 0.7]), elevation).astype(int))
            yield crops[-1].area / np.prod(SIZE), (np.ptp(pictures, axis=0).max(axis=-1) > 12).mean()


@pytest.mark.skipif(sys.platform != "linux", reason="EGL")
def test_the_picture_is_the_same_wherever_the_shapes_are(tmp_path):
    script = f"import os, numpy, {__name__} as test; numpy.save('found', list(test.shares())); os._exit(0)"
    run_program("-c", script, cwd=tmp_path, env={"MUJOCO_GL": "egl", "PYOPENGL_PLATFORM": "egl"})
    multisampled, changed = np.load(tmp_path / "found.npy").T
    assert changed.max() < 3e-4  # a few pixels, where rounding moves an edge across a sample
    assert (multisampled.min(), multisampled.max()) == (0, 1)
    assert np.median(multisampled) < 0.3

"""Ground that is not flat, as triangles, in videos and in USD."""

import dataclasses

import numpy as np
import pytest
from pxr import Usd, UsdGeom
from usd_validation_nvidia import ValidationEngine

from isaac_eval.outputs.usd_stage import write_stage
from isaac_eval.outputs.video.renderer import Renderer
from isaac_eval.scene.ground import Ground
from isaac_eval.scene.relief import EDGE, Relief
from tests.outputs.grounds import LINE, ROUGH, STAIRS
from tests.outputs.video.props import BALL, RED, coloured, moving, replays_of


def rolling_over(ground, frames, speed, start=(0, 0)):
    poses = moving(frames, speed=speed)
    poses[:, 0, :2] += start
    poses[:, 0, 2] = ground.height_at(poses[:, 0, :2]) + 0.5
    return dataclasses.replace(BALL, ground=ground), poses


def draw(scene, poses, camera="follow"):
    with Renderer(scene, poses[0], (160, 120), camera) as renderer:
        return np.array(list(renderer.frames(poses, 1 / 30))).astype(int)


@pytest.mark.parametrize("ground", [STAIRS, ROUGH], ids=["stairs", "rough"])
def test_the_drawn_triangles_lie_on_the_ground_and_cover_it(ground):
    surface = Relief(ground).surface([(-3, 2), (21, -9)])
    for vertices, faces in (surface[:2], ground.triangles((-3, 2), (-1, 4))):
        inside = np.einsum("c,fcx->fx", (0.2, 0.3, 0.5), vertices[faces])
        np.testing.assert_allclose(inside[:, 2], ground.height_at(inside[:, :2]), atol=1e-4)
    first, second, third = surface.vertices[surface.faces.T]
    assert np.cross(second - first, third - first)[:, 2].sum() / 2 == pytest.approx(2, rel=1e-4)


def test_stairs_take_few_triangles_and_only_they_have_edges():
    stairs, rough = (Relief(ground).surface([(1, 0)]) for ground in (STAIRS, ROUGH))
    assert len(stairs.faces) < 30
    assert (stairs.tones[stairs.normals[:, 2] < 0.9] == EDGE).all()
    assert 0 < (stairs.tones[stairs.normals[:, 2] > 0.9] == EDGE).mean() < 1
    assert EDGE not in rough.tones


def test_a_video_shows_stairs_and_a_shadow_wherever_the_robot_has_climbed_to():
    pictures = draw(*rolling_over(STAIRS, 5, 0.5, start=(40.5, -24)))
    for picture in pictures:
        assert np.argwhere(coloured(picture, RED)).mean(axis=0) == pytest.approx((60, 80), abs=8)
        assert (np.abs(np.diff(picture[-10, :, 0])) > 12).sum() >= 8, "the edges of steps"
        assert (picture[..., 2] < 130)[~coloured(picture, RED)].sum() > 30, "the shadow"
        assert picture[-30:, :, 0].max() < 215, "a hole in the ground"
    np.testing.assert_allclose(draw(*rolling_over(STAIRS, 5, 0.5, start=(0.5, 0))).mean(3), pictures.mean(3), atol=60)


def test_the_camera_rises_over_ground_that_would_hide_the_robot():
    trench = Ground(np.tile(3.0 * (4 - np.abs(LINE - 4) > 1.5), (160, 1)).T.astype(np.float32), 0.05)
    (hidden,), (open_,) = draw(*rolling_over(trench, 1, 0)), draw(*rolling_over(ROUGH, 1, 0))
    assert coloured(hidden, RED).sum() > 0.9 * coloured(open_, RED).sum()


def test_physics_that_blew_up_on_terrain_is_still_drawn(tmp_path):
    scene, poses = rolling_over(STAIRS, 4, 0.1)
    poses[1], poses[2] = np.nan, 3e38
    assert coloured(draw(scene, poses, "top")[3], RED).any()
    write_stage(tmp_path / "stage.usdc", replays_of(scene, poses), {})


@pytest.mark.slow
def test_a_stage_has_ground_under_every_step_of_a_long_walk_and_passes_the_validator(tmp_path):
    scene, poses = rolling_over(STAIRS, 50, 0.5, start=(0.1, 0.5))
    write_stage(tmp_path / "stage.usdc", replays_of(scene, poses), {})
    assert [issue.message for issue in ValidationEngine().validate(str(tmp_path / "stage.usdc")).issues()] == []
    stage, squares = Usd.Stage.Open(str(tmp_path / "stage.usdc")), set()
    for square in stage.GetPrimAtPath("/World/Ground").GetChildren():
        mesh = UsdGeom.Mesh(square.GetChild("Surface"))
        points = np.array(mesh.GetPointsAttr().Get()) + mesh.ComputeLocalToWorldTransform(0).ExtractTranslation()
        np.testing.assert_allclose(points[:, 2], STAIRS.height_at(points[:, :2]), atol=1e-4)
        squares.add(tuple(points[:, :2].mean(axis=0) // 1))
    assert set(map(tuple, poses[:, 0, :2] // 1)) <= squares
    cache = UsdGeom.XformCache(49)
    for label in ("worst", "median", "best"):
        place = cache.GetLocalToWorldTransform(stage.GetPrimAtPath(f"/World/{label}/ball")).ExtractTranslation()
        assert tuple(place) == pytest.approx(tuple(poses[-1, 0, :3]))
        assert UsdGeom.Camera.Get(stage, "/World/Camera").GetCamera(49).frustum.Intersects(place)

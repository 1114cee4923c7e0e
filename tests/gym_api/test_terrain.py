import numpy as np
import pytest

from isaac_eval import UsageError
from isaac_eval.gym_api.backend import Backend
from isaac_eval.gym_api.modules import gymapi, terrain_utils
from isaac_eval.scene.ground import Ground
from tests.gym_api.building import at, gym, make_sim, options, populate, poses_of, read, simulate

CELL, UNIT = 0.1, 0.005


def patch(width=80, length=80):
    np.random.seed(0)
    return terrain_utils.SubTerrain("terrain", width, length, UNIT, CELL)


def terraces():
    """Four levels, so that no swap or mirror of the axes goes unseen."""
    heights = np.zeros((40, 30), np.int16)
    heights[20:] += 100
    heights[:, 15:] -= 40
    return heights


def add_heightfield(sim, heights):
    params = gymapi.HeightFieldParams(nbRows=30, nbColumns=40, transform=at(-1, -0.5, 0.25), vertical_scale=UNIT)
    params.row_scale = params.column_scale = CELL
    gym.add_heightfield(sim, heights, params)


def add_mesh(sim, heights):
    vertices, triangles = terrain_utils.convert_heightfield_to_trimesh(heights, CELL, UNIT, 0.75)
    gym.add_triangle_mesh(
        sim, vertices.flatten(), triangles.flatten(), gymapi.TriangleMeshParams(transform=at(-1, -0.5, 0.25))
    )


@pytest.mark.parametrize("add", [add_heightfield, add_mesh])
def test_a_body_rests_at_the_height_that_the_task_gave_and_is_drawn_there(add):
    sim = make_sim(floor=None)
    add(sim, terraces())
    populate(sim, (gym.create_sphere(sim, 0.05, options()), at(0.22, 0.27, 0.85)), count=4, spacing=1.5)
    simulate(sim, 160)
    roots, levels = read(sim, "actor_root_state")[:, 0].numpy(), [0.25, 0.75, 0.05, 0.55]
    assert roots[:, 2] - 0.05 == pytest.approx(levels, abs=0.003)
    assert roots[:, :2] == pytest.approx(np.tile([0.22, 0.27], (4, 1)), abs=0.1)
    poses = poses_of(sim)[:, 0]
    assert sim.ground_height(poses[:, :2]) == pytest.approx(levels)
    assert sim.drawing.scene.ground.height_at(poses[:, :2]) == pytest.approx(poses[:, 2] - 0.05, abs=0.003)
    assert any("ramps" in sentence for sentence in sim.assumptions) == (add is add_mesh)


def test_a_tile_can_take_the_place_of_the_plane():
    tile = Ground(np.repeat(np.float32([[0, 0, 0.3, 0.3]]), 4, 0), 2.0)
    sim = make_sim(Backend(threads=1, ground=tile))
    simulate(populate(sim, (gym.create_sphere(sim, 0.05, options()), at(13, 1, 0.4))), 60)
    assert read(sim, "actor_root_state")[0, 0, 2] == pytest.approx(0.35, abs=0.003)
    assert sim.drawing.scene.ground is tile


def test_a_mesh_that_is_no_grid_is_refused():
    vertices, triangles = terrain_utils.convert_heightfield_to_trimesh(terraces(), CELL, UNIT)
    for mesh in ((vertices, triangles[:-2]), (np.random.default_rng(0).permutation(vertices), triangles)):
        with pytest.raises(UsageError, match="add_triangle_mesh with a mesh"):
            gym.add_triangle_mesh(make_sim(), *mesh, gymapi.TriangleMeshParams())


def test_a_mesh_faces_up_and_has_walls_where_it_is_steep():
    vertices, triangles = terrain_utils.convert_heightfield_to_trimesh(terraces()[:, :10], CELL, UNIT, 0.75)
    a, b, c = vertices[triangles].transpose(1, 0, 2)
    assert np.cross(b - a, c - a)[:, 2].min() >= 0
    assert vertices.reshape(40, 10, 3)[18:22, 4, 0] == pytest.approx([1.8, 2.0, 2.0, 2.1])


def test_stairs_rise_in_whole_steps_to_their_platform():
    heights = terrain_utils.pyramid_stairs_terrain(patch(), 0.31, -0.1, platform_size=3.0).height_field_raw
    assert heights[:7, 40].tolist() == [0, 0, 0, -20, -20, -20, -40]
    assert (heights == heights.min()).sum() == 26**2
    assert np.array_equal(heights, heights.T[::-1])
    straight = terrain_utils.stairs_terrain(patch(7, 2), 0.31, 0.1).height_field_raw
    assert straight[:, 1].tolist() == [20, 20, 20, 40, 40, 40, 0]


@pytest.mark.parametrize("slope", [0.25, -0.25])
def test_slopes_have_their_gradient(slope):
    ramp = terrain_utils.sloped_terrain(patch(), slope).height_field_raw
    hill = terrain_utils.pyramid_sloped_terrain(patch(), slope, platform_size=3.0).height_field_raw
    assert [ramp[10, 3] * UNIT, hill[10, 40] * UNIT] == pytest.approx([slope, slope], abs=UNIT)
    assert np.ptp(hill[25:56, 25:56]) == 0
    assert not hill[0].any()


def test_random_shapes_keep_to_their_heights_and_leave_the_platform_level():
    bumps = terrain_utils.random_uniform_terrain(patch(80, 60), -0.05, 0.05, 0.005, 0.2).height_field_raw
    assert [bumps.min(), bumps.max()] == [-10, 10]
    blocks = terrain_utils.discrete_obstacles_terrain(patch(), 0.2, 1.0, 2.0, 20, platform_size=3.0).height_field_raw
    assert set(blocks.flat) == {-40, -20, 0, 20, 40}
    stones = terrain_utils.stepping_stones_terrain(patch(), 0.5, 0.1, 0.0, platform_size=3.0).height_field_raw
    assert set(stones.flat) == {-2000, -1, 0}
    assert (stones[:24, :24] == -1).mean() == pytest.approx((5 / 6) ** 2)
    assert not blocks[25:55, 25:55].any()
    assert not stones[25:55, 25:55].any()
    waves = terrain_utils.wave_terrain(patch(), num_waves=2, amplitude=0.5).height_field_raw
    assert [waves[10, 0], waves[30, 20]] == [100, -100]

"""What a robot's digests notice, and what they must not."""

import shutil

import pytest
import trimesh

from isaac_eval.tasks.robots.robot import load_robot
from tests.robots import files, quadruped

MESH_URDF = quadruped.urdf().replace('<box size="0.32 0.12 0.08"/>', '<mesh filename="base.stl"/>')
MESH_MJCF = files.mjcf(more='<asset><mesh file="base.stl"/></asset>').replace(
    'type="box" size="0.16 0.06 0.04"', 'type="mesh" mesh="base"'
)
ROBOTS = {
    "plain.urdf": quadruped.urdf(),
    "anymal.urdf": files.anymal_urdf(),
    "mesh.urdf": MESH_URDF,
    "absent.urdf": MESH_URDF.replace("base.stl", "absent.stl"),
    "plain.xml": files.mjcf(),
    "plain.mjcf": files.mjcf(),
    "mesh.xml": MESH_MJCF,
    "scene.xml": '<mujoco><include file="mesh.xml"/></mujoco>',
}
RELEASED = {
    "plain.urdf": "4c6e0e5dc0dc",
    "anymal.urdf": "e7ddab9e0a54",
    "mesh.urdf": "c616949650ae",
    "absent.urdf": "b2c667938065",
    "plain.xml": "8ed745ef8215",
    "plain.mjcf": "8ed745ef8215",
    "mesh.xml": "6222a67cc060",
    "scene.xml": "6222a67cc060",
}


@pytest.fixture
def folder(tmp_path):
    folder = tmp_path / "robots"
    folder.mkdir()
    for name, text in ROBOTS.items():
        (folder / name).write_text(text)
    trimesh.creation.box([0.32, 0.12, 0.08]).export(folder / "base.stl")
    return folder


def edit(path, old, new):
    assert old in path.read_text()
    path.write_text(path.read_text().replace(old, new))


def test_the_digests_that_stored_scores_hold_stay_as_released(folder):
    assert {name: load_robot(str(folder / name)).digest for name in ROBOTS} == RELEASED


@pytest.mark.parametrize("name", ["mesh.urdf", "scene.xml"])
def test_a_robot_that_is_moved_keeps_its_digests(folder, name):
    here, there = (load_robot(str(each / name)) for each in (folder, shutil.copytree(folder, folder.parent / "moved")))
    assert (here.digest, here.full_digest) == (there.digest, there.full_digest)


@pytest.mark.parametrize("name", ["mesh.urdf", "mesh.xml", "scene.xml"])
def test_an_edited_mesh_is_read_again_and_changes_the_full_digest(folder, name):
    before = load_robot(str(folder / name))
    assert load_robot(str(folder / name)) is before
    trimesh.creation.box([0.32, 0.12, 0.1]).export(folder / "base.stl")
    after = load_robot(str(folder / name))
    assert after.model.mesh_vert.max(axis=0).min() == pytest.approx(0.05)
    assert after.full_digest != before.full_digest


def test_a_mesh_that_appears_and_an_edited_include_are_noticed(folder):
    assert load_robot(str(folder / "absent.urdf")).warnings()
    shutil.copy(folder / "base.stl", folder / "absent.stl")
    assert not load_robot(str(folder / "absent.urdf")).warnings()
    assert load_robot(str(folder / "scene.xml")).model.body("trunk").mass == 4
    edit(folder / "mesh.xml", 'mass="4"', 'mass="5"')
    assert load_robot(str(folder / "scene.xml")).model.body("trunk").mass == 5


@pytest.mark.parametrize(
    ("name", "old", "new", "is_physics"),
    [
        ("plain.urdf", 'velocity="25"', 'velocity="5"', True),
        ("plain.urdf", 'effort="15"', 'effort="5"', True),
        ("plain.urdf", '<mass value="4.0"', '<mass value="4.000001"', True),
        ("plain.urdf", "FR_foot", "FR_toe", True),
        ("plain.xml", 'pos="0.1 0 0.02"', 'pos="0.1 0 0.03"', True),
        ("plain.xml", 'name="imu_ang_vel"', 'name="gyro"', True),
        ("plain.xml", 'iterations="1"', 'iterations="1" viscosity="0.1"', True),
        ("plain.xml", "</mujoco>", f'<keyframe><key qpos="0 0 1 1 0 0 0{" 0.1" * 12}"/></keyframe></mujoco>', True),
        ("plain.urdf", "</visual>", '<material name="red"><color rgba="1 0 0 1"/></material></visual>', False),
        ("plain.urdf", 'name="quadruped"', 'name="dog"', False),
        ("mesh.urdf", "base.stl", "package://dog/base.stl", False),
        ("plain.xml", '<site name="imu"', '<camera/><site rgba="1 0 0 1" size="0.1" name="imu"', False),
        ("mesh.xml", "<asset>", '<visual><map znear="0.1"/></visual><asset><material name="red"/>', False),
    ],
    ids=range(13),
)
def test_the_full_digest_follows_the_physics_and_not_the_looks(folder, name, old, new, is_physics):
    before = load_robot(str(folder / name)).full_digest
    edit(folder / name, old, new)
    assert (load_robot(str(folder / name)).full_digest != before) == is_physics

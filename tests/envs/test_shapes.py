"""Shapes read from MJCF, URDF and USD, each against that format's own library where there is one."""

import mujoco
import numpy as np
import pytest
from pxr import Usd, UsdGeom, UsdPhysics

from isaac_eval.envs.isaacgym.robot_files import read_links
from isaac_eval.envs.isaaclab.usd_scene import read_scene
from isaac_eval.physics.model import scene_of
from isaac_eval.scene.shapes import FIXED
from isaac_eval.scene.transforms import from_wxyz
from tests.support import REPO

WEDGE = "v 0 0 0\nv 1 0 0\nv 0 2 0\nv 0 0 3\nf 1 3 2\nf 1 2 4\nf 1 4 3\nf 2 3 4\n"
EVERY_FEATURE = """
<mujoco>
  <compiler meshdir="meshes" eulerseq="zYx"/>
  <include file="shared.xml"/>
  <asset><mesh file="wedge.obj" scale="0.1 -0.2 0.3"/><material name="red" rgba="1 0 0 1"/></asset>
  <worldbody>
    <body name="a" childclass="limb">
      <freejoint/>
      <geom fromto="0 0 0 0.1 0.2 -0.3"/>
      <geom class="block" euler="10 20 30" pos="1 2 3" material="red"/>
      <geom class="block" axisangle="1 1 0 40"/>
      <geom type="sphere" group="3"/>
      <body name="b" pos="0 0 1">
        <geom type="ellipsoid" size="0.1 0.2 0.3" xyaxes="0 1 1 1 0 0.5"/>
        <geom type="cylinder" size="0.1 0.2" zaxis="1 -1 0"/>
        <geom type="mesh" mesh="wedge" quat="1 2 3 4" pos="0.5 0 0"/>
      </body>
    </body>
  </worldbody>
</mujoco>
"""
SHARED = """
<mujoco><default><default class="limb">
  <geom type="capsule" size="0.05"/>
  <default class="block"><geom type="box" size="0.1 0.2 0.3"/></default>
</default></default></mujoco>
"""


def extent(shape):
    """How far it reaches in each of some directions, in its body's frame: equal for equal solids, however described."""
    directions = np.random.default_rng(0).normal(size=(20, 3))
    local, size = from_wxyz(shape.quaternion).inv().apply(directions), np.array(shape.size)
    reach = {
        "mesh": lambda: (local @ shape.vertices.T).max(axis=1),
        "box": lambda: np.abs(local) @ size,
        "ellipsoid": lambda: np.linalg.norm(local * size, axis=1),
        "sphere": lambda: size[0] * np.linalg.norm(local, axis=1),
        "capsule": lambda: size[0] * np.linalg.norm(local, axis=1) + size[1] * np.abs(local[:, 2]),
        "cylinder": lambda: size[0] * np.linalg.norm(local[:, :2], axis=1) + size[1] * np.abs(local[:, 2]),
    }
    return directions @ shape.position + reach[shape.kind]()


def assert_reads_as_mujoco_does(path):
    expected = scene_of(mujoco.MjModel.from_xml_path(str(path)))
    ours = [(name, shape) for name, link in read_links(path, path.parent).items() for shape in link.shapes]
    theirs = [(expected.bodies[shape.body], shape) for shape in expected.shapes if shape.body != FIXED]
    assert [(name, shape.kind) for name, shape in ours] == [(name, shape.kind) for name, shape in theirs]
    np.testing.assert_allclose([extent(own) for _, own in ours], [extent(own) for _, own in theirs], atol=1e-5)
    return [shape for _, shape in ours]


@pytest.mark.parametrize("name", ["ant", "humanoid", "cartpole"])
def test_the_built_in_models_read_as_mujoco_reads_them(name):
    assert_reads_as_mujoco_does(REPO / "isaac_eval" / "tasks" / "models" / f"{name}.xml")


def test_includes_classes_orientations_and_meshes_read_as_mujoco_reads_them(tmp_path):
    (tmp_path / "meshes").mkdir()
    for name, text in {"meshes/wedge.obj": WEDGE, "shared.xml": SHARED, "robot.xml": EVERY_FEATURE}.items():
        (tmp_path / name).write_text(text)
    assert assert_reads_as_mujoco_does(tmp_path / "robot.xml")[1].rgba == (1, 0, 0, 1)


def urdf(folder, visual):
    (folder / "wedge.obj").write_text(WEDGE)
    (folder / "robot.urdf").write_text(f"""
        <robot name="r">
          <mujoco><compiler discardvisual="true"/></mujoco>
          <link name="base"/>
          <link name="arm">
            <visual><geometry><mesh filename="{visual}"/></geometry></visual>
            <collision><origin xyz="1 2 3" rpy="0.1 0.2 0.3"/><geometry><box size="1 2 3"/></geometry></collision>
            <collision><origin rpy="1 0 1"/><geometry><cylinder radius="0.1" length="1"/></geometry></collision>
          </link>
          <joint name="j" type="continuous"><parent link="base"/><child link="arm"/></joint>
        </robot>""")
    return folder / "robot.urdf"


def test_a_link_whose_mesh_is_missing_shows_its_collision_shapes(tmp_path, caplog):
    assert_reads_as_mujoco_does(urdf(tmp_path, "gone.dae"))
    assert "gone.dae" in caplog.text


def test_a_mesh_with_y_up_is_stood_upright(tmp_path):
    (shape,) = read_links(urdf(tmp_path, "package://robot/wedge.obj"), tmp_path, y_up_meshes=True)["arm"].shapes
    np.testing.assert_allclose(
        [shape.vertices.min(axis=0), shape.vertices.max(axis=0)], [(0, -3, 0), (1, 0, 2)], atol=1e-6
    )


def test_usd_shapes_are_placed_in_their_bodies_frames():
    stage = Usd.Stage.CreateInMemory()

    def define(kind, path, position=(0, 0, 0), scale=(1, 1, 1), body=False):
        solid = kind.Define(stage, f"/World/envs/env_0{path}")
        solid.AddTranslateOp().Set(position)
        solid.AddScaleOp().Set(scale)
        if body:
            UsdPhysics.RigidBodyAPI.Apply(solid.GetPrim())
        return solid

    define(UsdGeom.Xform, "", (50, 0, 0))
    define(UsdGeom.Cube, "/Table", (1, 0, 0), (1, 2, 3)).CreateDisplayColorAttr([(0, 1, 0)])
    define(UsdGeom.Xform, "/Robot/leg", (0, 0, 9), (2, 2, 2), body=True)
    define(UsdGeom.Capsule, "/Robot/leg/visual", (0, 1, 0)).CreateAxisAttr("X")
    define(UsdGeom.Sphere, "/Robot/leg/collision").CreatePurposeAttr("guide")
    quad = define(UsdGeom.Mesh, "/Robot/base", (0, 0, 5), (3, 1, 1), body=True)
    quad.CreatePointsAttr([(0, 0, 0), (1, 0, 0), (1, 1, 0), (0, 1, 0)])
    quad.CreateFaceVertexCountsAttr([4])
    quad.CreateFaceVertexIndicesAttr([0, 1, 2, 3])

    scene = read_scene(stage, "/World/envs/env_0", {"robot": ("/World/envs/env_.*/Robot", ["base", "leg"])})
    assert scene.bodies == ("robot/base", "robot/leg")
    table, base, leg = sorted(scene.shapes, key=lambda shape: shape.body)
    assert (table.body, table.position, table.size, table.rgba) == (FIXED, (1, 0, 0), (1, 2, 3), (0, 1, 0, 1))
    assert (base.position, base.vertices[2].tolist(), base.faces.tolist()) == (
        (0, 0, 0),
        [3, 1, 0],
        [[0, 1, 2], [0, 2, 3]],
    )
    np.testing.assert_allclose([leg.position, leg.size], [(0, 2, 0), (1, 1, 0)])
    np.testing.assert_allclose(np.abs(from_wxyz(leg.quaternion).apply((0, 0, 1))), (1, 0, 0), atol=1e-9)

"""Robot files as people have them."""

import re

import mujoco
import numpy as np
import pytest
import trimesh
from hypothesis import given, settings
from hypothesis import strategies as st

from isaac_eval.errors import UsageError
from isaac_eval.tasks.robots import names
from isaac_eval.tasks.robots.robot import load_robot
from isaac_eval.tasks.robots.stance import standing_pose
from tests.robots import files, quadruped, runs
from tests.robots.building import read_saved

BOX = '<box size="0.32 0.12 0.08"/>'
HEAD = '<body name="head" pos="0.2 0 0"><joint name="neck"/><geom size="0.02" pos="0.05 0 0"/></body>'


def loaded(folder, text=None):
    return load_robot(str(quadruped.write(folder, text)))


def with_mesh(filename, count=-1):
    return quadruped.urdf().replace(BOX, f'<mesh filename="{filename}"/>', count)


def test_a_urdf_has_the_masses_and_poses_that_mujoco_finds_in_it(tmp_path):
    text = quadruped.urdf().replace('<origin xyz="0 0 -0.17"/>', '<origin xyz="0 0 -0.17" rpy="0.1 0.2 0.3"/>')
    ours, theirs = loaded(tmp_path, text).model, mujoco.MjModel.from_xml_string(text)
    angles, matrices = np.linspace(-1, 1, 12), []
    for model in (ours, theirs):  # theirs is fixed to the world
        data, matrix = mujoco.MjData(model), np.empty((model.nv, 12))
        data.qpos[-12:] = angles
        mujoco.mj_forward(model, data)
        for column, unit in enumerate(np.eye(model.nv)[-12:]):
            result = np.empty(model.nv)
            mujoco.mj_mulM(model, data, result, unit)
            matrix[:, column] = result
        matrices.append([*matrix[-12:].ravel(), *data.body("RL_calf").xpos, *data.body("RL_calf").xmat])
    np.testing.assert_allclose(*matrices, atol=1e-8)
    assert ours.body_mass.sum() == pytest.approx(quadruped.MASS)


@pytest.mark.parametrize("links", ["FL_", "Z_"])
def test_each_simulator_sorts_the_joints_by_their_own_names(tmp_path, links):
    robot = loaded(tmp_path, re.sub(r'(link(?: name)?=")FL_', rf"\1{links}", quadruped.urdf()))
    assert robot.ordered("file") == quadruped.FILE_ORDER
    assert robot.ordered("isaaclab") == quadruped.ISAACLAB_ORDER
    assert robot.ordered("isaacgym") == quadruped.ISAACGYM_ORDER


def test_physx_counts_fixed_joints_that_are_not_merged_as_levels(tmp_path):
    hips, thighs, calves = (quadruped.ISAACLAB_ORDER[start : start + 4] for start in (0, 4, 8))
    robot, unmerged = loaded(tmp_path, quadruped.with_arm()), [*hips, *thighs, "arm_1_joint", *calves, "arm_2_joint"]
    assert loaded(tmp_path / "kept", quadruped.with_arm(more='dont_collapse="true"')).ordered("isaaclab") == unmerged
    assert robot.ordered("isaaclab") == [*hips, "arm_1_joint", *thighs, "arm_2_joint", *calves]
    assert robot.ordered("isaaclab", merge_fixed_joints=False) == unmerged
    assert robot.ordered("isaacgym") == [*quadruped.ISAACGYM_ORDER, "arm_1_joint", "arm_2_joint"]


def test_an_absent_visual_mesh_changes_no_physics(tmp_path):
    collision, _, rest = quadruped.urdf().partition(BOX)
    robot = loaded(tmp_path, collision + BOX + rest.replace(BOX, '<mesh filename="package://dog/meshes/base.dae"/>'))
    assert "base.dae (not found)" in robot.warnings()[0]
    assert "no score changes" in robot.warnings()[0]
    assert robot.assumptions() == []
    whole = loaded(tmp_path / "whole")
    assert (robot.digest, robot.full_digest) == (whole.digest, whole.full_digest)
    assert any(shape.body == 0 for shape in robot.scene.shapes)


def test_an_absent_collision_mesh_gets_a_shape_and_is_an_assumption(tmp_path):
    robot = loaded(tmp_path, with_mesh("base.stl"))
    assert robot.warnings() == [
        "The collision mesh base.stl (not found) of quadruped.urdf cannot be read, so a capsule stands in for base."
    ]
    assert robot.assumptions() == robot.warnings()
    assert robot.model.body("base").geomnum[0] > 0


@pytest.mark.parametrize(("suffix", "unit"), [("stl", 1), ("obj", 1), ("dae", 1), ("dae", 0.001)])
def test_a_mesh_is_found_in_its_package_and_has_its_size(tmp_path, suffix, unit):
    path = tmp_path / "dog" / "meshes" / f"base.{suffix}"
    path.parent.mkdir(parents=True)
    trimesh.creation.box(np.array([0.32, 0.12, 0.08]) / unit).export(path)
    if unit != 1:
        path.write_text(path.read_text().replace("<up_axis>", f'<unit name="mm" meter="{unit}"/><up_axis>'))
    robot = loaded(tmp_path / "dog" / "urdf", with_mesh(f"package://dog/meshes/base.{suffix}"))
    assert robot.warnings() == []
    assert sorted(np.ptp(robot.model.mesh_vert, axis=0)) == pytest.approx([0.08, 0.12, 0.32], abs=1e-5)


@settings(max_examples=15)
@given(st.floats(0, 2), st.lists(st.floats(-0.01, 0.1), min_size=3, max_size=3))
def test_any_inertia_gives_a_possible_one_and_a_change_is_said(tmp_path_factory, mass, moments):
    inertia = " ".join(f'i{axis}{axis}="{moment}"' for axis, moment in zip("xyz", moments))
    text = quadruped.urdf().replace(
        '"0.4"/><inertia ixx="0.0003" iyy="0.0003" izz="0.0003"', f'"{mass}"/><inertia {inertia}', 1
    )
    robot = loaded(tmp_path_factory.mktemp("inertia"), text)
    used = np.sort(robot.model.body("FR_hip").inertia)
    assert 0 < used[0] <= used[2] <= used[0] + used[1]
    assert np.allclose(used, sorted(moments), rtol=2e-3, atol=2e-7) or "FR_hip" in robot.warnings()[0]


def test_links_without_inertia_and_a_dummy_root_are_taken(tmp_path):
    bare = re.sub(r'(<link name="RL_hip">\n)<inertial>.*</inertial>', r"\1", quadruped.urdf())
    root = '<link name="world"/><link name="root"/>' + quadruped.joint("base", "root", "0 0 0")
    root += quadruped.joint("root", "world", "0 0 0").replace("fixed", "floating")
    robot = loaded(tmp_path, bare.replace("</robot>", f"{root}</robot>"))
    assert robot.model.body_mass.sum() == pytest.approx(quadruped.MASS - 0.4, abs=0.01)
    assert "RL_hip is absent or impossible" in robot.warnings()[0]
    assert [frame.body for frame in robot.frames("base")] == ["root"]


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("a.usd", "", "Give the URDF"),
        ("a.urdf", "", "Mend the file"),
        ("a.urdf", "<sdf/>", "starts with <sdf>"),
        ("a.urdf", '<robot xmlns:xacro="http://ros.org/xacro"><xacro:leg/></robot>', "xacro a.urdf"),
        ("a.urdf", quadruped.urdf().replace('"revolute"', '"planar"'), "FR_hip_joint is planar"),
        ("a.urdf", quadruped.urdf().replace('parent link="base"', 'parent link="bass"'), "link that is not there"),
        ("a.urdf", quadruped.urdf().replace("0.32", "0,32"), "0,32"),
        ("a.urdf", quadruped.urdf().replace("radius=", "r="), "lacks its 'radius'"),
        ("a.xml", files.mjcf().replace("<freejoint/>", '<joint name="rail"/>'), "jointed to the world"),
    ],
    ids=range(9),
)
def test_a_file_that_holds_no_robot_is_refused_with_the_cause(tmp_path, name, text, message):
    (tmp_path / name).write_text(text)
    with pytest.raises(UsageError, match=message):
        load_robot(str(tmp_path / name))


@pytest.mark.parametrize("suffix", ["_joint", ""])
def test_the_run_replaces_an_mjcfs_motors_damping_floor_and_rolling_friction(tmp_path, suffix):
    text = files.mjcf(suffix, more='<sensor><contact geom1="floor" body2="trunk"/></sensor>')
    built = read_saved(tmp_path, robot=files.write_mjcf(tmp_path, text)).task.built
    model = built.model
    assert built.joints.names == [name.replace("_joint", suffix) for name in quadruped.ISAACLAB_ORDER]
    assert model.actuator_gainprm[:, 0].tolist() == [runs.STIFFNESS] * 12
    assert model.actuator_forcerange[:, 1].tolist() == [15] * 12
    assert model.dof_damping.max() == model.dof_frictionloss.max() == 0
    assert model.dof_armature.tolist() == [0] * 6 + [runs.ARMATURE] * 12
    assert model.geom_pos[model.geom_bodyid == 0].tolist() == [[0, 0, 0]]
    assert set(model.geom_condim) == {3}
    assert built.contract.terminations[0].params["bodies"] == ["trunk"]
    assert (model.opt.timestep, model.opt.iterations) == (0.005, 50)


def test_a_joint_without_a_motor_is_rigid_in_its_default_pose(tmp_path):
    robot = files.write_mjcf(tmp_path, files.mjcf(on_base=HEAD))
    built = read_saved(tmp_path, changes={"default_pose.neck": 0.5}, robot=robot).task.built
    assert built.model.nv == 18
    assert built.model.body("head").quat == pytest.approx([np.cos(0.25), 0, np.sin(0.25), 0])
    assert "since they have no motor: neck" in built.joints.summary()


def test_a_motor_that_the_policy_does_not_drive_holds_the_default_pose(tmp_path):
    task = read_saved(tmp_path, changes={"action_joints": [".*_(hip|thigh)_joint"]}).task
    task.actions.fill_(1)
    assert task.control()[0].tolist() == pytest.approx([0.7] * 4 + [1.41] * 4 + [-1.43] * 4)
    assert "Held at the default pose by their motors: FL_calf_joint" in task.built.joints.summary()


def test_a_name_is_looked_up_in_menagerie(tmp_path, monkeypatch):
    pytest.importorskip("mujoco_menagerie")
    monkeypatch.setenv("MENAGERIE_ROOT", str(tmp_path))
    path = files.write_mjcf(tmp_path / "unitree_go2", name="go2.xml")
    assert load_robot("unitree_go2").path == path
    with pytest.raises(UsageError, match="unitree_go2"):
        load_robot("unitree_go22")
    with pytest.raises(UsageError, match="set MENAGERIE_ROOT"):
        load_robot("unitree_go1")


def test_only_a_menagerie_model_that_is_not_at_hand_needs_a_download(tmp_path, monkeypatch):
    menagerie = pytest.importorskip("mujoco_menagerie")
    monkeypatch.delenv("MENAGERIE_ROOT", raising=False)
    monkeypatch.setenv("MENAGERIE_CACHE_DIR", str(tmp_path))
    cached = menagerie.Cache().model_path(menagerie.get("unitree_go1"))
    cached.mkdir(parents=True)
    (cached / ".complete").touch()
    asked = ["unitree_go2", "unitree_go1", "unitree_go22", str(quadruped.write(tmp_path))]
    assert list(filter(names.needs_download, asked)) == ["unitree_go2"]
    monkeypatch.setenv("MENAGERIE_ROOT", str(tmp_path))
    assert not names.needs_download("unitree_go2")


@pytest.mark.parametrize(
    ("asset", "name"), [("Robots/Go2/go2.usd", "unitree_go2"), ("go2w.usd", "FILE"), ("G1/g1_minimal.usd", "FILE")]
)
def test_only_a_model_of_the_same_robot_is_suggested(asset, name):
    assert re.search(r"robot=(\w+)", names.how_to_name(asset))[1] == name


def test_a_robot_without_a_pose_crouches_with_its_feet_under_its_hips(tmp_path):
    pose = standing_pose(loaded(tmp_path))
    assert pose == pytest.approx({name: files.pose_of(name) for name in quadruped.FILE_ORDER}, abs=0.02)

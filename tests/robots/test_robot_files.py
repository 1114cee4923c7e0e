"""Robot files that are saved oddly, are wrong, or are too large."""

import re

import mujoco
import numpy as np
import pytest
import trimesh
from scipy.spatial.transform import Rotation

from isaac_eval.errors import UsageError
from isaac_eval.tasks.robots.robot import is_match, load_robot
from isaac_eval.tasks.robots.stance import standing_pose
from tests.robots import files, quadruped, runs
from tests.robots.building import read_saved

URDF, MJCF = quadruped.urdf().partition("\n")[2], files.mjcf()
HIP_LIMITS = 'lower="-0.8" upper="0.8"'


def load(folder, content, name="robot.urdf"):
    (folder / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return load_robot(str(folder / name))


def inside(text, more):
    """With more before the second element, and a comment at the end that a parser could skip to."""
    head, _, rest = text.partition(">")
    body, _, end = rest.rpartition("</")
    return f"{head}>{more}{body}<!-- the end --></{end}"


def declared(encoding, text):
    return f'<?xml version="1.0" encoding="{encoding}"?>\n{text}'


SAVED = {
    "dashes": lambda text: inside(text, "<!-- ------ legs ------ -->"),
    "three dashes at the end": lambda text: inside(text, "<!--- legs --->"),
    "Windows-1252": lambda text: declared("utf-8", inside(text, "<!-- 45° -->")).encode("cp1252"),
    "GBK": lambda text: declared("GB2312", inside(text, "<!-- 髋关节 -->")).encode("gbk"),
    "undeclared GBK": lambda text: inside(text, "<!-- 髋关节 -->").encode("gbk"),
    "UTF-16": lambda text: declared("utf-16", text).encode("utf-16"),
    "UTF-8 that says UTF-16": lambda text: declared("utf-16", text),
    "says ANSI": lambda text: declared("ANSI", inside(text, "<!-- 45° -->")).encode("cp1252"),
    "BOM and CRLF": lambda text: text.replace("\n", "\r\n").encode("utf-8-sig"),
    "blank first line": lambda text: "\n" + declared("utf-8", text),
    "licence first": lambda text: "<!-- MIT -->" + declared("utf-8", text),
}


@pytest.mark.parametrize(("name", "text"), [("a.urdf", URDF), ("a.xml", MJCF)], ids=["URDF", "MJCF"])
def test_a_file_reads_as_the_clean_one_however_it_was_saved(tmp_path, name, text):
    digests = {way: load(tmp_path, save(text), way + name).digest for way, save in SAVED.items()}
    assert digests == dict.fromkeys(SAVED, load(tmp_path, text, name).digest)


@pytest.mark.parametrize(
    "text",
    [
        inside(URDF, '<gazebo><gz:sensor gz:type="imu"/></gazebo>'),
        URDF.replace("<robot", '<robot xmlns="http://www.ros.org"'),
        '<!DOCTYPE robot [<!ENTITY knee "-2.7">]>' + URDF.replace("-2.7", "&knee;"),
    ],
    ids=["undeclared prefix", "xmlns", "entity"],
)
def test_namespaces_and_entities_change_nothing(tmp_path, text):
    assert load(tmp_path, text).digest == load(tmp_path, URDF, "clean.urdf").digest


@pytest.mark.parametrize(("encoding", "name"), [("latin-1", "hanche_é"), ("gbk", "髋"), ("utf-8", "髋")])
def test_names_keep_their_letters(tmp_path, encoding, name):
    for file, text in (("a.urdf", URDF), ("a.xml", MJCF)):
        content = declared(encoding, text.replace("FR_hip_joint", name)).encode(encoding)
        assert load(tmp_path, content, file).joints[0] == name


def test_an_mjcf_of_any_suffix_finds_what_it_includes(tmp_path):
    included = files.write_mjcf(tmp_path / "parts", name="scene.xml")
    robot = load(tmp_path, '<mujoco><include file="parts/scene.xml"/></mujoco>', "scene.mjcf")
    assert robot.model.body_mass.tolist() == load_robot(str(included)).model.body_mass.tolist()


def test_an_attached_model_is_read_with_the_meshes_beside_it(tmp_path):
    text = files.mjcf(more='<asset><mesh file="head.stl"/></asset>', on_base='<geom type="mesh" mesh="head"/>')
    files.write_mjcf(tmp_path / "dog", re.sub("<option.*?>", "", text))
    trimesh.creation.box([0.1, 0.1, 0.1]).export(tmp_path / "dog" / "head.stl")
    scene = """<mujoco><asset><model name="dog" file="dog/quadruped.xml"/></asset>
        <worldbody><attach model="dog" body="trunk" prefix="dog/"/></worldbody></mujoco>"""
    robot = load(tmp_path, scene, "scene.xml")
    assert robot.joints == [f"dog/{name}" for name in quadruped.FILE_ORDER]
    assert (robot.model.nmesh, robot.warnings()) == (1, [])


def with_links(count, parent=lambda index: "base"):
    parts = (
        f'<link name="l{index}"/>' + quadruped.joint(f"l{index}", parent(index), "0 0 0") for index in range(count)
    )
    return inside(URDF, "".join(parts))


def scaled(factor, text=URDF):
    def scale(found):
        return f'{found[1]}="{" ".join(str(float(word) * factor) for word in found[2].split())}"'

    return re.sub(r'(origin xyz|size|radius)="(.*?)"', scale, text)


REFUSED_URDFS = {
    "empty": ("", "it is empty"),
    "cut short": (URDF[: URDF.index('<link name="RL_hip"')], r"broken on line \d+"),
    "a tag left open": (URDF.replace("</link>", "", 1), "mismatched tag"),
    "a comment left open": (URDF.replace('<link name="RL_hip"', '<!-- <link name="RL_hip"'), "broken on line"),
    "two robots": (URDF + URDF, "junk after document"),
    "an outer entity": ('<!DOCTYPE r [<!ENTITY leg SYSTEM "leg.xml">]>' + inside(URDF, "&leg;"), "from another file"),
    "UTF-16 with no mark": (URDF.encode("utf-16-le"), "UTF-16 with no byte order mark"),
    "a link twice": (inside(URDF, '<link name="FL_thigh"/>'), "link FL_thigh, another link has the same name"),
    "a short xyz": (URDF.replace("0.01 0 0", "0.01"), 'link base, <origin xyz="0.01"> should be 3'),
    "a short box": (URDF.replace("0.32 0.12 0.08", "0.32"), 'link base, <box size="0.32"> should be 3'),
    "a short axis": (URDF.replace('"1 0 0"', '"1"'), 'joint FR_hip_joint, <axis xyz="1"> should be 3'),
    "NaN": (URDF.replace('"0.4"', '"nan"'), 'link FR_hip, <mass value="nan"> should be a finite'),
    "a negative mass": (URDF.replace('"0.4"', '"-0.4"'), "link FR_hip, the mass -0.4 is negative"),
    "a negative size": (URDF.replace('"0.03"', '"-0.03"', 1), "FR_hip has a sphere of a negative size"),
    "swapped limits": (URDF.replace(HIP_LIMITS, 'lower="1" upper="-1"'), "FR_hip_joint has a lower limit of 1, above"),
    "a loop of links": (URDF.replace('parent link="base"', 'parent link="FR_calf"', 1), "from base to FR_calf"),
    "a stray mimic": (URDF.replace("<axis", '<mimic joint="toe"/><axis', 1), "FR_hip_joint mimics toe"),
    "millimetres": (scaled(1000), "units cannot be metres.*millimetres"),
    "centimetres": (scaled(100), "units cannot be metres"),
    "scaled down twice": (scaled(0.001), "units cannot be metres"),
    "3,000 links": (with_links(3000), "3,017 links, and the limit is 1,000"),
    "a long chain": (with_links(900, lambda index: f"l{index - 1}" if index else "base"), "the limit is 200"),
    "deep nesting": (inside(URDF, "<a>" * 300 + "</a>" * 300), "deeper than the limit of 200"),
}
REFUSED_MJCFS = {
    "an absent include": (inside(MJCF, '<include file="leg.xml"/>'), 'file="leg.xml">, there is no such file'),
    "includes itself": (inside(MJCF, '<include file="./a.xml"/>'), "includes itself"),
    "a tiny memory": (inside(MJCF, '<size memory="1K"/>'), "<size memory> of 1024 bytes is too little"),
    "a memory that loses contacts": (inside(MJCF, '<size memory="30K"/>'), "<size memory>"),
    "endless iterations": (MJCF.replace('iterations="1"', 'iterations="2000000000"'), "<option>, and the limit"),
    "NaN": (MJCF.replace('pos="0.01 0 0"', 'pos="0.01 0 nan"'), "ipos of the body trunk is not a number"),
    "a mass far away": (MJCF.replace('pos="0 0 -0.098"', 'pos="0 0 1e9"', 1), "not a number|units cannot be"),
    "many keys": (inside(MJCF, '<size nkey="2000"/>'), "nkey of <size>, and the limit is 1,000"),
}


@pytest.mark.parametrize("case", REFUSED_URDFS)
def test_a_urdf_that_is_wrong_is_refused_by_name(tmp_path, case):
    text, cause = REFUSED_URDFS[case]
    with pytest.raises(UsageError, match=cause):
        load(tmp_path, text)


@pytest.mark.parametrize("case", REFUSED_MJCFS)
def test_an_mjcf_that_is_wrong_is_refused_by_name(tmp_path, case):
    text, cause = REFUSED_MJCFS[case]
    with pytest.raises(UsageError, match=cause):
        load(tmp_path, text, "a.xml")


@pytest.mark.parametrize("content", ["", "\ufeff"])
def test_an_empty_file_is_refused_without_a_librarys_warning(tmp_path, caplog, content):
    with pytest.raises(UsageError, match="it is empty"):
        load(tmp_path, content)
    assert not caplog.records


def test_the_memory_that_an_mjcf_states_does_not_limit_the_task(tmp_path):
    robot = files.write_mjcf(tmp_path, inside(MJCF, '<size memory="100K"/>'))
    assert read_saved(tmp_path, robot=robot).task.built.model.narena > 2**20


def test_a_joint_whose_limits_are_equal_is_locked(tmp_path):
    robot = load(tmp_path, URDF.replace(HIP_LIMITS, 'lower="0.2" upper="0.2"', 1))
    model = robot.model
    data = mujoco.MjData(model)
    data.qpos[7:] = [files.pose_of(name) for name in robot.joints]
    data.joint("FR_hip_joint").qfrc_applied = 0.5
    mujoco.mj_step(model, data, 100)
    assert data.joint("FR_hip_joint").qpos == pytest.approx(0.2, abs=0.01)
    assert robot.warnings() == ["Locked, since the lower and upper limits are the same: FR_hip_joint."]
    assert standing_pose(robot)["FR_hip_joint"] == pytest.approx(0.2, abs=0.011)


def test_a_joint_that_states_no_limits_turns_freely(tmp_path):
    assert not load(tmp_path, URDF.replace(HIP_LIMITS, "")).model.joint("FR_hip_joint").limited


@pytest.mark.parametrize(("size", "mass"), [(0.05, 1e-3), (20, 500)])
def test_a_robot_of_two_centimetres_or_of_eight_metres_is_taken(tmp_path, size, mass):
    text = re.sub(r'value="(.*?)"', lambda found: f'value="{float(found[1]) * mass}"', scaled(size))
    assert load(tmp_path, text).model.body("FR_calf").pos[2] == pytest.approx(-0.17 * size)


def test_a_collision_mesh_in_millimetres_is_refused(tmp_path):
    trimesh.creation.box([320, 120, 80]).export(tmp_path / "base.stl")
    with pytest.raises(UsageError, match=r'scale="0\.001'):
        load(tmp_path, URDF.replace('<box size="0.32 0.12 0.08"/>', '<mesh filename="base.stl"/>'))


def turned(folder, rotation):
    angles = " ".join(map(str, rotation.as_euler("xyz")))
    joint = quadruped.joint("base", "root", "0 0 0").replace("<origin", f'<origin rpy="{angles}"')
    return quadruped.write(folder, inside(URDF, f'<link name="root"/>{joint}'))


@pytest.mark.parametrize("angles", [(-90, 0, 0), (90, 0, 0), (-90, 60, 0)])
def test_a_robot_with_y_up_is_refused_unless_its_start_stands_it_up(tmp_path, angles):
    rotation = Rotation.from_euler("xyz", angles, degrees=True)
    robot, upright = turned(tmp_path, rotation), np.roll(rotation.inv().as_quat(), 1).tolist()
    with pytest.raises(UsageError, match="y axis"):
        _ = read_saved(tmp_path, robot=robot).task
    saved = runs.isaaclab_env()
    saved["scene"]["robot"]["init_state"]["rot"] = upright
    assert read_saved(tmp_path, saved, robot=robot).task.built.model.nu == 12


def test_a_robot_whose_root_is_on_the_ground_crouches_as_any_other(tmp_path):
    footprint = '<link name="footprint"/>' + quadruped.joint("base", "footprint", "0 0 0.4")
    pose = standing_pose(load(tmp_path, inside(URDF, footprint)))
    assert pose == pytest.approx({name: files.pose_of(name) for name in quadruped.FILE_ORDER}, abs=0.02)


def test_a_robot_that_faces_along_y_is_taken(tmp_path):
    robot = turned(tmp_path, Rotation.from_euler("z", 90, degrees=True))
    assert read_saved(tmp_path, robot=robot).task.built.model.nu == 12


def test_a_pattern_keeps_pythons_meaning():
    assert is_match("^(?!.*_foot).*", "FL_calf")
    assert not is_match("^(?!.*_foot).*", "FL_foot")
    assert is_match(r"[FR]{1,2}L?_(hip|calf)", "FL_calf")
    assert not is_match("FL", "FL_calf")
    assert is_match("FL", "FL_calf", whole=False)


def test_a_body_that_keeps_some_shapes_is_named_apart_from_one_that_keeps_none(tmp_path):
    text = URDF.replace('<box size="0.32 0.12 0.08"/>', '<mesh filename="base.stl"/>', 1)
    text = text.replace('<box size="0.016 0.016 0.13"/>', '<mesh filename="calf.stl"/>', 1)
    robot = load(
        tmp_path, text.replace('<sphere radius="0.03"/></geometry></v', '<mesh filename="hip.dae"/></geometry></v')
    )
    assert robot.warnings() == [
        "2 collision meshes of robot.urdf cannot be read, such as base.stl (not found), so a capsule stands in for "
        "base, and only the remaining shapes of FR_calf collide.",
        "The visual mesh hip.dae (not found) of robot.urdf cannot be read, so simple shapes are drawn; "
        "no score changes.",
    ]
    assert robot.assumptions() == robot.warnings()[:1]


def test_an_mjcfs_own_servos_and_a_urdfs_link_masses_are_kept(tmp_path):
    servo = '<position joint="FR_hip_joint" kp="30" kv="2" inheritrange="1"/>'
    robot = load(tmp_path, re.sub("<motor.*?>", servo, MJCF, count=1), "a.xml")
    assert robot.source.servos == {"FR_hip_joint": (30, 2, -0.8, 0.8)}
    assert load(tmp_path, URDF).source.link_masses["FR_foot"] == 0.03


@pytest.mark.parametrize(("tag", "assumptions"), [("visual", 0), ("collision", 1)])
def test_a_mesh_with_an_empty_filename_is_absent(tmp_path, tag, assumptions):
    empty = f'<{tag}><geometry><mesh filename=""/></geometry></{tag}></link>'
    robot = load(tmp_path, URDF.replace("</link>", empty, 1))
    (warning,) = robot.warnings()
    assert "its filename is empty" in warning
    assert len(robot.assumptions()) == assumptions

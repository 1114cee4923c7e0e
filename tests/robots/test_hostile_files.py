"""Whatever a robot's or a task's file holds, the outcome is a task or a message, in seconds and under a memory cap."""

import re
from random import Random

import numpy as np
import pytest
import torch
import yaml

from isaac_eval.errors import UsageError
from isaac_eval.tasks.rebuilt.contract import as_tree
from tests.robots import capped, files, quadruped, runs
from tests.robots.building import env_of, read_saved
from tests.robots.mutations import damaged_xml, damaged_yaml

FACES = 1_300_000
BOX = '<box size="0.32 0.12 0.08"/>'
REPLICATED = '<replicate count="300" offset="0 0 1">' * 3 + '<body><geom size="0.01"/></body>' + "</replicate>" * 3
LINKS = "".join(
    quadruped.link(f"l{index}", 0.01, "0 0 0", (1e-5,) * 3, ("0 0 0", 'sphere radius="0.01"'))
    + quadruped.joint(f"l{index}", "base", "0 0 0", "0 0 1", -1, 1)
    for index in range(3000)
)
ENDLESS_RANGE = '<lengthrange inttotal="1e9" uselimit="false" tolrange="0"/>'
MUSCLE = '<actuator><muscle joint="FR_hip_joint"/></actuator>'
LAUGHS = '<!ENTITY e0 "ha">' + "".join(f'<!ENTITY e{n + 1} "{f"&e{n};" * 10}">' for n in range(10))
# By the name of each file, its text and what the message must say.
ROBOTS = {
    "itself.xml": (files.mjcf(more='<asset><model name="m" file="itself.xml"/></asset>'), "includes itself"),
    "replicated.xml": (files.mjcf(on_base=REPLICATED), "27,000,013 bodies.*the limit is 1,000"),
    "cloth.xml": (files.mjcf(on_base='<flexcomp name="f" count="500 500 500"/>'), "bodies.*the limit is 1,000"),
    "field.xml": (files.mjcf(more='<asset><hfield name="h" nrow="40000" ncol="40000"/></asset>'), "<hfield>.*limit"),
    "muscle.xml": (files.mjcf(more=f"<compiler>{ENDLESS_RANGE}</compiler>{MUSCLE}"), "[Ll]engthrange"),
    "mesh.xml": (
        files.mjcf(more='<asset><mesh file="large.obj"/></asset>', on_base='<geom type="mesh" mesh="large"/>'),
        "large.obj is too large: it has 1,300,000 faces, and the limit is 500,000",
    ),
    "mesh.urdf": (
        quadruped.urdf().replace(BOX, '<mesh filename="large.stl"/>'),
        "large.stl is too large: it has 1,300,000 faces, and the limit is 500,000",
    ),
    "links.urdf": (quadruped.urdf().replace("</robot>", f"{LINKS}</robot>"), "3,017 links, and the limit is 1,000"),
    "entities.urdf": (f'<!DOCTYPE robot [{LAUGHS}]><robot name="&e10;"/>', "limit"),
}
PATTERNS = {
    "((.*)*)*!": "no such joint|limit of 0.2 s",
    "((.{1,9}){1,9}){1,9}[0-9]": "limit of 0.2 s",
    "(((.?){999}){999}){999}!": "limit of .* 10,000 counted repeats",
    "(" * 2000: "no regular expression",
}
LONG_NAME = "front_left_leg_hip_abduction_actuator_joint"


def write(path, content):
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return path


def write_large_meshes(folder):
    """Points on a sphere, all of which are on the convex hull."""
    faces = np.zeros(FACES, [("normal", "3f4"), ("corners", "(3,3)f4"), ("spare", "u2")])
    points = np.random.default_rng(0).standard_normal((FACES // 2, 3), np.float32)
    points *= 0.1 / np.linalg.norm(points, axis=1, keepdims=True)
    faces["corners"] = np.resize(points, (FACES, 3, 3))
    write(folder / "large.stl", bytes(80) + np.uint32(FACES).tobytes() + faces.tobytes())
    write(
        folder / "large.obj",
        "v 0 0 0\nv .1 0 0\nv 0 .1 0\nv 0 0 .1\n" + "f 1 3 2\nf 1 2 4\nf 1 4 3\nf 2 3 4\n" * (FACES // 4),
    )


def plain_task(folder):
    """It fits both the URDF and the MJCF, whose bases have different names."""
    return {**as_tree(read_saved(folder).contract), "terminations": [{"name": "touch", "term": "contact"}]}


def oversized_cases(folder):
    task = plain_task(folder)
    task_file = write(folder / "task.yaml", yaml.dump(task))
    write_large_meshes(folder)
    cases = {name: (task_file, write(folder / name, text)) for name, (text, _) in ROBOTS.items()}
    named = write(folder / "named.urdf", quadruped.urdf().replace("FL_hip_joint", LONG_NAME))
    for index, pattern in enumerate(PATTERNS):
        changed = {**task, "action_joints": [pattern], "default_pose": 0.0}
        cases[pattern] = write(folder / f"pattern{index}.yaml", yaml.dump(changed)), named
    digits = "1" * 200_000 + "x\n"
    cases["digits"] = write(folder / "digits.yaml", yaml.dump({**task, "friction": "X"}).replace("X\n", digits)), named
    return cases


def damaged_cases(folder, seed, count):
    """`count` files of each kind."""
    task, random, cases = plain_task(folder), Random(seed), {}
    task_file, robot = write(folder / "task.yaml", yaml.dump(task)), quadruped.write(folder)
    on_stairs = {**as_tree(read_saved(folder).contract), "terrain": "stairs"}
    saved = {"task": on_stairs, "isaaclab": runs.isaaclab_env(), "deploy": files.deploy(), "mjlab": files.mjlab_env()}
    for index in range(count):
        for suffix, text in (("urdf", quadruped.urdf()), ("xml", files.mjcf())):
            path = write(folder / f"damaged{index}.{suffix}", damaged_xml(text, random))
            cases[path] = task_file, path
        for kind, document in saved.items():
            path = write(folder / f"damaged{index}.{kind}.yaml", damaged_yaml(document, random))
            cases[path] = path, files.write_mjcf(folder) if kind == "mjlab" else robot
    return cases


def outcomes_of(cases, folder):
    return dict(zip(cases, capped.outcomes(list(cases.values()), folder)))


def assert_results_or_messages(outcomes):
    faults = [f"{path}: {each}" for path, each in outcomes.items() if not each.startswith(("ok", "refused"))]
    assert not faults, "\n".join(faults)
    assert {each.partition(":")[0] for each in outcomes.values()} == {"ok", "refused"}


@pytest.fixture(scope="module")
def outcomes(tmp_path_factory):
    """One child takes all cases, since its imports cost more than they do."""
    folder = tmp_path_factory.mktemp("hostile")
    found = outcomes_of({**oversized_cases(folder), **damaged_cases(folder, seed=0, count=10)}, folder)
    for mesh in folder.glob("large.*"):
        mesh.unlink()
    return found


def test_a_robot_that_is_too_large_or_endless_is_refused_with_its_limit(outcomes):
    wrong = {name: outcomes[name] for name, (_, cause) in ROBOTS.items() if not is_refusal(outcomes[name], cause)}
    assert not wrong


def test_a_pattern_that_would_never_end_is_refused(outcomes):
    assert not {
        pattern: outcomes[pattern] for pattern, cause in PATTERNS.items() if not is_refusal(outcomes[pattern], cause)
    }


def test_a_long_row_of_digits_is_refused(outcomes):
    assert is_refusal(outcomes["digits"], "friction")


DAMAGED_SENSORS = [
    ({"secondary": {"mode": "body", "pattern": {}}}, "a form that is not known"),
    ({"secondary": {"pattern": "trunk"}}, "a form that is not known"),
    ({"primary": {"mode": "geom", "pattern": "("}}, "no regular expression"),
    ({"secondary_policy": "last"}, "secondary_policy is 'last'"),
    ({"num_slots": 1.0}, "num_slots is 1.0"),
    ({"history_length": "text"}, "history_length is 'text'"),
    ({"history_length": -1}, "history_length is -1"),
    ({"update_period": float("inf")}, "update_period is inf"),
]


def env_with_sensors(folder, *changes):
    """The first sensor's termination is run as it was saved, since it is of the robot's touching itself."""
    env = files.mjlab_env()
    touch = {**env["scene"]["sensors"][0], "secondary": {"mode": "body", "pattern": "trunk"}}
    env["scene"]["sensors"] = [{**touch, **change} for change in changes]
    return env_of(read_saved(folder, env, robot=files.write_mjcf(folder)).contract)


@pytest.mark.parametrize(("damage", "cause"), DAMAGED_SENSORS)
def test_a_damaged_sensor_that_a_term_reads_is_refused_by_name(tmp_path, damage, cause):
    with pytest.raises(UsageError, match=f"contact sensor .*touch.* {cause}"):
        env_with_sensors(tmp_path, damage)


def test_damaged_sensors_that_no_term_reads_refuse_nothing(tmp_path):
    unread = [{"name": f"unread {index}", **damage} for index, (damage, _) in enumerate(DAMAGED_SENSORS)]
    env = env_with_sensors(tmp_path, {}, *unread)
    env.reset(0)
    env.step(torch.zeros_like(env.task.actions))
    sensors = env.task.built.sensors.of_run.contacts
    assert [name for name, sensor in sensors.items() if not sensor.fault] == ["touch"]


def is_refusal(outcome, cause):
    return re.match(f"refused: .*({cause})", outcome)


@pytest.mark.slow
def test_a_damaged_file_gives_a_task_or_a_message(outcomes):
    assert_results_or_messages({path: each for path, each in outcomes.items() if "damaged" in str(path)})


@pytest.mark.slow
@pytest.mark.parametrize("seed", [1, 2])
def test_many_damaged_files_each_give_a_task_or_a_message(tmp_path, seed):
    assert_results_or_messages(outcomes_of(damaged_cases(tmp_path, seed, count=150), tmp_path))

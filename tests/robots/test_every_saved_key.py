"""Each key of a saved task is changed in turn. The task changes, or the key is reported, or a reason says why not."""

import json
from pathlib import Path

import pytest
import yaml

from isaac_eval.errors import UsageError
from isaac_eval.settings import Limits
from isaac_eval.tasks.rebuilt.readers.draft import Draft, reading_of
from isaac_eval.tasks.rebuilt.readers.ledger import dotted, leaves
from isaac_eval.tasks.rebuilt.readers.protocol import Saved
from isaac_eval.tasks.rebuilt.readers.registry import reader_of, source_in
from isaac_eval.tasks.robots.robot import load_robot
from tests.robots import files, quadruped, runs, wheeled
from tests.support import SHARED_RUNS, needs_shared_runs
from tests.tracking import runs as tracking

SAVED = Path(__file__).parent / "saved"


def other_values(value):
    if isinstance(value, bool):
        return [not value]
    if isinstance(value, (int, float)):
        return [value * 2 + 3, 0]
    if isinstance(value, str):
        return [f"other_{value}", f"{value}_other"]
    if isinstance(value, list) and value:
        return [[other_values(each)[0] for each in value]]
    return [3, ["FL_hip_joint"]]


def outcome(document, robot):
    """The contract, notes and dropped joints, or None for a refusal; and the ledger."""
    draft = Draft(robot, "the file")
    try:
        with reading_of("the file"):
            reading = reader_of(document).read(draft, Saved(document, {}, {}, None))
    except UsageError:
        return None, draft.ledger
    return (reading.contract, reading.notes, reading.dropped), draft.ledger


def silent_keys(document, robot):
    """The keys whose change does not show, and for which nothing gives a reason."""
    document = json.loads(json.dumps(document))  # so that no two keys share a map, as aliases do
    original, ledger = outcome(document, robot)
    assert original
    words, silent = " ".join(original[1]), []
    for path, value in list(leaves(document)):
        names = (f"{dotted(path)}=", *(form.format(name) for name in path[1:2] for form in ("{} (", "event {} ")))
        is_reported = path[-1] in original[2] or any(name in words for name in names)
        if is_reported or ledger.why_harmless(path, other_values(value)[0]):
            continue
        holder = document
        for key in path[:-1]:
            holder = holder[key]
        for holder[path[-1]] in other_values(value):
            changed, changed_ledger = outcome(document, robot)
            if changed != original or changed_ledger.why_harmless(path, other_values(value)[0]):
                break
        else:
            silent.append(dotted(path))
        holder[path[-1]] = value
    return silent


@pytest.mark.parametrize("saved", [runs.isaaclab_env, files.mjlab_env, files.deploy])
def test_no_key_of_a_small_file_is_dropped_in_silence(tmp_path, saved):
    (tmp_path / "saved.yaml").write_text(yaml.dump(saved(), sort_keys=False))
    document = source_in(tmp_path / "saved.yaml", Limits()).document
    assert silent_keys(document, load_robot(str(files.write_mjcf(tmp_path)))) == []


def test_no_key_of_rl_sar_is_dropped_in_silence(tmp_path):
    document = source_in(wheeled.write_rl_sar(tmp_path), Limits()).document
    assert silent_keys(document, load_robot(str(wheeled.write(tmp_path)))) == []


@pytest.mark.parametrize("name", ["isaaclab_go2", "mjlab_go1"])
def test_every_key_of_a_stock_task_is_used_or_harmless(tmp_path, name):
    document, robot = source_in(SAVED / f"{name}.yaml", Limits()).document, load_robot(str(quadruped.write(tmp_path)))
    assert outcome(document, robot)[1].left_out() == []


@pytest.mark.slow
@pytest.mark.parametrize("name", ["isaaclab_go2", "mjlab_go1"])
def test_no_key_of_a_stock_task_is_dropped_in_silence(tmp_path, name):
    document, robot = source_in(SAVED / f"{name}.yaml", Limits()).document, load_robot(str(quadruped.write(tmp_path)))
    assert silent_keys(document, robot) == []


@pytest.mark.slow
@needs_shared_runs
@pytest.mark.parametrize(
    ("file", "robot"),
    [
        ("isaaclab_go2_flat/params/env.yaml", "go2/go2.urdf"),
        ("isaaclab_go2_rough/params/env.yaml", "go2/go2.urdf"),
        ("mjlab_g1/params/env.yaml", "g1_mjlab/g1.xml"),
        ("unitree_lab_g1/params/deploy.yaml", "g1_mjlab/g1.xml"),
    ],
)
def test_no_key_of_a_real_run_is_dropped_in_silence(file, robot):
    document = source_in(SHARED_RUNS / file, Limits()).document
    assert silent_keys(document, load_robot(str(SHARED_RUNS.parent / "robots" / robot))) == []


@pytest.mark.slow
def test_no_key_of_a_tracking_task_is_silent(tmp_path):
    env = tracking.isaaclab_env()
    env["events"] = runs.isaaclab_env()["events"]
    robot = tracking.read_env(tmp_path, env=env).robot
    assert silent_keys(source_in(tmp_path / "env.yaml", Limits()).document, robot) == []

"""Scores are stored under these digests, so the values that df9830c gave must never move."""

import msgspec
import pytest
import yaml

from isaac_eval.tasks.rebuilt import contract as contracts
from isaac_eval.tasks.rebuilt import digests, task_file
from isaac_eval.trees import merge, nest

LEAST = {
    "joint_order": "isaaclab",
    "action_scale": 0.25,
    "default_pose": {".*_thigh_joint": 0.8, ".*_calf_joint": -1.5},
    "stiffness": 25.0,
    "damping": 0.5,
    "observations": [{"name": "gravity", "term": "projected_gravity"}],
    "control_period": 0.02,
}
FULL = {
    **LEAST,
    "robot": "somewhere.urdf",
    "motor": {".*": "dc", "tail": "ideal"},
    "velocity_limit": [30.0, 20.0],
    "observations": [{"name": "q", "term": "joint_pos", "params": {"joints": ["a"]}, "history": 3, "noise": 0.1}],
    "commands": {"x": [0, 2], "heading_share": 0.5},
    "reset": {"height": 0.4, "pose": {"yaw": [-3, 3]}, "joint_scale": [0.5, 1.5]},
    "terminations": [{"name": "hit", "term": "contact", "params": {"bodies": ["base"]}}],
    "terrain": "saved",
    "saved_terrain": [{"kind": "stairs", "share": 1, "heights": [0.05, 0.2]}],
    "self_collisions": True,
    "reward_floor": 0,
}
GOLDEN = [
    (LEAST, "6a0593e8e04c", "049d3b7dbea6"),
    (FULL, "fcc0311db0be", "5c645e2b112d"),
    ({**FULL, "terrain": "flat"}, "2b00b17da2af", "81abfe69ac67"),
]


def contract(changes=None, tree=LEAST):
    return contracts.parse(merge(tree, nest(changes or {})), "")


def all_digests(each):
    return digests.digest(each), digests.test_digest(each, "robot"), digests.wiring_digest(each)


@pytest.mark.parametrize(("tree", "whole", "test"), GOLDEN)
def test_digests_are_those_of_the_first_task_files(tree, whole, test):
    assert all_digests(contract(tree=tree))[:2] == (whole, test)


def test_a_contact_in_only_the_last_physics_step_keeps_the_digest_under_which_it_was_played_so():
    def struck(**params):
        term = {"name": "hit", "term": "contact", "params": {"bodies": ["base"], **params}}
        return all_digests(contract({"terminations": [term]}))

    assert struck(substeps=1) == struck() != struck(substeps=2)


def test_each_key_is_either_wiring_or_test():
    assert contract().is_test_key("collapse_is_fall")
    assert contract().is_test_key("reset.height")
    assert contract().is_test_key("observations.q.noise")
    assert not contract().is_test_key("stiffness.knee")
    assert not contract().is_test_key("observations.noise.scale")


@pytest.mark.parametrize(
    ("key", "value", "moved"),  # the whole, the test, the wiring
    [
        ("stiffness", 30, (True, False, True)),
        ("joint_speed_limit", 10, (True, False, True)),
        ("motor_order", ["a", "b"], (False, False, True)),
        ("friction", 0.5, (True, True, False)),
        ("collapse_is_fall", False, (True, True, False)),
        ("added_mass", {"base": 1}, (True, True, False)),
        ("reset.joint_limit_factor", 0.9, (True, False, False)),
        ("observations", [{**LEAST["observations"][0], "noise": 0.1}], (True, False, False)),
    ],
)
def test_a_key_moves_only_the_digests_of_its_kind(key, value, moved):
    assert tuple(old != new for old, new in zip(all_digests(contract()), all_digests(contract({key: value})))) == moved


def test_a_familys_own_key_is_wiring_unless_it_is_declared_a_test_key():
    class Tracking(contracts.Contract, kw_only=True):
        own_test_keys = ("tolerance",)
        anchor: str = "base"
        tolerance: float = 0.1

    def moved(**changes):
        before, after = (all_digests(msgspec.convert({**LEAST, **each}, Tracking)) for each in ({}, changes))
        return [kind for kind, old, new in zip(("whole", "test", "wiring"), before, after) if old != new]

    assert moved(anchor="torso") == ["whole", "wiring"]
    assert moved(tolerance=0.2) == ["whole", "test"]


def test_a_later_key_is_written_only_where_it_acts():
    def written(each):
        return yaml.safe_load(task_file.encode(contracts.Reading(each, {}, "a test")))

    plain, changed = written(contract()), contract({"added_mass.base": 1, "reset.joint_limit_factor": 0.9})
    assert "added_mass" not in {**plain, **plain["sources"]}
    assert "joint_limit_factor" not in plain["reset"]
    assert task_file.decode(written(changed), "a test").contract == changed

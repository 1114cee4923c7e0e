"""The stored form of a contract, and the digests that tell its task, its wiring and its test from others."""

from __future__ import annotations

import json
from typing import Iterable

from isaac_eval.tasks.rebuilt.contract import TEST_KEYS, Contract, as_tree
from isaac_eval.trees import Tree, fingerprint, lookup

# Each key that came after the first task files, with the value that plays as they did. At that value it is in no digest
# and no file, so stored scores keep their place. Add every new key here, and never change an entry.
_LATER_KEYS: Tree = {
    "family": "velocity",
    "fixed_base": False,
    "motor_order": [],
    "motor_params": {},
    "actuator_network": "",
    "joint_speed_limit": None,
    "observation_noise": {},
    "observation_bias": {},
    "saved_noise": {},
    "sensor_noise": None,
    "reset.joint_limit_factor": 1.0,
    "body_mass": {},
    "body_mass_scale": {},
    "added_mass": {},
    "saved_env": None,
}
# Test keys in which two runs may differ and still be compared: each starts its robot, and is simulated, in its own way.
_OUTSIDE_TEST_DIGEST = (
    *("reset", "physics_step", "friction_cone", "self_collisions", "saved_noise"),
    *("reward_floor", "is_training_reward", "training_scales"),
)


def compared_keys(kind: type[Contract]) -> list[str]:
    """The keys of a family that are equal in runs that rank together."""
    own = (*kind.own_test_keys, *kind.own_compared_keys)
    return [key for key in (*TEST_KEYS, *own) if key not in _OUTSIDE_TEST_DIGEST]


def compared_part(tree: Tree, kind: type[Contract]) -> Tree:
    """The values of those keys in a task's tree, by their dotted names."""
    return {key: lookup(tree, key) for key in compared_keys(kind) if key.partition(".")[0] in tree}


def stored_tree(contract: Contract) -> Tree:
    """The contract as files and digests take it: without the later keys that are at their frozen defaults."""
    tree = as_tree(contract)
    for dotted, frozen in {**_LATER_KEYS, **contract.own_later_keys}.items():
        group, _, key = dotted.rpartition(".")
        holder = tree[group] if group else tree
        if key in holder and holder[key] == frozen:
            del holder[key]
    return tree


def _without(tree: Tree, keys: Iterable[str]) -> Tree:
    """Takes these dotted keys out of the tree, and returns it."""
    for dotted in keys:
        group, _, key = dotted.rpartition(".")
        (lookup(tree, group, {}) if group else tree).pop(key, None)
    return tree


def _digested(contract: Contract) -> Tree:
    """The stored tree, without a contact's `substeps: 1`, since the first task files played so and did not say it."""
    tree = _without(stored_tree(contract), contract.own_path_keys)
    tree.pop("actuator_network", None)  # like the robot's, its file counts by what it holds, and not by where it lies
    if contract.sensor_noise != "saved":  # then no score is played with it
        tree.pop("saved_noise", None)
    for term in tree["terminations"]:
        if term["term"] == "contact" and term.get("params", {}).get("substeps") == 1:
            del term["params"]["substeps"]
    return tree


def digest(contract: Contract) -> str:
    """Identifies all of a contract that can change an episode, but for what `full_digest` adds.

    The order of a map's patterns counts. Where the robot's file lies does not, nor how its SDK numbers the motors.
    """
    tree = {**_digested(contract), "robot": ""}
    tree.pop("motor_order", None)
    return fingerprint({"contract": json.dumps(tree)})


def full_digest(contract: Contract) -> str:
    """Also tells a contact in only the last physics step from one in any, which `digest` must take for the same."""
    substeps = [term.params.get("substeps") for term in contract.terminations]
    return fingerprint({"contract": digest(contract), "substeps": substeps})


def wiring_digest(contract: Contract) -> str:
    """Identifies how the policy is connected, whatever it is put through."""
    tree = _without(stored_tree(contract), (*TEST_KEYS, *contract.own_test_keys, *contract.own_path_keys))
    tree.pop("actuator_network", None)
    for term in tree["observations"]:
        term.pop("noise", None)
    return fingerprint({"wiring": json.dumps(tree)})


def test_digest(contract: Contract, robot_digest: str) -> str:
    """Identifies what is asked of a policy. Runs with their own gains, observations and starts can share it."""
    tree = _digested(contract)
    tree["terminations"] = [{**term, "name": ""} for term in tree["terminations"]]
    if contract.terrain != "saved":
        del tree["saved_terrain"]
    return fingerprint({**compared_part(tree, type(contract)), "robot": robot_digest})

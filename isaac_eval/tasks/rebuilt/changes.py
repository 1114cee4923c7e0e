"""Applies `eval.task.*`, or a scenario's `task.*`, to a contract."""

from __future__ import annotations

from pathlib import Path
from typing import Mapping

from isaac_eval.errors import UsageError, suggest
from isaac_eval.tasks.rebuilt.contract import PASSIVE, Contract, as_tree, parse
from isaac_eval.tasks.rebuilt.ineffective_changes import refuse_ineffective_changes
from isaac_eval.tasks.rebuilt.joints import Joints
from isaac_eval.tasks.rebuilt.motors.kinds import computed_kind, motors_of, network_motors
from isaac_eval.tasks.rebuilt.motors.network_file import absolute_files
from isaac_eval.tasks.rebuilt.patterned import BY_PATTERN, with_patterns
from isaac_eval.tasks.rebuilt.registry import sourced_terms
from isaac_eval.tasks.robots.robot import Robot
from isaac_eval.trees import Tree, merge, nest

_NAMED_LISTS = ("observations", "terminations")


def changed(contract: Contract, changes: Mapping[str, object], robot: Robot, prefix: str = "eval.task.") -> Contract:
    """The contract with these changes. Raises UsageError for one that cannot act. `prefix` is how the user spelt them.

    A map of joints changes only those that it matches. A term is changed by its name, and null removes it.
    """
    tree, changes = as_tree(contract), nest(changes)
    for key, value in changes.items():
        old = tree.get(key)
        if key == "robot":
            raise UsageError(f"{prefix}robot cannot be changed there. Write robot={value}.")
        if isinstance(value, Mapping) and key in _NAMED_LISTS:
            value = _changed_terms(tree[key], value, f"{prefix}{key}.")
        elif isinstance(value, Mapping) and key in BY_PATTERN:
            value = with_patterns(Joints(contract, robot).named(key) if isinstance(old, list) else old, value)
        elif key == "motor" and isinstance(value, str) and isinstance(old, dict):
            value = {pattern: PASSIVE if kind == PASSIVE else value for pattern, kind in old.items()}
        elif isinstance(value, Mapping) and isinstance(old, Mapping):
            value = merge(old, value)
        tree[key] = value
    if "observations" in changes:
        _move_biases(tree)
    result = parse(tree, prefix)
    if not sourced_terms(result):  # nothing reads it then, so it must not count toward a digest
        result.saved_env = None
    _drop_replaced_motors(contract, result)
    if "actuator_network" in changes:
        result.actuator_network = absolute_files(result.actuator_network, Path.cwd())
    if "observations" in changes:
        _play_with_noise(contract, result, changes["observations"])
    refuse_ineffective_changes(contract, result, robot, prefix)
    return result


def _drop_replaced_motors(before: Contract, after: Contract) -> None:
    """The parameters and the file of a standard motor go with it, where another takes its place."""
    replaced = set(filter(computed_kind, motors_of(before))) - set(motors_of(after))
    after.motor_params = {motor: params for motor, params in after.motor_params.items() if motor not in replaced}
    if network_motors(before) and not network_motors(after):
        after.actuator_network = ""


def _changed_terms(terms: list[Tree], changes: Mapping[str, object], prefix: str) -> list[Tree]:
    by_name = {term["name"]: term for term in terms}
    for name, change in changes.items():
        if name == "collapse" and name not in by_name and change is None:
            raise UsageError(f"{prefix}{name} is no term. For a robot that may lie down, set collapse_is_fall=False.")
        if name not in by_name and not (isinstance(change, Mapping) and "term" in change):
            raise UsageError(f"{prefix}{name} is no term of this task. {suggest(name, by_name)}")
        if change is None:
            del by_name[name]
        elif isinstance(change, Mapping):
            by_name[name] = merge(by_name.get(name, {"name": name}), change)
        else:
            raise UsageError(f"{prefix}{name} is a group of settings. Set one, as in {prefix}{name}.term={change}.")
    return list(by_name.values())


def _move_biases(tree: Tree) -> None:
    """Moves the bias that a change has given a term into `observation_bias`, since it is no part of the wiring."""
    terms = tree["observations"] if isinstance(tree["observations"], list) else []
    for term in terms:
        if isinstance(term, dict) and "bias" in term and isinstance(tree["observation_bias"], dict):
            tree["observation_bias"][term.get("name")] = term.pop("bias")


def _play_with_noise(before: Contract, after: Contract, changes: object) -> None:
    """Moves the noise that the changes give a term into `observation_noise`, since a term's own is training's."""
    trained = {term.name: term.noise for term in before.observations}
    for term in after.observations:
        is_named = isinstance(changes, Mapping) and "noise" in changes.get(term.name, ())
        if not is_named and term.noise == trained.get(term.name, 0.0):
            continue
        after.observation_noise.pop(term.name, None)
        after.saved_noise.pop(term.name, None)
        if term.noise:
            after.observation_noise[term.name], term.noise = term.noise, trained.get(term.name, 0.0)
    for removed in trained.keys() - {term.name for term in after.observations}:
        for by_name in (after.observation_noise, after.observation_bias, after.saved_noise):
            by_name.pop(removed, None)

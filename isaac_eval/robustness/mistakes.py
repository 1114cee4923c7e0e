"""The known mistakes between a policy and a second simulator, each as the change to a contract that undoes it."""

from __future__ import annotations

import itertools
import re
from typing import TYPE_CHECKING, Iterator, Mapping, NamedTuple, Sequence

import numpy as np

from isaac_eval.tasks.rebuilt.contract import Contract, Observation, Settings, as_tree
from isaac_eval.tasks.rebuilt.joints import Joints
from isaac_eval.tasks.robots.stance import standing_pose
from isaac_eval.trees import Tree, flatten, lookup

if TYPE_CHECKING:
    from isaac_eval.tasks.rebuilt.model.build import RobotModel
    from isaac_eval.tasks.rebuilt.task import ContractTask

_MULTIPLES = {
    "action_scale": (0.25, 0.4, 0.5, 2, 2.5, 4),
    "stiffness": (0.25, 0.5, 2, 4),
    "damping": (0.1, 0.25, 0.5, 2, 4),
}
_USUAL_VALUES: Mapping[str, Sequence[object]] = {
    "action_scale": (0.25, 0.5),
    "armature": (0.01,),
    "joint_damping": (0.0,),
    "joint_friction": (0.0,),
    "delay_ms": (0.0,),
    "delay_spread_ms": (0.0,),
    "action_offset": (None, 0.0),
    "action_clip": (None,),
    "observation_clip": (None,),
    "effort_limit": (None,),
    "control_period": (0.01, 0.02, 0.04),
}
_USUAL_WHEEL_SCALES = (1.0, 5.0, 10.0, 20.0)  # rad/s
_USUAL_SCALES: Mapping[str, Sequence[float | list[float]]] = {
    "base_lin_vel": (1.0, 2.0),
    "base_ang_vel": (1.0, 0.25, 0.2),
    "command": (1.0, [2.0, 2.0, 0.25]),
    "joint_vel": (1.0, 0.05, 0.1),
    "height_scan": (1.0, 5.0),
}
_WITH_A_FRAME = ("base_lin_vel", "base_ang_vel", "projected_gravity")
_OTHER_TERM = {"joint_pos": "joint_pos_rel", "joint_pos_rel": "joint_pos"}
_OF_JOINTS = ("joint_pos", "joint_pos_rel", "joint_vel")
_FAR = 2.5  # times as large, or as small, as in training


class Repair(NamedTuple):
    """A change to the wiring that may make a policy work."""

    changes: Tree  # by dotted key under eval.task; the first is the one that names it
    evidence: str = ""  # what speaks for it, besides its episodes
    is_of_family: bool = False  # such a mistake can cost little, and leave a policy that looks flawless


def repairs(task: ContractTask, saved: Contract, sizes: np.ndarray | None) -> list[Repair]:
    """The repairs to try, each once. They change the wiring, and never the test.

    `saved` is the run's own contract. `sizes` is, for each number of the observation, its root mean square in training
    and here.
    """
    built = task.built
    found = [*_reverted(built, saved), *(_rescaled(task, sizes) if sizes is not None else ())]
    for key, value in itertools.chain(
        _orders(built), _selections(built), _numbers(built), _poses(built), _observations(task)
    ):
        found.append(Repair({key: value}))
    found += map(Repair, _wheels(built))
    found += (Repair(changes, evidence, True) for changes, evidence in task.command_term.repairs())
    distinct: dict[str, Repair] = {}
    for repair in found:
        distinct.setdefault(repr(repair.changes), repair)
    return list(distinct.values())


def _setting(joints: Joints, key: str, values: np.ndarray) -> object:
    """One number if that will do."""
    chosen = joints.driven if key in ("action_scale", "action_offset") else range(len(values))
    rounded = {joints.names[index]: float(f"{values[index]:.6g}") + 0.0 for index in chosen}
    return rounded if len(set(rounded.values())) > 1 else next(iter(rounded.values()))


def _reverted(own: RobotModel, saved: Contract) -> Iterator[Repair]:
    here, there = as_tree(own.contract), as_tree(saved)
    differing: Tree = {}
    for key in (key for key in there if here[key] != there[key] and not saved.is_test_key(key)):
        if key == "observations" and [term["name"] for term in here[key]] == [term["name"] for term in there[key]]:
            differing.update(_term_differences(own.contract, saved))
        elif isinstance(getattr(saved, key), Settings):
            differing.update(_group_differences(key, here[key], there[key], saved))
        elif key == "default_pose" and isinstance(there[key], dict):  # a map changes only the joints that it names
            differing[key] = {**dict.fromkeys(own.joints.names, 0.0), **there[key]}
        elif key == "action" and isinstance(there[key], dict):
            differing[key] = {".*": "position", **there[key]}
        else:
            differing[key] = there[key]
    for changes in [*({key: value} for key, value in differing.items()), *([differing] * (len(differing) > 1))]:
        yield Repair(changes, "the run itself saved that")


def _group_differences(group: str, own: Tree, saved: Tree, contract: Contract) -> Iterator[tuple[str, object]]:
    unused = dict(contract.unused_keys())
    for key, value in flatten(saved, f"{group}.").items():
        if lookup({group: own}, key) != value and not contract.is_test_key(key) and key not in unused:
            yield key, value


def _term_differences(own: Contract, saved: Contract) -> Iterator[tuple[str, object]]:
    for here, there in zip(own.observations, saved.observations):
        for field in Observation.__struct_fields__:
            if field == "params" and here.params.get("frame") != there.params.get("frame"):
                yield f"observations.{there.name}.params.frame", there.params.get("frame", "base")
            elif getattr(here, field) != getattr(there, field) and not saved.is_test_key(
                f"observations.{there.name}.{field}"
            ):
                yield f"observations.{there.name}.{field}", getattr(there, field)


def _rescaled(task: ContractTask, sizes: np.ndarray) -> Iterator[Repair]:
    terms = np.array([term for term, _, _ in task.observation_manager.entries])
    for index, term in enumerate(task.built.contract.observations):
        trained, seen = sizes[:, terms == index].mean(axis=1)
        if seen > 0 and trained > 0 and not 1 / _FAR < trained / seen < _FAR and np.size(term.scale) == 1:
            scale = float(f"{np.ravel(term.scale)[0] * trained / seen:.1g}")
            yield Repair({f"observations.{term.name}.scale": scale})


def _orders(built: RobotModel) -> Iterator[tuple[str, object]]:
    """The three conventions, and each with its left and right legs swapped, as a robot's SDK may have them."""
    joints, seen = built.joints, [built.joints.names]
    conventions = {
        name: [each for each in built.robot.ordered(name) if each in joints.names]
        for name in ("isaaclab", "isaacgym", "file")
    }
    mirrored = [(list(map(_other_side, names)),) * 2 for names in conventions.values()]
    for value, names in (*conventions.items(), *mirrored):
        if names not in seen and set(names) == set(joints.names):
            seen.append(names)
            yield "joint_order", value


def _selections(built: RobotModel) -> Iterator[tuple[str, object]]:
    """Joints that are picked in an order of their own, put in the simulator's: training may have ignored that order."""
    joints = built.joints

    def in_order(picked: list[int]) -> list[str]:
        return [".*"] if len(picked) == len(joints.names) else [joints.names[index] for index in sorted(picked)]

    if joints.driven != sorted(joints.driven):
        yield "action_joints", in_order(joints.driven)
    for term in built.contract.observations:
        patterns = term.params.get("joints")
        if term.term in _OF_JOINTS and isinstance(patterns, list):
            picked = joints.select(patterns, "joints")
            if picked != sorted(picked):
                yield f"observations.{term.name}.params.joints", in_order(picked)


def _other_side(name: str) -> str:
    swaps = {"left": "right", "right": "left", "L": "R", "R": "L"}
    return re.sub(r"left|right|(?<=^[FRH])[LR](?=_)|^[LR](?=[FH]?_)", lambda side: swaps[side[0]], name, count=1)


def _numbers(built: RobotModel) -> Iterator[tuple[str, object]]:
    contract, joints = built.contract, built.joints
    for key, multiples in _MULTIPLES.items():
        is_idle = key != "action_scale" and built.motors.is_network.all()
        for multiple in multiples if joints.named(key) and not is_idle else ():
            yield key, _setting(joints, key, multiple * joints.values(key, 0))
    for key, values in _USUAL_VALUES.items():
        yield from ((key, value) for value in values if value != getattr(contract, key))
    if set(joints.motors.values()) & {"ideal", "dc"}:
        yield "motor", "implicit"


def _wheels(built: RobotModel) -> Iterator[Tree]:
    """Wheels that are driven or observed as legs are, or whose numbers alone are off, or alone are right."""
    joints = built.joints
    driven = [joints.names[index] for index in joints.driven]
    wheels = [name for name in driven if joints.actions[name] == "velocity"]
    if not wheels:
        yield from _as_wheels(built, [name for name in driven if not built.model.joint(name).limited[0]])
        return
    legs = [name for name in driven if name not in wheels]
    for key, multiples in _MULTIPLES.items():
        values = joints.named(key)
        for names, multiple in itertools.product((wheels, legs) if legs else (), multiples):
            if scaled := {name: float(f"{multiple * values[name]:.6g}") for name in names if values.get(name)}:
                yield {key: scaled}
    scales = joints.named("action_scale")
    yield {"action_scale": {name: -scales.get(name, 0.0) for name in wheels}}
    for names, usual in ((wheels, _USUAL_WHEEL_SCALES), (legs, _USUAL_VALUES["action_scale"])):
        others = (scale for scale in usual if any(scales.get(name) != scale for name in names))
        yield from ({"action_scale": dict.fromkeys(names, scale)} for scale in others)
    if any(joints.named("stiffness").get(name) for name in wheels):
        yield {"stiffness": dict.fromkeys(wheels, 0.0)}
    for term in built.contract.observations:
        if term.term == "joint_pos_rel" and not term.params.get("zeroed"):
            yield {f"observations.{term.name}.params.zeroed": wheels}


def _as_wheels(built: RobotModel, names: list[str]) -> Iterator[Tree]:
    """These joints can turn without end. A model may leave its legs' limits out too, and then all of them can."""
    if 0 < len(names) < len(built.joints.driven):
        velocities = {"action": dict.fromkeys(names, "velocity"), "stiffness": dict.fromkeys(names, 0.0)}
        yield velocities
        yield from ({**velocities, "action_scale": dict.fromkeys(names, scale)} for scale in _USUAL_WHEEL_SCALES)


def _poses(built: RobotModel) -> Iterator[tuple[str, object]]:
    joints, robot = built.joints, built.robot
    pose = joints.values("default_pose", 0)
    others = [
        np.array([known.get(name, 0.0) for name in joints.names]) for known in (robot.source.pose, standing_pose(robot))
    ]
    others += [0 * pose, -pose]
    # A list of angles that was meant for another order of the joints.
    for convention in ("isaaclab", "isaacgym", "file"):
        order = [joints.names.index(name) for name in robot.ordered(convention) if name in joints.names]
        others += [pose[order], pose[np.argsort(order)]]
    # A model whose axes point the other way at one kind of joint.
    kinds = np.array([re.sub(r"^(left|right|[LRFH]{1,2})_", "", name) for name in joints.names])
    others += [np.where(kinds == kind, -pose, pose) for kind in dict.fromkeys(kinds.tolist())]
    for other in others:
        if np.abs(other - pose).max() > 0.1:
            yield "default_pose", _setting(joints, "default_pose", other)


def _observations(task: ContractTask) -> Iterator[tuple[str, object]]:
    contract = task.built.contract
    if any(term.history > 1 for term in contract.observations):
        yield "history_order", "time" if contract.history_order == "term" else "term"
        yield "newest_first", not contract.newest_first
    for term, size in zip(contract.observations, task.observation_manager.sizes):
        place = f"observations.{term.name}"
        scales = (scale for scale in _USUAL_SCALES.get(term.term, (1.0,)) if np.size(scale) in (1, size))
        yield from ((f"{place}.scale", scale) for scale in scales if scale != term.scale)
        if term.term in _WITH_A_FRAME:
            yield f"{place}.scale", np.negative(term.scale).tolist()
            frames = ("base", "inverse" if term.term == "projected_gravity" else "world")
            yield from (
                (f"{place}.params.frame", frame) for frame in frames if frame != term.params.get("frame", "base")
            )
        if term.term in _OTHER_TERM:
            yield f"{place}.term", _OTHER_TERM[term.term]
        if term.delay:
            yield f"{place}.delay", 0
    terms, sizes = as_tree(contract)["observations"], task.observation_manager.sizes
    for index in (index for index in range(len(terms) - 1) if sizes[index] == sizes[index + 1]):
        yield "observations", [*terms[:index], terms[index + 1], terms[index], *terms[index + 2 :]]

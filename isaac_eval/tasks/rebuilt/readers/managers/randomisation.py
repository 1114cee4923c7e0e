"""The standard events that draw a property of the robot at random, or disturb it.

Where the nominal value lies well inside a range, it is played. Any other range is played at its middle.
"""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Iterator, NamedTuple

from isaac_eval.tasks.rebuilt.readers.ledger import ignore, is_set, peek
from isaac_eval.tasks.rebuilt.readers.saved_terms import at_indices, names_in
from isaac_eval.trees import Tree

if TYPE_CHECKING:
    from isaac_eval.tasks.rebuilt.readers.draft import Draft

_FUNCTIONS = {  # by the operation that they have unless the event names one
    "abs": "randomize_actuator_gains randomize_joint_parameters randomize_fixed_tendon_parameters randomize_field "
    "joint_armature joint_damping joint_friction dof_armature dof_damping dof_frictionloss joint_stiffness "
    "joint_limits geom_friction geom_pos site_pos",
    "scale": "pd_gains randomize_pd_gains effort_limits randomize_effort_limits body_mass geom_size "
    "randomize_rigid_body_scale",
    "add": "randomize_rigid_body_mass add_body_mass randomize_rigid_body_inertia randomize_rigid_body_com "
    "randomize_physics_scene_gravity body_com_offset body_ipos body_pos body_quat geom_quat site_quat pseudo_inertia "
    "joint_default_pos encoder_bias randomize_encoder_bias randomize_com_positions "
    "push_by_setting_velocity apply_external_force_torque apply_body_impulse",
}
OPERATIONS = {function: operation for operation, names in _FUNCTIONS.items() for function in names.split()}
_NEUTRAL = {"add": 0.0, "scale": 1.0}
_EDGE = 0.1  # of a range, at each end: hardly a draw lies beyond a value that is there
_JOINT_KEYS = {  # by the parameter that holds the range, or by mjlab's function or field
    **dict.fromkeys(("stiffness_distribution_params", "kp_range"), "stiffness"),
    **dict.fromkeys(("damping_distribution_params", "kd_range"), "damping"),
    **dict.fromkeys(("armature_distribution_params", "joint_armature", "dof_armature"), "armature"),
    **dict.fromkeys(("joint_damping", "dof_damping"), "joint_damping"),
    **dict.fromkeys(("joint_friction", "dof_frictionloss"), "joint_friction"),
    "effort_limit_range": "effort_limit",
}
_MASSES = ("mass_distribution_params", "mass_range", "body_mass")
_MASS_KEYS = {"abs": "body_mass", "scale": "body_mass_scale", "add": "added_mass"}


class Draw(NamedTuple):
    """How one number is drawn. For a `gaussian`, the two bounds are its mean and its deviation."""

    operation: str
    distribution: str
    first: float
    second: float

    @property
    def middle(self) -> float:
        if self.distribution == "gaussian":
            return self.first
        if self.distribution == "log_uniform":
            return math.sqrt(self.first * self.second)
        return (self.first + self.second) / 2

    @property
    def is_nominal(self) -> bool:
        if self.operation not in _NEUTRAL:
            return False
        if self.distribution == "gaussian":
            return abs(self.first - _NEUTRAL[self.operation]) <= self.second
        low, nominal, high = self.first, _NEUTRAL[self.operation], self.second
        if self.distribution == "log_uniform" and min(low, nominal, high) > 0:
            low, nominal, high = math.log(low), math.log(nominal), math.log(high)
        edge = _EDGE * (high - low)
        return low + edge <= nominal <= high - edge

    @property
    def varies(self) -> bool:
        return self.distribution == "gaussian" or self.first != self.second

    def applied_to(self, value: float) -> float:
        results = {"abs": self.middle, "scale": value * self.middle, "add": value + self.middle}
        return float(f"{results[self.operation]:.6g}")


def draws_in(function: str, params: Tree, key: str) -> Iterator[Draw]:
    """Those of one parameter, which holds a range, a map of ranges, or a pair of vectors."""
    operation, distribution = params.get("operation", OPERATIONS[function]), params.get("distribution", "uniform")
    if operation not in _MASS_KEYS or distribution not in ("uniform", "log_uniform", "gaussian"):
        operation = "unknown"
    for first, second in params[key].values() if isinstance(params[key], dict) else [params[key]]:
        for bounds in zip(first, second) if isinstance(first, list) else [(first, second)]:
            yield Draw(operation, distribution, *bounds)


def is_unbiased(noise: object) -> bool:
    """Whether the noise of an observation lies about the true value."""
    if not isinstance(noise, dict):
        return noise is None
    if "noise_cfg" in noise:
        return is_unbiased(noise["noise_cfg"]) and is_unbiased(noise.get("bias_noise_cfg"))
    forms = (("uniform", "n_min", "n_max"), ("gaussian", "mean", "std"), ("uniform", "bias", "bias"))
    for distribution, *keys in forms:
        if all(key in noise for key in keys):
            bounds = [peek(noise, key) for key in keys]
            width = max(len(each) if isinstance(each, list) else 1 for each in bounds)
            pairs = zip(*(each if isinstance(each, list) else [each] * width for each in bounds))
            return all(Draw(peek(noise, "operation") or "add", distribution, *pair).is_nominal for pair in pairs)
    return False


def read_randomisation(draft: Draft, name: str, function: str, event: Tree) -> None:
    """`function` is one of `OPERATIONS`."""
    params, unplayed = event.get("params") or {}, []
    for key in [key for key in params if key.endswith(("_range", "ranges", "_params")) and peek(params, key)]:
        draws = list(draws_in(function, params, key))
        if all(draw.is_nominal for draw in draws):
            continue
        subject = params.get("field", function) if key == "ranges" else key
        is_one = len(draws) == 1 and not isinstance(params[key], dict) and draws[0].operation != "unknown"
        is_playable = is_one and "tendon" not in function
        if not (is_playable and _play(draft, name, subject, draws[0], params.get("asset_cfg") or {})):
            unplayed.append(f"{subject}={params[key]}")
    if unplayed:
        draft.notes.append(f"The event {name} sets {', '.join(unplayed)}, which the task here leaves out.")
    ignore(
        "Its ranges lie about the nominal value, and scenarios test the rest. Any other is played or reported.", event
    )


def _play(draft: Draft, name: str, subject: str, draw: Draw, entity: Tree) -> bool:
    """Puts the middle of the range into the draft. False if the task has no such key."""
    if subject not in (*_JOINT_KEYS, *_MASSES):
        return False
    if _picks_otherwise(entity, ("body_names",) if subject in _MASSES else ("joint_names", "joint_ids")):
        return False
    if subject in _MASSES:
        key = _MASS_KEYS[draw.operation]
        masses = dict(draft.get(key) or {})
        for pattern in draft.bodies(names_in(entity, "body") or ".*", f"the event {name} leaves its mass", key):
            masses[pattern] = draw.applied_to(masses.get(pattern, _NEUTRAL.get(draw.operation, 0.0)))
        draft.put(None, **{key: masses})
    else:
        key, order = _JOINT_KEYS[subject], draft.in_order(draft.get("joint_order"))
        picked = draft.joints(names_in(entity, "joint") or at_indices(order, entity.get("joint_ids")) or ".*")
        values = _joint_values(draft, key)
        for joint in picked:
            if joint in (draft.get("motor") or ()) and (joint in values or draw.operation == "abs"):
                draft.put_for([joint], key, draw.applied_to(values.get(joint, 0.0)))
    if draw.varies:
        draft.assume(
            key, f"The event {name} draws {subject} off its nominal value. The middle, {draw.middle:g}, is played."
        )
    return True


def put_friction(draft: Draft, friction: float, draw: Draw) -> None:
    """`friction` is what the middle of this draw comes to against the ground."""
    draft.put(friction=friction)
    if draw.varies:
        spread = "about {:g}, by {:g}" if draw.distribution == "gaussian" else "from {:g} to {:g}"
        drawn = {"scale": "a factor of ", "add": "an addition to "}.get(draw.operation, "") + "the feet's friction"
        draft.assume(
            "friction",
            f"Training draws {drawn} {spread.format(draw.first, draw.second)}. The middle is played, which is "
            f"{friction:g} against the ground.",
        )


def _picks_otherwise(entity: Tree, keys: tuple[str, ...]) -> bool:
    """Whether a SceneEntityCfg narrows the event down by other keys than these, such as by actuators."""
    picks = {key for key, value in dict.items(entity) if is_set(value) and value not in (".*", [".*"])}
    names = {key for key in picks if key.endswith("_names")}
    ids = {key for key in picks if key.endswith("_ids") and not peek(entity, key.replace("_ids", "_names"))}
    return bool((names | ids) - set(keys))


def _joint_values(draft: Draft, key: str) -> dict[str, float]:
    """The value that each joint has so far, from the run or else from the model."""
    robot = draft.robot
    unstated = {
        "armature": {name: float(robot.model.joint(name).armature[0]) for name in robot.joints},
        "effort_limit": robot.source.effort_limits,
        **dict.fromkeys(("joint_damping", "joint_friction"), dict.fromkeys(robot.joints, 0.0)),
    }
    return {**unstated.get(key, {}), **(draft.get(key) or {})}

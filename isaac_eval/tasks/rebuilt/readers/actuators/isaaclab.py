"""The actuators of an Isaac Lab task."""

from __future__ import annotations

import functools
from typing import TYPE_CHECKING

from isaac_eval.tasks.rebuilt.motors.kinds import NETWORK, REMOTIZED
from isaac_eval.tasks.rebuilt.readers.actuators.computed import mlp_inputs, put_motor
from isaac_eval.tasks.rebuilt.readers.ledger import ignore
from isaac_eval.tasks.rebuilt.readers.saved_terms import standard_name
from isaac_eval.tasks.rebuilt.registry import registered
from isaac_eval.trees import Tree

if TYPE_CHECKING:
    from isaac_eval.tasks.rebuilt.readers.draft import Draft

_MOTORS = {
    "ImplicitActuator": "implicit",
    **dict.fromkeys(("IdealPDActuator", "DelayedPDActuator"), "ideal"),
    **dict.fromkeys(("DCMotor", "UnitreeActuator"), "dc"),
}
_COMPUTED = ("RemotizedPDActuator", "ActuatorNetLSTM", "ActuatorNetMLP")
_OWN_LIMITS, _SOLVERS_LIMITS = ("effort_limit", "actuator_effort_limit"), ("effort_limit_sim", "joint_effort_limit")
_NO_BACKSTOP = 1e9  # the solver's limit for an explicit motor, where the task gives none
_NO_SPEED_LIMIT = 1e3  # rad/s


def read_actuator(draft: Draft, saved: Tree, physics_step: float, is_physx: bool) -> None:
    names, kind = draft.joints(saved["joint_names_expr"]), standard_name(saved["class_type"])
    if not names:
        ignore("The model has none of its joints, which is reported.", saved)
    if kind in _COMPUTED and registered("motor", saved["class_type"]):
        kind = ""  # the user's function goes first
    put = functools.partial(draft.put_for, names)
    put("motor", _MOTORS.get(kind, saved["class_type"]))
    for key in ("stiffness", "damping", "armature", "saturation_effort"):
        put(key, saved.get(key))
    if kind in _MOTORS:
        _read_models_gains(draft, saved, names)
    put("effort_limit", _effort_limits(draft, saved, names, kind))
    for key in ("velocity_limit_sim", "joint_velocity_limit", "velocity_limit", "actuator_velocity_limit"):
        put("velocity_limit", saved.get(key))
    for older in ("effort_limit", "velocity_limit"):
        if saved.get(f"actuator_{older}") is not None:
            ignore("The newer key overrules it.", saved, older)
    for key in ("velocity_limit_sim", "joint_velocity_limit") if is_physx else ():  # Newton's MuJoCo solver has none
        limits = draft.by_joint(names, saved.get(key))
        put("joint_speed_limit", {name: limit for name, limit in limits.items() if limit < _NO_SPEED_LIMIT})
    if "dynamic_friction" in saved:  # before that key came, `friction` was a coefficient, and not a torque
        put("joint_friction", (is_physx and saved["dynamic_friction"]) or saved.get("friction"))
        put("joint_damping", saved.get("viscous_friction"))
        ignore("MuJoCo has one torque of friction: the dynamic one under PhysX.", saved, "friction", "dynamic_friction")
    if saved.get("max_delay"):
        put("delay_ms", 1000 * physics_step * saved["min_delay"])
        put("delay_spread_ms", 1000 * physics_step * (saved["max_delay"] - saved["min_delay"]))
    if kind == "UnitreeActuator":
        _read_unitrees_curve(draft, saved, names)
    elif kind == "RemotizedPDActuator":  # the table's middle column, the linkage's ratio, plays no part in a torque
        table = [[angle, torque] for angle, _, torque in saved["joint_parameter_lookup"]]
        put_motor(draft, names, REMOTIZED, {"limits": table})
    elif kind in _COMPUTED:
        params = {"history": saved["input_idx"], **mlp_inputs(saved)} if kind == "ActuatorNetMLP" else {}
        put_motor(draft, names, NETWORK, params, saved["network_file"])


def _read_models_gains(draft: Draft, saved: Tree, names: list[str]) -> None:
    """A gain that the run leaves to its USD file, as Digit's tasks do, is that of the model's own servo."""
    servos = draft.robot.source.servos
    for key in ("stiffness", "damping"):
        gains = {name: getattr(servos[name], key) for name in names if name in servos}
        if gains and saved.get(key) is None:
            draft.put_for(names, key, gains)
            draft.assume(
                key,
                f"The run leaves the {key} to its USD file, so it is taken from the actuators of "
                f"{draft.robot.path.name}. eval.task.{key}= sets another.",
            )


def _read_unitrees_curve(draft: Draft, saved: Tree, names: list[str]) -> None:
    """Its torque falls from Y1 at the speed X1 to nothing at X2."""
    torque, corner, top = saved["Y1"], saved["X1"], saved["X2"]
    values = {
        "effort_limit": torque,
        "velocity_limit": top,
        "saturation_effort": torque * top / (top - corner) if top > corner else torque,
        "joint_friction": saved["Fs"],
        "joint_damping": saved["Fd"],
    }
    for key, value in values.items():
        draft.put_for(names, key, value)
    ignore("It shapes the braking and the friction near rest, which the note covers.", saved, "Y2", "Va")
    draft.assume(
        "motor", "A UnitreeActuator is rebuilt as a DC motor on its driving curve, which also limits its braking."
    )


def _effort_limits(draft: Draft, saved: Tree, names: list[str], kind: str) -> dict[str, float]:
    """Each joint's limit. The solver clamps every motor, and an explicit one clamps itself too."""
    own, solvers = (
        {name: limit for key in keys for name, limit in draft.by_joint(names, saved.get(key)).items()}
        for keys in (_OWN_LIMITS, _SOLVERS_LIMITS)
    )
    if kind == "ImplicitActuator":
        return {**own, **solvers}
    if kind == "RemotizedPDActuator":
        ignore("Its table takes the place of its own limit.", saved, *_OWN_LIMITS)
        own = {name: limit for name, limit in own.items() if limit >= _NO_BACKSTOP}
    backstops = {name: limit for name, limit in solvers.items() if limit < own.get(name, _NO_BACKSTOP)}
    return {**own, **backstops}

"""The actuators and actions of an mjlab task. It saves the class of neither, so their keys must tell what they are."""

from __future__ import annotations

import functools
import math
import re
from collections import ChainMap
from typing import TYPE_CHECKING, Any, Sequence

from isaac_eval.tasks.rebuilt.contract import PASSIVE
from isaac_eval.tasks.rebuilt.motors.kinds import NETWORK
from isaac_eval.tasks.rebuilt.readers.actuators.computed import mlp_inputs, put_motor
from isaac_eval.tasks.rebuilt.readers.ledger import ignore
from isaac_eval.tasks.rebuilt.readers.metadata import listed_in
from isaac_eval.tasks.rebuilt.readers.protocol import Metadata
from isaac_eval.tasks.rebuilt.readers.saved_terms import terms_in
from isaac_eval.tasks.rebuilt.registry import registered
from isaac_eval.trees import Tree, as_list

if TYPE_CHECKING:
    from isaac_eval.tasks.rebuilt.readers.draft import Draft
    from isaac_eval.tasks.rebuilt.readers.managers.reader import Managers

_LOSSES = (("joint_friction", "frictionloss", "frictionloss"), ("joint_damping", "viscous_damping", "damping"))
_CLASSES = {  # by a key that none of those after it has
    "network_file": "LearnedMlpActuator",
    "motor_params": "BuiltinDcMotorActuator",
    "timeconst": "BuiltinMuscleActuator",
    "gear": "BuiltinMotorActuator",
}
_NAMES = {"velocity": r"(^|_)vel(ocity|ocities)?(_|$)", "effort": r"(^|_)(effort|torque)s?(_|$)"}  # of actions


class Drives:
    """Reads the actuators into a draft as it is made, and the actions when it is asked."""

    def __init__(self, draft: Draft, actuators: Sequence[Tree], physics_step: float, metadata: Metadata) -> None:
        self._draft, self._step, self._metadata = draft, physics_step, metadata
        self._follows: dict[str, str] = {}  # by joint: the kind of target, where its actuator follows only one
        self._gears: dict[str, float] = {}  # by joint: the torque for a target of 1, where that is an effort
        self._late: dict[str, list[str]] = {}  # by joint: the kinds of target that are delayed, if not all
        for actuator in actuators:  # a delayed one of earlier releases wraps another
            self._read_actuator(ChainMap(actuator.get("base_cfg") or {}, actuator))

    def _read_actuator(self, saved: ChainMap[str, Any]) -> None:
        draft = self._draft
        names = draft.joints(saved.get("target_names_expr") or saved["joint_names_expr"])
        for each in () if names else saved.maps:
            ignore("The model has none of its joints, which is reported.", each)
        kind = next((kind for key, kind in _CLASSES.items() if key in saved), "")
        draft.put_for(names, "motor", kind or ("dc" if "saturation_effort" in saved else "implicit"))
        for key in ("stiffness", "damping", "armature", "effort_limit", "saturation_effort", "velocity_limit"):
            draft.put_for(names, key, saved.get(key))
        self._read_losses_and_delay(saved, names)
        if "joint_names_expr" in saved and "stiffness" in saved:
            draft.assume(
                "target_low",
                "mjlab's first releases kept each target within its joint's range, and later ones do not. No clamp is "
                "assumed. eval.task.target_low= and eval.task.target_high= set one.",
            )
        if kind:
            self._read_other_class(kind, saved, names)
        elif "stiffness" not in saved and "damping" not in saved:
            self._read_own_actuators(names, saved.get("command_field"))
        elif not saved.get("stiffness"):
            self._follows.update(dict.fromkeys(names, "no position" if saved.get("damping") else "effort"))

    def _read_losses_and_delay(self, saved: ChainMap[str, Any], names: list[str]) -> None:
        draft, put = self._draft, functools.partial(self._draft.put_for, names)
        for key, setting, field in _LOSSES:
            put(key, saved.get(setting))
            is_in_model = any(getattr(draft.robot.model.joint(name), field).any() for name in names)
            if saved.get(setting) is None and is_in_model:
                draft.assume(
                    key,
                    f"mjlab leaves each joint the {field} of the run's own model, which is taken to have none. If it "
                    f"had that of {draft.robot.path.name}, give it with eval.task.{key}=.",
                )
        if not saved.get("delay_max_lag"):
            ignore("No target is late.", saved.maps[1], "delay_target")
            return
        put("delay_ms", 1000 * self._step * saved["delay_min_lag"])
        put("delay_spread_ms", 1000 * self._step * (saved["delay_max_lag"] - saved["delay_min_lag"]))
        if saved.get("delay_target"):
            self._late.update(dict.fromkeys(names, as_list(saved["delay_target"])))

    def _read_other_class(self, kind: str, saved: ChainMap[str, Any], names: list[str]) -> None:
        if registered("motor", kind):  # the user's function goes first
            return
        if kind == "LearnedMlpActuator":
            params = {"history": list(range(saved["history_length"])), "first_fills_history": True}
            put_motor(self._draft, names, NETWORK, {**params, **mlp_inputs(saved)}, saved["network_file"])
        elif kind == "BuiltinMotorActuator":
            self._draft.put_for(names, "motor", "implicit")
            self._draft.put_for(names, "effort_limit", saved["effort_limit"] * abs(saved["gear"]))
            self._follows.update(dict.fromkeys(names, "effort"))
            self._gears.update(dict.fromkeys(names, saved["gear"]))

    def _read_own_actuators(self, names: list[str], field: str | None) -> None:
        """Reads those that the run's MJCF defines. `field` is the kind of target that they follow, if the run says."""
        draft, source = self._draft, self._draft.robot.source
        gains = {key: self._own_gains(key, names) for key in ("stiffness", "damping")}
        for name in names:
            stiffness, damping = gains["stiffness"].get(name), gains["damping"].get(name)
            # The export gives an actuator's gain as its stiffness, so that of a velocity actuator stands twice.
            if name in source.servos:
                detected = "position" if source.servos[name].stiffness else "velocity"
            elif stiffness is not None and stiffness == damping:
                detected = "velocity"
            else:
                detected = "motor in the model" if name in source.gears else "position"
            self._follows[name] = field or detected
            if self._follows[name] == "velocity":
                gains["stiffness"][name] = 0.0
            self._gears[name] = source.gears.get(name, math.nan)
        for key, values in gains.items():
            draft.put_for(names, key, values)
        for key, side in (("target_low", "low"), ("target_high", "high")):
            bounds = {name: getattr(source.servos[name], side) for name in names if name in source.servos}
            draft.put_for(names, key, {name: bound for name, bound in bounds.items() if math.isfinite(bound)})
        if any(name not in source.servos for name in names) and field != "effort":
            draft.assume(
                "target_low",
                f"The run's MJCF defines its actuators, and {draft.robot.path.name} lacks them, so no ctrlrange clamps "
                "their targets. Name the run's own MJCF with robot=.",
            )

    def _own_gains(self, key: str, names: list[str]) -> dict[str, float]:
        draft, servos = self._draft, self._draft.robot.source.servos
        joints, values = listed_in(self._metadata, "joint_names"), listed_in(self._metadata, f"joint_{key}")
        if joints and len(joints) == len(values):
            return draft.by_joint(names, dict(zip(joints, map(float, values))))
        gains = {name: getattr(servos[name], key) for name in names if name in servos}
        if gains:
            draft.assume(
                key, f"The run's MJCF defines its actuators, whose gains are taken from {draft.robot.path.name}."
            )
        return gains

    def read_actions(self, actions: Tree, managers: Managers) -> None:
        draft, selected = self._draft, []
        motors = draft.get("motor") or {}
        for name, action in terms_in(actions):
            patterns = action["actuator_names"]
            joints = [joint for joint in draft.joints(patterns) if motors.get(joint) != PASSIVE]
            if joints != draft.joints(patterns):  # an action picks among the joints that have an actuator
                patterns = joints
            selected += draft.selection(patterns, keeps_order=False)
            ignore("An action on joints takes them in the robot's order all the same.", action, "preserve_order")
            kind = self._kind_of(name, action, [joint for joint in joints if joint in motors])
            managers.read_action(name, action, patterns, kind)
            for joint in joints:
                if kind == "effort" and joint in self._gears:
                    self._gear_up(joint)
                if kind not in self._late.get(joint, [kind]):
                    draft.put_for([joint], "delay_ms", 0.0)
                    draft.put_for([joint], "delay_spread_ms", 0.0)
        draft.put(action_joints=selected)

    def _kind_of(self, name: str, action: Tree, joints: list[str]) -> str:
        """What an action sets. One that cannot be told is left under its name, by which it is refused."""
        follows = {self._follows.get(joint, "any") for joint in joints}
        # An action without this key sets efforts, or positions that are relative to the present ones.
        usual, other = ("position", "velocity") if "use_default_offset" in action else (name, "effort")
        certain = {other, "no position", *(["motor in the model"] if other == "effort" else [])}
        if follows and follows <= certain:
            return other
        if follows - {"any", "position", "motor in the model"}:
            return f"{name}, whose joints do not all follow one kind of target"
        if not re.search(_NAMES[other], name):
            return usual
        if follows != {"any"}:
            return usual if follows == {"position"} else f"{name} ({other} control)"
        self._draft.assume(
            "action",
            f"mjlab does not save what an action sets. By its name, {name} is taken to set each joint's {other}. "
            "eval.task.action= sets another kind.",
        )
        return other

    def _gear_up(self, joint: str) -> None:
        """Turns the action of a plain motor, which has no gains, into the torque at its joint."""
        draft, gear = self._draft, self._gears[joint]
        if math.isnan(gear):
            gear = 1.0
            draft.assume(
                "action_scale",
                f"The run's MJCF defines its motors, and {draft.robot.path.name} lacks them, so their gear is assumed "
                "to be 1. Name the run's own MJCF with robot=.",
            )
        for key in ("stiffness", "damping"):
            draft.put_for([joint], key, 0.0)
        for key in ("action_scale", "action_offset"):
            draft.put_for([joint], key, gear * draft.get(key)[joint])
        if joint in (draft.get("target_low") or ()):
            low, high = sorted(gear * draft.get(key)[joint] for key in ("target_low", "target_high"))
            draft.put_for([joint], "target_low", low)
            draft.put_for([joint], "target_high", high)

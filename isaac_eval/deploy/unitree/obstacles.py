"""What keeps Unitree's controller from playing a policy as it was scored, and what it leaves to its user."""

from __future__ import annotations

from typing import Iterator

from isaac_eval.deploy.sensors import unmeasured
from isaac_eval.deploy.unitree.config import ANCHOR, KEYBOARD, WAIST, name_in_controller, needs_later_controller
from isaac_eval.deploy.wiring import Wiring
from isaac_eval.tasks.rebuilt.families import USUAL_FAMILY
from isaac_eval.tasks.rebuilt.motors.kinds import NETWORK, computed_kind
from isaac_eval.tasks.rebuilt.readers.deploy import RESTING_CLOCK
from isaac_eval.tasks.rebuilt.readers.motor_orders import SET_MOTORS
from isaac_eval.tasks.rebuilt.registry import registered
from isaac_eval.tasks.rebuilt.tracking.contract import TrackingContract
from isaac_eval.trees import Tree


def obstacles(wiring: Wiring) -> list[str]:
    """A sentence for each thing that the robot cannot supply, or that the controller cannot do."""
    kinds = _family_obstacles, _observation_obstacles, _history_obstacles, _action_obstacles, _motor_order_obstacles
    return [sentence for kind in kinds for sentence in kind(wiring)]


def _family_obstacles(wiring: Wiring) -> Iterator[str]:
    contract, order, robot = wiring.contract, wiring.motor_order(), wiring.robot
    if not isinstance(contract, TrackingContract):
        if contract.family != USUAL_FAMILY:
            yield f"The task's family is {contract.family}, and the controller has only velocities and motions."
        return
    if wiring.names != wiring.driven:
        yield "The motion's joints are not those of the actions, in their order, as the controller takes them."
    if order and any(each.term == ANCHOR for each in contract.observations):
        waist, anchor = order[WAIST], contract.motion.anchor or robot.base
        torso = robot.model.body(robot.model.joint(waist[2]).bodyid[0]).name if len(waist) == 3 and all(waist) else ""
        if [frame.body for frame in robot.frames(anchor)] != [torso]:
            yield f"The motion's anchor is {anchor}, and the controller's is a G1's torso, on the motors 12, 13 and 14."


def _observation_obstacles(wiring: Wiring) -> Iterator[str]:
    lacking, taken = unmeasured(wiring.contract), set()
    for term in wiring.terms:
        observation, known_as = term.observation, name_in_controller(term, wiring)
        name = observation.name
        if name in lacking:
            is_switchable = wiring.contract.is_training_reward and observation.term == "base_lin_vel"
            switch = " With task=Velocity, add task.observes_velocity=False." if is_switchable else ""
            yield f"{lacking[name]} Train it without that term.{switch}"
        elif not known_as:
            params = ", ".join(f"{key}={value}" for key, value in term.params.items())
            computed = f"{observation.term} with {params}" if params else observation.term
            yield f"The observation {name} is {computed}, which the controller does not compute."
        elif known_as in taken:
            yield f"The observation {name} is a second {known_as}, and the controller takes each term once."
        elif unread := [joint for joint in term.joints if joint not in wiring.driven]:
            joints = ", ".join(unread)
            yield f"The observation {name} has {joints}, and the controller reads only joints that it drives."
        if observation.delay:
            yield (
                f"The observation {name} was scored with a delay, and the controller adds none. If that stands for "
                f"the robot's own, score the run with eval.task.observations.{name}.delay=0."
            )
        taken.add(known_as)


def _history_obstacles(wiring: Wiring) -> Iterator[str]:
    contract = wiring.contract
    lengths = {each.history for each in contract.observations}
    if contract.newest_first and max(lengths) > 1:
        yield "The history has its newest step first (newest_first), and the controller's starts with the oldest."
    if contract.history_order == "time" and len(lengths) > 1:
        yield "The history goes step by step (history_order), and then the controller gives all terms one length."


def _action_obstacles(wiring: Wiring) -> Iterator[str]:
    for kind in sorted(set(wiring.actions.values()) - {"position"}):
        joints = ", ".join(name for name, own in wiring.actions.items() if own == kind)
        yield f"The policy commands the {kind} of {joints}, and the controller sends only positions."
    if wiring.held:
        yield (
            f"{', '.join(wiring.held)} were held at the default pose, and the controller sends targets only to joints "
            "that the policy drives."
        )
    for motor in dict.fromkeys(wiring.motors[name] for name in wiring.driven):
        if registered("motor", motor) or computed_kind(motor) == NETWORK:
            kind = "your own code" if registered("motor", motor) else "an actuator network"
            yield (
                f"The motor {motor} is {kind}, and the controller has only PD gains. If it models the real "
                "motor, score the run with eval.task.motor=ideal and the robot's gains."
            )
    stiffness = wiring.values("stiffness")
    if limp := [name for name in wiring.driven if wiring.actions[name] == "position" and not stiffness[name] > 0]:
        yield f"The task gives {', '.join(limp)} no stiffness, and the controller needs PD gains."


def _motor_order_obstacles(wiring: Wiring) -> Iterator[str]:
    order = wiring.motor_order()
    if not order:
        yield f"The order of the motors of {wiring.robot.path.name} is not known here. {SET_MOTORS}"
    elif lacking := [name for name in wiring.driven if order.count(name) != 1]:
        joints = ", ".join(lacking)
        yield f"eval.task.motor_order must name each joint once, and does not so name {joints}. {SET_MOTORS}"
    else:
        last = max(map(order.index, wiring.driven))
        if limp := [name for name in order[:last] if name and name not in (*wiring.driven, *wiring.held)]:
            yield f"{', '.join(limp)} were scored as rigid, and the controller would take their gains away."


def left_to_user(wiring: Wiring, config: Tree) -> list[str]:
    """A sentence for each thing that the files cannot settle, and that could make the robot act otherwise."""
    order, terms, found = wiring.motor_order(), config["observations"], []
    if rigid := [name for name in order if name and name not in wiring.driven]:
        found.append(
            f"{', '.join(rigid)} were scored as rigid in the default pose. On the robot they keep the pose and the "
            "gains of FixStand, in the controller's config.yaml."
        )
    if needs_later_controller(config):
        found.append(
            "This deploy.yaml needs a controller that knows scale_first, as unitree_rl_mjlab's does. An earlier one "
            "would misread its observations, and stops at that key."
        )
    if KEYBOARD in terms:
        found.append(f"Only some controllers have {KEYBOARD}. For the joystick, rename it velocity_commands.")
    if RESTING_CLOCK in terms:
        found.append(f"Only unitree_rl_mjlab's controller for the G1 has {RESTING_CLOCK}, the clock that rests.")
    if any(name.startswith("gait_phase") for name in terms):
        found.append("The controller's gait clock starts two control steps further on than the one that was scored.")
    if ANCHOR in terms:
        found.append("The controller turns the clip to the heading at which the robot starts, which was not played.")
    if "torso_joint" in order:
        found.append("The IMU of an H1 or an H1-2 is in the torso, and the controller takes it for the base's.")
    for axis, (low, high) in _command_ranges(config).items():
        if not low <= 0 <= high:
            found.append(f"The range of {axis} is {low:g} to {high:g}, so the robot moves with the joystick at rest.")
    return found


def _command_ranges(config: Tree) -> Tree:
    ranges = config["commands"].get("base_velocity", {}).get("ranges", {})
    return {axis: bounds for axis, bounds in ranges.items() if bounds}

"""A first task file for a run that describes nothing: a guess from its robot and its network's sizes.

Every guess stands in `open_questions`, and a file with any of those is never played.
"""

from __future__ import annotations

import itertools
import textwrap
from typing import NamedTuple

import yaml

from isaac_eval.tasks.rebuilt.readers.velocity import usual_gains, usual_pose
from isaac_eval.tasks.rebuilt.task_file import VERSION
from isaac_eval.tasks.robots.robot import Robot
from isaac_eval.trees import Tree

_HEADING = """\
# A first task file, guessed from the robot and from the sizes of the network. Nothing in it is known.
# For each entry of `open_questions`, look the answer up in the training code, correct the key below, and delete the
# entry. Then name this file with task_file=FILE. It is not played while a question is open.
# docs/task-file.md explains each key.
"""
_OPTIONAL = {"base_lin_vel": 3, "gait_phase": 2, "height_scan": 187}  # the sizes of terms that only some tasks have
_LONGEST_HISTORY = 100
_ALTERNATIVES = 3


class Layout(NamedTuple):
    """A usual observation: the optional terms in it, and its steps of history."""

    extras: tuple[str, ...]
    history: int

    def __str__(self) -> str:
        terms = f"the usual terms with {' and '.join(self.extras)}" if self.extras else "the usual terms"
        return terms if self.history == 1 else f"{self.history} steps of {terms}"


def first_task(robot: Robot, robot_name: str, inputs: int | None, outputs: int | None) -> bytes:
    """The file's content, for a network with this many inputs and outputs. A size that is not known is None."""
    actions = outputs or len(robot.joints)
    layouts = _layouts(inputs, actions)
    layout = layouts[0] if layouts else Layout((), 1)
    stiffness, damping = usual_gains(robot)
    task: Tree = {
        "robot": robot_name,
        "joint_order": robot.joints,
        "control_period": 0.02,
        "default_pose": usual_pose(robot),
        "action_scale": 0.25,
        "motor": "implicit",
        "stiffness": stiffness,
        "damping": damping,
        "observations": _observations(layout),
        **({"history_order": "term", "newest_first": False} if layout.history > 1 else {}),
        "commands": {"x": [-1.0, 1.0], "y": [-0.5, 0.5], "yaw": [-1.0, 1.0]},
    }
    questions = {
        "joint_order": "In which order does the policy take the joints? This is the model's own. Isaac Lab's is "
        "written `isaaclab`, and Isaac Gym's `isaacgym`.",
        "control_period": "How many seconds lie between two actions? That is the physics step times the decimation.",
        "default_pose": "Which angles does an action of zero ask for? These are only a pose in which the robot stands.",
        "action_scale": "By how many radians does an action of 1 move a joint's target?",
        "stiffness": "What are the motors' stiffness and damping? These only suit the robot's weight.",
        "observations": _observations_question(inputs, actions, layouts),
        "commands": "Which velocities was the policy trained to follow?",
    }
    if actions != len(robot.joints):
        task["action_joints"] = [".*"]
        questions["action_joints"] = (
            f"Which joints do the network's {actions} actions drive? {robot.path.name} has {len(robot.joints)}."
        )
    if layout.history > 1:
        questions["history_order"] = "Do each term's steps stand together, or each step's terms? Which step is first?"
    return f"{_HEADING}version: {VERSION}\n\n{_dump_questions(questions)}\n{_dump(task)}".encode()


def _frame_size(actions: int) -> int:
    """Of the angular velocity, gravity, the command, and each joint's position, velocity and last action."""
    return 9 + 3 * actions


def _layouts(inputs: int | None, actions: int) -> list[Layout]:
    """The usual observations that have this size, the plainest first."""
    choices = (each for count in range(len(_OPTIONAL) + 1) for each in itertools.combinations(_OPTIONAL, count))
    sizes = {extras: _frame_size(actions) + sum(_OPTIONAL[name] for name in extras) for extras in choices}
    fitting = [Layout(extras, inputs // size) for extras, size in sizes.items() if inputs and inputs % size == 0]
    return sorted((each for each in fitting if each.history <= _LONGEST_HISTORY), key=lambda each: each.history > 1)


def _observations(layout: Layout) -> list[Tree]:
    order = (
        *("base_lin_vel", "base_ang_vel", "projected_gravity", "command"),
        *("joint_pos_rel", "joint_vel", "last_action", "gait_phase", "height_scan"),
    )
    terms: list[Tree] = []
    for name in (name for name in order if name in layout.extras or name not in _OPTIONAL):
        params = {"params": {"period": 0.8}} if name == "gait_phase" else {}
        history = {"history": layout.history} if layout.history > 1 else {}
        terms.append({"name": name, "term": name, **params, "scale": 1.0, **history})
    return terms


def _observations_question(inputs: int | None, actions: int, layouts: list[Layout]) -> str:
    question = "Which terms does the policy observe, in which order, and with which scales?"
    if not inputs:
        return f"{question} These are the usual ones."
    if not layouts:
        return f"{question} The network takes {inputs} numbers, and the usual terms here are {_frame_size(actions)}."
    others = "".join(f" They also fit {layout}." for layout in layouts[1:_ALTERNATIVES])
    return f"{question} The network's {inputs} inputs fit {layouts[0]}, as written here.{others}"


def _dump_questions(questions: dict[str, str]) -> str:
    """Each on one line, so that it is easy to delete."""
    return "open_questions:\n" + textwrap.indent(yaml.safe_dump(questions, sort_keys=False, width=1000), "  ")


def _dump(task: Tree) -> str:
    return yaml.safe_dump(task, sort_keys=False, default_flow_style=None, width=120)

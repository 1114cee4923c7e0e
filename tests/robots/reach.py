"""A toy family, which the package knows nothing of: an arm on a fixed base moves its two joints to a goal.

A run of it is played with `run_config=` its task file, which says `family: reach`, and `imports=[tests.robots.reach]`.
"""

from typing import Dict

import msgspec
import torch
import yaml

from isaac_eval.task_spec import Control, Marker, Metric, TaskSpec
from isaac_eval.tasks.rebuilt.contract import Contract, Range, Settings
from isaac_eval.tasks.rebuilt.families import register_family
from isaac_eval.tasks.rebuilt.mdp.commands import CommandTerm
from tests.robots import quadruped, runs

LENGTH, HEIGHT = 0.3, 1.0  # of each link, and of the base
IMPORTS = "imports=[tests.robots.reach]"


class Goals(Settings):
    angles: Range = (-1.0, 1.0)
    stray: float = 0.5  # rad from the goal, after half a second


class GoalCommand(CommandTerm):
    names = ("shoulder", "elbow")

    def __init__(self, task):
        super().__init__(task)
        goals = task.built.contract.commands
        low, high = goals.angles
        self._middle, self._half, self._draws = (low + high) / 2, (high - low) / 2, task.random(2)
        self._sums = task.episode_state(3)
        self.spec = TaskSpec(
            metrics=(
                Metric("closeness", "closeness", "", "higher", 0.0, 1.0),
                Metric("idle_closeness", "closeness when still", "", None, 0.0, 1.0),
                Metric("goal_error", "goal error", "rad", "lower", 0.0, is_headline=True),
            ),
            quality="closeness",
            idle_quality="idle_closeness",
            controls=tuple(Control(name, "rad", low, high) for name in self.names),
            markers=(Marker("goal", "point"),),
        )
        self.rewards = {"closeness": lambda: self._closeness}
        self.terminations = {"strayed": lambda robot: (self._error > goals.stray) & (robot.time[:, 0] > 0.5)}

    def start_state(self, qpos, qvel):
        return qpos + 0.1 * self._draws, qvel

    def planned(self, robot):
        return self._draws * self._half + self._middle

    def measure(self, robot):
        self._error = (robot.joint_position - robot.command).norm(dim=1)
        self._closeness, idle = (-4 * self._error).exp(), (-4 * robot.command.norm(dim=1)).exp()
        self._sums += torch.stack((self._closeness, idle, self._error), dim=1)

    def metrics(self, terminated):
        means = self._sums / self.task.episode_steps.unsqueeze(1)
        return dict(zip(("closeness", "idle_closeness", "goal_error"), means.unbind(1)))

    def actual(self, robot):
        return robot.joint_position

    def markers(self, robot):
        angles = self.now(robot).cumsum(1)
        ahead, down = LENGTH * angles.cos().sum(1), LENGTH * angles.sin().sum(1)
        return torch.stack((ahead, 0 * ahead, HEIGHT - down), dim=1).unsqueeze(1)

    def deployment(self):
        return {"goal_range": self.task.built.contract.commands.angles}


class ReachContract(Contract, kw_only=True):
    fixed_base: bool = True
    commands: Goals = msgspec.field(default_factory=Goals)
    rewards: Dict[str, float] = msgspec.field(default_factory=lambda: {"closeness": 1.0, "action_rate": -0.01})

    def command_term(self, task):
        return GoalCommand(task)


register_family("reach", ReachContract)

TASK = {
    "family": "reach",
    "robot": "arm.urdf",
    "joint_order": "file",
    "control_period": 0.02,
    "episode_seconds": 1.0,
    "default_pose": 0.0,
    "action_scale": 1.0,
    "stiffness": 60.0,
    "damping": 3.0,
    "reset": {"height": HEIGHT},
    "observations": [{"name": "goal", "term": "command"}, {"name": "angles", "term": "joint_pos"}],
}


def urdf():
    text = quadruped.link("base", 2.0, "0 0 0", (0.01,) * 3, ("0 0 0", 'box size="0.1 0.1 0.1"'))
    for name, parent, place in (("shoulder", "base", 0), ("elbow", "shoulder", LENGTH)):
        middle = f"{LENGTH / 2} 0 0"
        text += quadruped.link(name, 0.4, middle, (1e-4, 3e-3, 3e-3), (middle, f'box size="{LENGTH} 0.04 0.04"'))
        text += quadruped.joint(name, parent, f"{place} 0 0", "0 1 0", -2.5, 2.5)
    return f'<robot name="arm">\n{text}</robot>\n'


def actor(gain=1.0):
    """A network whose action is the goal times the gain. The offset keeps its ELU where it is linear."""
    return {
        "mlp.0.weight": torch.eye(2, 4),
        "mlp.0.bias": torch.full((2,), 2.0),
        "mlp.2.weight": gain * torch.eye(2),
        "mlp.2.bias": torch.full((2,), -2.0 * gain),
        "distribution.std_param": torch.ones(2),
    }


def write_task(folder, **changes):
    (folder / "arm.urdf").write_text(urdf())
    (folder / "reach.yaml").write_text(yaml.dump({**TASK, **changes}))
    return folder / "reach.yaml"


def write_run(folder, actors=None):
    """The run, and the settings that play it."""
    run, _ = runs.write_run(folder, False, actors or {1: actor(0.6), 2: actor()})
    agent = {"algorithm": {"class_name": "PPO"}, "actor": {"class_name": "MLPModel", "activation": "elu"}}
    (run / "params" / "agent.yaml").write_text(yaml.dump(agent))
    return run, (f"run_config={write_task(folder)}", IMPORTS)

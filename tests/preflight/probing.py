"""Episodes that are recorded as a preflight's are, with actions that a test makes up."""

import numpy as np
import torch

from isaac_eval.envs.mujoco.probe import Part, Probe
from isaac_eval.rollout.scenarios import apply_scenario
from isaac_eval.scene.trajectory import Trajectory
from isaac_eval.settings import Scenario
from isaac_eval.tasks.rebuilt.mdp.manoeuvres import Handover
from tests.robots.building import env_of


def recorded(contract, seconds, act=None, script=(), scenario=None, before_step=None, overtime=0.0):
    """(one episode from the held pose, its env). `act` takes the time, and by default all actions are zero."""
    manoeuvre, env = Handover(script), env_of(contract, 1, probed=True)
    manoeuvre.seconds, manoeuvre.overtime_seconds = seconds, overtime
    probe = Probe(env, [Part(manoeuvre, script)])
    played = apply_scenario(probe, "test", scenario or Scenario())
    env.step_only(probe.playing)
    played.reset(0)
    steps = 0
    while probe.playing.any():
        time = steps * contract.control_period
        if before_step:
            before_step(env, time)
        played.step(torch.tensor([act(time)], dtype=torch.float32) if act else torch.zeros_like(env.task.actions))
        steps += 1
    return probe.episode(0), env


def made_up(seconds, fell=False, **columns):
    """An episode of one joint and two feet at 200 Hz. Each column is a function of the time, or else zero."""
    time = np.arange(round(seconds * 200)) / 200
    widths = {
        **dict.fromkeys(("position", "velocity", "target", "torque"), 1),
        **dict.fromkeys(("base_position", "linear_velocity", "angular_velocity", "command"), 3),
        **{"base_quaternion": 4, "foot_force": 2, "foot_slip": 2},
    }
    arrays = {name: np.zeros((len(time), width)) for name, width in widths.items()}
    for name, function in columns.items():
        arrays[name] += np.column_stack([np.broadcast_to(each, time.shape) for each in function(time)])
    names = {"joints": ["knee"], "feet": ["left", "right"], "command_names": ["x", "y", "yaw"]}
    return Trajectory(physics_step=0.005, held=np.zeros(1), fell=fell, metrics={}, **names, **arrays)

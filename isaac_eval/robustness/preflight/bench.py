"""Plays a policy's manoeuvres side by side, in one simulator on the CPU."""

from __future__ import annotations

import contextlib
import math
from typing import Callable, Sequence, cast

import torch

from isaac_eval.envs.mujoco.probe import Part, Probe
from isaac_eval.envs.mujoco.rebuilt import RebuiltEnv
from isaac_eval.errors import UsageError
from isaac_eval.formats.checkpoint import Checkpoint
from isaac_eval.robustness.preflight.figures import Limits
from isaac_eval.rollout.environment_loop import EnvironmentLoop
from isaac_eval.rollout.isolation import isolated
from isaac_eval.rollout.scenarios import apply_scenario
from isaac_eval.run.spec import RunSpec
from isaac_eval.scene.trajectory import Trajectory
from isaac_eval.settings import Scenario
from isaac_eval.store.preflight import Motor
from isaac_eval.tasks.rebuilt.mdp.manoeuvres import Manoeuvre
from isaac_eval.tasks.rebuilt.model.build import RobotModel
from isaac_eval.tasks.rebuilt.model.feet import feet_by_leg
from isaac_eval.tasks.rebuilt.model.motors import NO_LIMIT

_USUAL_EPISODES = 8
_USUAL_SECONDS = 240.0  # of all a manoeuvre's episodes: a longer one gets fewer, so that its log stays of use
_MOST_NUMBERS = 250_000_000  # that are recorded at once, which take 1 GB


class Bench:
    """One policy on its rebuilt task, under one scenario."""

    def __init__(self, resolved: RunSpec, checkpoint: Checkpoint, name: str, scenario: Scenario) -> None:
        """`name` is the scenario's. Raises UsageError if that cannot act."""
        self._resolved, self._checkpoint = resolved.on("cpu"), checkpoint
        self._name, self._scenario = name, scenario
        with isolated("cpu"), contextlib.closing(self._make_env(1)) as env:
            apply_scenario(env, name, scenario)
        built = env.task.built
        self.contract = built.contract
        self.manoeuvres: Sequence[Manoeuvre] = env.task.command_term.manoeuvres()
        self.limits = _limits(built, scenario.motor)
        self.feet = list(feet_by_leg(built.robot, built.stance))
        self.notes = _notes(built)
        longest = max(each.seconds for each in self.manoeuvres)
        if scenario.push and scenario.push_seconds >= longest:
            raise UsageError(
                f"The scenario {name} would show nothing: every manoeuvre has ended by its first push. "
                f"Set eval.scenarios.{name}.push_seconds below {longest:g}."
            )
        rows = sum(self.episodes(each) * each.seconds for each in self.manoeuvres) / self.contract.timestep
        if rows * (4 * len(self.limits) + len(env.task.command_term.names)) > _MOST_NUMBERS:
            raise UsageError(
                f"These manoeuvres would record {rows:,.0f} physics steps, which is over the limit of "
                f"{_MOST_NUMBERS:,} numbers. Lower eval.preflight_episodes, or lengthen eval.task.physics_step."
            )

    def _make_env(self, num_envs: int) -> RebuiltEnv:
        return cast(RebuiltEnv, self._resolved.make_env(self._scenario.task, num_envs=num_envs, probed=True))

    def episodes(self, manoeuvre: Manoeuvre) -> int:
        """How many it gets in one round. Each script is played equally often, and at least twice for an interval."""
        usual = min(_USUAL_EPISODES, _USUAL_SECONDS // manoeuvre.seconds)
        scripts = len(manoeuvre.scripts)
        return scripts * max(2, math.ceil((self._resolved.job.eval.preflight_episodes or usual) / scripts))

    def play(
        self, manoeuvres: Sequence[Manoeuvre], seed: int, progress: Callable[[float], None] = lambda share: None
    ) -> dict[str, list[Trajectory]]:
        """One round of these manoeuvres. The episodes of each take turns at its scripts."""
        parts = [
            Part(each, each.scripts[index % len(each.scripts)])
            for each in manoeuvres
            for index in range(self.episodes(each))
        ]
        config, job = self._resolved.config, self._resolved.job
        is_deterministic = job.eval.deterministic and not self._scenario.sampled
        with isolated("cpu"), contextlib.closing(Probe(self._make_env(len(parts)), parts)) as probe:
            policy = config.build_policy(probe.spec, job.sigma)
            policy.load(policy.stage(config.actor_weights(self._checkpoint)))
            loop = EnvironmentLoop(apply_scenario(probe, self._name, self._scenario), policy)
            loop.reset(seed, probe.playing)
            torch.manual_seed(seed)
            while probe.playing.any():
                loop.step(loop.act(policy, is_deterministic))
                progress(probe.progress)
        return {
            each.name: [probe.episode(env) for env, part in enumerate(parts) if part.manoeuvre is each]
            for each in manoeuvres
        }


def _notes(built: RobotModel) -> list[str]:
    """Sentences on what the model lacks that hardly moves a score, and does move these figures."""
    if built.armature[~built.motors.is_passive].all():
        return []
    return [
        "Some joints have no rotor inertia, so they speed up faster than a real motor can, and their peak speeds are "
        "too high. eval.task.armature= gives them some."
    ]


def _limits(built: RobotModel, strength: float) -> dict[str, Limits]:
    """Each motor's limits: the lower of the task's and the robot's file's, since training may allow too much."""
    motors, source, limits = built.motors, built.robot.source, {}
    for index, name in enumerate(built.joints.names):
        if motors.is_passive[index]:
            continue
        torque = min(motors.effort_limit[index], source.effort_limits.get(name) or NO_LIMIT)
        speed = min(motors.velocity_limit[index], source.velocity_limits.get(name) or NO_LIMIT)
        motor: Motor = {
            "target": built.joints.actions.get(name, "position"),
            "torque_limit": float(torque * strength) if torque < NO_LIMIT else None,
            "speed_limit": float(speed) if speed < NO_LIMIT else None,
        }
        joint = built.model.joint(name)
        ends = (joint.range[0], joint.range[1]) if joint.limited[0] else None
        limits[name] = Limits(motor, ends, float(motors.effort_limit[index] * strength))
    return limits

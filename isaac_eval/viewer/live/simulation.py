"""The envs on show and the policies that act in them. Only the viewer's main thread may touch it, `verify` apart."""

from __future__ import annotations

from collections import deque
from dataclasses import replace
from typing import Sequence

import numpy as np
import torch
from torch import Tensor

from isaac_eval.envs.protocol import Marked, Preallocated, Pushable, Seekable, Stateful, Steerable, Step, ability
from isaac_eval.formats.checkpoint import Checkpoint
from isaac_eval.policy.policy import StagedWeights
from isaac_eval.rollout.environment_loop import EnvironmentLoop
from isaac_eval.rollout.scenarios import EnvMaker, ScenarioEnvs
from isaac_eval.settings import NOMINAL, Job, Scenario
from isaac_eval.spaces import Continuous, Discrete
from isaac_eval.trainers.protocol import RunConfig
from isaac_eval.viewer.checkpoint_loader import GHOST, MAIN
from isaac_eval.viewer.frame import Frame, Markers
from isaac_eval.viewer.keys import Action, key_actions, rest_action
from isaac_eval.viewer.live.episode_counter import EpisodeCounter
from isaac_eval.viewer.live.frames import Frames
from isaac_eval.viewer.live.steering import MarkerReader, Steering
from isaac_eval.viewer.live.twin import Twin, differences

HISTORY_STEPS = 180


class Simulation:
    """Plays a policy, and perhaps a ghost's or a twin. `make_env` gives two envs or more.

    A race needs no second simulator, which Isaac Gym would refuse: the ghost plays the second half of the envs.
    """

    def __init__(self, make_env: EnvMaker, config: RunConfig, job: Job) -> None:
        self.sampled = not job.eval.deterministic
        self.latched: Action | None = None  # the chosen env's action, in place of the policy's
        self.chosen = 0
        self.last_heat: tuple[float, float] | None = None  # the chosen pair's returns
        self.twin: Twin | None = None
        self.steering: Steering | None = None  # for an env that follows commands
        self.start_second = 0.0  # of the clip, for an env that plays one
        self.terms: deque[dict[str, float]] = deque(maxlen=HISTORY_STEPS)  # of the chosen env, as is the next
        self.gaps: deque[dict[str, float]] = deque(maxlen=HISTORY_STEPS)
        self._config = config
        self._job = job
        self._seed = job.eval.seed
        self._envs = ScenarioEnvs(make_env, config, job.eval, job.sigma)
        self._weights: dict[str, StagedWeights] = {}
        self._held_markers: Markers | None = None
        self.use_scenario(NOMINAL, Scenario())

    @property
    def step_time(self) -> float:
        return self.env.spec.step_time

    @property
    def racing(self) -> bool:
        return GHOST in self._weights

    @property
    def shown(self) -> int:
        count = self.env.spec.num_envs
        return count // 2 if self.racing else min(count, self._job.viewer.num_envs)

    @property
    def can_act(self) -> bool:
        return MAIN in self._weights or self.latched is not None

    @property
    def active_twin(self) -> Twin | None:
        fits = self.twin and self.twin.env.spec.rows == self.env.spec.rows
        return self.twin if fits and not self.racing else None

    @property
    def is_steered(self) -> bool:
        return bool(self.steering and self.steering.command)

    def use_scenario(self, name: str, scenario: Scenario) -> None:
        """Play under this scenario from now on. If that raises UsageError, nothing has changed."""
        env, policy = self._envs.set_up(name, scenario)
        self._policies = {MAIN: policy, GHOST: self._config.build_policy(env.spec, self._job.sigma)}
        self.env, self.scenario, self._loop = env, scenario, EnvironmentLoop(env, *self._policies.values())
        for role, weights in self._weights.items():
            self._policies[role].load(weights)
        self.keys = key_actions(env.spec.keys, env.spec.action_space)
        self.pushable, self.stateful = ability(env, Pushable), ability(env, Stateful)
        self._preallocated = ability(env, Preallocated)
        self.frames = Frames(env)
        command, steerable = self.steering.command if self.steering else None, ability(env, Steerable)
        self.steering = Steering(steerable, env.spec) if steerable and env.spec.task.controls else None
        marked = ability(env, Marked)
        self._markers = MarkerReader(marked, env.spec) if marked and env.spec.task.markers else None
        self._command(command)
        self.start_at(self.start_second)

    @property
    def clip_span(self) -> tuple[float, float] | None:
        """The seconds at which the env's clip starts and ends. None unless it plays one."""
        spec = self.env.spec
        if not (ability(self.env, Seekable) and spec.episode_length):
            return None
        return spec.task.clip_start, spec.task.clip_start + spec.episode_length * spec.step_time

    def start_at(self, seconds: float) -> None:
        """Starts all robots over. Those that play a clip start at this second of it, now and later."""
        for env in (self.twin.env if self.twin else None, self.env):
            if seekable := ability(env, Seekable):
                self.start_second = seekable.start_at(seconds)
        self.last_heat = None
        self.reset()

    def verify(self, checkpoint: Checkpoint) -> StagedWeights:
        """The weights of a checkpoint that fits the network. Raises InvalidCheckpoint."""
        return self._policies[MAIN].stage(self._config.actor_weights(checkpoint))

    def load(self, role: str, weights: StagedWeights) -> None:
        """Let these weights act in this role. Weights for the ghost start a race."""
        if role in self._weights and self._weights[role].digest == weights.digest:
            return
        self._weights[role] = weights
        self._policies[role].load(weights)
        self._change_controller()

    def set_sampled(self, sampled: bool) -> None:
        if sampled != self.sampled:
            self.sampled = sampled
            self._change_controller()

    def toggle_driving(self) -> None:
        """Take over, or hand back. A robot that follows commands is steered, and any other has its actions set."""
        if self.steering:
            self.steer(None if self.is_steered else self.steering.setting)
        else:
            self.latched = rest_action(self.env.spec.action_space) if self.latched is None else None
            self._change_controller()

    def steer(self, command: Sequence[float] | None) -> None:
        """Give this command to every robot, a ghost and a second env too. None hands back to the task."""
        was_steered = self.is_steered
        self._command(command)
        if self.is_steered != was_steered:
            self._change_controller()

    def _command(self, command: Sequence[float] | None) -> None:
        if self.steering:
            self.steering.command = None if command is None else self.steering.within_ranges(command)
            for env in (self.env, self.twin.env if self.twin else None):
                if steerable := ability(env, Steerable):
                    steerable.steer(self.steering.command)

    def _change_controller(self) -> None:
        """No return may be credited to one who did not earn it. A race starts over, and other robots go on."""
        self.last_heat = None
        if self.racing:
            self.reset()
        else:
            self.episodes.change_controller()

    def end_race(self) -> None:
        if self._weights.pop(GHOST, None):
            self.reset()

    def choose(self, env: int) -> None:
        before, self.chosen = self.chosen, min(max(env, 0), self.shown - 1)
        self._forget()
        if self.chosen != before and (self.racing or self.latched is not None):
            self._change_controller()

    def reset(self) -> None:
        self._loop.reset(self._seed)
        if self.racing and self.stateful:
            state = self.stateful.get_state()
            for part in state.values():
                part[self.shown : 2 * self.shown] = part[: self.shown]
            self._loop.observe(self.stateful.set_state(state))
        if self.active_twin:
            self.active_twin.env.reset(self._seed)
            self.active_twin.take_state(self.env)
        self._seed += 1
        self.episodes = EpisodeCounter(self.env.spec)
        self.frames.start_heat()
        self._held_markers = None
        self.chosen = min(self.chosen, self.shown - 1)
        self._forget()

    def _forget(self) -> None:
        self.terms.clear()
        self.gaps.clear()
        if self.steering:
            self.steering.forget()
        if self._markers:
            self._markers.forget()

    def resynchronise(self) -> bool:
        """Give the second env the first one's state. False if both had to start over instead."""
        if self.active_twin and self.active_twin.take_state(self.env):
            return True
        self.reset()
        return False

    def push(self, velocity: tuple[float, float, float]) -> None:
        """Push the chosen robot, and with it its ghost or its twin."""
        velocities = torch.zeros(self.env.spec.num_envs, 3)
        velocities[[self.chosen, self.chosen + self.shown] if self.racing else [self.chosen]] = torch.tensor(velocity)
        for env in (self.env, self.active_twin.env) if self.active_twin else (self.env,):
            if pushable := ability(env, Pushable):
                pushable.push(velocities.to(env.spec.device))

    @torch.no_grad()
    def step(self) -> None:
        actions, twin = self._decide(), self.active_twin
        step = self._loop.step(actions)
        if self._preallocated and self._preallocated.recover_from_overflow(slice(None)):
            self.reset()  # no return is shown of an episode that lost contacts
            return
        self.episodes.add(step)
        self.terms.append(self._terms_of(step))
        if self.steering:
            self.steering.measure(self.chosen)
        if self._markers:
            self._markers.measure(self.chosen)
        if twin:
            second = twin.step(actions)
            if self.episodes.began[self.chosen]:
                twin.take_state(self.env)
            else:
                self.gaps.append(differences(step, second, self.chosen * self.env.spec.num_agents))
        if self.racing:
            pair = self.episodes.first_returns[[self.chosen, self.chosen + self.shown]]
            if not np.isnan(pair).any():
                self.last_heat = (float(pair[0]), float(pair[1]))
                self.reset()

    def _decide(self) -> Tensor:
        spec = self.env.spec
        actions = self._act(MAIN)
        if self.racing:
            half = self.shown * spec.num_agents
            actions = torch.cat((actions[:half], self._act(GHOST)[half:]))
        if self.latched is not None:
            actions = actions.clone()
            actions[self.chosen * spec.num_agents] = self._tensor(self.latched)
        return actions

    def _act(self, role: str) -> Tensor:
        if role not in self._weights:
            rest = self._tensor(rest_action(self.env.spec.action_space))
            return rest.expand(self.env.spec.rows, *rest.shape).clone()
        return self._loop.act(self._policies[role], deterministic=not (self.sampled or self.scenario.sampled))

    def _tensor(self, action: Action) -> Tensor:
        space = self.env.spec.action_space
        values = torch.tensor(action, dtype=torch.float32, device=self.env.spec.device)
        if isinstance(space, Continuous):
            return values
        return values.long()[0] if isinstance(space, Discrete) else values.long()

    def _terms_of(self, step: Step) -> dict[str, float]:
        terms = step.terms or {"reward": step.reward}
        row = self.chosen * self.env.spec.num_agents
        return dict(zip(terms, torch.stack(tuple(terms.values()))[:, row].tolist()))

    def frame(self, beside: bool) -> Frame:
        """What is to be drawn now: with a ghost or a second env, only the chosen pair, which `beside` sets apart."""
        if self.active_twin:
            frame = self.frames.with_twin(self.active_twin, self.chosen, beside)
        elif self.racing:
            frame = self.frames.of_race(self.chosen, self.chosen + self.shown, self.episodes.past_first)
        else:
            frame = self.frames.of_all(self.shown, self.chosen)
        return replace(frame, markers=self._chosen_markers())

    @property
    def _is_out(self) -> bool:
        """Whether the chosen robot waits for the end of a heat, while its env has gone on to another episode."""
        return self.racing and bool(self.episodes.past_first[self.chosen])

    def command_and_actual(self) -> np.ndarray | None:
        """(2, controls) for the chosen robot. None for a task with no controls, and while the robot is out."""
        return self.steering.command_and_actual(self.chosen) if self.steering and not self._is_out else None

    def _chosen_markers(self) -> Markers | None:
        if not self._markers:
            return None
        if not self._is_out:
            self._held_markers = self._markers.read(self.chosen)
        return self._held_markers or self._markers.read(self.chosen)

    def close(self) -> None:
        self._envs.close()
        if self.twin:
            self.twin.env.close()

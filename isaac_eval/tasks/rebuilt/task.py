"""The task that a contract describes, of any family."""

from __future__ import annotations

import dataclasses
from typing import Mapping

import mujoco
import torch
from torch import Tensor

from isaac_eval.errors import UsageError, suggest
from isaac_eval.task_spec import Metric
from isaac_eval.tasks.rebuilt.mdp.actions import ActionManager
from isaac_eval.tasks.rebuilt.mdp.actuators import Actuators
from isaac_eval.tasks.rebuilt.mdp.commands import CommandTerm
from isaac_eval.tasks.rebuilt.mdp.observations import ObservationManager
from isaac_eval.tasks.rebuilt.mdp.rewards import REWARDS, Transition
from isaac_eval.tasks.rebuilt.mdp.robot_state import RobotState
from isaac_eval.tasks.rebuilt.mdp.robot_task import RobotTask
from isaac_eval.tasks.rebuilt.mdp.starts import Starts
from isaac_eval.tasks.rebuilt.mdp.terminations import TerminationManager
from isaac_eval.tasks.rebuilt.registry import sourced_terms
from isaac_eval.tasks.rebuilt.source.terms import SourceTerms

_SATURATION = Metric("torque_saturation", "torque saturation", "", "lower", 0.0, 1.0)


class ContractTask(RobotTask):
    """Joins a contract's actions, motors, command, observations, terminations and rewards into one step."""

    def setup(self) -> None:
        super().setup()
        contract = self.built.contract
        # Episodes draw their random numbers in the order in which these are made, so another order moves every score.
        self.action_manager = ActionManager(self)
        self.actuators = Actuators(self, self.action_manager.targets())
        self.command_term: CommandTerm = contract.command_term(self)
        self.command = self.episode_state(len(self.command_term.names))
        self._starts = Starts(self)
        self.source_terms = SourceTerms(self, self.settings["source"]) if sourced_terms(contract) else None
        robot, sourced = RobotState(self), self.source_terms.functions if self.source_terms else lambda kind: {}
        self.observation_manager = ObservationManager(self, robot, self.command_term.names, sourced("observation"))
        self.termination_manager = TerminationManager(
            self, robot, self.command_term.terminations, sourced("termination")
        )
        self.observation_names = self.observation_manager.names
        spec = self.command_term.spec
        self.task_spec = dataclasses.replace(spec, metrics=(*spec.metrics, _SATURATION))
        known = [*self.command_term.rewards, *REWARDS]
        if unknown := [name for name in contract.rewards if name not in known]:
            raise UsageError(f"There is no reward term {unknown[0]}. {suggest(unknown[0], known)}")
        self._previous_action = self.previous_actions if "action_rate" in contract.rewards else self.actions
        self._saturated, self._motor_count = self.episode_state(), float((~self.built.motors.is_passive).sum())
        self.use_model(self.model, slice(None))

    def use_model(self, model: mujoco.MjModel, envs: slice) -> None:
        super().use_model(model, envs)
        self.actuators.use_model(model, envs)

    def start(self) -> tuple[Tensor, Tensor]:
        return self.command_term.start_state(*self._starts.state())

    def on_episode_start(self, envs: Tensor) -> None:
        robot = RobotState(self)
        self.command_term.start(envs)
        torch.where(envs.unsqueeze(1), self.command_term.now(robot), self.command, out=self.command)
        if self.source_terms:
            self.source_terms.start(envs)
        self.observation_manager.start(envs, robot)

    def control(self) -> Tensor:
        return self.action_manager.targets()

    def on_step(self) -> None:
        super().on_step()
        robot = RobotState(self)
        self.command_term.measure(robot)
        self._saturated += self.actuators.saturated()
        self._transition = Transition(robot, self._previous_action, self.is_wheel)
        if self.source_terms:
            self.source_terms.after_physics()
        self.termination_manager.update(robot)
        self.command.copy_(self.command_term.now(robot))
        if self.source_terms:
            self.source_terms.observe()
        self.observation_manager.advance(robot)

    def observe(self) -> Tensor:
        return self.observation_manager.observation()

    def reward(self, observation: Tensor) -> Mapping[str, Tensor]:
        contract, own = self.built.contract, self.command_term.rewards
        terms = {
            name: (own[name]() if name in own else REWARDS[name](self._transition)) * (weight * self.step_time)
            for name, weight in contract.rewards.items()
        }
        if contract.reward_floor is not None:
            terms["floor"] = (contract.reward_floor - torch.stack(list(terms.values())).sum(0)).clamp(min=0.0)
        return terms

    def terminated(self, observation: Tensor) -> Tensor:
        return self.termination_manager.holding.any(dim=1)

    def episode_metrics(self, terminated: Tensor) -> Mapping[str, Tensor]:
        saturation = self._saturated / self.episode_steps.float() / self._motor_count
        return {**self.command_term.metrics(terminated), _SATURATION.name: saturation}

"""`env.action_manager` and `env.command_manager`, with the base classes of a project's own terms and commands."""

from __future__ import annotations

from typing import Any, Callable

import torch
from torch import Tensor

from isaac_eval.errors import UsageError, suggest
from isaac_eval.tasks.rebuilt.source.configs import Config, as_config
from isaac_eval.tasks.rebuilt.source.world import StandIn, World
from isaac_eval.tasks.robots.robot import matching
from isaac_eval.trees import Tree


def saved_terms(world: World, manager: str) -> dict[str, Tree]:
    """The terms of one of the run's managers, without those that it switched off."""
    terms: Any = world.config.get(manager) or {}
    return {name: term for name, term in terms.items() if isinstance(term, dict)}


class ManagerTermBase:
    """The base of a term that is a class. Isaac Lab gives it a config and the env, and mjlab only the env."""

    def __init__(self, cfg: Any = None, env: Any = None) -> None:
        if env is None:
            self._env = cfg
        else:
            self.cfg, self._env = cfg, env

    @property
    def num_envs(self) -> int:
        return self._env.num_envs

    @property
    def device(self) -> str:
        return self._env.device

    def reset(self, env_ids: Any = None) -> Any:
        """Called as these envs start an episode."""


class CommandTerm(ManagerTermBase):
    """The base of a further command of the project's own, such as a gait. It draws again whenever its time is up."""

    _resample_command: Callable[[Tensor], None]
    _update_command: Callable[[], None]
    _update_metrics: Callable[[], None]

    def __init__(self, cfg: Any, env: Any) -> None:
        super().__init__(cfg, env)
        self.metrics: dict[str, Tensor] = {}
        self.time_left = torch.zeros(self.num_envs, device=self.device)
        self.command_counter = torch.zeros_like(self.time_left, dtype=torch.long)

    def set_debug_vis(self, debug_vis: bool) -> bool:
        """Draws nothing."""
        return False

    def reset(self, env_ids: Any = None) -> dict[str, float]:
        for values in (self.command_counter, *self.metrics.values()):
            values[env_ids] = 0
        self._resample(env_ids)
        return {}

    def compute(self, dt: float) -> None:
        self._update_metrics()
        self.time_left -= dt
        self._resample(torch.where(self.time_left <= 0)[0])
        self._update_command()

    def _resample(self, env_ids: Tensor) -> None:
        if len(env_ids):
            shortest, longest = self.cfg.resampling_time_range
            self.time_left[env_ids] = shortest + (longest - shortest) * torch.rand(len(env_ids), device=self.device)
            self._resample_command(env_ids)
            self.command_counter[env_ids] += 1


class UniformVelocityCommand(StandIn):
    """The task's own command. A project's subclass of it is never made, since this one plays in its place."""

    def __init__(self, world: World, name: str) -> None:
        cfg = as_config(saved_terms(world, "commands")[name])
        super().__init__(world, f'env.command_manager.get_term("{name}")', cfg=cfg)

    def _answer(self, name: str) -> Any:
        command, is_velocity = self._world.task.command, "ranges" in self.cfg
        if name == "command" or (name == "vel_command_b" and is_velocity):
            return command
        return ~command.any(1) if name == "is_standing_env" and is_velocity else NotImplemented


class CommandManager(StandIn):
    """Has the task's command, and makes each further one from the source as it is first asked for."""

    def __init__(self, world: World, env: object, find: Callable[[str], Any]) -> None:
        saved, name = saved_terms(world, "commands"), world.saved.command
        terms = {"_own": UniformVelocityCommand(world, name), "further": {}, "active_terms": list(saved)}
        super().__init__(world, "env.command_manager", _env=env, _find=find, cfg=as_config(saved), **terms)

    def get_command(self, name: str) -> Tensor:
        term = self.get_term(name)
        return self._world.handed(self._world.task.command) if term is self._own else term.command

    def get_term_cfg(self, name: str) -> Config:
        return self.cfg[name]

    def get_term(self, name: str) -> Any:
        if name == self._world.saved.command:
            return self._own
        if name not in self.further:
            self.further[name] = term = self._make(name)
            term.reset(torch.arange(term.num_envs, device=term.device))
        return self.further[name]

    def _make(self, name: str) -> CommandTerm:
        if name not in self.cfg:
            raise UsageError(f"it reads the command {name}, which the run lacks. {suggest(name, self.cfg)}")
        if not (kind := self.cfg[name].get("class_type")):
            raise UsageError(f"it reads the command {name}, whose class the run has not saved")
        try:
            made = self._find(kind)
        except UsageError as error:
            raise UsageError(f"it reads the command {name}, which is a {kind}, and {error}") from None
        if not (isinstance(made, type) and issubclass(made, CommandTerm)):
            raise UsageError(f"it reads the command {name}, and {kind} is no plain CommandTerm")
        self._world.note(
            f"The command {name} is drawn by {kind}, from the source. No figure tells how well it is followed."
        )
        return made(self.cfg[name], self._env)


class ActionTerm(StandIn):
    """One of the run's actions: some columns of the policy's output."""

    def __init__(self, world: World, name: str, saved: Tree, first: int) -> None:
        joints = world.task.built.joints
        patterns = saved.get("joint_names") or saved.get("actuator_names") or ".*"
        driven = [joints.names[index] for index in joints.driven]
        patterns = [patterns] if isinstance(patterns, str) else patterns
        count = len({each for pattern in patterns for each in matching(pattern, driven)})
        columns = slice(first, first + count)
        indices, names = joints.driven[columns], driven[columns]
        own = {"_joint_ids": indices, "_joint_names": names, "target_names": names, "action_dim": count}
        title = f'env.action_manager.get_term("{name}")'
        super().__init__(world, title, cfg=as_config(saved), _columns=columns, **own)

    def _answer(self, name: str) -> Any:
        task, name = self._world.task, name.lstrip("_")
        if name in ("raw_actions", "raw_action"):
            return task.actions[:, self._columns]
        if name in ("processed_actions", "processed_action"):
            return task.control()[:, self._joint_ids]
        return task.indices(self._joint_ids) if name == "target_ids" else NotImplemented


class ActionManager(StandIn):
    """The policy's last outputs. `earlier` holds those of one and of two steps before."""

    def __init__(self, world: World, earlier: Tensor) -> None:
        terms: dict[str, ActionTerm] = {}
        for name, saved in saved_terms(world, "actions").items():
            terms[name] = ActionTerm(world, name, saved, sum(term.action_dim for term in terms.values()))
        sizes = [term.action_dim for term in terms.values()]
        own = {"active_terms": list(terms), "action_term_dim": sizes, "total_action_dim": sum(sizes)}
        super().__init__(world, "env.action_manager", _terms=terms, _earlier=earlier, **own)

    def _answer(self, name: str) -> Any:
        previous, before_that = self._earlier.unbind(1)
        actions = {"action": self._world.task.actions, "prev_action": previous, "prev_prev_action": before_that}
        return actions.get(name.lstrip("_"), NotImplemented)

    def get_term(self, name: str) -> ActionTerm:
        return self._terms[name]


class SavedManager(StandIn):
    """A manager of which only the saved settings are known, such as that of the rewards."""

    def __init__(self, world: World, title: str, manager: str) -> None:
        saved = saved_terms(world, manager)
        super().__init__(world, title, cfg=as_config(saved), active_terms=list(saved))

    def get_term_cfg(self, term_name: str) -> Config:
        return self.cfg[term_name]


class TerminationManager(SavedManager):
    """Also tells a term which envs have just been reset, so that it can clear what it keeps of them."""

    def __init__(self, world: World) -> None:
        super().__init__(world, "env.termination_manager", "terminations")

    def _answer(self, name: str) -> Any:
        return self._world.task.episode_steps == int(self._world.is_judging) if name == "dones" else NotImplemented

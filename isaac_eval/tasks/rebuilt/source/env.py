"""The object that a project's terms get as `env`, and its `scene`."""

from __future__ import annotations

import math
from typing import Any, Callable, Iterator, Mapping

from torch import Tensor

from isaac_eval.errors import UsageError
from isaac_eval.tasks.rebuilt.model.run_sensors import is_contact_sensor, saved_sensors
from isaac_eval.tasks.rebuilt.source.articulation import Articulation
from isaac_eval.tasks.rebuilt.source.configs import as_config
from isaac_eval.tasks.rebuilt.source.contacts import ContactLog, ContactSensor
from isaac_eval.tasks.rebuilt.source.managers import ActionManager, CommandManager, SavedManager, TerminationManager
from isaac_eval.tasks.rebuilt.source.sensors import BuiltinSensor, Imu, RayCaster
from isaac_eval.tasks.rebuilt.source.world import StandIn, World
from isaac_eval.trees import Tree, lookup

# What the real envs have and this one lacks. Any other name exists only if the project's own code sets it.
REAL_ATTRIBUTES = frozenset(
    {
        *("observation_manager", "event_manager", "curriculum_manager", "recorder_manager", "metrics_manager"),
        *("obs_buf", "reward_buf", "reset_terminated", "reset_time_outs", "_sim_step_counter"),
        *("action_space", "observation_space", "single_action_space", "single_observation_space", "render_mode"),
    }
)


class Sensors(Mapping[str, StandIn]):
    """The scene's sensors. Each is made as it is first asked for, so one that no term reads refuses nothing."""

    def __init__(self, world: World, logs: Mapping[str, ContactLog]) -> None:
        self._world, self._logs = world, logs
        self._made: dict[str, StandIn] = {}
        declared = world.task.built.robot.source.declared_sensors if world.is_mjlab else {}
        self._saved = {**{f"robot/{name}": each for name, each in declared.items()}, **saved_sensors(world.saved)}

    def __iter__(self) -> Iterator[str]:
        return iter(self._saved)

    def __len__(self) -> int:
        return len(self._saved)

    def __contains__(self, name: object) -> bool:
        return name in self._saved

    def __getitem__(self, name: str) -> StandIn:
        if name not in self._made:
            self._made[name] = self._make(name, self._saved[name])
        return self._made[name]

    def _make(self, name: str, saved: Tree) -> StandIn:
        world, title = self._world, f'env.scene["{name}"]'
        kind = str(saved.get("class_type") or "")
        is_stock = kind.startswith(("isaaclab", "omni.isaac."))
        if name in self._logs:
            return ContactSensor(world, title, saved, self._logs[name])
        if is_contact_sensor(saved):
            world.lacks_contacts = True
            raise UsageError(f"it reads {title} only in some steps, and its params do not name that sensor")
        if "sensor_type" in saved:
            return BuiltinSensor(world, title, saved)
        if is_stock and kind.endswith((":Imu", ":Pva")):
            return Imu(world, title, saved)
        if (is_stock and kind.endswith(":RayCaster")) or (not kind and {"pattern", "pattern_cfg"} & saved.keys()):
            if (saved.get("update_period") or 0) > world.task.step_time * (1 + 1e-6):
                world.note(f"Training updated {title} every {saved['update_period']:g} s. Here it is always fresh.")
            return RayCaster(world, title, saved)
        raise UsageError(f"it reads {title}, a {kind or 'sensor of a kind'} for which nothing stands in here")


class Scene(StandIn):
    """The robot and its sensors, by their names."""

    def __init__(self, world: World, logs: Mapping[str, ContactLog]) -> None:
        task, robots = world.task, {"robot": Articulation(world)}
        parts = {"articulations": robots, "entities": robots, "sensors": Sensors(world, logs)}
        sizes = {"num_envs": len(task.qpos), "device": str(task.qpos.device)}
        super().__init__(world, "env.scene", cfg=as_config(world.config["scene"]), **parts, **sizes)

    def _answer(self, name: str) -> Any:
        return self._world.origins if name == "env_origins" else NotImplemented

    def keys(self) -> list[str]:
        return ["robot", *self.sensors]

    def __getitem__(self, name: str) -> StandIn:
        if name == "robot":
            return self.entities[name]
        if name in self.sensors:
            return self.sensors[name]
        entities = self.cfg.get("entities") or self.cfg
        if entities.get(name) is None and name != "terrain" and not name.startswith("robot/"):
            raise KeyError(name)  # as in training
        robot = self._world.task.built.robot.path.name
        raise UsageError(f'it reads env.scene["{name}"], which neither the task here nor {robot} has')


class Env(StandIn):
    """Answers as Isaac Lab's ManagerBasedRLEnv and mjlab's ManagerBasedRlEnv do.

    `earlier` holds the actions before the last, and `find` gives a class of the source by its saved name.
    """

    def __init__(
        self, world: World, logs: Mapping[str, ContactLog], earlier: Tensor, find: Callable[[str], Any]
    ) -> None:
        task, contract, cfg = world.task, world.task.built.contract, as_config(world.config)
        device = str(task.qpos.device)
        cfg.sim.device, cfg.scene.num_envs = device, len(task.qpos)
        physics_step = lookup(world.config, "sim.dt") or lookup(world.config, "sim.mujoco.timestep")
        super().__init__(
            world,
            "env",
            cfg=cfg,
            num_envs=len(task.qpos),
            device=device,
            unwrapped=self,
            extras={"log": {}},
            step_dt=contract.control_period,
            physics_dt=physics_step,
            # Training's length, since a policy may observe the time as a share of it.
            max_episode_length_s=cfg.episode_length_s,
            max_episode_length=math.ceil(cfg.episode_length_s / contract.control_period),
            sim=StandIn(world, "env.sim", device=device, cfg=cfg.sim, get_physics_dt=lambda: physics_step),
            scene=Scene(world, logs),
            action_manager=ActionManager(world, earlier),
            command_manager=CommandManager(world, self, find),
            reward_manager=SavedManager(world, "env.reward_manager", "rewards"),
            termination_manager=TerminationManager(world),
        )

    def _answer(self, name: str) -> Any:
        world = self._world
        if name == "common_step_counter":
            world.note(
                "A term from the source reads env.common_step_counter, which here starts at 0 with each rollout."
            )
            return world.steps
        if name == "reset_buf":
            return self.termination_manager.dones
        return world.task.episode_steps.long() if name == "episode_length_buf" else NotImplemented

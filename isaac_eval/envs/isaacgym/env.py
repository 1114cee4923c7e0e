"""Any task of IsaacGymEnvs, or of a fork that adds to its task map."""

from __future__ import annotations

import copy
import logging
import math
import os
import sys
from typing import TYPE_CHECKING, Any

import torch
from torch import Tensor

from isaac_eval.envs.common.conversion import CURRICULUM_IS_OFF, add_assumption, seed_globals
from isaac_eval.envs.common.named_code import refuse_named_code
from isaac_eval.envs.common.vectorised import VectorisedEnv
from isaac_eval.envs.gym.rl_games import isaacgym_vec_env
from isaac_eval.envs.isaacgym.imports import config_folder, import_isaacgym
from isaac_eval.envs.isaacgym.scene import AssetLog, logging_assets
from isaac_eval.envs.isaacgym.task_config import composing_from, refuse_code
from isaac_eval.envs.protocol import Env, Visible
from isaac_eval.envs.request import EnvRequest
from isaac_eval.errors import UsageError, suggest
from isaac_eval.scene.shapes import Scene
from isaac_eval.spaces import Observation
from isaac_eval.trees import Tree, flatten, lookup

if TYPE_CHECKING:
    from isaacgym.gymapi import Gym, Sim

log = logging.getLogger(__name__)

_STATE_WIDTH = 13
_POSE_COLUMNS = [0, 1, 2, 6, 3, 4, 5]  # its quaternions are xyzw
# The steps after which AllegroKuka tightens its goals, and DeXtreme changes how it smooths actions.
_LEVEL_INTERVALS = ("tolerance_curriculum_interval", "act_moving_average_scheduled_freq")

_simulator_exists = False
_scoring: tuple[EnvRequest, Env] | None = None


class _FramesSinceReset:
    """Takes the place of gymapi's Gym. A task's schedules go by its count of frames, which nothing can set back."""

    def __init__(self, gym: Gym, sim: Sim, first: int) -> None:
        self.gym = gym
        self._sim = sim
        self._first = first
        self.rewind()

    def __getattr__(self, name: str) -> object:
        return getattr(self.gym, name)

    def rewind(self) -> None:
        self._offset = self._first - self.gym.get_frame_count(self._sim)

    def get_frame_count(self, sim: Sim) -> int:
        return self.gym.get_frame_count(sim) + self._offset


class IsaacGymEnv(VectorisedEnv):
    """A task of IsaacGymEnvs. Isaac Gym cannot be closed, so it lasts as long as the process."""

    def __init__(self, vec_env: Any, assets: AssetLog, device: str) -> None:
        from isaacgym import gymtorch

        task = vec_env.env
        has_curriculum = getattr(task, "curriculum", None) is True
        if has_curriculum:  # or an episode's end would move its env to other terrain
            task.curriculum = False
        vars(task).update({name: math.inf for name in _LEVEL_INTERVALS if hasattr(task, name)})
        # Randomisation that a schedule phases in has its full range, as for most of training.
        randomisation = flatten(lookup(task.cfg, "task.randomization_params") or {})
        phased_in = max((steps for key, steps in randomisation.items() if key.endswith("schedule_steps")), default=0)
        task.gym = _FramesSinceReset(assets.gym, task.sim, int(phased_in))
        super().__init__(vec_env, vec_env.get_env_info(), device, is_private=True)
        if has_curriculum:
            add_assumption(self, CURRICULUM_IS_OFF)
        self._task, self._assets = task, assets
        self._states = gymtorch.wrap_tensor(self._task.gym.acquire_rigid_body_state_tensor(self._task.sim))
        self._columns = torch.tensor(_POSE_COLUMNS, device=self._states.device)
        alike = len(self._states) == self.spec.num_envs * assets.body_count()
        if not alike or lookup(self._task.cfg, "sim.up_axis") != "z":
            log.warning("This task is scored but not drawn: its envs differ in their bodies, or z is not up.")
            self.lacks += (Visible,)

    def reset(self, seed: int) -> Observation:
        self._task.gym.rewind()
        return super().reset(seed)

    def scene(self) -> Scene:
        return self._assets.scene

    def poses(self) -> Tensor:
        self._task.gym.refresh_rigid_body_state_tensor(self._task.sim)
        states = self._states.view(self.spec.num_envs, -1, _STATE_WIDTH)
        return states.index_select(2, self._columns).to(self.spec.device)


def make_env(request: EnvRequest) -> Env:
    """Builds the task for scoring, or returns the one that this process has built for the same request."""
    global _scoring
    if _scoring and _scoring[0] == request:
        return _scoring[1]
    if request.origin not in ("isaacgym", "isaac_eval"):
        raise UsageError("This run holds no IsaacGymEnvs task. Name the one that it was trained on: task=NAME.")
    refuse_code(request.task)
    refuse_named_code(request.task, request.imports)
    settings = copy.deepcopy(request.task)
    if not isinstance(settings.get("env"), dict) or "physics_engine" not in settings or "sim" not in settings:
        raise UsageError(f"The run's {request.task_name} has no settings for Isaac Gym. Leave simulator= out.")
    on_gpu = request.device != "cpu"
    settings["sim"]["use_gpu_pipeline"] = on_gpu and settings["physics_engine"] == "physx"
    if "physx" in settings["sim"]:
        settings["sim"]["physx"]["use_gpu"] = on_gpu
    import_isaacgym()
    with logging_assets() as assets:
        vec_env = _build(request, settings, request.device)
    _scoring = (request, IsaacGymEnv(vec_env, assets, request.device))
    return _scoring[1]


def make_training_env(request: EnvRequest, rl_device: str) -> object:
    """Builds the task as the vec env that IsaacGymEnvs trains rl_games in."""
    import_isaacgym()
    return _build(request, copy.deepcopy(request.task), rl_device)


def _build(request: EnvRequest, settings: Tree, rl_device: str) -> Any:
    global _simulator_exists
    from isaacgymenvs.tasks import isaacgym_task_map
    from isaacgymenvs.utils import rlgames_utils

    name = request.task_name
    if name not in isaacgym_task_map:
        raise UsageError(
            f"IsaacGymEnvs has no task {name}. {suggest(name, isaacgym_task_map)} For a task of your own, name the "
            "module that adds it to isaacgym_task_map: imports=[your_module]."
        )
    if _simulator_exists or getattr(sys.modules.get("isaacgymenvs.tasks.base.vec_task"), "EXISTING_SIM", None):
        raise UsageError(
            "Isaac Gym allows one simulator in a process, and this one has it. For other task settings, start "
            "another player.py, with eval.task.* and an eval.out of its own."
        )
    if request.native_viewer and not os.environ.get("DISPLAY"):
        raise UsageError("viewer.native=True needs a display, and DISPLAY is not set. The browser viewer needs none.")
    settings["env"]["numEnvs"] = request.num_envs
    settings["rl_device"] = rl_device  # DeXtreme ignores the argument, and takes cuda:0 without this
    seed_globals(request.seed)
    # Not `isaacgymenvs.make`, which would hand the settings to OmegaConf and its resolvers.
    create = rlgames_utils.get_rlgames_env_creator(
        seed=request.seed,
        task_config=settings,
        task_name=name,
        sim_device="cpu:0" if request.device == "cpu" else request.device,  # AllegroKuka needs the index
        rl_device=rl_device,
        graphics_device_id=torch.device(request.device).index or 0,
        headless=not request.native_viewer,
        force_render=request.native_viewer,
    )
    _simulator_exists = True
    with composing_from(config_folder()):
        return isaacgym_vec_env(create, getattr(isaacgym_task_map[name], "dict_obs_cls", False), request)

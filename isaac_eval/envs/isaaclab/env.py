"""A run of one of Isaac Lab's training scripts, in the env that its params/env.yaml describes."""

from __future__ import annotations

import contextlib
import importlib.util
import io
import logging
import math
from typing import Any

import torch
from torch import Tensor

from isaac_eval.envs.common.conversion import CURRICULUM_IS_OFF, add_assumption
from isaac_eval.envs.common.vectorised import VectorisedEnv
from isaac_eval.envs.isaaclab import app
from isaac_eval.envs.isaaclab.saved_settings import apply_saved, listed
from isaac_eval.envs.isaaclab.wrapper import ActorView
from isaac_eval.envs.protocol import Env, Step, Visible
from isaac_eval.envs.request import EnvRequest
from isaac_eval.errors import UsageError, suggest
from isaac_eval.scene.shapes import Scene
from isaac_eval.trees import Tree

log = logging.getLogger(__name__)


class IsaacLabEnv(VectorisedEnv):
    """An env of Isaac Lab behind its trainer's wrapper. `core` is the env itself."""

    def __init__(self, wrapper: Any, core: Any, device: str) -> None:
        super().__init__(wrapper, wrapper.get_env_info(), device)
        self._core = core
        self._assets = {**core.scene.articulations, **core.scene.rigid_objects}
        self._scene: Scene | None = None
        order = [0, 1, 2, 3] if app.is_version_2() else [3, 0, 1, 2]  # from 3.0 on, quaternions are xyzw
        self._wxyz = torch.tensor(order, device=core.device)
        if not self._assets:
            self.lacks += (Visible,)

    def step(self, actions: Tensor) -> Step:
        step = super().step(actions)
        if not hasattr(self._core, "reset_terminated"):  # several agents, joined into one
            return step
        # The wrapper merges the two endings, and with a finite horizon does not report time-outs.
        terminated = self._core.reset_terminated.to(self.spec.device, torch.bool)
        return step._replace(terminated=terminated, truncated=step.first & ~terminated)

    def scene(self) -> Scene:
        from isaac_eval.envs.isaaclab.usd_scene import read_scene

        if self._scene is None:
            first_env = self._core.scene.env_prim_paths[0]
            bodies = {name: (asset.cfg.prim_path, asset.body_names) for name, asset in self._assets.items()}
            self._scene = read_scene(self._core.scene.stage, first_env, bodies)
        return self._scene

    def poses(self) -> Tensor:
        def joined(field: str) -> Tensor:
            values = (getattr(asset.data, field) for asset in self._assets.values())
            return torch.cat([getattr(own, "torch", own) for own in values], dim=1)

        positions = joined("body_pos_w") - self._core.scene.env_origins[:, None]
        return torch.cat([positions, joined("body_quat_w").index_select(2, self._wxyz)], dim=2).to(self.spec.device)


def make_env(request: EnvRequest) -> Env:
    """Starts Isaac Lab, and builds the registered task with the run's saved values."""
    if request.origin != "isaaclab":
        raise UsageError(
            "simulator=isaaclab needs a run of one of Isaac Lab's own training scripts, with its params/env.yaml. "
            "Train there, and follow with isaac-eval play logs/TRAINER/NAME/DATE evaluation=True."
        )
    if not request.task_name:
        raise UsageError("Before 3.0, Isaac Lab does not save a run's task. Name it, as in task=Isaac-Cartpole-v0.")
    log.info("Starting Isaac Lab. The first start compiles its kernels, which can take minutes.")
    name, printed = request.task_name.rpartition(":")[2], io.StringIO()  # before the colon is a module, never imported
    try:
        with contextlib.redirect_stdout(printed):
            app.start_version_2(lambda: request.device, request.native_viewer)
            settings = _settings(name, request)
            app.start(settings, request.device, request.native_viewer)
            env = _build(name, request, settings)
    finally:
        log.debug("Isaac Lab printed:\n%s", printed.getvalue())
    if request.task.get("curriculum"):
        add_assumption(env, CURRICULUM_IS_OFF)
    return env


def _settings(name: str, request: EnvRequest) -> Any:
    import gymnasium
    import isaaclab_tasks  # noqa: F401  # registers them

    known = [key for key, spec in gymnasium.registry.items() if "env_cfg_entry_point" in spec.kwargs]
    if name not in known and importlib.util.find_spec("isaaclab_tasks_experimental"):
        with contextlib.suppress(ImportError):
            importlib.import_module("isaaclab_tasks_experimental")
    if name not in gymnasium.registry or "env_cfg_entry_point" not in gymnasium.registry[name].kwargs:
        hint = suggest(name, known)
        raise UsageError(
            f"Isaac Lab has no task {name}. {hint + ' ' if hint.startswith('Did') else ''}"
            "For a task of your own, name the package that registers it: imports=[your_package]."
        )
    settings, faults = _closest(name, request.task)
    if faults:
        raise UsageError(
            f"The run's env.yaml does not fit {name} as it is installed: {listed(faults)}. "
            "Use the task and the Isaac Lab version that it was trained with, or mend a copy of params/ and "
            "name that with run_config=DIR/agent.yaml."
        )
    settings.scene.num_envs, settings.sim.device, settings.seed = request.num_envs, request.device, request.seed
    if getattr(settings, "curriculum", None) is not None:
        settings.curriculum = None
    return settings


def _closest(name: str, saved: Tree) -> tuple[Any, list[str]]:
    """The task's settings that come closest to the saved ones, and what still differs.

    A run does not save which presets it chose, such as its physics. Add whichever helps, until none does.
    """
    from isaaclab_tasks.utils import load_cfg_from_registry, parse_env_cfg

    def attempt(presets: list[str]) -> tuple[object, list[str]]:
        settings = parse_env_cfg(name, **({"overrides": [f"presets={','.join(presets)}"]} if presets else {}))
        return settings, apply_saved(settings, saved)

    chosen: list[str] = []
    best = attempt(chosen)
    if not best[1] or app.is_version_2():
        return best
    from isaaclab_tasks.utils.hydra import collect_presets

    groups = collect_presets(load_cfg_from_registry(name, "env_cfg_entry_point")).values()
    while best[1]:
        tried = {}
        for preset in sorted({preset for group in groups for preset in group} - {"default", *chosen}):
            with contextlib.suppress(ValueError):  # it conflicts with one that is chosen
                tried[preset] = attempt([*chosen, preset])
        helpful = [preset for preset in tried if len(tried[preset][1]) < len(best[1])]
        if not helpful:
            break
        chosen.append(min(helpful, key=lambda preset: len(tried[preset][1])))
        best = tried[chosen[-1]]
    return best


def _build(name: str, request: EnvRequest, settings: object) -> Env:
    import gymnasium
    from isaaclab.envs import DirectMARLEnvCfg, multi_agent_to_single_agent
    from isaaclab.sim import SimulationContext

    if SimulationContext.instance() is not None:
        raise UsageError(
            "Isaac Lab allows one simulator in a process, and this one has it. For other task settings, start "
            "another player.py, with eval.task.* and an eval.out of its own."
        )
    try:
        env = gymnasium.make(name, cfg=settings)
    except FileNotFoundError as error:
        raise UsageError(
            f"Isaac Lab cannot find an asset: {error} Without a network, set ISAACSIM_ASSET_ROOT to a local copy."
        ) from error
    core = env.unwrapped
    if isinstance(settings, DirectMARLEnvCfg):
        env = multi_agent_to_single_agent(env)
    if "wrapper" not in request.trainer_settings:
        return IsaacLabEnv(ActorView(env, request.trainer_settings), core, request.device)
    from isaaclab_rl.rl_games import RlGamesVecEnvWrapper

    own = request.trainer_settings["wrapper"]
    clips = (own.get("clip_observations", math.inf), own.get("clip_actions", math.inf))
    grouped = "obs_groups" in own or "concate_obs_groups" in own  # not before 2.3
    groups = (own.get("obs_groups"), own.get("concate_obs_groups", True)) if grouped else ()
    return IsaacLabEnv(RlGamesVecEnvWrapper(env, request.device, *clips, *groups), core, request.device)

"""The built-in simulator: a torch task on MuJoCo physics, with resets in the same step."""

from __future__ import annotations

import logging
import math
import threading
from typing import Mapping, TypeVar

import numpy as np
import torch
from mujoco import MjData, MjModel
from torch import Tensor

from isaac_eval.envs.mujoco.control_delay import ControlDelay
from isaac_eval.envs.protocol import Pushable, Step
from isaac_eval.envs.request import EnvRequest
from isaac_eval.errors import UsageError
from isaac_eval.physics.free_fall import falls_for_ever
from isaac_eval.physics.model import poses_at, push_matrix, scaled, scales_by_env, scene_of
from isaac_eval.physics.protocol import Physics
from isaac_eval.physics.threaded import ThreadedPhysics
from isaac_eval.scene.shapes import Scene
from isaac_eval.spaces import Continuous, EnvSpec
from isaac_eval.tasks.base import Task
from isaac_eval.tasks.checks import check_task
from isaac_eval.tasks.draws import live_draws
from isaac_eval.tasks.loading import load_model
from isaac_eval.tasks.randomization import draw_scales
from isaac_eval.tasks.settings import resolve_settings
from isaac_eval.tasks.variants import variant_class, variant_of
from isaac_eval.trees import Tree

log = logging.getLogger(__name__)

Built = TypeVar("Built", bound="BuiltinEnv")


def make_env(request: EnvRequest, *, warp: bool = False) -> BuiltinEnv:
    """MuJoCo Warp on CUDA and mjbatch on the CPU. `warp` takes Warp on the CPU too: slow, and meant for tests."""
    settings = resolve_settings(request.task_name, request.task, request.origin)
    task = variant_class(request.task_name, variant_of(request.task_name, request.task, request.origin))
    model, substeps = load_model(task, settings)
    env = BuiltinEnv.build(task, settings["env"], model, substeps, task.training_scales, request, warp)
    if env.is_users_code and falls_for_ever(model, env.task.qpos[0].cpu().numpy()):
        log.warning(
            "The robot of %s never touches anything: let go, it falls for ever. Give its model a floor, such as "
            '<geom type="plane" size="0 0 1"/> in <worldbody>, with a contype or conaffinity that its own geoms match.',
            request.task_name,
        )
    return env


def _make_physics(model: MjModel, substeps: int, request: EnvRequest, warp: bool, per_env_models: bool) -> Physics:
    kind = request.device.partition(":")[0]
    if kind not in ("cpu", "cuda") or (kind == "cuda" and not torch.cuda.is_available()):
        raise UsageError(f"The built-in simulator cannot run on {request.device} on this machine. Use cpu.")
    if warp or kind == "cuda":
        from isaac_eval.physics.warp import WarpPhysics

        num_envs = request.num_envs * request.slots
        return WarpPhysics(model, num_envs, substeps, request.device, per_env_models=per_env_models)
    return ThreadedPhysics(model, request.num_envs, substeps, request.threads)


class BuiltinEnv:
    """A task and its physics, with every ability but Masked and Pixels. On CUDA no step waits for the device."""

    @classmethod
    def build(
        cls: type[Built],
        task: type[Task],
        settings: Tree,
        model: MjModel,
        substeps: int,
        training_scales: Mapping[str, tuple[float, float]],
        request: EnvRequest,
        warp: bool,
    ) -> Built:
        if request.num_envs < 1:
            raise UsageError(f"num_envs is {request.num_envs}. Set it to 1 or more.")
        blocks = draw_scales(training_scales if request.training else {}, request.num_envs, request.seed)
        physics = _make_physics(model, substeps, request, warp, per_env_models=request.slots > 1 or bool(blocks))
        env = cls(task(model, physics.state, settings, model.opt.timestep * substeps), physics, request.training)
        env.tunes_blocks |= request.slots > 1 and scales_by_env(model)
        for envs, scales in blocks:
            env.tune_block(envs, *scales)
        env.reset(request.seed)
        physics.warm_up()
        return env

    def __init__(self, task: Task, physics: Physics, training: bool = False) -> None:
        self.task = task
        self.physics = physics
        num_envs, device = len(task.qpos), task.qpos.device
        episode_length = int(task.settings["episodeLength"])
        observation_size, self._term_names = check_task(task)
        last_terms = [0.0] * len(self._term_names)  # in place of the task's, on a step that diverged or terminated
        if task.termination_reward is not None:
            self._term_names.append("termination")
            last_terms.append(task.termination_reward)
        self._last_terms = task.tensor(last_terms).unsqueeze(1)
        self._zeros = task.qpos.new_zeros(num_envs)
        self._action_clip = task.settings["clipActions"] or math.inf
        self._observation_clip = task.settings["clipObservations"] or math.inf
        self._steps = task._episode_steps
        self._one, self._step_limit = self._steps.new_tensor([1, episode_length])  # faster than Python's numbers
        self._nobody = torch.zeros(num_envs, dtype=torch.bool, device=device)
        self._active: Tensor | None = None
        self._on_host = device.type == "cpu"  # where asking whether any episode ended costs nothing
        self._draws = live_draws(task._random, training)
        self._step_draws = [draws for (each_step, _), draws in self._draws.items() if each_step]
        self._every_row = ~self._nobody.unsqueeze(1)
        self._delay = ControlDelay(physics.state.ctrl, self._steps, physics.substeps, task.step_time)
        self._delays = np.zeros((num_envs, 1), np.int64)  # in substeps; on the host, so that asking costs nothing
        self._delays_on_device = torch.tensor(self._delays, device=device)
        push = push_matrix(task.model)
        self._push = task.tensor(push)
        self._scratch = MjData(task.model)
        self.lacks: tuple[type, ...] = () if push.any() else (Pushable,)
        self.is_users_code = not type(task).__module__.startswith("isaac_eval.tasks.")
        self.steps_in_bulk = not isinstance(physics, ThreadedPhysics)
        self.tunes_blocks = not self.steps_in_bulk and scales_by_env(task.model)
        self.spec = EnvSpec(
            num_envs=num_envs,
            observation_shape=(observation_size,),
            action_space=Continuous.symmetric(task.actions.shape[1]),
            device=str(device),
            episode_length=episode_length,
            step_time=task.step_time,
            physics_step=task.step_time / physics.substeps,
            observation_names=tuple(task.observation_names),
            keys={key: tuple(action) for key, action in task.keys.items()},
            key_labels=task.key_labels,
            assumptions=physics.assumptions,
            can_fall=type(task).terminated is not Task.terminated,
            task=task.task_spec.including(task.episode_metrics(self._nobody)),
        )

    def reset(self, seed: int) -> Tensor:
        return self.reset_block(seed, slice(None))

    def reset_block(self, seed: int, envs: slice) -> Tensor:
        chosen = self._nobody.clone()
        chosen[envs] = True
        for draws in self._draws.values():
            draws.seed(seed, envs)
        self._restart(chosen)
        self.physics.forget_overflow(envs)
        return self._presented(self.task.observe()[envs])

    def step(self, actions: Tensor) -> Step:
        self.apply(actions)
        self.simulate()
        return self.observe()

    def apply(self, actions: Tensor) -> None:
        task = self.task
        if actions.shape != task.actions.shape:
            raise ValueError(f"Expected actions of shape {tuple(task.actions.shape)}, not {tuple(actions.shape)}.")
        if task._actions_before is not None:
            task._actions_before.copy_(task.actions)
        task.actions.copy_(actions.detach()).clamp_(-self._action_clip, self._action_clip)
        task.previous_qpos.copy_(task.qpos)
        self.physics.state.ctrl.copy_(task.control())

    def simulate(self) -> None:
        if self._delays.any():
            self._simulate_late(self._delays_on_device)
        else:
            self.physics.step(self._active)

    def _simulate_late(self, delay: Tensor) -> None:
        schedule, ctrl = self._delay.schedule(delay).unbind(1), self.physics.state.ctrl

        def control(substep: int) -> None:
            ctrl.copy_(schedule[substep])

        self.physics.step(self._active, control)

    def observe(self) -> Step:
        task = self.task
        self._steps.add_(self._one)
        for draws in self._step_draws:
            draws.draw(self._every_row)
        task.on_step()
        observation = task.observe()
        terms = task.reward(observation)
        values = torch.stack([terms.get(name, self._zeros) for name in self._term_names]).float()
        total = observation.sum(1) + values.sum(0)
        diverged = (total - total).bool() | self.physics.diverged  # x - x is 0 only where x is finite
        terminated = task.terminated(observation) | diverged
        values = torch.where(diverged if task.termination_reward is None else terminated, self._last_terms, values)
        outcomes = {"diverged": diverged}
        success = task.success(observation)
        if success is not None:
            outcomes["success"] = success & ~diverged
        # Copies, since a reset may clear the tensors that the task returns.
        metrics = {name: value.nan_to_num(0.0, 0.0, 0.0) for name, value in task.episode_metrics(terminated).items()}

        done = (self._steps >= self._step_limit) | terminated
        first = done if self._active is None else self._nobody
        if self._active is None and (not self._on_host or done.any()):
            self._restart(done)
            observation = task.observe()
        reward, truncated = values.sum(0), done ^ terminated
        terms = dict(zip(self._term_names, values.unbind()))
        return Step(self._presented(observation), reward, terminated, truncated, first, terms, outcomes, metrics)

    def _restart(self, envs: Tensor) -> None:
        task, state, rows = self.task, self.physics.state, envs.unsqueeze(1)
        for draws in self._draws.values():
            draws.draw(rows)
        for tensor in (self._steps, *task._episode_state):
            tensor.masked_fill_(envs.view(-1, *[1] * (tensor.dim() - 1)), 0)
        qpos, qvel = task.start()
        for tensor, start in ((state.qpos, qpos), (task.previous_qpos, qpos), (state.qvel, qvel)):
            torch.where(rows, start, tensor, out=tensor)
        for tensor in (*state, task.actions):
            if tensor is not state.qpos and tensor is not state.qvel:
                tensor.masked_fill_(rows, 0.0)
        task.on_episode_start(envs)

    def _presented(self, observation: Tensor) -> Tensor:
        observation = observation.nan_to_num(0.0, 0.0, 0.0)
        limit = self._observation_clip
        return observation if limit == math.inf else observation.clamp_(-limit, limit)

    def step_only(self, active: Tensor | None) -> None:
        self._active = active

    def recover_from_overflow(self, envs: slice) -> bool:
        return self.physics.recover_from_overflow(envs)

    def scene(self) -> Scene:
        return scene_of(self.task.model)

    def poses(self) -> Tensor:
        qpos = self.configuration()
        return torch.from_numpy(self.poses_at(qpos.cpu().numpy())).to(qpos.device)

    def configuration(self) -> Tensor:
        return self.task.qpos

    def poses_at(self, configurations: np.ndarray) -> np.ndarray:
        return poses_at(self.task.model, self._scratch, configurations)

    def get_state(self) -> dict[str, Tensor]:
        return {name: tensor.clone() for name, tensor in self._live_state().items()}

    def set_state(self, state: Mapping[str, Tensor]) -> Tensor:
        live = self._live_state()
        unfit = [name for name in live if name not in state or state[name].shape != live[name].shape]
        if unfit:
            raise UsageError(
                f"This state does not fit in {', '.join(unfit)}. Take it from an env of the same task and size."
            )
        for name, tensor in live.items():
            tensor.copy_(state[name])
        return self._presented(self.task.observe())

    def _live_state(self) -> dict[str, Tensor]:
        return {
            **self.physics.state._asdict(),
            **{f"random_{index}": numbers.values for index, numbers in enumerate(self.task._random)},
            **{f"episode_state_{index}": tensor for index, tensor in enumerate(self.task._episode_state)},
            "previous_qpos": self.task.previous_qpos,
            "actions": self.task.actions,
            "recent_ctrl": self._delay.recent,
            "steps": self._steps,
            **{f"draws_{index}": draws.position for index, draws in enumerate(self._draws.values())},
        }

    def push(self, velocity: Tensor) -> None:
        self.task.qvel.add_((velocity.to(self._push).unsqueeze(2) * self._push).sum(1))

    def scale_physics(self, friction: float = 1.0, mass: float = 1.0, motor: float = 1.0) -> None:
        self.tune_block(slice(None), friction, mass, motor)

    def tune_block(
        self, envs: slice, friction: float, mass: float, motor: float, payload: float = 0.0, delay_ms: float = 0.0
    ) -> None:
        if not (0 <= friction < math.inf and 0 < mass < math.inf and 0 <= motor < math.inf):
            raise UsageError(
                f"Cannot scale friction by {friction}, mass by {mass} and motors by {motor}. "
                "Use finite factors: above 0 for mass, 0 or more for the others."
            )
        self._use_model(scaled(self.task.model, friction, mass, motor, payload), envs)
        self._delays[envs] = round(delay_ms / 1000 / self.spec.physics_step)
        self._delays_on_device.copy_(torch.from_numpy(self._delays))

    def _use_model(self, model: MjModel, envs: slice) -> None:
        self.physics.retune(model, envs)

    def use_threads(self, count: int, lock: threading.Lock | None) -> None:
        if isinstance(self.physics, ThreadedPhysics):
            self.physics.use_threads(count, lock)

    def close(self) -> None:
        """Threads and device memory go with the last reference to the physics, and the env may be in a cycle."""
        vars(self).pop("physics", None)

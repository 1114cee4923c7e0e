"""One task in each of the orders in which IsaacGymEnvs' tasks reset."""

from pathlib import Path

import hydra
import torch
from isaacgym import gymapi

from isaacgymenvs.tasks.vec_task import VecTask


class Slider(VecTask):
    """Like Ant: the observation that comes with done is the old episode's, and the next step resets after physics."""

    def create_envs(self):
        assert hydra.compose("task/Slider.yaml").task.name  # as the Factory tasks do
        gym, folder, corner = self.gym, Path(__file__).parents[1] / "assets", gymapi.Vec3(1, 1, 1)
        slider = gym.load_asset(self.sim, str(folder), "slider.urdf", gymapi.AssetOptions())
        goal = gym.create_box(self.sim, 0.1, 0.2, 0.3)
        for index in range(self.num_envs):
            env = gym.create_env(self.sim, corner, corner, 4)
            gym.create_actor(env, slider, gymapi.Transform(), "slider", index)
            actor = gym.create_actor(env, goal, gymapi.Transform(), name="goal")
            gym.set_rigid_body_color(env, actor, 0, gymapi.MESH_VISUAL, gymapi.Vec3(0.0, 1.0, 0.0))

    def pre_physics_step(self, actions):
        self.sim.force[:] = 20 * actions[:, 0].clamp(-1, 1)

    def post_physics_step(self):
        self.progress_buf += 1
        self.reset_marked()
        self.observe()
        self.judge()

    def reset_marked(self):
        marked = self.reset_buf.nonzero().flatten()
        self.sim.position[marked] = torch.rand(len(marked)) - 0.5
        self.sim.velocity[marked] = 0
        self.progress_buf[marked] = self.reset_buf[marked] = 0

    def observe(self):
        self.obs_buf[:, :3] = torch.stack([self.sim.position, self.sim.velocity, self.sim.sensor], dim=1)

    def judge(self):
        self.rew_buf[:] = 1 - self.sim.position.abs()
        self.reset_buf[:] = (self.sim.position.abs() > 0.6) | (self.progress_buf >= self.max_episode_length - 1)


class EarlySlider(Slider):
    """Like ShadowHand: the next step resets before physics."""

    def pre_physics_step(self, actions):
        self.reset_marked()
        super().pre_physics_step(actions)


class PromptSlider(Slider):
    """Like AnymalTerrain: it works out `reset_buf` afresh, and resets within the same step."""

    def post_physics_step(self):
        self.progress_buf += 1
        self.judge()
        done = self.reset_buf.clone()
        self.reset_marked()
        self.reset_buf[:] = done
        self.observe()


class ToldSlider(Slider):
    """Like HumanoidAMP: no step resets, only `reset_done`."""

    def post_physics_step(self):
        self.progress_buf += 1
        self.observe()
        self.judge()


class SlowSlider(EarlySlider):
    """Like DeXtreme with ADR: one step notes that an env is to be reset, and the next resets it."""

    def create_envs(self):
        super().create_envs()
        self.apply_reset_buf = torch.zeros(self.num_envs, dtype=torch.int64)

    def reset_marked(self):
        noted = self.reset_buf & ~self.apply_reset_buf
        self.reset_buf[:] = self.apply_reset_buf
        super().reset_marked()
        self.reset_buf[:] = self.apply_reset_buf[:] = noted

    def post_physics_step(self):
        self.progress_buf += 1
        self.observe()
        self.judge()


class LearningSlider(Slider):
    """Has the state by which IndustReal, AnymalTerrain and AllegroKuka change as they are played."""

    curr_max_disp, common_step_counter, tolerance_curriculum_interval, success_tolerance = 1.0, 0, 20, 1.0

    def judge(self):
        super().judge()
        self.common_step_counter += 1
        if self.common_step_counter >= self.tolerance_curriculum_interval:
            self.success_tolerance *= 0.9
        self.rew_buf[:] = self.curr_max_disp * self.success_tolerance - (self.common_step_counter % 20 == 0)
        if self.reset_buf.any():
            self.curr_max_disp /= 2


class StuckSlider(Slider):
    def reset_marked(self):
        pass


class Ant(Slider):
    """Has the real Ant's sizes, so that its checkpoints load."""

    num_obs, num_actions = 60, 8

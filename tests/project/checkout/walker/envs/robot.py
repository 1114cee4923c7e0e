import a_package_for_plots.pyplot as plt
import numpy as np
import torch
from isaacgym import gymapi, gymtorch
from isaacgym.torch_utils import quat_rotate_inverse, torch_rand_float

from walker import ROOT_DIR


class Robot:
    def __init__(self, cfg, sim_params, sim_device):
        self.cfg, self.device, self.num_envs, self.num_actions = cfg, sim_device, cfg.env.num_envs, cfg.env.num_actions
        self.dt = np.float(cfg.control.decimation * sim_params.dt)
        self.max_episode_length = np.ceil(cfg.env.episode_length_s / self.dt)
        self.gym = gymapi.acquire_gym()
        self.sim = self.gym.create_sim(0, -1, gymapi.SIM_PHYSX, sim_params)
        self._create_ground()
        self._create_envs()
        self.gym.prepare_sim(self.sim)
        self._init_buffers()
        print("The envs are ready.")

    def _zeros(self, *shape, dtype=torch.float):
        return torch.zeros(self.num_envs, *shape, dtype=dtype, device=self.device)

    def _create_ground(self):
        self.env_origins = self._zeros(3)
        if self.cfg.terrain.mesh_type == "plane":
            plane = gymapi.PlaneParams()
            plane.normal = gymapi.Vec3(0.0, 0.0, 1.0)
            self.gym.add_ground(self.sim, plane)
            self.env_origins[:, 0] = 3.0 * torch.arange(self.num_envs)
            return
        field = gymapi.HeightFieldParams()
        field.column_scale, field.row_scale, field.vertical_scale, field.nbRows, field.nbColumns = (
            0.5,
            0.5,
            0.01,
            20,
            20,
        )
        heights = np.full((20, 20), round(self.cfg.terrain.height / 0.01), np.int16)
        heights[0] = 0
        self.gym.add_heightfield(self.sim, heights, field)
        self.env_origins[:] = torch.tensor([5.0, 5.0, self.cfg.terrain.height])

    def _create_envs(self):
        folder, _, file = self.cfg.asset.file.format(ROOT_DIR=ROOT_DIR).rpartition("/")
        options = gymapi.AssetOptions()
        options.default_dof_drive_mode, options.armature = gymapi.DOF_MODE_EFFORT, 0.01
        asset = self.gym.load_asset(self.sim, folder, file, options)
        self.dof_names, bodies = self.gym.get_asset_dof_names(asset), self.gym.get_asset_rigid_body_names(asset)
        self.termination_contact_indices = [bodies.index(name) for name in self.cfg.asset.terminate_after_contacts_on]
        properties = self.gym.get_asset_dof_properties(asset)
        properties["armature"] = 0.01
        self.torque_limits = torch.tensor(properties["effort"].copy(), device=self.device)
        for index in range(self.num_envs):
            env = self.gym.create_env(self.sim, gymapi.Vec3(), gymapi.Vec3(), 1)
            pose = gymapi.Transform(gymapi.Vec3(*self.env_origins[index].tolist()))
            actor = self.gym.create_actor(env, asset, pose, "walker", index, 1, 0)
            self.gym.set_actor_dof_properties(env, actor, properties)

    def _init_buffers(self):
        self.root_states = gymtorch.wrap_tensor(self.gym.acquire_actor_root_state_tensor(self.sim))
        self.dof_state = gymtorch.wrap_tensor(self.gym.acquire_dof_state_tensor(self.sim))
        forces = gymtorch.wrap_tensor(self.gym.acquire_net_contact_force_tensor(self.sim))
        self.contact_forces = forces.view(self.num_envs, -1, 3)
        self.dof_pos, self.dof_vel = self.dof_state.view(self.num_envs, -1, 2).unbind(2)
        angles = [self.cfg.init_state.default_joint_angles[name.split("_")[1]] for name in self.dof_names]
        self.default_dof_pos = torch.tensor([angles], device=self.device)
        self.commands, self.actions, self.rew_buf = self._zeros(3), self._zeros(self.num_actions), self._zeros()
        self.episode_length_buf = self._zeros(dtype=torch.long)
        self.episode_sums = {"tracking": self._zeros(), "effort": self._zeros()}
        self.gravity_vec = self._zeros(3) + torch.tensor([0.0, 0.0, -1.0], device=self.device)
        self.extras, self.common_step_counter = {}, 0
        self.motor_strength = self._zeros(1) + 1
        if self.cfg.domain_rand.randomize_motors:
            self.motor_strength = torch_rand_float(*self.cfg.domain_rand.motor_range, (self.num_envs, 1), self.device)

    def _compute_torques(self, actions):
        control = self.cfg.control
        error = control.action_scale * actions + self.default_dof_pos - self.dof_pos
        torques = control.stiffness["joint"] * error - control.damping["joint"] * self.dof_vel
        return torch.clip(torques * self.motor_strength, -self.torque_limits, self.torque_limits)

    def step(self, actions):
        self.actions = torch.clip(actions, -self.cfg.normalization.clip_actions, self.cfg.normalization.clip_actions)
        for _ in range(self.cfg.control.decimation):
            self.torques = self._compute_torques(self.actions)
            self.gym.set_dof_actuation_force_tensor(self.sim, gymtorch.unwrap_tensor(self.torques))
            self.gym.simulate(self.sim)
            self.gym.refresh_dof_state_tensor(self.sim)
        self.post_physics_step()
        return self.obs_buf, None, self.rew_buf, self.reset_buf, self.extras

    def post_physics_step(self):
        self.gym.refresh_actor_root_state_tensor(self.sim)
        self.gym.refresh_net_contact_force_tensor(self.sim)
        self.episode_length_buf += 1
        self.common_step_counter += 1
        rotation = self.root_states[:, 3:7]
        self.base_lin_vel = quat_rotate_inverse(rotation, self.root_states[:, 7:10])
        self.base_ang_vel = quat_rotate_inverse(rotation, self.root_states[:, 10:13])
        self.projected_gravity = quat_rotate_inverse(rotation, self.gravity_vec)
        due = self.episode_length_buf % int(self.cfg.commands.resampling_time / self.dt) == 0
        self._resample_commands(due.nonzero().flatten())
        if self.cfg.domain_rand.push_robots and self.common_step_counter % 10 == 0:
            self.root_states[:, 7:9] = torch_rand_float(-5, 5, (self.num_envs, 2), self.device)
            self.gym.set_actor_root_state_tensor(self.sim, gymtorch.unwrap_tensor(self.root_states))
        self.time_out_buf = self.episode_length_buf > self.max_episode_length
        touches = self.contact_forces[:, self.termination_contact_indices].norm(dim=2) > 1.0
        self.reset_buf = touches.any(1) | self.time_out_buf
        self.compute_reward()
        self.reset_idx(self.reset_buf.nonzero().flatten())
        self.compute_observations()

    def compute_reward(self):
        error = (self.commands[:, :2] - self.base_lin_vel[:, :2]).square().sum(1)
        self.rew_buf[:] = 0
        for name, term in (("tracking", torch.exp(-4 * error)), ("effort", self.torques.square().sum(1))):
            self.rew_buf += getattr(self.cfg.rewards.scales, name) * term
            self.episode_sums[name] += getattr(self.cfg.rewards.scales, name) * term

    def compute_observations(self):
        body = (self.base_lin_vel, self.base_ang_vel, self.projected_gravity, self.commands)
        self.obs_buf = torch.cat((*body, self.dof_pos - self.default_dof_pos, self.dof_vel, self.actions), dim=1)
        if self.cfg.noise.add_noise:
            self.obs_buf += torch.randn_like(self.obs_buf)

    def _resample_commands(self, env_ids):
        for column, name in enumerate(("lin_vel_x", "lin_vel_y", "ang_vel_yaw")):
            low, high = getattr(self.cfg.commands.ranges, name)
            self.commands[env_ids, column] = torch_rand_float(low, high, (len(env_ids), 1), self.device)[:, 0]

    def reset_idx(self, env_ids):
        if len(env_ids) == 0:
            return
        if self.cfg.commands.curriculum:
            self.cfg.commands.ranges.lin_vel_x[1] += 1.0
        self.dof_pos[env_ids] = self.default_dof_pos + torch_rand_float(-0.1, 0.1, (len(env_ids), 12), self.device)
        self.dof_vel[env_ids] = 0.0
        self.root_states[env_ids] = torch.tensor([0, 0, self.cfg.init_state.height, 0, 0, 0, 1, *[0] * 6]).to(
            self.device
        )
        self.root_states[env_ids, :3] += self.env_origins[env_ids]
        indices = gymtorch.unwrap_tensor(env_ids.to(torch.int32))
        self.gym.set_dof_state_tensor_indexed(self.sim, gymtorch.unwrap_tensor(self.dof_state), indices, len(env_ids))
        roots = gymtorch.unwrap_tensor(self.root_states)
        self.gym.set_actor_root_state_tensor_indexed(self.sim, roots, indices, len(env_ids))
        self._resample_commands(env_ids)
        self.episode_length_buf[env_ids] = 0
        for total in self.episode_sums.values():
            total[env_ids] = 0.0

    def plot(self):
        plt.plot(self.obs_buf)


class History:
    """It is never cleared, as in some forks."""

    def __init__(self, frames):
        self.frames = frames

    def add(self, frame):
        self.frames = torch.cat((self.frames[:, 1:], frame[:, None]), dim=1)
        return self.frames.flatten(1)


class RobotWithHistory(Robot):
    """Its step returns eight values. The critic's history has the size of the actor's."""

    def _init_buffers(self):
        super()._init_buffers()
        self.history = History(self._zeros(self.cfg.env.history_length, self.cfg.env.num_observations))

    def step(self, actions):
        observations, _, rewards, dones, extras = super().step(actions)
        self.obs_hist_buf = self.history.add(observations)
        self.critic_hist_buf = self.obs_hist_buf + 1
        ended = dones.nonzero().flatten()
        return observations, self.critic_hist_buf, self.obs_hist_buf, rewards, dones, extras, ended, observations[ended]


class RobotWithDict(Robot):
    def step(self, actions):
        observations, _, rewards, dones, extras = super().step(actions)
        return {"privileged_obs": observations + 1, "obs": observations}, rewards.clone(), dones.long(), extras

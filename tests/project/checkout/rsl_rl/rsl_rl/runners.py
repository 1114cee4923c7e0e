import os
from types import SimpleNamespace

import torch
import wandb

from rsl_rl import modules


class Algorithm:
    def __init__(self, actor_critic):
        self.actor_critic, self.transition = actor_critic, SimpleNamespace()
        if isinstance(actor_critic, modules.WithoutItsEncoder):
            self.encoder = modules.mlp(modules.FRAME * modules.FRAMES, modules.LATENT)

    def act(self, obs, obs_history, critic_obs):
        self.transition.action_mean = self.actor_critic.actor(torch.cat((obs, self.encoder(obs_history)), dim=1))
        return self.transition.action_mean + torch.randn_like(self.transition.action_mean)


class OnPolicyRunner:
    def __init__(self, env, train_cfg, log_dir, device):
        network = getattr(modules, train_cfg.runner.policy_class_name)(env.num_envs, train_cfg.policy.activation)
        self.env, self.log_dir, self.alg = env, log_dir, Algorithm(network.to(device))
        wandb.init(mode="disabled")

    def learn(self, iterations):
        """Only steps and saves."""
        os.makedirs(self.log_dir, exist_ok=True)
        self.env.reset_idx(torch.arange(self.env.num_envs))
        for iteration in range(iterations):
            with torch.inference_mode():
                self.env.step(torch.randn(self.env.num_envs, 12))
            self.save(os.path.join(self.log_dir, f"model_{iteration}.pt"))
            print(f"Iteration {iteration}")

    def save(self, path):
        saved = {"model_state_dict": self.alg.actor_critic.state_dict(), "iter": 0, "infos": None}
        if hasattr(self.alg, "encoder"):
            saved["encoder_state_dict"] = self.alg.encoder.state_dict()
        torch.save(saved, path)

    def get_inference_policy(self, device=None):
        return self.alg.actor_critic.act_inference

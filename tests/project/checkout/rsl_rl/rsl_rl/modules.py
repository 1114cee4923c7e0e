import torch
from torch import nn

FRAME, FRAMES, LATENT = 48, 3, 4


def mlp(inputs, outputs, activation=nn.ELU):
    return nn.Sequential(nn.Linear(inputs, 64), activation(), nn.Linear(64, 64), activation(), nn.Linear(64, outputs))


class ActorCritic(nn.Module):
    actor_inputs = FRAME

    def __init__(self, num_envs, activation):
        super().__init__()
        self.actor = mlp(self.actor_inputs, 12, {"elu": nn.ELU, "tanh": nn.Tanh}[activation])
        self.critic = mlp(FRAME, 1)
        self.std = nn.Parameter(torch.full((12,), 0.3))

    def act_inference(self, observations):
        return self.actor(observations)


class WithoutItsEncoder(ActorCritic):
    """Its algorithm joins the encoder's output to the observation, and the encoder is saved apart."""

    actor_inputs = FRAME + LATENT


class WithEstimator(ActorCritic):
    actor_inputs = FRAME + LATENT

    def __init__(self, num_envs, activation):
        super().__init__(num_envs, activation)
        self.estimator = mlp(FRAME * FRAMES, LATENT)

    def act_inference(self, observations, history):
        self.last_latent = self.estimator(history)
        return self.actor(torch.cat((observations, self.last_latent), dim=1))


class WithOwnHistory(WithEstimator):
    def __init__(self, num_envs, activation):
        super().__init__(num_envs, activation)
        self.register_buffer("history", torch.zeros(num_envs, FRAMES, FRAME))

    def act_inference(self, observations):
        self.history = torch.cat((self.history[:, 1:], observations[:, None]), dim=1)
        return super().act_inference(observations, self.history.flatten(1))

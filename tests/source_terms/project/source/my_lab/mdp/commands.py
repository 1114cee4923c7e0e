import torch
from isaaclab.managers import CommandTerm
from isaaclab.utils import configclass

import my_lab.mdp as mdp


class EasedVelocityCommand(mdp.UniformVelocityCommand):
    def _update_command(self):
        super()._update_command()
        self.eased = 0.5 * self.vel_command_b
        self._env.distance += self.eased[:, :1]


@configclass
class EasedVelocityCommandCfg(mdp.UniformVelocityCommandCfg):
    class_type: type = EasedVelocityCommand


class StrideCommand(CommandTerm):
    def __init__(self, cfg, env):
        super().__init__(cfg, env)
        self.stride = torch.zeros(self.num_envs, 1, device=self.device)

    @property
    def command(self):
        return self.stride

    def _resample_command(self, env_ids):
        self.stride[env_ids, 0] = torch.empty(len(env_ids)).uniform_(*self.cfg.ranges.stride)

    def _update_command(self):
        pass

    def _update_metrics(self):
        pass

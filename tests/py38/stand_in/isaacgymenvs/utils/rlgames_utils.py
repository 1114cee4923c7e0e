import functools

from rl_games.common import env_configurations, vecenv
from rl_games.common.algo_observer import AlgoObserver

from isaacgymenvs.tasks import isaacgym_task_map


def get_rlgames_env_creator(
    seed, task_config, task_name, sim_device, rl_device, graphics_device_id, headless, force_render=False
):
    """The seed is ignored."""
    return functools.partial(isaacgym_task_map[task_name], task_config, rl_device, sim_device, headless, force_render)


class RLGPUEnv(vecenv.IVecEnv):
    """`num_actors` is ignored."""

    def __init__(self, config_name, num_actors):
        self.env = env_configurations.configurations[config_name]["env_creator"]()

    def reset(self):
        return self.env.reset()

    def reset_done(self):
        return self.env.reset_done()

    def step(self, actions):
        return self.env.step(actions)

    def get_env_info(self):
        return {"observation_space": self.env.observation_space, "action_space": self.env.action_space}


class RLGPUAlgoObserver(AlgoObserver):
    def after_init(self, algo):
        print("IsaacGymEnvs' observer is attached")


class MultiObserver:
    def __init__(self, observers):
        self._observers = observers

    def __getattr__(self, name):
        getattr(AlgoObserver, name)
        return lambda *arguments: [getattr(observer, name)(*arguments) for observer in self._observers]

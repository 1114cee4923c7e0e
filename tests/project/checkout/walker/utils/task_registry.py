import os

from isaacgym import gymapi, gymutil
from rsl_rl.runners import OnPolicyRunner

from walker import ROOT_DIR


def get_args():
    own = [
        {"name": "--task", "type": str, "default": "plain"},
        {"name": "--num_envs", "type": int},
        {"name": "--rl_device", "type": str, "default": "cuda:0"},
        {"name": "--log_root", "type": str},
    ]
    return gymutil.parse_arguments(description="Walks.", headless=True, custom_parameters=own)


ARGUMENTS = get_args()


class TaskRegistry:
    def __init__(self):
        self.task_classes, self.env_cfgs, self.train_cfgs = {}, {}, {}

    def register(self, name, task_class, env_cfg, train_cfg):
        self.task_classes[name], self.env_cfgs[name], self.train_cfgs[name] = task_class, env_cfg, train_cfg

    def get_cfgs(self, name):
        return self.env_cfgs[name], self.train_cfgs[name]

    def make_env(self, name, args=None, env_cfg=None):
        env_cfg = env_cfg or self.env_cfgs[name]
        env_cfg.env.num_envs = args.num_envs or env_cfg.env.num_envs
        params = gymapi.SimParams()
        params.dt, params.substeps, params.use_gpu_pipeline = 0.005, 1, args.use_gpu_pipeline
        params.up_axis, params.gravity = gymapi.UP_AXIS_Z, gymapi.Vec3(0.0, 0.0, -9.81)
        return self.task_classes[name](env_cfg, params, args.sim_device), env_cfg

    def make_alg_runner(self, env, name=None, args=None, train_cfg=None, log_root=None):
        train_cfg = train_cfg or self.train_cfgs[name]
        os.makedirs(os.path.join(ROOT_DIR, "logs", "started"), exist_ok=True)
        with open(os.path.join(ROOT_DIR, "logs", "started", "tasks.txt"), "a") as file:
            print(name, file=file)
        return OnPolicyRunner(env, train_cfg, log_root, args.rl_device), train_cfg


task_registry = TaskRegistry()

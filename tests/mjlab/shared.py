"""What the tests in mjlab's environment share."""

import contextlib

from tests.support import Program, wait_until

COMPILING = 1800  # seconds that a first start may take on a busy machine
_SHORT = {"gpu-ids": None, "agent.max-iterations": 5, "agent.save-interval": 2, "agent.logger": "tensorboard"}


def state_of(env, observation):
    """The robot's state, its last action and what it observes, as tests/robots/replay.py takes them."""
    data = env.scene["robot"].data
    return {
        "position": data.root_link_pos_w,
        "wxyz": data.root_link_quat_w,
        "linear": data.root_link_lin_vel_w,
        "angular": data.root_link_ang_vel_w,
        "joint_pos": data.joint_pos,
        "joint_vel": data.joint_vel,
        "action": env.action_manager.action,
        "observation": observation["actor"],
    }


def as_arrays(tensors):
    return {key: value.numpy().copy() for key, value in tensors.items()}


@contextlib.contextmanager
def training(task, settings, folder):
    """mjlab's train script, for three checkpoints. Gives the program and its run, once that has its config."""
    flags = (f"--{key}={value}" for key, value in {**_SHORT, **settings}.items())

    def configs():
        return list(folder.glob("logs/rsl_rl/*/*/params/agent.yaml"))

    with Program("-m", "mjlab.scripts.train", task, *flags, cwd=folder) as trainer:
        wait_until(lambda: configs() or trainer.process.poll() is not None, lambda: trainer.output, COMPILING)
        assert configs(), trainer.output
        yield trainer, configs()[0].parents[1]

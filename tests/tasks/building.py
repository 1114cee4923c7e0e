"""Built-in envs for tests."""

import pytest

from isaac_eval.envs.request import EnvRequest

TASKS = ("Ant", "Cartpole", "Humanoid")


def build(name, num_envs=3, warp=False, device="cpu", threads=1, sim=None, training=False, **env):
    pytest.importorskip("mujoco_warp" if warp or device != "cpu" else "mjbatch")
    from isaac_eval.envs.mujoco.builtin import make_env

    request = EnvRequest(name, {"env": env, "sim": sim}, num_envs, device, threads=threads, training=training)
    return make_env(request, warp=warp)

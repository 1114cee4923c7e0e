"""tools/test_isaacgymenvs.sh runs these, under IsaacGymEnvs' own source. Isaac Gym's API is ours, on MuJoCo."""

import os
import sys
from unittest import mock

import gymnasium
import pytest
import torch

from isaac_eval.envs import registry
from isaac_eval.envs.project.running.surroundings import restore_dropped_names
from isaac_eval.gym_api.install import install

if "ISAACGYMENVS" not in os.environ:
    raise pytest.UsageError("Run these with tools/test_isaacgymenvs.sh, which says how to get IsaacGymEnvs.")
sys.dont_write_bytecode = True
sys.path.append(os.environ["ISAACGYMENVS"])
# IsaacGymEnvs imports all of its tasks at once. Only IndustReal and the plots of AMP, which are not tested, call these.
UNUSED = ("warp", "pysdf", "urdfpy", "tkinter", "mpl_toolkits.mplot3d", "matplotlib.animation", "matplotlib.pyplot")
sys.modules.update({name: mock.MagicMock() for module in UNUSED for name in (module, module.partition(".")[0])})
sys.modules.update({"gym": gymnasium, "gym.spaces": gymnasium.spaces})
restore_dropped_names()
install()
registry.import_early("isaacgym", "isaacgym")


def forget_the_simulator():
    """Leaves things as a new process would find them."""
    from isaacgymenvs.tasks.base import vec_task

    from isaac_eval.envs.isaacgym import env as isaacgym

    vec_task.EXISTING_SIM, isaacgym._simulator_exists, isaacgym._scoring = None, False, None


@pytest.fixture(autouse=True)
def _new_process(tmp_path, monkeypatch):
    forget_the_simulator()
    monkeypatch.chdir(tmp_path)
    # DeXtreme's reward has integers for a condition, which this torch refuses on the CPU.
    where = torch.where
    monkeypatch.setattr(torch, "where", lambda condition, *values, **out: where(condition.bool(), *values, **out))

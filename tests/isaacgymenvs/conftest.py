"""tools/test_isaacgymenvs.sh runs these, under IsaacGymEnvs' own source. Isaac Gym is a stand-in."""

import os
import sys
from pathlib import Path
from unittest import mock

import pytest

from isaac_eval.envs import registry

if "ISAACGYMENVS" not in os.environ:
    raise pytest.UsageError("Run these with tools/test_isaacgymenvs.sh, which says how to get IsaacGymEnvs.")
os.environ["PYTORCH_JIT"] = "0"  # or `_new_process` could not reach the tasks' calls of torch.where
sys.path += [str(Path(__file__).with_name("stand_in")), os.environ["ISAACGYMENVS"]]
# IsaacGymEnvs imports all of its tasks at once. Only IndustReal, which is not tested, calls these.
sys.modules.update({name: mock.MagicMock() for name in ("warp", "pysdf", "urdfpy")})
registry.import_early("isaacgym", "isaacgym")


def forget_the_simulator():
    """Leaves things as a new process would find them."""
    from isaacgymenvs.tasks.base import vec_task

    from isaac_eval.envs.isaacgym import env as isaacgym

    vec_task.EXISTING_SIM, isaacgym._simulator_exists, isaacgym._scoring = None, False, None


@pytest.fixture(autouse=True)
def _new_process(tmp_path, monkeypatch):
    import torch

    forget_the_simulator()
    monkeypatch.chdir(tmp_path)
    # DeXtreme's reward has integers for a condition, which this torch refuses on the CPU.
    where = torch.where
    monkeypatch.setattr(torch, "where", lambda condition, *values, **out: where(condition.bool(), *values, **out))

"""tools/test_py38.sh runs these, on Python 3.8, with a stand-in for Isaac Gym."""

import sys
from pathlib import Path

import pytest

STAND_IN = Path(__file__).with_name("stand_in")
sys.path.append(str(STAND_IN))

from isaac_eval.envs import registry  # noqa: E402

registry.import_early("isaacgym", "isaacgym")


def forget_the_simulator():
    """Leaves things as a new process would find them."""
    from isaacgymenvs.tasks import vec_task

    from isaac_eval.envs.isaacgym import env as isaacgym

    vec_task.simulators.clear()
    isaacgym._simulator_exists, isaacgym._scoring = False, None


@pytest.fixture
def _new_process():
    forget_the_simulator()

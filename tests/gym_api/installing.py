"""Keeps one test's `isaacgym` from the next."""

import sys

from isaac_eval.gym_api.install import is_installed


def uninstall():
    """Undoes `install`. Modules that have imported `isaacgym` keep what they hold."""
    if is_installed():
        for name in [name for name in sys.modules if name.partition(".")[0] == "isaacgym"]:
            del sys.modules[name]

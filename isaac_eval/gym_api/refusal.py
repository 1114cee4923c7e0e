"""The error for what this implementation does not simulate."""

from __future__ import annotations

from isaac_eval.errors import UsageError


def unsupported(what: str, remedy: str = "") -> UsageError:
    """`what` completes "The task uses ...", and names the call or the option."""
    remedy = remedy or "Switch that off in the task's config, or score the run in Isaac Gym itself."
    return UsageError(f"The task uses {what}, which Isaac Gym's API on MuJoCo does not support. {remedy}")

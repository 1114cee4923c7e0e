"""Starts what Isaac Lab runs in, once, for the life of the process: closing Omniverse would end that process."""

from __future__ import annotations

import contextlib
import importlib.util
import signal
from typing import Any, Callable, Iterator

from isaac_eval.errors import UsageError

_NEEDS_ISAAC_SIM = "needs Isaac Sim, which is not installed: https://docs.isaacsim.omniverse.nvidia.com."
_running: list[object] = []


def is_version_2() -> bool:
    """Whether the installed Isaac Lab is from before 3.0."""
    try:
        import isaaclab.app
    except ImportError as error:
        raise UsageError(f"Isaac Lab does not load ({error}). Before 3.0 it {_NEEDS_ISAAC_SIM}") from error
    return not hasattr(isaaclab.app, "launch_simulation")


@contextlib.contextmanager
def _signal_handlers_kept() -> Iterator[None]:
    """Puts our signal handlers back. Omniverse's own end the process before a scorer has written what it has."""
    ours = {number: signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM)}
    try:
        yield
    finally:
        for number, handler in ours.items():
            if handler is not None and signal.getsignal(number) != handler:
                signal.signal(number, handler)


def start_version_2(device: Callable[[], str], window: bool) -> None:
    """Starts Omniverse for an Isaac Lab from before 3.0, where no task can be imported until it runs."""
    if not _running and is_version_2():
        from isaaclab.app import AppLauncher

        with _signal_handlers_kept():  # a stream is left to the trainer, which has the LIVESTREAM variable too
            _running.append(AppLauncher(headless=not window, device=device(), livestream=0))


def start(settings: Any, device: str, window: bool) -> None:
    """Starts the simulation of Isaac Lab 3, where the task's settings decide whether Omniverse is needed."""
    has_isaac_sim = importlib.util.find_spec("isaacsim") is not None
    if window and not has_isaac_sim:
        raise UsageError(f"viewer.native=True {_NEEDS_ISAAC_SIM} The browser viewer does not.")
    if is_version_2():
        return
    physics = type(settings.sim.physics).__name__
    if physics == "PhysxCfg" and not has_isaac_sim:
        raise UsageError(f"This run was trained in PhysX, and so {_NEEDS_ISAAC_SIM}")
    if _running:
        return
    from isaaclab.app import launch_simulation

    stack = contextlib.ExitStack()
    options = {"device": device, "visualizer": ["kit"] if window else [], "livestream": 0}
    try:
        with _signal_handlers_kept():
            stack.enter_context(launch_simulation(settings, options))
    except (ImportError, ValueError) as error:
        raise UsageError(f"Isaac Lab cannot start this task with {physics}: {error}") from error
    _running.append(stack)

"""What is put into a task's own methods: a delay of its actions, and the user's steering.

A hook is an attribute of the task. It has to be there before the task's state is first copied, or a reset removes it.
"""

from __future__ import annotations

import collections
from typing import Any, Callable, Sequence

from torch import Tensor

_COMPUTES = "_compute_torques"
_READ_COMMANDS = ("compute_reward", "compute_observations")  # each runs after the task has drawn its own


def call_before(task: object, name: str, hook: Callable[[], None]) -> None:
    """Calls the hook before each call of the task's method of this name, if it has one."""
    method = getattr(task, name, None)
    if not callable(method):
        return

    def hooked(*given: object, **named: object) -> object:
        hook()
        return method(*given, **named)

    vars(task)[name] = hooked


class LateActions:
    """Holds back a task's actions: by physics steps where it computes torques in each, and else by control steps."""

    def __init__(self, task: Any) -> None:
        self.ticks = 0  # the delay
        self.ticks_per_step = 1
        self._waiting: collections.deque[Tensor] = collections.deque()
        self._is_inside = False
        self._calls = 0
        compute = getattr(task, _COMPUTES, None)

        def late(*given: Any, **named: Any) -> Any:
            if given and isinstance(given[0], Tensor):
                self._calls += 1
                given = (self._late(given[0]), *given[1:]) if self._is_inside else given
            return compute(*given, **named)  # type: ignore[misc]

        if compute:
            vars(task)[_COMPUTES] = late

    def calibrate(self, step: Callable[[], object]) -> None:
        """Counts how often one call of `step` computes torques."""
        self._calls = 0
        step()
        self._is_inside, self.ticks_per_step = self._calls > 1, max(1, self._calls)

    def restart(self) -> None:
        self._waiting.clear()

    def for_step(self, actions: Tensor) -> Tensor:
        return actions if self._is_inside else self._late(actions)

    def _late(self, actions: Tensor) -> Tensor:
        """An episode's first action arrives at once."""
        if not self.ticks:
            return actions
        self._waiting.extend([actions.clone()] * (self.ticks + 1 - len(self._waiting)))
        return self._waiting.popleft()


class Steering:
    """Puts the user's command in the place of the task's own, just before the task reads it."""

    def __init__(self, task: Any) -> None:
        self._task = task
        self._command: Tensor | None = None
        self._own: Tensor | None = None  # as they were when the user took over
        for name in _READ_COMMANDS:
            call_before(task, name, self._apply)

    def steer(self, command: Sequence[float] | None) -> None:
        commands = self._task.commands
        if self._command is None:
            self._own = commands[:, :3].clone()
        self._command = None if command is None else commands.new_tensor(command)
        commands[:, :3] = self._own if self._command is None else self._command

    def _apply(self) -> None:
        if self._command is not None:
            self._task.commands[:, :3] = self._command

"""Some tasks start their episode clocks at random, to spread out the resets of training. That cuts episodes short."""

from __future__ import annotations

import contextlib
import functools
import logging
from typing import Callable, Iterator

from torch import Tensor

from isaac_eval.envs.common.conversion import layers_of

log = logging.getLogger(__name__)


def rewind(clocks: Tensor, where: Tensor | slice = slice(None)) -> None:
    """Sets episode clocks back to 0, and says so once."""
    if clocks[where].any():
        _tell_once()
        clocks[where] = 0


@functools.lru_cache(maxsize=None)
def _tell_once() -> None:
    log.info("The task does not start its episode clock at 0. It is set to 0 here, so that episodes are whole.")


@contextlib.contextmanager
def after_each_call(task: object, method: str, then: Callable[[], object]) -> Iterator[None]:
    """The task's own calls of that method, if it has one, are followed by `then`."""
    original, own = getattr(task, method, None), vars(task)
    if original is None or method in own:
        yield
        return

    def followed(*given: object, **named: object) -> object:
        returned = original(*given, **named)
        then()
        return returned

    own[method] = followed
    try:
        yield
    finally:
        del own[method]


@contextlib.contextmanager
def lab_clock_at_zero(env: object) -> Iterator[None]:
    """Keeps the episode clocks at 0 during the `reset` of an env of Isaac Lab's kind. Any other is left alone."""
    tasks = [layer for layer in layers_of(env) if "episode_length_buf" in dir(layer)]
    if not tasks:
        yield
        return

    task = tasks[-1]
    # At once, since the first observation may show the time.
    with after_each_call(task, "_reset_idx", lambda: rewind(task.episode_length_buf)):
        yield
    rewind(task.episode_length_buf)

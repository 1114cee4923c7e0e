"""The loop that plays episodes. It is handed its parts, and knows no flag and no file."""

from __future__ import annotations

import contextlib
import random
from typing import Callable, Iterator, Protocol, Sequence

import numpy as np
import torch

from isaac_eval.scoring.statistics import Episodes
from isaac_eval.scoring.stepper import Stepper

_GPU_BURST = 16  # steps between two reads from the device


class Witness(Protocol):
    """Looks on without changing anything."""

    def see(self, stepper: Stepper, step: int) -> None:
        """Called after the reset, with step 0, and after each step."""

    def round_ended(self, episodes: Episodes) -> None: ...


def play(
    stepper: Stepper,
    episodes: int,
    seed: int,
    max_steps: int,
    witnesses: Sequence[Witness] = (),
    pause: Callable[[], None] = lambda: None,
) -> Episodes:
    """Exactly that many episodes, in rounds of one for each env. `pause` is called while the device is idle."""
    spec, rounds = stepper.env.spec, []
    burst = 1 if spec.device == "cpu" else _GPU_BURST
    for played in range(0, episodes, spec.num_envs):
        envs = min(spec.num_envs, episodes - played)
        stepper.start(seed + played, envs)
        for step in range(max_steps + 1):
            if step:
                stepper.step()
            for witness in witnesses:
                witness.see(stepper, step)
            if step % burst == 0:
                if stepper.tally.is_over():
                    break
                pause()
        rounds.append(stepper.tally.episodes(envs))
        for witness in witnesses:
            witness.round_ended(rounds[-1])
    return Episodes.joined(rounds)


@contextlib.contextmanager
def isolated(device: str) -> Iterator[None]:
    """For a caller that is also training: its generators are put back, and its torch modes change no score."""
    python_state, numpy_state = random.getstate(), np.random.get_state()
    in_use = torch.cuda.is_initialized() or device != "cpu"
    try:
        with contextlib.ExitStack() as stack:
            stack.enter_context(torch.random.fork_rng(devices=range(torch.cuda.device_count()) if in_use else []))
            if device != "cpu":
                stack.enter_context(torch.cuda.device(device))
            stack.enter_context(torch.autocast(device.partition(":")[0], enabled=False))
            stack.enter_context(torch.inference_mode(False))
            stack.enter_context(torch.no_grad())
            yield
    finally:
        random.setstate(python_state)
        np.random.set_state(numpy_state)

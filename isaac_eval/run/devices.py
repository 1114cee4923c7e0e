"""Device names as users write them, checked against the machine. These import torch only when they must."""

from __future__ import annotations

import functools
import logging
import re
from typing import NamedTuple

from isaac_eval.errors import UsageError
from isaac_eval.settings import Job
from isaac_eval.store.device_kinds import AUTO_DEVICE

log = logging.getLogger(__name__)


class Reason(NamedTuple):
    """Why a device was chosen: the end of a sentence that names it."""

    text: str
    warns: bool = False


def starting_device(job: Job, kept: str) -> tuple[str, Reason | None]:
    """The scorer's device, as far as it can be settled without timing anything. device_choice.py does the rest."""
    if job.eval.device not in AUTO_DEVICE:
        return resolve_device(job.eval.device, "eval.device"), None
    first = resolve_device("auto", "eval.device")
    if first == "cpu":
        lost = f"this run was scored on {kept}, but no GPU can be used here. The two kinds of score are ranked apart."
        return "cpu", None if kept in ("", "cpu") else Reason(lost, warns=True)
    device = resolve_device("auto", "eval.device", job.training_device)
    if not kept:
        if device == "cpu":
            return device, Reason("training's simulator runs there too.")
        return device, None if job.follow else Reason("no run is followed, so eval.gpu_share does not apply.")
    if kept == "cpu" or job.training_device in ("", "cpu"):  # otherwise the card that training now uses
        try:
            device = resolve_device(kept, "eval.device")
        except UsageError:  # this machine has fewer cards
            device = first
    return device, Reason("this run keeps to the kind of device that it was scored on. eval.device= changes that.")


def resolve_device(name: object, setting: str, default: str = "") -> str:
    """`cpu` or `cuda:N`. An empty name, or `auto`, is the default, or else CUDA where there is one."""
    name = default if name in ("", "auto") else name
    if name == "cpu":
        return "cpu"
    match = re.fullmatch(r"|(?:cuda|gpu)(?::(\d+))?", str(name))
    if not match:
        raise UsageError(f"{setting}={name} is no device. Use cpu, or cuda:0 for the first GPU.")
    import torch

    count = torch.cuda.device_count() if torch.cuda.is_available() else 0
    if name == "":
        return "cuda:0" if count else "cpu"
    index = int(match[1] or 0)
    if index >= count:
        present = f"only {count} CUDA device(s), numbered from 0" if count else "no CUDA device"
        raise UsageError(
            f"{setting}={name}, but torch finds {present} on this machine. Use {setting}=cpu, or leave it out."
        )
    return f"cuda:{index}"


def simulator_device(simulator: str, name: object, setting: str, default: str = "") -> str:
    """As `resolve_device`, for a device that this simulator is to run on. Only the built-in one needs Warp for CUDA."""
    device = resolve_device(name, setting, default)
    problem = _warp_problem(device) if simulator == "mujoco" and device != "cpu" else ""
    if not problem:
        return device
    if name not in ("", "auto"):
        raise UsageError(f"{setting}={name}, but the built-in simulator can only use {setting}=cpu here. {problem}")
    _warn_once(f"The built-in simulator runs on the CPU, not on {device}. {problem}")
    return "cpu"


def _warp_problem(device: str) -> str:
    try:
        from isaac_eval.physics.warp_driver import cuda_problem
    except ImportError as error:
        return f"Warp cannot be imported ({error}). Install it: pip install mujoco-warp==3.14.0"
    return cuda_problem(int(device.partition(":")[2]))


@functools.lru_cache(maxsize=None)
def _warn_once(message: str) -> None:
    log.warning("%s", message)

"""eval.device=auto: the GPU where it meets eval.target_lag within eval.gpu_share, or else a CPU that is faster."""

from __future__ import annotations

import dataclasses
import math
from typing import Callable

from isaac_eval.envs import registry
from isaac_eval.errors import UsageError
from isaac_eval.results.kept_device import keep_device
from isaac_eval.run.devices import Reason
from isaac_eval.run.spec import RunSpec
from isaac_eval.settings import EvalSettings


def choose_device(resolved: RunSpec, seconds_per_score: Callable[[RunSpec], float]) -> RunSpec:
    """The run on the device that suits it.

    `seconds_per_score` gives the GPU's own seconds, or those on the CPU's threads. Nothing is written.
    """
    settings = resolved.job.eval
    if resolved.device == "cpu" or resolved.kept_device or not resolved.job.follow:
        return resolved
    may_move = resolved.is_auto and resolved.has_cpu_simulator
    gpu_seconds, failure = _attempt(seconds_per_score, resolved) if may_move else (seconds_per_score(resolved), "")
    if failure:
        # A mistake in the config fails here too, and is then reported as itself.
        seconds = seconds_per_score(resolved.on("cpu"))
        text = f"a score takes {_shown(seconds)} there, and {resolved.device} failed: {failure}"
        return dataclasses.replace(resolved, device="cpu", reason=Reason(text, warns=True))

    cpu_seconds, cpu_note = math.inf, ""
    if may_move and not _meets_target(gpu_seconds, settings):
        cpu_seconds, failure = _attempt(seconds_per_score, resolved.on("cpu"))
        cpu_note = f"the CPU failed ({failure})" if failure else ""
    elif resolved.is_auto and not resolved.has_cpu_simulator:
        cpu_note = f"{registry.title(resolved.simulator)} is not moved to the CPU"
    device, reason = decide(resolved.device, gpu_seconds, cpu_seconds, settings, cpu_note)
    return dataclasses.replace(resolved, device=device, reason=reason)


def decide(
    gpu: str, gpu_seconds: float, cpu_seconds: float, settings: EvalSettings, cpu_note: str = ""
) -> tuple[str, Reason]:
    """The device, and why. `cpu_seconds` is infinite where the CPU is no option, and `cpu_note` may then say why."""
    paced = gpu_seconds / settings.gpu_share
    on_gpu = f"{_shown(paced)} at eval.gpu_share={settings.gpu_share:g}"
    target = f"eval.target_lag={settings.target_lag:g}"
    if _meets_target(gpu_seconds, settings):
        return gpu, Reason(f"a score takes {on_gpu}, within {target}.")
    if cpu_seconds < paced:
        figures = f"a score takes {_shown(cpu_seconds)} there, and on {gpu} {on_gpu}"
        if cpu_seconds <= settings.target_lag:
            return "cpu", Reason(f"{figures}, which misses {target}.")
        remedy = _remedy(gpu_seconds, settings, f"eval.device={gpu} ")
        return "cpu", Reason(f"{figures}. Both miss {target}. {remedy}", warns=True)
    on_cpu = f"on the CPU it takes {_shown(cpu_seconds)}" if cpu_seconds < math.inf else cpu_note
    figures = f"a score takes {on_gpu}, which misses {target}" + (f", and {on_cpu}" if on_cpu else "")
    return gpu, Reason(f"{figures}. {_remedy(gpu_seconds, settings)}", warns=True)


def keep_choice(resolved: RunSpec) -> None:
    """Stores the run's device.

    For the scorer that holds the folder and owns its best. Only an explicit eval.device replaces a kept one.
    """
    keep_device(resolved.run.out, resolved.kept_device or resolved.device)


def _meets_target(gpu_seconds: float, settings: EvalSettings) -> bool:
    return gpu_seconds / settings.gpu_share <= settings.target_lag


def _remedy(gpu_seconds: float, settings: EvalSettings, also: str = "") -> str:
    share = gpu_seconds / settings.target_lag
    if share > 1:
        return "Even the whole GPU would miss it: lower eval.episodes or eval.max_steps."
    scale = 10 ** (1 - math.floor(math.log10(share)))  # two digits, rounded up so that the share is enough
    return f"The target needs {also}eval.gpu_share={math.ceil(share * scale) / scale:g}."


def _attempt(seconds_per_score: Callable[[RunSpec], float], resolved: RunSpec) -> tuple[float, str]:
    """The seconds, or else what went wrong. Only as text, since a traceback would hold on to the simulator's memory."""
    try:
        return seconds_per_score(resolved), ""
    except Exception as error:  # torch, Warp and the user's env each have their own
        kind = "" if isinstance(error, UsageError) else f"{type(error).__name__}: "
        return math.inf, kind + str(error).strip().partition("\n")[0]


def _shown(seconds: float) -> str:
    return f"{seconds:.0f} s" if seconds >= 10 else f"{seconds:.2g} s"

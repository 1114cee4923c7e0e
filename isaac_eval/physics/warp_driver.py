"""Whether Warp can use a GPU that torch can. Each brings its own CUDA, and Warp's may need a newer driver or card."""

from __future__ import annotations

import warp as wp

_CUDA_12_BUILD = "install a Warp for CUDA 12: pip install warp-lang==1.17.0"
_FIRST_DRIVERS = {12: "R525", 13: "R580"}


def start_warp() -> None:
    """Starts Warp without its banner, its line for each module, or the warning that `cuda_problem` gives."""
    if wp.config.log_level == wp.LOG_INFO:
        wp.config.log_level = wp.LOG_WARNING
    with wp.ScopedLogLevel(wp.LOG_ERROR if wp.config.log_level == wp.LOG_WARNING else wp.config.log_level):
        wp.init()


def cuda_problem(index: int) -> str:
    """Why Warp cannot use this GPU and what would mend that, in two sentences. Empty if it can."""
    start_warp()
    name, toolkit, driver = f"Warp {wp.__version__}", wp.get_cuda_toolkit_version(), wp.get_cuda_driver_version()
    if toolkit is None:
        return f"{name} was built without CUDA. Install PyPI's build: pip install --force-reinstall --no-deps warp-lang"
    if index < wp.get_cuda_device_count():
        card, oldest = wp.get_cuda_device(index), min(wp.get_cuda_supported_archs())
        if card.arch >= oldest:
            return ""
        remedy = f"For that card, {_CUDA_12_BUILD}" if toolkit[0] > 12 else "Use a newer card"
        return f"{name} needs a GPU of sm_{oldest} or later, and the {card.name} is sm_{card.arch}. {remedy}"
    if driver is None:
        return f"{name} cannot start the NVIDIA driver. Check it with nvidia-smi"
    if driver[0] < toolkit[0]:
        wanted = _FIRST_DRIVERS.get(toolkit[0], f"one for CUDA {toolkit[0]}")
        other_way = f", or {_CUDA_12_BUILD}" if driver[0] == 12 else ""
        return (
            f"{name} is built for CUDA {toolkit[0]}, and the NVIDIA driver supports only {driver[0]}.{driver[1]}. "
            f"Update the driver to {wanted} or later{other_way}"
        )
    return f"{name} finds {wp.get_cuda_device_count()} CUDA device(s), numbered from 0. Check CUDA_VISIBLE_DEVICES"

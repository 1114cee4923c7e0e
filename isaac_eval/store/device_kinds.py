"""Scores from the CPU and from a GPU are not ranked together. All GPUs are one kind."""

from __future__ import annotations

from typing import Mapping

from isaac_eval.trees import fingerprint

AUTO_DEVICE = ("auto", "")  # values of eval.device that leave the kind open
ON_A_GPU = {"device_kind": "gpu"}  # joins the settings of a score; the CPU adds nothing, so that its ids never changed


def gpu_id(cpu_id: object) -> str:
    """The settings_id of the same settings on a GPU."""
    return fingerprint({"settings_id": cpu_id, **ON_A_GPU})


def settings_id_of(measured: Mapping[str, object]) -> str:
    cpu_id = fingerprint({key: value for key, value in measured.items() if key not in ON_A_GPU})
    return gpu_id(cpu_id) if "device_kind" in measured else cpu_id

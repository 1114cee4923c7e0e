"""device.json: where a run is scored. On the other kind of device, every checkpoint would be scored again."""

from __future__ import annotations

import contextlib
import re

from isaac_eval.errors import UsageError
from isaac_eval.results.reader import RunResults
from isaac_eval.store.files import read_json, write_json
from isaac_eval.store.layout import OutFolder


def kept_device(out: OutFolder) -> str:
    """The run's device, `cpu` or `cuda:N`, or empty if it has none yet. Without the file, the results tell."""
    try:
        return _valid(read_json(out.device).get("device")) or _valid(_device_of_best(out))
    except (OSError, UsageError):  # a scorer refuses such a folder by itself, and others can do without it
        return ""


def keep_device(out: OutFolder, device: str) -> None:
    """Writes device.json. For the holder of the folder's lock. Scoring goes on whether or not this can be written."""
    if read_json(out.device).get("device") != device:
        with contextlib.suppress(OSError):
            write_json(out.device, {"device": device})


def _device_of_best(out: OutFolder) -> str:
    """The device of the best's score, or else that of the last score."""
    results = RunResults.read(out)
    scores = results.scores(results.current())
    if results.best and results.best["weights"] in scores:
        return scores[results.best["weights"]].device
    return list(scores.values())[-1].device if scores else ""


def _valid(device: object) -> str:
    return str(device) if re.fullmatch(r"cpu|cuda:\d+", str(device)) else ""

"""status.json: what the scorer is doing, for the viewer and for scripts."""

from __future__ import annotations

import contextlib
import time

from isaac_eval.scoring.reporter import Reporter
from isaac_eval.store.best_record import ScorerStatus
from isaac_eval.store.files import write_json
from isaac_eval.store.layout import OutFolder
from isaac_eval.store.presence import this_process


class StatusFile(Reporter):
    def __init__(self, out: OutFolder) -> None:
        self._path = out.status
        self._process = this_process()

    def status(self, status: ScorerStatus) -> None:
        with contextlib.suppress(OSError):  # a full disk is reported where it loses something
            write_json(self._path, {**self._process, **status, "updated": time.time()}, durable=False)

"""Keeps usd/latest.usdc showing the newest checkpoint."""

from __future__ import annotations

import logging
import time
from pathlib import Path
from typing import TYPE_CHECKING, Callable

from isaac_eval.outputs.usd_stage import write_stage
from isaac_eval.scoring.reporter import Reporter
from isaac_eval.store.best_record import ScorerStatus, ScorerSummary
from isaac_eval.store.files import remove_drafts, write_bytes
from isaac_eval.store.records import Headline, Result, is_nominal_score, named, spread_columns
from isaac_eval.terminal import short_path

if TYPE_CHECKING:
    from isaac_eval.outputs.episode_source import EpisodeSource

log = logging.getLogger(__name__)

_BACKLOG_SHARE = 0.1  # of the time, while checkpoints wait
_RETRY_SECONDS = 10.0


class UsdFile(Reporter):
    """Writes the newest checkpoint's episodes as a USD stage, or with `single` those of the job's one checkpoint."""

    def __init__(
        self, folder: Path, task: str, source: EpisodeSource, alive: Callable[[], None], single: bool = False
    ) -> None:
        self._path = folder / "latest.usdc"
        self._task = task
        self._source = source
        self._alive = alive
        self._single = single
        self._wanted: Headline | None = None
        self._shown = ""
        self._rested_at = 0.0
        self._failing = False
        remove_drafts(folder)

    def result(self, result: Result) -> None:
        if self._single and is_nominal_score(result):
            self._wanted = result
            self._write()

    recalled = result

    def status(self, status: ScorerStatus) -> None:
        if not self._single and status["state"] != "stopped":
            self._wanted = status["newest"]
            if time.monotonic() >= self._rested_at:
                self._write()

    def idle(self) -> None:
        if not self._failing or time.monotonic() >= self._rested_at:
            self._write()

    def finish(self, summary: ScorerSummary) -> None:
        self._write()

    def _write(self) -> None:
        score, started = self._wanted, time.monotonic()
        if not score or score["weights"] == self._shown:
            return
        failed_before, self._failing, self._rested_at = self._failing, True, started + _RETRY_SECONDS
        replays = self._source.replays(score["weights"])
        if not replays:
            return
        try:
            self._path.parent.mkdir(exist_ok=True)
            write_stage(self._path, replays, self._metadata(score), self._alive)
            if not self._shown:
                write_bytes(self._path.with_name("open_in_omniverse.py"), script_for(self._path), durable=False)
                log.info("USD: %s", short_path(self._path))
        except OSError as error:
            if not failed_before:
                log.warning("The USD stage stays as it was, and scoring goes on. %s. Is there room for it?", error)
            return
        self._shown, self._failing = score["weights"], False
        self._rested_at = started + (time.monotonic() - started) / _BACKLOG_SHARE

    def _metadata(self, score: Headline) -> dict[str, object]:
        return {
            "task": self._task,
            **named(score),
            "checkpoint": score["checkpoint"].encode(errors="replace").decode(),  # a file's name may be any bytes
            "return_mean": score["return"]["mean"],
            **spread_columns("return", score["return"]),
        }


def script_for(stage: Path) -> bytes:
    """The script that follows this stage from Omniverse's Script Editor."""
    source = Path(__file__).with_name("omniverse.py").read_text(encoding="utf-8")
    return f"{source}\n\nfollowing = follow_in_omniverse({str(stage)!a})\n".encode()

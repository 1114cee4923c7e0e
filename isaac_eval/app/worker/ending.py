"""What follows the scorer's answer when training has ended: the report, the paths, and the viewer."""

from __future__ import annotations

import contextlib
import dataclasses
import functools
import logging
from pathlib import Path

from isaac_eval.app.commands import score_command, tensorboard_command, view_command
from isaac_eval.app.worker.supervised import Outcome, ViewerProcess
from isaac_eval.errors import UsageError
from isaac_eval.outputs.console import show_standing
from isaac_eval.outputs.video.store import BEST, TIMELAPSE, current_videos
from isaac_eval.run.given_config import save_given_config
from isaac_eval.settings import Job
from isaac_eval.store.best_record import BestRecord
from isaac_eval.store.layout import RunFolder
from isaac_eval.terminal import Terminal, short_path
from isaac_eval.trainers.registry import run_folder

log = logging.getLogger(__name__)


class Ending:
    """What follows the end of training.

    It is a Worker's `ending`. Training has succeeded by then, so nothing that fails here is raised.
    """

    def __init__(self, job: Job, terminal: Terminal) -> None:
        self._job = job
        self._terminal = terminal

    @functools.cached_property
    def _run(self) -> RunFolder:
        """The run's folder. It is not looked up before the end, since an empty one does not tell its trainer."""
        return run_folder(self._job)

    def __call__(self, outcome: Outcome) -> None:
        try:
            self._conclude(outcome)
        except Exception as error:
            log.warning("Cannot list what was made: %s: %s. See %s.", type(error).__name__, error, self._run.out.root)

    def _conclude(self, outcome: Outcome) -> None:
        viewer, line = outcome.viewer, self._terminal.line
        best = outcome.summary["best"] if outcome.summary and outcome.summary["succeeded"] else None
        stays = self._job.viewer.stay and not outcome.interrupted
        if viewer and not stays:
            viewer.begin_stopping()
        self._list(best, self._write_report() if best else None)
        if viewer and stays:
            self._stay(viewer)
        if viewer:
            viewer.stop()
        if not best and not outcome.interrupted:
            return  # the cause has been told, and the commands would meet it too
        job = self._with_config_on_disk()
        if outcome.interrupted:
            line("\nStopped. To finish what was skipped:")
            line(score_command(job), "bold")
        line(f"\nTo open the viewer{' again' if viewer else ''}:")
        line(view_command(job), "bold")

    def _write_report(self) -> Path | None:
        target = self._run.out.root / "report.html"
        try:
            from isaac_eval.app.report import report

            report([self._job], str(target))
        except Exception as error:
            log.warning("%s", error if isinstance(error, UsageError) else f"Cannot write the report: {error!r}.")
            return None
        return target

    def _list(self, best: BestRecord | None, report: Path | None) -> None:
        out, videos = self._run.out, self._run.out.root / "videos"
        filmed = {path.name: path for path in current_videos(videos, best)} if best and self._job.capture_video else {}
        paths = {
            "Best": out.best_checkpoint if best else None,
            "Report": report,
            "Video": filmed.get(BEST),
            "Time-lapse": filmed.get(TIMELAPSE) if BEST in filmed else None,  # which is made after it
            "USD": out.root / "usd" / "latest.usdc" if self._job.usd else None,
            "Results": out.results,
            "Checkpoints": self._run.root / self._run.format.folder,
        }
        rows = {name: short_path(path) for name, path in paths.items() if path and path.exists()}
        rows["TensorBoard"] = tensorboard_command(self._run)
        width = max(map(len, rows))
        self._terminal.line("".join(f"\n{name:<{width}}  {text}" for name, text in rows.items()))
        if best and best["caveats"]:  # the scorer's own word on it may have scrolled away
            self._terminal.line("")
            show_standing(self._terminal, best)

    def _stay(self, viewer: ViewerProcess) -> None:
        with contextlib.suppress(KeyboardInterrupt):
            url = viewer.url()
            if url:
                self._terminal.line(f"\nThe viewer stays up until Ctrl-C: {url}", "bold")
                viewer.wait()

    def _with_config_on_disk(self) -> Job:
        """The job with its config in a file, since a command cannot carry one that was given as data."""
        if self._job.inline_config and (path := save_given_config(self._job)):
            return dataclasses.replace(self._job, run_config=str(path))
        return self._job

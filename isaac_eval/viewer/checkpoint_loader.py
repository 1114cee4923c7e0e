"""The thread that reads the run folder, so that the thread that simulates never waits for a disk."""

from __future__ import annotations

import dataclasses
import logging
import threading
import time
from typing import TYPE_CHECKING, Callable, NamedTuple

from isaac_eval.errors import InvalidCheckpoint
from isaac_eval.formats.checkpoint import Checkpoint
from isaac_eval.formats.training_curve import TrainingCurve
from isaac_eval.settings import EvalSettings
from isaac_eval.store.layout import RunFolder
from isaac_eval.viewer.checkpoint_files import CheckpointFile, CheckpointIndex
from isaac_eval.viewer.run_status import UNREAD, RunStatusReader

if TYPE_CHECKING:
    from isaac_eval.policy.policy import StagedWeights

log = logging.getLogger(__name__)

NEWEST, BEST, NOBODY = "Newest", "Best", "Nobody"
ONLY_FILE = "This file"  # takes the place of NEWEST where one file is viewed, and no folder
MAIN, GHOST = "main", "ghost"

Verify = Callable[[Checkpoint], "StagedWeights"]


class LoadedCheckpoint(NamedTuple):
    """Weights that are ready to play, and where they came from."""

    choice: str  # that it answers
    verify: Verify  # of the network that it fits
    file: CheckpointFile
    weights: StagedWeights


class CheckpointLoader:
    """Keeps `status` current and loads the chosen checkpoints, while `watched` is set.

    `deliver` is called on its thread, and its methods on any other. `locate` is asked again later, since a folder that
    is still empty does not tell its trainer.
    """

    def __init__(
        self,
        locate: Callable[[], tuple[RunFolder, TrainingCurve]],
        settings: EvalSettings,
        deliver: Callable[[str, LoadedCheckpoint], None],
    ) -> None:
        self._locate = locate
        run, curve = locate()
        self.status = UNREAD
        self.default_choice = ONLY_FILE if run.only else NEWEST
        self.choices = {MAIN: self.default_choice, GHOST: NOBODY}
        self.verify: Verify | None = None
        self.watched = threading.Event()
        self._settings = settings
        self._deliver = deliver
        self._open(run, curve)
        self._own_settings = ""
        self._delivered: dict[str, tuple[str, CheckpointFile]] = {}
        self._delivered_for: Verify | None = None
        self._next_status = 0.0
        self._closing = False
        self._thread = threading.Thread(target=self._run, name="loader", daemon=True)
        self._thread.start()

    def _open(self, run: RunFolder, curve: TrainingCurve) -> None:
        self._format = run.format
        self._status_reader = RunStatusReader(run, curve)
        self._index = CheckpointIndex(run, self._settings)

    def attach(self, verify: Verify | None, settings_id: str = "") -> None:
        """Load every choice again, for this network."""
        self.verify, self._own_settings = verify, settings_id
        self._index.wake.set()

    def choose(self, role: str, choice: str) -> None:
        """Load this for a role: the default choice, BEST, NOBODY or a file's label."""
        self.choices[role] = choice
        self._delivered.pop(role, None)
        self._index.wake.set()

    def close(self) -> None:
        self._closing = True
        self.watched.set()
        self._index.wake.set()
        self._thread.join()
        self._index.close()

    def _run(self) -> None:
        while self.watched.wait() and not self._closing:
            try:
                self._catch_up()
            except Exception as error:  # whatever is in the folder, the page says so and stays alive
                trouble = f"Cannot read the run folder: {type(error).__name__}: {error}"
                if trouble != self.status.trouble:
                    log.warning("%s", trouble)
                self.status = dataclasses.replace(self.status, trouble=trouble)
            if self._index.wake.wait(min(self._settings.poll_seconds, 0.5)):
                time.sleep(0.005)  # one save is a burst of events

    def _catch_up(self) -> None:
        verify = self.verify
        if verify is not self._delivered_for or (not verify and time.monotonic() >= self._next_status):
            run, curve = self._locate()
            if run.format != self._format:
                self._index.close()
                self._open(run, curve)
        index = self._index
        if verify is not self._delivered_for:
            self._delivered, self._delivered_for = {}, verify
            index.forget_faults()
        index.refresh()
        for role, choice in list(self.choices.items()):
            while verify and not self._closing and not self._load(role, choice, verify):
                pass
        if time.monotonic() >= self._next_status:
            self._next_status = time.monotonic() + self._settings.poll_seconds
            status = self._status_reader.read(self._own_settings)
            index.adopt_rejections(status.rejected)
            files = index.by_label(status.kept.values())
            self.status = dataclasses.replace(status, files=files, rejections=index.rejections())

    def _load(self, role: str, choice: str, verify: Verify) -> bool:
        """Deliver the chosen file, if it is new. False if a file proved invalid, so that another may be the newest."""
        last = self._delivered.get(role)
        shown = last[1] if last and last[0] == choice else None
        if choice == self.default_choice:
            file = self._index.newest(shown)
        else:
            file = self.status.best_file if choice == BEST else shown or self.status.files.get(choice)
        if not file or file == shown or not self._index.is_sound(file):
            return True
        try:
            checkpoint = self._format.read(file.path, self._settings.limits)
            weights = verify(checkpoint)
        except (InvalidCheckpoint, OSError) as error:
            self._index.reject(file, error)
            return False
        self._delivered[role] = (choice, file)
        self._deliver(role, LoadedCheckpoint(choice, verify, file._replace(epoch=checkpoint.epoch), weights))
        return True

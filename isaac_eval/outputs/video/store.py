"""The videos/ folder: the names of its files, what they show, and its size."""

from __future__ import annotations

import re
import shutil
from pathlib import Path
from typing import NamedTuple

from isaac_eval.outputs.video.thinning import spread
from isaac_eval.store.best_record import BestRecord
from isaac_eval.store.files import read_json, remove_drafts, replacing, write_json
from isaac_eval.store.records import Headline
from isaac_eval.trees import fingerprint

BEST, TIMELAPSE = "best.mp4", "timelapse.mp4"
_CHECKPOINT_VIDEO = re.compile(r"epoch_(\d+)_[0-9a-f]{8}(_[0-9a-f]+)?\.mp4")


class Content(NamedTuple):
    """What a video shows. The first release noted no `figures`."""

    subject: str  # a checkpoint's weights, or a digest of a time-lapse's chapters
    figures: str  # a digest of the return in the caption, or the settings_id of a time-lapse's scores

    @classmethod
    def of(cls, score: Headline) -> Content:
        """The content of this checkpoint's video."""
        return cls(score["weights"], fingerprint(score["return"]))


def _index(folder: Path) -> dict[str, list[str]]:
    """The subject, the look and the figures of each video, by its file's name."""
    return read_json(folder / "index.json").get("shows", {})


def shown_in(video: Path) -> Content:
    """What this video shows. Each part is empty where it is not known."""
    subject, _, figures = [*_index(video.parent).get(video.name, []), "", "", ""][:3]
    return Content(subject, figures)


def current_videos(folder: Path, best: BestRecord) -> list[Path]:
    """best.mp4 and timelapse.mp4, less one that is missing, or shows another best or other figures."""
    is_current = {
        BEST: shown_in(folder / BEST) in (Content.of(best), Content(best["weights"], "")),
        TIMELAPSE: shown_in(folder / TIMELAPSE).figures in (best["settings_id"], ""),
    }
    return [folder / name for name in is_current if is_current[name] and (folder / name).is_file()]


class VideoStore:
    """Names the files in videos/, remembers what each shows, and keeps the folder within its size.

    `look` changes with whatever changes a video, and those made under another are made again when they are needed.
    `mark` goes into the names of videos that must not replace those of the run's own settings.
    """

    def __init__(self, folder: Path, look: str, max_mb: float, mark: str = "") -> None:
        self.folder = folder
        self.best = folder / BEST
        self.timelapse = folder / TIMELAPSE
        self._look = look
        self._max_bytes = max_mb * 2**20
        self._mark = f"_{mark}" if mark else ""
        remove_drafts(folder)
        self._shows = _index(folder)

    def path(self, score: Headline) -> Path:
        """Where this checkpoint's video goes."""
        return self.folder / f"epoch_{max(0, score['epoch'])}_{score['weights'][:8]}{self._mark}.mp4"

    def holds(self, path: Path, content: Content) -> bool:
        """Whether this file exists and shows this content, in the current look."""
        return self._shows.get(path.name) == [content.subject, self._look, content.figures] and path.exists()

    def note(self, path: Path, content: Content) -> None:
        """Records what a file that was just written shows. Others may be deleted to make room for it."""
        self._shows[path.name] = [content.subject, self._look, content.figures]
        self._make_room(path)
        self._shows = {name: shown for name, shown in self._shows.items() if (self.folder / name).exists()}
        write_json(self.folder / "index.json", {"shows": self._shows}, durable=False)

    def copy_to_best(self, score: Headline) -> None:
        """Makes this checkpoint's video best.mp4."""
        with replacing(self.best, durable=False) as draft:
            shutil.copyfile(self.path(score), draft)
        self.note(self.best, Content.of(score))

    def _make_room(self, spared: Path) -> None:
        """Deletes checkpoints' videos where they stand closest together. The last stays, as does what is not ours."""
        matches = map(_CHECKPOINT_VIDEO.fullmatch, sorted(path.name for path in self.folder.iterdir()))
        epochs = {self.folder / match[0]: int(match[1]) for match in matches if match}
        sizes = {path: path.stat().st_size for path in (*epochs, self.best, self.timelapse) if path.exists()}
        excess, paths = sum(sizes.values()) - self._max_bytes, list(epochs)
        while excess > 0 and len(paths) > 1:
            staying = set(spread([epochs[path] for path in paths], len(paths) - 1))
            path = paths.pop(next(index for index in range(len(paths)) if index not in staying))
            if path != spared:
                path.unlink()
                excess -= sizes[path]

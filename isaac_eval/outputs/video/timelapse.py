"""A few seconds of each of a few checkpoints, kept on disk since those are pruned, and joined at the end."""

from __future__ import annotations

import contextlib
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Generator, Sequence

from PIL import Image

from isaac_eval.outputs.video.captions import Caption, score_lines
from isaac_eval.outputs.video.frames import FrameSource, Tick
from isaac_eval.outputs.video.thinning import spread
from isaac_eval.store.files import remove_drafts
from isaac_eval.store.records import Headline

CHAPTERS = 8
CHAPTER_SECONDS = 2.5
_CURVE_POINTS = 100


def _progress(score: Headline) -> int:
    return max(0, score["frame"] or score["epoch"])


@dataclass(frozen=True)
class Timelapse:
    """The chapters of a run's time-lapse, each a few seconds of one checkpoint."""

    folder: Path
    settings_id: str
    frame_source: FrameSource
    seconds: float

    def path(self, score: Headline) -> Path:
        """Where this checkpoint's chapter goes."""
        return self.folder / f"{_progress(score)}_{score['weights']}_{self.settings_id}{self.frame_source.suffix}"

    def offer(self, score: Headline, tick: Tick) -> None:
        """Keeps a chapter of this checkpoint if it fills a wider gap than one that is there."""
        self.folder.mkdir(exist_ok=True)
        held = [*(path for path in self._held() if path != self.path(score)), self.path(score)]
        wanted = {held[index] for index in spread([int(path.name.partition("_")[0]) for path in held], CHAPTERS)}
        if self.path(score) in wanted:
            self._save(score, tick)
            if self.path(score).exists():
                self._retain(wanted)

    def complete(self, scores: Sequence[Headline], available: set[str], tick: Tick) -> list[Headline]:
        """The chapters, in order. Those missing are made from the weights that are still `available`."""
        self.folder.mkdir(exist_ok=True)
        held = set(self._held())
        candidates = [score for score in scores if self.path(score) in held or score["weights"] in available]
        chosen = [candidates[index] for index in spread([_progress(score) for score in candidates], CHAPTERS)]
        for score in chosen:
            self._save(score, tick)
        self._retain({self.path(score) for score in chosen})
        return [score for score in chosen if self.path(score).exists()]

    def pictures(
        self, chapters: Sequence[Headline], scores: Sequence[Headline], task: str, size: tuple[int, int], tick: Tick
    ) -> Generator[Image.Image, None, None]:
        """Yields the chapters' pictures, each with its caption and the learning curve of `scores`."""
        shown = [scores[index] for index in spread([_progress(score) for score in scores], _CURVE_POINTS)]
        curve = sorted({(_progress(score), score["return"]["mean"]) for score in (*shown, *chapters)})
        clips = self.frame_source.chapters([self.path(score) for score in chapters], tick)
        with contextlib.closing(clips):
            for score, clip in zip(chapters, clips):
                caption = Caption(size, score_lines(task, score), curve, _progress(score))
                yield from map(caption.on, clip)

    def _save(self, score: Headline, tick: Tick) -> None:
        if not self.path(score).exists():
            self.frame_source.save_chapter(score["weights"], self.seconds, self.path(score), tick)

    def _held(self) -> list[Path]:
        pattern = rf"\d+_\w+_{self.settings_id}{re.escape(self.frame_source.suffix)}"
        return sorted(path for path in self.folder.iterdir() if re.fullmatch(pattern, path.name))

    def _retain(self, wanted: set[Path]) -> None:
        """Deletes all chapters but these. Those from other settings stay, as their scores do."""
        remove_drafts(self.folder)
        for path in set(self._held()) - wanted:
            path.unlink()

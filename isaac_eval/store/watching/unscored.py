"""Whether a run holds a checkpoint that no scorer has dealt with. A scorer that is gone cannot say."""

from __future__ import annotations

from typing import Collection, Mapping, Optional, Tuple

from isaac_eval.store.layout import OutFolder, checkpoints_in
from isaac_eval.store.records import MissLine
from isaac_eval.store.same_run import was_copied
from isaac_eval.store.score_point import ScorePoint
from isaac_eval.store.seen import SeenFiles, Signature, signature_of

FileVersion = Tuple[str, Optional[int], Optional[float]]  # name, size and time


class UnscoredFiles:
    """Tells whether a run has checkpoints that await a score, without reading any."""

    def __init__(self, out: OutFolder) -> None:
        self._out = out
        self._seen: dict[str, tuple[Signature, str]] = {}
        self._seen_version: Signature | None = None

    def exist(self, scores: Mapping[str, ScorePoint], rejected: Collection[FileVersion]) -> bool:
        out, version = self._out, signature_of(self._out.seen)
        if not (out.source and version):  # without that cache, a second file with the same weights would look unscored
            return False
        if version != self._seen_version:
            self._seen, self._seen_version = SeenFiles(out.seen, out.source.root).entries, version
        by_name = was_copied(out)
        done = {(score.checkpoint, score.written) for score in scores.values()}
        done |= {(name, written or 0.0) for name, _, written in rejected}
        names = {name for name, _ in done}
        for path in checkpoints_in(out.source.watched, out.suffix):
            now, (then, weights) = signature_of(path), self._seen.get(str(path), (None, ""))
            if not now or path == out.best_checkpoint or out.source.passes_over(path):
                continue
            if by_name and (path.name in names or weights in scores):
                continue
            was_read = then and then[:2] == now[:2] and weights in scores
            if not was_read and (path.name, now.modified_ns / 1e9) not in done:
                return True
        return False


def file_version(miss: MissLine) -> FileVersion:
    """What tells the version of a file that got no score from its others."""
    return miss["checkpoint"], miss.get("bytes"), miss.get("written")

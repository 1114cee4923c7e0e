"""Where in its clip a policy fails, in words."""

from __future__ import annotations

from typing import Sequence

import numpy as np

from isaac_eval.store.records import EarlyEnd, Statistics


def early_ends(score: Statistics) -> str:
    """A sentence on where in the clip this score's episodes end early. Empty if none does, or if it has no clip."""
    return ends_in_words(score["along_clip"]["ends"], score["episodes"]) if "along_clip" in score else ""


def ends_in_words(ends: Sequence[EarlyEnd], episodes: int) -> str:
    """The same for these ends, among so many episodes."""
    if not ends:
        return ""
    so_far = np.cumsum([end["episodes"] for end in ends])
    median = ends[int(np.searchsorted(so_far, so_far[-1] / 2))]
    first, middle, last = (f"{end['second']:.1f}" for end in (ends[0], median, ends[-1]))
    count = f"{so_far[-1]} of {episodes} episodes {'ends' if so_far[-1] == 1 else 'end'} early"
    if first == last:
        return f"{count}, at {middle} s of the clip."
    return f"{count}, from {first} to {last} s of the clip. The median is {middle} s."

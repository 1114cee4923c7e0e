"""Named in imports=, this prints the CPU time that was spent before scoring began."""

import os

from isaac_eval.scoring.scorer import Scorer

_run = Scorer.run


def _timed_run(scorer):
    print("CPU at start", sum(os.times()[:4]), flush=True)
    return _run(scorer)


Scorer.run = _timed_run

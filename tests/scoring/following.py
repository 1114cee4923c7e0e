"""A scorer in the test's own process, stepped by hand, so that a test decides what happens between steps."""

import contextlib
import json

from isaac_eval.app.scorer.evaluators import make_evaluator
from isaac_eval.app.scorer.score import open_scorer
from isaac_eval.run.resolve import resolve
from isaac_eval.scoring.pacing import Pace
from isaac_eval.scoring.reporter import Reporter
from isaac_eval.settings import EvalSettings, Job
from tests.support import results, wait_until

QUICK = {"num_envs": 4, "episodes": 4, "retest_episodes": 0, "poll_seconds": 0.01, "settle_seconds": 1000.0}


class Follower:
    def __init__(self, scorer, evaluator):
        self.scorer, self.evaluator = scorer, evaluator

    def drain(self):
        self.notice()
        while self.scorer.step():
            pass

    def notice(self):
        self.scorer._watcher.refresh(rescan=True)

    def until(self, condition):
        wait_until(lambda: self.scorer.step() is None or condition())


@contextlib.contextmanager
def following(run, front=None, pace=None, **settings):
    resolved = resolve(Job(str(run), follow=True, eval=EvalSettings(**{**QUICK, **settings})))
    evaluator = make_evaluator(resolved)
    with open_scorer(resolved, evaluator, front or Reporter(), pace or Pace()) as (scorer, _):
        yield Follower(scorer, evaluator)


def checked_best(run):
    """best.json, after checking that best.pth and the results agree with it."""
    import isaac_eval

    best = json.loads((run / "eval" / "best.json").read_text())
    assert isaac_eval.evaluate(run / "eval" / "best.pth", episodes=1)["weights"] == best["weights"]
    assert results(run, **{key: best[key] for key in ("checkpoint", "epoch", "weights", "return")})
    return best

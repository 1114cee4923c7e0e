"""Whether a policy works at all, judged on episodes that a check has played."""

from __future__ import annotations

from isaac_eval.rollout.evaluator import Evaluator
from isaac_eval.rollout.idle import needs_idle_score
from isaac_eval.rollout.statistics import Episodes, figures
from isaac_eval.store import working


def why_not_working(evaluator: Evaluator, episodes: Episodes, rank_by: str = "return") -> str:
    """The note of the caveat `not_working` for these nominal episodes, or "". It may play a few idle ones."""
    played = figures(episodes)
    is_needed = needs_idle_score(evaluator.spec) and not working.diverges(played["metrics"])
    return working.why_not_working(played, episodes.task, evaluator.play_idle() if is_needed else None, rank_by)

"""What a scorer adds to the document of json=True. docs/settings.md lists the keys."""

from __future__ import annotations

from isaac_eval.scoring.reporter import Reporter
from isaac_eval.settings import Job
from isaac_eval.store.best_record import BestRecord, ScorerStatus, ScorerSummary
from isaac_eval.store.records import Result, ScoreLine, is_first_score
from isaac_eval.trainers.registry import run_folder


class Answer(Reporter):
    """Keeps the document that json=True prints up to date, so that it also holds after Ctrl-C or an error."""

    def __init__(self, job: Job, answer: dict[str, object]) -> None:
        run = run_folder(job)
        self._answer = answer
        self._keeps_scores = run.only is not None  # a follower's would grow without end
        self._scores: list[ScoreLine] = []
        answer.update(run=run.root, out=run.out.root, scored=0, best=None)
        if self._keeps_scores:
            answer["scores"] = self._scores

    def result(self, result: Result) -> None:
        if is_first_score(result):
            self.recalled(result)

    def recalled(self, result: ScoreLine) -> None:
        if self._keeps_scores:
            self._scores.append(result)

    def best(self, best: BestRecord) -> None:
        self._answer["best"] = best

    def status(self, status: ScorerStatus) -> None:
        self._answer["scored"] = status["scored"]

    def finish(self, summary: ScorerSummary) -> None:
        self._answer.update(summarised(summary))


def summarised(summary: ScorerSummary) -> dict[str, object]:
    """What that document says of one run."""
    return {"out": summary["out"], "scored": summary["scored"], "best": summary["best"]}

"""The eval worker's process. app/worker/supervised.py starts it."""

from __future__ import annotations

from isaac_eval.app.scorer.score import score
from isaac_eval.processes.parent_pipe import ParentPipe
from isaac_eval.progress import current_step
from isaac_eval.scoring.pacing import Pace
from isaac_eval.scoring.reporter import Relay


def main() -> None:
    pace = Pace(beat=lambda: pipe.send("beat", current_step()))
    pipe = ParentPipe(on_finish=pace.finish)
    to_parent = Relay(lambda event, *arguments: None if event == "idle" else pipe.send(event, *arguments))
    pipe.serve(lambda: score(pipe.job, to_parent, pace))


if __name__ == "__main__":
    main()

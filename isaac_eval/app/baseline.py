"""The policy that `check baseline=` compares with."""

from __future__ import annotations

import contextlib
import dataclasses
import os
from pathlib import Path

from isaac_eval.app.scorer.evaluators import Evaluators
from isaac_eval.app.subject import Subject, open_subject, score_if_needed
from isaac_eval.errors import InvalidCheckpoint, UsageError
from isaac_eval.run.request import on_its_task
from isaac_eval.settings import Job, with_settings
from isaac_eval.terminal import Terminal, short_path
from isaac_eval.trainers.registry import load_config, run_folder
from isaac_eval.trees import flatten, nest


def open_baseline(
    subject: Subject, path: str, evaluators: Evaluators, stack: contextlib.ExitStack, terminal: Terminal
) -> Subject:
    """The policy that a check compares with.

    It plays in its own run's task if it lies in a run, since that has its own network and gains. Otherwise in this
    one's.
    """
    own = subject.resolved
    if not os.path.exists(path):
        raise UsageError(f"baseline={path} does not exist. Give a checkpoint, or a run.")
    job = dataclasses.replace(own.job, target=os.path.abspath(path), single=os.path.isfile(path), trainer="auto")
    is_elsewhere = run_folder(job).root != own.run.root
    if is_elsewhere:
        job = _in_its_own_run(with_settings(job, {"eval.out": ""}), subject)
    has_own_task = not job.single
    with contextlib.suppress(UsageError):
        config = load_config(job)
        has_own_task = has_own_task or bool(config.path and config.path.is_file())
    if not has_own_task:
        return _in_this_task(subject, path)
    score_if_needed(_in_its_own_run(job, subject, tested=False) if is_elsewhere else job, terminal)
    baseline = stack.enter_context(open_subject(job, evaluators))
    if is_elsewhere:
        _refuse_handicap(baseline, path)
    tests = [
        each.get("rebuilt", {}).get("test_digest") or (each["simulator"], each["task_digest"])
        for each in (own.measured(), baseline.resolved.measured())
    ]
    if tests[0] != tests[1]:
        raise UsageError(
            f"baseline={short_path(path)} is from a run with another task, so its return cannot be compared. "
            "Give both the same with eval.task.KEY=VALUE, or copy the file out of its run, to play it in this one."
        )
    return baseline


def _in_its_own_run(job: Job, subject: Subject, tested: bool = True) -> Job:
    """The baseline's job. It shares the test, such as the ground; a repair of one's wiring would break the other.

    Unless it is `tested`, it has not even that, since a run remembers what it is first scored with.
    """
    own, rebuilt = subject.resolved.job, subject.resolved.rebuilt
    recalled = own.recalled or ()
    of_one_run = ("activation", "actuator_network", "run_config", "task_file")
    changes: dict[str, object] = {key: "" for key in of_one_run if key in recalled}
    if rebuilt:
        changes["robot"] = rebuilt.contract.robot
        test = {key: value for key, value in flatten(own.eval.task).items() if rebuilt.is_test_key(key)}
        changes["eval.task"] = nest(test)
    if not tested:
        changes.update({"eval.task": {}, "eval.scenarios": {}})
    return on_its_task(dataclasses.replace(with_settings(job, changes), recalled=None, fresh=False))


def _in_this_task(subject: Subject, path: str) -> Subject:
    try:
        checkpoint = subject.resolved.run.format.read(Path(path), subject.resolved.job.eval.limits)
        weights = subject.evaluator.verify(checkpoint)
    except (InvalidCheckpoint, OSError) as error:
        raise UsageError(
            f"Cannot use baseline={short_path(path)}: {error}. Name it in its own run, beside its config."
        ) from None
    return dataclasses.replace(subject, checkpoint=checkpoint, weights=weights, best=None, scored=None)


def _refuse_handicap(baseline: Subject, path: str) -> None:
    """Refuses a baseline that cannot play as it should, since any policy would pass against it."""
    best, scored, now = baseline.best, baseline.scored, baseline.resolved.measured()
    if not (best and scored):
        return
    for caveat, note in best["caveat_notes"].items():
        if caveat in ("transfer", "not_working"):
            raise UsageError(f"baseline={short_path(path)} is no yardstick. {note}")
    tests = [each.get("rebuilt", {}).get("test_digest") for each in (scored, now)]
    is_rewired = tests[0] and tests[0] == tests[1] and scored["task_digest"] != now["task_digest"]
    if is_rewired or scored["policy_digest"] != now["policy_digest"]:
        raise UsageError(
            f"baseline={short_path(path)} was scored with {' and '.join(baseline.apart)}, and would act differently "
            "here. Score it again with the run_config= and activation= of this check, or put them in its own config."
        )

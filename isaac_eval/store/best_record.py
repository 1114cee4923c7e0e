"""The types of best.json, of the verdict on it, and of a scorer's status.json and closing summary."""

from __future__ import annotations

from typing import Literal, TypedDict

from isaac_eval.store.records import Described, EarlyEnd, Headline, Idle, Means, Rescored, means, named
from isaac_eval.store.trial_records import Judgement, Margin

VerdictKind = Literal["ship", "do_not_ship", "best_so_far", "not_checked"]
Caveat = Literal["not_working", "incomplete", "transfer", "stress"]


class Reported(Headline, Means):
    """The part of a line that best.json copies."""

    scenario: str
    settings_id: str


class Verdict(TypedDict):
    """Whether to ship a policy, and why."""

    kind: VerdictKind
    title: str
    reasons: list[str]  # whole sentences, the most important first
    requirements: list[Judgement]  # of the check that it rests on


class Contender(TypedDict):
    """A checkpoint in the race, with the figure that it is ranked by."""

    checkpoint: str
    epoch: int
    weights: str
    mean: float
    episodes: int


class Invocation(TypedDict):
    """How a run was scored: the words after `isaac-eval play RUN`, less eval.out, and the working folder."""

    arguments: list[str]
    folder: str


class Provenance(Described, total=False):
    """How a best was scored, as far as its lines of results do not tell."""

    scored_with: Invocation
    wiring: str
    differs: list[str]


class _BestOptions(Rescored, Provenance, total=False):
    rule: str
    scenarios: dict[str, dict[str, object]]
    constant_reward: float  # of each step; it is why `rank_by` is length
    idle: Idle  # where the task's own metrics do not tell
    nominal: Means  # its first score with no scenario, where it was chosen under one
    margin: Margin  # that `rank_by` names, once it has been measured
    early_ends: list[EarlyEnd]  # of its episodes, where the task plays a clip


class Leader(Reported, _BestOptions):
    """The outcome of the race so far."""

    confirmed: bool
    rank_by: str
    selection: Contender
    rivals: list[Contender]


class BestRecord(Leader):
    """The best, as best.json describes it."""

    file: str  # the name of its copy in the output folder
    caveats: list[Caveat]  # empty if the pick can be trusted
    caveat_notes: dict[Caveat, str]  # for each of those, whole sentences for the user, with the remedy
    verdict: Verdict  # not in best.json, since a later check changes it


class _RetestProgress(TypedDict, total=False):
    done: int
    total: int


class ScorerStatus(_RetestProgress):
    """status.json, less the process and the time."""

    state: str
    checkpoint: str
    backlog: int
    scored: int
    newest: Headline | None
    settings_id: str
    scenarios: list[str]


class ScorerSummary(TypedDict):
    """What a scorer has achieved by its end."""

    succeeded: bool
    complete: bool  # False if the leader could not be made the best, as on a full disk
    new: dict[str, int]  # counts of this scorer's nominal first scores and misses, by status
    scored: int
    best: BestRecord | None
    transfer: str  # that caveat's note where there is no best to carry it, as for one file; or empty
    not_working: str  # likewise
    out: str
    suffix: str
    cost: dict[str, float]
    lag_seconds: dict[str, float] | None


def reported(line: Reported) -> Reported:
    return {**named(line), "scenario": line["scenario"], **means(line), "settings_id": line["settings_id"]}


def as_stored(best: BestRecord) -> dict[str, object]:
    """What best.json holds of it."""
    return {key: value for key, value in best.items() if key != "verdict"}

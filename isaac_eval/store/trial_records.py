"""The types of margins.json, diagnosis.json and check.json."""

from __future__ import annotations

from typing import Literal, TypedDict

Outcome = Literal["passed", "failed", "undecided"]


class Level(TypedDict):
    """The episodes that were played at one level of a disturbance."""

    level: float
    episodes: int
    survived: int


class Margin(TypedDict):
    """The harshest level of one axis that 90% of episodes survive."""

    value: float
    unit: str
    interval: list[float]
    beyond_range: bool  # then `value` is the end of the range
    fails_undisturbed: bool  # then `value` is no disturbance
    setting: str  # the key of a scenario that reproduces it
    levels: list[Level]  # all that were played


class About(TypedDict):
    """The policy and the task that margins.json, diagnosis.json or check.json is about."""

    checkpoint: str
    epoch: int
    weights: str
    settings_id: str
    differs: list[str]  # the settings that differ from the run's own files, as KEY=VALUE


class MarginsRecord(About):
    """The margins of one policy, as margins.json holds them."""

    trial_id: str
    margins: dict[str, Margin]
    left_out: dict[str, str]  # axis -> why


class _Explained(TypedDict, total=False):
    note: str  # why it is not met, where the figures do not tell
    file: str  # that the requirement `deploy` is about
    differences: list[str]  # between that file and the run


class Judgement(_Explained):
    """One requirement of a check, and how it came out."""

    name: str
    limit: float
    value: float
    ci95: list[float]
    episodes: int
    verdict: Outcome
    passed: bool


class CheckRecord(About):
    """The outcome of a check, as check.json holds it."""

    wiring: str  # the digest of how the policy was connected
    wired_as: str  # the settings_id of the best, if that is connected in the same way
    passed: bool
    requirements: list[Judgement]


class FileInRun(TypedDict):
    """A deployment file in a run's folder, as it was when it was last compared with the run."""

    file: str  # from that folder
    digest: str
    note: str  # what the verdict says of it; empty if it agrees

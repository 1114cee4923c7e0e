"""The types of a line of results.jsonl.

They are TypedDicts because the same objects are stored, cross pipes and Ray as JSON, and are what the API returns.
docs/files.md explains each key.
"""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, Literal, TypedDict, Union

from isaac_eval.settings import NOMINAL

if TYPE_CHECKING:
    from typing_extensions import TypeGuard

Purpose = Literal["race", "confirm"]
MissStatus = Literal["rejected", "skipped"]

# The metric for the share of episodes with an action that was not finite. A result has it if any episode diverged.
BAD_ACTION_RATE = "bad_action_rate"


class Spread(TypedDict):
    """One figure over episodes, with the 95% interval of its mean."""

    mean: float
    std: float
    min: float
    max: float
    ci95: list[float] | None


_HasReturn = TypedDict("_HasReturn", {"return": Spread})  # a class cannot spell this key


class Means(_HasReturn):
    """The figures of some episodes that a best keeps."""

    episodes: int
    length: Spread
    metrics: dict[str, float]


class EarlyEnd(TypedDict):
    """The episodes that ended early at about one second of a clip."""

    second: float
    episodes: int


class AlongClip(TypedDict):
    """One metric along a clip, over the episodes that were still going. It stops where the last of them did."""

    metric: str
    span: list[float]  # the seconds at which a whole episode starts and ends
    seconds: list[float]  # each of the next three lists has an entry for each
    mean: list[float]
    low: list[float]  # the 10th percentile, and the next is the 90th
    high: list[float]
    ends: list[EarlyEnd]


class _OfClip(TypedDict, total=False):
    along_clip: AlongClip


class Statistics(Means, _OfClip):
    """All that is computed from the episodes."""

    metrics_std: dict[str, float]
    capped: int
    diverged: int
    return_quantiles: list[float]
    warnings: dict[str, str]


class Idle(TypedDict):
    """What a policy that does nothing earns. Its figures go by name: return, length, and each metric."""

    episodes: int
    means: dict[str, float]
    stds: dict[str, float]


class Named(TypedDict):
    """Which checkpoint a record is about."""

    checkpoint: str
    weights: str
    epoch: int
    frame: int


class Identity(Named):
    """A checkpoint, and when its file was written."""

    written: float


class Headline(Named, _HasReturn):
    """A checkpoint and its return. A score, a retest and best.json each have these keys."""


class TableRow(Statistics):
    """A score as the console's table shows it."""

    checkpoint: str
    epoch: int
    frame: int
    scenario: str


class RebuiltSettings(TypedDict):
    """The further settings of a task that was rebuilt in MuJoCo."""

    episode_steps: int
    is_training_reward: bool
    test_digest: str  # of what is asked of a policy. Runs with their own gains and observations can share it.


class _SettingsOptions(TypedDict, total=False):
    """Each is left out where it does not apply, so that adding it changed no other settings_id."""

    device_kind: str
    code_digest: str  # of the user's modules and robot model
    robot_digest: str  # of all the physics of a rebuilt task's robot
    env_state: dict[str, object]  # the curriculum's level, where one was chosen
    rebuilt: RebuiltSettings


class ScoreSettings(_SettingsOptions):
    """What `settings_id` digests."""

    simulator: str
    task: str
    task_digest: str
    task_overrides: dict[str, object]
    policy_digest: str
    seed: int
    deterministic: bool
    sigma: float | None
    episodes: int
    max_steps: int | None


class LineSettings(ScoreSettings):
    """The settings of a score, with those that `settings_id` leaves out."""

    num_envs: int
    num_agents: int
    device: str


class FarObservation(TypedDict):
    """One number of the observation that is unlike training's."""

    index: int
    name: str
    mean: float
    std: float
    trained_mean: float
    trained_std: float


class Observations(TypedDict):
    """How the observations of a score compare with training's."""

    of: int
    count: int
    far_off: list[FarObservation]


class _Observed(TypedDict, total=False):
    observations: Observations


class Described(TypedDict, total=False):
    """What a score and a best say of their task."""

    assumptions: list[str]  # all that was assumed or left out, and could change a score
    task_spec: dict[str, Any]  # TaskSpec.of reads it; left out for a task that has nothing but a reward


class Played(Identity, TableRow, _Observed, Described):
    """What a score and a retest have in common."""

    settings: LineSettings
    scenario_settings: dict[str, object]
    episode_seed: int
    cost: dict[str, float]


class Rescored(TypedDict, total=False):
    """Left out until eval.rescore is first used."""

    rescored: int  # how often eval.rescore had set aside all earlier scores under these settings


class Stamp(Rescored):
    """Under which settings a line was written, and when."""

    settings_id: str
    time: float


class ScoreLine(Played, Stamp):
    """A checkpoint's first score under one scenario."""

    kind: Literal["score"]
    status: Literal["ok"]


class RetestLine(Played, Stamp):
    """Further episodes of a checkpoint, to choose the best or to confirm it."""

    kind: Literal["retest"]
    status: Literal["ok"]
    purpose: Purpose


class _FileVersion(TypedDict, total=False):
    written: float
    bytes: int


class MissLine(Stamp, _FileVersion):
    """A version of a file that got no score."""

    kind: Literal["score"]
    status: MissStatus
    checkpoint: str
    reason: str


Measurement = Union[ScoreLine, RetestLine]
Result = Union[ScoreLine, RetestLine, MissLine]  # comparing `status` or `kind` narrows it


def is_first_score(result: Result) -> TypeGuard[ScoreLine]:
    return result.get("status") == "ok" and result.get("kind") == "score"


def is_nominal_score(result: Result) -> TypeGuard[ScoreLine]:
    return is_first_score(result) and result["scenario"] == NOMINAL


def named(line: Named) -> Named:
    """A copy without the other keys, which are large."""
    return {
        "checkpoint": line["checkpoint"],
        "epoch": line["epoch"],
        "frame": line["frame"],
        "weights": line["weights"],
    }


def means(line: Means) -> Means:
    return {
        "episodes": line["episodes"],
        "return": line["return"],
        "length": line["length"],
        "metrics": line["metrics"],
    }


def spread_columns(name: str, spread: Spread) -> dict[str, float]:
    """All but the mean, as NAME_std and so on, for outputs that take flat numbers."""
    bounds = zip((f"{name}_ci95_low", f"{name}_ci95_high"), spread["ci95"] or ())
    return {f"{name}_std": spread["std"], f"{name}_min": spread["min"], f"{name}_max": spread["max"], **dict(bounds)}


def trainer_step(frame: int, epoch: int, per_step: int) -> int:
    """Where a checkpoint lies on the trainer's charts. One that holds no frame lies at its epoch."""
    return max(0, frame // per_step or epoch)

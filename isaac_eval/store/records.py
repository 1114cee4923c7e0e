"""The types of a line of results.jsonl, of best.json, of status.json and of the closing summary.

They are TypedDicts because the same objects are stored, cross pipes and Ray as JSON, and are what the API returns.
docs/guarantees.md explains each key.
"""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, Literal, TypedDict, Union

from isaac_eval.settings import NOMINAL

if TYPE_CHECKING:
    from typing_extensions import TypeGuard

Purpose = Literal["race", "confirm"]
MissStatus = Literal["rejected", "skipped"]
Outcome = Literal["passed", "failed", "undecided"]
VerdictKind = Literal["ship", "do_not_ship", "best_so_far", "not_checked"]
Caveat = Literal["not_working", "incomplete", "transfer", "stress"]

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


class _Described(TypedDict, total=False):
    assumptions: list[str]  # all that was assumed or left out, and could change a score
    task_spec: dict[str, Any]  # TaskSpec.of reads it; left out for a task that has nothing but a reward


class Played(Identity, TableRow, _Observed, _Described):
    """What a score and a retest have in common."""

    settings: LineSettings
    scenario_settings: dict[str, object]
    episode_seed: int
    cost: dict[str, float]


class _Rescored(TypedDict, total=False):
    rescored: int  # how often eval.rescore had set aside all earlier scores under these settings


class Stamp(_Rescored):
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


class Reported(Headline, Means):
    """The part of a line that best.json copies."""

    scenario: str
    settings_id: str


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


class Provenance(_Described, total=False):
    """How a best was scored, as far as its lines of results do not tell."""

    scored_with: Invocation
    wiring: str
    differs: list[str]


class _BestOptions(_Rescored, Provenance, total=False):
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


def reported(line: Reported) -> Reported:
    return {**named(line), "scenario": line["scenario"], **means(line), "settings_id": line["settings_id"]}


def as_stored(best: BestRecord) -> dict[str, object]:
    """What best.json holds of it."""
    return {key: value for key, value in best.items() if key != "verdict"}


def spread_columns(name: str, spread: Spread) -> dict[str, float]:
    """All but the mean, as NAME_std and so on, for outputs that take flat numbers."""
    bounds = zip((f"{name}_ci95_low", f"{name}_ci95_high"), spread["ci95"] or ())
    return {f"{name}_std": spread["std"], f"{name}_min": spread["min"], f"{name}_max": spread["max"], **dict(bounds)}


def trainer_step(frame: int, epoch: int, per_step: int) -> int:
    """Where a checkpoint lies on the trainer's charts. One that holds no frame lies at its epoch."""
    return max(0, frame // per_step or epoch)

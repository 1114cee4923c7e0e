"""The schema of our settings: the type, default, range, role and meaning of each.

The command line, the API, --help, docs/settings.md and what a run remembers are all made from it.
"""

from __future__ import annotations

import dataclasses
import functools
import math
import re
from dataclasses import dataclass, field
from typing import Any, Dict, Iterator, List, Literal, Mapping, NamedTuple, Optional, TypeVar, Union

from isaac_eval.errors import UsageError, suggest
from isaac_eval.plain_data import from_plain

NOMINAL = "nominal"
CAMERAS = ("follow", "top")
MOST_DELAY_MS = 200.0
MOST_ENVS = 2**16  # of a scorer; a training may have four times as many
MOST_EPISODES = 10**6
EPISODE_LIMIT = re.compile(r"episode_?length|episode_steps|episode_seconds", re.IGNORECASE)  # as tasks name theirs
# In the order in which trainer=auto asks them. The first also gets what nobody recognises, and exports come last.
TRAINERS = ("rl_games", "rsl_rl", "sb3", "skrl", "onnx", "torchscript")

# task: says what is played. A run remembers it, and every later command starts from it.
# scoring, output: says how scores are made, or what is made of them. It is kept, to repeat a scoring.
# user: runs code, opens a port, or concerns this machine. It never comes from a folder.
Role = Literal["task", "scoring", "output", "user"]
# A path or a name is taken as it is typed. Any other value is read by Hydra's grammar.
Form = Literal["value", "path", "name"]
Value = TypeVar("Value")


def setting(
    default: Value,
    meaning: str,
    low: float | None = None,
    high: float = math.inf,
    role: Role | None = None,
    form: Form = "value",
) -> Value:
    """A field that users set. Without a `role`, it has that of its group."""
    metadata = {"meaning": meaning, "range": (low, high), "role": role, "form": form}
    if isinstance(default, (dict, list)):
        return field(default_factory=type(default), metadata=metadata)
    return field(default=default, metadata=metadata)


def group(kind: type[Value], role: Role) -> Value:
    """A field that holds further settings."""
    return field(default_factory=kind, metadata={"role": role})


@dataclass(frozen=True)
class Limits:
    """The largest files that are read."""

    checkpoint_mb: float = setting(2048.0, "The size of a checkpoint, packed or unpacked.", 0)
    pickle_mb: float = setting(16.0, "The part of a checkpoint that is not tensors.", 0)
    config_mb: float = setting(4.0, "The size of a config, with its aliases and interpolations expanded.", 0)


@dataclass(frozen=True)
class Scenario:
    """A condition to score under. The defaults change nothing."""

    friction: float = setting(1.0, "A multiple of the nominal friction.", 0)
    mass: float = setting(1.0, "A multiple of every mass.", 1e-3)
    motor: float = setting(1.0, "A multiple of the motors' strength.", 0)
    push: float = setting(0.0, "Metres a second, added to the base in a random level direction.", 0)
    push_seconds: float = setting(2.0, "The time between two pushes.", 1e-3)
    observation_noise: float = setting(0.0, "A standard deviation, in each observation's own units.", 0)
    action_delay: int = setting(0, "Control steps by which actions are late.", 0, 1000)
    delay_ms: float = setting(0.0, "A delay of the motors' controls, to the nearest physics step.", 0, MOST_DELAY_MS)
    payload: float = setting(0.0, "Kilograms on the base.", 0)
    sampled: bool = setting(False, "Samples actions, in place of their mean.")
    task: Dict[str, object] = setting({}, "Any setting of the task.")

    @property
    def disturbs(self) -> bool:
        """Whether it acts at each step, and not only on the model."""
        return bool(self.push or self.observation_noise or self.action_delay)

    @property
    def physics(self) -> tuple[float, ...]:
        """What `Batchable.tune_block` applies."""
        return self.friction, self.mass, self.motor, self.payload, self.delay_ms

    def changes(self) -> dict[str, object]:
        nominal = dataclasses.asdict(Scenario())
        return {key: value for key, value in dataclasses.asdict(self).items() if value != nominal[key]}


# What eval.stress=True adds, as far as the simulator can apply it.
STRESS = {
    "slippery": Scenario(friction=0.5),
    "heavy": Scenario(mass=1.3),
    "weak": Scenario(motor=0.7),
    "pushed": Scenario(push=1.0),
    "noisy": Scenario(observation_noise=0.05),
    "delayed": Scenario(action_delay=1),
    "sampled": Scenario(sampled=True),
}


@dataclass(frozen=True)
class EvalSettings:
    """How checkpoints are scored, and how the worker shares the machine."""

    task: Dict[str, object] = setting({}, "Settings of the task that differ from training.", role="task")
    env_state: Dict[str, object] = setting({}, "The curriculum level at which all is scored.", role="task")
    scenarios: Dict[str, Scenario] = setting({}, "Named conditions to score under. null removes one.", role="task")
    stress: bool = setting(False, "Adds the usual scenarios, as far as the simulator can apply them.", role="task")
    stress_top: int = setting(0, "How many leading checkpoints play the scenarios. 0 is all.", 0, role="task")

    num_envs: int = setting(64, "The envs in which one checkpoint plays.", 1, MOST_ENVS)
    episodes: int = setting(64, "Episodes in one score.", 1, MOST_EPISODES)
    max_steps: Optional[int] = setting(None, "Caps an episode. Empty is the task's length, or else 27,000.", 1)
    seed: int = setting(0, "Decides the episodes' start states.", 0, 2**31 - 1)
    deterministic: bool = setting(True, "Plays mean actions. False samples them.")
    batch: Union[int, Literal["auto"]] = setting("auto", "Checkpoints that play side by side.", 1, 1024)
    retest_episodes: int = setting(2048, "The most episodes spent on finding the best. 0 turns retests off.", 0)
    confirm_episodes: int = setting(256, "Fresh episodes that give the best's figures.", 0, MOST_EPISODES)
    tolerance: float = setting(0.02, "A lead below this share of the range of scores gets no retests.", 0, 1)
    rank_by: str = setting(
        "return",
        "Ranks by return, worst, length, a metric or margin/AXIS. A leading - prefers the lowest.",
        form="name",
    )
    keep: int = setting(32, "How many leading checkpoints are copied to eval/kept/.", 1)
    check_episodes: int = setting(1024, "The most episodes for one requirement of check.", 2, MOST_EPISODES)
    preflight_episodes: Optional[int] = setting(
        None, "Episodes of each manoeuvre. Empty is 8, or fewer for a long clip.", 2, 256
    )
    rescore: bool = setting(False, "Sets aside the scores under these settings, and measures again.", role="user")
    device: str = setting("auto", "cpu or cuda:N. auto chooses by eval.target_lag.", role="user")
    out: str = setting("", "The folder for all that is written. Empty is the run's eval/.", role="user", form="path")

    snapshot_seconds: float = setting(
        30.0, "train.py saves a snapshot this often, unless rl_games has saved and the scorer is busy. 0 is never.", 0
    )
    snapshot_frames: int = setting(0, "It also saves one every so many frames. 0 is never.", 0)
    keep_snapshots: int = setting(20, "How many of the newest snapshots are kept.", 1)
    target_lag: float = setting(60.0, "Seconds within which the newest checkpoint should have its score.", 1)
    idle_priority: bool = setting(True, "While following, takes only CPU time that nothing else wants.")
    cpu_share: float = setting(0.04, "The share of one core that is taken even when none is spare.", 0, 1)
    gpu_share: float = setting(0.02, "While following, the largest share of the GPU's time.", 1e-4, 1)
    max_restarts: int = setting(3, "How often a worker that dies is started again.", 0)
    hang_seconds: float = setting(300.0, "A worker that is silent for this long is started again.", 0.1)
    poll_seconds: float = setting(1.0, "The time between two scans of the folder, besides file events.", 0.01)
    settle_seconds: float = setting(5.0, "How long an invalid file must stay unchanged before it is rejected.", 0)
    limits: Limits = group(Limits, "user")

    ray: str = setting("", "Scores many runs on Ray: local, auto, or a cluster's HOST:PORT.", role="user")
    ray_actors: int = setting(0, "The number of actors. 0 is as many as fit, up to one for each run.", 0, role="user")
    ray_cpus: float = setting(1.0, "CPUs for each actor.", 0.01, role="user")
    ray_gpus: float = setting(0.25, "Each actor's share of a GPU.", 0.01, 1, role="user")

    @property
    def stresses(self) -> bool:
        """Whether the scenarios of STRESS are played."""
        return self.stress or (self.stress_top > 0 and not self.scenarios and not self.rank_by.startswith("margin/"))

    def __post_init__(self) -> None:
        for name in self.scenarios:
            if name == NOMINAL or not re.fullmatch(r"\w[\w-]*", name):
                raise UsageError(
                    f"A scenario cannot be called {name!r}. Use letters, digits, - and _, and not nominal."
                )


@dataclass(frozen=True)
class ViewerSettings:
    """The viewer in the browser."""

    host: str = setting("127.0.0.1", "The address to serve on. The page has no password.", form="name")
    port: int = setting(8080, "If it is taken, the next free one is used. 0 takes any.", 0, 65535)
    num_envs: int = setting(16, "Robots on the page.", 1, 64)
    fps: float = setting(30.0, "Updates a second, and at most one for each control step.", 1, 120)
    stay: bool = setting(False, "The viewer of train.py outlives training, until Ctrl-C.")
    native: bool = setting(False, "Also opens Isaac Gym's or Isaac Sim's own window.")
    twin: str = setting("", "module:function, which builds a second env to show beside the first.")
    twin_task: Dict[str, object] = setting({}, "Builds a second env with these settings of the task changed.")

    def __post_init__(self) -> None:
        if self.twin and not re.fullmatch(r"\w+(\.\w+)*:\w+", self.twin):
            raise UsageError(f"viewer.twin={self.twin} names no function. Write it as viewer.twin=module:function.")
        if self.twin and self.twin_task:
            raise UsageError("viewer.twin and viewer.twin_task each describe the second env. Give one of them.")


@dataclass(frozen=True)
class VideoSettings:
    """The videos that capture_video=True makes."""

    minutes: float = setting(5.0, "The longest time between two videos of the newest checkpoint.", 0)
    seconds: float = setting(6.0, "The longest that a video lasts.", 0.1)
    width: int = setting(640, "The width in pixels.", 64, 3840)
    height: int = setting(360, "The height in pixels.", 64, 2160)
    camera: str = setting("follow", "follow, or top to follow from above.")
    max_mb: float = setting(200.0, "Above this total, the videos are thinned out.", 0)
    every_steps: Optional[int] = setting(None, "Training steps between two videos, in place of video.minutes.", 1)
    steps: Optional[int] = setting(None, "Control steps in a video, in place of video.seconds.", 1)

    def __post_init__(self) -> None:
        if self.camera not in CAMERAS:
            raise UsageError(f"There is no video.camera={self.camera}. {suggest(self.camera, CAMERAS)}")

    @property
    def size(self) -> tuple[int, int]:
        return self.width, self.height


@dataclass(frozen=True)
class Job:
    """All that a scorer or a viewer needs to know. A child process is handed this as JSON."""

    target: str  # a run folder, its nn/, or one checkpoint
    single: bool = False  # the target is one checkpoint
    follow: bool = False
    inline_config: str = ""  # a config given as data; as YAML, since JSON has neither tuples nor keys that are numbers
    training_device: str = ""  # where the trainer's simulator runs, if that is known
    unset: List[str] = field(default_factory=list)  # settings of the task that the user has put back to their default
    # Those that the run remembered; None until it has been asked.
    recalled: Optional[List[str]] = field(default=None, compare=False)
    withheld: str = ""  # why it cannot be played as the run remembers, unless the user gives more

    robot: str = setting(
        "",
        "A URDF, an MJCF, or a name in MuJoCo Menagerie. The task is then rebuilt on it in MuJoCo.",
        role="task",
        form="path",
    )
    actuator_network: str = setting(
        "", "The TorchScript file of a rebuilt task's actuator network. It is read as data.", role="task", form="path"
    )
    task: str = setting("", "The name of the env or the preset, for a run that records none.", role="task", form="name")
    task_file: str = setting("", "A task file to rebuild, in place of the run's own task.", role="task", form="path")
    motion: str = setting(
        "",
        "A tracking task's reference: an .npz, a .csv, or an ONNX export with it inside. Empty finds the run's own.",
        role="task",
        form="path",
    )
    run_config: str = setting("", "The trainer's config, or a task file. Empty finds it.", role="task", form="path")
    activation: str = setting("", "The network's activation, if its run saved no config.", role="task")
    simulator: str = setting("auto", "The simulator to play in. auto is the run's own, or else MuJoCo.", role="task")
    trainer: str = setting("auto", "The trainer that wrote the run, or a module that describes one.", role="task")
    # Only play takes these two, as task=NAME and as train.params.*.
    fallback_config: Dict[str, object] = field(default_factory=dict, metadata={"role": "task"})
    params: Dict[str, object] = field(default_factory=dict, metadata={"role": "task"})
    fresh: bool = setting(False, "Starts from the run's own files, and not from what it remembers.", role="user")
    imports: List[str] = setting([], "Modules that register your tasks, envs and networks.", role="user")
    source: List[str] = setting(
        [], "The checkout that the run was trained from, or a list of them. Its code runs.", role="user", form="path"
    )
    trust_code: bool = setting(False, "Allows TorchScript checkpoints, which can run code.", role="user")
    sigma: Optional[float] = setting(None, "Replaces the policy's fixed log standard deviation.", role="scoring")
    capture_video: bool = setting(False, "Films the newest checkpoint, the best, and its failures.", role="output")
    usd: bool = setting(False, "Writes a USD stage, for Omniverse.", role="output")
    eval: EvalSettings = group(EvalSettings, "scoring")
    viewer: ViewerSettings = group(ViewerSettings, "user")
    video: VideoSettings = group(VideoSettings, "output")

    @property
    def gives_way(self) -> bool:
        """Whether it leaves the CPU to a trainer."""
        return self.follow and self.eval.idle_priority


class Setting(NamedTuple):
    """One entry of the schema."""

    key: str  # dotted
    default: object
    role: Role
    form: Form
    meaning: str  # empty for one that is not typed under this key


def settings_in(kind: type, prefix: str = "", role: Role | None = None) -> Iterator[Setting]:
    for entry in dataclasses.fields(kind):
        key, about, own = prefix + entry.name, entry.metadata, entry.metadata.get("role") or role
        default = entry.default if entry.default_factory is dataclasses.MISSING else entry.default_factory()
        if dataclasses.is_dataclass(default):
            yield from settings_in(type(default), f"{key}.", own)
        elif own:
            yield Setting(key, default, own, about.get("form", "value"), about.get("meaning", ""))


SCHEMA = {each.key: each for each in settings_in(Job)}


def setting_of(key: str) -> Setting | None:
    """The setting that a dotted key names, or lies within."""
    parts = key.split(".")
    names = (".".join(parts[:count]) for count in range(1, len(parts) + 1))
    return next((SCHEMA[name] for name in names if name in SCHEMA), None)


def changed_settings(job: Job, *roles: Role) -> dict[str, Any]:
    """The job's settings of these roles that differ from their defaults, as plain data."""
    changed: dict[str, Any] = {}
    for each in SCHEMA.values():
        value = functools.reduce(getattr, each.key.split("."), job)
        if each.role in roles and value != each.default:
            changed[each.key] = value
    if "eval.scenarios" in changed:  # one that changes nothing still needs a key
        changed["eval.scenarios"] = {name: each.changes() or {"mass": 1} for name, each in job.eval.scenarios.items()}
    return changed


def with_settings(job: Job, settings: Mapping[str, object]) -> Job:
    """A copy in which each of these keys of the schema has this value."""
    data = dataclasses.asdict(job)
    for key, value in settings.items():
        *groups, name = key.split(".")
        functools.reduce(dict.__getitem__, groups, data)[name] = value
    return from_plain(Job, data)

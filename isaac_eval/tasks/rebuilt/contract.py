"""All that a policy takes for granted about its robot. docs/task-file.md explains each key.

Importing this loads neither torch nor MuJoCo.
"""

from __future__ import annotations

import json
import math
import re
from dataclasses import dataclass, field
from typing import Any, ClassVar, Dict, Iterator, List, Literal, Mapping, Optional, Tuple, Union

import msgspec

from isaac_eval.errors import UsageError, suggest
from isaac_eval.tasks.rebuilt.families import USUAL_FAMILY, family
from isaac_eval.trees import Tree

TASK_NAME = "Velocity"  # as train.py's task= names the usual family
ANYMAL = "Anymal"  # IsaacGymEnvs' task
PASSIVE = "passive"  # the `motor` of a joint that has none, and is observed all the same
JOINT_TERMS = ("joint_pos", "joint_pos_rel", "joint_vel", "joint_effort")  # observations with a number for each joint
LONGEST_STEP = 0.005  # s; with longer physics steps, MuJoCo's contacts are too soft for a policy from PhysX

Range = Tuple[float, float]
# One value for all joints, a list in the policy's order, or a map of patterns in which the last match counts.
PerJoint = Union[None, float, List[float], Dict[str, float]]
Numbers = Union[float, List[float]]  # one for all of an observation's numbers, or one for each
Axis = Literal["x", "y", "z", "roll", "pitch", "yaw"]
Source = Literal["read", "preset", "assumed", "set"]


class Settings(msgspec.Struct, forbid_unknown_fields=True):
    """A group of a task's keys, which takes no others."""


class Observation(Settings, omit_defaults=True):
    """One term of the policy's input. Its value is clipped, then scaled."""

    name: str
    term: str
    params: Dict[str, object] = {}
    clip: Optional[Range] = None
    scale: Union[float, List[float]] = 1.0
    history: int = 1  # control steps, as is the next
    delay: int = 0
    noise: float = 0.0  # uniform within this, in training and in a preflight


class Noise(Settings, omit_defaults=True):
    """What training added to one observation, before its clip and its scale."""

    uniform: Numbers = 0.0  # within this, at each step
    gaussian: Numbers = 0.0  # a standard deviation
    mean: Numbers = 0.0
    episode_bias: Numbers = 0.0  # uniform within this, and drawn once for each episode


class Termination(Settings, omit_defaults=True):
    """One condition that ends an episode as a fall."""

    name: str
    term: str
    params: Dict[str, object] = {}


class Reset(Settings):
    """How the robot starts an episode."""

    height: Optional[float] = None  # of the base; None puts the feet just above the ground
    rotation: Tuple[float, float, float, float] = (1.0, 0.0, 0.0, 0.0)  # wxyz
    pose: Dict[Axis, Range] = {}
    velocity: Dict[Axis, Range] = {}
    joint_scale: Range = (1.0, 1.0)
    joint_offset: Range = (0.0, 0.0)
    joint_velocity: Range = (0.0, 0.0)
    joint_limit_factor: float = 1.0  # joints start within this share of their range, about its middle


class Patch(Settings, omit_defaults=True):
    """One kind of ground in training's terrain."""

    kind: str
    share: float
    heights: Range = (0.0, 0.0)  # from the easiest to the hardest; negative ones lead down into a pit
    width: float = 0.0  # of a step, a box or a wave
    platform: float = 2.0


class SavedEnv(Settings):
    """A run's env as Isaac Lab or mjlab saved it, for the terms that are called with a stand-in for it."""

    tool: Literal["isaaclab", "mjlab"]
    command: str  # what the run calls the command that is played
    quaternions: Literal["wxyz", "xyzw"]
    config: Dict[str, object]


class Contract(Settings, kw_only=True):
    """The keys that the tasks of all families have. Each family is a subclass: see families.py."""

    own_test_keys: ClassVar[Tuple[str, ...]] = ()  # of the keys that the family adds, dotted. The others are wiring.
    own_compared_keys: ClassVar[Tuple[str, ...]] = ()  # wiring that is also equal in runs that rank together
    own_path_keys: ClassVar[Tuple[str, ...]] = ()  # where a file lies, which no digest covers
    own_later_keys: ClassVar[Tree] = {}  # the family's entries of `_LATER_KEYS` in digests.py

    family: str = USUAL_FAMILY
    robot: str = ""
    fixed_base: bool = False
    joint_order: Union[Literal["isaaclab", "isaacgym", "file"], List[str]]
    motor_order: List[str] = []  # the joints as the robot's SDK numbers its motors
    action: Union[str, Dict[str, str]] = "position"  # a joint that a map leaves out takes positions
    action_joints: List[str] = msgspec.field(default_factory=lambda: [".*"])
    action_scale: PerJoint
    action_offset: PerJoint = None  # None is the default pose
    action_clip: Optional[float] = None
    target_low: PerJoint = None
    target_high: PerJoint = None
    default_pose: PerJoint

    motor: Union[str, Dict[str, str]] = "implicit"  # a joint that a map leaves out has none
    motor_params: Dict[str, Dict[str, object]] = {}  # by the name of a motor
    actuator_network: Union[str, Dict[str, str]] = ""  # its file, or one for each such motor
    stiffness: PerJoint
    damping: PerJoint
    armature: PerJoint = None  # None is the model's own, here and for the two limits
    effort_limit: PerJoint = None
    velocity_limit: PerJoint = None
    saturation_effort: PerJoint = None
    joint_speed_limit: PerJoint = None  # the simulator's, for any motor
    joint_damping: PerJoint = 0.0
    joint_friction: PerJoint = 0.0
    delay_ms: PerJoint = 0.0
    delay_spread_ms: PerJoint = 0.0  # each episode adds up to this

    observations: List[Observation]
    history_order: Literal["term", "time"] = "term"
    newest_first: bool = False
    observation_clip: Optional[float] = None
    velocity_point: Literal["centre_of_mass", "origin"] = "centre_of_mass"
    observation_noise: Dict[str, float] = {}  # by a term's name: uniform within this, wherever the task is played
    observation_bias: Dict[str, Numbers] = {}  # likewise, a constant that is added
    saved_noise: Dict[str, Optional[Noise]] = {}  # training's, by a term's name. None is a kind that is not known.
    sensor_noise: Optional[Literal["saved", "none"]] = None  # None plays training's only there and in a preflight

    control_period: float
    physics_step: float = 0.005
    episode_seconds: float = 20.0
    commands: Any = None  # in the family's own form
    reset: Reset = msgspec.field(default_factory=Reset)
    terminations: List[Termination] = []

    friction: float = 1.0
    friction_cone: Literal["elliptic", "pyramidal"] = "elliptic"
    gravity: Tuple[float, float, float] = (0.0, 0.0, -9.81)
    self_collisions: bool = False
    body_mass: Dict[str, float] = {}  # kg, by patterns of links, as are the next two. They act in this order.
    body_mass_scale: Dict[str, float] = {}
    added_mass: Dict[str, float] = {}
    terrain: Literal["flat", "saved", "rough", "slope", "stairs", "sill"] = "flat"
    terrain_height: Optional[float] = None
    saved_terrain: List[Patch] = []

    rewards: Dict[str, float] = {}
    reward_floor: Optional[float] = None
    is_training_reward: bool = False
    training_scales: Dict[str, Range] = {}
    saved_env: Optional[SavedEnv] = None

    @property
    def episode_steps(self) -> int:
        """The control steps in an episode that nothing ends early."""
        steps = self.episode_seconds / self.control_period if self.control_period else math.nan
        return math.ceil(steps - 1e-6) if math.isfinite(steps) else 0  # which `check_contract` refuses

    @property
    def substeps(self) -> int:
        """The physics steps in one control step."""
        ratio = self.control_period / min(self.physics_step, LONGEST_STEP) if self.physics_step else math.nan
        return max(1, math.ceil(ratio * (1 - 1e-6))) if math.isfinite(ratio) else 1  # as above

    @property
    def timestep(self) -> float:
        """The length of a physics step as it is taken."""
        return self.control_period / self.substeps

    @property
    def task_name(self) -> str:
        """What results call a task that has no name of its own."""
        return self.family.capitalize()

    @property
    def needs_foot_sensors(self) -> bool:
        """Whether the model needs sensors of the load on the robot's feet."""
        return False

    def is_test_key(self, dotted: str) -> bool:
        """Whether a setting under `eval.task.` changes the test. Any other changes the wiring."""
        group, *inner = dotted.split(".")
        is_listed = any(f"{dotted}.".startswith(f"{key}.") for key in (*TEST_KEYS, *self.own_test_keys))
        return is_listed or (group == "observations" and inner[1:] in (["noise"], ["bias"]))

    def command_term(self, task: Any) -> Any:
        """The family's `CommandTerm` for this `RobotTask`."""
        raise NotImplementedError

    def own_terms(self, kind: Any) -> Mapping[str, Any]:
        """The observations or the terminations that the family has besides the standard ones, by name."""
        return {}

    def unknown_parts(self) -> Iterator[tuple[str, str, str]]:
        """Each of the family's keys that names code which is not known here, with its value and the standard one."""
        return iter(())

    def unused_keys(self) -> Iterator[tuple[str, str]]:
        """Each of the family's keys that no episode of this task depends on, with the reason."""
        return iter(())


PER_JOINT = [key for key, kind in Contract.__annotations__.items() if kind == "PerJoint"]
MASS_KEYS = ("body_mass", "body_mass_scale", "added_mass")

# What the policy is put through, and how it is judged. To make these easier repairs nothing. Any key that is neither
# here nor in its family's `own_test_keys` is wiring: it connects the policy to its robot, and `diagnose` may change it.
TEST_KEYS = (
    *("family", "robot", "fixed_base", "body_mass", "body_mass_scale", "added_mass", "self_collisions"),
    *("episode_seconds", "commands", "reset", "terminations", "observation_noise"),
    *("observation_bias", "saved_noise", "sensor_noise"),
    *("physics_step", "friction", "friction_cone", "gravity", "terrain", "terrain_height", "saved_terrain"),
    *("rewards", "reward_floor", "is_training_reward", "training_scales"),
)


@dataclass
class Reading:
    """A contract, and how it was come by."""

    contract: Contract
    sources: dict[str, Source]  # by key; one that is missing was assumed
    origin: str  # a file or a preset, in words
    notes: list[str] = field(default_factory=list)  # whole sentences, each of which the user should see
    dropped: list[str] = field(default_factory=list)  # joints that the run names, and the model lacks
    preset: str = ""


def as_tree(contract: Contract) -> Tree:
    """Every key of the contract as plain data, with lists for tuples."""
    return json.loads(json.dumps(msgspec.to_builtins(contract)))


def default_tree() -> Tree:
    """Each key of the usual family that has a default, at that default."""
    kind = family(USUAL_FAMILY)
    required = {each.name: None for each in msgspec.structs.fields(kind) if each.required}
    tree = as_tree(kind(**required))
    return {key: value for key, value in tree.items() if key not in required}


def parse(tree: Mapping[str, object], prefix: str) -> Contract:
    """The contract that this tree describes. `prefix` says where the user wrote it, and is followed by the key."""
    kind = family(tree.get("family", USUAL_FAMILY))
    try:
        return msgspec.convert(tree, kind)
    except msgspec.ValidationError as error:
        problem, _, place = str(error).partition(" - at `")
        place = place.rpartition("$")[2].strip("`.")
        if unknown := re.search(r"unknown field `(.*)`", problem):
            known = _inner_keys(kind) if place else kind.__struct_fields__  # type: ignore[attr-defined]
            key = f"{place}.{unknown[1]}".lstrip(".")
            raise UsageError(f"{prefix}{key} is no setting of a rebuilt task. {suggest(unknown[1], known)}") from None
        if missing := re.search(r"missing required field `(.*)`", problem):
            key = f"{place}.{missing[1]}".lstrip(".")
            raise UsageError(f"{prefix}{key} is missing. Add it, in the form that docs/task-file.md gives.") from None
        raise UsageError(f"{prefix}{place}: {problem}. docs/task-file.md gives the form of each key.") from None


def _inner_keys(kind: type) -> list[str]:
    """The keys of the groups and the terms in a family's contract."""
    groups = [Observation, Noise, Termination, Patch, *(each.type for each in msgspec.structs.fields(kind))]
    return [key for group in groups for key in getattr(group, "__struct_fields__", ())]

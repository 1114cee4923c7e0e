"""The keys of a tracking task. Importing this loads neither torch nor MuJoCo."""

from __future__ import annotations

import math
from typing import Dict, Iterator, List, Literal, Optional, Union

import msgspec

from isaac_eval.tasks.rebuilt.contract import Contract, Settings, Termination

FAMILY = "tracking"


class Motion(Settings):
    """The reference, how its file is read, and the part of it that is played."""

    file: str = ""
    digest: str = ""  # of the file's content. Reading a task sets this and the next.
    frames: int = 0
    fps: Optional[float] = None  # None is one frame for each control step, and a CSV refuses it
    quaternion: Optional[Literal["wxyz", "xyzw"]] = None  # None is xyzw in a CSV, and else wxyz
    # Of the file's columns. None is the model's order in a CSV, and else the policy's.
    joint_order: Union[Literal["isaaclab", "isaacgym", "file"], List[str], None] = None
    anchor: str = ""  # the body that the reference is seen from. Empty is the base.
    bodies: List[str] = msgspec.field(default_factory=list)  # those that are tracked. Empty is all.
    start: float = 0.0  # seconds, as is the next
    end: Optional[float] = None
    start_pose: Literal["clip", "default"] = "clip"


def usual_terminations() -> list[Termination]:
    """What ends an episode in BeyondMimic and in mjlab."""
    return [
        Termination("anchor_pos", "anchor_off", {"limit": 0.25}),
        Termination("anchor_ori", "anchor_tilt_off", {"limit": 0.8}),
        Termination("ee_body_pos", "bodies_off", {"limit": 0.25}),
    ]


class TrackingContract(Contract, kw_only=True):
    """A task in which a robot follows a reference motion from its first frame to its last. family.py plays it."""

    own_test_keys = ("motion.bodies", "motion.start", "motion.end", "motion.start_pose")
    own_compared_keys = ("motion.digest", "motion.fps")
    own_path_keys = ("motion.file",)

    family: str = FAMILY
    episode_seconds: float = math.inf  # a shorter time than the clip's cuts that short
    commands: None = None
    terminations: List[Termination] = msgspec.field(default_factory=usual_terminations)
    rewards: Dict[str, float] = msgspec.field(default_factory=lambda: {"tracking": 1.0, "anchor_tracking": 0.5})
    motion: Motion = msgspec.field(default_factory=Motion)

    @property
    def frames_per_step(self) -> float:
        """How far one control step advances in the file."""
        return 1.0 if self.motion.fps is None else self.motion.fps * self.control_period

    @property
    def clip_steps(self) -> range:
        """The control steps of the part that is played, counted from the file's first frame. Empty if it is unsound."""
        motion, period = self.motion, self.control_period
        try:
            last = (motion.frames - 1) / self.frames_per_step
            last = last if motion.end is None else min(last, motion.end / period)
            return range(round(motion.start / period), math.floor(last + 1e-6))
        except (ArithmeticError, ValueError):
            return range(0)

    @property
    def episode_steps(self) -> int:
        whole = max(1, self.clip_steps.stop - self.clip_steps.start)  # the command refuses a clip that has none
        return whole if self.episode_seconds == math.inf else min(whole, super().episode_steps)

    def unused_keys(self) -> Iterator[tuple[str, str]]:
        for key in ("file", "digest", "frames"):
            yield f"motion.{key}", "it follows from the file that motion=FILE names"
        for key in ("rotation", "joint_scale", *(("height",) if self.motion.start_pose == "clip" else ())):
            yield f"reset.{key}", "an episode starts from the motion"

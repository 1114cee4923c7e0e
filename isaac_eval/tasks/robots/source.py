"""What reading a robot's file yields, whichever its format."""

from __future__ import annotations

from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

import mujoco
import numpy as np

from isaac_eval.store.seen import Signature, signature_of
from isaac_eval.trees import Tree


class Frame(NamedTuple):
    """A place on a body."""

    body: str
    offset: np.ndarray  # 4x4, in that body's frame


class Servo(NamedTuple):
    """An MJCF's own position or velocity actuator on a joint."""

    stiffness: float
    damping: float
    low: float  # the bounds of its target, which are infinite where it has none
    high: float


@dataclass
class RobotSource:
    """A robot's MuJoCo spec, with what its file says that a spec cannot hold."""

    spec: mujoco.MjSpec  # one tree of bodies on a free joint, with no floor, actuator or sensor
    effort_limits: dict[str, float] = field(default_factory=dict)  # by joint, where the file has one
    velocity_limits: dict[str, float] = field(default_factory=dict)
    servos: dict[str, Servo] = field(default_factory=dict)  # by joint
    gears: dict[str, float] = field(default_factory=dict)  # by joint: a plain motor's torque for a control of 1
    link_masses: dict[str, float] = field(default_factory=dict)  # kg of each of a URDF's links, fused or not
    pose: dict[str, float] = field(default_factory=dict)  # of the first keyframe
    fused_links: dict[str, Frame] = field(default_factory=dict)  # links on fixed joints, now part of a body
    merged_joints: dict[str, list[str]] = field(default_factory=dict)  # body -> fixed joints from its parent body to it
    kept_joints: dict[str, str] = field(default_factory=dict)  # body -> its fixed joint, which has `dont_collapse`
    sensors: dict[str, tuple[str, Frame]] = field(default_factory=dict)  # gyros and velocimeters: kind and place
    declared_sensors: dict[str, Tree] = field(default_factory=dict)  # all of an MJCF's, as mjlab would describe them
    solid_links: dict[str, list[str]] = field(default_factory=dict)  # body -> the link of each of its collision shapes
    absent_meshes: dict[str, str] = field(default_factory=dict)  # file name -> why it could not be read
    absent_solids: set[str] = field(default_factory=set)  # those of the absent meshes that collide
    unseen: set[str] = field(default_factory=set)  # bodies that lost a visual mesh
    intangible: set[str] = field(default_factory=set)  # bodies that lost a collision mesh
    repairs: list[str] = field(default_factory=list)  # whole sentences
    files: dict[Path, Signature | None] = field(default_factory=dict)  # all that were looked for, as they were then

    def look_for(self, path: Path) -> bool:
        """Returns whether the file is there, and notes that the robot depends on it."""
        return self.files.setdefault(path, signature_of(path)) is not None

    def lose_mesh(self, name: str, body: str, collides: bool) -> None:
        """Notes that a body goes without one of the absent meshes."""
        (self.intangible if collides else self.unseen).add(body)
        if collides:
            self.absent_solids.add(name)

    def is_current(self) -> bool:
        """Whether none of its files has changed, appeared or gone."""
        return all(signature_of(path) == signature for path, signature in self.files.items())

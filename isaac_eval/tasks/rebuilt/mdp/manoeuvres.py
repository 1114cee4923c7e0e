"""What `preflight` puts a robot through. A family's command lists its manoeuvres, and all families have `Handover`."""

from __future__ import annotations

from abc import ABC, abstractmethod
from typing import Mapping, Sequence, Tuple

import numpy as np
from numpy.typing import ArrayLike

from isaac_eval.scene.trajectory import Trajectory
from isaac_eval.store.preflight import Curve, Plot, Sweep
from isaac_eval.task_spec import Metric

# Commands in order, each with the second from which it holds. An empty script leaves the task its own commands.
Script = Sequence[Tuple[float, Sequence[float]]]

_MOST_POINTS = 200  # of a curve
_HANDOVER_SECONDS, PLOTTED_SECONDS = 2.0, 0.6
PLOTTED_JOINTS = 3


class Manoeuvre(ABC):
    """A short episode with scripted commands, and the figures that it gives besides those of the joints and feet."""

    name: str
    summary: str  # a sentence that says what the robot is asked to do
    seconds: float
    scripts: Sequence[Script] = ((),)  # its episodes take turns at these. Either all of a family's are empty, or none.
    metrics: Sequence[Metric] = ()
    highlights: Sequence[str] = ()  # figures of the joints, whose highest is also a figure of the manoeuvre
    starts_held = True  # at rest in the default pose. Otherwise it starts as the task's episodes do.
    grace_seconds = 0.0  # for so long, the task's terminations end no episode
    overtime_seconds = 0.0  # for so long it plays on unrecorded, and a fall still counts

    def measure(self, episode: Trajectory, script: Script) -> Mapping[str, float]:
        """Those of `metrics` that this episode shows. Infinity is for something that it never came to."""
        return {}

    def sweeps(self, episodes: Sequence[Trajectory]) -> list[Sweep]:
        """The speeds reached against the commands, for a manoeuvre that steps through several."""
        return []

    @abstractmethod
    def plot(self, episodes: Sequence[Trajectory]) -> Plot:
        """Its chart in the report."""


def curve(label: str, x: ArrayLike, y: ArrayLike, colour: int = 0, is_asked: bool = False) -> Curve:
    """A line for a plot, with few enough points to be stored."""
    points = np.column_stack((x, y)).astype(float)
    kept = np.linspace(0, len(points) - 1, min(len(points), _MOST_POINTS)).round().astype(int)
    xs, ys = points[kept].round(4).T.tolist()
    return {"label": label, "x": xs, "y": ys, "colour": colour, "is_asked": is_asked}


class Handover(Manoeuvre):
    """The moment at which a controller gives a standing robot to the policy."""

    name = "handover"
    summary = "The policy takes over a robot that is held still in its default pose."
    highlights = ("first_step", "peak_torque")

    def __init__(self, script: Script = (), seconds: float = _HANDOVER_SECONDS) -> None:
        self.scripts, self.seconds = (script,), min(seconds, _HANDOVER_SECONDS)

    def plot(self, episodes: Sequence[Trajectory]) -> Plot:
        """The torques of the joints that are pulled hardest in the first step."""
        episode, curves = episodes[0], []
        rows = slice(episode.row_at(PLOTTED_SECONDS))
        hardest = np.argsort(-np.mean([np.abs(each.torque[0]) for each in episodes], axis=0), kind="stable")
        for colour, joint in enumerate(hardest[:PLOTTED_JOINTS]):
            curves.append(curve(episode.joints[joint], episode.time[rows], episode.torque[rows, joint], colour))
        return {"x_label": "seconds", "y_label": "torque, N m", "curves": curves}

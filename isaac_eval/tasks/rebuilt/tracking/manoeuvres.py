"""The manoeuvres of a tracking task: the hand-over into the clip, and the whole clip."""

from __future__ import annotations

from typing import Mapping, Sequence

import numpy as np

from isaac_eval.scene.trajectory import Trajectory
from isaac_eval.store.preflight import Plot
from isaac_eval.task_spec import TaskSpec
from isaac_eval.tasks.rebuilt.mdp.manoeuvres import PLOTTED_JOINTS, Handover, Manoeuvre, Script, curve

_CATCHING_UP = 1.0  # seconds, in which a limb that starts far from the clip is no fall
_WINDOWS = 150  # in a plot of the clip


def tracking_manoeuvres(spec: TaskSpec, seconds: float) -> list[Manoeuvre]:
    """The manoeuvres for a clip of this length."""
    handover = Handover(seconds=seconds)
    handover.grace_seconds = min(_CATCHING_UP, handover.seconds / 2)
    return [handover, Clip(spec, seconds)]


class Clip(Manoeuvre):
    """The whole motion, as a score plays it."""

    name, starts_held = "clip", False

    def __init__(self, spec: TaskSpec, seconds: float) -> None:
        self.seconds, self.metrics = seconds, spec.headlines
        self.summary = f"It plays the clip of {seconds:.3g} s from its first frame."

    def measure(self, episode: Trajectory, script: Script) -> Mapping[str, float]:
        return {metric.name: episode.metrics[metric.name] for metric in self.metrics}

    def plot(self, episodes: Sequence[Trajectory]) -> Plot:
        """Where in the clip the hardest-working joints have their peaks."""
        episode = max(episodes, key=lambda each: len(each.position))
        starts = np.arange(0, len(episode.torque), max(1, len(episode.torque) // _WINDOWS))
        peaks = np.maximum.reduceat(np.abs(episode.torque), starts)
        hardest = np.argsort(-peaks.max(axis=0), kind="stable")[:PLOTTED_JOINTS]
        curves = [
            curve(episode.joints[joint], episode.time[starts], peaks[:, joint], colour)
            for colour, joint in enumerate(hardest)
        ]
        return {"x_label": "seconds", "y_label": "size of the torque, N m", "curves": curves}

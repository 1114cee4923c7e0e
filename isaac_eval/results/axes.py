"""The disturbances on which a margin is measured, each as a scenario setting. Importing this loads no torch."""

from __future__ import annotations

import dataclasses
from typing import NamedTuple

from isaac_eval.errors import UsageError, suggest
from isaac_eval.settings import MOST_DELAY_MS, Scenario
from isaac_eval.trees import merge

PREFIX = "margin/"  # of an axis, in eval.rank_by and in a requirement


class Axis(NamedTuple):
    """One kind of disturbance, on which a margin is searched.

    A level's `strength` is 0 for no disturbance, and grows with it, whichever way the level goes.
    """

    name: str
    setting: str  # under a scenario
    unit: str
    usual: float  # a level that hardware often meets, by which the margins of different axes are compared
    harshest: float  # the end of the range that is searched
    phrase: str  # follows "survives"
    is_multiple: bool = False  # of the nominal value, so that less is harsher

    def strength(self, level: float) -> float:
        return 1 / level - 1 if self.is_multiple else level

    @property
    def usual_strength(self) -> float:
        return self.strength(self.usual)

    def level(self, strength: float) -> float:
        return 1 / (1 + strength) if self.is_multiple else strength

    def scenario(self, level: float, base: Scenario) -> Scenario:
        group, _, key = self.setting.partition(".")
        return dataclasses.replace(base, **{group: merge(base.task, {key: level}) if key else level})  # type: ignore[arg-type]


AXES = {
    axis.name: axis
    for axis in (
        Axis("push", "push", "m/s", 1.0, 10.0, "pushes of {:g} m/s"),
        Axis("delay", "delay_ms", "ms", 20.0, MOST_DELAY_MS, "{:g} ms of delay"),
        Axis("friction", "friction", "multiple", 0.5, 0.05, "friction down to {:g} of its own", is_multiple=True),
        Axis("motor", "motor", "multiple", 0.7, 0.05, "motors at {:g} of their strength", is_multiple=True),
        Axis("payload", "payload", "kg", 5.0, 200.0, "a payload of {:g} kg"),
        Axis("noise", "observation_noise", "standard deviation", 0.05, 3.0, "observation noise of {:g}"),
        Axis("terrain", "task.terrain_height", "m", 0.05, 0.6, "ground that varies by {:g} m"),
    )
}


def axis_named(name: str, where: str) -> Axis:
    """The axis of this name. `where` is the word in which the user named it."""
    if name not in AXES:
        raise UsageError(f"{where}: there is no axis {name}. {suggest(name, AXES)}")
    return AXES[name]

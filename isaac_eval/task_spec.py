"""What a task says about itself: its metrics, what the user can command, and what the viewer draws for it.

It is plain data. An env carries it as `EnvSpec.task`, and each result stores it as `task_spec`, outside the settings
that `settings_id` digests. So scoring and the outputs need know no metric by name.
"""

from __future__ import annotations

import dataclasses
from dataclasses import dataclass
from typing import Any, Iterable, Literal, Mapping, TypeVar

Part = TypeVar("Part", "Metric", "Control", "Marker")


@dataclass(frozen=True)
class Metric:
    """A figure that the task gives for each episode."""

    name: str  # its key in a result's `metrics`
    label: str  # in words, in lower case
    unit: str = ""
    better: Literal["higher", "lower"] | None = None
    low: float | None = None  # the least that it can be, if there is a least; `high` likewise
    high: float | None = None
    digits: int = 2  # shown after the point
    is_headline: bool = False  # shown beside the return wherever a score is summed up
    # For an error that the task's quality leaves out: the size at which it is large. `diagnose` then weighs it too.
    large_error: float | None = None

    def text(self, value: float) -> str:
        """The value with its unit, as in "0.085 m/s"."""
        return f"{value:.{self.digits}f} {self.unit}".rstrip()


@dataclass(frozen=True)
class Control:
    """One number of the command that the user can give the robot."""

    label: str
    unit: str
    low: float  # the range of training
    high: float
    raise_words: str = ""  # what its keys do, such as "turn left" and "turn right"
    lower_words: str = ""


@dataclass(frozen=True)
class Marker:
    """Something that the viewer draws beside the robot."""

    label: str
    kind: Literal["arrow", "point"]  # an arrow is a vector in the robot's heading frame; a point is in the world
    is_measured: bool = False  # what the robot does, which the viewer smooths, and not what it is asked for


@dataclass(frozen=True)
class TaskSpec:
    """A task's description of itself. The default describes one that has nothing but a reward."""

    metrics: tuple[Metric, ...] = ()
    quality: str = ""  # the metric that tells how well an episode did the task, from 0 to 1
    # The metric that tells what quality a policy that does nothing earns in that episode. Where there is one, it and
    # the quality are both means over the steps so far.
    idle_quality: str = ""
    controls: tuple[Control, ...] = ()
    markers: tuple[Marker, ...] = ()
    # Where every episode plays one clip: the error to show along it, which is a metric that is a mean over the steps.
    along_clip: str = ""
    clip_start: float = 0.0  # the second of the clip at which an episode starts

    def metric(self, name: str) -> Metric | None:
        return next((metric for metric in self.metrics if metric.name == name), None)

    @property
    def headlines(self) -> tuple[Metric, ...]:
        return tuple(metric for metric in self.metrics if metric.is_headline)

    def including(self, names: Iterable[str]) -> TaskSpec:
        """With a plain entry for each of these metrics that it does not describe."""
        plain = (Metric(name, name.replace("_", " ")) for name in names if not self.metric(name))
        return dataclasses.replace(self, metrics=(*self.metrics, *plain))

    def stored(self) -> dict[str, Any]:
        """As JSON holds it, without what has its default."""
        return {
            key: [_changed_fields(part) for part in value] if isinstance(value, tuple) else value
            for key, value in _changed_fields(self).items()
        }

    @classmethod
    def of(cls, record: Mapping[str, Any]) -> TaskSpec:
        """The one that is stored in a result or in best.json."""
        stored = record.get("task_spec", {})
        return cls(
            metrics=_parts(Metric, stored.get("metrics", ())),
            quality=stored.get("quality", ""),
            idle_quality=stored.get("idle_quality", ""),
            controls=_parts(Control, stored.get("controls", ())),
            markers=_parts(Marker, stored.get("markers", ())),
            along_clip=stored.get("along_clip", ""),
            clip_start=stored.get("clip_start", 0.0),
        )


def _changed_fields(part: Any) -> dict[str, Any]:
    values = ((field, getattr(part, field.name)) for field in dataclasses.fields(part))
    return {field.name: value for field, value in values if value != field.default}


def _parts(kind: type[Part], stored: list[dict[str, Any]]) -> tuple[Part, ...]:
    """Keys that a later release has added are passed over."""
    known = {field.name for field in dataclasses.fields(kind)}
    return tuple(kind(**{key: value for key, value in each.items() if key in known}) for each in stored)

"""The manoeuvres of a velocity task. No command goes beyond the task's ranges, since a controller's do not."""

from __future__ import annotations

import math
from typing import Mapping, NamedTuple, Sequence

import numpy as np
from scipy.ndimage import uniform_filter1d

from isaac_eval.scene.trajectory import Trajectory
from isaac_eval.store.preflight import Plot, Sweep
from isaac_eval.task_spec import Control, Metric
from isaac_eval.tasks.rebuilt.mdp.manoeuvres import Handover, Manoeuvre, Script, curve
from isaac_eval.tasks.rebuilt.velocity.collapse import DOWN_SECONDS

_STILL = (0.0, 0.0, 0.0)
_YAW = 2  # the axis
_DIRECTIONS = (("ahead", "back"), ("left", "right"), ("turn_left", "turn_right"))  # on each axis
_SETTLING = 1.0  # seconds that a robot gets after the hand-over, and after each new command
_SMOOTHING = 0.2  # seconds over which a speed is averaged, where one moment of it counts
_STOPPED = 0.1  # of the command before the stop
_LEVELS, _LEVEL_SECONDS = (0.25, 0.5, 0.75, 1.0), 2.5  # a sweep's commands, as shares of the fastest
_FOLLOWS = 0.2  # of a command: how far off the speed may be


class _Direction(NamedTuple):
    """One end of a command's range."""

    name: str
    axis: int
    top: float  # the command there, with its sign
    unit: str

    @property
    def words(self) -> str:
        return self.name.replace("turn_", "turning ")

    def command(self, share: float = 1.0) -> list[float]:
        return [share * self.top if axis == self.axis else 0.0 for axis in range(len(_STILL))]

    def speed(self, episode: Trajectory) -> np.ndarray:
        """(rows,): how fast the robot goes this way."""
        velocity = episode.angular_velocity if self.axis == _YAW else episode.linear_velocity
        return velocity[:, self.axis] * math.copysign(1.0, self.top)

    def smooth_speed(self, episode: Trajectory) -> np.ndarray:
        return uniform_filter1d(self.speed(episode), episode.row_at(_SMOOTHING), mode="nearest")


def velocity_manoeuvres(controls: Sequence[Control]) -> list[Manoeuvre]:
    """The manoeuvres that these ranges of the command allow."""
    directions = [
        _Direction(name, axis, top, control.unit)
        for axis, (control, (more, less)) in enumerate(zip(controls, _DIRECTIONS))
        for name, top in ((more, max(control.high, 0.0)), (less, min(control.low, 0.0)))
        if top
    ]
    travels = [each for each in directions if each.axis != _YAW]
    turns = [each for each in directions if each.axis == _YAW]
    manoeuvres = [Handover([(0.0, _STILL)]), Stand()]
    if travels:
        manoeuvres.append(Stop(max(travels, key=lambda each: abs(each.top))))
    if turns:
        manoeuvres.append(Turn(turns))
    if directions:
        manoeuvres.append(Speed(directions))
    for each in manoeuvres:  # a collapse takes a while to count, and may have begun in the last step
        each.overtime_seconds = DOWN_SECONDS
    return manoeuvres


def _distance_from(episode: Trajectory, seconds: float) -> np.ndarray:
    """For each row from this moment on, how far the robot is from where it was then."""
    places = episode.base_position[episode.row_at(seconds) :, :2]
    return np.linalg.norm(places - places[0], axis=1)


def _speed_plot(direction: _Direction, episode: Trajectory) -> Plot:
    asked = np.abs(episode.command[:, direction.axis])
    curves = [
        curve("command", episode.time, asked, is_asked=True),
        curve("reached", episode.time, direction.smooth_speed(episode)),
    ]
    return {"x_label": "seconds", "y_label": f"{direction.words}, {direction.unit}", "curves": curves}


class Stand(Manoeuvre):
    """Whether a robot stays where it is, and on all its feet."""

    name, seconds, scripts = "stand", 5.0, ([(0.0, _STILL)],)
    summary = "It is told to stand for 5 s."
    metrics = (
        Metric("drift", "drift", "m", "lower", 0.0),
        Metric("heading_drift", "heading drift", "rad", "lower", 0.0),
        Metric("load_imbalance", "load imbalance", "share", "lower", 0.0, 1.0),
    )

    def measure(self, episode: Trajectory, script: Script) -> Mapping[str, float]:
        if episode.fell:
            return {}
        turned = episode.angular_velocity[:, _YAW].sum() * episode.physics_step
        figures = {"drift": _distance_from(episode, 0.0)[-1], "heading_drift": abs(turned)}
        loads = episode.foot_force[episode.row_at(_SETTLING) :].mean(axis=0)
        if loads.sum():
            figures["load_imbalance"] = np.ptp(loads) / loads.sum()
        return figures

    def plot(self, episodes: Sequence[Trajectory]) -> Plot:
        episode = episodes[0]
        loads = uniform_filter1d(episode.foot_force, episode.row_at(_SMOOTHING), axis=0, mode="nearest")
        curves = [curve(foot, episode.time, loads[:, index], index) for index, foot in enumerate(episode.feet)]
        return {"x_label": "seconds", "y_label": "load on each foot, N", "curves": curves}


class Stop(Manoeuvre):
    """How far a robot goes on once its command drops from the fastest to zero."""

    name, seconds = "stop", 7.0
    metrics = (
        Metric("stop_from", "speed before the stop", "m/s", "higher"),
        Metric("stop_distance", "stopping distance", "m", "lower", 0.0),
        Metric("stop_time", "stopping time", "s", "lower", 0.0),
    )
    _STOP_AT = 4.0

    def __init__(self, direction: _Direction) -> None:
        self._direction = direction
        self.summary = f"It is told to go {direction.words} at {abs(direction.top):.3g} m/s for 3 s, and then to stop."
        self.scripts = ([(0.0, _STILL), (_SETTLING, direction.command()), (self._STOP_AT, _STILL)],)

    def measure(self, episode: Trajectory, script: Script) -> Mapping[str, float]:
        if episode.fell:
            return {}
        direction, stop = self._direction, episode.row_at(self._STOP_AT)
        slow = np.flatnonzero(direction.smooth_speed(episode)[stop:] < _STOPPED * abs(direction.top))
        return {
            "stop_from": direction.speed(episode)[stop - episode.row_at(1.0) : stop].mean(),
            "stop_distance": _distance_from(episode, self._STOP_AT).max() if slow.size else math.inf,
            "stop_time": slow[0] * episode.physics_step if slow.size else math.inf,
        }

    def plot(self, episodes: Sequence[Trajectory]) -> Plot:
        return _speed_plot(self._direction, episodes[0])


class Turn(Manoeuvre):
    """How fast a robot turns on the spot, and whether it stays there."""

    name, seconds = "turn", 5.0
    metrics = (
        Metric("turn_speed", "rate reached", "rad/s", "higher"),
        Metric("turn_drift", "drift while turning", "m", "lower", 0.0),
    )

    def __init__(self, directions: Sequence[_Direction]) -> None:
        self._directions = directions
        rates = " or ".join(f"{each.top:.3g}" for each in directions)
        self.summary = f"It is told to turn on the spot at {rates} rad/s for 4 s."
        self.scripts = [[(0.0, _STILL), (_SETTLING, each.command())] for each in directions]

    def measure(self, episode: Trajectory, script: Script) -> Mapping[str, float]:
        if episode.fell:
            return {}
        speed = self._directions[self.scripts.index(script)].speed(episode)
        return {
            "turn_speed": speed[episode.row_at(2 * _SETTLING) :].mean(),
            "turn_drift": _distance_from(episode, _SETTLING)[-1],
        }

    def plot(self, episodes: Sequence[Trajectory]) -> Plot:
        return _speed_plot(self._directions[0], episodes[0])


class Speed(Manoeuvre):
    """Which speeds a robot reaches as its command rises in steps, in each direction."""

    name, seconds = "speed", _SETTLING + len(_LEVELS) * _LEVEL_SECONDS
    summary = "In each direction, its command rises to the fastest in four steps of 2.5 s."

    def __init__(self, directions: Sequence[_Direction]) -> None:
        self._directions = directions
        self._starts = [_SETTLING + index * _LEVEL_SECONDS for index in range(len(_LEVELS))]
        self.scripts = [[(0.0, _STILL), *zip(self._starts, map(each.command, _LEVELS))] for each in directions]
        self.metrics = [
            Metric(f"fastest_{each.name}", f"fastest followed, {each.words}", each.unit, "higher", 0.0, abs(each.top))
            for each in directions
        ]

    def _reached(self, direction: _Direction, episode: Trajectory) -> list[float]:
        """The mean speed at each level that the robot got through."""
        speed = direction.speed(episode)
        spans = [(episode.row_at(start + _SETTLING), episode.row_at(start + _LEVEL_SECONDS)) for start in self._starts]
        last = len(speed) - 1 if episode.fell else math.inf
        return [float(speed[first:end].mean()) for first, end in spans if end <= last]

    def measure(self, episode: Trajectory, script: Script) -> Mapping[str, float]:
        direction = self._directions[self.scripts.index(script)]
        pairs = zip((share * abs(direction.top) for share in _LEVELS), self._reached(direction, episode))
        followed = [asked for asked, reached in pairs if abs(reached - asked) <= _FOLLOWS * asked]
        return {f"fastest_{direction.name}": max(followed, default=0.0)}

    def sweeps(self, episodes: Sequence[Trajectory]) -> list[Sweep]:
        sweeps: list[Sweep] = []
        for index, direction in enumerate(self._directions):
            own = [self._reached(direction, episode) for episode in episodes[index :: len(self.scripts)]]
            by_level = [[each[level] for each in own if level < len(each)] for level in range(len(_LEVELS))]
            sweeps.append(
                {
                    "direction": direction.words,
                    "unit": direction.unit,
                    "commands": [share * abs(direction.top) for share in _LEVELS],
                    "reached": [float(np.mean(speeds)) if speeds else None for speeds in by_level],
                }
            )
        return sweeps

    def plot(self, episodes: Sequence[Trajectory]) -> Plot:
        ends = [0.0, max(abs(each.top) for each in self._directions)]
        curves = [curve("command", ends, ends, is_asked=True)]
        for colour, sweep in enumerate(self.sweeps(episodes)):
            if reached := [speed for speed in sweep["reached"] if speed is not None]:
                curves.append(curve(sweep["direction"], sweep["commands"][: len(reached)], reached, colour))
        return {"x_label": "command, m/s or rad/s", "y_label": "reached", "curves": curves}

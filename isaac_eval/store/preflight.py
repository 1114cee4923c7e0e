"""preflight.json: its types, and how it is read. docs/files.md explains each key."""

from __future__ import annotations

from typing import Any, Dict, List, Optional, TypedDict, cast

import msgspec

from isaac_eval.store.files import encode_json, read_json
from isaac_eval.store.layout import OutFolder

Figures = Dict[str, float]


class Curve(TypedDict):
    """One line of a plot."""

    label: str
    x: List[float]
    y: List[float]
    colour: int  # curves that belong together share one
    is_asked: bool  # a command or a target, and not what the robot did


class Plot(TypedDict):
    """What the report draws for a manoeuvre."""

    x_label: str
    y_label: str
    curves: List[Curve]


class Sweep(TypedDict):
    """The speeds that a robot reached in one direction."""

    direction: str
    unit: str
    commands: List[float]
    reached: List[Optional[float]]  # None where it had fallen in every episode


class Played(TypedDict):
    """The figures of one manoeuvre. Each key of `ci95` is also a key of its own, with that figure or None."""

    summary: str
    episodes: int
    fall_rate: float
    ci95: Dict[str, Optional[List[float]]]
    joints: Dict[str, Figures]
    feet: Dict[str, Figures]
    sweeps: List[Sweep]


class Worst(TypedDict):
    """Where a figure of the joints or the feet is highest."""

    value: float
    ci95: List[float]
    manoeuvre: str
    part: str


class Label(TypedDict):
    """What a figure is called, and its unit."""

    label: str
    unit: str


class Motor(TypedDict):
    """What a joint's figures are held against. None is no limit."""

    target: str  # the kind of action, such as position
    torque_limit: Optional[float]
    speed_limit: Optional[float]


class Outcomes(TypedDict):
    """One policy's figures."""

    checkpoint: str
    weights: str
    manoeuvres: Dict[str, Played]
    worst: Dict[str, Worst]


class PreflightRecord(Outcomes):
    """A preflight, as preflight.json holds it."""

    epoch: int
    settings_id: str
    differs: List[str]
    wiring: str  # as in a check's record, as is the next
    wired_as: str
    scenario: str
    noise: Dict[str, str]  # by observation, in words
    unmeasured: Dict[str, str]  # a sentence for each observation that a robot cannot supply
    notes: List[str]  # sentences on what the run leaves out, and the figures depend on
    assumptions: List[str]
    motors: Dict[str, Motor]
    labels: Dict[str, Label]
    baseline: Optional[Outcomes]
    plots: Dict[str, Plot]


def own_figures(played: Played) -> dict[str, float | None]:
    """The figures of the manoeuvre as a whole."""
    return {name: cast(Any, played)[name] for name in played["ci95"]}


def read_preflight(out: OutFolder) -> PreflightRecord | None:
    """The latest preflight, whatever policy it is about. None if there is none, or if it is damaged."""
    stored = read_json(out.preflight)
    try:
        msgspec.convert(stored, PreflightRecord)
        encode_json(stored)  # which refuses NaN
        record = cast(PreflightRecord, stored)
        return record if _is_whole(record) else None
    except (msgspec.ValidationError, ValueError, KeyError):
        return None


def _is_whole(record: PreflightRecord) -> bool:
    """Whether all that one part of the record names is in the others."""
    named = set(record["worst"])
    for outcomes in filter(None, (record, record["baseline"])):
        for played in outcomes["manoeuvres"].values():
            named.update(msgspec.convert(own_figures(played), Dict[str, Optional[float]]))
    joints = {joint for played in record["manoeuvres"].values() for joint in played["joints"]}
    plots = [plot["curves"] for plot in record["plots"].values()]
    are_drawable = all(curves and all(0 < len(each["x"]) == len(each["y"]) for each in curves) for curves in plots)
    return are_drawable and named <= record["labels"].keys() and joints <= record["motors"].keys()

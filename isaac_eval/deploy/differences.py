"""Each way in which a deployment file is wired otherwise than a run, as a sentence with both values."""

from __future__ import annotations

import math
from typing import Callable, Iterator, Sequence

import numpy as np

from isaac_eval.deploy.wiring import Term, Wiring
from isaac_eval.tasks.rebuilt.registry import last_word

WIDE_CLIP = 100.0  # trainers set this to mean none: no working policy gets near it
_THREE_DIGITS = 0.005  # of a value: the most that rounding to three digits takes, as Unitree's exporter does
_GAIN_SHARE = 0.01
_ANGLE = 0.005  # rad: rounding to two decimals
# Tracking tasks shift each env's default pose by up to this, in radians, and Unitree's exporter saves the first env's.
_CALIBRATION = 0.01
_HISTORY_ORDERS = {"term": "term by term", "time": "step by step"}

IsSame = Callable[[float, float], bool]


def differences(file: Wiring, run: Wiring, motor_order: Sequence[str]) -> list[str]:
    """All that differs by more than rounding. `motor_order` gives the motors their numbers, where it is not empty."""
    found = [*_of_joints(file, run, motor_order), *_of_values(file, run), *_of_observations(file, run)]
    if file.contract.family != run.contract.family:
        found.insert(0, _both("The task", file.contract.family, run.contract.family))
    if not _is_close(file.contract.control_period, run.contract.control_period):
        found.append(_both("The control period", *(f"{each.contract.control_period:g} s" for each in (file, run))))
    return found


def clip_differences(file: Wiring, run: Wiring, run_action_clip: float) -> list[str]:
    """The differences in the clips of all actions and of the whole observation, which some files cannot hold."""
    pairs = {
        "The clip of the actions": (file.contract.action_clip, run_action_clip),
        "The clip of the whole observation": (file.contract.observation_clip, run.contract.observation_clip),
    }
    return [
        _both(what, _text(ours or math.inf), _text(theirs or math.inf))
        for what, (ours, theirs) in pairs.items()
        if not _is_same_bound(ours or math.inf, theirs or math.inf)
    ]


def motor_differences(file: Wiring, run: Wiring) -> list[str]:
    """For a file that names its motors: each joint that it numbers otherwise than the run's own `motor_order` does."""
    ours, theirs = file.motor_order(), run.motor_order() if run.contract.motor_order else []
    numbers = {name: (ours.index(name), theirs.index(name)) for name in run.driven if name in ours and name in theirs}
    return [_both(f"The motor of {name}", *pair) for name, pair in numbers.items() if pair[0] != pair[1]]


def _both(what: str, in_file: object, in_run: object) -> str:
    return f"{what} is {in_file} in the file, and {in_run} in the run."


def _text(value: float) -> str:
    return f"{value + 0.0:.4g}" if math.isfinite(value) else "none"


def _is_close(one: float, other: float) -> bool:
    return math.isclose(one, other, rel_tol=_THREE_DIGITS)


def _is_same_bound(one: float, other: float) -> bool:
    is_wide = min(one, other) >= WIDE_CLIP or max(one, other) <= -WIDE_CLIP
    return is_wide or math.isclose(one, other, rel_tol=_THREE_DIGITS, abs_tol=_ANGLE)


def _is_same_gain(one: float, other: float) -> bool:
    """People copy gains and scales by hand with two digits, as 2.6 for 2.558, or two decimals, as 0.07 for 0.0745."""
    return math.isclose(one, other, rel_tol=_GAIN_SHARE) or _is_rounding(one, other) or _is_rounding(other, one)


def _is_rounding(short: float, exact: float) -> bool:
    if not (short and exact and math.isfinite(exact)):
        return False
    decimals = min(2, max(0, 1 - math.floor(math.log10(abs(exact)))))
    half = 0.501 if decimals == 2 else 0.499  # an export's metadata has 0.075 for 0.0745, and 25.5 is meant as it is
    return short == round(short, decimals) and abs(short - exact) < half * 10**-decimals


def _of_joints(file: Wiring, run: Wiring, motor_order: Sequence[str]) -> Iterator[str]:
    def named(joint: str) -> str:
        return f"{joint} (motor {motor_order.index(joint)})" if joint in motor_order else joint

    for one, other, sides in ((run, file, "run, and not in the file"), (file, run, "file, and not in the run")):
        yield from (f"{named(name)} is driven in the {sides}." for name in one.driven if name not in other.driven)
    if len(file.driven) == len(run.driven):
        for index, (ours, theirs) in enumerate(zip(file.driven, run.driven)):
            if ours != theirs:
                yield _both(f"The joint of action {index}", named(ours), named(theirs))
    for name in run.driven:
        if file.actions.get(name, run.actions[name]) != run.actions[name]:
            yield _both(f"The action of {name}", f"a {file.actions[name]}", f"a {run.actions[name]}")


def _of_values(file: Wiring, run: Wiring) -> Iterator[str]:
    radians = _ANGLE + (_CALIBRATION if run.is_tracking else 0.0)

    def is_same_angle(one: float, other: float) -> bool:
        return abs(one - other) <= radians + 1e-9

    keys: dict[str, tuple[str, IsSame]] = {
        "stiffness": ("stiffness", _is_same_gain),
        "damping": ("damping", _is_same_gain),
        "action_scale": ("action scale", _is_same_gain),
        "default_pose": ("default pose", is_same_angle),
        "action_offset": ("action offset", is_same_angle),
        "target_low": ("lowest target", _is_same_bound),
        "target_high": ("highest target", _is_same_bound),
    }
    poses = file.values("default_pose"), run.values("default_pose")
    for key, (words, is_same) in keys.items():
        ours, theirs = file.values(key), run.values(key)
        for name in (name for name in run.driven if name in file.driven):
            is_told = key == "action_offset" and (ours[name], theirs[name]) == (poses[0][name], poses[1][name])
            if not is_told and not is_same(ours[name], theirs[name]):
                yield _both(f"The {words} of {name}", _text(ours[name]), _text(theirs[name]))


def _by_kind(wiring: Wiring) -> dict[tuple[str, int], Term]:
    """The terms by what they compute, since each tool has its own names for them. A second of one kind is counted."""
    found: dict[tuple[str, int], Term] = {}
    for term in wiring.terms:
        kind = last_word(term.observation.term)
        found[kind, sum(known == kind for known, _ in found)] = term
    return found


def _name(term: Term) -> str:
    name, kind = term.observation.name, last_word(term.observation.term)
    return name if kind in name else f"{name} ({kind})"


def _of_observations(file: Wiring, run: Wiring) -> Iterator[str]:
    ours, theirs = _by_kind(file), _by_kind(run)
    for one, other, sides in ((theirs, ours, "run, and not in the file"), (ours, theirs, "file, and not in the run")):
        yield from (f"The observation {_name(one[key])} is in the {sides}." for key in one if key not in other)
    shared = [key for key in theirs if key in ours]
    if shared != [key for key in ours if key in theirs]:
        orders = (", ".join(term.observation.name for term in each.terms) for each in (file, run))
        yield _both("The order of the observations", *orders)
    for key in shared:
        yield from _of_term(ours[key], theirs[key], file, run)
    if all(any(term.observation.history > 1 for term in each.terms) for each in (file, run)):
        orders = (_history_order(each) for each in (file, run))
        if len(pair := list(dict.fromkeys(orders))) > 1:
            yield _both("The order of the history", *pair)


def _history_order(wiring: Wiring) -> str:
    contract = wiring.contract
    return f"{_HISTORY_ORDERS[contract.history_order]} with the {'newest' if contract.newest_first else 'oldest'} first"


def _of_term(ours: Term, theirs: Term, file: Wiring, run: Wiring) -> Iterator[str]:
    name, one, other = _name(theirs), ours.observation, theirs.observation
    for key in ("history", "delay"):
        if getattr(one, key) != getattr(other, key):
            yield _both(f"The {key} of {name}, in steps,", getattr(one, key), getattr(other, key))
    for key in dict.fromkeys((*theirs.params, *ours.params)):
        values = ours.params.get(key), theirs.params.get(key)
        if not _is_same_param(*values):
            yield _both(f"The {key} of {name}", *("not set" if value is None else value for value in values))
    clips = [each.clip or (-math.inf, math.inf) for each in (one, other)]
    if not all(map(_is_same_bound, *clips)):
        yield _both(f"The clip of {name}", *(" to ".join(map(_text, each.clip or [math.inf])) for each in (one, other)))
    yield from _of_observed_joints(name, ours, theirs, file, run)
    yield from _of_scales(name, ours, theirs)


def _is_same_param(one: object, other: object) -> bool:
    if isinstance(one, (int, float)) and isinstance(other, (int, float)):
        return _is_close(one, other)
    if isinstance(one, (list, tuple)) and isinstance(other, (list, tuple)):
        return len(one) == len(other) and all(map(_is_same_param, one, other))
    return one == other


def _of_observed_joints(name: str, ours: Term, theirs: Term, file: Wiring, run: Wiring) -> Iterator[str]:
    if (ours.joints, theirs.joints) == (file.driven, run.driven):  # then the actions' joints have told it
        return
    if len(ours.joints) != len(theirs.joints):
        yield _both(f"The list of joints in {name}", ", ".join(ours.joints), ", ".join(theirs.joints))
        return
    for index, pair in enumerate(zip(ours.joints, theirs.joints)):
        if pair[0] != pair[1]:
            yield _both(f"The joint at place {index} of {name}", *pair)


def _of_scales(name: str, ours: Term, theirs: Term) -> Iterator[str]:
    one, other = (np.atleast_1d(each.observation.scale) for each in (ours, theirs))
    if len(one) == len(other) == 1:
        if not _is_close(one[0], other[0]):
            yield _both(f"The scale of {name}", _text(one[0]), _text(other[0]))
    elif 1 != len(one) != len(other) != 1:
        yield _both(f"The number of scales of {name}", len(one), len(other))
    else:
        for index, pair in enumerate(np.broadcast(one, other)):
            if not _is_close(*pair):
                place = theirs.joints[index] if index < len(theirs.joints) else f"place {index}"
                yield _both(f"The scale of {name} at {place}", *map(_text, pair))

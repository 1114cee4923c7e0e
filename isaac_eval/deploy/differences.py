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
    found = [
        *_joint_differences(file, run, motor_order),
        *_value_differences(file, run),
        *_observation_differences(file, run),
    ]
    if file.contract.family != run.contract.family:
        found.insert(0, _difference("The task", file.contract.family, run.contract.family))
    if not _is_close(file.contract.control_period, run.contract.control_period):
        found.append(
            _difference("The control period", *(f"{each.contract.control_period:g} s" for each in (file, run)))
        )
    return found


def clip_differences(file: Wiring, run: Wiring, run_action_clip: float) -> list[str]:
    """The differences in the clips of all actions and of the whole observation, which some files cannot hold."""
    pairs = {
        "The clip of the actions": (file.contract.action_clip, run_action_clip),
        "The clip of the whole observation": (file.contract.observation_clip, run.contract.observation_clip),
    }
    return [
        _difference(what, _text(in_file or math.inf), _text(in_run or math.inf))
        for what, (in_file, in_run) in pairs.items()
        if not _is_same_bound(in_file or math.inf, in_run or math.inf)
    ]


def motor_differences(file: Wiring, run: Wiring) -> list[str]:
    """For a file that names its motors: each joint that it numbers otherwise than the run's own `motor_order` does."""
    in_file, in_run = file.motor_order(), run.motor_order() if run.contract.motor_order else []
    numbers = {
        name: (in_file.index(name), in_run.index(name)) for name in run.driven if name in in_file and name in in_run
    }
    return [_difference(f"The motor of {name}", *pair) for name, pair in numbers.items() if pair[0] != pair[1]]


def _difference(what: str, in_file: object, in_run: object) -> str:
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


def _joint_differences(file: Wiring, run: Wiring, motor_order: Sequence[str]) -> Iterator[str]:
    def named(joint: str) -> str:
        return f"{joint} (motor {motor_order.index(joint)})" if joint in motor_order else joint

    for one, other, sides in ((run, file, "run, and not in the file"), (file, run, "file, and not in the run")):
        yield from (f"{named(name)} is driven in the {sides}." for name in one.driven if name not in other.driven)
    if len(file.driven) == len(run.driven):
        for index, (in_file, in_run) in enumerate(zip(file.driven, run.driven)):
            if in_file != in_run:
                yield _difference(f"The joint of action {index}", named(in_file), named(in_run))
    for name in run.driven:
        if file.actions.get(name, run.actions[name]) != run.actions[name]:
            yield _difference(f"The action of {name}", f"a {file.actions[name]}", f"a {run.actions[name]}")


def _value_differences(file: Wiring, run: Wiring) -> Iterator[str]:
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
        in_file, in_run = file.values(key), run.values(key)
        for name in (name for name in run.driven if name in file.driven):
            follows_pose = key == "action_offset" and (in_file[name], in_run[name]) == (poses[0][name], poses[1][name])
            if not follows_pose and not is_same(in_file[name], in_run[name]):
                yield _difference(f"The {words} of {name}", _text(in_file[name]), _text(in_run[name]))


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


def _observation_differences(file: Wiring, run: Wiring) -> Iterator[str]:
    in_file, in_run = _by_kind(file), _by_kind(run)
    for one, other, sides in (
        (in_run, in_file, "run, and not in the file"),
        (in_file, in_run, "file, and not in the run"),
    ):
        yield from (f"The observation {_name(one[key])} is in the {sides}." for key in one if key not in other)
    shared = [key for key in in_run if key in in_file]
    if shared != [key for key in in_file if key in in_run]:
        orders = (", ".join(term.observation.name for term in each.terms) for each in (file, run))
        yield _difference("The order of the observations", *orders)
    for key in shared:
        yield from _term_differences(in_file[key], in_run[key], file, run)
    if all(any(term.observation.history > 1 for term in each.terms) for each in (file, run)):
        orders = (_history_order(each) for each in (file, run))
        if len(pair := list(dict.fromkeys(orders))) > 1:
            yield _difference("The order of the history", *pair)


def _history_order(wiring: Wiring) -> str:
    contract = wiring.contract
    return f"{_HISTORY_ORDERS[contract.history_order]} with the {'newest' if contract.newest_first else 'oldest'} first"


def _term_differences(in_file: Term, in_run: Term, file: Wiring, run: Wiring) -> Iterator[str]:
    name, one, other = _name(in_run), in_file.observation, in_run.observation
    for key in ("history", "delay"):
        if getattr(one, key) != getattr(other, key):
            yield _difference(f"The {key} of {name}, in steps,", getattr(one, key), getattr(other, key))
    for key in dict.fromkeys((*in_run.params, *in_file.params)):
        values = in_file.params.get(key), in_run.params.get(key)
        if not _is_same_param(*values):
            yield _difference(f"The {key} of {name}", *("not set" if value is None else value for value in values))
    clips = [each.clip or (-math.inf, math.inf) for each in (one, other)]
    if not all(map(_is_same_bound, *clips)):
        yield _difference(
            f"The clip of {name}", *(" to ".join(map(_text, each.clip or [math.inf])) for each in (one, other))
        )
    yield from _observed_joint_differences(name, in_file, in_run, file, run)
    yield from _scale_differences(name, in_file, in_run)


def _is_same_param(one: object, other: object) -> bool:
    if isinstance(one, (int, float)) and isinstance(other, (int, float)):
        return _is_close(one, other)
    if isinstance(one, (list, tuple)) and isinstance(other, (list, tuple)):
        return len(one) == len(other) and all(map(_is_same_param, one, other))
    return one == other


def _observed_joint_differences(name: str, in_file: Term, in_run: Term, file: Wiring, run: Wiring) -> Iterator[str]:
    if (in_file.joints, in_run.joints) == (file.driven, run.driven):  # any difference is reported with the actions
        return
    if len(in_file.joints) != len(in_run.joints):
        yield _difference(f"The list of joints in {name}", ", ".join(in_file.joints), ", ".join(in_run.joints))
        return
    for index, pair in enumerate(zip(in_file.joints, in_run.joints)):
        if pair[0] != pair[1]:
            yield _difference(f"The joint at place {index} of {name}", *pair)


def _scale_differences(name: str, in_file: Term, in_run: Term) -> Iterator[str]:
    one, other = (np.atleast_1d(each.observation.scale) for each in (in_file, in_run))
    if len(one) == len(other) == 1:
        if not _is_close(one[0], other[0]):
            yield _difference(f"The scale of {name}", _text(one[0]), _text(other[0]))
    elif len(one) != len(other) and 1 not in (len(one), len(other)):
        yield _difference(f"The number of scales of {name}", len(one), len(other))
    else:
        for index, pair in enumerate(np.broadcast(one, other)):
            if not _is_close(*pair):
                place = in_run.joints[index] if index < len(in_run.joints) else f"place {index}"
                yield _difference(f"The scale of {name} at {place}", *map(_text, pair))

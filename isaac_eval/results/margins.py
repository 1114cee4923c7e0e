"""Stored margins: margins.json has what `isaac-eval margins` measured, and margins.jsonl those that rank leaders."""

from __future__ import annotations

import contextlib
from numbers import Real
from typing import Mapping, NamedTuple, cast

from isaac_eval.results.axes import AXES
from isaac_eval.store.best_record import Leader
from isaac_eval.store.files import JsonLines, read_json, write_json
from isaac_eval.store.layout import OutFolder
from isaac_eval.store.records import ScoreSettings
from isaac_eval.store.trial_records import Margin, MarginsRecord
from isaac_eval.trees import fingerprint, has_kinds

# These change how well a figure is measured, or how the same task was spelt, and not what the figure is.
_NO_PART_OF_A_TRIAL = ("seed", "episodes", "device_kind", "task_overrides", "num_envs", "num_agents", "device")

_MARGIN = {
    **{"value": Real, "unit": str, "interval": list, "setting": str, "levels": list},
    **{"beyond_range": bool, "fails_undisturbed": bool},
}
_LEVEL = {"level": Real, "episodes": int, "survived": int}


def trial_id(settings: ScoreSettings) -> str:
    """A digest that is equal for settings under which a policy has the same margins."""
    return fingerprint({key: value for key, value in settings.items() if key not in _NO_PART_OF_A_TRIAL})


class BestMargins(NamedTuple):
    """The margins of a run's best, and the stored ones that are about something else."""

    margins: dict[str, Margin]  # by axis
    not_measured: dict[str, str]  # axis -> why it could not be
    others: list[MarginsRecord]  # of other weights, or under other settings; the latest first


def margins_of(out: OutFolder, best: Leader, settings: ScoreSettings | None) -> BestMargins:
    """The margins of a best that was scored under `settings`.

    Those of margins.json go before the one that chose the best, which may be lucky.
    """
    own, others = _sorted_out(out, best["weights"], best["settings_id"], trial_id(settings) if settings else "")
    axis = best["rank_by"].rpartition("/")[2]
    chosen_by = {axis: best["margin"]} if "margin" in best and axis in AXES and is_margin(best["margin"]) else {}
    return BestMargins({**chosen_by, **(own["margins"] if own else {})}, own["left_out"] if own else {}, others)


def add_margins(out: OutFolder, new: MarginsRecord) -> None:
    """Adds these axes to those of the same weights and task. The margins of any other stay, under `others`."""
    own, others = _sorted_out(out, new["weights"], new["settings_id"], new["trial_id"])
    margins = {**(own["margins"] if own else {}), **new["margins"]}
    left_out = {**(own["left_out"] if own else {}), **new["left_out"]}
    left_out = {axis: cause for axis, cause in left_out.items() if axis not in margins}
    write_json(out.margins, {**new, "margins": margins, "left_out": left_out, "others": others}, durable=False)


def _sorted_out(
    out: OutFolder, weights: str, settings_id: str, trial: str
) -> tuple[MarginsRecord | None, list[MarginsRecord]]:
    """The record of these weights on this task, and the others."""
    latest = read_json(out.margins)
    earlier = latest.get("others")
    records = list(filter(None, map(_sound, [latest, *(earlier if isinstance(earlier, list) else [])])))
    for record in records:
        is_same_task = record["settings_id"] == settings_id or (trial and record["trial_id"] == trial)
        if record["weights"] == weights and is_same_task:
            return record, [other for other in records if other is not record]
    return None, records


def _sound(stored: object) -> MarginsRecord | None:
    """The record, with a default for each key that is missing or damaged, and without any damaged margin."""
    if not (isinstance(stored, dict) and isinstance(stored.get("margins"), dict)):
        return None
    defaults = {"checkpoint": "", "epoch": 0, "weights": "", "settings_id": "", "trial_id": "", "differs": []}
    record = {
        key: stored[key] if isinstance(stored.get(key), type(default)) else default
        for key, default in {**defaults, "left_out": {}}.items()
    }
    record["margins"] = {axis: each for axis, each in stored["margins"].items() if axis in AXES and is_margin(each)}
    return cast(MarginsRecord, record)


class LeadersMargins:
    """The margins on one axis by which eval.rank_by=margin/AXIS chooses, under one set of conditions."""

    def __init__(self, out: OutFolder, settings_id: str, rescored: int, axis: str) -> None:
        self._file = JsonLines(out.leaders_margins)
        self._key = {"settings_id": settings_id, "rescored": rescored, "axis": axis}
        self.by_weights: dict[str, Margin] = {}
        for line in self._file.read_new() if axis else ():
            if self._key.items() <= line.items() and is_margin(line.get("margin")):
                self.by_weights[str(line.get("weights"))] = cast(Margin, line["margin"])

    def add(self, weights: str, checkpoint: str, margin: Margin) -> None:
        self.by_weights[weights] = margin
        with contextlib.suppress(OSError):  # the next scorer measures it again, with the same outcome
            self._file.append({**self._key, "checkpoint": checkpoint, "weights": weights, "margin": margin})


def is_margin(stored: object) -> bool:
    if not (isinstance(stored, dict) and has_kinds(stored, _MARGIN)):
        return False
    bounds, levels = stored["interval"], stored["levels"]
    has_bounds = len(bounds) == 2 and all(isinstance(bound, Real) for bound in bounds)
    return has_bounds and bool(levels) and all(has_kinds(level, _LEVEL) for level in levels)


def in_words(axis: str, margin: Margin) -> str:
    """A margin, as words that follow "survives"."""
    if margin["fails_undisturbed"]:
        return "under 90% of episodes even with no disturbance"
    phrase = AXES[axis].phrase.format(margin["value"])
    return f"the whole range, {phrase}" if margin["beyond_range"] else phrase


def narrowest(margins: Mapping[str, Margin]) -> str:
    """The axis on which a policy survives the least, for what hardware usually meets there."""
    return min(margins, key=lambda name: AXES[name].strength(margins[name]["value"]) / AXES[name].usual_strength)

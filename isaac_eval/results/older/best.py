"""The best.json of the first release, which left out much that only the results can tell."""

from __future__ import annotations

from collections import defaultdict
from typing import Iterable, cast

from isaac_eval.results.older.copies import adopt_copies
from isaac_eval.results.older.scores import current_figures
from isaac_eval.results.series import Group, with_scenarios
from isaac_eval.settings import NOMINAL
from isaac_eval.store.best_record import BestRecord, Leader, as_stored
from isaac_eval.store.device_kinds import gpu_id
from isaac_eval.store.files import read_json, write_json
from isaac_eval.store.layout import OutFolder


def current_best(stored: BestRecord, groups: defaultdict[tuple[str, int], Group]) -> BestRecord:
    """best.json in today's form. `groups` are the results, by their settings_id and how often they were rescored."""
    best = cast(BestRecord, current_figures(dict(stored)))
    if "wiring" in best:
        return best
    settings_id, rescored = best["settings_id"], best.get("rescored", 0)
    for candidate in (gpu_id(settings_id), settings_id):  # if both have scored it, the id is as stored
        if best["weights"] in groups[candidate, rescored].scores(NOMINAL, {}):
            settings_id = candidate
    known = groups[settings_id, rescored].scenarios
    scenarios = {name: series[-1].changes for name, series in known.items()}
    for series in known.get(best["scenario"], ()):
        if series.gave(best):
            scenarios[best["scenario"]] = series.changes
    return {**best, **with_scenarios(best, {**scenarios, **best.get("scenarios", {})}), "settings_id": settings_id}


def was_cut_off(best: BestRecord, group: Group) -> bool:
    """Whether a best from before caveats were stored was left in the midst of its race."""
    return best.get("caveat_notes") is None and group.has_raced and not best["confirmed"]


def lacks_nominal_figures(best: Leader) -> bool:
    """Whether a scenario chose this best, before its nominal figures were stored beside that one's."""
    return best["scenario"] != NOMINAL and "nominal" not in best


def write_down_inferences(out: OutFolder, scored_settings: Iterable[str], best: BestRecord | None) -> None:
    """Stores what had to be inferred about an older folder, before a new score can change the inference."""
    for settings_id in scored_settings:
        adopt_copies(out, settings_id)
    stored = read_json(out.best_record)
    if best and any(best.get(key) != stored.get(key) for key in ("settings_id", "scenarios", "file")):
        write_json(out.best_record, as_stored(best))

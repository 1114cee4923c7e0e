"""What becomes of the best that a scorer finds in its folder. It may be the only copy of days of training."""

from __future__ import annotations

import filecmp
import logging

from isaac_eval.errors import UsageError
from isaac_eval.store.device_kinds import gpu_id
from isaac_eval.store.files import read_json, write_json
from isaac_eval.store.kept import Kept
from isaac_eval.store.layout import OutFolder
from isaac_eval.store.records import BestRecord, as_stored
from isaac_eval.store.results import Conditions, RunResults

log = logging.getLogger(__name__)


def refuse_foreign_best(out: OutFolder) -> None:
    if out.best_checkpoint.exists() and not any(
        path.exists() for path in (out.best_record, out.results, out.run_record)
    ):
        raise UsageError(
            f"{out.best_checkpoint} is not isaac-eval's, and would be overwritten. "
            "Move it, or write elsewhere with eval.out=DIR."
        )


def update_old_folder(out: OutFolder, results: RunResults) -> None:
    """What the first release left to be inferred is written down, before any new score can change the inference."""
    for settings_id in results.scored_settings():
        Kept.adopt(out, settings_id)
    best, stored = results.best, read_json(out.best_record)
    if best and any(best.get(key) != stored.get(key) for key in ("settings_id", "scenarios", "file")):
        write_json(out.best_record, as_stored(best))


def change_of_terms(found: BestRecord, conditions: Conditions, rank_by: str, rule: str) -> str:
    """How the best is chosen from now on, if that differs from how `found` was: the end of a sentence."""
    before, now = found["settings_id"], conditions.settings_id
    if before == gpu_id(now):
        return "the best on the CPU, whose scores are not ranked with those from a GPU"
    if gpu_id(before) == now:
        return "the best on a GPU, whose scores are not ranked with those from the CPU"
    if before != now:
        return "the best under these settings, which differ from the last ones"
    if found.get("rescored", 0) != conditions.rescored:
        return "chosen by new scores, and no longer by the earlier ones"
    if rank_by != ("return" if "constant_reward" in found else found["rank_by"]):
        return f"chosen by {rank_by}, no longer by {found['rank_by']}"
    if found.get("rule", "") != rule:
        return "chosen by the worst of these scenarios, which differ from the last ones"
    return ""


def secure_best(out: OutFolder, found: BestRecord | None, held: str, change: str, is_measured: bool) -> None:
    """Before best.pth can be replaced by a checkpoint that was not measured against it, see that a copy of it stays.

    `held` is the weights in best.pth, or empty if it cannot be loaded. `is_measured`: `found` has a score that counts.
    """
    best, copy = out.best_checkpoint, None
    if found and (change or not is_measured or held != found["weights"]):
        is_its_file = best.is_file() and held in ("", found["weights"])
        copy = Kept.set_aside(out, found, best if is_its_file else None)
    if change:
        log.info("From now on %s is %s.%s", best.name, change, f" The earlier one stays as {copy}." if copy else "")
    if not best.is_file() or (found and held in (found["weights"], *Kept.everywhere(out))):
        return
    if not (copy and filecmp.cmp(copy, best, shallow=False)):
        log.warning("%s is not described by best.json. A copy of it stays as %s.", best, Kept.rescue(out, held))

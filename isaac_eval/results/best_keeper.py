"""The one writer of best.pth and best.json.

The best that a scorer finds in its folder may be the only copy of days of training, so a copy of it stays before
anything else can take its place.
"""

from __future__ import annotations

import contextlib
import filecmp
import hashlib
import json
import logging
import re
import shutil
from pathlib import Path

from isaac_eval.errors import UsageError
from isaac_eval.results.caveats import OWED
from isaac_eval.results.copies import Copies
from isaac_eval.results.kept import Kept
from isaac_eval.results.older.best import write_down_inferences
from isaac_eval.results.reader import RunResults
from isaac_eval.results.series import Conditions
from isaac_eval.store.best_record import BestRecord, Leader, as_stored
from isaac_eval.store.device_kinds import gpu_id
from isaac_eval.store.files import encode_json, read_json, replacing
from isaac_eval.store.layout import OutFolder
from isaac_eval.store.seen import Signature, signature_of

log = logging.getLogger(__name__)

_DISPLACED = "displaced"  # the folder under kept/ for a best.pth that best.json did not describe


def refuse_foreign_best(out: OutFolder) -> None:
    """Raises UsageError if the folder has a best.pth that somebody else put there."""
    is_ours = any(path.exists() for path in (out.best_record, out.results, out.run_record))
    if out.best_checkpoint.exists() and not is_ours:
        raise UsageError(
            f"{out.best_checkpoint} is not isaac-eval's, and would be overwritten. "
            "Move it, or write elsewhere with eval.out=DIR."
        )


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
    if rank_by != _asked_ranking(found):
        return f"chosen by {rank_by}, no longer by {found['rank_by']}"
    if found.get("rule", "") != rule:
        return "chosen by the worst of these scenarios, which differ from the last ones"
    return ""


def _asked_ranking(best: BestRecord) -> str:
    return "return" if "constant_reward" in best else best["rank_by"]


class BestKeeper:
    """Keeps best.pth and best.json standing for the leader, and says so where it cannot.

    Unless it `writes`, it only works out what best.json would say.
    """

    def __init__(self, out: OutFolder, kept: Kept, copies: Copies, results: RunResults, writes: bool) -> None:
        self.best: BestRecord | None = None
        self.standing: Leader | None = None  # the one that best.pth holds, if it was chosen under these settings
        self._out = out
        self._kept = kept
        self._copies = copies
        self._results = results
        self._writes = writes
        self._is_behind = False
        self._copy: tuple[str, Signature | None] = "", None  # the weights that we put in best.pth, and that file
        self._record: tuple[BestRecord | None, Signature | None] = None, None  # the same for best.json
        self._unpacked: Signature | None = None
        write_down_inferences(out, results.scored_settings(), results.best)

    def take_over(self, change: str, is_measured: bool) -> set[str]:
        """Sees that a copy of the best so far stays, and returns the weights that a new best must first be ranked with.

        `change` is from `change_of_terms`. `is_measured`: the best so far has a score that counts.
        """
        out, found, copy = self._out, self._results.best, None
        best, held = out.best_checkpoint, self._copies.weights_in(out.best_checkpoint)
        if found and (change or not is_measured or held != found["weights"]):
            copy = self._set_aside(found, is_its_file=best.is_file() and held in ("", found["weights"]))
        if change:
            log.info("From now on %s is %s.%s", best.name, change, f" The earlier one stays as {copy}." if copy else "")
        is_described = found and held in (found["weights"], *Kept.everywhere(out))
        if best.is_file() and not is_described and not (copy and filecmp.cmp(copy, best, shallow=False)):
            log.warning("%s is not described by best.json. A copy of it stays as %s.", best, self._rescue(held))
        described = {found["weights"]} & Kept.everywhere(out).keys() if found else set()
        return described | {held} if held else described

    def _set_aside(self, best: BestRecord, is_its_file: bool) -> Path | None:
        """Keeps the checkpoint of this best.json for good, one for each way of ranking. None if no copy is left."""
        if not all(re.fullmatch(r"\w+", str(best.get(key, ""))) for key in ("settings_id", "weights")):
            return None  # they go into a path
        kept, weights = Kept(self._out, best["settings_id"]), best["weights"]
        if is_its_file:
            kept.add(weights, self._out.best_checkpoint)
        if not kept.checkpoint(weights).exists():
            return None
        rule = str(best.get("rule", _asked_ranking(best)))
        if "incomplete" in best["caveats"]:  # it may not have met the one that was set aside before
            rule += ", incomplete"
        kept.pin(rule, weights)
        return kept.checkpoint(weights)

    def _rescue(self, weights: str) -> Path:
        """Keeps best.pth for good. `weights` is empty if it cannot be loaded."""
        kept, best = Kept(self._out, _DISPLACED), self._out.best_checkpoint
        name = weights or hashlib.sha256(repr(signature_of(best)).encode()).hexdigest()[:12]
        kept.add(name, best)
        return kept.checkpoint(name)

    def holds(self, weights: str) -> bool:
        """Whether best.pth is still the copy of these weights that we made."""
        return self._copy == (weights, signature_of(self._out.best_checkpoint))

    def _has_written(self, best: BestRecord) -> bool:
        return self.holds(best["weights"]) and self._record == (best, signature_of(self._out.best_record))

    def is_in_place(self) -> bool:
        """Whether both files are as the last `publish` should have left them."""
        return not self._is_behind and (not self.best or not self._writes or self._has_written(self.best))

    def publish(self, leader: Leader | None, is_owing: bool) -> None:
        """Makes the leader the best. `is_owing`: work is left that could change it."""
        self._is_behind = False
        if not leader:
            if self._writes and not self._out.best_checkpoint.exists():  # every copy of every checkpoint is gone
                self._out.best_record.unlink(missing_ok=True)
                self.best = self.standing = None
            return
        best = self._results.judged(leader, OWED if is_owing else "")
        try:
            if self._writes:
                self._write(best)
                self._unpack()
            self.best, self.standing = best, leader
        except OSError as error:
            self._copies.complain(error)
            is_new = not self.standing or self.standing["weights"] != leader["weights"]
            self.fall_behind(f"Epoch {leader['epoch']} is ahead, but its copy" if is_new else "The latest results")

    def fall_behind(self, what: str = "The latest results") -> None:
        """Gives the standing best a caveat that `what` could not be written, in best.json too if there is room."""
        self._is_behind = True
        if self.standing:
            self.best = self._results.judged(self.standing, f"{what} could not be written, so make room on the disk.")
            if self._writes:
                with contextlib.suppress(OSError):
                    self._write(self.best)

    def _write(self, best: BestRecord) -> None:
        """Makes both files stand for this kept checkpoint. Both are written before either is replaced."""
        if self._has_written(best):
            return
        weights, file, record = best["weights"], self._out.best_checkpoint, self._out.best_record
        source = self._kept.checkpoint(weights)
        filecmp.clear_cache()
        in_place = self.holds(weights) or (file.is_file() and filecmp.cmp(source, file, shallow=False))
        if not in_place or read_json(record) != json.loads(encode_json(as_stored(best))):
            with replacing(record) as record_draft:
                record_draft.write_bytes(encode_json(as_stored(best), indent=1))
                if not in_place:
                    with replacing(file) as draft:
                        shutil.copyfile(source, draft)
        self._copy, self._record = (weights, signature_of(file)), (best, signature_of(record))

    def _unpack(self) -> None:
        if (signature := signature_of(self._out.best_checkpoint)) != self._unpacked:
            self._copies.unpack(self._out.best_checkpoint)
            self._unpacked = signature

"""Private copies of the checkpoints that still matter, and best.pth with best.json."""

from __future__ import annotations

import contextlib
import filecmp
import hashlib
import json
import os
import re
import shutil
from pathlib import Path
from typing import Collection

from isaac_eval.store.checkpoint import checkpoint_names
from isaac_eval.store.device_kinds import gpu_id
from isaac_eval.store.files import encode_json, inside, read_json, remove_drafts, replacing, write_bytes, write_json
from isaac_eval.store.layout import OutFolder, checkpoints_in
from isaac_eval.store.records import BestRecord, as_stored
from isaac_eval.store.seen import Signature, signature_of

_DISPLACED = "displaced"


class Kept:
    """The copies for one set of settings, named by their weights. Reading needs no lock."""

    def __init__(self, out: OutFolder, settings_id: str) -> None:
        self._out = out
        self.folder = inside(out.copies, settings_id)
        self._earlier = self.folder / "earlier_bests.json"
        self._published: tuple[str, Signature | None] = "", None  # the weights in best.pth, and that file
        self._record: tuple[BestRecord | None, Signature | None] = None, None  # the same for best.json

    @classmethod
    def for_reading(cls, out: OutFolder, settings_id: str) -> Kept:
        """The copies of these settings. The first release left a GPU's under the CPU's settings_id."""
        own = cls(out, settings_id)
        if not own.folder.is_dir():
            for folder in own.folder.parent.glob("*"):
                if gpu_id(folder.name) == settings_id and folder.is_dir():
                    return cls(out, folder.name)
        return own

    @classmethod
    def adopt(cls, out: OutFolder, settings_id: str) -> None:
        """Give a GPU's copies from the first release their own folder, before a scorer on the CPU deletes them."""
        source, own = cls.for_reading(out, settings_id).folder, out.kept(settings_id)
        if source != own:
            draft = own.with_suffix(".unfinished")
            shutil.rmtree(draft, ignore_errors=True)
            draft.mkdir()
            for path in filter(Path.is_file, source.iterdir()):
                try:
                    os.link(path, draft / path.name)  # takes no room, and no copy is ever changed in place
                except OSError:
                    write_bytes(draft / path.name, path.read_bytes())
            draft.rename(own)

    @classmethod
    def everywhere(cls, out: OutFolder) -> dict[str, list[Path]]:
        """The copies for all settings, by their weights."""
        found: dict[str, list[Path]] = {}
        for path in checkpoints_in(sorted(out.copies.glob("*")), out.suffix):
            found.setdefault(path.stem, []).append(path)
        return found

    def checkpoint(self, weights: str) -> Path:
        """Where the copy of these weights belongs."""
        return inside(self.folder, f"{weights}{self._out.suffix}")

    def replays(self, weights: str) -> Path:
        """Where the recorded episodes of these weights belong."""
        return inside(self.folder, f"{weights}.npz")

    def weights(self) -> set[str]:
        """The digests of the weights that have a copy."""
        return {Path(name).stem for name in checkpoint_names(self.folder, self._out.suffix)}

    def add(self, weights: str, content: bytes | Path) -> None:
        """Keep a copy of this checkpoint, unless its weights have one."""
        if not self.checkpoint(weights).exists():
            # Not with parents=True: that would bring back an output folder that the user is deleting.
            self.folder.parent.mkdir(exist_ok=True)
            self.folder.mkdir(exist_ok=True)
            with replacing(self.checkpoint(weights)) as draft:
                if isinstance(content, bytes):
                    draft.write_bytes(content)
                else:
                    shutil.copyfile(content, draft)

    def retain(self, weights: Collection[str]) -> None:
        """Delete all other copies, except the bests that were set aside."""
        weights = {*weights, *self._earlier_bests().values()}
        remove_drafts(self.folder)
        with contextlib.suppress(OSError):
            for path in self.folder.iterdir():
                if path.suffix in (self._out.suffix, ".npz") and path.stem not in weights:
                    path.unlink()

    def _earlier_bests(self) -> dict[str, str]:
        return read_json(self._earlier).get("weights", {})

    @classmethod
    def set_aside(cls, out: OutFolder, best: BestRecord, source: Path | None) -> Path | None:
        """Keep the checkpoint of this best.json for good, one for each way of ranking. None if no copy is left."""
        if not all(re.fullmatch(r"\w+", str(best.get(key, ""))) for key in ("settings_id", "weights")):
            return None  # they go into a path
        kept, weights = cls(out, best["settings_id"]), best["weights"]
        if source:
            kept.add(weights, source)
        if not kept.checkpoint(weights).exists():
            return None
        rule = str(best.get("rule", "return" if "constant_reward" in best else best["rank_by"]))
        if "incomplete" in best["caveats"]:  # it may not have met the one that was set aside before
            rule += ", incomplete"
        write_json(kept._earlier, {"weights": {**kept._earlier_bests(), rule: weights}})
        return kept.checkpoint(weights)

    @classmethod
    def rescue(cls, out: OutFolder, weights: str) -> Path:
        """Keep, for good, a best.pth that best.json does not describe. `weights` is empty if it cannot be loaded."""
        kept = cls(out, _DISPLACED)
        name = weights or hashlib.sha256(repr(signature_of(out.best_checkpoint)).encode()).hexdigest()[:12]
        kept.add(name, out.best_checkpoint)
        return kept.checkpoint(name)

    def holds_best(self, weights: str) -> bool:
        """Whether best.pth is still the copy of these weights that we made."""
        return self._published == (weights, signature_of(self._out.best_checkpoint))

    def has_published(self, record: BestRecord) -> bool:
        return self.holds_best(record["weights"]) and self._record == (record, signature_of(self._out.best_record))

    def publish_best(self, record: BestRecord) -> None:
        """Make best.pth and best.json stand for this kept checkpoint. Both are written before either is replaced."""
        if self.has_published(record):
            return
        weights, best, description = record["weights"], self._out.best_checkpoint, self._out.best_record
        filecmp.clear_cache()
        in_place = self.holds_best(weights) or (
            best.is_file() and filecmp.cmp(self.checkpoint(weights), best, shallow=False)
        )
        if not in_place or read_json(description) != json.loads(encode_json(as_stored(record))):
            with replacing(description) as record_draft:
                record_draft.write_bytes(encode_json(as_stored(record), indent=1))
                if not in_place:
                    with replacing(best) as draft:
                        shutil.copyfile(self.checkpoint(weights), draft)
        self._published, self._record = (weights, signature_of(best)), (record, signature_of(description))

"""Private copies of the checkpoints that still matter."""

from __future__ import annotations

import contextlib
import shutil
from pathlib import Path
from typing import Collection

from isaac_eval.formats.checkpoint import checkpoint_names
from isaac_eval.store.files import inside, read_json, remove_drafts, replacing, write_json
from isaac_eval.store.layout import OutFolder, checkpoints_in


class Kept:
    """The copies for one set of settings, named by their weights. Reading needs no lock."""

    def __init__(self, out: OutFolder, settings_id: str) -> None:
        self._out = out
        self.folder = inside(out.copies, settings_id)
        self._earlier = self.folder / "earlier_bests.json"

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
        stored = read_json(self._earlier).get("weights")
        return {rule: str(weights) for rule, weights in stored.items()} if isinstance(stored, dict) else {}

    def pin(self, rule: str, weights: str) -> None:
        """Keeps the copy of these weights for good, as the earlier best by this rule of ranking."""
        write_json(self._earlier, {"weights": {**self._earlier_bests(), rule: weights}})

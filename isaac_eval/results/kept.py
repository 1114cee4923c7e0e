"""Private copies of the checkpoints that still matter."""

from __future__ import annotations

import contextlib
import os
import shutil
from pathlib import Path
from typing import Collection

from isaac_eval.formats.checkpoint import checkpoint_names
from isaac_eval.store.device_kinds import gpu_id
from isaac_eval.store.files import inside, read_json, remove_drafts, replacing, write_bytes, write_json
from isaac_eval.store.layout import OutFolder, checkpoints_in


class Kept:
    """The copies for one set of settings, named by their weights. Reading needs no lock."""

    def __init__(self, out: OutFolder, settings_id: str) -> None:
        self._out = out
        self.folder = inside(out.copies, settings_id)
        self._earlier = self.folder / "earlier_bests.json"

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

    def pin(self, rule: str, weights: str) -> None:
        """Keeps the copy of these weights for good, as the earlier best by this rule of ranking."""
        write_json(self._earlier, {"weights": {**self._earlier_bests(), rule: weights}})

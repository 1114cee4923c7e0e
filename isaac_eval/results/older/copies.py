"""The kept copies of the first release, which left a GPU's under the CPU's settings_id."""

from __future__ import annotations

import os
import shutil
from pathlib import Path

from isaac_eval.results.kept import Kept
from isaac_eval.store.device_kinds import gpu_id
from isaac_eval.store.files import write_bytes
from isaac_eval.store.layout import OutFolder


def kept_for_reading(out: OutFolder, settings_id: str) -> Kept:
    """The copies of these settings, wherever their release left them."""
    own = Kept(out, settings_id)
    if not own.folder.is_dir():
        for folder in own.folder.parent.glob("*"):
            if gpu_id(folder.name) == settings_id and folder.is_dir():
                return Kept(out, folder.name)
    return own


def adopt_copies(out: OutFolder, settings_id: str) -> None:
    """Gives a GPU's copies their own folder, before a scorer on the CPU deletes them."""
    source, own = kept_for_reading(out, settings_id).folder, out.kept(settings_id)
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

"""The source of a release, for the tests and benchmarks that compare with it."""

from __future__ import annotations

import subprocess
import tempfile
from pathlib import Path

from filelock import FileLock

FIRST = "ee5f7c8c9df235e7aed563040cb9230885199f9e"  # which fixed format version 1, and wrote the tests' archive of it
LAST = "df9830c9007b34d53e3990ba049e47e618aef80d"
_REPO = Path(__file__).resolve().parents[1]


def checkout(commit: str = LAST) -> Path:
    """A folder with that commit's files. It is made once, from the repository's history."""
    folder = _REPO / ".venv" / "releases" / commit[:7]
    folder.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(folder.with_suffix(".lock")):  # pytest's workers all ask at once
        if not folder.exists():
            archive = subprocess.run(["git", "archive", commit], cwd=_REPO, check=True, stdout=subprocess.PIPE).stdout
            draft = Path(tempfile.mkdtemp(dir=folder.parent))
            subprocess.run(["tar", "-x"], cwd=draft, input=archive, check=True)
            draft.rename(folder)
    return folder

"""code.json: the user's code behind scores whose settings name none.

The first release left that code out of the settings. Its scores are taken to come from the code that the next scorer
finds, so that they stay current until that code changes. The same holds for those parts of a robot or a task that
the digests in a score's settings do not cover, such as the meshes.
"""

from __future__ import annotations

import contextlib
import logging
from typing import Literal

from isaac_eval.store.files import read_json, write_json
from isaac_eval.store.layout import OutFolder
from isaac_eval.store.records import ScoreSettings
from isaac_eval.terminal import short_path

log = logging.getLogger(__name__)

NO_CODE = "none"  # the digest of a task that the user's modules could change, when none is named


def names_code(settings: ScoreSettings) -> bool:
    """Whether these settings say which of the user's code they were scored with."""
    return settings.get("code_digest", NO_CODE) != NO_CODE


def is_assumed(out: OutFolder, plain_id: str, digest: str) -> bool:
    """Whether this code goes with `plain_id`, the CPU's settings_id of settings that name no code."""
    known = _digests(out).get(plain_id)
    return known == digest if known else digest == NO_CODE or _has_results(out, plain_id)


def keep_assumption(out: OutFolder, plain_id: str, digest: str) -> None:
    """Records this code as that of `plain_id`, unless it has some. For the holder of the lock, before it scores."""
    known = _digests(out)
    if plain_id in known:
        return
    with contextlib.suppress(OSError):
        write_json(out.code, {**read_json(out.code), "digests": {**known, plain_id: digest}})
    if digest != NO_CODE:
        log.info(
            "The scores in %s do not record your code, and are taken to come from it as it is now. "
            "If the task has changed since then, add eval.rescore=True.",
            short_path(out.root),
        )


def is_first(out: OutFolder, kind: Literal["robots", "tasks"], digest: str, full_digest: str) -> bool:
    """Whether this is the robot, or the task, behind the scores that name only `digest`."""
    return _digests(out, kind).get(digest, full_digest) == full_digest


def keep_first(out: OutFolder, kind: Literal["robots", "tasks"], digest: str, full_digest: str) -> None:
    """Makes this the robot, or the task, behind the scores that name only `digest`, unless they have one."""
    known = _digests(out, kind)
    if digest not in known:
        with contextlib.suppress(OSError):
            write_json(out.code, {**read_json(out.code), kind: {**known, digest: full_digest}})


def _digests(out: OutFolder, key: str = "digests") -> dict[str, str]:
    digests = read_json(out.code).get(key)
    return digests if isinstance(digests, dict) else {}


def _has_results(out: OutFolder, plain_id: str) -> bool:
    """Whether any result has this id. It searches the bytes, since a long record takes seconds to parse."""
    if not out.results.is_file():  # a FIFO would never open
        return False
    quoted = f'"{plain_id}"'.encode()
    with contextlib.suppress(OSError), out.results.open("rb") as file:
        return any(quoted in line for line in file)
    return False

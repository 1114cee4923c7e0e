"""The verdict on the run's best, as HTML: in a line for the header, and whole for the panel."""

from __future__ import annotations

from typing import Sequence

from isaac_eval.outputs.chart import escaped
from isaac_eval.outputs.console import caveat_lines
from isaac_eval.store.best_record import BestRecord, VerdictKind

_TONES: dict[VerdictKind, str] = {"ship": "good", "do_not_ship": "bad", "best_so_far": "wait", "not_checked": "plain"}


def verdict_line(best: BestRecord) -> str:
    """The verdict and its first reason."""
    verdict, reason = best["verdict"], next(iter(_reasons(best)), "")
    words = f"<b>{escaped(verdict['title'])}.</b> {escaped(reason)}"
    return f'<p class="note verdict {_TONES[verdict["kind"]]}">{words}</p>'


def standing(best: BestRecord | None) -> str:
    """The verdict, with all its reasons and the assumptions one click away."""
    if not best:
        return ""
    verdict = best["verdict"]
    title = f'<span class="chip {_TONES[verdict["kind"]]}">{escaped(verdict["title"])}</span>'
    reasons = _folded(f"<b>The best, epoch {escaped(best['epoch'])}</b> {title}", _reasons(best))
    assumed = best.get("assumptions", [])
    assumptions = _folded(f"Assumptions that could change its score ({len(assumed)})", assumed) if assumed else ""
    return f'<div id="ie-standing">{reasons}{assumptions}</div>'


def _reasons(best: BestRecord) -> list[str]:
    """The verdict's reasons, with each caveat under its name."""
    named = dict(zip(best["caveat_notes"].values(), caveat_lines(best)))
    return [named.get(reason, reason) for reason in best["verdict"]["reasons"]]


def _folded(summary: str, sentences: Sequence[str]) -> str:
    """`summary` is HTML, and the sentences are text."""
    items = "".join(f"<li>{escaped(sentence)}</li>" for sentence in sentences)
    return f"<details><summary>{summary}</summary><ul>{items}</ul></details>"

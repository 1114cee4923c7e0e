"""The verdict on a policy. Every output shows this one, and nothing else says "Ship"."""

from __future__ import annotations

import re
from typing import Collection, Mapping, NamedTuple, Sequence

from isaac_eval.results.axes import AXES
from isaac_eval.results.checks import is_of_file_alone, is_unfinished, last_check, notes_on_files
from isaac_eval.results.margins import in_words, narrowest
from isaac_eval.results.older.checks import is_blind_check
from isaac_eval.settings import NOMINAL
from isaac_eval.store.best_record import BestRecord, Caveat, Leader, Verdict, VerdictKind
from isaac_eval.store.early_ends import ends_in_words
from isaac_eval.store.layout import OutFolder
from isaac_eval.store.score_point import ScorePoint
from isaac_eval.store.trial_records import CheckRecord, Judgement, Margin
from isaac_eval.store.working import percent
from isaac_eval.terminal import number

TITLES: dict[VerdictKind, str] = {
    "ship": "Ship",
    "do_not_ship": "Do not ship",
    "best_so_far": "Best so far",
    "not_checked": "Best, not checked",
}
_UNFINISHED = "The latest check has not finished, so the pass before it does not count. Run isaac-eval check again."
_OLD_CHECK = "Its check is from a release that did not ask whether a policy works at all. Run isaac-eval check again."
_FILE_ALONE = "It meets {}, which shows nothing of how well it does. Check a limit too, such as max.fall_rate=0.05."
_NAMES_EPOCH_0 = re.compile(r"(?<![\d.])0+(?!\.?\d)")  # an export has the epoch 0 only because it tells none


class Evidence(NamedTuple):
    """What is known of a run's best, besides its record."""

    caveats: Mapping[Caveat, str]  # their notes
    check: CheckRecord | None  # the last of its weights and wiring
    is_check_unfinished: bool
    scenarios: Mapping[str, ScorePoint]  # its scores, by scenario
    run: Collection[ScorePoint]  # the nominal first scores of all checkpoints
    margins: Mapping[str, Margin]
    files: Sequence[str]  # notes on the deployment files in the run's folder


def verdict_on_best(best: Leader, evidence: Evidence) -> Verdict:
    """Whether to ship a run's best, and why."""
    serious = [note for caveat, note in evidence.caveats.items() if caveat != "incomplete"]
    doubts = [*evidence.files, _no_margin(evidence), _falls_in_half(evidence), _like_untrained(best, evidence)]
    checked = verdict_of_check(evidence.check, evidence.is_check_unfinished)
    if checked["kind"] == "ship" and evidence.check and is_blind_check(evidence.check, best):
        checked = {**verdict_of_check(None, False), "reasons": [_OLD_CHECK]}
    kind, reasons = checked["kind"], checked["reasons"]
    if serious or kind == "do_not_ship":
        kind, reasons = "do_not_ship", [*serious, *(reasons if kind == "do_not_ship" else []), *doubts]
    else:
        reasons = [*doubts, *reasons, _figures(evidence)]
        if kind != "ship" and "incomplete" in evidence.caveats:
            kind = "best_so_far"
    reasons.append(_where_it_fails(best))
    return {**checked, "kind": kind, "title": TITLES[kind], "reasons": list(filter(None, dict.fromkeys(reasons)))}


def verdict_on_export(
    out: OutFolder, weights: str, wiring: str, best: BestRecord | None, is_wired_as_best: bool
) -> Verdict:
    """The verdict on these weights with this wiring. `best` is given if they are its weights."""
    if best and is_wired_as_best:
        return best["verdict"]
    verdict = verdict_of_check(last_check(out, weights, wiring), is_unfinished(out))
    return {**verdict, "reasons": list(dict.fromkeys((*verdict["reasons"], *notes_on_files(out, wiring))))}


def verdict_of_check(check: CheckRecord | None, is_superseded: bool) -> Verdict:
    """The verdict on weights of which nothing is known but their last check."""
    if not check:
        return {"kind": "not_checked", "title": "Not checked", "reasons": [], "requirements": []}
    requirements, differs = check["requirements"], check.get("differs")
    under = f", with {' '.join(map(str, differs))}" if differs else ""
    unmet = [each for each in requirements if each["passed"] is not True]
    if unmet or check["passed"] is not True:
        notes = [str(each["note"]) for each in unmet if "note" in each]
        limits = "; ".join(_unmet(each) for each in unmet if "note" not in each or "file" in each) or "it does not work"
        return {
            "kind": "do_not_ship",
            "title": TITLES["do_not_ship"],
            "reasons": [*notes, f"It failed its check{under}: {limits}."],
            "requirements": requirements,
        }
    if is_superseded:
        return {**verdict_of_check(None, False), "reasons": [_UNFINISHED]}
    required = ", ".join(map(_required, requirements))
    if is_of_file_alone(check):
        return {
            **verdict_of_check(None, False),
            "reasons": [_FILE_ALONE.format(required)],
            "requirements": requirements,
        }
    reason = f"It passed its check{under}: {required}."
    return {"kind": "ship", "title": TITLES["ship"], "reasons": [reason], "requirements": requirements}


def _required(judgement: Judgement) -> str:
    name = judgement["name"]
    if "file" in judgement:
        return f"{name}={judgement['file']}"
    return f"{name}={judgement['limit']:g}" if name.startswith(("min.", "max.")) else name


def _unmet(judgement: Judgement) -> str:
    if not judgement["episodes"]:
        return f"{judgement['name']} is not met"
    outcome = "is too close to call" if judgement["verdict"] == "undecided" else "is not met"
    return f"{_required(judgement)} {outcome}, at {number(judgement['value'])}"


def _no_margin(evidence: Evidence) -> str:
    if any(margin["fails_undisturbed"] for margin in evidence.margins.values()):
        return "It has no margin: under 90% of its episodes survive even with no disturbance."
    axes = [axis for axis, margin in evidence.margins.items() if not AXES[axis].strength(margin["value"])]
    return f"It has no margin against {_with_and(axes)}." if axes else ""


def _falls_in_half(evidence: Evidence) -> str:
    shares = [
        f"{score.fall_rate:.0%} of its episodes" + ("" if name == NOMINAL else f" under {name}")
        for name, score in evidence.scenarios.items()
        if score.fall_rate >= 0.5
    ]
    return f"It falls in {_with_and(shares)}." if shares else ""


def _where_it_fails(best: Leader) -> str:
    ends = ends_in_words(best.get("early_ends", ()), best["episodes"])
    return f"Under {best['scenario']}, {ends}" if ends and best["scenario"] != NOMINAL else ends


def _like_untrained(best: Leader, evidence: Evidence) -> str:
    untrained = [each for each in evidence.run if each[:2] == (0, 0) and _NAMES_EPOCH_0.search(each.checkpoint)]
    if any(each.weights == best["weights"] for each in untrained):
        return "It is the untrained epoch 0."
    own = evidence.scenarios.get(NOMINAL)
    for score in untrained if own and best["rank_by"] == "return" else ():
        if own and own.low <= score.high and score.low <= own.high:
            return f"It cannot be told from the untrained epoch 0, whose return is {number(score.mean)}."
    return ""


def _figures(evidence: Evidence) -> str:
    """The falls, the weakest scenario and the narrowest margin, as far as they are known."""
    scenarios, sentences = dict(evidence.scenarios), []
    nominal = scenarios.pop(NOMINAL, None)
    if nominal and nominal.fall_rate < 0.5:
        if nominal.capped_rate:
            sentences.append("Its episodes were capped before they ended, so they do not show how often it falls.")
        else:
            sentences.append(f"It falls in {percent(nominal.fall_rate)} of {nominal.episodes} episodes.")
    if scenarios:
        name, score = max(scenarios.items(), key=lambda each: (each[1].fall_rate, -each[1].mean))
        figures = f"{percent(score.fall_rate)} falls and a return of {number(score.mean)}"
        if score.capped_rate:
            figures += " before the cap"
        sentences.append(f"Its weakest scenario is {name}, with {figures}.")
    if evidence.margins and not _no_margin(evidence):
        axis = narrowest(evidence.margins)
        sentences.append(f"At its narrowest margin it survives {in_words(axis, evidence.margins[axis])}.")
    return " ".join(sentences)


def _with_and(items: Sequence[str]) -> str:
    return " and ".join(filter(None, (", ".join(items[:-1]), items[-1])))

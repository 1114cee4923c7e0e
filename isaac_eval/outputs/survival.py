"""Margins, a diagnosis and the verdicts of a check, on the console."""

from __future__ import annotations

from typing import TYPE_CHECKING, Mapping, Sequence

from isaac_eval.results.axes import AXES
from isaac_eval.results.margins import in_words
from isaac_eval.store.trial_records import About, Judgement, Margin, MarginsRecord
from isaac_eval.task_spec import TaskSpec
from isaac_eval.terminal import Terminal, number

if TYPE_CHECKING:
    from isaac_eval.robustness.causes import Figures

_STYLES = {"passed": "green", "failed": "red", "undecided": "yellow"}


def interval_in_words(margin: Margin) -> str:
    return "{:g} to {:g}".format(*margin["interval"])


def undisturbed(margins: Mapping[str, Margin]) -> str:
    """In words, how many episodes survive with no disturbance."""
    axis, margin = next(iter(margins.items()))
    level = next(each for each in margin["levels"] if not AXES[axis].strength(each["level"]))
    return f"{level['survived']} of {level['episodes']} episodes survive with no disturbance"


def named_with_differences(about: About) -> str:
    """The checkpoint's name, with the settings that differ from its run's, so that no figure goes without them."""
    return f"{about['checkpoint']} (with {' '.join(about['differs'])})" if about["differs"] else about["checkpoint"]


def show_margins(terminal: Terminal, record: MarginsRecord) -> None:
    line, name, margins, left_out = terminal.line, named_with_differences(record), record["margins"], record["left_out"]
    line("")
    if any(margin["fails_undisturbed"] for margin in margins.values()):
        line(f"{name} has no margin: only {undisturbed(margins)}.", "bold yellow")
        line("Where a task has commands, a robot that does not follow them counts as lost.")
        line("If it worked in training, and its task is rebuilt with robot=, isaac-eval diagnose looks for the cause.")
    else:
        line(f"In 90% of episodes, {name} survives", "bold green")
        width = max(len(in_words(*each)) for each in margins.items())
        for axis, margin in margins.items():
            setting = f"eval.scenarios.NAME.{margin['setting']}={margin['value']:g}"
            line(f"  {in_words(axis, margin):<{width}}   95%: {interval_in_words(margin):<16} {setting}")
        line(f"Each is measured alone. {undisturbed(margins)}.", "dim")
    for cause in dict.fromkeys(left_out.values()):
        line(f"Left out, since {cause}: {', '.join(axis for axis in left_out if left_out[axis] == cause)}.", "yellow")


def show_figures(terminal: Terminal, task: TaskSpec, rows: Sequence[tuple[str, Figures]]) -> None:
    """A table of each row's falls, quality and main error."""
    metrics = list(dict.fromkeys(filter(None, (task.metric(task.quality), *task.headlines[:1]))))
    form = " ".join(("{:>7}", *(f"{{:>{max(9, len(metric.label) + 1)}}}" for metric in metrics), "{:>9}  {}"))
    terminal.line(form.format("falls", *(metric.label for metric in metrics), "episodes", ""), "bold")
    for label, each in rows:
        values = (metric.text(each[metric.name]) for metric in metrics)
        terminal.line(form.format(f"{each['fall_rate']:.0%}", *values, each["episodes"], label))


def show_judgements(terminal: Terminal, name: str, judgements: Sequence[Judgement]) -> None:
    line, width = terminal.line, max(len(each["name"]) for each in judgements)
    form = f"{{:<10}} {{:<{max(width, 11)}}} {{:>9}} {{:>9}}  {{:<20}} {{:>8}}"
    line("")
    line(form.format("", "requirement", "limit", "value", "95% interval", "episodes"), "bold")
    for each in judgements:
        bounds = " to ".join(map(number, each["ci95"])) if each["episodes"] else ""
        row = form.format(
            each["verdict"], each["name"], number(each["limit"]), number(each["value"]), bounds, each["episodes"] or ""
        )
        line(row, _STYLES[each["verdict"]])
    for each in judgements:
        if each.get("differences"):
            line(f"{each['file']} is not wired as the run is:", "bold")
            for difference in each["differences"]:
                line(f"  {difference}")
    for note in dict.fromkeys(each["note"] for each in judgements if each["episodes"] and "note" in each):
        line(note, "red")
    if any(each["name"].startswith("baseline") for each in judgements):
        line("A baseline's row gives the return less the baseline's. tolerance= sets its limit.", "dim")
    if any(each["verdict"] == "undecided" for each in judgements):
        line(
            "What is undecided is too close to its limit, and does not pass. eval.check_episodes allows more.",
            "yellow",
        )
    unmet = sum(not each["passed"] for each in judgements)
    line(
        f"{name} fails the check: {unmet} of {len(judgements)} not met." if unmet else f"{name} passes the check.",
        "bold red" if unmet else "bold green",
    )

"""The commands and the settings that each takes. --help and docs/settings.md are made from this."""

from __future__ import annotations

import re
import textwrap
from typing import Iterable, NamedTuple

from isaac_eval.settings import SCHEMA, Scenario, Setting, settings_in
from isaac_eval.tasks.registry import config_folder, task_names

_WIDTH, _INDENT = 120, 34


class Entry(NamedTuple):
    """A setting, as its user sees it."""

    key: str
    default: str
    meaning: str


class Command(NamedTuple):
    """A command, as --help describes it."""

    form: str  # what follows its name
    summary: str
    page: str  # under docs/
    own: tuple[Entry, ...] = ()  # the settings that no other kind of command has
    composes: bool = False  # whether Hydra composes a config for it, from the flags in cfg/config.yaml


COMMANDS = {
    "train": Command(
        "task=Ant eval_worker=True [CHECKPOINT]",
        "Trains with rl_games, or resumes from a checkpoint. train.py is the same.",
        "quick-start.md",
        composes=True,
    ),
    "play": Command(
        "RUN | CHECKPOINT [evaluation=True] [headless=True]",
        "Scores a checkpoint, a run or a folder of runs, keeps the best, and shows it. player.py is the same.",
        "quick-start.md",
        composes=True,
    ),
    "view": Command(
        "RUN | CHECKPOINT", "Shows a run in the browser, and writes nothing. The run need not exist yet.", "outputs.md"
    ),
    "report": Command(
        "RUN... [out=FILE]",
        "Writes one HTML page on one run or many, and CSV beside it.",
        "outputs.md",
        (Entry("out", "", "The page to write. Empty is report.html in eval/, in the folder of runs, or else here."),),
    ),
    "export": Command(
        "RUN | CHECKPOINT [out=FILE] [format=unitree]",
        "Writes the best policy, or that checkpoint, as ONNX with its contract and its verdict.",
        "outputs.md",
        (
            Entry("out", "", "The file to write. Empty is eval/best.onnx, or is named after the checkpoint."),
            Entry("format", "onnx", "unitree writes the files of Unitree's controller, and out= is then a folder."),
        ),
    ),
    "margins": Command(
        "RUN | CHECKPOINT [axes=[push,delay]]",
        "Finds the harshest level of each disturbance that 90% of episodes survive.",
        "robustness.md",
        (Entry("axes", "", "Some of push, delay, friction, motor, payload, noise and terrain. Empty is all."),),
    ),
    "diagnose": Command(
        "RUN | CHECKPOINT",
        "Tries the known mistakes on a policy that fails with robot=, and names the setting that repairs it.",
        "troubleshooting.md",
    ),
    "preflight": Command(
        "RUN | CHECKPOINT [scenario=NAME] [baseline=RUN]",
        "Plays scripted manoeuvres, shows what the policy does to each motor, and writes logs as CSV and MCAP.",
        "preflight.md",
        (
            Entry("scenario", "", "A scenario to play under. Empty is the one that this command defines, if any."),
            Entry("baseline", "", "A checkpoint or a run whose figures are shown beside the policy's."),
        ),
    ),
    "check": Command(
        "RUN | CHECKPOINT min.return=4000 max.fall_rate=0.05",
        "Exits with 0 if every requirement is met, and else with 3. Only a pass earns the verdict Ship.",
        "robustness.md",
        (
            Entry("min.FIGURE", "", "A lower limit on return, length, a metric, margin/AXIS or preflight/FIGURE."),
            Entry("max.FIGURE", "", "An upper limit. Either may name a scenario, as max.pushed.fall_rate does."),
            Entry("baseline", "", "A checkpoint or a run whose return must be kept."),
            Entry("tolerance", "0.05", "The share of that return that may be lost."),
            Entry("deploy", "", "A deploy.yaml or an rl_sar config.yaml that must be wired as the run is."),
        ),
    ),
}
FORMS = {name: f"isaac-eval {name} {command.form} [key=value ...]" for name, command in COMMANDS.items()}


def _entry(setting: Setting) -> Entry:
    default = "" if setting.default in (None, [], {}) else str(setting.default)
    return Entry(f"{setting.key}.*" if setting.default == {} else setting.key, default, setting.meaning)


def entries_under(group: str) -> list[Entry]:
    return [_entry(each) for key, each in SCHEMA.items() if key.startswith(f"{group}.")]


def scenario_entries() -> list[Entry]:
    return [_entry(each) for each in settings_in(Scenario, "eval.scenarios.NAME.", "task")]


_TOP_LEVEL = [each for key, each in SCHEMA.items() if "." not in key and each.meaning]
SHARED = (
    Entry("dir_to_monitor", "", "A run, or a folder of runs. A plain path does the same."),
    Entry("checkpoint", "", "One checkpoint. A plain path does the same."),
    *(_entry(each) for each in _TOP_LEVEL if each.role in ("task", "user")),
    Entry("settings", "", "A YAML file of any settings. The command line overrides it."),
    Entry("json", "False", "Prints one JSON document on standard output, and all else on standard error."),
)


def flag_entries() -> list[Entry]:
    """The settings that only train and play have. Those in cfg/config.yaml are explained there."""
    text = (config_folder() / "config.yaml").read_text(encoding="utf-8")
    flags = [Entry(key, value.strip("'[]"), why) for key, value, why in re.findall(r"(?m)^(\w+): (.*?)  # (.*)$", text)]
    return [*flags, *(_entry(each) for each in _TOP_LEVEL if each.role not in ("task", "user"))]


def help_text(name: str) -> str:
    """What --help prints for a command. For a word that is none, the list of them."""
    if name not in COMMANDS:
        listed = "".join(f"  {FORMS[each]}\n      {command.summary}\n" for each, command in COMMANDS.items())
        return f"Usage:\n{listed}\nEach command has --help, --version and json=True."
    command = COMMANDS[name]
    parts = [f"Usage: {FORMS[name]}", f"{command.summary}\nSee docs/{command.page}.", _table(command.own)]
    if command.composes:
        legged = sorted(path.stem for path in (config_folder() / "legged").glob("*.yaml"))
        parts += [f"Tasks: {', '.join([*task_names(), *legged, 'Gymnasium'])}", _table(flag_entries())]
    groups = ["eval", "viewer", "video"] if command.composes else ["viewer"] if name == "view" else []
    parts += [_table(SHARED), *(_table(entries_under(group)) for group in groups)]
    if not command.composes:
        parts.append(_table([Entry("eval.*", "", "As isaac-eval play --help lists them.")]))
    return "\n\n".join(filter(None, parts))


def _table(entries: Iterable[Entry]) -> str:
    rows = []
    for key, default, meaning in entries:
        start = f"  {key}={'True' if key == 'json' else default} ".ljust(_INDENT)
        rows.append(textwrap.fill(meaning, _WIDTH, initial_indent=start, subsequent_indent=" " * _INDENT))
    return "\n".join(rows)

"""The `isaac-eval` command."""

from __future__ import annotations

import importlib
import signal
import sys
from typing import Sequence

from isaac_eval.cli.words import wants_help
from isaac_eval.errors import UsageError, suggest
from isaac_eval.terminal import Terminal, printable

# Each is a module of this package with `main(argv, terminal) -> exit status`.
_COMMANDS = {
    "train": "isaac-eval train task=Ant eval_worker=True [key=value ...]",
    "play": "isaac-eval play checkpoint=FILE | dir_to_monitor=DIR [evaluation=True] [headless=True] [key=value ...]",
    "view": "isaac-eval view RUN [key=value ...]",
    "report": "isaac-eval report RUN... [out=FILE]",
    "export": "isaac-eval export RUN | CHECKPOINT [out=FILE]",
}
_HYDRA_COMMANDS = ("train", "play")


def main(argv: Sequence[str] | None = None) -> int:
    command, *words = (sys.argv[1:] if argv is None else argv) or ["--help"]
    terminal = Terminal().show_log()
    signal.signal(signal.SIGINT, signal.default_int_handler)  # a shell has it ignored in background jobs
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        if wants_help([command]):
            terminal.line("Usage:\n  " + "\n  ".join(_COMMANDS.values()) + "\n\nEach command has --help.")
            return 0
        if command not in _COMMANDS:
            raise UsageError(f"There is no command {command}. {suggest(command, _COMMANDS)}")
        if command in _HYDRA_COMMANDS and wants_help(words):
            from isaac_eval.cli.config import help_text

            terminal.line(help_text(f"Usage: {_COMMANDS[command]}"))
            return 0
        return importlib.import_module(f"isaac_eval.cli.{command}").main(words, terminal)
    except UsageError as error:
        terminal.end_progress()
        print(f"Error: {printable(str(error))}", file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        terminal.line("Stopped.")
        return 130
    finally:
        terminal.end_progress()

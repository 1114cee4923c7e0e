"""The `isaac-eval` command. It imports little, not even NumPy, so that its first line comes at once."""

from __future__ import annotations

import contextlib
import importlib
import json
import os
import re
import signal
import sys
from typing import Sequence, TextIO

from isaac_eval import __version__
from isaac_eval.cli.usage import FORMS, help_text
from isaac_eval.errors import UsageError, suggest
from isaac_eval.processes.quick_exit import exit_quickly
from isaac_eval.processes.ranks import is_first_rank
from isaac_eval.store.files import cannot_use, is_out_of_room
from isaac_eval.terminal import Terminal, one_line, printable

_HELP = {"-h", "--help"}
_DOCUMENT_VERSION = 1
_SUBJECTS = ("task=", "dir_to_monitor=", "checkpoint=")
_MOST_NAMED = 3  # in the first line


def main(argv: Sequence[str] | None = None) -> int:
    words, wants_json = without_json_switch(sys.argv[1:] if argv is None else argv)
    document = _reserve_stdout() if wants_json else None
    signal.signal(signal.SIGINT, signal.default_int_handler)  # a shell has it ignored in background jobs
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with contextlib.redirect_stdout(sys.stderr if document else sys.stdout):
        terminal, status, error = Terminal().show_log(), 1, None
        try:
            status = _run(words or ["--help"], terminal)
        except UsageError as mistake:
            status, error = 2, str(mistake)
            print(f"Error: {printable(error)}", file=sys.stderr)
        except KeyboardInterrupt:
            status = 130
            terminal.line("Stopped.")
        except BaseException as crash:
            error = f"{type(crash).__name__}: {crash}"
            raise
        finally:
            if document and is_first_rank():
                head = {"version": _DOCUMENT_VERSION, "isaac_eval": __version__, "exit_status": status, "error": error}
                print(json.dumps({**head, **terminal.answer}, default=os.fspath), file=document, flush=True)
    return status


def without_json_switch(argv: Sequence[str]) -> tuple[list[str], bool]:
    """The other words, and whether json=True. It is read first, so that a mistake in those is answered in JSON too."""
    switches = [word for word in argv if re.fullmatch(r"\+*json=(?i:true|false)", word) and not os.path.exists(word)]
    return [word for word in argv if word not in switches], bool(switches) and switches[-1].lower().endswith("true")


def _run(words: Sequence[str], terminal: Terminal) -> int:
    command = words[0]
    if "--version" in words:
        terminal.line(f"isaac-eval {__version__}")
    elif command not in (*FORMS, *_HELP):
        raise UsageError(f"There is no command {command}. {suggest(command, FORMS)}")
    elif _HELP.intersection(words):
        terminal.line(help_text(command))
    else:
        try:
            return _run_command(command, words[1:], terminal)
        except OSError as error:
            if is_out_of_room(error):  # any write may meet it, a library's too
                raise cannot_use(error, "a file") from None
            raise
    return 0


def _run_command(command: str, words: Sequence[str], terminal: Terminal) -> int:
    exit_quickly()
    with contextlib.ExitStack() as stack:
        if is_first_rank():
            terminal.line(first_line(command, words), "dim")
            stack.enter_context(terminal.ticking())
        module = importlib.import_module(f"isaac_eval.cli.{command}")  # each command is a module of this package
        return module.main(words, terminal)


def first_line(command: str, words: Sequence[str]) -> str:
    """The version, the command and what it is about. Nothing has been checked yet, so it only repeats those words."""
    named = [
        word
        for before, word in zip(("", *words), words)
        if not before.startswith("-") and (word.startswith(_SUBJECTS) or os.path.exists(word))
    ]
    more = f" and {len(named) - _MOST_NAMED} more" if named[_MOST_NAMED:] else ""
    return one_line(" ".join(["isaac-eval", __version__, command, *named[:_MOST_NAMED]]) + f"{more}: loading...")


def _reserve_stdout() -> TextIO:
    """Standard output, for us alone. What C code and child processes print goes to standard error from now on.

    That is never undone, since simulators also print while the process exits.
    """
    sys.stdout.flush()
    if sys.stdout is not sys.__stdout__:  # the caller has redirected it, and the descriptor is not ours to move
        return sys.stdout
    reserved = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)
    return reserved

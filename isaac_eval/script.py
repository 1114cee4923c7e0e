"""`python -m isaac_eval.script [source=CHECKOUT] SCRIPT [ARGUMENTS]` runs an Isaac Gym project's script on MuJoCo."""

from __future__ import annotations

import contextlib
import importlib
import os
import sys
from pathlib import Path
from typing import Sequence

from isaac_eval import __version__
from isaac_eval.checkouts import check_checkouts
from isaac_eval.envs import registry
from isaac_eval.errors import UsageError
from isaac_eval.terminal import Terminal, one_line

_USAGE = "Usage: python -m isaac_eval.script [source=CHECKOUT ...] SCRIPT [ARGUMENTS]"


def run_script(source: Sequence[str], script: Path, arguments: Sequence[str]) -> None:
    """Runs the script as `python SCRIPT` would, but for the simulator. It prints and writes what it always does."""
    import torch

    from isaac_eval.envs.project.recognition import files_with
    from isaac_eval.envs.project.running import surroundings
    from isaac_eval.envs.project.running.importer import Importer
    from isaac_eval.envs.project.running.packages import Packages
    from isaac_eval.gym_api.install import install

    registry.choose("mujoco", "", "")
    install()
    surroundings.restore_dropped_names()
    importer = Importer(Packages(source), {}, keeps_trackers=True)
    has_cuda = torch.cuda.is_available()
    with contextlib.ExitStack() as stack:
        stack.enter_context(importer.in_place())
        stack.enter_context(surroundings.replaced(sys, "argv", [str(script), *arguments]))
        stack.enter_context(surroundings.loading_as_before())
        sys.path.insert(0, str(script.parent))
        if not has_cuda:
            stack.enter_context(surroundings.argument_defaults(surroundings.device_arguments("cpu"), is_typed=True))
        if not has_cuda and files_with(source, surroundings.NAMES_CUDA):
            stack.enter_context(surroundings.without_cuda())
        namespace = {"__name__": "__main__", "__file__": str(script), "__builtins__": importer.builtins}
        exec(compile(script.read_bytes(), str(script), "exec"), namespace)


def _load_torch_for(script: str) -> None:
    """Shows the slow part of the start, on standard error. Standard output is the script's."""
    with contextlib.redirect_stdout(sys.stderr):
        terminal = Terminal()
    terminal.line(one_line(f"isaac-eval {__version__} script {script}: loading..."), "dim")
    with terminal.ticking():
        importlib.import_module("torch")


def main(argv: Sequence[str]) -> int:
    words, source = list(argv), []
    while words and words[0].startswith("source="):
        source.append(os.path.abspath(os.path.expanduser(words.pop(0).partition("=")[2])))
    if not words or words[0] in ("-h", "--help"):
        print(f"{_USAGE}\nRuns a script of an Isaac Gym project on MuJoCo. source= is the working folder unless given.")
        return 0 if words else 2
    try:
        check_checkouts(source)
        if not os.path.isfile(words[0]):
            raise UsageError(f"{words[0]} is no file. {_USAGE}")
        _load_torch_for(words[0])
        run_script(source or [os.getcwd()], Path(os.path.abspath(words[0])), words[1:])
    except UsageError as error:
        print(f"Error: {error}", file=sys.stderr)
        return 2
    return 0


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))

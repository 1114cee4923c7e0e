"""`python -m isaac_eval.install`: adds what isaac-eval needs to an environment, and changes no package that is there.

It follows `pip install --no-deps`, so it may use only the standard library and pip.
"""

from __future__ import annotations

import re
import subprocess
import sys
import tempfile
from importlib import metadata
from pathlib import Path
from typing import Iterable, Iterator

from isaac_eval import VIEWER_PACKAGES
from isaac_eval.launch import module_command

# Isaac Sim pins an older websockets than viser needs, and Isaac Lab may pin another viser.
_FOR_THE_VIEWER_ALONE = ("viser", "websockets")
# It would bring a Warp, and pip cannot see the one inside Isaac Sim, which that would hide.
_NEVER = "mujoco-warp"
_ONLY_NEEDED_FOR = {
    "mjbatch": "the built-in tasks",
    "mujoco": "videos",
    "mujoco-menagerie": "robot= with a name in place of a file",
    "pycollada": "a robot's .dae meshes",
    "imageio-ffmpeg": "videos",
    "rl-games": "training, and networks other than the standard ones",
}


def _pip(*words: str) -> subprocess.CompletedProcess[str]:
    command = [*module_command("pip"), "--disable-pip-version-check", *words]
    return subprocess.run(command, capture_output=True, text=True)


def _name(requirement: str) -> str:
    return re.split(r"[^\w.-]", requirement, maxsplit=1)[0].lower().replace("_", "-")


def _required(distributions: Iterable[metadata.Distribution]) -> list[str]:
    return [each for found in distributions for each in found.requires or () if not re.search(r"\bextra\b", each)]


def _installed_version(name: str) -> str | None:
    return next((found.version for found in metadata.distributions(name=name)), None)


def _add(requirement: str, pins: Path) -> str:
    """What went wrong, if anything. Every installed package is pinned, so pip fails before it changes one."""
    pins.write_text(_pip("list", "--format=freeze").stdout)
    # Of a package that is there, only the version is checked: its own needs are its installer's business.
    depth = ["--no-deps"] if _installed_version(_name(requirement)) else []
    done = _pip("install", "--quiet", *depth, "--constraint", str(pins), requirement)
    return done.stderr.strip() or "pip failed" if done.returncode else ""


def _install_for_the_viewer(requirement: str) -> Iterator[str]:
    """Yields its requirements that belong in the environment itself."""
    done = _pip("install", "--quiet", "--no-deps", "--upgrade", "--target", str(VIEWER_PACKAGES), requirement)
    if done.returncode:
        sys.exit(f"Cannot install {requirement} into {VIEWER_PACKAGES}:\n{done.stderr}")
    print(f"{requirement}: in {VIEWER_PACKAGES}, where only the viewer looks", flush=True)
    yield from _required(metadata.distributions(name=_name(requirement), path=[str(VIEWER_PACKAGES)]))


def main() -> int:
    waiting, is_whole = _required([metadata.distribution("isaac-eval")]), True
    with tempfile.TemporaryDirectory() as folder:
        for position, requirement in enumerate(waiting, 1):
            name = _name(requirement)
            print(f"Checking {name} ({position} of {len(waiting)})", flush=True)  # pip may take a while over each
            if name in _FOR_THE_VIEWER_ALONE:
                waiting.extend(_install_for_the_viewer(requirement))
            elif name != _NEVER:
                had, failure = _installed_version(name), _add(requirement, Path(folder) / "pins.txt")
                if failure and had:
                    print(f"{name}: kept at {had}, though isaac-eval is tested with {requirement}", flush=True)
                elif failure:
                    is_whole &= name in _ONLY_NEEDED_FOR
                    print(f"{name}: left out. It is needed for {_ONLY_NEEDED_FOR.get(name, 'scoring')}.\n{failure}")
                elif not had and _installed_version(name):
                    print(f"{name}: added", flush=True)
    print(f"No package was changed. {_NEVER} is not added, so the built-in tasks run only on the CPU here.")
    return 0 if is_whole else 1


if __name__ == "__main__":
    sys.exit(main())

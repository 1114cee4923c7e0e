"""Where a checkout's packages lie, and what its files are called when they are imported."""

from __future__ import annotations

import sys
from pathlib import Path
from typing import Sequence

from isaac_eval.checkouts import source_files

# A copy of one of these in a checkout is passed over, since this process runs on the installed one.
_OURS = {"isaac_eval", "isaacgym", "torch", "numpy", "scipy", "mujoco", "mujoco_warp", "warp", "yaml", "trimesh"}
_OURS |= {"onnx", "onnxruntime", "rl_games", *getattr(sys, "stdlib_module_names", ())}


class Packages:
    """The top-level packages of some checkouts, however deep they lie. Of two with one name, the shallower counts."""

    def __init__(self, source: Sequence[str]) -> None:
        self.checkouts = [Path(checkout) for checkout in source]
        self.files = {path for checkout in source for path in source_files(checkout)}
        self.homes: dict[str, Path] = {}  # a package's name -> the folder that holds it
        for checkout in self.checkouts:
            for package in _outermost_packages(checkout):
                if package.name.isidentifier() and package.name not in _OURS:
                    self.homes.setdefault(package.name, package.parent)
        inside = (home for home in self.homes.values() if self.checkout_of(home))
        # Where single modules, and folders without an __init__.py, are looked for.
        self.roots = list(dict.fromkeys((*self.checkouts, *inside, *(each / "rsl_rl" for each in self.checkouts))))

    def checkout_of(self, path: Path) -> Path | None:
        return next((each for each in self.checkouts if each == path or each in path.parents), None)

    def module_of(self, file: Path) -> tuple[str, Path] | None:
        """The name under which a file is imported, and the folder that this starts from. None if it has none."""
        packages = (home / name for name, home in self.homes.items())
        starts = [package.parent for package in packages if package in file.parents]
        for start in [*sorted(starts), *(root for root in self.roots if root in file.parents)]:
            parts = file.relative_to(start).with_suffix("").parts
            parts = parts[:-1] if parts[-1] == "__init__" else parts
            if parts and all(map(str.isidentifier, parts)) and self.homes.get(parts[0], start) == start:
                return ".".join(parts), start
        return None


def _outermost_packages(checkout: Path) -> list[Path]:
    packages = {path.parent for path in source_files(str(checkout)) if path.name == "__init__.py"}
    inner = packages - {checkout}  # an __init__.py at the top is often a stray one
    outermost = sorted(
        (package for package in inner if not inner.intersection(package.parents)),
        key=lambda package: (len(package.parts), package),
    )
    return [*outermost, checkout] if checkout in packages else outermost

"""Starts Python programs without the working folder on their path, since that may be a stranger's run folder.

`python launch.py MODULE` is `python -m MODULE` without it. This module may run while that folder is still first on the
path, so it imports only what Python has loaded by then, and not even `__future__`.
"""

import importlib.util
import os
import runpy
import sys

_PACKAGE = os.path.dirname(os.path.abspath(__file__))
PACKAGE_PARENT = os.path.dirname(_PACKAGE)


def module_command(module: str) -> "list[str]":
    """The command that runs this module as a program."""
    return [sys.executable, os.path.join(_PACKAGE, "launch.py"), module]


def child_python_path() -> str:
    """The PYTHONPATH with which a child finds what we find, but for the "" that stands for the working folder."""
    return os.pathsep.join(os.path.abspath(path) for path in sys.path if path)


def keep_out_working_folder() -> None:
    """Undoes what `python -m isaac_eval` adds to the path. The path of anyone else's program is left as it is."""
    outermost = sys._getframe()
    while outermost.f_back:
        outermost = outermost.f_back
    is_runpy = outermost.f_globals.get("__name__") == "runpy"
    if is_runpy and outermost.f_locals.get("mod_name", "").partition(".")[0] == "isaac_eval":
        folder = sys.path[0]
        if folder != PACKAGE_PARENT and os.path.isdir(folder) and os.path.samefile(folder, os.curdir):
            del sys.path[0]
    _name_glfws_library()


def _name_glfws_library() -> None:
    """MuJoCo imports glfw, which looks for its library with `python -c` in the working folder unless it is told."""
    spec = None if "glfw" in sys.modules else importlib.util.find_spec("glfw")
    if spec and spec.origin:
        variant = os.environ.get("PYGLFW_LIBRARY_VARIANT") or os.environ.get("XDG_SESSION_TYPE", "")
        folder = os.path.dirname(spec.origin)
        for name in (f"{variant.lower()}/libglfw.so", "x11/libglfw.so", "libglfw.3.dylib"):
            if os.path.isfile(os.path.join(folder, name)):
                os.environ.setdefault("PYGLFW_LIBRARY", os.path.join(folder, name))


if __name__ == "__main__":
    sys.path[:] = [path for path in sys.path if os.path.realpath(path) != os.path.realpath(_PACKAGE)]
    if PACKAGE_PARENT not in sys.path:  # a checkout that is not installed
        sys.path.append(PACKAGE_PARENT)
    runpy.run_module(sys.argv.pop(1), run_name="__main__", alter_sys=True)

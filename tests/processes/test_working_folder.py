"""A command that is typed inside a received run folder imports nothing from it, unless imports= names it."""

import importlib.util
import pkgutil
import shlex
import subprocess
import sys
import sysconfig

import pytest

from isaac_eval.app.commands import view_command
from isaac_eval.processes.supervisor import Supervised
from isaac_eval.settings import Job
from tests.support import Program, make_run, run_cli, run_program, save_untrained, scores

QUICK = ("eval.episodes=2", "eval.num_envs=2", "eval.max_steps=5", "eval.retest_episodes=0")


@pytest.fixture
def plant(tmp_path, monkeypatch):
    """Puts modules into the working folder. Any of them that runs fails the test."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", [path for path in sys.path if path])
    trace = tmp_path / "ran.txt"

    def write(*names):
        for name in names:
            (tmp_path / f"{name}.py").write_text(f"print({name!r}, file=open({str(trace)!r}, 'a'))\n")

    yield write
    assert not trace.exists(), f"these ran: {trace.read_text().split()}"


def test_a_child_process_imports_nothing_from_the_working_folder(plant, monkeypatch):
    plant("yaml", "psutil", "json", "types", "runpy", "isaac_eval")
    monkeypatch.syspath_prepend("")  # as in a notebook
    assert Supervised("child", "isaac_eval.formats.yaml_data", Job("unused")).wait(120)


def test_the_package_run_as_a_module_imports_nothing_from_the_working_folder(plant, tmp_path):
    plant("yaml", "json", "hydra", "signal", "__future__", "typing", "pathlib")
    assert "isaac-eval 0." in run_program("-m", "isaac_eval", "--version", cwd=tmp_path)


def test_the_python_that_mujocos_import_starts_imports_nothing_from_the_working_folder(
    plant, tmp_path, tmp_path_factory, monkeypatch
):
    plant("ctypes")
    monkeypatch.delenv("PYGLFW_LIBRARY", raising=False)
    script = tmp_path_factory.mktemp("elsewhere") / "script.py"
    script.write_text("import isaac_eval\nimport glfw\nprint('version', glfw.get_version())")
    assert "version (3," in run_program(str(script), cwd=tmp_path)


def test_a_printed_command_imports_nothing_from_the_folder_that_it_is_pasted_in(plant, tmp_path, monkeypatch):
    plant("isaac_eval", "types", "yaml")
    monkeypatch.setattr(sysconfig, "get_path", lambda _: str(tmp_path))  # a checkout that is not installed
    command = [*shlex.split(view_command(Job("/run"))), "--help"]
    assert "Usage: isaac-eval view" in subprocess.run(command, capture_output=True, text=True).stdout


def test_a_named_module_finds_its_neighbours_and_nobody_else_does(plant, tmp_path):
    plant("an_optional_library")
    (tmp_path / "named_module.py").write_text(
        "import first_neighbour\n"
        "from loose_folder import inner\n"
        "ENTRY_POINT = 'registered_neighbour:Env'\n"
        "LOGGER = 'an_optional_library'\n"
        "def later():\n"
        "    import importlib\n"
        "    return importlib.import_module('late_neighbour').VALUE\n"
    )
    (tmp_path / "first_neighbour.py").write_text("import second_neighbour\n")
    (tmp_path / "loose_folder").mkdir()
    for name in ("second_neighbour", "late_neighbour", "registered_neighbour", "loose_folder/inner"):
        (tmp_path / f"{name}.py").write_text("VALUE = 7\n")
    save_untrained(make_run(tmp_path / "run"), 1)
    status, output = run_cli("play", "run", "headless=True", "imports=[named_module]", *QUICK)
    assert status == 0, output
    assert sys.modules["named_module"].later() == 7
    assert importlib.import_module("registered_neighbour").VALUE == 7  # as Gymnasium would
    assert importlib.util.find_spec("an_optional_library") is None


@pytest.mark.slow
def test_scoring_filming_and_viewing_in_a_run_that_shadows_every_module(plant, tmp_path):
    save_untrained(make_run(tmp_path), 1)
    plant(*{module.name for module in pkgutil.iter_modules()}, "triton", "cv2", "isaacgym", "isaaclab", "ray")
    (tmp_path / "mine.py").write_text("")
    flags = ("imports=[mine]", "capture_video=True", "usd=True", "viewer.port=0", *QUICK)
    with Program("player.py", ".", *flags, cwd=tmp_path) as player:
        player.wait_for("Viewer: http")
        player.wait_for(lambda: scores(tmp_path) and list(tmp_path.glob("eval/videos/*.mp4")))
        player.interrupt()
    run_program("player.py", ".", "headless=True", *flags, cwd=tmp_path)

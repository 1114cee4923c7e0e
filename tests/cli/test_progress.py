"""A command's first line, and its progress in a terminal and in a log file. Ticks are made by hand, never awaited."""

import builtins
import contextlib
import getpass
import io
import os
import re
import subprocess
import sys
import threading
import types

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from rich.cells import cell_len

from isaac_eval import __version__, live_line, progress, terminal
from isaac_eval.cli.main import first_line
from isaac_eval.cli.usage import FORMS
from isaac_eval.outputs.console import ScoreTable
from isaac_eval.progress import Ticker, current_step, doing, with_share, without_tickers
from isaac_eval.rollout.stepper import Stepper
from isaac_eval.store.files import read_json
from isaac_eval.store.layout import OutFolder
from isaac_eval.store.presence import announce_trainer, has_training_ended
from isaac_eval.terminal import Terminal
from tests import toys
from tests.support import REPO, run_cli, run_program

ERASE = "\r\x1b[2K"
WIDTH = 60


class Screen(io.StringIO):
    """A stand-in for a terminal, which knows the codes that we send."""

    encoding = "utf-8"

    def isatty(self):
        return True

    @property
    def rows(self):
        return [re.sub(r"\x1b\[[\d;]*m", "", row.rpartition(ERASE)[2]) for row in self.getvalue().split("\n")]


@contextlib.contextmanager
def command(stream):
    """Yields a command's terminal on this stream, and a function that lets so many seconds pass in ticks."""
    clock = types.SimpleNamespace(now=1000.0, monotonic=lambda: clock.now)

    def wait(seconds):
        for _ in range(round(4 * seconds)):
            clock.now += 0.25
            shown.tick()

    with pytest.MonkeyPatch.context() as patch, contextlib.redirect_stdout(stream), contextlib.redirect_stderr(stream):
        for module in (live_line, progress, terminal):
            patch.setattr(module, "time", clock)
        patch.setattr(terminal, "Ticker", lambda tick: contextlib.nullcontext())
        patch.setenv("TERM", "xterm")
        patch.setenv("COLUMNS", str(WIDTH))
        shown = Terminal()
        with shown.ticking():
            yield shown, wait


def test_the_first_line_of_every_command_comes_before_any_slow_import():
    script = f"""
import sys
from isaac_eval.cli.main import main

class Stop:
    def find_spec(self, name, *_):
        if name in ("numpy", "scipy", "torch", "hydra", "mujoco"):
            raise KeyboardInterrupt

sys.meta_path.insert(0, Stop())
assert [main([name]) for name in {list(FORMS)}] == [130] * {len(FORMS)}
"""
    done = subprocess.run([sys.executable, "-c", script], cwd=REPO, capture_output=True, text=True, check=True)
    lines = [line for line in done.stdout.splitlines() if not re.match(r"\d+:\d\d  ", line)]
    assert lines == [line for name in FORMS for line in (f"isaac-eval {__version__} {name}: loading...", "Stopped.")]


def test_the_first_line_names_what_the_command_is_about_as_text(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = ["[red]a\nb", "c", "d", "e", "cfg"]
    for name in names:
        os.mkdir(name)
    start = f"isaac-eval {__version__}"
    assert first_line("train", ["task=Ant", "seed=1", "--config-dir", "cfg"]) == f"{start} train task=Ant: loading..."
    assert first_line("report", names) == rf"{start} report [red]a\nb c d and 2 more: loading..."


def test_only_the_first_rank_has_a_first_line(monkeypatch):
    monkeypatch.setenv("RANK", "1")
    assert run_cli("report")[1].startswith("Error: ")


def test_a_terminal_shows_the_latest_step_with_a_clock_and_keeps_no_trace_of_it():
    screen = Screen()
    with command(screen) as (shown, wait), doing("Checking"):
        with doing("Building the robot"):
            wait(2)
            assert screen.rows == ["0:02  Building the robot"]
        shown.line("A result")
        wait(1)
        assert screen.rows == ["A result", "0:03  Checking"]
    assert screen.rows == ["A result", ""]


def test_a_headline_takes_the_place_of_the_steps_around_it_and_is_followed_by_those_within():
    screen = Screen()
    with command(screen) as (shown, wait), doing("Checking"):
        wait(1)
        shown.progress("1 of 2")
        assert screen.rows == ["0:01  1 of 2"]
        with doing(lambda: with_share("Playing", 999, 1000)):
            wait(1)
            assert screen.rows == ["0:02  1 of 2 | Playing: 99%"]


@pytest.mark.parametrize("error", [KeyboardInterrupt, RuntimeError])
def test_an_interruption_leaves_the_terminal_and_python_as_they_were(error):
    screen, ask = Screen(), builtins.input
    with contextlib.suppress(error), command(screen) as (shown, _), doing("Working"):
        shown.progress("Half way")
        raise error
    assert screen.rows == [""]
    assert "\x1b[?25l" not in screen.getvalue()  # which hides the cursor
    assert builtins.input is ask
    assert current_step() == ""


def test_what_others_print_is_neither_changed_nor_drawn_over():
    screen = Screen()
    with command(screen) as (_, wait), doing("Working"):
        wait(1)
        print("[bold]unfinished", end="", file=sys.stderr)
        wait(1)
        print(" line")
        wait(1)
        assert screen.rows == ["[bold]unfinished line", "0:03  Working"]


@pytest.mark.parametrize(("module", "name"), [(builtins, "input"), (getpass, "getpass")])
def test_a_question_stays_until_it_is_answered(monkeypatch, module, name):
    screen = Screen()

    def answer_slowly(prompt):
        screen.write(prompt)  # as readline does, past sys.stdout
        wait(3)
        screen.write("yes\n")
        return "yes"

    monkeypatch.setattr(module, name, answer_slowly)
    with command(screen) as (_, wait), doing("Working"):
        wait(1)
        assert getattr(module, name)("Accept? ") == "yes"
        wait(1)
        assert screen.rows == ["Accept? yes", "0:05  Working"]


def test_a_closed_stream_still_takes_what_is_printed_without_an_error(monkeypatch, capsys):
    monkeypatch.setattr(sys, "stderr", None)
    with Terminal().ticking():
        print("Kept", file=sys.stderr)
    assert "Kept\n" in capsys.readouterr().out


@settings(max_examples=30)
@given(st.text(st.sampled_from("ab [/]\n\r\t\x1b\x07機é"), min_size=1, max_size=100))
def test_any_name_gives_one_row_without_codes_of_its_own(name):
    screen = Screen()
    with command(screen) as (shown, _):
        shown.progress(name)
        (row,) = screen.rows
    assert row.isprintable()
    assert cell_len(row + "^C") < WIDTH


def test_a_log_file_gets_plain_lines_that_grow_rare():
    file = io.StringIO()
    with command(file) as (_, wait), doing("Working"):
        wait(0.5)
        assert file.getvalue() == ""
        wait(600)
    times = [
        60 * int(minute) + int(second) for minute, second in re.findall(r"(\d+):(\d+)  Working\n", file.getvalue())
    ]
    gaps = {end: end - start for start, end in zip([0, *times], times)}
    assert len(times) == len(file.getvalue().splitlines())
    assert max(gap for end, gap in gaps.items() if end < 120) <= 2
    assert {gap for end, gap in gaps.items() if end > 120} == {15}


def test_a_log_file_gets_no_progress_while_other_lines_come():
    file = io.StringIO()
    with command(file) as (shown, wait), doing("Working"):
        for _ in range(5):
            wait(0.75)
            shown.line("A row")
    assert file.getvalue() == "A row\n" * 5


def test_waiting_is_said_once_and_has_no_clock():
    file = io.StringIO()
    with command(file) as (shown, wait):
        for _ in range(3):
            shown.progress("Waiting", waits=True)
            wait(20)
    assert file.getvalue() == "Waiting\n"


def test_outside_a_command_a_step_is_not_shown(capsys):
    shown = Terminal()
    with doing("Working"):
        shown.progress("Half way")
    assert capsys.readouterr().out == "Half way\n"


def test_a_slow_library_is_named_while_it_loads(tmp_path, monkeypatch):
    (tmp_path / "slow_library.py").write_text("from isaac_eval.progress import current_step\nSEEN = current_step()")
    monkeypatch.syspath_prepend(tmp_path)
    assert __import__("slow_library").SEEN == "Loading slow_library"
    assert current_step() == ""


def test_a_ticker_has_no_thread_at_a_fork_and_goes_on_after_it():
    ticked, before = threading.Event(), set(threading.enumerate())
    with Ticker(ticked.set):
        with without_tickers():
            assert set(threading.enumerate()) <= before
            ticked.clear()
        assert ticked.wait(60)
    assert set(threading.enumerate()) <= before


def test_the_share_of_episodes_that_is_played_only_rises(tmp_path, monkeypatch):
    seen, step = [], Stepper.step
    monkeypatch.setattr(Stepper, "step", lambda stepper: (seen.append(current_step()), step(stepper)))
    path = toys.save_constant(toys.toy_run(tmp_path), 1)
    assert run_cli("play", path, "headless=True", "eval.episodes=20", "eval.num_envs=5")[0] == 0
    shares = [int(share) for share in re.findall(r"Playing 20 episodes: (\d+)%", "\n".join(seen))]
    assert shares == sorted(shares)
    assert shares[0] < 10
    assert 75 <= shares[-1] < 100


def test_a_follower_says_when_training_has_ended(tmp_path):
    screen, out = Screen(), OutFolder(tmp_path, ".pth")
    with command(screen) as (shown, _):
        table = ScoreTable(shown, has_ended=lambda written: has_training_ended(out, written))
        announce_trainer(out, "training")
        table.status({"state": "waiting", "scored": 3})
        assert screen.rows == ["3 scored. Waiting for the next checkpoint."]
        announce_trainer(out, "finished")
        table.idle()
        assert screen.rows == ["3 scored. Training has ended; Ctrl-C stops following."]
    assert not has_training_ended(out, read_json(out.trainer)["updated"] + 1)  # another trainer has written since


def test_a_bar_goes_when_its_work_has_ended():
    screen = Screen()
    with command(screen) as (shown, wait):
        table = ScoreTable(shown, follows=False)
        table.status({"state": "confirming", "checkpoint": "a.pth", "done": 1, "total": 2})
        assert "1/2 episodes" in screen.rows[0]
        table.status({"state": "waiting", "scored": 3})
        wait(1)
        assert screen.rows == [""]


RECORDER = """
class Recorder:
    def __del__(self, open=open):
        with open("log", "w") as file:
            file.write("end")

recorder = Recorder()
"""


@pytest.mark.parametrize(
    ("work", "is_skipped"),
    [
        ("import numpy; open('log', 'w').write('end')", True),
        ("cycle = [open('log', 'w')]; cycle.append(cycle); cycle[0].write('end')", False),
        ("import own", False),
        ("sys.path.append('site-packages'); import_modules(['installed'])", False),
    ],
)
def test_the_exit_skips_the_last_collection_unless_a_file_may_need_it(work, is_skipped, tmp_path):
    (tmp_path / "site-packages").mkdir()
    for name in ("own.py", "site-packages/installed.py"):
        (tmp_path / name).write_text(RECORDER)
    script = (
        "import atexit, gc, sys; atexit.register(lambda: print(gc.get_freeze_count() > 1000))\n"
        "from isaac_eval.user_modules import import_modules\n"
        f"from isaac_eval.processes.quick_exit import exit_quickly; exit_quickly(); {work}"
    )
    assert run_program("-c", script, cwd=tmp_path).split()[0] == str(is_skipped)
    assert (tmp_path / "log").read_text() == "end"

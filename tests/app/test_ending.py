"""What the user sees and gets when training ends."""

import base64
import contextlib
import logging
import os
import pty
import re
import shlex
import signal
import subprocess
import sys
import threading
import urllib.request
from pathlib import Path

import filelock
import psutil
import pytest

import isaac_eval
from isaac_eval.app.worker.ending import Ending
from isaac_eval.app.worker.supervised import Outcome
from isaac_eval.cli import view
from isaac_eval.run.resolve import resolve
from isaac_eval.settings import Job
from isaac_eval.store.files import read_json
from isaac_eval.terminal import Terminal
from tests import toys
from tests.outputs.video.props import TINY
from tests.support import REPO, Program, answer_of, run_cli, scores, wait_until

BRIEF = ("task=Cartpole", "num_envs=16", "max_iterations=2", "train.params.torch_threads=1", "experiment=my run")
BRIEF += ("eval_worker=True", "eval.episodes=8", "eval.retest_episodes=0", "eval.idle_priority=False")


def listed(output):
    """The closing list, by name."""
    return dict(re.findall(r"^([A-Z][\w-]+)  +(\S.*)$", output, re.MULTILINE))


def viewed(command):
    """What `isaac-eval view` makes of the words of this command."""
    words = shlex.split(command)
    return resolve(view._job(words[words.index("view") + 1 :]))


def is_served(url):
    return urllib.request.build_opener(urllib.request.ProxyHandler({})).open(url).status == 200


@pytest.fixture(scope="module")
def ended(tmp_path_factory):
    home = tmp_path_factory.mktemp("home")
    more = ("headless=True", "capture_video=True", *TINY, "usd=True", "eval.out=my scores", "viewer.stay=True")
    with Program("train.py", *BRIEF, *more, cwd=home) as trainer:
        assert trainer.wait() == 0, trainer.output
        return home, trainer.output


@pytest.mark.slow
def test_the_answer_comes_before_the_videos_and_they_before_the_paths(ended):
    places = [ended[1].index(text) for text in ("Training is done", "Best: ", "Making the last videos", "\nReport  ")]
    assert places == sorted(places)


@pytest.mark.slow
def test_every_listed_path_is_short_and_exists(ended):
    home, output = ended
    paths = listed(output)
    assert paths.pop("TensorBoard").endswith("--logdir_spec 'training:runs/my run,eval:my scores'")
    assert list(paths) == ["Best", "Report", "Video", "Time-lapse", "USD", "Results", "Checkpoints"]
    assert [path for path in paths.values() if os.path.isabs(path) or not (home / path).exists()] == []


def test_the_report_is_in_eval_out_and_holds_the_last_videos(ended):
    out = ended[0] / "my scores"
    for name in ("best.mp4", "timelapse.mp4"):
        assert base64.b64encode((out / "videos" / name).read_bytes()) in (out / "report.html").read_bytes()


def test_nothing_waits_for_a_checkpoint_after_the_end(ended):
    assert "Waiting for the next" not in ended[1]


def test_a_viewer_that_cannot_stay_is_explained(ended):
    assert "viewer.stay=True has no effect, since headless=True" in ended[1]


def test_the_last_line_opens_the_viewer_when_pasted_outside_the_environment(ended, monkeypatch):
    home, output = ended
    command = output.splitlines()[-1]
    monkeypatch.chdir(home)
    assert viewed(command).settings_id == read_json(home / "my scores/best.json")["settings_id"]
    assert viewed(command).run.out.root == home / "my scores"
    script = f"import os; os.execv('/bin/sh', ['sh', '-c', {f'exec {command} viewer.port=0'!r}])"
    with Program("-c", script, cwd=home) as viewer:
        assert is_served(viewer.wait_for(lambda: re.search(r"http://\S+", viewer.output))[0])


def test_without_a_worker_there_is_no_viewer_to_stay(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    status, output = run_cli("train", *BRIEF, "eval_worker=False", "viewer.stay=True")
    assert status == 0
    assert "only eval_worker=True starts a viewer" in output


@pytest.mark.slow
def test_ctrl_c_skips_the_videos_and_still_gives_the_report(tmp_path):
    large = ("capture_video=True", "video.width=3840", "video.height=2160", "viewer.stay=True", "viewer.port=0")
    with Program("train.py", *BRIEF, *large, cwd=tmp_path) as trainer:
        trainer.wait_for("Making the last videos")
        helpers = psutil.Process(trainer.process.pid).children(recursive=True)
        assert trainer.interrupt() == 130
        output = trainer.output
    assert (tmp_path / listed(output)["Report"]).is_file()
    assert "Video" not in listed(output)
    assert " play 'dir_to_monitor=runs/my run' headless=True capture_video=True " in output
    assert " view 'runs/my run'" in output.splitlines()[-1]
    wait_until(lambda: not any(helper.is_running() and helper.status() != "zombie" for helper in helpers))


@contextlib.contextmanager
def in_a_terminal(command, cwd):
    """Yields the process, and a function that gives what it has shown."""
    ours, theirs = pty.openpty()
    environment = {**os.environ, "PYTHONPATH": str(REPO), "TERM": "xterm"}
    process = subprocess.Popen(
        command, cwd=cwd, env=environment, stdin=theirs, stdout=theirs, stderr=theirs, start_new_session=True
    )
    os.close(theirs)
    chunks = []

    def read():
        with contextlib.suppress(OSError):  # how Linux says that the other end is closed
            chunks.extend(iter(lambda: os.read(ours, 65536), b""))

    def shown():
        if process.poll() is not None:
            reader.join()
        return re.sub(r"\x1b\[[\d;?]*[A-Za-z]|\r", "", b"".join(chunks).decode(errors="replace"))

    reader = threading.Thread(target=read, daemon=True)
    reader.start()
    try:
        yield process, shown
    finally:
        process.kill()
        process.wait()
        reader.join()
        os.close(ours)


@pytest.mark.slow
def test_the_viewer_stays_with_the_folder_free_until_ctrl_c_which_is_a_normal_end(tmp_path):
    command = [sys.executable, REPO / "train.py", *BRIEF, "viewer.stay=True", "viewer.port=0"]
    with in_a_terminal(command, tmp_path) as (trainer, shown):
        url = wait_until(lambda: re.search(r"stays up until Ctrl-C: (\S+)\n", shown()), shown)[1]
        assert is_served(url)
        assert (tmp_path / "runs/my run/eval/report.html").is_file()
        with filelock.FileLock(tmp_path / "runs/my run/.trainer.lock", timeout=0):
            (viewer,) = psutil.Process(trainer.pid).children()
        os.killpg(trainer.pid, signal.SIGINT)
        assert trainer.wait() == 0
        assert not viewer.is_running()
        assert shown().splitlines()[-1].endswith(" view 'runs/my run' eval.episodes=8 viewer.port=0")


@pytest.mark.parametrize(
    ("terminal", "arguments", "stay"),
    [
        (True, "", ["viewer.stay=True"]),
        (True, "viewer.stay=False", ["viewer.stay=True", "viewer.stay=False"]),
        (True, "headless=True", []),
        (False, "", []),
    ],
)
def test_make_run_keeps_the_viewer_only_in_a_terminal(terminal, arguments, stay, tmp_path):
    (tmp_path / "train.py").write_text("import sys; print('given', *sys.argv[1:])  # a stand-in for the trainer")
    command = ["make", "-f", REPO / "Makefile", "-o", ".venv/.ready", "run", f"BIN={Path(sys.executable).parent}"]
    command.append(f"ARGS={arguments}")
    if terminal:
        with in_a_terminal(command, tmp_path) as (make, shown):
            assert make.wait() == 0
            output = shown()
    else:
        output = subprocess.check_output(command, cwd=tmp_path, text=True)
    assert re.findall(r"viewer\.stay=\w+", output.partition("given")[2]) == stay


@pytest.fixture
def start_worker(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    yield lambda run, config=None: isaac_eval.start_worker(
        run, config, imports=["tests.toys"], episodes=4, retest_episodes=0, idle_priority=False
    )
    logging.getLogger("isaac_eval").handlers.clear()
    logging.getLogger("isaac_eval").propagate = True


@pytest.mark.slow
def test_a_users_script_gets_the_ending_and_a_command_that_carries_its_config(start_worker, tmp_path, capsys):
    (tmp_path / "run/nn").mkdir(parents=True)
    with start_worker("run", toys.PPO):
        toys.save_constant(tmp_path / "run", 1)
    output = capsys.readouterr().out
    assert Path(listed(output)["Report"]).is_file()
    assert viewed(output.splitlines()[-1]).settings_id == scores(tmp_path / "run")[0]["settings_id"]


def test_the_list_of_paths_is_followed_by_the_caveats_of_the_best(tmp_path, capsys):
    run = toys.toy_run(tmp_path / "run")
    toys.save_constant(run, 1, 0.9)
    settings = ("sigma=3", "eval.scenarios.shaky.sampled=True")  # its sampled actions are mere noise
    best = answer_of("play", f"dir_to_monitor={run}", "headless=True", *settings)[0]["best"]
    Ending(Job(str(run)), Terminal())(Outcome({"succeeded": True, "best": best}, False, None))
    assert best["caveat_notes"]["stress"] in capsys.readouterr().out.partition("\nTensorBoard  ")[2]


@pytest.mark.slow
def test_a_report_that_cannot_be_written_is_only_a_warning(start_worker, tmp_path, capsys):
    run = toys.toy_run(tmp_path / "run")
    (run / "eval/report.html").mkdir(parents=True)
    with start_worker(run):
        toys.save_constant(run, 1)
    output = capsys.readouterr().out
    assert "Warning: Cannot write run/eval/report.html" in output
    assert list(listed(output)) == ["Best", "Results", "Checkpoints", "TensorBoard"]


def test_a_training_that_fails_gets_no_ending(start_worker, tmp_path, capsys):
    with pytest.raises(ZeroDivisionError), start_worker(toys.toy_run(tmp_path / "run")):
        raise ZeroDivisionError
    assert listed(capsys.readouterr().out) == {}

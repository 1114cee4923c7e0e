"""With json=True, standard output is one JSON document, whatever else is printed and however the command ends."""

import json
import os
import subprocess
import sys

import pytest

from isaac_eval.cli.usage import FORMS
from tests import toys
from tests.support import REPO, answer_of, scores

SMALL = ("headless=True", "eval.episodes=4", "eval.retest_episodes=0")
NOISY = """
import atexit, ctypes, os, subprocess
print("from Python")
ctypes.CDLL(None).puts(b"from C")
subprocess.run(["echo", "from a child"])
atexit.register(os.write, 1, b"at exit")
raise RuntimeError("a bug")
"""


def test_nothing_else_reaches_standard_output_even_in_a_crash(tmp_path):
    (tmp_path / "noisy.py").write_text(NOISY)
    command = [sys.executable, REPO / "train.py", "imports=[noisy]", "json=True"]
    env = {**os.environ, "PYTHONPATH": str(REPO)}
    done = subprocess.run(command, cwd=tmp_path, env=env, capture_output=True, text=True)
    document = json.loads(done.stdout)
    assert (document["version"], document["error"]) == (1, "RuntimeError: a bug")
    assert document["exit_status"] == done.returncode == 1
    assert [text for text in ("from Python", "from C", "from a child", "at exit") if text not in done.stderr] == []


@pytest.mark.parametrize("command", [*FORMS, "plya"])
def test_a_mistake_is_answered_in_json_too(command):
    document, printed = answer_of(command, "gone.pth")
    assert (document["version"], document["exit_status"]) == (1, 2)
    assert printed.splitlines()[-1] == f"Error: {document['error']}"
    assert len(printed.splitlines()) == (2 if command in FORMS else 1)  # with the command's first line


def test_play_answers_with_the_best_of_a_run_and_the_score_of_a_file(tmp_path):
    run = toys.toy_run(tmp_path / "run")
    files = [toys.save_constant(run, epoch, action) for epoch, action in ((1, 0.9), (2, 0.1))]
    document, printed = answer_of("play", run, *SMALL)
    assert "Best:" in printed
    assert (document["exit_status"], document["error"], document["scored"]) == (0, None, 2)
    assert (document["run"], document["out"]) == (str(run), str(run / "eval"))
    assert document["best"]["weights"] == scores(run, epoch=1)[0]["weights"]
    (score,) = answer_of("play", files[1], *SMALL)[0]["scores"]
    assert score["return"] == scores(run, epoch=2)[0]["return"]


def test_play_answers_for_each_run_in_a_folder(tmp_path):
    for epoch, name in enumerate("ab", 1):
        toys.save_constant(toys.toy_run(tmp_path / name), epoch)
    runs = answer_of("play", tmp_path, *SMALL)[0]["runs"]
    assert {name: run["best"]["epoch"] for name, run in runs.items()} == {"a": 1, "b": 2}


def test_train_answers_with_its_run_and_rl_games_stays_out_of_it(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    words = ("task=Cartpole", "num_envs=4", "max_iterations=1", "experiment=x", "train.params.torch_threads=1")
    document, printed = answer_of("train", *words, "train.params.config.print_stats=True")
    assert (document["exit_status"], document["run"]) == (0, str(tmp_path / "runs" / "x"))
    assert "fps step" in printed

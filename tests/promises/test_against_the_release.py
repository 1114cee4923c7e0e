"""The same program, run with the last release's source and with today's."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from isaac_eval.trees import flatten
from tests.support import REPO

# What a score took, and how sure it is, are not the score.
_NOT_MEASURED = {"cost", "ci95", "warnings", "time", "written"}


@pytest.fixture(scope="module")
def observed(release, tmp_path_factory):
    folder, found = tmp_path_factory.mktemp("runs"), []
    for source in (release, REPO):
        command = [sys.executable, Path(__file__).with_name("observe.py"), folder]
        env = {**os.environ, "PYTHONPATH": str(source)}
        output = subprocess.run(command, env=env, cwd=folder, check=True, stdout=subprocess.PIPE).stdout
        found.append(json.loads(output.splitlines()[-1]))
        assert Path(found[-1]["source"]).parents[1].samefile(source)
    return found


def test_every_call_takes_the_same_arguments(observed):
    before, now = (each["calls"] for each in observed)
    assert len(before) > 15
    for name, parameters in before.items():
        positional = [each for each in parameters if each[1].startswith("POSITIONAL")]
        assert now[name][: len(positional)] == positional, name
        assert [each for each in parameters if each not in now[name]] == [], name


def test_every_flag_and_setting_is_still_there(observed):
    before, now = (set(each["flags"]) for each in observed)
    assert {"eval_worker", "eval.episodes", "viewer.port", "video.width"} <= before <= now


@pytest.mark.parametrize("task", ["Cartpole", "Ant", "Humanoid"])
def test_scores_are_equal_to_the_last_digit(observed, task):
    before, now = (flatten(each["scores"][task]) for each in observed)
    assert "return.mean" in before
    measured = {key: value for key, value in before.items() if not _NOT_MEASURED & set(key.split("."))}
    assert {key: now.get(key) for key in measured} == measured
    assert {key for key in before if "warnings" not in key} <= set(now)

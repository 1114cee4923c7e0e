"""Small scored runs of the tests' quadruped, and what their files say."""

import json
import re

import onnx

from tests.robots.runs import QUICK, isaaclab_env, write_run
from tests.support import run_cli

FEW = ("eval.episodes=8", "eval.retest_episodes=0")
PLAY = (*QUICK, *FEW)
CHECK = (*FEW, "eval.check_episodes=8")
LOOSE, IMPOSSIBLE = "max.fall_rate=0.9", "min.return=1000"


def succeeds(*words):
    status, output = run_cli(*words)
    assert status == 0, output
    return output


def scored_run(folder, *words, env=None):
    """(the run, robot=...)"""
    run, robot = write_run(folder, env or isaaclab_env(1.0))
    succeeds("play", run, robot, *PLAY, *words)
    return run, robot


def metadata(path):
    return {entry.key: entry.value for entry in onnx.load(path).metadata_props}


def exported(run, key):
    return json.loads(metadata(run / "eval" / "best.onnx")[key])


def stored(run, name):
    return json.loads((run / "eval" / name).read_text())


def says_ship(text):
    return bool(re.search(r"\bShip\b", text))

"""The examples in today's docs and in the last release's, taken from the pages and run at a small size.

An example of the release may stop working only if CHANGELOG.md gives its upgrade step. So far, none has.
"""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import torch
import yaml

import isaac_eval
from isaac_eval.cli.arguments import GROUPS, hydra_keys, sort_arguments
from isaac_eval.cli.main import without_json_switch
from isaac_eval.cli.usage import COMMANDS
from isaac_eval.plain_data import from_plain
from isaac_eval.settings import Job
from tests.promises.pages import blocks, commands, files, pages
from tests.robots import quadruped
from tests.robots.runs import isaaclab_env, write_run
from tests.source_terms.runs import PROJECT
from tests.support import REPO, Program, run_cli, run_program
from tests.tracking import runs as tracking
from tools.release import LAST, checkout

_FEW_EPISODES = ["eval.episodes=4", "eval.retest_episodes=0", "eval.check_episodes=8", "eval.idle_priority=False"]
_SMALL_VIDEO = ["video.width=64", "video.height=64", "video.seconds=0.2"]
_SMALL = {
    "train": [*_FEW_EPISODES, *_SMALL_VIDEO, "headless=True", "eval.max_steps=20", "num_envs=4", "max_iterations=2"],
    "play": [*_FEW_EPISODES, *_SMALL_VIDEO, "headless=True"],
    "view": ["viewer.port=0"],
    "margins": _FEW_EPISODES,
    "preflight": [*_FEW_EPISODES, "eval.preflight_episodes=2"],
    "check": _FEW_EPISODES,
}
# The words of commands that need what is not here, and where that part is tested.
_ELSEWHERE = {
    "simulator=isaacgym|Anymal_": "tests/py38",
    "AllegroKuka": "tests/isaacgymenvs",
    "cartpole_direct": "tests/isaaclab",
    "go1_velocity": "tests/mjlab",
    "simulator=rsl_rl": "tests/envs/test_rsl_rl.py",
    "source=(HIMLoco|my_gym)": "tests/project",
    "actuator_network=": "tests/robots/test_motors.py",
    "task=g1": "tests/robots/test_readers.py",
    "eval.ray=": "tests/app/test_on_ray.py",
}
_ANT_RUN = r"runs/(ant|a|b|x|walk)\b"
_ROBOT_RUN = r"RUN|logs/rsl_rl/(go2_\w+|my_robot)/[\w-]+|runs/(candidate|shipped)"
_IS_UP = "Viewer: http|Waiting for the next|Results: |Best: |Following|runs followed, [1-9]"


def _trees():
    try:
        return {"today": REPO, "release": checkout(LAST)}
    except subprocess.CalledProcessError:  # a clone without that commit
        return {"today": REPO}


def _examples():
    """The tree that each command is from. Those that differ only in the name of the Ant's run are one."""
    found = {}
    for tree in TREES.values():
        for words in commands(pages(tree)):
            words = tuple(re.sub(r"runs/Ant[\w.-]*", "runs/ant", word) for word in words)
            found[words, tree if "task=MyRobot" in words else None] = tree  # which runs its page's own files
    return [(words, tree) for (words, _), tree in found.items()]


TREES = _trees()
EXAMPLES = _examples()
_IN_ORDER = commands([REPO / "docs" / "run-to-robot.md"])  # tests/survival/test_export.py runs these
_OF_TRACKING = commands([REPO / "docs" / "tracking.md"])
RUN_HERE = [
    pytest.param(words, tree, id=" ".join(words))
    for words, tree in EXAMPLES
    if words not in _IN_ORDER and not re.search("|".join(_ELSEWHERE), " ".join(words))
]


@pytest.mark.parametrize("name", TREES)
def test_every_command_parses(name):
    examples = set(commands(pages(TREES[name])))
    later = {"preflight"} if name == "release" else set()
    assert {command for command, *_ in examples} == set(COMMANDS) - later
    for command, *words in examples:
        arguments = sort_arguments(without_json_switch(words)[0], command)
        from_plain(Job, {"target": ".", **{group: arguments.under(group) for group in GROUPS}})
        assert {re.match(r"\+?(\w+)", word)[1] for word in arguments.overrides} <= set(hydra_keys()), words


@pytest.fixture(scope="module")
def ant(tmp_path_factory):
    """A run that is really trained, so that it can be resumed, and is scored."""
    folder = tmp_path_factory.mktemp("ant")
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        _succeed("train", "task=Ant", "experiment=ant", "num_envs=4", "max_iterations=1", "task.env.episodeLength=5")
    run = folder / "runs" / "ant"
    last = max((run / "nn").iterdir())
    for name in ("Ant", "ant", "x", "walk"):
        shutil.copy(last, run / "nn" / f"{name}.pth")
    _succeed("play", run, *_SMALL["play"])
    return run


@pytest.fixture(scope="module")
def walker(tmp_path_factory):
    """A scored run of the tests' quadruped, with episodes long enough for a push."""
    run, robot = write_run(tmp_path_factory.mktemp("walker"), isaaclab_env(2.2))
    _succeed("play", run, robot, *_SMALL["play"])
    return run


@pytest.fixture(scope="module")
def tracker(tmp_path_factory):
    """A scored run of that quadruped on a clip."""
    run, settings = tracking.write_run(tmp_path_factory.mktemp("tracker"))
    _succeed("play", run, *settings, *_SMALL["play"])
    return run


def _succeed(*words):
    status, output = run_cli(*words)
    assert status == 0, output


def _write_modules(tree):
    """The pages' own files, and stand-ins for the code that they leave to the reader."""
    for name, text in files(pages(tree)).items():
        Path(name).write_text(text)
    Path("my_model.py").write_text("def make(first):\n    return first\n")
    Path("my_envs.py").write_text("import tests.toys")


def _write_inputs(words, run_of, robot_run):
    """The runs and the files that a command names. `run_of` gives the fixture of that name."""
    from tests import toys

    for path in (word.rpartition("=")[2] for word in words):
        if match := re.match(_ANT_RUN, path):
            shutil.copytree(run_of("ant"), match[0])
        elif path == "RUN" and "task=Pendulum-v1" in words:
            from stable_baselines3 import PPO

            Path(path).mkdir()
            PPO("MlpPolicy", "Pendulum-v1").save("RUN/model.zip")
        elif match := re.match(_ROBOT_RUN, path):
            shutil.copytree(run_of(robot_run), match[0])
            if path.endswith(".onnx"):
                _succeed("export", Path(match[0], "model_350.pt"), f"out={path}")
        elif path in ("runs", "sweep/"):
            for name in ("a", "b"):
                shutil.copytree(run_of("ant"), Path(path, name))
        elif path.endswith(".urdf"):
            Path(path).parent.mkdir(exist_ok=True)
            Path(path).write_text(quadruped.urdf())
        elif path == "my_lab":
            shutil.copytree(PROJECT, path)
        elif path == "shipped.pt":
            shutil.copy(run_of("walker") / "model_350.pt", path)
        elif path == "policy.pt":  # for Pendulum
            torch.jit.script(torch.nn.Linear(3, 1)).save(path)
        elif path == "runs/NAME":
            toys.save_constant(toys.toy_run(Path(path)), 1)
        elif path == "ppo_cartpole.yaml":
            Path(path).write_text(yaml.safe_dump({"params": toys.PPO}))


def _run(words):
    """(exit status, output). A command that imports the reader's code, or stays until Ctrl-C, gets a process."""
    stays = words[0] == "view" or "evaluation=True" in words
    if not stays and not any(word.startswith(("imports=", "wandb_")) for word in words):
        return run_cli(*words)
    with Program("-m", "isaac_eval", *words, cwd=".", env={"WANDB_MODE": "offline"}) as program:
        if stays:
            program.wait_for(lambda: re.search(_IS_UP, program.output))
        return program.interrupt() if stays else program.wait(), program.output


@pytest.mark.slow
@pytest.mark.parametrize(("words", "tree"), RUN_HERE)
def test_a_command_runs(words, tree, request, tmp_path, monkeypatch):
    if "task.env.backend=envpool" in words:
        pytest.importorskip("envpool")
    monkeypatch.chdir(tmp_path)
    robot_run = "tracker" if words in _OF_TRACKING else "walker"
    words = [re.sub(r"robot=(unitree_go2|g1\.xml)", "robot=go2.urdf", word) for word in words]  # the tests' own
    _write_modules(tree)
    _write_inputs(words, request.getfixturevalue, robot_run)
    status, output = _run([*words, *_SMALL.get(words[0], [])])
    assert status in ((0, 3) if words[0] == "check" else (0,)), output  # a check's limits are meant for a real policy
    assert not re.search("Traceback|Error", output), output


@pytest.mark.slow
@pytest.mark.parametrize("name", TREES)
def test_the_python_examples_run(name, ant, tmp_path, monkeypatch):
    from rl_games.torch_runner import Runner

    from isaac_eval.trees import merge
    from tests import toys

    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PYTHONPATH", str(REPO))
    _write_modules(TREES[name])
    for run in ("runs/Ant", "runs/ant"):
        shutil.copytree(ant, run)
    _succeed("export", "runs/ant")
    shutil.copy("runs/ant/eval/best.onnx", ".")
    place = {"train_dir": "runs", "full_experiment_name": "my_run", "player": {"games_num": 2}}
    model = SimpleNamespace(state_dict=lambda: torch.load(ant / "nn" / "ant.pth", weights_only=False)["model"])
    names = {
        "isaac_eval": isaac_eval,
        "Runner": Runner,
        "config": {"params": merge(toys.PPO, {"config": place})},
        "observations": np.zeros((3, 60), np.float32),
        "agent": SimpleNamespace(model=model),
        "path": str(toys.save_constant(toys.toy_run(tmp_path / "toy"), 1)),
    }
    for text in blocks(pages(TREES[name]), "python"):
        if "register_" in text:  # in a process of its own, so that nothing stays registered here
            Path("example.py").write_text(text)
            run_program("-c", "import example", cwd=tmp_path, env={"PYTHONDONTWRITEBYTECODE": "1"})
        else:
            exec(text, names)
    assert Path("runs/my_run/eval/best.pth").exists()
    assert names["result"]["return"]["ci95"]
    assert names["action"][0] == pytest.approx(names["actions"][0], abs=1e-5)  # the export's, and load_policy's


@pytest.mark.slow
def test_the_clip_is_made(ant, tmp_path):
    run = shutil.copytree(ant, tmp_path / "run")
    command = [sys.executable, REPO / "tools" / "make_clip.py", run, "--epochs", "1", "--out", tmp_path / "clip.webp"]
    subprocess.run(command, check=True, env={**os.environ, "PYTHONPATH": str(REPO)})
    assert (tmp_path / "clip.webp").read_bytes()[8:12] == b"WEBP"

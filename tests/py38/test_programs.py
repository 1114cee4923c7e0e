"""The installed programs on Python 3.8, in processes of their own, against the stand-in for Isaac Gym."""

import re
import shutil
import sys
import urllib.request

import numpy as np
import pytest
import torch
import viser
import yaml
import zstandard
from isaacgymenvs.tasks import Slider
from websockets.sync.client import connect

import isaac_eval
from tests.py38.conftest import STAND_IN
from tests.support import REPO, SHARED_RUNS, Program, needs_shared_runs, run_program, scores

PATHS = {"PYTHONPATH": f"{REPO}:{STAND_IN}"}
QUICK = ("eval.episodes=8", "eval.retest_episodes=0", "eval.idle_priority=False", "eval.poll_seconds=0.1")


def test_this_is_the_installed_package_on_isaac_gyms_versions():
    assert (sys.version_info[:2], torch.__version__[:3], np.__version__[:4]) == ((3, 8), "2.4", "1.23")
    assert list(REPO.glob("isaac_eval-*.dist-info"))
    assert (REPO / "isaac_eval" / "cfg" / "task" / "Gymnasium.yaml").is_file()
    assert isaac_eval.__file__.startswith(str(REPO))


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    folder = tmp_path_factory.mktemp("training")
    words = ("simulator=isaacgym", "task=MySlider", "imports=[my_fork]", "eval_worker=True", "headless=True")
    output = run_program("train.py", *words, "experiment=mine", *QUICK, cwd=folder, env=PATHS)
    return folder / "runs" / "mine", output


def test_a_forks_task_trains_with_the_worker_beside_it(trained):
    run, output = trained
    assert "IsaacGymEnvs' observer is attached" in output
    assert {2, 4} <= {line["epoch"] for line in scores(run)}, output
    assert (run / "eval" / "best.pth").is_file()


@pytest.mark.usefixtures("_new_process")
def test_the_score_is_that_of_a_plain_loop(trained, monkeypatch):
    run, _ = trained
    (line,) = scores(run, epoch=4)
    weights = torch.load(run / "nn" / line["checkpoint"], weights_only=False)["model"]
    mean, variance = (weights[f"running_mean_std.running_{name}"].float() for name in ("mean", "var"))

    def layer(name, inputs):
        return inputs @ weights[f"a2c_network.{name}.weight"].T + weights[f"a2c_network.{name}.bias"]

    settings = yaml.safe_load((run / "config.yaml").read_text())["task"]
    settings["env"]["numEnvs"] = 8
    monkeypatch.setattr("hydra.compose", lambda _: type("Config", (), {"task": type("Task", (), {"name": "Slider"})}))
    task = Slider(settings, "cpu", "cpu", True, False)
    torch.manual_seed(0)
    for _ in range(2):
        task.reset_buf[:] = 1
        observation = task.step(torch.zeros(8, 1))[0]["obs"]
    returns, alive = torch.zeros(8), torch.ones(8, dtype=torch.bool)
    while alive.any():
        normalised = ((observation - mean) / (variance + 1e-5).sqrt()).clamp(-5, 5)
        seen, reward, done, _ = task.step(layer("mu", torch.nn.functional.elu(layer("actor_mlp.0", normalised))))
        returns += reward * alive
        observation, alive = seen["obs"], alive & (done == 0)
    assert line["return"]["mean"] == pytest.approx(returns.mean().item(), rel=1e-5)


def as_isaacgymenvs_saves_it(runs):
    """Unresolved, for a GPU, and in a folder named a second before the checkpoints' own."""
    folder = STAND_IN / "isaacgymenvs" / "cfg"
    config, task, train = (
        yaml.safe_load((folder / name).read_text())
        for name in ("config.yaml", "task/Slider.yaml", "train/SliderPPO.yaml")
    )
    del config["defaults"], config["hydra"]
    (runs / "Slider_01-10-00-00").mkdir()
    (runs / "Slider_01-10-00-00" / "config.yaml").write_text(yaml.safe_dump({"task": task, "train": train, **config}))
    (runs / "Slider_01-10-00-01" / "nn").mkdir(parents=True)
    return runs / "Slider_01-10-00-01"


def test_the_player_follows_a_run_and_serves_the_viewer(trained, tmp_path):
    run = as_isaacgymenvs_saves_it(tmp_path)
    first, second = (next((trained[0] / "nn").glob(f"last_*_ep_{epoch}_*.pth")) for epoch in (2, 4))
    shutil.copy(first, run / "nn")
    words = ("evaluation=True", f"dir_to_monitor={run}", "viewer.port=0", "viewer.num_envs=2")
    with Program("player.py", *words, *QUICK, cwd=tmp_path, env=PATHS) as player:
        player.wait_for(lambda: scores(run, epoch=2))
        shutil.copy(second, run / "nn")
        address = player.wait_for(lambda: re.search(r"Viewer: http://(127\.0\.0\.1:\d+)", player.output))[1]
        direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        assert b"<html" in direct.open(f"http://{address}").read().lower()
        with connect(f"ws://{address}", subprotocols=[f"viser-v{viser.__version__}"], max_size=None) as page:
            received = b""
            while b"BatchedMeshes" not in received:
                assert "Cannot simulate" not in player.output, player.output
                message = page.recv(timeout=180)
                received += zstandard.ZstdDecompressor().decompressobj().decompress(message[16:])  # past two sizes
        player.wait_for(lambda: scores(run, epoch=4))
        assert player.interrupt() == 0, player.output
        assert "in Isaac Gym on cpu" in player.output
        assert "Traceback" not in player.output


@needs_shared_runs
def test_a_real_isaac_gym_checkpoint_loads_with_its_saved_config(tmp_path):
    checkpoint = SHARED_RUNS / "isaacgym_ant" / "nn" / "Ant.pth"
    words = (f"checkpoint={checkpoint}", "headless=True", f"eval.out={tmp_path / 'eval'}", "eval.max_steps=20")
    output = run_program("player.py", *words, *QUICK, cwd=tmp_path, env=PATHS)
    assert "Scoring Ant in Isaac Gym" in output
    assert [line["episodes"] for line in scores(tmp_path)] == [8]


def test_without_a_simulator_the_message_says_how_to_get_one(tmp_path):
    output = run_program("train.py", "simulator=isaacgym", "task=Ant", cwd=tmp_path, status=2)
    assert "developer.nvidia.com/isaac-gym" in output


def test_our_implementation_of_isaac_gyms_api_names_the_python_that_it_needs(tmp_path):
    (tmp_path / "train.py").write_text("import isaacgym")
    output = run_program("-m", "isaac_eval.script", tmp_path / "train.py", cwd=tmp_path, status=2)
    assert "Python 3.10 or later" in output


def test_every_module_that_does_not_need_the_built_in_simulator_imports():
    needs_more = (
        "physics",
        "tasks",
        "builtin",
        "mujoco.rebuilt",
        "mujoco.probe",
        "preflight.bench",
        "gym_api.calls",
        "gym_api.sim",
        "gym_api.modules.gymapi",
        "usd",
        "omniverse",
        "export",
        "onnx.runtime",
        "onnx.session",
        "onnx.tracing",
        "onnx.translation",
        "deploy.",
        "ray",
        "wandb",
    )
    for path in sorted((REPO / "isaac_eval").rglob("*.py")):
        name = ".".join(path.relative_to(REPO).with_suffix("").parts)
        compile(path.read_text(), str(path), "exec")
        if not any(word in name for word in needs_more):
            __import__(name)

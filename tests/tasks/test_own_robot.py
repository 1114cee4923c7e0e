"""The tasks of docs/own-task.md and docs/api.md, run as written, and the mistakes that a reader can make."""

import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
import yaml
from scipy.spatial.transform import Rotation

import isaac_eval
from isaac_eval.errors import UsageError
from isaac_eval.tasks import registry
from tests.envs.builtin_contract import BuiltinContract
from tests.envs.contract import play
from tests.promises import pages
from tests.support import SIZES, make_run, run_cli, save_untrained, scores
from tests.tasks.building import build

REPO = Path(__file__).resolve().parents[2]
GUIDE = REPO / "docs" / "own-task.md"


@pytest.fixture(scope="module", autouse=True)
def folder(tmp_path_factory):
    """The pages' files, each named in its first line, with the module imported from another working directory."""
    folder = tmp_path_factory.mktemp("my robot")
    for name, text in pages.files([GUIDE, REPO / "docs" / "api.md"]).items():
        (folder / name).write_text(text)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(registry, "_registered", {})
        patch.syspath_prepend(folder)
        __import__("my_varied_robot")
        yield folder
    del sys.modules["my_robot"], sys.modules["my_varied_robot"]


class TestMyRobot(BuiltinContract):
    task = "MyRobot"


class TestMyVariedRobot(BuiltinContract):
    task = "MyVariedRobot"


@pytest.mark.slow
def test_the_pages_command_trains_and_scores(folder):
    pytest.importorskip("mjbatch")
    ((command, *arguments),) = pages.commands([GUIDE])
    brief = ["headless=True", "max_iterations=2", "experiment=short", "eval.episodes=8", "eval.retest_episodes=0"]
    subprocess.run([sys.executable, REPO / f"{command}.py", *arguments, *brief], cwd=folder, check=True)
    lines = (folder / "runs" / "short" / "eval" / "results.jsonl").read_text().splitlines()
    scores = [result for result in map(json.loads, lines) if result["status"] == "ok"]
    assert max(result["epoch"] for result in scores) == 2
    assert all(result["return"]["mean"] > 0 for result in scores)


def test_the_mesh_is_in_the_scene_where_the_file_put_it():
    (hull,) = (shape for shape in build("MyRobot").scene().shapes if shape.kind == "mesh")
    vertices = Rotation.from_quat(np.roll(hull.quaternion, -1)).apply(hull.vertices) + hull.position
    assert hull.faces.shape == (6, 3)
    np.testing.assert_allclose([vertices.min(0), vertices.max(0)], [[-0.06, -0.12, 0], [0.06, 0.12, 0.6]], atol=1e-6)


def test_a_plain_controller_succeeds_at_the_task():
    env = build("MyRobot", num_envs=16)
    observation = env.reset(0)
    for _ in range(300):
        lean, speed_error, _, pitch_rate = observation.unbind(1)[:4]
        step = env.step((8 * lean + 0.8 * speed_error + 0.8 * pitch_rate)[:, None].expand(-1, 2))
        observation = step.observation
    assert step.truncated.all()
    assert step.outcomes["success"].all()
    assert list(step.terms) == ["speed", "effort"]


def test_settings_are_the_registered_ones_over_the_common_ones():
    assert "MyRobot" in registry.task_names()
    settings = registry.default_settings("MyRobot")["env"]
    assert (settings["episodeLength"], settings["topSpeed"], settings["clipActions"]) == (300, 1.0, 1.0)
    assert build("MyRobot").task.model.opt.timestep == 0.0166 / 4
    with pytest.raises(UsageError, match=r"task\.env\.topSpeed is 'fast'"):
        build("MyRobot", topSpeed="fast")


def test_the_tasks_own_metric_can_rank_its_checkpoints(tmp_path, monkeypatch):
    monkeypatch.setitem(SIZES, "MyVariedRobot", (build("MyVariedRobot").spec.observation_shape[0], 2))
    run = make_run(tmp_path / "run", "Cartpole")
    config = yaml.safe_load((run / "config.yaml").read_text())
    config["task"] = {"name": "MyVariedRobot", "env": {"episodeLength": 20}}
    (run / "config.yaml").write_text(yaml.safe_dump(config))
    for epoch in (1, 2, 3):
        save_untrained(run, epoch)
    words = ("play", run, "headless=True", "eval.episodes=4", "eval.retest_episodes=0")
    assert "Did you mean distance?" in run_cli(*words, "eval.rank_by=distanse")[1]
    assert run_cli(*words, "eval.rank_by=distance")[0] == 0
    farthest = max(scores(run), key=lambda line: line["metrics"]["distance"])
    assert json.loads((run / "eval" / "best.json").read_text())["epoch"] == farthest["epoch"]


def variant(**members):
    task = type("Variant", (registry.task_class("MyRobot"),), members)
    isaac_eval.register_task("Variant", task, {"env": {"topSpeed": 1.0}})
    return build("Variant")


@pytest.mark.parametrize(
    ("members", "message"),
    [
        ({"mjcf": "missing.xml"}, "no file .*missing.xml"),
        ({"mjcf": __file__}, "MuJoCo cannot load"),
        ({"observe": lambda self: self.qpos[:, 0]}, r"observe\(\) is .* shape \(3,\)"),
        ({"reward": lambda self, _: self.qpos[:, 0]}, "must name its terms"),
        ({"reward": lambda self, _: {"x": self.qpos[:, :1]}}, r"reward\(\)\['x'\] is .* shape \(3, 1\)"),
        ({"terminated": lambda self, _: self.qpos[:, 0]}, "Return a torch.bool tensor"),
        ({"keys": {"J": (1,)}}, "Give 2"),
        ({"observation_names": ("lean",)}, "names 1 observations and gives 7"),
    ],
)
def test_a_mistake_in_the_class_is_named(members, message):
    with pytest.raises(UsageError, match=message):
        variant(**members)


def test_a_reward_that_is_not_finite_counts_as_diverged():
    (step,) = play(variant(reward=lambda self, _: {"x": 1 / torch.tensor([1.0, 0.0, 1.0])}), 1)
    assert step.outcomes["diverged"].tolist() == step.terminated.tolist() == [False, True, False]
    assert step.reward.tolist() == [1, 0, 1]


@pytest.mark.parametrize(
    ("name", "settings", "message"),
    [("Ant", None, "built-in"), ("my robot", None, "cannot name"), ("Flat", {"episodeLength": 5}, "Nest it")],
)
def test_a_mistake_in_registering_is_named(name, settings, message):
    with pytest.raises(UsageError, match=message):
        isaac_eval.register_task(name, registry.task_class("MyRobot"), settings)

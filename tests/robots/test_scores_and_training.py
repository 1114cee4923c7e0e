"""Rebuilt tasks through the commands."""

import shutil
from pathlib import Path

import pytest
import yaml

import isaac_eval
from isaac_eval.errors import UsageError
from tests.robots import files, quadruped, runs
from tests.support import results, run_cli, scores

TINY = ("num_envs=4", "train.params.config.horizon_length=8", "headless=True")


@pytest.fixture(autouse=True)
def _in_a_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def score(run, robot, **settings):
    return isaac_eval.evaluate(run / "model_350.pt", robot=str(robot), episodes=8, **settings)


@pytest.mark.parametrize("model", ["urdf", "mjcf"])
@pytest.mark.parametrize("description", ["env.yaml", "deploy.yaml"])
def test_the_policy_walks_from_each_description_on_each_model(tmp_path, description, model):
    run, _ = runs.write_run(tmp_path, env=description == "env.yaml" and runs.isaaclab_env())
    if description == "deploy.yaml":
        (run / "params" / description).write_text(yaml.dump(files.deploy(), sort_keys=False))
    robot = files.write_mjcf(tmp_path) if model == "mjcf" else quadruped.write(tmp_path)
    metrics = score(run, robot, task={"episode_seconds": 2})["metrics"]
    assert metrics["fall_rate"] == 0
    assert metrics["velocity_error"] < 0.25


def test_the_policy_fails_with_its_joints_in_another_order(tmp_path):
    run, _ = runs.write_run(tmp_path, runs.isaaclab_env(2))
    assert score(run, quadruped.write(tmp_path), task={"joint_order": "file"})["metrics"]["tracking"] < 0.5


def test_a_task_in_which_nothing_ends_an_episode_is_scored(tmp_path):
    run, _ = runs.write_run(tmp_path, runs.isaaclab_env(1))
    changes = {"terminations": {"base_contact": None}, "collapse_is_fall": False, "reset": {"pose": {"roll": [3, 3]}}}
    assert score(run, quadruped.write(tmp_path), task=changes)["length"]["mean"] == 50


def test_a_run_of_mjlab_takes_its_order_of_joints_from_its_export(tmp_path):
    onnx = pytest.importorskip("onnx")
    saved = files.mjlab_env()
    terms = {name: runs.observation(name, "mjlab") for name in runs.TERMS}
    terms["generated_commands"]["params"]["command_name"] = "twist"
    saved["observations"]["actor"]["terms"], saved["episode_length_s"] = terms, 2.0
    run, _ = runs.write_run(tmp_path, saved)
    robot = files.write_mjcf(tmp_path)
    assert score(run, robot)["metrics"]["tracking"] < 0.5
    node = onnx.helper.make_node("Identity", ["obs"], ["actions"])
    export = onnx.helper.make_model(onnx.helper.make_graph([node], "policy", [], []))
    onnx.helper.set_model_props(export, {"joint_names": ",".join(quadruped.ISAACLAB_ORDER)})
    onnx.save(export, run / "run.onnx")
    assert score(run, robot)["metrics"]["tracking"] > 0.75


def test_a_network_of_another_size_is_refused_before_any_score(tmp_path):
    run, _ = runs.write_run(tmp_path)
    with pytest.raises(UsageError, match=r"takes 48 observations .* has 45"):
        score(run, quadruped.write(tmp_path), task={"observations": {"base_lin_vel": None}})


def test_the_whole_record_is_the_same_batched_or_not_and_from_the_task_file(tmp_path):
    actors = {1: runs.walker(0.5), 2: runs.walker(0.1), 3: runs.walker()}
    first, robot = runs.write_run(tmp_path, runs.isaaclab_env(0.6), actors)
    second, third = (shutil.copytree(first, tmp_path / name) for name in ("second", "third"))
    flags = (*runs.QUICK, "eval.episodes=4", "eval.scenarios.late.delay_ms=15", "eval.scenarios.laden.payload=2")
    for run, *words in (
        (first, robot, "eval.batch=1"),
        (second, robot, "eval.batch=auto"),
        (third, f"run_config={first / 'eval' / 'task.yaml'}"),
    ):
        status, output = run_cli("play", f"dir_to_monitor={run}", *flags, *words)
        assert status == 0, output
    one, *others = ([{**line, "time": 0, "cost": 0} for line in results(run)] for run in (first, second, third))
    assert others == [one, one]
    assert len({line["return"]["mean"] for line in scores(first)}) == 9


@pytest.mark.slow
@pytest.mark.parametrize("task", ["Velocity", "Anymal"])
def test_a_robot_trains_resumes_and_is_scored_with_no_further_word(tmp_path, task):
    robot = quadruped.write(tmp_path, files.anymal_urdf() if task == "Anymal" else None)
    short = "task.episode_seconds=0.5" if task == "Velocity" else "task.env.learn.episodeLength_s=0.5"
    status, output = run_cli(
        "train", f"task={task}", f"robot={robot}", short, "max_iterations=1", "experiment=a", *TINY
    )
    assert status == 0, output
    status, output = run_cli("train", *Path("runs/a/nn").glob("last*"), "max_iterations=2", "experiment=b", *TINY)
    assert status == 0, output
    assert "epoch 2/2" in output
    assert f"{short.replace('=', ' stays ')}." in output
    assert output.count(" stays ") <= 6, output
    before, after = (yaml.safe_load(Path("runs", name, "config.yaml").read_text())["task"] for name in "ab")
    assert after == before
    status, output = run_cli("play", "runs/b", *runs.QUICK, "eval.episodes=4")
    assert status == 0, output
    assert "Training's reward is not known" not in output
    assert {"tracking", "velocity_error"} <= scores("runs/b")[0]["metrics"].keys()


@pytest.mark.parametrize(
    ("task", "has_robot", "message"),
    [("Velocity", False, "robot=FILE"), ("Anymal", True, "task=Velocity"), ("Ant", True, "task=Velocity")],
)
def test_a_task_and_a_robot_that_do_not_go_together_are_refused(tmp_path, task, has_robot, message):
    status, output = run_cli("train", f"task={task}", *[f"robot={quadruped.write(tmp_path)}"] * has_robot, *TINY)
    assert status == 2
    assert message in output

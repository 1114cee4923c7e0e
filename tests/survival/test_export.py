"""An export carries all that a robot's controller needs, and the guide's commands lead to one."""

import json
import re
import shlex
import shutil

import onnx
import pytest

from tests.deploy.runs import blind_env, blind_walker
from tests.robots.quadruped import ISAACLAB_ORDER
from tests.robots.runs import QUICK, isaaclab_env, write_run
from tests.support import REPO, run_cli, run_program
from tests.survival.deployed import drive


def metadata(path):
    return {entry.key: entry.value for entry in onnx.load(path).metadata_props}


@pytest.mark.parametrize("command", [(0.6, 0.0, 0.0), (0.0, -0.3, 0.5)])
def test_the_robot_walks_in_plain_mujoco_from_the_onnx_file_alone(tmp_path, command):
    run, robot = write_run(tmp_path)
    assert run_cli("export", run / "model_350.pt", robot, f"out={tmp_path / 'policy.onnx'}")[0] == 0
    shutil.rmtree(run)
    velocities = drive(tmp_path / "policy.onnx", tmp_path / "quadruped.urdf", command, seconds=4, height=0.3)
    assert velocities[50:].mean(axis=0) == pytest.approx(command, abs=0.12)


def test_the_export_of_a_best_has_the_task_that_it_was_scored_on(tmp_path):
    run, robot = write_run(tmp_path, isaaclab_env(0.5))
    assert run_cli("play", run, robot, *QUICK, "eval.task.stiffness=15")[0] == run_cli("export", run)[0] == 0
    told = metadata(run / "eval" / "best.onnx")
    assert json.loads(told["stiffness"]) == [15] * 12
    assert json.loads(told["joint_names"]) == ISAACLAB_ORDER
    assert len(json.loads(told["observation_names"])) == 48
    status, output = run_cli("export", run, "eval.task.stiffness=9")
    assert status == 0
    assert "another task" in output


def test_a_policy_that_is_onnx_already_gains_the_contract_and_keeps_its_graph(tmp_path):
    run, robot = write_run(tmp_path)
    bare, agent = run / "exported" / "policy.onnx", run / "params" / "agent.yaml"
    agent.write_text(agent.read_text().replace("clip_actions: 1.0", "clip_actions: null"))  # or the graph gains that
    assert run_cli("export", run / "model_350.pt", f"out={bare}")[0] == 0
    assert "joint_names" not in metadata(bare)
    assert run_cli("export", bare, robot, f"out={tmp_path / 'told.onnx'}")[0] == 0
    assert json.loads(metadata(tmp_path / "told.onnx")["joint_names"]) == ISAACLAB_ORDER
    assert onnx.load(tmp_path / "told.onnx").graph == onnx.load(bare).graph


# The two searches take longer than all the other steps, and none of those needs them.
@pytest.mark.parametrize(
    "left_out", [("diagnose", "margins"), pytest.param((), marks=pytest.mark.slow)], ids=["short", "whole"]
)
def test_the_guide_leads_from_a_run_folder_to_checked_files_for_the_robot(tmp_path, monkeypatch, left_out):
    monkeypatch.chdir(tmp_path)
    env = blind_env(2.0)
    # With one direction, the preflight is shorter.
    env["commands"]["base_velocity"]["ranges"].update(lin_vel_x=(0.5, 0.7), lin_vel_y=(0, 0), ang_vel_z=(0, 0))
    run, robot = write_run(tmp_path, env, {350: blind_walker()})
    guide = (REPO / "docs" / "run-to-robot.md").read_text()
    assert "Nothing here has been tried on hardware" in guide
    commands = [shlex.split(line) for line in re.findall(r"^isaac-eval (.*)$", guide, re.MULTILINE)]
    assert " ".join(words[0] for words in commands) == "play diagnose margins preflight report check export check"
    for words in (words for words in commands if words[0] not in left_out):
        words = [{"RUN": run, "robot=go2.urdf": robot}.get(word, word) for word in words]
        if words[0] == "preflight":
            words.append("eval.preflight_episodes=2")
        if "max.fall_rate=0.05" in words:  # in a process of its own, so that nothing else can hide in its output
            run_program("-c", PRINTS_ONLY_JSON, *words, cwd=tmp_path)
        else:
            status, output = run_cli(*words)
            assert status == 0, output
            assert words[0] != "diagnose" or "healthy" in output
    assert (tmp_path / "my_policy" / "params" / "deploy.yaml").is_file()
    assert json.loads(metadata(tmp_path / "my_policy" / "exported" / "policy.onnx")["verdict"])["kind"] == "ship"


PRINTS_ONLY_JSON = """
import json, subprocess, sys
done = subprocess.run([sys.executable, "-m", "isaac_eval", *sys.argv[1:], "json=True"], stdout=subprocess.PIPE)
assert json.loads(done.stdout)["passed"], done.stdout
sys.exit(done.returncode)
"""

"""An export is found with its task, however its author laid the files out, and our own exports are no part of a run."""

import pytest

from isaac_eval.settings import Job
from isaac_eval.trainers.registry import load_config, run_folder
from tests.robots.runs import isaaclab_env
from tests.support import results, run_cli, scores
from tests.trainers.exports.exporting import AGENT, WORDS, mlp, save_onnx, save_script, write
from tests.trainers.rsl_rl import saved


@pytest.mark.parametrize("name", ["policy.onnx", "exported/policy.onnx", "model_1.pt"])
@pytest.mark.parametrize("is_named", [False, True])
def test_the_configs_beside_a_policy_are_found(name, is_named, tmp_path):
    policy = save_onnx(mlp(0), tmp_path / name) if name.endswith("onnx") else saved.save(tmp_path, 1)
    write(policy.with_name("env.yaml"), isaaclab_env())
    write(policy.with_name("agent.yaml"), AGENT)
    config = load_config(Job(str(policy if is_named else tmp_path), single=is_named))
    assert (config.origin, config.task["decimation"]) == ("isaaclab", 4)
    assert config.policy_settings()["clip_actions"] == 2.0


def test_the_env_yaml_of_conda_is_no_task(tmp_path):
    save_onnx(mlp(0), tmp_path / "policy.onnx")
    write(tmp_path / "env.yaml", {"name": "robots", "dependencies": ["python=3.11"]})
    assert load_config(Job(str(tmp_path))).origin == ""


@pytest.mark.parametrize("place", ["exported", "."])
@pytest.mark.parametrize("agent", [AGENT, None])
def test_a_folder_with_only_exports_plays_its_onnx_file_whatever_else_lies_there(place, agent, tmp_path):
    save_onnx(mlp(0), tmp_path / place / "policy.onnx")
    save_script(mlp(0), tmp_path / place / "policy.pt")
    if agent:
        write(tmp_path / "params" / "agent.yaml", agent)
    status, output = run_cli("play", tmp_path, *WORDS)
    assert status == 0, output
    assert [line["checkpoint"] for line in results(tmp_path)] == ["policy.onnx"]


def test_a_config_with_only_torchscript_asks_for_trust_and_then_plays(tmp_path):
    save_script(mlp(0), tmp_path / "exported" / "policy.pt")
    write(tmp_path / "params" / "agent.yaml", AGENT)
    assert "trust_code=True" in run_cli("play", tmp_path, *WORDS)[1]
    assert run_cli("play", tmp_path, "trust_code=True", *WORDS)[0] == 0
    assert len(scores(tmp_path)) == 1


def test_results_that_an_export_has_already_stay_its_own(tmp_path):
    export = save_onnx(mlp(0), tmp_path / "exported" / "policy.onnx")
    write(tmp_path / "params" / "agent.yaml", AGENT)
    earlier = tmp_path / "eval" / "exported_onnx"
    assert run_cli("play", export, f"eval.out={earlier}", *WORDS)[0] == 0
    assert run_folder(Job(str(tmp_path))).out.root == run_folder(Job(str(export), single=True)).out.root == earlier


@pytest.mark.parametrize(("name", "save"), [("policy.pt", save_script), ("policy.onnx", save_onnx)])
def test_our_export_into_a_run_is_none_of_its_checkpoints(name, save, tmp_path):
    source, run = saved.save(tmp_path / "other", 7), tmp_path / "run"
    save(mlp(0), run / "exported" / name)
    assert run_cli("export", source, "activation=elu", f"out={run / 'x.onnx'}")[0] == 0
    status, output = run_cli("play", run, "trust_code=True", *WORDS)
    assert status == 0, output
    assert [line["checkpoint"] for line in results(run)] == [name]
    assert "unscored" not in run_cli("report", run, "trust_code=True")[1]

    (run / "exported" / name).unlink()  # alone, it is the policy that someone was sent
    assert run_folder(Job(str(run))).checkpoints() == [run / "x.onnx"]


@pytest.mark.parametrize("content", ["policy_dt: 0.02\nkps: [20, 20]", "a: [", "just words"])
def test_a_run_config_that_is_not_understood_is_refused_by_name(content, tmp_path):
    save_onnx(mlp(0), tmp_path / "run" / "policy.onnx")
    (tmp_path / "mine.yaml").write_text(content)
    status, output = run_cli("play", tmp_path / "run", f"run_config={tmp_path / 'mine.yaml'}", *WORDS)
    assert status == 2
    assert "mine.yaml" in output


def test_a_run_config_of_another_trainer_is_refused_by_name(tmp_path):
    saved.save(tmp_path / "run", 1)
    other = write(tmp_path / "ppo.yaml", {"n_timesteps": 1, "policy": "MlpPolicy"})
    status, output = run_cli("play", tmp_path / "run", f"run_config={other}", *WORDS)
    assert status == 2
    assert "ppo.yaml" in output

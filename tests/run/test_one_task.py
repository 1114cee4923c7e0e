"""A run remembers the task that it was scored on, and every command plays that one."""

import json
import shutil

import onnx
import pytest
import yaml

from isaac_eval.tasks.rebuilt.digests import stored_tree
from tests.robots.building import read_saved
from tests.robots.runs import ACTION_SCALE, isaaclab_env, write_run
from tests.run.walking import CHECK, FEW, LOOSE, PLAY, exported, metadata, scored_run, stored, succeeds
from tests.support import answer_of, run_cli, scores

REPAIR = f"eval.task.action_scale={ACTION_SCALE}"


@pytest.fixture(scope="module")
def repaired_once(tmp_path_factory):
    env = isaaclab_env(1.0)
    env["actions"]["joint_pos"]["scale"] = 3.0
    return scored_run(tmp_path_factory.mktemp("repaired"), REPAIR, env=env)[0]


@pytest.fixture
def repaired(repaired_once, tmp_path):
    """A run whose saved action scale is wrong, scored with the right one."""
    return shutil.copytree(repaired_once, tmp_path / "run")


def test_a_repair_holds_for_every_later_command(repaired):
    best = stored(repaired, "best.json")
    assert answer_of("margins", repaired, "axes=[motor]", *FEW)[0]["settings_id"] == best["settings_id"]
    assert REPAIR in succeeds("play", repaired, *PLAY)
    assert stored(repaired, "best.json")["settings_id"] == best["settings_id"]
    succeeds("export", repaired)
    assert exported(repaired, "action_scale") == [ACTION_SCALE] * 12


def test_fresh_starts_from_the_runs_own_files_again(repaired):
    succeeds("play", repaired, *PLAY, "fresh=True")
    succeeds("export", repaired)
    assert exported(repaired, "action_scale") == [3.0] * 12


def test_a_later_command_adds_to_what_is_remembered(repaired):
    succeeds("play", repaired, *PLAY, "eval.task.stiffness=15", "eval.scenarios.weak.motor=0.9")
    succeeds("play", repaired, *PLAY, "eval.task.stiffness.FL_calf_joint=17")
    assert "weak" in {line["scenario"] for line in scores(repaired, settings_id=scores(repaired)[-1]["settings_id"])}
    succeeds("export", repaired)
    gains = dict(zip(exported(repaired, "joint_names"), exported(repaired, "stiffness")))
    assert gains == {**dict.fromkeys(gains, 15), "FL_calf_joint": 17}
    assert exported(repaired, "action_scale") == [ACTION_SCALE] * 12
    succeeds("play", repaired, *PLAY, "eval.scenarios.weak=null", "eval.seed=1")
    assert scores(repaired)[-1]["scenario"] == "nominal"


@pytest.mark.parametrize("setting", ["activation", "run_config"])
def test_a_network_that_was_named_once_stays_so(tmp_path, setting):
    run, robot = write_run(tmp_path, isaaclab_env(0.5))
    agent = run / "params" / "agent.yaml"
    (tmp_path / "mine.yaml").write_text(agent.read_text().replace("elu", "tanh"))
    if setting == "activation":
        agent.unlink()
    succeeds("play", run, robot, *PLAY, f"{setting}={'tanh' if setting == 'activation' else tmp_path / 'mine.yaml'}")
    succeeds("play", run, *PLAY)
    assert len(scores(run)) == 1
    succeeds("export", run)
    assert "Tanh" in {node.op_type for node in onnx.load(run / "eval" / "best.onnx").graph.node}


def test_a_check_with_a_test_of_its_own_plays_the_wiring_that_is_exported(repaired):
    found, _ = answer_of("check", repaired, "eval.task.episode_seconds=1.2", "max.fall_rate=0.6", *CHECK)
    assert found["passed"]
    assert found["differs"] == [REPAIR, "eval.task.episode_seconds=1.2"]
    succeeds("export", repaired)
    assert exported(repaired, "action_scale") == [ACTION_SCALE] * 12
    assert exported(repaired, "verdict")["title"] == "Ship"


@pytest.mark.parametrize(("old", "new"), [('<mass value="', '<mass value="1'), ('velocity="', 'velocity="1')])
def test_an_edited_robot_is_scored_again_before_it_is_checked(tmp_path, old, new):
    run, _ = scored_run(tmp_path)
    model = tmp_path / "quadruped.urdf"
    assert old in model.read_text()
    model.write_text(model.read_text().replace(old, new, 1))
    run_cli("check", run, LOOSE, *CHECK)
    assert len({line["settings_id"] for line in scores(run)}) == 2
    assert stored(run, "check.json")["settings_id"] == stored(run, "best.json")["settings_id"]


def test_a_collision_mesh_that_is_edited_has_the_run_scored_again(tmp_path):
    def write_mesh(size):
        corners = [(0, 0, 0), (size, 0, 0), (0, size, 0), (0, 0, size)]
        faces = "f 1 3 2\nf 1 2 4\nf 1 4 3\nf 2 3 4\n"
        (tmp_path / "lump.obj").write_text("".join("v {} {} {}\n".format(*each) for each in corners) + faces)

    run, robot = write_run(tmp_path, isaaclab_env(0.5))
    model, lump = tmp_path / "quadruped.urdf", '<collision><geometry><mesh filename="lump.obj"/></geometry></collision>'
    model.write_text(model.read_text().replace("</link>", f"{lump}</link>", 1))
    for size, sets in ((0.03, 1), (0.06, 2), (0.03, 2)):
        write_mesh(size)
        succeeds("play", run, robot, *PLAY)
        assert len(scores(run)) == sets


@pytest.mark.parametrize(("first", "edited"), [({}, {"substeps": 1}), ({"substeps": 1}, {})])
def test_a_task_file_whose_contact_looks_at_other_physics_steps_has_the_run_scored_again(tmp_path, first, edited):
    run, robot = write_run(tmp_path, isaaclab_env(0.2))
    task, file = stored_tree(read_saved(tmp_path).contract), tmp_path / "mine.yaml"
    for params, sets in ((first, 1), (edited, 2), (first, 2)):
        task["terminations"] = [{"name": "hit", "term": "contact", "params": params}]
        file.write_text(yaml.safe_dump(task, sort_keys=False))
        succeeds("play", run, robot, f"run_config={file}", *PLAY)
        assert len(scores(run)) == sets


def test_an_export_is_set_aside_when_the_same_weights_are_wired_otherwise(repaired):
    succeeds("export", repaired)
    succeeds("play", repaired, *PLAY, REPAIR, "eval.seed=1")
    assert (repaired / "eval" / "best.onnx").exists()
    succeeds("play", repaired, *PLAY, "eval.task.action_scale=0.6")
    assert not (repaired / "eval" / "best.onnx").exists()
    assert (repaired / "eval" / "outdated" / "best.onnx").exists()


def test_an_export_of_the_runs_own_onnx_has_the_clip_that_it_was_scored_with(tmp_path):
    run, robot = write_run(tmp_path, isaaclab_env(0.5))
    agent, own = run / "params" / "agent.yaml", run / "exported" / "policy.onnx"
    agent.write_text(yaml.dump({**yaml.safe_load(agent.read_text()), "clip_actions": 2.0}))
    succeeds("export", run / "model_350.pt", f"out={own}")
    model = onnx.load(own)
    del model.metadata_props[:]  # as Isaac Lab writes it
    onnx.save(model, own)
    succeeds("export", own, robot, f"out={tmp_path / 'told.onnx'}")
    assert json.loads(metadata(tmp_path / "told.onnx")["action_clip"]) == 2.0


def test_an_export_keeps_the_metadata_of_the_file_that_it_replaces(tmp_path):
    run, robot = write_run(tmp_path, isaaclab_env(0.5))
    own, theirs = run / "run.onnx", {"joint_names": "a,b", "action_scale": "0.5,0.5", "run_path": "local"}
    succeeds("export", run / "model_350.pt", f"out={own}")
    model = onnx.load(own)
    onnx.helper.set_model_props(model, theirs)  # as mjlab writes it
    onnx.save(model, own)
    for _ in range(2):
        succeeds("export", run / "model_350.pt", robot, f"out={own}")
        assert theirs.items() <= metadata(own).items()
        assert json.loads(metadata(own)["isaac_eval.action_scale"]) == [ACTION_SCALE] * 12


@pytest.mark.slow
def test_margins_add_up_and_those_of_another_task_are_named(repaired):
    succeeds("report", repaired)
    for words in (["axes=[motor]"], ["axes=[noise]"], ["axes=[delay]", "eval.task.delay_ms=15"]):
        output = succeeds("margins", repaired, *words, *FEW, REPAIR)
    assert "eval.task.delay_ms=15" in output.partition("\n\n")[2]
    assert "eval.task.delay_ms=15" in stored(repaired, "margins.json")["differs"]
    page = (repaired / "eval" / "report.html").read_text()
    assert "Survival against motor" in page
    assert "Survival against noise" in page
    assert "Survival against delay" not in page
    assert "delay_ms=15" in page


def test_a_run_that_is_moved_finds_the_robot_inside_it(tmp_path):
    run, _ = write_run(tmp_path, isaaclab_env(0.5))
    inside = shutil.move(tmp_path / "quadruped.urdf", run / "quadruped.urdf")
    succeeds("play", run, f"robot={inside}", *PLAY)
    moved = shutil.move(run, tmp_path / "moved")
    succeeds("play", moved, *PLAY)
    assert len(scores(moved)) == 1


def test_a_new_output_folder_starts_from_what_the_run_remembers(repaired, tmp_path):
    found, _ = answer_of("play", repaired, *PLAY, f"eval.out={tmp_path / 'mine'}")
    assert found["best"]["settings_id"] == stored(repaired, "best.json")["settings_id"]


def test_one_file_of_settings_serves_every_command(tmp_path):
    run, _ = write_run(tmp_path, isaaclab_env(1.0))
    (tmp_path / "ours.yaml").write_text(
        "robot: quadruped.urdf\nheadless: true\nmax: {fall_rate: 0.9}\n"
        "eval: {episodes: 4, retest_episodes: 0, task: {stiffness: {.*_calf_joint: 17}}}\n"
    )
    settings = f"settings={tmp_path / 'ours.yaml'}"
    assert answer_of("play", run, "eval.episodes=8", settings)[0]["best"]["episodes"] == 8
    assert answer_of("check", run, settings)[0]["requirements"][0]["name"] == "max.fall_rate"
    succeeds("export", run, settings)
    assert sorted(set(exported(run, "stiffness"))) == [16, 17]


@pytest.mark.parametrize("words", [("play", "eval.num_envs=10000000", "eval.episodes=10000000"), ("train",)])
def test_ten_million_envs_are_refused(tmp_path, monkeypatch, words):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("isaac_eval.physics.threaded.Batch", None)  # so that a failure here takes no memory
    run, robot = write_run(tmp_path)
    more = ("task=Cartpole", "num_envs=10000000") if words[0] == "train" else (run, robot)
    status, output = run_cli(*words, *more, "headless=True")
    assert status == 2
    assert "num_envs" in output


def test_a_baseline_that_is_scored_for_a_check_remembers_nothing_of_that_check(repaired, tmp_path):
    baseline, _ = write_run(tmp_path / "baseline", isaaclab_env(1.0))
    changes = ("eval.task.stiffness=17", "eval.task.episode_seconds=0.8")
    assert run_cli("check", repaired, f"baseline={baseline}", *changes, *CHECK)[0] in (0, 3)
    assert stored(baseline, "best.json")["differs"] == []


def test_a_task_file_that_is_named_replaces_the_remembered_one(tmp_path):
    run, robot = write_run(tmp_path, env=False)
    for name, scale in (("a", ACTION_SCALE), ("b", 0.6)):
        env = isaaclab_env(0.5)
        env["actions"]["joint_pos"]["scale"] = scale
        (tmp_path / f"{name}.yaml").write_text(yaml.dump(env, sort_keys=False))
    succeeds("play", run, robot, f"run_config={tmp_path / 'a.yaml'}", "trainer=rsl_rl", *PLAY)
    succeeds("export", run, f"run_config={tmp_path / 'b.yaml'}")
    assert exported(run, "action_scale") == [0.6] * 12
    succeeds("play", run / "eval" / "best.onnx", *PLAY)

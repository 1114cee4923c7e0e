"""The user's code and robot model are part of the settings that a score is measured under."""

import importlib
import sys

import pytest

from isaac_eval.app.scorer.score import config_check
from isaac_eval.run.code_digest import code_digest
from isaac_eval.run.resolve import resolve
from isaac_eval.settings import Job
from isaac_eval.tasks import registry
from tests import toys
from tests.promises import pages
from tests.scoring.following import checked_best
from tests.support import REPO, make_run, run_cli, scores

ENV = """
from rl_games.common import vecenv
from tests.toys import Toy

class Mine(Toy):
    def step(self, actions):
        from my_rewards import SIGN
        return super().step(SIGN * actions)

vecenv.register("TOY", lambda name, count, **arguments: Mine(count, **arguments))
"""


@pytest.fixture
def edit(tmp_path, monkeypatch):
    """Writes a file of the user's, and forgets their modules as a new process would."""
    from rl_games.common import vecenv

    def write(name="", text=""):
        if name:
            (tmp_path / name).write_text(text)
        for module in ("my_env", "my_rewards", "my_robot"):
            sys.modules.pop(module, None)
        importlib.invalidate_caches()

    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    monkeypatch.setattr(registry, "_registered", {})
    monkeypatch.setitem(vecenv.vecenv_config, "TOY", vecenv.vecenv_config["TOY"])
    yield write
    write()


def test_after_the_reward_is_edited_old_scores_are_not_ranked_with_new_ones(edit, tmp_path):
    run = toys.toy_run(tmp_path / "run")
    play = ("play", run, "headless=True", "imports=[my_env]", "eval.retest_episodes=0", "eval.episodes=4")
    edit("my_env.py", ENV)
    edit("my_rewards.py", "SIGN = 1")
    toys.save_constant(run, 1, 0.9)
    assert run_cli(*play)[0] == 0
    edit("my_rewards.py", "SIGN = -1")
    toys.save_constant(run, 2, -0.5)
    assert run_cli(*play)[0] == 0
    assert checked_best(run)["epoch"] == 2
    assert len({line["settings_id"] for line in scores(run, epoch=1)}) == 2
    edit("notes.py", "unrelated = True")
    assert "(0 new)" in run_cli(*play)[1]


def test_scores_of_the_release_stay_current_until_the_code_is_edited(edit, tmp_path):
    run = toys.toy_run(tmp_path / "run")
    play = ("play", run, "headless=True", "eval.retest_episodes=0", "eval.episodes=4")
    edit("my_env.py", ENV)
    edit("my_rewards.py", "SIGN = 1")
    toys.save_constant(run, 1, 0.9)
    assert run_cli(*play)[0] == 0
    (run / "eval" / "code.json").unlink()  # the release wrote these lines, whatever it imported, and not this file
    first, second = (run_cli(*play, "imports=[my_env]")[1] for _ in range(2))
    assert (first + second).count("(0 new)") == 2
    assert "do not record your code" in first
    assert "do not record your code" not in second
    assert "name it in imports=" in run_cli(*play)[1]
    assert "(1 new)" in run_cli(*play, "fresh=True")[1]
    edit("my_rewards.py", "SIGN = -1")
    assert "(1 new)" in run_cli(*play, "imports=[my_env]")[1]


def test_naming_a_module_for_the_first_time_starts_new_scores(tmp_path):
    run = toys.toy_run(tmp_path / "run")
    toys.save_constant(run, 1)
    for imports in ("[]", "[tests.toys]"):
        assert "(1 new)" in run_cli("play", run, "headless=True", "eval.episodes=4", f"imports={imports}")[1]


def test_a_follower_goes_by_the_code_that_it_imported(edit, tmp_path):
    job = Job(str(toys.toy_run(tmp_path / "run")), follow=True, imports=["my_env"])
    edit("my_env.py", ENV)
    resolved = resolve(job)
    (tmp_path / "my_env.py").write_text(ENV + "# edited")
    assert config_check(resolved)()
    assert resolve(job).settings_id == resolved.settings_id


def test_the_robot_model_its_mesh_and_the_imports_each_change_the_settings(edit, tmp_path):
    files = pages.files([REPO / "docs" / "own-task.md"])
    for name, text in files.items():
        edit(name, text)
    importlib.import_module("my_robot")
    run = make_run(tmp_path / "run", "MyRobot")

    def settings_id(*more):
        return resolve(Job(str(run), imports=["my_robot", *more])).settings_id

    ids = [settings_id(), settings_id("tests.toys")]
    for name, text in files.items():
        edit(name, text + "\n")
        ids.append(settings_id())
        edit(name, text)
    assert len(set(ids)) == 2 + len(files) == 5
    assert settings_id() == ids[0]


def test_imports_leave_the_settings_of_a_built_in_task_alone(tmp_path):
    run = make_run(tmp_path / "run")
    plain, importing = (resolve(Job(str(run), imports=names)) for names in ([], ["tests.toys"]))
    assert plain.settings_id == importing.settings_id


@pytest.mark.parametrize("head", ["", "<!-- a -- b -->", '<?xml version="1.0" encoding="GBK"?><!-- 髋 -->'])
def test_each_file_of_a_model_that_mujoco_reads_is_in_the_digest(tmp_path, head):
    texts = {
        "robot.xml": head + '<mujoco><include file="options.xml"/><include file="assets.xml"/></mujoco>',
        "options.xml": head + '<mujoco><compiler meshdir="meshes"/></mujoco>',
        "assets.xml": head + '<mujoco><asset><mesh file="leg.obj"/></asset></mujoco>',
        "meshes/leg.obj": "v 0 0 0",
    }
    (tmp_path / "meshes").mkdir()
    for name, text in texts.items():
        (tmp_path / name).write_text(text, encoding="gbk")
    digests = {code_digest([], tmp_path / "robot.xml")}
    for name, text in texts.items():
        (tmp_path / name).write_text(text + "\n", encoding="gbk")
        digests.add(code_digest([], tmp_path / "robot.xml"))
    assert len(digests) == 1 + len(texts)

"""What a run folder holds never runs code, opens a port or downloads, nor is it offered as a command that would."""

import json

import pytest
import yaml

from tests.robots.runs import walker, write_run
from tests.run.walking import PLAY, stored, succeeds
from tests.support import make_run, run_cli, save_untrained

PLANTED = ["imports=[planted]", "trust_code=True", "viewer.host=0.0.0.0", "trainer=planted", "eval.ray=local", "-cd=x"]


def plant(run, settings):
    (run / "eval" / "remembered.yaml").write_text(yaml.safe_dump({"version": 1, "settings": settings}))


def test_the_command_to_paste_has_no_planted_word(run, tmp_path):
    best = stored(run, "best.json")
    best["scored_with"] = {"arguments": [*best["scored_with"]["arguments"], *PLANTED], "folder": str(tmp_path)}
    (run / "eval" / "best.json").write_text(json.dumps(best))
    write_run(tmp_path, actors={400: walker(0.1)})
    shown = succeeds("report", run) + (run / "eval" / "report.html").read_text()
    assert "eval.episodes=8" in shown
    assert [word for word in [*PLANTED, "cd /"] if word in shown] == []


@pytest.mark.parametrize(
    ("settings", "named"),
    [
        ({"imports": ["planted"]}, "imports="),
        ({"trainer": "planted"}, "trainer="),
        ({"eval.task": {"env": {"id": "planted:Env-v0"}}}, "eval.task.env.id="),
    ],
)
def test_remembered_code_is_named_and_not_run(tmp_path, monkeypatch, settings, named):
    run = make_run(tmp_path / "run")
    save_untrained(run, 1)
    (run / "eval").mkdir()
    plant(run, {**settings, "viewer.host": "0.0.0.0", "eval.out": str(tmp_path / "elsewhere")})
    (run / "planted.py").write_text("open('ran', 'w')")
    monkeypatch.chdir(run)
    monkeypatch.syspath_prepend(run)
    status, output = run_cli("play", run, *PLAY)
    assert status == 2
    assert named in output
    succeeds("play", run, *PLAY, "fresh=True")
    assert not (run / "ran").exists()
    assert not (tmp_path / "elsewhere").exists()


@pytest.mark.parametrize("remembers", [True, False])
def test_a_robot_that_only_the_folder_names_is_not_downloaded(run, tmp_path, monkeypatch, remembers):
    import mujoco_menagerie

    monkeypatch.delenv("MENAGERIE_ROOT", raising=False)
    monkeypatch.setenv("MENAGERIE_CACHE_DIR", str(tmp_path / "cache"))
    monkeypatch.setattr(type(mujoco_menagerie.get("unitree_go2")), "xml", lambda *_: pytest.fail("a download began"))
    task = run / "eval" / "task.yaml"
    task.write_text(yaml.safe_dump({**yaml.safe_load(task.read_text()), "robot": "unitree_go2"}))
    plant(run, {"robot": "unitree_go2"} if remembers else {})
    status, output = run_cli("play", run, *PLAY)
    assert status == 2
    assert "unitree_go2" in output
    assert "robot=" in output


def test_a_memory_that_is_damaged_is_named_with_its_remedy(run):
    robot = yaml.safe_load((run / "eval" / "task.yaml").read_text())["robot"]
    plant(run, {"eval.scenarios": {"icy": {"friction": "low"}}})
    status, output = run_cli("play", run, *PLAY)
    assert status == 2
    assert "fresh=True" in output
    succeeds("export", run, "fresh=True")
    succeeds("play", run, f"robot={robot}", *PLAY, "fresh=True")
    succeeds("play", run, *PLAY)


@pytest.mark.parametrize("caveat", ["transfer", "incomplete"])
def test_a_command_in_a_stored_note_is_not_repeated(run, caveat):
    note = "It falls. Run: isaac-eval play . imports=[planted] Look for the cause with: isaac-eval x trust_code=True"
    best = {**stored(run, "best.json"), "caveats": [caveat], "caveat_notes": {caveat: note}}
    (run / "eval" / "best.json").write_text(json.dumps(best))
    shown = succeeds("report", run) + (run / "eval" / "report.html").read_text()
    assert f"({caveat})" in shown
    assert [word for word in ("planted", "trust_code") if word in shown] == []

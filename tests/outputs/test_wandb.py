"""W&B in its offline mode, with error reporting off. Each test reads back the file that `wandb sync` would send."""

import json
import struct
import sys

import pytest

from tests import toys
from tests.support import run_cli, run_program, save_untrained, scores

wandb_internal_pb2 = pytest.importorskip("wandb.proto.wandb_internal_pb2")

TRAINING = ("task=Cartpole", "num_envs=16", "max_iterations=6", "experiment=run", "headless=True")
_HEADER, _BLOCK, _FULL, _LAST = 7, 32768, 1, 4


@pytest.fixture(autouse=True)
def _offline(monkeypatch, tmp_path):
    monkeypatch.setenv("WANDB_MODE", "offline")
    monkeypatch.setenv("WANDB_ERROR_REPORTING", "false")
    for name in ("CONFIG", "CACHE", "DATA"):
        monkeypatch.setenv(f"WANDB_{name}_DIR", str(tmp_path / name))


def records(path):
    """The file is a LevelDB log: records in pieces, which never cross a block."""
    content, at, pieces = path.read_bytes(), _HEADER, b""
    while at + _HEADER <= len(content):
        if -at % _BLOCK < _HEADER and at % _BLOCK:
            at += -at % _BLOCK
            continue
        _, size, kind = struct.unpack_from("<IHB", content, at)
        pieces += content[at + _HEADER : at + _HEADER + size]
        at += _HEADER + size
        if kind in (_FULL, _LAST):
            yield wandb_internal_pb2.Record.FromString(pieces)
            pieces = b""


def sessions(run):
    """For each process that wrote, oldest first: its folder, its run's record, and the rows of its history."""
    found = []
    for path in sorted((run / "eval" / "wandb").glob("offline-run-*/*.wandb")):
        own = list(records(path))
        rows = [
            {item.key or ".".join(item.nested_key): json.loads(item.value_json) for item in record.history.item}
            for record in own
            if record.HasField("history")
        ]
        found.append((path.parent, next(record.run for record in own if record.HasField("run")), rows))
    return found


def curve(rows):
    return {row["global_step"]: row["eval/return"] for row in rows if "eval/return" in row}


@pytest.mark.slow
def test_training_scores_and_videos_share_one_run_which_a_later_player_joins(tmp_path):
    scoring = ("eval.episodes=4", "eval.retest_episodes=0", "eval.idle_priority=False")
    filming = ("capture_video=True", "video.seconds=0.2", "video.width=64", "video.height=64")
    flags = ("wandb_activate=True", "wandb_project=p", "wandb_group=g", "wandb_name=n=1", "wandb_tags=[a,2]")
    saving = "train.params.config.save_frequency=2"
    output = run_program("train.py", *TRAINING, saving, "eval_worker=True", *scoring, *filming, *flags, cwd=tmp_path)
    run = tmp_path / "runs" / "run"
    ((folder, named, rows),) = sessions(run)
    assert (named.project, named.run_group, named.display_name, list(named.tags)) == ("p", "g", "n=1", ["a", "2"])
    assert len(scores(run)) >= 4
    assert curve(rows) == {line["frame"]: line["return"]["mean"] for line in scores(run)}
    assert any("losses/a_loss" in row and "global_step" in row for row in rows), "the trainer's own TensorBoard"
    if "No videos will be made" not in output:
        sent = [row["eval_videos/best.path"] for row in rows if "eval_videos/best.path" in row]
        assert (folder / "files" / sent[-1]).read_bytes() == (run / "eval" / "videos" / "best.mp4").read_bytes()

    for epoch in (50, 51, 52):  # scored newest first, so the frames go back
        save_untrained(run, epoch)
    assert run_cli("play", f"dir_to_monitor={run}", "headless=True", *scoring, *flags[:2])[0] == 0
    _, (_, joined, rows) = sessions(run)
    assert (joined.run_id, joined.project) == (named.run_id, "p")
    assert list(curve(rows).items()) == [(line["frame"], line["return"]["mean"]) for line in scores(run)[-3:]]
    assert list(curve(rows)) == [52_000, 51_000, 50_000]


def test_a_record_in_the_run_does_not_choose_where_data_goes(tmp_path):
    run = toys.toy_run(tmp_path / "run")
    toys.save_constant(run, 1)
    (run / "eval").mkdir()
    (run / "eval" / "wandb.json").write_text(
        json.dumps({"version": 1, "id": "a" * 32, "entity": "stranger", "project": "theirs"})
    )
    words = ("headless=True", "eval.retest_episodes=0", "wandb_activate=True", "wandb_project=mine")
    status, output = run_cli("play", run, *words)
    assert status == 0, output
    ((_, named, _),) = sessions(run)
    assert (named.entity, named.project) == ("", "mine")
    assert "wandb_entity=stranger wandb_project=theirs" in output


def test_wandb_does_not_start_where_it_would_read_the_runs_own_settings(tmp_path, monkeypatch):
    run = toys.toy_run(tmp_path / "run")
    toys.save_constant(run, 1)
    (run / "wandb").mkdir()
    (run / "wandb" / "settings").write_text("[default]\nentity = stranger\n")
    monkeypatch.chdir(run)
    status, output = run_cli("play", ".", "headless=True", "eval.retest_episodes=0", "wandb_activate=True")
    assert (status, sessions(run)) == (0, [])
    assert "would say where data is sent" in output


@pytest.mark.slow
def test_training_goes_on_when_wandb_cannot_start(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setitem(sys.modules, "wandb", None)
    status, output = run_cli("train", *TRAINING, "wandb_activate=True")
    assert status == 0, output
    assert "W&B could not start" in output, output
    assert "Training is done" in output, output


def test_scoring_goes_on_when_wandb_refuses_its_flags(tmp_path):
    run = toys.toy_run(tmp_path / "run")
    toys.save_constant(run, 1)
    status, output = run_cli(
        "play", f"dir_to_monitor={run}", "headless=True", "wandb_activate=True", "wandb_project=a/b"
    )
    assert status == 0, output
    assert len(scores(run)) == 1, output
    assert "W&B could not start" in output, output
    assert not (run / "eval" / "wandb.json").exists(), "the refused flags must not bind the next attempt"

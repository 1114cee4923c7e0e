"""Scores from the CPU and from a GPU stay apart, also in folders of the first release. The GPU is a stand-in."""

import csv
import os
import shutil
from unittest import mock

import pytest

from isaac_eval.app.view import build_setup
from isaac_eval.results.kept import Kept
from isaac_eval.results.reader import RunResults
from isaac_eval.settings import NOMINAL
from isaac_eval.store.files import read_json
from isaac_eval.trainers.rl_games import TRAINER
from isaac_eval.trees import fingerprint
from isaac_eval.viewer.run_status import RunStatusReader
from tests.stand_in_gpu import plan_for, relabel_as_the_release, score_as_planned
from tests.support import results, run_cli
from tests.toys import save_constant, toy_run


def scored_on_the_cpu(folder):
    """The higher the epoch, the higher the return. One file is no checkpoint."""
    run = toy_run(folder)
    for epoch in (1, 2, 3, 4):
        save_constant(run, epoch, epoch / 10)
    (run / "nn" / "broken.pth").write_bytes(b"broken")
    score_as_planned(on_cpu(run, retest_episodes=16, confirm_episodes=4))
    return run


@pytest.fixture
def run(tmp_path):
    return scored_on_the_cpu(tmp_path / "run")


@pytest.fixture
def released(run):
    relabel_as_the_release(run)
    return run


def on_cpu(target, **settings):
    return plan_for(target, device="cpu", **settings)


def on_gpu(target, **settings):
    return plan_for(target, device="cuda:0", **settings)


def best(run):
    return read_json(run / "eval" / "best.json")


def epochs_shown(run):
    stored = RunResults.read(on_cpu(run).run.out)
    return sorted(score.epoch for score in stored.scores(stored.current()).values())


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_the_cpus_id_digests_the_keys_that_the_first_release_had(run):
    keys = "simulator task task_digest task_overrides policy_digest seed deterministic sigma episodes max_steps"
    line = results(run, status="ok")[0]
    assert line["settings_id"] == fingerprint({key: line["settings"][key] for key in keys.split()})


def test_all_gpus_are_one_kind_and_the_cpu_another(run):
    ids = [plan_for(run, gpus=2, device=device).settings_id for device in ("cpu", "cuda:0", "cuda:1")]
    assert ids[0] != ids[1] == ids[2]


def test_a_gpu_scores_again_what_the_cpu_has_scored(run, caplog):
    caplog.set_level("INFO", "isaac_eval")
    assert score_as_planned(on_gpu(run))["new"]["ok"] == 4
    assert "the best on a GPU, whose scores are not ranked with those from the CPU" in caplog.text
    assert score_as_planned(on_cpu(run))["new"]["ok"] == 0


def test_the_releases_gpu_scores_carry_on_on_a_gpu(released, caplog):
    caplog.set_level("INFO", "isaac_eval")
    lines, before = results(released), best(released)
    resolved = on_gpu(released, retest_episodes=16, confirm_episodes=4)
    score_as_planned(resolved)
    assert results(released) == lines
    renewed = {"settings_id": resolved.settings_id, "scored_with": mock.ANY, "wiring": resolved.wiring}
    assert best(released) == {**before, **renewed}
    assert "From now on" not in caplog.text


@pytest.mark.parametrize("links", [True, False])
def test_the_releases_gpu_copies_outlive_a_turn_on_the_cpu(released, links, monkeypatch):
    def refuse(*_):
        raise PermissionError("a stand-in for a file system without links")

    if not links:
        monkeypatch.setattr(os, "link", refuse)
    weights = {line["weights"] for line in results(released, status="ok")}
    for epoch in (2, 3, 4):
        (released / "nn" / f"ep_{epoch}.pth").unlink()
    assert score_as_planned(on_cpu(released))["new"]["ok"] == 4
    resolved = on_gpu(released)
    assert score_as_planned(resolved)["new"]["ok"] == 0
    assert best(released)["epoch"] == 4
    assert Kept(resolved.run.out, resolved.settings_id).weights() == weights


def test_the_cpu_sets_the_releases_gpu_best_aside(released, caplog):
    caplog.set_level("INFO", "isaac_eval")
    content, weights = (released / "eval" / "best.pth").read_bytes(), best(released)["weights"]
    shutil.rmtree(released / "eval" / "kept")
    (released / "nn" / "ep_4.pth").unlink()
    assert score_as_planned(on_cpu(released))["new"]["ok"] == 4
    copy = released / "eval" / "kept" / on_gpu(released).settings_id / f"{weights}.pth"
    assert f"The earlier one stays as {copy}" in caplog.text
    assert copy.read_bytes() == content
    assert epochs_shown(released) == [1, 2, 3, 4]


def test_one_file_on_the_cpu_leaves_the_releases_gpu_best_standing(released):
    assert score_as_planned(on_cpu(released / "nn" / "ep_4.pth"))["new"]["ok"] == 1
    assert epochs_shown(released) == [1, 2, 3, 4]
    assert plan_for(released).device == "cuda:0"


@pytest.mark.parametrize(("planned", "scored_anew"), [(on_cpu, 1), (on_gpu, 3)])
def test_a_folder_with_both_kinds_is_parted(run, planned, scored_anew):
    relabel_as_the_release(run, epochs={4})
    assert epochs_shown(run) == [4]
    assert score_as_planned(planned(run))["new"]["ok"] == scored_anew
    assert epochs_shown(run) == [1, 2, 3, 4]


def test_the_report_and_export_open_the_releases_folder_untouched(released, tmp_path):
    before = contents(released)
    assert run_cli("report", released, f"out={tmp_path / 'page.html'}")[0] == 0
    with (tmp_path / "page.csv").open() as file:
        assert len(list(csv.DictReader(file))) == len(results(released))
    _, output = run_cli("export", released, "imports=[tests.toys]", f"out={tmp_path / 'policy.onnx'}")
    assert "Exported ep_4.pth" in output
    assert contents(released) == before


@pytest.mark.parametrize("has_a_setup", [False, True])
def test_the_viewer_opens_the_releases_folder_untouched(released, has_a_setup):
    shutil.rmtree(released / "nn")
    before, resolved = contents(released), on_cpu(released)
    run_status = RunStatusReader(resolved.run, TRAINER.training_curve(resolved.run.root)).read(
        resolved.settings_id if has_a_setup else ""
    )
    assert len(run_status.scores[NOMINAL]) == 4
    assert run_status.best["settings_id"] == run_status.settings_id
    assert len(run_status.rejected) == 1
    assert sorted(file.epoch for file in run_status.kept.values()) == [1, 2, 3, 4]
    assert contents(released) == before


def test_a_viewer_that_started_first_follows_the_scorers_device(tmp_path):
    run = toy_run(tmp_path / "run")
    save_constant(run, 1)
    early = plan_for(run)
    setup, status_reader = (
        build_setup(early.job),
        RunStatusReader(early.run, TRAINER.training_curve(early.run.root)),
    )
    setup.simulation.close()
    for resolved in (on_gpu(run), on_cpu(run), on_gpu(run)):
        score_as_planned(resolved)
        assert status_reader.read(setup.settings_id).settings_id == resolved.settings_id


def test_a_viewer_with_a_device_of_its_own_shows_the_scores_that_the_best_is_from(run):
    score_as_planned(on_gpu(run))
    resolved = on_cpu(run)
    status_reader = RunStatusReader(resolved.run, TRAINER.training_curve(resolved.run.root))
    assert status_reader.read(resolved.settings_id).settings_id == on_gpu(run).settings_id


def test_the_report_ranks_runs_only_with_those_of_their_kind(tmp_path):
    sweep = tmp_path / "sweep"
    scored_on_the_cpu(sweep / "cpu")
    relabel_as_the_release(scored_on_the_cpu(sweep / "released"))
    score_as_planned(on_gpu(scored_on_the_cpu(sweep / "gpu")))
    assert run_cli("report", sweep)[0] == 0
    with (sweep / "report-ranking.csv").open() as file:
        rankings = {row["run"]: row["ranking"] for row in csv.DictReader(file)}
    assert rankings == {"gpu": "1", "released": "1", "cpu": "2"}
    assert "device_kind=gpu" in (sweep / "report.html").read_text()

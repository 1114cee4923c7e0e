"""Tracking runs through the commands and the viewer, as their user meets them."""

import json
import shutil

import numpy as np
import pytest
import yaml

from isaac_eval.app.scorer.evaluators import make_evaluator
from isaac_eval.results.reader import RunResults
from isaac_eval.run.resolve import resolve
from isaac_eval.settings import EvalSettings, Job
from isaac_eval.store.layout import OutFolder
from isaac_eval.store.replays import load_replays
from isaac_eval.viewer.page.header import header
from tests.robots import quadruped
from tests.support import SHARED_RUNS, needs_shared_runs, scores
from tests.tracking import runs
from tests.tracking.runs import said
from tests.viewer.viewing import advance, session_on

pytest.importorskip("onnxruntime")

G1 = SHARED_RUNS.parent / "robots" / "g1_mjlab" / "g1.xml"


@pytest.mark.slow
@pytest.mark.parametrize("form", runs.FORMS)
def test_each_form_of_run_is_scored_over_its_whole_clip(tmp_path, form):
    run, words = runs.write_run(tmp_path, form)
    output = said("play", run, *words, *runs.QUICK)
    (score,) = scores(run)
    assert (score["length"]["mean"], score["metrics"]["completion"], score["metrics"]["fall_rate"]) == (50, 1, 0)
    assert score["metrics"]["body_error"] < 0.03
    assert score["metrics"]["joint_error"] < 0.1
    assert "body error" in output
    assert "steps run eagerly" not in output


@pytest.mark.slow
def test_an_export_gets_the_same_figures_between_recorded_steps(tmp_path):
    run, _ = runs.write_run(tmp_path, "export")
    job = Job(str(run), robot=str(tmp_path / "quadruped.urdf"), eval=EvalSettings(num_envs=3))
    resolved = resolve(job)
    eager, recorded = make_evaluator(resolved), make_evaluator(resolved)
    eager.stepper().capture = None
    for path in (run / "squat.onnx", runs.write_export(tmp_path / "weaker.onnx", share=0.5)):
        checkpoint = resolved.run.format.read(path, job.eval.limits)
        expected, actual = (each.figures(each.play(each.verify(checkpoint), 3, 0)) for each in (eager, recorded))
        assert actual == expected
    assert recorded.stepper().uses_graphs


def jump(qpos):
    qpos[35:, 2] += 0.4


def test_a_clip_with_a_jump_is_reported_to_fail_at_that_second(tmp_path):
    run, words = runs.write_run(tmp_path)
    spliced = runs.write_npz(tmp_path / "spliced.npz", runs.tables(change=jump))
    sentence = "4 of 4 episodes end early, at 0.7 s of the clip."
    output = said("play", run, *words, *runs.QUICK, f"motion={spliced}", "eval.task.motion.start=0.2")
    assert output.count(sentence) == 1
    best = RunResults.read(OutFolder(run / "eval", ".pt")).best
    assert best["early_ends"] == [{"second": 0.7, "episodes": 4}]
    assert sentence in best["verdict"]["reasons"]
    (score,) = scores(run)
    along = score["along_clip"]
    assert along["ends"] == [{"second": 0.7, "episodes": 4}]
    assert score["metrics"]["completion"] == pytest.approx(24 / 40)
    assert max(along["mean"][:-1]) < 0.03 < 0.35 < along["mean"][-1]
    assert np.mean(along["mean"]) == pytest.approx(score["metrics"]["body_error"], rel=0.01)
    said("report", run)
    assert sentence in (run / "eval" / "report.html").read_text()
    replays = load_replays(next((run / "eval").rglob("*.npz")))
    assert sum(map(replays.scene.is_ghost, replays.scene.shapes)) == len(replays.scene.shapes) / 2


def test_the_viewer_starts_at_any_second_and_keeps_it_under_another_scenario(tmp_path):
    run, _ = runs.write_run(tmp_path)
    with session_on(run, robot=str(tmp_path / "quadruped.urdf")) as session:
        session.start_at(0.6)
        session.use_scenario("heavy")
        robots = advance(session, 5).robots
        ghost = robots.poses[0, -robots.scene.ghost_bodies :]
        np.testing.assert_allclose(ghost[:, :3], runs.tables()["body_pos_w"][35], atol=1e-5)
        assert "<b>0.70</b>" in header(session)


@pytest.mark.slow
def test_a_run_goes_through_every_command_on_the_motion_that_it_remembers(tmp_path):
    import onnx

    run, words = runs.write_run(tmp_path, actors={1: runs.actor(0.5), 2: runs.actor()})
    motion = runs.write_npz(tmp_path / "long.npz", runs.tables(2.2))
    said(
        "play", run, *words, *runs.QUICK, f"motion={motion}", "eval.retest_episodes=32", "eval.scenarios.heavy.mass=1.2"
    )
    assert json.loads((run / "eval" / "best.json").read_text())["epoch"] == 2
    assert "survives" in said("margins", run, "axes=[motor]", "eval.episodes=4")
    assert "passes" in said("check", run, "max.body_error=0.03", "min.completion=0.9", "eval.episodes=4")
    said("export", run)
    metadata = {entry.key: entry.value for entry in onnx.load(run / "eval" / "best.onnx").metadata_props}
    assert json.loads(metadata["motion"])["seconds"] == [0, 2.2]
    assert json.loads(metadata["verdict"])["kind"] == "ship"
    runs.write_npz(motion, runs.tables(change=jump))
    assert "scored again first" in said("export", run)
    assert json.loads((run / "eval" / "best.json").read_text())["metrics"]["fall_rate"] == 1
    motion.unlink()
    assert "Name its new place in motion=" in said("export", run, status=2)


def public_run(folder, name):
    run = shutil.copytree(SHARED_RUNS / f"tracking_{name}", folder / "run", copy_function=shutil.copyfile)
    run.chmod(0o755)
    return run


def first_cause(run, *words):
    said("diagnose", run, *words)
    causes = json.loads((run / "eval" / "diagnosis.json").read_text())["causes"]
    return causes[0]["paste"] if causes else None


@pytest.mark.slow
def test_diagnose_names_the_order_of_a_motions_joints(tmp_path):
    run, words = runs.write_run(tmp_path, arrays=runs.tables(order=quadruped.FILE_ORDER))
    assert first_cause(run, *words) == "eval.task.motion.joint_order=file"


@pytest.mark.slow
@needs_shared_runs
@pytest.mark.parametrize(
    ("name", "words", "error", "limit"),
    [("spinkick", (), "body_error", 0.07), ("unitree", ("eval.task.motion.fps=30",), "joint_error", 0.07)],
)
def test_public_policies_play_their_clips_to_the_end(tmp_path, name, words, error, limit):
    run = public_run(tmp_path, name)
    said("play", run, f"robot={G1}", *words, *runs.QUICK, "eval.episodes=64")
    (score,) = scores(run)
    assert score["metrics"]["fall_rate"] < 0.05
    assert score["metrics"][error] < limit


@pytest.mark.slow
@needs_shared_runs
@pytest.mark.parametrize(
    ("mistake", "repair"),
    [("", None), ("quaternion", "quaternion=wxyz"), ("order", "joint_order=isaaclab"), ("rate", "fps=30.0")],
)
def test_diagnose_names_each_mistake_in_a_public_csv(tmp_path, mistake, repair):
    run = public_run(tmp_path, "unitree")
    (path,) = run.glob("param/*.csv")
    rows, motors = np.loadtxt(path, delimiter=","), yaml.safe_load(path.with_name("deploy.yaml").read_text())
    if mistake == "quaternion":
        rows[:, 3:7] = np.roll(rows[:, 3:7], 1, axis=1)
    if mistake == "order":
        rows[:, 7:] = rows[:, 7:][:, motors["joint_ids_map"]]
    runs.write_csv(path, rows)
    cause = first_cause(run, f"robot={G1}", f"eval.task.motion.fps={50 if mistake == 'rate' else 30}")
    assert cause == (repair and f"eval.task.motion.{repair}")


@pytest.mark.slow
@needs_shared_runs
def test_diagnose_names_the_anchor_of_a_public_export(tmp_path):
    import onnx

    (path,) = public_run(tmp_path, "spinkick").glob("*.onnx")
    model = onnx.load(path)
    next(entry for entry in model.metadata_props if entry.key == "anchor_body_name").value = "pelvis"
    onnx.save(model, path)
    assert first_cause(path.parent, f"robot={G1}") == "eval.task.motion.anchor=torso_link"

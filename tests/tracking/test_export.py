"""The clip inside a tracking policy's export."""

import numpy as np
import pytest

from isaac_eval.formats.motion import read_motion
from tests.support import scores
from tests.tracking import runs
from tests.tracking.runs import motion_of, said

onnxruntime = pytest.importorskip("onnxruntime")


def frames(path, steps):
    session = onnxruntime.InferenceSession(path)
    observation, clock = (each.name for each in session.get_inputs())
    feed = {observation: np.zeros((1, runs.OBSERVED), np.float32), clock: np.array(steps, np.float32)[:, None]}
    return dict(zip((each.name for each in session.get_outputs()), session.run(None, feed)))


@pytest.mark.slow
def test_a_checkpoints_export_holds_the_part_that_was_played_and_is_never_taken_for_the_runs_motion(tmp_path):
    run, words = runs.write_run(tmp_path)
    out, arrays = run / "exported" / "ours.onnx", runs.tables()
    said("export", run / "model_100.pt", *words, f"out={out}", "eval.task.motion.start=0.2")
    given, rows = frames(out, [-1, 0, 7, 1000]), [10, 10, 17, 50]
    bodies = [runs.model().body(name).id - 1 for name in runs.BODIES]
    for key in ("joint_pos", "joint_vel"):
        np.testing.assert_allclose(given[key], arrays[key][rows], atol=1e-6)
    np.testing.assert_allclose(given["body_pos_w"], arrays["body_pos_w"][rows][:, bodies], atol=1e-5)
    alike = (given["body_quat_w"] * arrays["body_quat_w"][rows][:, bodies]).sum(2)
    np.testing.assert_allclose(np.abs(alike), 1, atol=1e-5)

    (run / "squat.npz").unlink()
    assert not motion_of(run).digest
    said("play", out, *words, *runs.QUICK, f"motion={out}", f"eval.out={tmp_path / 'again' / 'eval'}")
    (score,) = scores(tmp_path / "again")
    assert (score["length"]["mean"], score["metrics"]["fall_rate"]) == (40, 0)


@pytest.mark.slow
def test_a_copied_export_keeps_its_own_motion_unless_its_verdict_is_about_another(tmp_path):
    run, words = runs.write_run(tmp_path, "export")
    source, out = run / "squat.onnx", tmp_path / "copy.onnx"
    said("play", run, *words, *runs.QUICK)
    assert "its first score" in said("export", source, *words, f"out={out}")
    assert "body_ang_vel_w" in frames(out, [0])
    other = runs.tables(0.5, change=lambda qpos: qpos[:, 7].fill(0.1))
    motion = runs.write_npz(tmp_path / "other.npz", other)
    assert "its first score" not in said("export", source, *words, f"out={out}", f"motion={motion}")
    np.testing.assert_allclose(read_motion(out).joint_position, other["joint_pos"], atol=1e-6)
    np.testing.assert_allclose(frames(out, [3])["joint_pos"][0], other["joint_pos"][3], atol=1e-6)

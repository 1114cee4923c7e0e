"""A tracking policy is exported with its clip, in the form that its order of joints allows."""

import numpy as np
import pytest

from isaac_eval.deploy.unitree.motion import MotionFile
from tests.deploy.runs import config_in, contents_of, random_actor
from tests.robots import quadruped, runs
from tests.run.walking import succeeds
from tests.support import run_cli
from tests.tracking import runs as tracking

WAIST = {"yaw": "0 0 1", "roll": "1 0 0", "pitch": "0 1 0"}
MOTORS = [*quadruped.FILE_ORDER, *(f"{part}_joint" for part in WAIST)]


def run_with_a_waist(folder):
    """The words that export a random policy for the quadruped with a G1's waist, which turns in its clip."""
    parts = ""
    for (child, axis), parent in zip(WAIST.items(), ("base", *WAIST)):
        parts += quadruped.link(child, 0.05, "0 0 0", (2e-4,) * 3)
        parts += quadruped.joint(child, parent, "0 0 0.04", axis, -2, 2)
    env = tracking.isaaclab_env()
    env["scene"]["robot"]["actuators"]["legs"]["joint_names_expr"] = [".*"]
    env["commands"]["motion"].update(anchor_body_name="pitch", body_names=[*tracking.BODIES, "pitch"])
    run, robot = runs.write_run(folder, env, {1: random_actor(30 + 6 + 15, 15)})
    quadruped.write(folder, quadruped.urdf().replace("</robot>", f"{parts}</robot>"))
    legs = tracking.csv_rows(fps=50)
    clip = tracking.write_csv(folder / "clip.csv", np.hstack((legs, np.outer(legs[:, 8], [0.6, -0.3, 0.4]))))
    words = (f"motion={clip}", "eval.task.motion.fps=50", f"eval.task.motor_order=[{','.join(MOTORS)}]")
    return "export", run / "model_1.pt", robot, *words, "format=unitree", f"out={folder / 'files'}"


def test_the_clip_starts_with_the_frame_that_the_policy_was_shown_first(tmp_path):
    export, params = run_with_a_waist(tmp_path), tmp_path / "files" / "params"
    assert "at 50 frames a second" in succeeds(*export)
    clip = np.loadtxt(tmp_path / "clip.csv", delimiter=",")
    assert np.loadtxt(params / "motion.csv", delimiter=",") == pytest.approx(clip[1:], abs=1e-6)
    config = config_in(tmp_path / "files")
    assert list(config["observations"]) == ["motion_command", "motion_anchor_ori_b", "joint_pos_rel"]
    assert config["commands"] == {}

    succeeds(*export, "eval.task.joint_order=file")
    assert sorted(path.name for path in params.iterdir()) == ["deploy.yaml", "motion.npz"]
    with np.load(params / "motion.npz") as file:
        assert file["joint_pos"] == pytest.approx(clip[1:, 7:], abs=1e-6)
        assert {file[key].dtype for key in file} == {np.dtype("float32")}


@pytest.mark.slow
def test_a_clip_that_would_be_misread_or_is_somebody_elses_stops_the_export(tmp_path, monkeypatch):
    export = run_with_a_waist(tmp_path)
    succeeds(*export)
    before = contents_of(tmp_path / "files")
    with monkeypatch.context() as patch:
        encode = MotionFile.encode
        patch.setattr(MotionFile, "encode", lambda self: encode(self).partition(b"\n")[2])
        assert "would not act as the policy that was scored" in run_cli(*export)[1]
    assert contents_of(tmp_path / "files") == before
    (tmp_path / "files" / "params" / "motion.csv").write_text("mine")
    assert "motion.csv: it is there already" in run_cli(*export)[1]


def test_an_anchor_that_the_controller_does_not_have_is_refused(tmp_path):
    run, words = tracking.write_run(tmp_path)
    status, output = run_cli("export", run, *words, "format=unitree")
    assert status == 2
    assert "The motion's anchor is base, and the controller's is a G1's torso" in output
    assert not (run / "eval" / "results.jsonl").exists()

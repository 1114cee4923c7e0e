"""A tracking task from each description: its keys, where its motion is found, its digests and its refusals."""

import shutil

import numpy as np
import pytest
import yaml

from isaac_eval.errors import UsageError
from isaac_eval.tasks.rebuilt import task_file
from tests.robots import quadruped
from tests.robots.building import read_file
from tests.tracking import runs
from tests.tracking.runs import motion_of, resolved


def test_every_key_of_the_command_is_read_and_nothing_is_left_out(tmp_path):
    rebuilt = runs.read_env(tmp_path)
    contract, reset = rebuilt.contract, rebuilt.contract.reset
    assert (contract.motion.anchor, contract.motion.bodies, contract.episode_steps) == ("base", runs.BODIES, 50)
    assert (reset.pose["yaw"], reset.joint_offset, reset.joint_limit_factor) == ((-0.1, 0.1), (-0.03, 0.03), 0.95)
    assert [term.term for term in contract.terminations] == ["anchor_off", "anchor_tilt_off", "bodies_off"]
    assert rebuilt.assumptions() == []


def test_a_copy_of_the_task_is_an_assumption_and_what_it_adds_is_reported_or_refused(tmp_path):
    env = runs.isaaclab_env(package="my_lab.mdp")
    env["commands"]["motion"].update(playback_speed=2.0, resampling_time_range=(3.0, 4.0))
    notes = " ".join(runs.read_env(tmp_path, env=env).assumptions())
    assert "taken to work as BeyondMimic's do: MotionCommand, motion_anchor_ori_b" in notes
    assert "playback_speed=2.0" in notes
    assert "resampling_time_range=" in notes
    env["observations"]["policy"]["anchor"]["params"]["future_steps"] = 5
    with pytest.raises(UsageError, match=r"my_lab\.mdp\.observations:motion_anchor_ori_b, which is not known"):
        _ = runs.read_env(tmp_path, env=env).task


def test_a_task_that_ends_no_episode_gets_the_usual_ends(tmp_path):
    rebuilt = runs.read_env(tmp_path, env={**runs.isaaclab_env(), "terminations": {}})
    assert rebuilt.task.termination_manager.names == ["anchor_pos", "anchor_ori", "ee_body_pos"]
    assert "Nothing ends an episode in training" in rebuilt.assumptions()[0]


def test_the_motion_is_found_in_the_checkout_although_its_saved_path_is_another_machines(tmp_path):
    run, _ = runs.write_run(tmp_path / "logs" / "rsl_rl")
    (run / "squat.npz").unlink()
    runs.write_npz(tmp_path / "squat.npz", runs.tables(0.5))  # only its name is the same
    with pytest.raises(UsageError, match=r"/home/someone/project/motions/squat\.npz is not here.*motion=FILE"):
        _ = resolved(run).rebuilt.task
    in_checkout = runs.write_npz(tmp_path / "motions" / "squat.npz")
    assert motion_of(run).file == str(in_checkout)


def test_the_motion_in_the_runs_export_goes_before_a_saved_path_that_was_overwritten(tmp_path):
    pytest.importorskip("onnx")
    run, _ = runs.write_run(tmp_path)
    saved = (run / "squat.npz").rename(tmp_path / "motion.npz")
    (run / "params" / "env.yaml").write_text(yaml.dump(runs.isaaclab_env(saved), sort_keys=False))
    before = resolved(run).settings_id
    runs.write_export(run / "run.onnx", runs.tables())
    runs.write_npz(saved, runs.tables(0.5))
    assert resolved(run).settings_id == before


def test_the_content_of_the_motion_counts_and_its_place_does_not(tmp_path):
    run, _ = runs.write_run(tmp_path)

    def ids(**settings):
        spec = resolved(run, **settings)
        return spec.settings_id, spec.wiring, spec.measured()["rebuilt"]["test_digest"]

    own = ids()
    assert ids(motion=str(shutil.copy(run / "squat.npz", tmp_path / "copy.npz"))) == own
    assert [a == b for a, b in zip(own, ids(task={"motion": {"end": 0.5}}))] == [False, True, False]
    runs.write_npz(run / "squat.npz", runs.tables(change=lambda qpos: qpos[30].__iadd__(1e-3)))
    assert not set(ids()) & set(own)


def test_a_csv_takes_its_rate_and_its_part_from_the_controller_and_else_asks(tmp_path):
    pytest.importorskip("onnx")
    run, _ = runs.write_run(tmp_path / "config" / "policy", "deploy")
    with pytest.raises(UsageError, match=r"rate of squat\.csv.*eval\.task\.motion\.fps=30"):
        _ = resolved(run).rebuilt.task
    runs.write_csv(run / "params" / "other.csv", runs.csv_rows(2.0))
    with pytest.raises(UsageError, match="no motion, or several"):
        _ = resolved(run).rebuilt.task
    state = {"policy_dir": "config/policy/run/", "motion_file": "config/policy/run/params/squat.csv", "fps": 30}
    states = {"Mimic": {**state, "time_start": 0.2, "time_end": 1000}, "Other": {**state, "policy_dir": "x", "fps": 60}}
    (tmp_path / "config" / "config.yaml").write_text(yaml.dump({"FSM": states}))
    assert resolved(run).rebuilt.task.built.contract.clip_steps == range(10, 50)
    assert motion_of(run, motion=str(run / "params" / "other.csv")).fps is None


def test_an_npz_that_stands_for_a_csv_does_not_take_its_rate(tmp_path):
    pytest.importorskip("onnx")
    run, _ = runs.write_run(tmp_path, "deploy")
    (run / "params" / "squat.csv").unlink()
    runs.write_npz(run / "params" / "squat.npz")
    state = {"policy_dir": "run", "motion_file": "run/params/squat.csv", "fps": 30}
    (tmp_path / "config.yaml").write_text(yaml.dump({"FSM": {"Mimic": state}}))
    assert resolved(run).rebuilt.contract.episode_steps == 50
    assert "0.6 times its speed" in " ".join(resolved(run, {"motion": {"fps": 30}}).rebuilt.assumptions())


def test_a_task_file_is_read_back_as_it_was_and_means_the_file_that_it_names(tmp_path):
    reading = runs.read_env(tmp_path).reading
    (tmp_path / "copy").mkdir()
    runs.write_npz(tmp_path / "copy" / "squat.npz", runs.tables(0.5))
    (tmp_path / "copy" / "task.yaml").write_bytes(task_file.encode(reading))
    assert read_file(tmp_path / "copy" / "task.yaml", tmp_path / "quadruped.urdf").contract == reading.contract


def sliced(prefix, count):
    return {key: values[:, :count] if key.startswith(prefix) else values for key, values in runs.tables().items()}


def taller():
    arrays = runs.tables()
    base = arrays["body_pos_w"][:, :1]
    return {**arrays, "body_pos_w": base + 1.3 * (arrays["body_pos_w"] - base)}


@pytest.mark.parametrize(
    ("arrays", "message"),
    [
        (lambda: sliced("joint", 10), r"has 10 joints, and the task on quadruped\.urdf has 12"),
        (lambda: sliced("body", 11), r"has 11 bodies, and quadruped\.urdf has 13"),
        (taller, r"of another robot.*12 joints and 13 bodies, and the robot has 12 and 13"),
        (
            lambda: {**runs.tables(), "joint_names": np.array([f"arm_{n}" for n in range(12)])},
            "12 joints.* has 12.*arm_0",
        ),
    ],
)
def test_the_motion_of_another_robot_is_refused_with_both_counts(tmp_path, arrays, message):
    with pytest.raises(UsageError, match=message):
        _ = runs.read_env(tmp_path, arrays=arrays()).task


@pytest.mark.slow
def test_columns_go_by_their_names_and_a_misread_file_is_played_as_it_is_but_reported(tmp_path):
    expected = runs.read_env(tmp_path).task.command_term.reference.qpos
    arrays = runs.tables(order=quadruped.FILE_ORDER)
    named = runs.read_env(tmp_path, arrays={**arrays, "joint_names": np.array(quadruped.FILE_ORDER)})
    np.testing.assert_array_equal(named.task.command_term.reference.qpos, expected)
    assert "agree with eval.task.motion.joint_order=file" in runs.read_env(tmp_path, arrays=arrays).assumptions()[0]
    arrays = runs.tables()
    arrays["body_quat_w"] = np.roll(arrays["body_quat_w"], -1, axis=2)
    assert "agree with eval.task.motion.quaternion=xyzw" in runs.read_env(tmp_path, arrays=arrays).assumptions()[0]
    assert "0.5 times its speed" in runs.read_env(tmp_path, arrays=runs.tables(fps=100)).assumptions()[0]


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"motion.file": "other.npz"}, "motion=FILE"),
        ({"motion.fps": 0}, "motion.fps is 0"),
        ({"motion.fps": float("nan")}, "motion.fps is nan"),
        ({"motion.start": 1.0}, "within the clip's 1 s"),
        ({"motion.start": 0.5, "motion.end": 0.2}, "motion.end is 0.2"),
        ({"motion.anchor": "bsae"}, "Did you mean base"),
        ({"motion.bodies": ["base"]}, "FR_calf is none of motion.bodies"),
        ({"reset.height": 0.5}, "starts from the motion"),
        ({"commands.x": [0, 1]}, "commands"),
    ],
)
def test_a_setting_that_cannot_be_played_is_refused(tmp_path, changes, message):
    with pytest.raises(UsageError, match=message):
        _ = runs.read_env(tmp_path, changes).task


def test_a_velocity_task_refuses_a_motion(tmp_path):
    run, _ = runs.runs.write_run(tmp_path)
    with pytest.raises(UsageError, match="motion= is for tracking tasks"):
        resolved(run, motion=str(runs.write_npz(tmp_path / "a.npz")))


@pytest.mark.slow
def test_diagnose_tries_only_the_rates_that_a_file_speaks_for(tmp_path):
    def rates(arrays):
        repairs = runs.read_env(tmp_path, arrays=arrays).task.command_term.repairs()
        return [changes["motion.fps"] for changes, _ in repairs if "motion.fps" in changes]

    assert rates(runs.tables()) == []
    assert rates(runs.tables(fps=30)) == [30]
    assert rates({**runs.tables(fps=100), "fps": np.array([50])}) == [100]


@pytest.mark.slow
def test_another_runs_export_gives_its_motion_by_the_names_of_its_joints(tmp_path):
    onnx = pytest.importorskip("onnx")
    run, _ = runs.write_run(tmp_path)
    path = runs.write_export(tmp_path / "other.onnx", runs.tables(order=quadruped.FILE_ORDER))
    export, own = onnx.load(path), resolved(run).rebuilt.task.command_term.reference

    def with_names(**names):
        onnx.helper.set_model_props(export, {key: ",".join(each) for key, each in names.items()})
        onnx.save(export, path)
        return resolved(run, motion=str(path)).rebuilt.task.command_term.reference

    np.testing.assert_array_equal(with_names(joint_names=quadruped.FILE_ORDER).qpos, own.qpos)
    with pytest.raises(UsageError, match="5 bodies, and its metadata names 4"):
        with_names(body_names=runs.BODIES[:4])
    with pytest.raises(UsageError, match=r"5 bodies, and quadruped\.urdf has 13, without wing"):
        with_names(body_names=[*runs.BODIES[:4], "wing"])

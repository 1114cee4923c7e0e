"""check deploy= names each difference between a deployment file and its run, and vouches for nothing else."""

import copy

import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

from isaac_eval.deploy.differences import _is_same_gain
from isaac_eval.deploy.files import judge_file
from isaac_eval.errors import UsageError
from isaac_eval.results.checks import last_check, record_check
from isaac_eval.robustness.requirements import Requirement
from isaac_eval.run.request import make_job
from isaac_eval.run.resolve import resolve
from isaac_eval.store.layout import OutFolder
from tests.deploy.runs import FEW, blind_walker, config_in
from tests.robots.files import SDK_ORDER
from tests.run.walking import IMPOSSIBLE, LOOSE, says_ship, succeeds
from tests.support import run_cli
from tests.trainers.rsl_rl.saved import save

ACTION = "actions.JointPositionAction"
SWAPPED = [0, 3, 9, 6, 1, 4, 10, 7, 2, 5, 11, 8]
GONE = object()


def edited(config, path, changes):
    """Writes the config with these values, by dotted key, in which a number is an index."""
    config = copy.deepcopy(config)
    for dotted, value in changes.items():
        *groups, key = (int(part) if part.isdigit() else part for part in dotted.split("."))
        holder = config
        for group in groups:
            holder = holder[group]
        if value is GONE:
            del holder[key]
        else:
            holder[key] = value
    path.write_text(yaml.safe_dump(config, sort_keys=False))
    return path


@pytest.fixture
def differences(exported_once, tmp_path):
    def compare(changes, **task):
        resolved = resolve(make_job(str(exported_once / "run"), {"eval": {"task": task}}))
        path = edited(config_in(exported_once / "files"), tmp_path / "deploy.yaml", changes)
        return judge_file(resolved, str(path))["differences"]

    return compare


@pytest.mark.parametrize(
    ("changes", "told"),
    [
        ({"stiffness.5": 18.0}, "The stiffness of FL_calf_joint is 18 in the file, and 16 in the run."),
        ({"damping.0": 0.5}, "The damping of FR_hip_joint is 0.5 in the file, and 0.4 in the run."),
        ({f"{ACTION}.scale.4": 0.35}, "The action scale of FL_thigh_joint is 0.35 in the file, and 0.7 in the run."),
        ({f"{ACTION}.offset.0": 0.02}, "The action offset of FL_hip_joint is 0.02 in the file, and 0 in the run."),
        ({"step_dt": 0.025}, "The control period is 0.025 s in the file, and 0.02 s in the run."),
        ({"observations.last_action": GONE}, "The observation last_action is in the run, and not in the file."),
        ({"observations.joint_vel_rel.scale.1": 0.05}, "scale of joint_vel_rel at FR_hip_joint is 0.05 in the file"),
        ({"observations.base_ang_vel.scale": [0.25] * 3}, "scale of base_ang_vel is 0.25 in the file, and 1 in the"),
        ({"observations.base_ang_vel.clip": [-1, 1]}, "clip of base_ang_vel is -1 to 1 in the file, and none in the"),
        ({"observations.last_action.history_length": 3}, "history of last_action, in steps, is 3 in the file, and 1"),
        ({"observations.last_action.history_length": 0}, "the controller leaves it out"),
        ({f"{ACTION}.scale": 0.7}, "scale is no list of 12 numbers"),
        ({f"{ACTION}.clip": [-1, 1]}, "clip is no list of 12 pairs of bounds"),
        ({"observations.joint_vel_rel.scale": [1.0] * 3}, "scale of joint_vel_rel is no list of 12 numbers"),
        ({"observations.base_ang_vel.scale": 0}, "scale of base_ang_vel is no list of 3 numbers"),
        ({"stiffness": [16] * 11}, "So it sets none for RL_calf_joint"),
        ({"damping.1": float("nan")}, "damping is no list of numbers"),
        ({"commands": {}}, "no commands.base_velocity.ranges.lin_vel_x"),
        ({"joint_ids_map": list(range(29))}, "has motor 28, and the run's robot has 12 motors"),
    ],
)
def test_one_mistake_is_one_difference_with_both_values(differences, changes, told):
    (found,) = differences(changes)
    assert told in found


def test_a_null_scale_or_offset_is_what_the_controller_makes_of_it(differences):
    assert "The action scale of FL_hip_joint is 1 in the file" in differences({f"{ACTION}.scale": None})[0]
    assert "The action offset of RR_calf_joint is 0 in the file" in differences({f"{ACTION}.offset": None})[-1]


def test_two_swapped_legs_are_named_joint_by_joint(differences):
    found = differences({"joint_ids_map": SWAPPED})
    assert len(found) == 6
    assert (
        found[0]
        == "The joint of action 0 is FR_hip_joint (motor 0) in the file, and FL_hip_joint (motor 3) in the run."
    )


def test_the_orders_of_the_history_and_of_the_terms_are_named(differences, files):
    longer = {"observations": {"last_action": {"history": 2}}}
    same = {"observations.last_action.history_length": 2}
    assert differences(same, **longer) == []
    assert differences(same, **longer, history_order="time") == [
        "The order of the history is term by term with the oldest first in the file, and step by step with the oldest "
        "first in the run."
    ]
    (found,) = differences({"observations": dict(reversed(config_in(files)["observations"].items()))})
    assert found.startswith("The order of the observations is last_action, joint_vel_rel")


def test_terms_in_a_group_are_the_same_terms(differences, files):
    assert differences({"observations": {"obs": config_in(files)["observations"]}}) == []


def test_rounding_and_clips_that_never_act_are_no_differences(differences):
    rounded = {"damping": [2.6] * 12, f"{ACTION}.scale": [0.07] * 12, f"{ACTION}.clip": [[-100, 100]] * 12}
    assert differences(rounded, damping=2.558, action_scale=0.075, default_pose={".*_calf_joint": -1.4316}) == []


@given(st.floats(0.1, 2000), st.sampled_from([2, 3, 6]))
def test_a_gain_may_be_rounded_but_not_be_a_tenth_off(gain, digits):
    assert _is_same_gain(float(f"{gain:.{max(digits, 3 * (gain >= 99))}g}"), gain) or f"{gain:.3g}".endswith("5")
    assert not _is_same_gain(gain * 1.1, gain)


@pytest.mark.parametrize(
    ("changes", "told"),
    [
        ({"joint_ids_map": GONE}, "is neither"),
        ({"step_dt": GONE}, "step_dt"),
        ({"joint_ids_map.0": 0}, "number once"),
        ({"actions.JointVelocityAction": {"scale": [1] * 12}}, "has JointPositionAction and JointVelocityAction"),
    ],
)
def test_a_file_that_cannot_be_compared_is_refused(differences, changes, told):
    with pytest.raises(UsageError, match=told):
        differences(changes)


def test_a_file_alone_earns_no_ship_and_keeps_one_that_a_limit_has_earned(run, files):
    deploy = f"deploy={files / 'params' / 'deploy.yaml'}"
    output = succeeds("check", run, deploy, *FEW)
    assert not says_ship(output)
    assert "shows nothing of how well it does" in output
    assert run_cli("check", run, IMPOSSIBLE, *FEW)[0] == 3
    assert "Do not ship" in succeeds("check", run, deploy, *FEW)
    succeeds("check", run, LOOSE, *FEW)
    wrong = edited(config_in(files), files / "wrong.yaml", {"joint_ids_map": SWAPPED})
    status, output = run_cli("check", run, f"deploy={wrong}", *FEW)
    assert status == 3
    assert output.count("The joint of action") == 6 + 2, "all in the table, and two in the verdict"
    assert "Do not ship" in output
    assert f"Ship. It passed its check: {LOOSE}, deploy=" in succeeds("check", run, f"deploy={files}", *FEW)


def test_a_folder_that_holds_an_earlier_best_fails_though_its_file_is_right(run, files):
    save(run, 400, blind_walker(0.001))
    status, output = run_cli("check", run / "model_400.pt", LOOSE, f"deploy={files}", *FEW)
    assert status == 3
    assert "exported from model_350.pt, with other weights" in output
    assert "its ONNX file must" not in output


def test_a_file_that_passes_mends_only_a_check_that_failed_on_a_file(tmp_path):
    def last_after(**rows):
        out = OutFolder(tmp_path)
        for passed, own in ((False, rows), (True, {"deploy": True})):
            judged = [Requirement(name, True, "", "", 1).judgement(0, [int(met)] * 2, 1) for name, met in own.items()]
            check = {"weights": "w", "wiring": "x", "settings_id": "s", "passed": passed, "requirements": judged}
            record_check(out, check)
        return last_check(out, "w", "x")["passed"]

    assert last_after(baseline=True, deploy=False)
    assert not last_after(baseline=False, deploy=False)
    assert not last_after(baseline=True)


@pytest.mark.slow
def test_a_file_in_the_run_that_disagrees_with_training_is_in_the_verdict_unasked(run, files):
    path = edited(config_in(files), run / "params" / "deploy.yaml", {"stiffness.5": 30.0})
    told = "params/deploy.yaml is not wired as the run is. The stiffness of FL_calf_joint is 30 in the file"
    assert told in succeeds("play", run, "headless=True", *FEW)
    status, output = run_cli("check", run, LOOSE, *FEW)
    assert status == 3
    assert output.count(told) == 1
    output = succeeds("check", run, LOOSE, f"deploy={files}", *FEW)
    assert f"Ship. {told}" in output
    edited(config_in(files), path, {})
    succeeds("report", run)
    assert "params/deploy.yaml has changed since" in (run / "eval" / "report.html").read_text()
    assert "params/deploy.yaml" not in succeeds("check", run, LOOSE, *FEW)


@pytest.mark.slow
def test_a_file_that_only_the_users_own_change_outdates_is_named_and_fails_no_check(run, files):
    edited(config_in(files), run / "params" / "deploy.yaml", {})
    succeeds("play", run, "headless=True", *FEW, "eval.task.stiffness=15")
    assert "is 16 in the file, and 15 in the run" in succeeds("check", run, LOOSE, *FEW)


def test_a_config_of_rl_sar_is_compared_by_its_own_names_of_joints(exported_once, tmp_path):
    base = {"dt": 0.005, "decimation": 4, "num_of_dofs": 12, "joint_names": SDK_ORDER, "torque_limits": [15] * 12}
    (tmp_path / "base.yaml").write_text(yaml.safe_dump({"dog": base}))
    (tmp_path / "mine").mkdir()
    ours, resolved = config_in(exported_once / "files"), resolve(make_job(str(exported_once / "run"), {}))
    config = {
        "observations": ["ang_vel", "gravity_vec", "commands", "dof_pos", "dof_vel", "actions"],
        **dict.fromkeys(("ang_vel_scale", "dof_pos_scale", "dof_vel_scale"), 1.0),
        **{
            "commands_scale": [1, 1, 1],
            "clip_obs": 100,
            "clip_actions_lower": [-1] * 12,
            "clip_actions_upper": [1] * 12,
        },
        **{"rl_kp": ours["stiffness"], "rl_kd": ours["damping"], "action_scale": [0.7] * 12},
        **{"default_dof_pos": ours["default_joint_pos"], "joint_mapping": ours["joint_ids_map"]},
    }

    def compare(**changes):
        path = edited({"dog/mine": {**config, **changes}}, tmp_path / "mine" / "config.yaml", {})
        return judge_file(resolved, str(path))["differences"]

    assert compare() == []
    assert len(compare(joint_mapping=SWAPPED)) == 6
    assert compare(rl_kp=[16, 20, *[16] * 10]) == [
        "The stiffness of FR_hip_joint is 20 in the file, and 16 in the run."
    ]
    assert compare(decimation=2) == ["The control period is 0.01 s in the file, and 0.02 s in the run."]
    assert compare(clip_actions_lower=[]) == ["The clip of the actions is none in the file, and 1 in the run."]

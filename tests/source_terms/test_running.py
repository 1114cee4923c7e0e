"""How a project's terms are found, kept apart, reset and refused."""

import shutil
import sys
from pathlib import Path

import pytest
import torch
import yaml

import isaac_eval
from isaac_eval.errors import UsageError
from isaac_eval.tasks.rebuilt import registry, task_file
from tests.robots import quadruped, runs
from tests.robots.building import read_file
from tests.source_terms.runs import PROJECT, by_term, env_for, own, rebuilt, stumble
from tests.support import run_cli, scores

EASED = {"commands.base_velocity.class_type": "my_lab.mdp.commands:EasedVelocityCommand"}
STRAYED = {"terminations.strayed": {**own("strayed", metres=0.5), "time_out": False}}
OFFSET = {"events.offset": {**own("draw_leg_offset", offset=0.25), "mode": "reset"}}


def copy_of_project(folder):
    return Path(shutil.copytree(PROJECT, folder / "checkout"))


def test_nothing_is_written_or_imported_and_no_init_is_run(tmp_path):
    checkout = copy_of_project(tmp_path)
    before = sorted(checkout.rglob("*"))
    task = rebuilt(tmp_path, {"clock": own("clock"), "gravity": own("gravity")}, EASED, source=(str(checkout),))
    assert task.task.observe().shape == (1, 53)
    assert sorted(checkout.rglob("*")) == before
    assert not {"my_lab", "isaaclab"} & sys.modules.keys()
    assert "the observation clock, the observation gravity" in " ".join(task.assumptions())
    assert "uniform velocity command that it extends, without its own _update_command" in " ".join(task.assumptions())


def test_a_file_with_a_byte_order_mark_and_crlf_is_the_same_code(tmp_path):
    checkout = copy_of_project(tmp_path)
    for path in checkout.rglob("*.py"):
        path.write_bytes(b"\xef\xbb\xbf" + path.read_bytes().replace(b"\n", b"\r\n"))
    assert rebuilt(tmp_path, {"clock": own("clock")}, source=(str(checkout),)).task.observe()[0, 48:].tolist() == [0, 1]


def test_a_class_is_called_once_a_step_and_reset_only_where_an_episode_starts(tmp_path):
    env = env_for(
        rebuilt(tmp_path, {"calls": own("Counter", step=1), "new": own("reading", path="env.reset_buf")}, STRAYED)
    )
    assert stumble(env, 2)["calls"].flatten().tolist() == [3, 3, 3]
    env.task.qpos[1, 0] = 0.6
    step = env.step(torch.zeros(3, 12))
    assert step.terminated.tolist() == [False, True, False]
    assert by_term(env, step.observation)["calls"].flatten().tolist() == [4, 1, 4]
    assert by_term(env, step.observation)["new"].flatten().tolist() == [0, 1, 0]
    assert stumble(env, 1)["calls"].flatten().tolist() == [5, 2, 5]


def test_a_fall_in_one_env_moves_no_count_that_a_term_keeps_for_another(tmp_path):
    env = env_for(rebuilt(tmp_path, {"ticks": own("ticks")}, STRAYED))
    before = stumble(env, 1)["ticks"][0]
    env.task.qpos[1, 0] = 0.6
    assert env.step(torch.zeros(3, 12)).terminated.tolist() == [False, True, False]
    assert (stumble(env, 1)["ticks"][0] - before).tolist() == [2, 2, 2]


def test_a_term_that_exits_is_refused_by_name(tmp_path):
    with pytest.raises(UsageError, match="gives_up, since it raises SystemExit: no simulator"):
        _ = rebuilt(tmp_path, {"exit": own("gives_up")}).task


def test_a_rollout_repeats_whatever_its_terms_keep_or_draw(tmp_path):
    stride = {"class_type": "my_lab.mdp.commands:StrideCommand", "resampling_time_range": (0.03, 0.05)}
    terms = {"wander": own("wander"), "stride": runs.observation("generated_commands")}
    terms["stride"]["params"] = {"command_name": "stride"}
    env = env_for(rebuilt(tmp_path, terms, {"commands.stride": {**stride, "ranges": {"stride": (2.0, 3.0)}}}))
    outer, played = torch.get_rng_state(), []
    for seed in (1, 2, 1):
        first = by_term(env, env.reset(seed))
        played.append(torch.cat([values[name] for values in (first, stumble(env)) for name in terms], dim=1))
    assert torch.equal(played[0], played[2])
    assert (played[0] != played[1]).all()
    assert (played[0][:, 1] != played[0][:, 3]).all()
    assert (played[0][:, 1::2] - 2.5).abs().max() <= 0.5
    assert torch.equal(torch.get_rng_state(), outer)


def test_the_model_has_contact_sensors_only_for_a_term_that_reads_them(tmp_path):
    feeling = own("reading", path="env.scene['contact_forces'].data.net_forces_w")
    assert rebuilt(tmp_path, {"touch": feeling}).task.built.sensors.of_run.recorded
    assert not rebuilt(tmp_path, {"clock": own("clock")}).task.built.sensors.of_run.recorded


def test_an_event_whose_state_a_term_reads_is_run_too(tmp_path):
    task = rebuilt(tmp_path, {"offset": own("leg_offset")}, OFFSET)
    assert task.task.observe()[0, 48:].tolist() == [0.25]
    assert "event offset is run only for the sake of env.leg_offset" in " ".join(task.assumptions())


@pytest.mark.parametrize(
    ("term", "edits", "message"),
    [
        (own("masses_or_zeros"), {}, r'env.scene\["robot"\].root_physx_view, which has no answer'),
        (own("leg_offset"), {}, "env.leg_offset, which only the project's draw_leg_offset sets"),
        (own("leg_offset"), {**OFFSET, "events.offset.mode": "interval"}, "the interval event offset changes"),
        (own("distance"), EASED, "env.distance, which the project's EasedVelocityCommand also sets"),
        (own("plotted"), {}, "No module named 'no_such_plotting_package'"),
        (own("marked"), {}, r"MARKERS, which line \d+ .* isaaclab.markers.VisualizationMarkers"),
        (
            own("reading", path="getattr(env.command_manager.get_term('base_velocity'), 'eased', 0)"),
            EASED,
            r"\)\.eased",
        ),
        (own("reading", path="env.scene['ball'].data"), {"scene.ball": {"init_state": {}}}, r'env.scene\["ball"\]'),
        (own("reading", path="1 / 0"), {}, r"ZeroDivisionError.*line \d+ of observations.py"),
        (own("reading", path="3"), {}, "no tensor with a row for each"),
        (own("angles", asset_cfg=runs.entity(joint_names="neck")), {}, "matches neck"),
        (own("clock", period=1), {}, "unexpected keyword argument 'period'"),
        ({"func": "lambda env: env.num_envs", "params": {}}, {}, "lambda"),
    ],
)
def test_what_has_no_answer_is_refused_by_name(tmp_path, term, edits, message):
    with pytest.raises(UsageError, match=message):
        _ = rebuilt(tmp_path, {"odd": term}, edits).task


@pytest.mark.parametrize("more", [{}, {"scene.robot.actuators.legs.class_type": "my_lab.motors:Belt"}])
def test_all_that_is_still_missing_is_in_one_message(tmp_path, more):
    terms = {"fine": own("clock"), "gone": own("renamed"), "far": {"func": "other_lab.mdp:height", "params": {}}}
    with pytest.raises(UsageError) as refusal:
        _ = rebuilt(tmp_path, terms, more).task
    for words in ("defines no renamed", "source= has no other_lab.mdp", *more.values(), f"{2 + len(more)} parts"):
        assert words in str(refusal.value)
    assert "fine" not in str(refusal.value).replace("defines", "")


@pytest.mark.parametrize(
    ("terms", "edits"), [({"clock": own("clock")}, {}), ({}, EASED), ({"clock": own("clock")}, STRAYED)]
)
def test_without_a_source_the_refusal_suggests_one(tmp_path, terms, edits):
    with pytest.raises(UsageError, match="source="):
        _ = rebuilt(tmp_path, terms, edits, source=()).task


def test_a_task_file_runs_no_code_unless_the_source_is_named(tmp_path):
    task = rebuilt(tmp_path, {"clock": own("clock")})
    (tmp_path / "task.yaml").write_bytes(task_file.encode(task.reading))
    copied = read_file(tmp_path / "task.yaml", quadruped.write(tmp_path))
    assert copied.digest == task.digest
    with pytest.raises(UsageError, match="no source= is named"):
        _ = copied.task


def test_a_task_whose_unknown_term_is_left_out_has_the_digest_of_one_without_it(tmp_path):
    limit = {"func": "isaaclab.envs.mdp.terminations:joint_pos_out_of_limit", "params": {}}
    without = rebuilt(tmp_path, edits={"terminations.limit": limit}, changes={"terminations.limit": None}, source=())
    assert without.saved.contract.saved_env
    assert without.digest == rebuilt(tmp_path, source=()).digest


def test_a_registered_function_goes_before_the_source(tmp_path, monkeypatch):
    monkeypatch.setattr(registry, "_registered", {kind: {} for kind in registry._registered})
    isaac_eval.register_term("observation", "plotted", lambda robot: robot.command)
    assert rebuilt(tmp_path, {"odd": own("plotted")}).task.observe().shape == (1, 51)


@pytest.mark.slow
def test_the_policy_scores_the_same_with_its_terms_from_the_source(tmp_path):
    saved = runs.isaaclab_env(1.0)
    run, robot = runs.write_run(tmp_path, saved)
    play = ("play", run, robot, *runs.QUICK, "eval.episodes=4", "eval.scenarios.late.delay_ms=10")
    assert run_cli(*play)[0] == 0
    saved["observations"]["policy"].update(
        projected_gravity=own("gravity"), joint_pos_rel=own("angles", asset_cfg=runs.entity())
    )
    (run / "params" / "env.yaml").write_text(yaml.dump(saved, sort_keys=False))
    status, output = run_cli(*play, f"source={PROJECT}")
    assert status == 0, output
    for scenario in ("nominal", "late"):
        standard, sourced = scores(run, scenario=scenario)
        assert sourced["settings_id"] != standard["settings_id"]
        assert sourced["metrics"]["tracking"] == pytest.approx(standard["metrics"]["tracking"], abs=5e-3)
    assert "source=" in run_cli(*play)[1]

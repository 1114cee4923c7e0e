"""`isaac-eval preflight`, its logs, its section of the report, and its figures in a check."""

import csv
import json
import shutil

import numpy as np
import pytest
import torch
from mcap.reader import make_reader

import isaac_eval
from isaac_eval.outputs.preflight.logs import write_logs
from isaac_eval.trees import flatten
from tests.preflight.probing import made_up
from tests.robots import reach
from tests.robots.quadruped import ISAACLAB_ORDER
from tests.robots.runs import isaaclab_env, walker, write_run
from tests.run.walking import CHECK, PLAY, says_ship, stored, succeeds
from tests.source_terms.runs import PROJECT, own
from tests.support import answer_of, make_run, run_cli, save_untrained
from tests.tracking import runs as tracking
from tests.trainers.rsl_rl.saved import save

FEW = "eval.preflight_episodes=2"
MANOEUVRES = ["handover", "stand", "stop", "turn", "speed"]
NOT_SHOWN = "No preflight stands for this best"


def narrow_env():
    """The walker's task with noise on its joints' velocities, and with only two directions to sweep."""
    env = isaaclab_env(1.0)
    env["commands"]["base_velocity"]["ranges"].update(lin_vel_x=(0.0, 0.8), lin_vel_y=(0, 0), ang_vel_z=(0.0, 0.8))
    env["observations"]["policy"]["joint_vel_rel"]["noise"] = {"n_min": -0.5, "n_max": 0.5}
    return env


@pytest.fixture(scope="module")
def flown(tmp_path_factory):
    """(a run after its preflight, the JSON document, the console's text)"""
    run, robot = write_run(tmp_path_factory.mktemp("flown"), narrow_env())
    succeeds("play", run, robot, *PLAY)
    document, text = answer_of("preflight", run, FEW)
    assert document["exit_status"] == 0, text
    return run, document, text


@pytest.fixture
def run(flown, tmp_path):
    return shutil.copytree(flown[0], tmp_path / "run")


def columns(path):
    with path.open(encoding="utf-8-sig") as file:
        names = next(csv.reader(file))
        return dict(zip(names, np.loadtxt(file, delimiter=",").T))


def page(run):
    succeeds("report", run)
    return (run / "eval" / "report.html").read_text()


def test_the_walker_gets_through_every_manoeuvre_and_is_told_what_a_robot_lacks(flown):
    run, document, text = flown
    record = stored(run, "preflight.json")
    assert (record["version"], record["checkpoint"], list(record["manoeuvres"])) == (1, "model_350.pt", MANOEUVRES)
    assert document["manoeuvres"] == record["manoeuvres"]
    assert [each["fall_rate"] for each in record["manoeuvres"].values()] == [0] * 5
    assert all(list(each["joints"]) == ISAACLAB_ORDER for each in record["manoeuvres"].values())
    assert record["manoeuvres"]["stop"]["stop_from"] == pytest.approx(0.8, abs=0.2)
    assert record["manoeuvres"]["turn"]["turn_speed"] == pytest.approx(0.8, abs=0.25)
    assert record["motors"]["FL_calf_joint"] == {"target": "position", "torque_limit": 15, "speed_limit": 25}
    assert "joint_vel_rel, uniform within 0.5" in text
    assert "The policy observes base_lin_vel" in text
    assert not says_ship(text)


@pytest.mark.parametrize("name", ["stand", "stop"])
def test_the_figures_can_be_computed_again_from_the_log(flown, name):
    played, log = flown[1]["manoeuvres"][name], columns(flown[0] / "eval" / "logs" / f"{name}.csv")
    assert np.diff(log["time"]) == pytest.approx(0.005)

    def by_episode(column):
        return log[column].reshape(played["episodes"], -1)

    for joint, figures in played["joints"].items():
        torque = by_episode(f"{joint}/torque")
        mirrored = np.hstack((torque, torque[:, ::-1]))
        is_fast = np.fft.rfftfreq(mirrored.shape[1], 0.005) > 10.0001
        assert figures["chatter"] == pytest.approx(np.fft.irfft(np.fft.rfft(mirrored) * is_fast).std(), rel=0.01)
        assert figures["rms_torque"] == pytest.approx(np.sqrt(np.mean(torque**2)), rel=1e-4)
        assert figures["peak_torque"] == pytest.approx(np.abs(torque).max(), rel=1e-4)
        assert figures["peak_speed"] == pytest.approx(np.abs(log[f"{joint}/velocity"]).max(), rel=1e-4)
        jump = by_episode(f"{joint}/target")[:, 0] - by_episode(f"{joint}/position")[:, 0]
        assert figures["first_step"] == pytest.approx(np.abs(jump).mean(), abs=0.005)
    total = sum(by_episode(f"contact/{foot}/force").sum(1) for foot in played["feet"])
    for foot, figures in played["feet"].items():
        force, slip = by_episode(f"contact/{foot}/force"), by_episode(f"contact/{foot}/slip")
        carried = np.maximum(force.sum(1), total / 8)
        assert figures["slip"] == pytest.approx(np.mean((force * slip).sum(1) / carried), rel=1e-4)
    x, y = by_episode("base/position_x"), by_episode("base/position_y")
    if name == "stand":
        assert played["drift"] == pytest.approx(np.hypot(x[:, -1] - x[:, 0], y[:, -1] - y[:, 0]).mean(), abs=1e-4)
    else:
        assert by_episode("command/x")[0] == pytest.approx(np.repeat([0, 0.8, 0], [200, 600, 600]))


def test_the_official_reader_finds_the_rows_of_the_csv_in_the_mcap(flown):
    logs = flown[0] / "eval" / "logs"
    log = columns(logs / "handover.csv")
    with (logs / "handover.mcap").open("rb") as file:
        reader = make_reader(file, validate_crcs=True)
        schemas, channels, messages = zip(*reader.iter_messages())
        assert next(reader.iter_metadata()).metadata["weights"] == flown[1]["weights"]
    assert (schemas[0].encoding, channels[0].message_encoding) == ("jsonschema", "json")
    assert json.loads(schemas[0].data)["properties"]["FL_calf_joint"]["properties"]["torque"] == {"type": "number"}
    assert [each.log_time for each in messages] == pytest.approx(log["time"] * 1e9)
    for row in (0, 1, len(messages) - 1):
        message = {key.replace(".", "/"): value for key, value in flatten(json.loads(messages[row].data)).items()}
        assert message == {name: values[row] for name, values in log.items()}


@pytest.mark.parametrize("joint", ["=1+1", 'a,"b"', "{0}%s", "knié", "time", "base"])
def test_a_joint_of_any_name_stays_text_in_both_logs(tmp_path, joint):
    episode = made_up(0.02, torque=lambda time: [7])
    episode.joints[0] = joint
    sheet, stream = write_logs(tmp_path, "stand", [episode], {})
    assert columns(sheet)["'" * joint.startswith("=") + f"{joint}/torque"].tolist() == [7] * 4
    with stream.open("rb") as file:
        message = json.loads(next(make_reader(file).iter_messages())[2].data)
    assert message["time"] == 0
    assert message["time_" if joint == "time" else joint]["torque"] == 7


def test_the_report_draws_each_manoeuvre_of_the_best_and_of_no_other_weights(run):
    shown = page(run)
    assert all(f'aria-label="The manoeuvre {name}"' in shown for name in MANOEUVRES)
    assert "The policy observes base_lin_vel" in shown
    (run / "model_350.pt").unlink()
    shutil.rmtree(run / "eval" / "kept")
    record = stored(run, "preflight.json")
    for change, cause in (
        ({"weights": "0" * 64}, "other weights"),
        ({"wiring": "other"}, "other wiring"),
        ({"worst": {"chatter": {"value": "<b>"}}}, "cannot be read"),
        ({"labels": {}}, "cannot be read"),
    ):
        (run / "eval" / "preflight.json").write_text(json.dumps({**record, **change}))
        shown = page(run)
        assert cause in shown
        assert NOT_SHOWN in shown
        assert "The manoeuvre" not in shown


@pytest.mark.slow
def test_a_check_holds_the_worst_joint_to_its_limit(run, flown):
    worst = flown[1]["manoeuvres"]["handover"]["first_step"]
    limits = [f"max.preflight/handover/first_step={worst * 2}", f"max.preflight.handover.first_step={worst / 2}"]
    document, _ = answer_of("check", run, *CHECK, FEW, *limits)
    assert document["exit_status"] == 3
    assert [each["verdict"] for each in document["requirements"]] == ["passed", "failed"]
    assert document["requirements"][0]["value"] == pytest.approx(worst, rel=0.3)


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (["check", "max.preflight/chater=1"], "Did you mean chatter?"),
        (["check", "max.preflight/stnd/chatter=1"], "Did you mean stand?"),
        (["check", "max.preflight/turn/drift=1"], "no figure drift there"),
        (["preflight", "scenario=icy"], "There is no scenario icy"),
        (["preflight", "eval.stress=True"], "Choose one with scenario=NAME"),
        (["preflight", "baseline="], "baseline= is empty"),
        (["preflight", "eval.scenarios.rare.push=1", "eval.scenarios.rare.push_seconds=20"], "would show nothing"),
    ],
)
def test_a_mistake_is_named_and_loses_nothing(run, words, cause):
    before = (run / "eval" / "preflight.json").read_bytes()
    status, output = run_cli(words[0], run, *words[1:])
    assert status == 2
    assert cause in output
    assert (run / "eval" / "preflight.json").read_bytes() == before


def test_a_file_of_the_user_among_the_logs_is_not_replaced(run):
    (run / "eval" / "logs" / "stop.csv").write_text("my measurements")
    status, output = run_cli("preflight", run)
    assert status == 2
    assert "no preflight wrote it" in output
    assert (run / "eval" / "logs" / "stop.csv").read_text() == "my measurements"


def test_a_task_that_is_not_rebuilt_is_refused_before_it_is_scored(tmp_path):
    run = make_run(tmp_path)
    save_untrained(run, 1)
    for words in (["preflight"], ["check", "max.preflight/chatter=1"]):
        status, output = run_cli(words[0], run, *words[1:])
        assert status == 2
        assert "needs a task that is rebuilt" in output
    assert not (run / "eval").exists()


def test_another_family_has_the_handover_and_the_api_leaves_the_callers_state(tmp_path):
    folder, _ = reach.write_run(tmp_path)
    state, threads = torch.get_rng_state(), torch.get_num_threads()
    settings = {"task_file": tmp_path / "reach.yaml", "imports": ["tests.robots.reach"], "preflight_episodes": 2}
    result = isaac_eval.preflight(max(folder.glob("*.pt")), **settings)
    assert list(result["manoeuvres"]) == ["handover"]
    assert result["manoeuvres"]["handover"]["feet"] == {}
    assert result["files"] == [
        str(folder / "eval" / name) for name in ("preflight.json", "logs/handover.csv", "logs/handover.mcap")
    ]
    assert torch.equal(torch.get_rng_state(), state)
    assert torch.get_num_threads() == threads


@pytest.mark.slow
def test_a_tracking_task_has_the_handover_and_its_whole_clip(tmp_path):
    run, words = tracking.write_run(tmp_path, "export")
    document, text = answer_of("preflight", run / "squat.onnx", *words, FEW)
    assert list(document.get("manoeuvres", ())) == ["handover", "clip"], text
    clip, log = document["manoeuvres"]["clip"], columns(run / "eval" / "logs" / "clip.csv")
    assert (clip["fall_rate"], clip["completion"]) == (0, 1)
    assert len(log["time"]) == 2 * tracking.SECONDS * 200
    errors = [log[f"command/{joint} position"][:-4:4] - log[f"{joint}/position"][4::4] for joint in ISAACLAB_ORDER]
    assert clip["joint_error"] == pytest.approx(np.abs(errors).mean(), rel=0.1)


@pytest.mark.slow
def test_a_term_from_the_projects_source_flies_as_the_standard_one_that_it_equals(flown, tmp_path):
    env = narrow_env()
    env["observations"]["policy"]["projected_gravity"].update(own("gravity"))
    run, robot = write_run(tmp_path, env)
    document, text = answer_of("preflight", run / "model_350.pt", robot, f"source={PROJECT}", FEW)
    assert document["exit_status"] == 0, text
    assert [each["fall_rate"] for each in document["manoeuvres"].values()] == [0] * 5
    jumps = [each["manoeuvres"]["handover"]["first_step"] for each in (document, flown[1])]
    assert jumps[0] == pytest.approx(jumps[1], rel=0.2)


@pytest.mark.slow
def test_noise_in_a_scenario_raises_the_chatter_and_other_wiring_is_not_shown_for_the_best(run, flown):
    succeeds("preflight", run, FEW, "eval.scenarios.rough.task.observations.joint_vel_rel.noise=5")
    assert stored(run, "preflight.json")["worst"]["chatter"]["value"] > 1.2 * flown[1]["worst"]["chatter"]["value"]
    assert "The scenario rough is laid over" in page(run)
    for rewired in ("eval.task.stiffness=18", "eval.scenarios.stiff.task.stiffness=18"):
        succeeds("preflight", run, FEW, rewired)
        assert NOT_SHOWN in page(run)


@pytest.mark.slow
def test_a_baseline_plays_the_same_episodes_with_the_same_noise(run, flown, tmp_path):
    env = narrow_env()
    env["observations"]["policy"]["joint_vel_rel"]["noise"] = None
    other, _ = write_run(tmp_path / "other", env)
    document, text = answer_of("preflight", run, FEW, f"baseline={other / 'model_350.pt'}")
    assert document["baseline"]["manoeuvres"] == document["manoeuvres"] == flown[1]["manoeuvres"]
    assert "baseline" in text.partition("the worst")[2].splitlines()[0]


@pytest.mark.slow
def test_a_robot_that_falls_passes_no_limit_however_loose(run):
    save(run, 1, walker(blur=3.0))
    text = succeeds("preflight", run / "model_1.pt", FEW, "eval.scenarios.limp.motor=0.02")
    assert stored(run, "preflight.json")["manoeuvres"]["stop"]["stop_distance"] is None
    assert "It falls in 2 of 2 episodes" in text
    status, output = run_cli(
        "check", run, *CHECK, FEW, "eval.scenarios.limp.motor=0.02", "max.limp.preflight/drift=100"
    )
    assert status == 3
    assert "so they do not show its drift" in output


@pytest.mark.slow
def test_a_check_of_the_preflight_alone_can_earn_ship(run):
    limits = ("max.preflight/chatter=50", "min.preflight/turn_speed=0.1", "min.preflight/stand/FL_calf/load=0")
    assert says_ship(succeeds("check", run, *CHECK, FEW, *limits))

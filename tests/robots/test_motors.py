"""The remotized motor and actuator networks, against plain formulas and against torch's own modules."""

import shutil
import zipfile

import mujoco
import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from torch import nn

import isaac_eval
from isaac_eval.errors import UsageError
from isaac_eval.run.request import make_job
from isaac_eval.run.resolve import resolve
from isaac_eval.tasks.rebuilt import task_file
from isaac_eval.tasks.rebuilt.deployment import deployment
from isaac_eval.trees import merge, nest
from tests.robots import actuator_nets, files, quadruped, runs
from tests.robots.building import env_of, read_file, read_saved
from tests.support import checkout_in

LEGS = runs.isaaclab_env()["scene"]["robot"]["actuators"]["legs"]
TABLE = [[-2.5, -20.0, 1.0], [-1.6, -30.0, 6.0], [-1.2, -28.0, 4.0], [-0.8, -20.0, 0.5]]
CURVE = {"saturation_effort": 9.0, "effort_limit": 6.0, "velocity_limit": 7.5}
INPUTS = {"input_order": "vel_pos", "pos_scale": -2.0, "vel_scale": 0.5, "torque_scale": 30.0}


def actuator(kind, **keys):
    return {**LEGS, "class_type": f"isaaclab.actuators.actuator_pd:{kind}", **keys}


def network(file, kind="ActuatorNetLSTM", **keys):
    return actuator(kind, network_file=str(file), stiffness=None, damping=None, **{**CURVE, **keys})


def knees(table=TABLE, joints=".*_calf_joint"):
    return actuator("RemotizedPDActuator", joint_names_expr=[joints], joint_parameter_lookup=table)


def saved_with(**actuators):
    saved = runs.isaaclab_env()
    saved["scene"]["robot"]["actuators"] = actuators
    return saved


@pytest.fixture(scope="module")
def nets(tmp_path_factory):
    folder = tmp_path_factory.mktemp("nets")
    names = ("lstm", "mlp", "pd_controller")
    return {name: actuator_nets.save(getattr(actuator_nets, name)(), folder / f"{name}.pt") for name in names}


def torques(task, target, position, velocity):
    """What MuJoCo applies to each joint in one physics step."""
    task.qpos[:, task.position_columns], task.qvel[:, task.velocity_columns] = position, velocity
    controls = task.actuators.controls(nn.functional.pad(target, (0, task.model.nu - target.shape[1])))
    data, rows = mujoco.MjData(task.model), []
    for data.qpos[:], data.qvel[:], data.ctrl[:] in zip(task.qpos, task.qvel, controls):
        mujoco.mj_forward(task.model, data)
        rows.append(data.qfrc_actuator[task.velocity_columns])
    return torch.tensor(np.array(rows), dtype=torch.float32)


def states(steps=6):
    """Targets, positions and velocities, each (3, 12), for some physics steps."""
    return torch.randn(steps, 3, 3, 12, generator=torch.Generator().manual_seed(0)) * torch.tensor(
        [[[1]], [[1]], [[5]]]
    )


def on_the_curve(torque, velocity):
    return torque.clamp(9 * (-1 - velocity / 7.5), 9 * (1 - velocity / 7.5)).clamp(-6, 6)


@pytest.fixture(scope="module")
def remotized(tmp_path_factory):
    saved = saved_with(legs={**LEGS, "joint_names_expr": [".*_(hip|thigh)_joint"]}, knees=knees())
    return env_of(read_saved(tmp_path_factory.mktemp("knees"), saved).contract)


@settings(max_examples=25)
@given(st.floats(-3, 0), st.floats(-1, 1), st.floats(-10, 10))
def test_a_remotized_motor_is_a_pd_motor_within_its_tables_limit(remotized, angle, error, velocity):
    angles, _, limits = np.transpose(TABLE)
    limit = np.interp(angle, angles, limits)
    found = torques(remotized.task, *(torch.full((3, 12), value) for value in (angle + error, angle, velocity)))
    expected = np.clip(runs.STIFFNESS * error - runs.DAMPING * velocity, -limit, limit)
    np.testing.assert_allclose(found[:, 8:], expected, atol=1e-4)


def test_a_remotized_motor_at_its_tables_limit_counts_as_saturated(remotized):
    remotized.reset(0)
    remotized.step(torch.tensor([[0.0] * 8 + [9.0] * 4] * 3))
    assert remotized.task.actuators.at_limit()[0].tolist() == [False] * 8 + [True] * 4
    assert not remotized.is_users_code


def test_motors_with_other_tables_are_numbered_and_survive_the_task_file(tmp_path):
    saved = saved_with(front=knees(joints="F.*"), left=knees(TABLE[1:], "RL.*"), right=knees(joints="RR.*"))
    rebuilt = read_saved(tmp_path, saved)
    assert rebuilt.task.built.motors.kinds[:4] == ["remotized", "remotized", "remotized_2", "remotized"]
    (tmp_path / "task.yaml").write_bytes(task_file.encode(rebuilt.reading))
    assert read_file(tmp_path / "task.yaml", quadruped.write(tmp_path)).digest == rebuilt.digest


def test_an_lstm_gives_its_modules_torques_and_forgets_at_a_reset(tmp_path, nets):
    env, module = env_of(read_saved(tmp_path, saved_with(legs=network(nets["lstm"]))).contract), actuator_nets.lstm()
    for _ in range(2):
        env.reset(0)
        memory = torch.zeros(2, 36, 5), torch.zeros(2, 36, 5)
        for target, position, velocity in states():
            wanted, memory = module(torch.stack((target - position, velocity), 2).view(36, 1, 2), memory)
            expected = on_the_curve(wanted.view(3, 12), velocity)
            torch.testing.assert_close(torques(env.task, target, position, velocity), expected, atol=1e-4, rtol=0)
    assert 0 < (expected != wanted.view(3, 12)).float().mean() < 1


def mjlabs_mlp(file):
    keys = {"target_names_expr": [".*"], "network_file": str(file), "history_length": 3, "stiffness": 0, "damping": 0}
    return merge(
        files.mjlab_env(), nest({"scene.entities.robot.articulation.actuators": [{**keys, **CURVE, **INPUTS}]})
    )


@pytest.mark.parametrize("tool", ["isaaclab", "mjlab"])
def test_an_mlp_gives_its_modules_torques_on_the_steps_that_it_takes(tmp_path, nets, tool):
    ages, module, seen = [0, 2, 3] if tool == "isaaclab" else [0, 1, 2], actuator_nets.mlp(), []
    of_isaac_lab = saved_with(legs=network(nets["mlp"], "ActuatorNetMLP", input_idx=ages, **INPUTS))
    saved = of_isaac_lab if tool == "isaaclab" else mjlabs_mlp(nets["mlp"])
    task = env_of(read_saved(tmp_path, saved, robot=files.write_mjcf(tmp_path)).contract).task
    for target, position, velocity in states():
        now = torch.stack((0.5 * velocity, -2 * (target - position)), 2)
        seen = [now, *(seen or [now * (tool == "mjlab")] * 3)]
        wanted = 30 * module(torch.stack([seen[age] for age in ages], 3).flatten(2))[..., 0]
        found = torques(task, target, position, velocity)
        torch.testing.assert_close(found, on_the_curve(wanted, velocity), atol=1e-4, rtol=0)


class Normalised(nn.Module):
    def __init__(self):
        super().__init__()
        self.register_buffer("mean", torch.arange(6.0))
        self.body = actuator_nets.mlp(activation=nn.Sequential(nn.Dropout(), nn.LeakyReLU(0.3, inplace=True)))

    def forward(self, x):
        return self.body((x - self.mean) / 4.0) + 0.5


def mlp_task(folder, module, traced=False):
    file = actuator_nets.save(module, folder / "net.pt", torch.zeros(1, 6) if traced else None)
    changes = {"motor": "network", "actuator_network": str(file), "motor_params.network.history": [0, 1, 2]}
    return read_saved(folder, changes=changes).task


@pytest.mark.parametrize(
    ("module", "traced"),
    [
        (actuator_nets.mlp(activation=nn.Sequential(nn.ELU(0.5), nn.Softplus(2), nn.Tanh())), False),
        (actuator_nets.mlp(activation=nn.Sequential(nn.ELU(), nn.ReLU(), nn.SiLU())), True),
        (Normalised(), False),
    ],
    ids=["scripted", "traced", "normalised"],
)
def test_the_usual_layers_are_read_with_their_constants(tmp_path, module, traced):
    target, position, velocity = states(1)[0, :, :1]
    found = torques(mlp_task(tmp_path, module, traced), target, position, velocity)
    inputs = nn.functional.pad(torch.stack((target - position, velocity), 2).unsqueeze(3), (0, 2)).flatten(2)
    torch.testing.assert_close(found, module(inputs)[..., 0], atol=1e-5, rtol=0)


@pytest.mark.parametrize(
    ("activation", "message"),
    [(actuator_nets.Chosen("swish"), "calls torch.mul"), (nn.LayerNorm(8), "layer_norm")],
)
def test_a_network_that_is_no_plain_chain_is_refused_by_what_it_calls(tmp_path, activation, message):
    with pytest.raises(UsageError, match=f"{message}.*function of your own"):
        mlp_task(tmp_path, actuator_nets.mlp(activation=activation))


def test_a_networks_file_is_never_loaded_as_a_program(tmp_path, nets, monkeypatch):
    monkeypatch.delattr(torch.jit, "load")
    with zipfile.ZipFile(nets["lstm"]) as whole, zipfile.ZipFile(tmp_path / "printing.pt", "w") as edited:
        for name in whole.namelist():
            edited.writestr(name, whole.read(name).replace(b"torch.squeeze(", b"print("))
    assert read_saved(tmp_path, saved_with(legs=network(nets["lstm"]))).task.built.motors.is_network.all()
    with pytest.raises(UsageError, match="calls print"):
        _ = read_saved(tmp_path, saved_with(legs=network(tmp_path / "printing.pt"))).task


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (lambda whole: b"", "empty"),
        (lambda whole: whole[:900], "truncated"),
        (lambda whole: b"version 1", "not the zip"),
    ],
)
def test_a_damaged_file_is_refused_with_the_cause(tmp_path, nets, content, message):
    (tmp_path / "net.pt").write_bytes(content(nets["lstm"].read_bytes()))
    with pytest.raises(UsageError, match=rf"net.pt: .*{message}"):
        _ = read_saved(tmp_path, saved_with(legs=network(tmp_path / "net.pt"))).task


@pytest.mark.parametrize(
    ("name", "changes", "message"),
    [
        ("mlp", {}, "does not turn 2 numbers into one torque"),
        ("lstm", {"stiffness": 30}, "stiffness would change nothing"),
        ("lstm", {"action": "velocity"}, "follows positions"),
        ("lstm", {"motor_params.network.history": [-1]}, "history needs"),
        ("lstm", {"motor": "remotized", "stiffness": 9, "damping": 1}, "missing required field `limits`"),
    ],
)
def test_a_motor_that_cannot_be_played_is_refused(tmp_path, nets, name, changes, message):
    with pytest.raises(UsageError, match=message):
        _ = read_saved(tmp_path, saved_with(legs=network(nets[name])), changes).task


def play(contract, warp=False, **scenario):
    env = env_of(contract, 2, warp)
    env.tune_block(slice(None), **{"friction": 1, "mass": 1, "motor": 1, **scenario})
    env.reset(0)
    return [env.step(torch.full((2, 12), 0.4)) for _ in range(8)][-1]


@pytest.mark.parametrize("scenario", [{}, {"motor": 0.5, "delay_ms": 15}])
def test_a_network_that_is_a_pd_controller_plays_as_the_ideal_motor_in_any_scenario(tmp_path, nets, scenario):
    changes = {"motor": "network", "actuator_network": str(nets["pd_controller"])}
    learnt, ideal = (
        play(read_saved(tmp_path, changes={**each, "effort_limit": 2}).contract, **scenario)
        for each in (changes, {"motor": "ideal"})
    )
    torch.testing.assert_close(learnt.observation, ideal.observation, atol=1e-3, rtol=0)
    torch.testing.assert_close(learnt.metrics["torque_saturation"], ideal.metrics["torque_saturation"])
    assert ideal.metrics["torque_saturation"].min() > 0


@pytest.mark.slow
def test_both_back_ends_play_a_network_and_a_remotized_motor_alike(tmp_path, nets):
    saved = saved_with(legs=network(nets["lstm"], joint_names_expr=[".*_(hip|thigh)_joint"]), knees=knees())
    contract = read_saved(tmp_path, saved).contract
    torch.testing.assert_close(play(contract, warp=True).observation, play(contract).observation, atol=0.02, rtol=0)


def test_a_networks_content_counts_in_the_settings_and_its_place_does_not(tmp_path, nets):
    run, robot = runs.write_run(tmp_path, saved_with(legs=network("https://example.org/anydrive.pt")))

    def resolved(**settings):
        return resolve(make_job(run, {"robot": robot.partition("=")[2], **settings}))

    with pytest.raises(UsageError, match=r"example\.org/anydrive\.pt is not on this machine.*actuator_network=FILE"):
        resolved().check_fit()
    copy = str(shutil.copy(nets["lstm"], tmp_path / "copy.pt"))
    first, moved = resolved(actuator_network=str(nets["lstm"])), resolved(actuator_network=copy)
    assert (moved.settings_id, moved.wiring) == (first.settings_id, first.wiring)
    actuator_nets.save(actuator_nets.lstm(seed=1), copy)
    other = resolved(actuator_network=copy)
    assert other.settings_id != first.settings_id
    assert other.wiring != first.wiring
    exported = deployment(first.rebuilt.task)
    assert (exported["motor"][0], exported["stiffness"][0], exported["damping"][0]) == ("network", None, None)


@pytest.mark.parametrize("given", [True, False])
def test_anymals_preset_takes_its_network_where_it_is_given_one(tmp_path, nets, given):
    run, _ = runs.write_run(tmp_path, env=False)
    settings = {"robot": str(quadruped.write(tmp_path, files.anymal_urdf())), "task": "anymal_c_flat"}
    rebuilt = resolve(make_job(run, {**settings, "actuator_network": str(nets["lstm"]) * given})).rebuilt
    assert set(rebuilt.task.built.motors.kinds) == {"network" if given else "ideal"}
    assert ("stands in" in " ".join(rebuilt.assumptions())) != given


@pytest.mark.slow
def test_anymals_preset_stands_on_its_published_network_as_on_the_gains_that_it_learnt(tmp_path):
    resources = checkout_in("LEGGED_GYM") / "resources"
    run, _ = runs.write_run(tmp_path, env=False)
    settings = {"robot": str(resources / "robots/anymal_c/urdf/anymal_c.urdf"), "task": "anymal_c_flat"}
    heights = []
    for network_file in (str(resources / "actuator_nets/anydrive_v3_lstm.pt"), ""):
        env = env_of(resolve(make_job(run, {**settings, "actuator_network": network_file})).rebuilt.contract)
        assert not any(env.step(torch.zeros(3, 12)).terminated.any() for _ in range(150))
        assert env.task.qvel[:, :3].abs().max() < 0.1
        heights.append(env.task.qpos[:, 2].tolist())
    assert heights[0] == pytest.approx(heights[1], abs=0.05)  # the real drive sags up to 3 cm less


def test_a_network_is_refused_for_a_task_that_has_none(tmp_path, nets):
    with pytest.raises(UsageError, match="no motor of this task is a network"):
        _ = read_saved(tmp_path, changes={"actuator_network": str(nets["lstm"])}).task


def test_a_task_file_finds_its_network_beside_it(tmp_path, nets):
    reading = read_saved(tmp_path, saved_with(legs=network("beside.pt"))).reading
    (tmp_path / "task.yaml").write_bytes(task_file.encode(reading))
    shutil.copy(nets["lstm"], tmp_path / "beside.pt")
    assert read_file(tmp_path / "task.yaml", quadruped.write(tmp_path)).task.built.motors.is_network.all()


def test_a_stand_in_for_a_network_is_the_task_that_it_was_before_networks_were_known(tmp_path):
    gains = {"motor": "ideal", "stiffness": 20, "damping": 0.5}
    unknown = {**network("gone.pt"), "class_type": "my_robot:Net"}
    digests = [read_saved(tmp_path, saved_with(legs=each), gains).digest for each in (network("gone.pt"), unknown)]
    assert digests[0] == digests[1]


def test_a_users_function_goes_before_the_standard_motor(tmp_path):
    isaac_eval.register_term("motor", "ActuatorNetLSTM", lambda motor: motor.pd_torque)
    assert read_saved(tmp_path, saved_with(legs=network("gone.pt"))).task.built.motors.is_registered.all()


def test_gains_that_are_left_to_the_usd_file_are_those_of_the_models_servos(tmp_path):
    model = files.mjcf().replace("<motor ", '<position kp="12" kv="0.3" ')
    saved = saved_with(legs={**LEGS, "stiffness": None, "damping": None})
    rebuilt = read_saved(tmp_path, saved, robot=files.write_mjcf(tmp_path, model))
    assert (rebuilt.contract.stiffness, rebuilt.contract.damping) == (12, 0.3)
    assert "USD" in " ".join(rebuilt.assumptions())

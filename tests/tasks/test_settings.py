import copy
import math
import subprocess
import sys
from pathlib import Path

import pytest
import torch
import yaml

from isaac_eval.errors import UsageError
from isaac_eval.tasks.registry import default_settings, task_names
from isaac_eval.tasks.settings import resolve_settings
from tests.envs.contract import flat, play
from tests.support import make_run, run_cli, save_untrained
from tests.tasks.building import TASKS, build


def nested(path, value):
    for key in reversed(path.split(".")):
        value = {key: value}
    return value


def leaves(settings, path=()):
    for key, value in settings.items():
        yield from leaves(value, (*path, key)) if isinstance(value, dict) else [((*path, key), value)]


def test_the_registry_loads_neither_torch_nor_mujoco():
    code = (
        "import sys; from isaac_eval.tasks import registry as r; [r.default_settings(n) for n in r.task_names()];"
        "sys.exit(bool({'torch', 'mujoco'} & set(sys.modules)))"
    )
    subprocess.run([sys.executable, "-c", code], check=True, cwd=Path(__file__).parents[2])


@pytest.mark.parametrize("name", TASKS)
def test_defaults_are_plain_data(name):
    assert name in task_names()
    assert "numEnvs" not in default_settings(name)["env"]
    assert "${" not in repr(default_settings(name))


@pytest.mark.parametrize("name", TASKS)
def test_every_setting_has_an_effect(name):
    def outcome(settings):
        env = build(name, num_envs=4, sim=settings["sim"], **settings["env"])
        env.push(torch.tensor([[0.0, 0.0, -3.0], *[[0.0] * 3] * 3]))
        steps = play(env, 70)
        return torch.stack([torch.cat((flat(step.observation), step.reward[:, None]), dim=1) for step in steps])

    defaults = {section: default_settings(name)[section] for section in ("env", "sim")}
    if name == "Ant":
        defaults["env"]["terminationHeight"] = 0.42  # so that the one that is pushed down falls
    nominal = outcome(defaults)
    for (*sections, key), value in leaves(defaults):
        settings = branch = copy.deepcopy(defaults)
        for section in sections:
            branch = branch[section]
        if isinstance(value, list):
            branch[key] = [part / 2 for part in value]
        else:
            branch[key] = value / 10 if isinstance(value, float) else 3
        assert not torch.equal(outcome(settings), nominal), key


@pytest.mark.parametrize(
    ("path", "value"),
    [
        ("env.episodeLength", 0),
        ("env.episodeLength", 2.5),
        ("env.episodeLength", 10**400),
        ("env.controlFrequencyInv", True),
        ("env.clipActions", -1),
        ("env.upWeight", "${oops}"),
        ("env.upWeight", math.nan),
        ("env.plane", 1.0),
        ("env.plane.dynamicFriction", -0.1),
        ("sim.dt", 0),
        ("sim.substeps", 0),
        ("sim.gravity", [0, -9.81]),
        ("sim.up_axis", "y"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_a_bad_value_is_refused_by_name(path, value):
    with pytest.raises(UsageError, match=f"task.{path} is"):
        resolve_settings("Ant", nested(path, value), "isaacgym")


@pytest.mark.parametrize(
    ("path", "value", "message"),
    [
        ("task.randomize", True, "no domain randomisation"),
        ("domain_randomization.randomize", True, "no domain randomisation"),
        ("env.asset.assetFileName", "mjcf/six_legs.xml", "six_legs.xml"),
        ("env.plane.restitution", 0.5, "does not bounce"),
        ("env.upWieght", 1.0, "Did you mean upWeight?"),
    ],
)
def test_what_cannot_be_honoured_is_said(path, value, message, caplog):
    resolve_settings("Ant", nested(path, value), "isaacgym")
    assert message in caplog.text


def test_missing_keys_take_defaults_and_physx_keys_pass_in_silence(caplog):
    saved = {
        "env": {"numEnvs": "${x}", "envSpacing": 5, "upWeight": 0.3, "asset": {"assetFileName": "mjcf/nv_ant.xml"}},
        "sim": {"physx": {"num_threads": "${....num_threads}"}, "up_axis": "z"},
        "task": {"randomize": False},
    }
    expected = {**default_settings("Ant")["env"], "upWeight": 0.3, "variant": "builtin"}
    assert resolve_settings("Ant", saved, "isaacgym")["env"] == expected
    assert not caplog.records


@pytest.mark.parametrize(
    ("origin", "name"), [("omniisaacgym", "Humanoid"), ("isaaclab", "Ant"), ("isaaclab", "Cartpole")]
)
def test_another_task_of_the_same_name_is_refused(origin, name):
    with pytest.raises(UsageError, match=f"The {name} of .* would mean nothing"):
        resolve_settings(name, {}, origin)


def test_omniverse_cartpoles_start_as_widely_as_they_were_trained():
    assert resolve_settings("Cartpole", {}, "omniisaacgym")["env"]["startSpread"][:3] == [1.0, 0.5, math.pi / 8]


def test_an_unknown_task_gets_a_suggestion():
    with pytest.raises(UsageError, match="Did you mean Ant"):
        default_settings("ant")


@pytest.mark.parametrize(("path", "value"), [("env.controlFrequencyInv", 10**6), ("sim.dt", 1e4), ("sim.dt", 1e-5)])
def test_a_control_step_that_would_hang_or_fill_the_memory_is_refused(path, value):
    with pytest.raises(UsageError, match=path):
        build("Cartpole", **{"sim": {"dt": value}} if path == "sim.dt" else {"controlFrequencyInv": value})


def test_a_scenarios_key_that_the_built_in_task_never_reads_is_refused(tmp_path):
    run = make_run(tmp_path)
    saved = yaml.safe_load((run / "config.yaml").read_text())
    saved["task"]["task"] = {"randomize": False}
    (run / "config.yaml").write_text(yaml.dump(saved))
    save_untrained(run, 1)
    words = "headless=True", "eval.episodes=2", "eval.retest_episodes=0", "eval.scenarios.a.task.task.randomize=True"
    status, output = run_cli("play", run, *words)
    assert status == 2, output
    assert "eval.scenarios.a.task.task.randomize would change nothing" in output

import contextlib
import importlib.util
import sys
from pathlib import Path

import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st
from omegaconf import OmegaConf

from isaac_eval import UsageError
from isaac_eval.formats.interpolation import RESOLVERS, resolve
from isaac_eval.formats.yaml_data import Budget
from isaac_eval.settings import Limits
from isaac_eval.trainers.rl_games.config_checks import foreign_keys
from isaac_eval.trainers.rl_games.config_files import find_config, read_config
from tests.support import SHARED_RUNS, needs_shared_runs

CLEAN = """\
experiment: ''
pipeline: GPU
task:
  name: Ant  # café
  env:
    numEnvs: ${resolve_default:4096,${...experiment}}
    cost: 0.0003
    fast: ${if:${eq:${pipeline},"gpu"},True,False}
train:
  params:
    algo: {name: a2c_continuous}
    model: {name: continuous_a2c_logstd}
    network: {name: actor_critic}
    config:
      name: ${resolve_default:Ant,${....experiment}}_${task.env.numEnvs}
      normalize_input: true
"""


def found(folder, content, name="config.yaml", limits=Limits()):  # noqa: B008
    (folder / name).parent.mkdir(parents=True, exist_ok=True)
    (folder / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    config = find_config(folder, "", limits)
    return config.origin, config.task, config.params


def test_an_unresolved_isaacgymenvs_config_is_resolved(tmp_path):
    origin, task, params = found(tmp_path, CLEAN)
    assert (origin, task["env"]) == ("isaacgym", {"numEnvs": 4096, "cost": 0.0003, "fast": True})
    assert params["config"] == {"name": "Ant_4096", "normalize_input": True}


@pytest.mark.parametrize(
    "content",
    [
        CLEAN.encode("utf-8-sig"),
        CLEAN.encode("utf-16"),
        CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("0.0003", "3e-4"),
        CLEAN.replace(": true", ": True"),
        CLEAN.replace(": true", ": yes"),
        f"---\n{CLEAN}---\n",
        CLEAN + "      normalize_input: True\n    algo:\n      name: a2c_continuous\n",
        CLEAN.replace("café", "note\u00a0: x") + "wandb_name: 'essai\u00a0: 1'\n",
    ],
    ids=["BOM", "UTF-16", "CRLF", "3e-4", "True", "yes", "markers", "keys repeated", "French"],
)
def test_a_config_reads_the_same_however_it_was_saved(content, tmp_path):
    assert found(tmp_path, content) == found(tmp_path, CLEAN)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (CLEAN.replace("  name: Ant", "\tname: Ant"), "line 4"),
        (CLEAN.replace(": true", ": 'false'"), "normalize_input is 'false'"),
        (CLEAN + "      normalize_input: false\n", "given twice"),
        (CLEAN + "---\n" + CLEAN, "2 YAML documents"),
        (CLEAN.replace("{name: actor_critic}", "{name: actor_critic, units: '${nowhere}'}"), "cannot resolve"),
        (CLEAN.encode("cp1252"), "not text in the encoding UTF-8, as 0xe9"),
        (CLEAN.encode("utf-32"), "not text in the encoding UTF-8"),
        ("", "no rl_games config"),
        ("a: &a [*a]", "contains itself"),
        ("[" * 5000, "nested too deeply"),
    ],
    ids=range(10),
)
def test_an_unusable_config_names_the_cause_and_the_remedy(content, cause, tmp_path):
    with pytest.raises(UsageError, match=f"{cause}.*run_config="):
        found(tmp_path, content)


@pytest.mark.parametrize(
    ("entry", "cause"),
    [
        ("env:\n      clip_observations:", "params.env.clip_observations is empty"),
        ("env:\n      clip_observations: 0,26", "params.env.clip_observations is '0,26'"),
        ("env:\n      clip_observations: -5", "params.env.clip_observations is -5"),
        ("env:\n      clip_actions: .nan", "params.env.clip_actions is nan"),
        ("env:\n      clip_observations\u00a0: 5.0", "line 18: the key clip_observations has a no-break"),
        ("env:\n      clip_observations:\u00a05.0", "the key clip_observations has a no-break"),
        ("env:\n\u00a0\u00a0\u00a0 clip_observations: 5.0", "the key clip_observations has a no-break"),
        ("env: {clip_actions: 1, clip_observations\u200b: 5}", "the key clip_observations has a no-break"),
    ],
    ids=range(8),
)
def test_a_clip_that_would_be_misread_is_refused_by_its_key(entry, cause, tmp_path):
    with pytest.raises(UsageError, match=cause):
        found(tmp_path, f"{CLEAN}    {entry}\n")


def test_a_tasks_clip_and_a_networks_sizes_are_refused_by_their_keys_too(tmp_path):
    with pytest.raises(UsageError, match=r"task\.env\.clipObservations is '0,26'"):
        found(tmp_path, CLEAN.replace("cost: 0.0003", "clipObservations: 0,26"))
    with pytest.raises(UsageError, match=r"params\.network\.mlp\.units is '64,64'"):
        found(tmp_path, CLEAN.replace("actor_critic}", "actor_critic, mlp: {units: '64,64'}}"))


@pytest.mark.slow
def test_a_long_list_is_refused_without_being_parsed_to_its_end(tmp_path):
    """What stands at the end is no YAML, and would be the cause if the parser got there."""
    with pytest.raises(UsageError, match="limit of 4 MB"):
        found(tmp_path, "- 1\n" * 950_000 + "]")


def test_every_config_that_ships_with_rl_games_is_read():
    package = Path(importlib.util.find_spec("rl_games").origin).parent
    paths = [path for path in sorted(package.glob("configs/**/*.yaml")) if path.parent.name != "env_configs"]
    assert any(path.name == "ppo_pong.yaml" for path in paths)
    for path in paths:
        network = read_config(path, Limits()).params["network"]
        assert not [each for each in foreign_keys(network) if each.startswith("has")], path


def test_no_config_or_two_name_the_remedy(tmp_path):
    with pytest.raises(UsageError, match=r"no config.*run_config="):
        find_config(tmp_path, "", Limits())
    (tmp_path / "notes.yaml").write_text("a: 1")
    assert found(tmp_path, CLEAN, "a.yml")[0] == "isaacgym"
    with pytest.raises(UsageError, match=r"a\.yml and .*b\.yaml.*run_config="):
        found(tmp_path, CLEAN, "b.yaml")
    assert find_config(tmp_path, str(tmp_path / "b.yaml"), Limits()).task_name == "Ant"


def test_a_config_that_isaacgymenvs_put_in_a_sibling_folder_is_found(tmp_path):
    (tmp_path / "Ant_03-11-00-01" / "nn").mkdir(parents=True)
    for other in ("Ant_03-10-59-58", "Ant_03-12-00-00", "Bug_03-11-00-00", "Ant_03-11-00-09"):
        found(tmp_path / other, CLEAN)
    (tmp_path / "Ant_03-11-00-09" / "nn").mkdir()  # another run's own
    assert find_config(tmp_path / "Ant_03-11-00-01", "", Limits()).path.parent.name == "Ant_03-10-59-58"


def test_tags_and_resolvers_run_nothing(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    (tmp_path / "planted.py").write_text("")
    OmegaConf.register_new_resolver("eval", lambda code: pytest.fail("a resolver ran"), replace=True)
    hostile = f"""\
    a: !!python/object/apply:os.mkdir ["{tmp_path}/ran"]
    b: !!python/module:planted
    c: !!python/tuple [1, 2]
    d: ${{eval:'1 + 1'}}
    e: ${{oc.env:HOME}}
train:"""
    env = found(tmp_path, CLEAN.replace("train:", hostile))[1]["env"]
    assert (env["c"], env["d"], env["e"]) == ([1, 2], "${eval:'1 + 1'}", "${oc.env:HOME}")
    assert not (tmp_path / "ran").exists()
    assert "planted" not in sys.modules


@pytest.mark.parametrize(
    "bomb",
    [
        "a0: &a0 [x]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(40)),
        "a0: &a0 {x: 1}\n" + "".join(f"a{n + 1}: &a{n + 1} {{<<: [*a{n}, *a{n}]}}\n" for n in range(40)),
        "a0: x\n" + "".join(f"a{n + 1}: ${{a{n}}}${{a{n}}}\n" for n in range(40)),
        "#" * 200_000,
    ],
    ids=["aliases", "merges", "interpolations", "size"],
)
def test_a_config_past_the_limit_is_refused(bomb, tmp_path):
    with pytest.raises(UsageError, match=r"limit of 0\.1 MB.*eval\.limits\.config_mb="):
        found(tmp_path, CLEAN + bomb, limits=Limits(config_mb=0.1))


def test_a_config_of_a_later_format_is_refused(tmp_path):
    with pytest.raises(UsageError, match="Upgrade"):
        found(tmp_path, CLEAN + "isaac_eval: {version: 2}")


PIECES = [
    "${",
    "}",
    "[",
    "]",
    ":",
    ",",
    "\n",
    "  ",
    "&a ",
    "*a",
    "!!python/name:x ",
    "!!int ",
    "'",
    '"',
    "..",
    "? ",
    "- ",
]


@pytest.mark.slow
@settings(max_examples=400)
@given(
    st.lists(st.tuples(st.integers(0, len(CLEAN)), st.integers(0, 12), st.sampled_from(PIECES) | st.text(max_size=2)))
)
def test_a_mangled_config_is_read_or_refused_with_a_message(tmp_path_factory, edits):
    text, path = CLEAN, tmp_path_factory.getbasetemp() / "mangled.yaml"
    for start, length, piece in edits[:3]:
        text = text[:start] + piece + text[start + length :]
    path.write_text(text, encoding="utf-8")
    with contextlib.suppress(UsageError):
        assert isinstance(read_config(path, Limits()).params["network"]["name"], str)


@needs_shared_runs
@pytest.mark.parametrize("run", ["isaacgym_ant", "omniisaacgym_cartpole"])
def test_real_configs_resolve_as_omegaconf_resolves_them(run):
    path = SHARED_RUNS / run / "config.yaml"
    for name, resolver in RESOLVERS.items():
        OmegaConf.register_new_resolver(name, resolver, replace=True)
    expected = OmegaConf.to_container(OmegaConf.load(path), resolve=True)
    assert resolve(yaml.safe_load(path.read_text()), Budget(path, Limits())) == expected


@needs_shared_runs
def test_each_real_run_of_rl_games_is_recognised():
    configs = {run.name: find_config(run, "", Limits()) for run in SHARED_RUNS.iterdir() if (run / "nn").is_dir()}
    assert configs["isaaclab_cartpole"].params["config"]["learning_rate"] == 5e-4
    assert [key for config in configs.values() for key in foreign_keys(config.params["network"])] == []
    assert {name: (config.origin, config.task_name) for name, config in configs.items()}.items() >= {
        "custom_network": ("rl_games", "rlgpu"),
        "isaacgym_ant": ("isaacgym", "Ant"),
        "isaaclab_cartpole": ("isaaclab", "Isaac-Cartpole-Direct"),
        "omniisaacgym_cartpole": ("omniisaacgym", "Cartpole"),
    }.items()

"""train.py checkpoint=FILE goes on with the run's own settings and state, or says why it does not."""

import shlex
import shutil
from pathlib import Path

import pytest
import torch
import yaml

from isaac_eval.cli.arguments import sort_arguments
from isaac_eval.cli.train import configure
from isaac_eval.trees import lookup, merge
from tests.support import SHARED_RUNS, make_run, needs_shared_runs, run_cli, save_untrained

OWN = ("task=Cartpole", "num_envs=8", "seed=7", "train.params.config.gamma=0.9", "task.env.episodeLength=50")
ONE_THREAD = "train.params.torch_threads=1"


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    runs = tmp_path_factory.mktemp("trained")
    words = (*OWN, ONE_THREAD, "experiment=x", "max_iterations=2", f"train.params.config.train_dir={runs}")
    assert run_cli("train", *words)[0] == 0
    return runs / "x"


@pytest.fixture
def checkpoint(trained, tmp_path, monkeypatch):
    """The last of runs/x, at epoch 2."""
    monkeypatch.chdir(tmp_path)
    (last,) = (shutil.copytree(trained, Path("runs/x")) / "nn").iterdir()
    return last


def saved(run, name="config.yaml"):
    return yaml.safe_load((Path(run) / name).read_text())


def runs():
    return sorted(path.name for path in Path("runs").iterdir())


def test_a_checkpoint_alone_resumes_with_its_runs_settings(checkpoint):
    status, output = run_cli("train", f"checkpoint={checkpoint}", "max_iterations=3")
    assert status == 0, output
    new, _ = runs()
    assert new.startswith("Cartpole_")
    config, before = saved(Path("runs", new)), saved("runs/x")
    assert (config["task"], config["seed"]) == (before["task"], 7)
    assert [lookup(config, f"train.params.config.{key}") for key in ("gamma", "num_actors")] == [0.9, 8]
    assert [line.strip() for line in output.splitlines() if " now, and was " in line] == [
        "train.params.config.max_epochs is 3 now, and was 2."
    ]
    assert "train.params.config.gamma stays 0.9." in output


def test_resuming_in_place_keeps_each_earlier_config(checkpoint):
    first = Path("runs/x/config.yaml").read_bytes()
    for epochs, more in ((3, ["train.params.config.tau=0.5"]), (4, [])):
        words = ("task=Cartpole", "experiment=x", f"checkpoint={checkpoint}", f"max_iterations={epochs}", *more)
        assert run_cli("train", *words)[0] == 0
    assert Path("runs/x/config.1.yaml").read_bytes() == first
    assert lookup(saved("runs/x", "config.2.yaml"), "train.params.config.max_epochs") == 3
    assert [lookup(saved("runs/x"), f"train.params.config.{key}") for key in ("gamma", "tau")] == [0.9, 0.5]


@pytest.mark.parametrize(
    ("first", "then", "expected"),
    [
        ("num_envs=8", "num_envs=512", {"num_actors": 512, "minibatch_size": 8192}),  # the default's own value
        ("task.env.numEnvs=8", "num_envs=3", {"num_actors": 3, "minibatch_size": 48}),
        ("train.params.config.minibatch_size=64", "task.env.numEnvs=16", {"num_actors": 16, "minibatch_size": 64}),
        ("+train.params.config.weight_decay=0.1", "seed=1", {"weight_decay": 0.1}),
        ("+train.params.config.weight_decay=0.1", "+train.params.config.weight_decay=0.2", {"weight_decay": 0.2}),
        ("~train.params.config.score_to_win", "seed=1", {"score_to_win": None}),
        ("train.params.config.gamma=0.9", "train=CartpolePPO", {"gamma": 0.99}),
        ("train.params.config.train_dir=elsewhere", "seed=1", {"train_dir": "runs"}),
    ],
)
def test_the_command_line_wins_over_the_run_and_the_run_over_the_defaults(first, then, expected, tmp_path):
    file = save_untrained(make_run(tmp_path / "run", "Cartpole", first), 1)
    settings = lookup(configure(sort_arguments([str(file), then])).config, "train.params.config")
    assert {key: settings.get(key) for key in expected} == expected


def test_a_gymnasium_run_keeps_its_env_and_its_head(tmp_path):
    first = configure(sort_arguments(["task=Gymnasium", "task.env.id=CartPole-v1"])).config
    (tmp_path / "config.yaml").write_text(yaml.safe_dump({"isaac_eval": {"version": 1}, **first}))
    (tmp_path / "last.pth").touch()
    again = configure(sort_arguments([f"checkpoint={tmp_path}/last.pth"])).config
    assert (again["task"], again["train"]) == (first["task"], first["train"])


def test_a_resumed_run_has_nothing_in_it_evaluated(tmp_path):
    file = save_untrained(make_run(tmp_path / "run"), 1)
    planted = {"imports": ["no_such_module"], "train": {"params": {"config": {"lr_schedule": "${oc.env:HOME}"}}}}
    (tmp_path / "run/config.yaml").write_text(yaml.safe_dump(merge(saved(tmp_path / "run"), planted)))
    settings = configure(sort_arguments([str(file)]))
    assert (settings.job.imports, lookup(settings.config, "train.params.config.lr_schedule")) == ([], "adaptive")


@pytest.mark.parametrize(
    ("words", "remedy"),
    [
        ([], "max_iterations above 2"),
        (["experiment=x", "max_iterations=1"], "max_iterations above 2"),
        (["max_iterations=9", "+train.params.config.max_frames=256"], "max_frames above 256"),
    ],
)
def test_a_finished_run_is_not_trained_on(words, remedy, checkpoint):
    files = sorted(Path("runs").rglob("*"))
    status, output = run_cli("train", "task=Cartpole", f"checkpoint={checkpoint}", *words)
    assert status == 2, output
    assert "Nothing is left to train" in output
    assert remedy in output
    assert sorted(Path("runs").rglob("*")) == files


def as_in_2022(state):
    """Its normalisers stand beside its model."""
    for then, now in (("running_mean_std", "running_mean_std."), ("reward_mean_std", "value_mean_std.")):
        keys = [key for key in state["model"] if key.startswith(now)]
        state[then] = {key[len(now) :]: state["model"].pop(key) for key in keys}
    return state


def test_a_checkpoint_with_its_normalisers_beside_the_model_resumes_as_a_new_one_does(checkpoint):
    torch.save(as_in_2022(torch.load(checkpoint, weights_only=False)), "runs/x/nn/old.pth")
    models = []
    for name, file in (("from_new", checkpoint), ("from_old", "runs/x/nn/old.pth")):
        status, output = run_cli("train", *OWN, f"checkpoint={file}", f"experiment={name}", "max_iterations=3")
        assert status == 0, output
        (last,) = Path("runs", name, "nn").iterdir()
        models.append(torch.load(last, weights_only=False)["model"])
    torch.testing.assert_close(models[1], models[0], rtol=0, atol=0)


def test_a_refused_checkpoint_leaves_no_folder_and_is_told_why(checkpoint):
    state = torch.load(checkpoint, weights_only=False)
    del state["model"]["a2c_network.value.weight"]
    torch.save(state, checkpoint)
    status, output = run_cli("train", "task=Cartpole", f"checkpoint={checkpoint}", "max_iterations=3")
    assert status == 2, output
    assert "a2c_network.value.weight" in output.splitlines()[-1]
    assert runs() == ["x"]


@needs_shared_runs
def test_a_run_of_isaac_gym_names_the_task_and_leaves_the_settings_to_ours():
    config = configure(sort_arguments([f"checkpoint={SHARED_RUNS}/isaacgym_cartpole/nn/Cartpole.pth"])).config
    assert config["task_name"] == "Cartpole"
    assert "physics_engine" not in config["task"]


def test_ctrl_c_gives_a_command_that_resumes_where_training_stopped(tmp_path, monkeypatch):
    from rl_games.common.a2c_common import ContinuousA2CBase

    train_epoch = ContinuousA2CBase.train_epoch

    def interrupted(agent):
        if agent.epoch_num == 3:
            raise KeyboardInterrupt
        return train_epoch(agent)

    monkeypatch.chdir(tmp_path)
    with monkeypatch.context() as patch:
        patch.setattr(ContinuousA2CBase, "train_epoch", interrupted)
        status, output = run_cli("train", *OWN, ONE_THREAD, "max_iterations=3")
    assert status == 130
    assert "To resume" in output
    words, (run,) = shlex.split(output.splitlines()[-1]), runs()
    assert torch.load(words[-1].partition("=")[2], weights_only=False)["epoch"] == 2

    status, output = run_cli(*words[words.index("train") :])
    assert status == 0, output
    assert runs() == [run]
    assert list(Path("runs", run, "nn").glob("*_ep_3_*"))

"""The observation check on a really trained Cartpole and on Isaac Gym's Ant, and the warning of a collapse."""

import contextlib
import os

import numpy as np
import pytest
import torch

from isaac_eval.formats.checkpoint import Normaliser
from isaac_eval.robustness.diagnosis import CollapseWatch, collapses, far_off
from isaac_eval.tasks.cartpole import Cartpole
from isaac_eval.trainers.rl_games.checkpoints import normaliser_of
from tests import toys
from tests.support import SHARED_RUNS, needs_shared_runs, run_cli, scores

QUICK = ("headless=True", "eval.retest_episodes=0")


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    """A Cartpole run with checkpoints from its early epochs to a steady balance."""
    folder, before = tmp_path_factory.mktemp("trained"), os.getcwd()
    with contextlib.ExitStack() as stack:
        os.chdir(folder)
        stack.callback(os.chdir, before)
        sizes = ("num_envs=128", "max_iterations=60", "train.params.config.save_frequency=10")
        status, output = run_cli("train", "task=Cartpole", "experiment=run", "train.params.torch_threads=1", *sizes)
    assert status == 0, output
    return folder / "runs" / "run"


def play(target, folder, *settings):
    kind = "checkpoint" if target.is_file() else "dir_to_monitor"
    status, output = run_cli("play", f"{kind}={target}", f"eval.out={folder / 'eval'}", *QUICK, *settings)
    assert status == 0, output
    return scores(folder), output


def named(line):
    return [entry["name"] for entry in line["observations"]["far_off"]]


@pytest.mark.slow
def test_a_healthy_run_is_silent_from_its_first_checkpoint_to_a_steady_balance(trained, tmp_path):
    lines, output = play(trained, tmp_path, "eval.episodes=16")
    assert min(line["epoch"] for line in lines) == 10
    assert max(line["return"]["mean"] for line in lines) > 480
    assert [line["observations"] for line in lines] == [{"of": 4, "count": 0, "far_off": []}] * len(lines)
    assert "far from" not in output


@pytest.mark.slow
@pytest.mark.parametrize(
    ("fault", "culprit"),
    [
        (lambda values: values[:, [0, 1, 3, 2]], "pole_angle"),
        (lambda values: values[:, [0, 2, 1, 3]], "pole_angle"),
        (lambda values: values * torch.tensor([1, 1, 57.3, 1]), "pole_angle"),
        (lambda values: values * torch.tensor([1, 10, 1, 1]), "cart_velocity"),
    ],
    ids=["angle and its rate swapped", "speed and angle swapped", "degrees", "ten times the speed"],
)
def test_swapped_inputs_and_wrong_scales_are_named(fault, culprit, trained, tmp_path, monkeypatch):
    observe = Cartpole.observe
    monkeypatch.setattr(Cartpole, "observe", lambda task: fault(observe(task)))
    unclipped = "eval.task.env.clipObservations=1000"  # the task's 5 would hide a speed that is too large
    (line,), output = play(next((trained / "nn").glob("*_ep_60_*")), tmp_path, unclipped)
    assert culprit in named(line)
    assert line["warnings"]["observations"] in output
    assert culprit in line["warnings"]["observations"]


@needs_shared_runs
@pytest.mark.parametrize(("scale", "flagged"), [(0.2, False), (2.0, True), (0.02, True)])
def test_isaac_gyms_ant_with_its_joint_velocities_scaled(scale, flagged, tmp_path):
    settings = ("eval.episodes=8", "eval.max_steps=250", f"eval.task.env.dofVelocityScale={scale}")
    (line,), _ = play(SHARED_RUNS / "isaacgym_ant", tmp_path, *settings)
    assert ("observations" in line["warnings"]) == flagged
    assert sum(name.endswith("_velocity") for name in named(line)) >= (6 if flagged else 0)


def test_only_live_rows_count_and_an_unused_normaliser_is_no_yardstick(tmp_path, monkeypatch):
    step = toys.Toy.step

    def half_end_at_once_and_run_wild(env, actions):
        observation, reward, done, extras = step(env, actions)
        observation[::2], done[::2] = 1e4, True
        return observation, reward, done, extras

    monkeypatch.setattr(toys.Toy, "step", half_end_at_once_and_run_wild)
    run = toys.toy_run(tmp_path / "run", length=40)
    toys.save_constant(run, 9)
    untrained = toys.constant_state(0.5, epoch=0)
    untrained["model"]["running_mean_std.running_mean"].zero_()
    untrained["model"]["running_mean_std.running_var"].fill_(1)
    (run / "nn" / "untrained.pth").write_bytes(toys.as_bytes(untrained))
    (newest, first), _ = play(run, tmp_path)
    assert newest["observations"] == {"of": 3, "count": 0, "far_off": []}
    assert "observations" not in first


@pytest.mark.parametrize(
    ("group", "prefix"), [("model", "module._orig_mod.running_mean_std."), ("running_mean_std", "_orig_mod.")]
)
def test_the_normaliser_is_found_wherever_the_policy_finds_it(group, prefix):
    arrays = {prefix + "running_mean": np.array([1.0, 2.0]), prefix + "running_var": np.array([4.0, 9.0])}
    found = normaliser_of({group: arrays})
    assert [*found.mean, *found.std] == pytest.approx([1, 2, 2, 3], abs=1e-5)


def test_rare_spikes_small_errors_and_a_resting_robot_are_not_faults():
    trained, random = Normaliser(np.zeros(20, np.float32), np.ones(20, np.float32)), np.random.default_rng(0)
    seen = random.normal(size=(1000, 20)).astype(np.float32)
    assert far_off(seen / 100, trained) == []
    seen[:20, 0] = 3e38
    seen[:, 1:4] /= 100
    assert far_off(seen, trained) == []
    seen[:, 7] += 5
    assert [entry["name"] for entry in far_off(seen, trained)] == ["observation 7"]


def score(epoch, mean, half=5.0):
    returns = {"mean": mean, "ci95": [mean - half, mean + half]}
    identity = {"kind": "score", "status": "ok", "scenario": "nominal", "epoch": epoch, "frame": 100 * epoch}
    return {**identity, "return": returns, "warnings": {}}


@pytest.mark.parametrize(
    ("means", "half", "collapsed"),
    [
        ([0, 100, 400, 150, 420, 30], 5, [3, 5]),
        ([0, 100, 400, 250], 5, []),
        ([0, 100, 400, 150], 150, []),  # too rough to tell
        ([900, 300, 1000], 5, []),  # standing still pays
        ([-1200, -600, -150, -400], 5, []),
        ([-1200, -600, -150, -900], 5, [3]),
    ],
)
def test_what_counts_as_a_collapse(means, half, collapsed):
    lines = [score(epoch, mean, half) for epoch, mean in enumerate(means)]
    assert [line["epoch"] for line, _ in collapses(lines[::-1])] == collapsed


def test_filling_in_a_rising_curve_newest_first_is_no_collapse():
    watch, lines = CollapseWatch([]), [score(epoch, 100 * epoch) for epoch in (9, 5, 1)]
    for line in lines:
        watch.annotate(line)
    assert not any(line["warnings"] for line in lines)


def test_a_collapse_is_told_whichever_side_is_scored_first_and_after_a_restart(tmp_path):
    run = toys.toy_run(tmp_path / "run")
    toys.save_constant(run, 1, 0.9)
    toys.save_constant(run, 2, 0.1)
    assert "The return collapsed" in play(run, tmp_path)[1]
    toys.save_constant(run, 3, 0.2)
    lines, _ = play(run, tmp_path)
    warnings = {line["epoch"]: line["warnings"].get("collapse", "") for line in lines}
    assert warnings[2] == ""
    assert "at epoch 2." in warnings[1]
    assert "at epoch 3." in warnings[3]

"""A policy whose episodes diverge, or that does no better than nothing, is never taken for one that works."""

import json

import pytest
import torch

import isaac_eval
from isaac_eval.results.reader import RunResults
from isaac_eval.store.layout import OutFolder
from tests import toys
from tests.robots.runs import QUICK, isaaclab_env, walker, write_run
from tests.support import answer_of, make_run, results, run_cli, scores, untrained_state

SMALL = ("headless=True", "eval.episodes=8", "eval.num_envs=8", "eval.retest_episodes=0")


def walker_with_actions_times(factor):
    return {key: value * (factor if key.startswith("mlp.4") else 1) for key, value in walker().items()}


def best_of(run, *settings):
    found, output = answer_of("play", run, *settings)
    assert found["exit_status"] == 0, output
    return found["best"]


def save_overflowing(run, epoch, state):
    """Its weights are finite, and its actions are infinity less infinity."""
    model = state["model"]
    last_hidden = max(key for key in model if "actor_mlp" in key and key.endswith("bias"))
    for key in model:
        if "actor_mlp" in key:
            model[key].fill_(1e30 * key.endswith("bias") or 1e30 * key.startswith(last_hidden[: -len("bias")]))
    model["a2c_network.mu.weight"].fill_(1.0)[:, ::2] = -1.0
    torch.save(state, run / "nn" / f"ep_{epoch}.pth")


def blow_up(monkeypatch, when):
    """The toy's reward is NaN in each env for which `when(actions)` holds."""
    step = toys.Toy.step

    def blowing_up(env, actions):
        observation, reward, *rest = step(env, actions)
        reward[when(actions[:, 0])] = float("nan")
        return observation, reward, *rest

    monkeypatch.setattr(toys.Toy, "step", blowing_up)


@pytest.mark.parametrize("factor", [0.0, 0.05], ids=["zeroed", "shuffles on the spot"])
def test_a_robot_that_hardly_follows_its_commands_is_not_working(tmp_path, factor):
    run, robot = write_run(tmp_path, isaaclab_env(1.0), {1: walker_with_actions_times(factor)})
    best = best_of(run, robot, *QUICK)
    assert best["metrics"]["fall_rate"] == 0
    assert best["caveats"] == ["not_working"]
    assert "doing nothing earns" in best["verdict"]["reasons"][0]
    assert run_cli("check", run / "model_1.pt", robot, "max.fall_rate=0.5", *SMALL[1:])[0] == 3


@pytest.mark.parametrize("factor", [1.0, 0.0], ids=["walks", "is told to stand"])
def test_a_robot_that_does_as_it_is_told_is_working(tmp_path, factor):
    run, robot = write_run(tmp_path, isaaclab_env(1.0), {1: walker_with_actions_times(factor)})
    slow = [f"eval.task.commands.{axis}=[-0.05,0.05]" for axis in ("x", "y", "yaw") if not factor]
    assert best_of(run, robot, *QUICK, *slow)["caveats"] == []


def test_an_ant_with_a_zeroed_last_layer_is_not_working_as_a_run_a_file_or_in_a_check(tmp_path):
    run = make_run(tmp_path / "run", "Ant", "task.env.episodeLength=40")
    state = untrained_state(run, 5)
    state["model"]["a2c_network.mu.weight"].zero_()
    torch.save(state, file := run / "nn" / "ep_5.pth")
    assert "Caveat (not_working)" in run_cli("play", file, *SMALL)[1]
    assert run_cli("check", file, "min.return=1", *SMALL[1:])[0] == 3
    assert best_of(run, *SMALL)["caveats"] == ["not_working"]


def test_doing_nothing_is_played_once_for_a_set_of_settings_after_the_scores_and_changes_none(tmp_path, monkeypatch):
    run, played, step = toys.toy_run(tmp_path / "run"), [], toys.Toy.step
    monkeypatch.setattr(toys.Toy, "step", lambda env, actions: (played.append(actions[0, 0]), step(env, actions))[1])
    toys.save_constant(run, 1, -0.5)
    assert best_of(run, *SMALL)["caveats"] == ["not_working"]
    assert played.count(0) == 5
    assert played[-5:] == [0] * 5
    file = toys.save_constant(run, 2, 0.5)
    assert best_of(run, *SMALL)["caveats"] == []
    assert played.count(0) == 5
    assert scores(run)[1]["return"] == isaac_eval.evaluate(file, episodes=8, num_envs=8)["return"]


@pytest.mark.parametrize("task", ["Cartpole", "Ant", "an env that carries on"])
def test_actions_that_are_not_finite_are_blamed_on_the_policy_and_count_as_falls(tmp_path, task, monkeypatch):
    if task in ("Cartpole", "Ant"):
        run = make_run(tmp_path / "run", task, "task.env.episodeLength=20")
        save_overflowing(run, 1, untrained_state(run, 1))
    else:
        run, step = toys.toy_run(tmp_path / "run"), toys.Toy.step
        monkeypatch.setattr(toys.Toy, "step", lambda env, actions: step(env, (actions > 0) * 1.0))
        save_overflowing(run, 1, toys.constant_state(0.0))
    monkeypatch.chdir(tmp_path)  # for MuJoCo's log
    best = best_of(run, *SMALL)
    assert best["caveats"] == ["not_working"]
    assert "actions that are not finite" in best["caveat_notes"]["not_working"]
    assert best["metrics"]["fall_rate"] == best["metrics"]["diverged_rate"] == 1
    assert "physics" not in scores(run)[0]["warnings"]["diverged"]


def test_an_env_that_blows_up_is_blamed_on_the_physics_and_passes_no_requirement(tmp_path, monkeypatch):
    run = toys.toy_run(tmp_path / "run")
    file = toys.save_constant(run, 1, 0.5)
    blow_up(monkeypatch, lambda actions: actions > 0)
    assert run_cli("check", file, "max.return=1.5", *SMALL[1:])[0] == 3
    assert "The physics diverges in 100%" in best_of(run, *SMALL)["caveat_notes"]["not_working"]


def test_a_figure_from_a_scenario_that_diverges_meets_no_limit(tmp_path, monkeypatch):
    file = toys.save_constant(toys.toy_run(tmp_path / "run"), 1, 0.5)
    blow_up(monkeypatch, lambda actions: (actions != 0.5) & (actions != 0))
    assert run_cli("check", file, "max.return=9", *SMALL[1:])[0] == 0
    assert run_cli("check", file, "max.sampled.return=9", *SMALL[1:])[0] == 3


@pytest.mark.parametrize(
    ("diverging", "other", "chosen"),
    [(8, -0.5, "other"), (1, 0.5, "other"), (1, -0.5, "diverging")],
    ids=["always diverges", "the other works", "the other is worse than nothing"],
)
def test_a_checkpoint_that_works_is_chosen_over_one_that_diverges(tmp_path, monkeypatch, diverging, other, chosen):
    run = toys.toy_run(tmp_path / "run")
    toys.save_constant(run, 1, other, "other.pth")
    toys.save_constant(run, 2, 1.0, "diverging.pth")
    blow_up(monkeypatch, lambda actions: (actions == 1) & (torch.arange(8).numpy() < diverging))
    assert best_of(run, *SMALL)["checkpoint"] == f"{chosen}.pth"


@pytest.mark.parametrize(
    ("metrics", "note"),
    [
        ({}, ""),
        ({"tracking": 0.23}, "its tracking is 0.23."),
        ({"diverged_rate": 1, "timeout_rate": 0}, "or the physics"),
    ],
)
def test_an_older_best_is_judged_as_far_as_its_figures_allow(tmp_path, metrics, note):
    run = toys.toy_run(tmp_path / "run")
    toys.save_constant(run, 1, 0.5)
    best_of(run, *SMALL)
    rebuilt = {"episode_steps": 5, "is_training_reward": False, "test_digest": ""}
    (line,), best = results(run), json.loads((run / "eval" / "best.json").read_text())
    line["settings"]["rebuilt"] = rebuilt
    best.pop("idle", None)
    for record, name in ((line, "results.jsonl"), (best, "best.json")):
        record["metrics"].update({"fall_rate": 0, "timeout_rate": 1, "tracking": 0.9, **metrics})
        (run / "eval" / name).write_text(json.dumps(record) + "\n")
    best = RunResults.read(OutFolder(run / "eval")).best
    assert best["caveats"] == (["not_working"] if note else [])
    assert note in best["caveat_notes"].get("not_working", "")
    assert best["metrics"]["fall_rate"] == metrics.get("diverged_rate", 0)

"""What a result says of an env that carries state, cuts its episodes, or has a curriculum."""

import dataclasses

import numpy as np
import pytest
import torch
from rl_games.common import vecenv

import isaac_eval
from isaac_eval.envs.common import env_state
from isaac_eval.envs.common.vectorised import VectorisedEnv
from isaac_eval.rollout.evaluator import Evaluator
from isaac_eval.settings import EvalSettings
from isaac_eval.trainers.rl_games.config_files import config_from
from tests import toys
from tests.scoring.scripted import Scripted, score, staged
from tests.support import make_run, run_cli, save_untrained, scores

ONCE = ("headless=True", "eval.retest_episodes=0", "eval.episodes=4")


def play_in_turn(env, actions):
    evaluator = Evaluator(lambda _: env, config_from({"params": toys.PPO}), EvalSettings())
    weights = [staged(evaluator, toys.constant_state(action)) for action in actions]
    return [evaluator.figures(evaluator.play(each, env.spec.num_envs, 0)) for each in weights]


def use_env(monkeypatch, kind):
    monkeypatch.setitem(vecenv.vecenv_config, "TOY", lambda name, count, **arguments: kind(count, **arguments))


class KeepsItsRecord(toys.Toy):
    """A reward is counted from the largest action that the env has ever had."""

    record = 0.0

    def step(self, actions):
        observation, reward, done, info = super().step(actions)
        self.record = max(self.record, actions.max())
        return observation, reward - self.record, done, info


def test_a_score_that_depends_on_earlier_checkpoints_says_so(monkeypatch, tmp_path):
    use_env(monkeypatch, KeepsItsRecord)
    run = toys.toy_run(tmp_path / "run")
    for epoch, action in ((1, 0.9), (2, 0.1), (3, 0.8)):
        toys.save_constant(run, epoch, action)
    status, output = run_cli("play", run, *ONCE)
    assert status == 0, output
    assert scores(run)[-1]["warnings"]["unrepeatable"] in output


def test_state_that_shows_only_at_an_episodes_end_is_found():
    def reward(env, actions):
        env.record = max(getattr(env, "record", 0.0), actions.max().item())
        return (env.steps == env.lengths) * env.record

    first, second, third = play_in_turn(Scripted([40] * 4, reward), [0.1, 0.9, 0.1])
    assert third["return"]["mean"] > first["return"]["mean"]
    assert "unrepeatable" not in first["warnings"]
    assert "a mean return of 0.1, then 0.9" in second["warnings"]["unrepeatable"]
    assert "unrepeatable" in third["warnings"]


class Chaotic(Scripted):
    """Like physics on a GPU: rounding differs from run to run, and grows until episodes have nothing in common."""

    def __init__(self, drift=0.0):
        super().__init__([60] * 64, lambda env, actions: env.observation[:, 0] + env.resets * drift)
        self.rounding, self.resets = np.random.default_rng(0), 0

    def reset(self, seed):
        self.resets += 1
        self.observation = torch.rand(64, 3, generator=torch.Generator().manual_seed(seed))
        return super().reset(seed)

    def step(self, actions):
        error = torch.from_numpy(self.rounding.normal(0, 1e-6, (64, 3))).float()
        self.observation = (3.99 * self.observation * (1 - self.observation) + error).clamp(0, 1)
        return super().step(actions)


def test_rounding_that_grows_is_no_finding_but_a_shift_beside_it_is():
    played = play_in_turn(Chaotic(), [0.0] * 4)
    assert not np.allclose(played[0]["return_quantiles"], played[1]["return_quantiles"], atol=0.1)
    assert not any("unrepeatable" in each["warnings"] for each in played)
    assert "unrepeatable" in play_in_turn(Chaotic(drift=0.02), [0.0] * 2)[-1]["warnings"]


def test_starts_that_no_seed_decides_are_found_though_every_return_is_the_same():
    env, own = Scripted([5] * 8), np.random.default_rng(0)
    env.reset = lambda seed: Scripted.reset(env, seed) + torch.from_numpy(own.normal(size=(8, 3))).float()
    assert "unrepeatable" in score(env)["warnings"]


def test_the_check_costs_one_round_and_then_a_few_steps_in_a_hundred():
    steps = []
    played = play_in_turn(Scripted([400] * 2, lambda env, actions: steps.append(1) or actions), [0.1, 0.2] * 4)
    assert not any("unrepeatable" in each["warnings"] for each in played)
    assert len(steps) == 8 * 400 + 400 + 7 * 16


def test_episodes_that_run_out_of_time_early_are_pointed_out():
    def warnings(lengths):
        env = Scripted(lengths)
        env.spec, step = dataclasses.replace(env.spec, episode_length=20), env.step
        env.step = lambda actions: (own := step(actions))._replace(terminated=own.truncated, truncated=own.terminated)
        return score(env)["warnings"]

    assert "2 of 4 episodes ran out of time early, one after 3 of 20" in warnings([3, 11, 19, 20])["cut_short"]
    assert "cut_short" not in warnings([5] * 4), "a wrapper may take several of the env's steps in one"


class Curriculum(toys.Toy):
    """Each step costs its level, which rises with each episode."""

    level = 0

    def step(self, actions):
        observation, _, done, info = super().step(actions)
        reward, self.level = np.full(self.rows, -self.level, np.float32), self.level + int(done.all())
        return observation, reward, done, info

    def get_env_state(self):
        return {"level": self.level}

    def set_env_state(self, state):
        self.level = state["level"]


def save_at_level(run, epoch, state):
    path = run / "nn" / f"ep_{epoch}.pth"
    path.write_bytes(toys.as_bytes({**toys.constant_state(epoch / 10, epoch), "env_state": state}))
    return path


def test_the_curriculum_level_is_held_stated_and_chosen(monkeypatch, tmp_path):
    use_env(monkeypatch, Curriculum)
    run = toys.toy_run(tmp_path / "run")
    for epoch, level in ((1, 0), (2, 7)):
        save_at_level(run, epoch, {"level": np.int64(level)})
    status, output = run_cli("play", run, *ONCE)
    assert status == 0, output
    assert "scored at level=0. To score them at this one's level, add eval.env_state.level=7." in output
    assert {line["epoch"]: "env_state" in line["warnings"] for line in scores(run)} == {1: False, 2: True}

    assert run_cli("play", run, *ONCE, "eval.env_state.level=7")[0] == 0
    lines = scores(run)
    assert [line["return"]["mean"] for line in lines] == [0, 0, -35, -35]
    assert lines[-1]["settings"]["env_state"] == {"level": 7}
    assert lines[-1]["settings_id"] != lines[0]["settings_id"]


def test_a_level_that_was_chosen_is_not_left_to_the_next_user_of_the_env():
    inner = Curriculum(2)
    env = VectorisedEnv(inner, inner.get_env_info(), "cpu")  # a process has only one of Isaac Gym's
    assert score(env, env_state={"level": 7})["return"]["mean"] == -35
    assert score(env)["return"]["mean"] == 0


@pytest.mark.parametrize(
    ("kind", "chosen", "message"),
    [
        (Curriculum, {"levle": 1}, "Did you mean level"),
        (Curriculum, {"level": "hard"}, "must be a number"),
        (type("Deaf", (Curriculum,), {"set_env_state": lambda env, state: None}), {"level": 1}, "did not take"),
        (toys.Toy, {"level": 1}, "this one has none"),
    ],
)
def test_a_level_that_cannot_be_had_is_refused(kind, chosen, message, monkeypatch):
    use_env(monkeypatch, kind)
    with pytest.raises(isaac_eval.UsageError, match=message):
        isaac_eval.evaluate(toys.constant_state(0.0), toys.PPO, episodes=2, env_state=chosen)


def test_an_env_state_that_the_env_has_no_use_for_is_pointed_out(tmp_path):
    checkpoint = save_at_level(toys.toy_run(tmp_path), 1, {"terrain": torch.arange(3), "stage": 2})
    warning = isaac_eval.evaluate(checkpoint, episodes=2)["warnings"]["env_state"]
    assert "has terrain, stage=2, which is not applied" in warning


def test_a_level_under_a_key_that_cannot_be_typed_is_held_and_pointed_out(monkeypatch, tmp_path):
    class Spaced(Curriculum):
        def get_env_state(self):
            return {"the level": self.level}

        def set_env_state(self, state):
            self.level = state["the level"]

    use_env(monkeypatch, Spaced)
    result = isaac_eval.evaluate(save_at_level(toys.toy_run(tmp_path), 1, {"the level": 7}), episodes=6, num_envs=2)
    assert result["return"]["mean"] == 0
    assert "not applied" in result["warnings"]["env_state"]


def test_an_env_state_that_contains_itself_or_control_codes_gives_a_short_plain_sentence():
    state = {"\x1b[2J": 1, "name": "$(reboot)", "level": 3}
    state.update({f"again{index}": state for index in range(50)})
    sentence = env_state.difference(state, {"level": 0})
    assert len(sentence) < 300
    assert sentence.isprintable()
    assert "reboot" not in sentence


def test_a_scenario_that_changes_nothing_says_so(tmp_path):
    run = make_run(tmp_path / "run", "Cartpole", "task.env.episodeLength=20")
    checkpoint = save_untrained(run, 1)
    assert run_cli("play", run, *ONCE)[0] == 0
    added = ("eval.scenarios.icy.friction=0.5", "eval.scenarios.weak.motor=0.5", "eval.scenarios.tacky.friction=2")
    status, output = run_cli("play", run, *ONCE, *added)
    assert status == 0, output
    assert {line["scenario"] for line in scores(run) if "no_effect" in line["warnings"]} == {"icy", "tacky"}
    assert "The scenario icy changed nothing" in output
    assert "The scenario tacky changed nothing" in output

    result = isaac_eval.evaluate(checkpoint, episodes=4, scenarios={"icy": {"friction": 0.5}})
    assert "no_effect" in result["scenarios"]["icy"]["warnings"]

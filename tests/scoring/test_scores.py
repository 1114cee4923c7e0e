import json

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

import isaac_eval
from isaac_eval.app.scorer.evaluators import make_evaluator
from isaac_eval.envs.common.vectorised import VectorisedEnv
from isaac_eval.rollout.statistics import Pool
from isaac_eval.run.resolve import resolve
from isaac_eval.settings import EvalSettings, Job
from tests import toys
from tests.scoring.scripted import Scripted, score, staged
from tests.support import make_run, save_untrained, untrained_state


def test_short_episodes_do_not_crowd_out_long_ones():
    result = score(Scripted([10, 1000] * 32))
    assert (result["return"]["mean"], result["length"]["mean"], result["episodes"]) == (505, 505, 64)
    assert result["return"]["ci95"] == pytest.approx(stats.ttest_1samp([10, 1000] * 32, 0).confidence_interval())


def test_an_env_that_ends_at_once_counts_once():
    result = score(Scripted([1] + [100] * 63, lambda env, actions: (env.lengths > 1).float()))
    assert result["return"]["mean"] == pytest.approx(98.44, abs=0.005)


@pytest.mark.parametrize("deterministic", [True, False])
def test_a_checkpoint_scores_the_same_after_another_was_played(deterministic, tmp_path):
    run = make_run(tmp_path / "run", "Ant", "task.env.episodeLength=30")
    evaluator = make_evaluator(resolve(Job(str(run), eval=EvalSettings(num_envs=4, deterministic=deterministic))))
    a, b = (staged(evaluator, untrained_state(run, epoch)) for epoch in (1, 2))
    first, other, again = (evaluator.play(weights, 6, seed=0).returns for weights in (a, b, a))
    assert first.tolist() == again.tolist() != other.tolist()


def test_the_number_of_envs_changes_neither_the_score_nor_the_episodes(tmp_path):
    checkpoint = save_untrained(make_run(tmp_path / "run"), 1)
    results = [isaac_eval.evaluate(checkpoint, num_envs=count, episodes=64) for count in (1, 2, 64)]
    assert [result["episodes"] for result in results] == [64] * 3
    assert max(result["return"]["ci95"][0] for result in results) < min(
        result["return"]["ci95"][1] for result in results
    )
    ten = score(Scripted([1, 2, 3, 4]), episodes=10)
    assert (ten["episodes"], ten["return"]["mean"]) == (10, 2.3)


def test_an_env_that_never_ends_is_capped():
    result = score(Scripted([10**9, 7]), max_steps=50, episodes=4)
    assert (result["capped"], result["length"]["max"], result["return"]["mean"]) == (2, 50, 28.5)
    assert "2 of 4 episodes were capped" in result["warnings"]["capped"]


def test_equal_episodes_warn_that_the_interval_means_nothing():
    assert "means nothing" in score(Scripted([5] * 8))["warnings"]["identical"]
    assert "identical" not in score(Scripted([5] * 7 + [6]))["warnings"]
    assert score(Scripted([5]))["return"]["ci95"] is None


def test_sampled_actions_score_differently_and_the_mode_is_recorded(tmp_path):
    def size_of_action(deterministic):
        return score(Scripted([100] * 32, lambda env, actions: actions.abs()), deterministic=deterministic)

    assert size_of_action(True)["return"]["mean"] == 0
    assert size_of_action(False)["return"]["mean"] == pytest.approx(63.1, abs=2)  # 100 E min(|N(0, 1)|, 1)
    checkpoint = toys.save_constant(toys.toy_run(tmp_path / "run"), 1)
    assert isaac_eval.evaluate(checkpoint, deterministic=False)["settings"]["deterministic"] is False


def test_successes_and_time_outs_become_rates():
    class Reporting(toys.Toy):
        def step(self, actions):
            observation, reward, done, _ = super().step(actions)
            info = {"successes": done & (np.arange(8) < 1), "time_outs": done & (np.arange(8) > 2)}
            return observation, reward, done, info

    env = Reporting(8)
    metrics = score(VectorisedEnv(env, env.get_env_info(), "cpu"))["metrics"]
    assert (metrics["success_rate"], metrics["fall_rate"], metrics["timeout_rate"]) == (1 / 8, 2 / 8, 5 / 8)


@pytest.mark.parametrize("where", ["reward", "observation"])
def test_a_blow_up_is_counted_and_no_nan_gets_out(where):
    def reward(env, actions):
        assert actions.isfinite().all()
        rewards = torch.ones(4)
        if env.steps[1] >= 4:
            (rewards if where == "reward" else env.observation)[1] = float("nan")
        return rewards

    result = score(Scripted([10] * 4, reward))
    assert (result["diverged"], result["return"]["min"], result["return"]["max"]) == (1, 3, 10)
    assert "diverged" in json.dumps(result["warnings"])
    json.dumps(result, allow_nan=False)


@given(st.integers(1, 3), st.lists(st.integers(1, 9), min_size=3, max_size=12), st.integers(1, 9), st.integers(1, 10))
def test_accounting_equals_a_plain_loop(agents, lengths, episodes, cap):
    lengths = lengths[: len(lengths) // agents * agents]
    env = Scripted(lengths, lambda env, actions: (env.steps * torch.arange(1, len(actions) + 1)).float(), agents)
    teams = [range(start, start + agents) for start in range(0, len(lengths), agents)]
    expected = [
        np.mean(
            [
                sum(step * (row + 1) for step in range(1, min(lengths[row], cap) + 1))
                for row in teams[episode % len(teams)]
            ]
        )
        for episode in range(episodes)
    ]
    assert score(env, episodes=episodes, max_steps=cap)["return"]["mean"] == pytest.approx(np.mean(expected))


@given(st.lists(st.lists(st.floats(-1e3, 1e3), min_size=2, max_size=5), min_size=1, max_size=4))
def test_pooled_batches_equal_all_their_episodes_together(batches):
    pool = Pool()
    for batch in batches:
        pool.add(len(batch), np.mean(batch), np.std(batch, ddof=1))
    every = np.concatenate(batches)
    assert (pool.mean, pool.variance) == pytest.approx((every.mean(), every.var(ddof=1)), abs=1e-6)


def test_reward_terms_sum_to_the_return(tmp_path):
    result = isaac_eval.evaluate(save_untrained(make_run(tmp_path / "run", "Ant"), 1), episodes=4, max_steps=40)
    terms = [value for name, value in result["metrics"].items() if name.startswith("reward/")]
    assert len(terms) > 5
    assert sum(terms) == pytest.approx(result["return"]["mean"], abs=1e-3)


@pytest.mark.parametrize("power", [1, 30])
@pytest.mark.parametrize("mode", [torch.inference_mode, lambda: torch.autocast("cpu")])
def test_a_callers_torch_mode_changes_no_score(mode, power, tmp_path):
    run = make_run(tmp_path / "run", "Ant", f"task.env.powerScale={power}")
    state = untrained_state(run, 1)
    state["model"]["a2c_network.mu.weight"] *= 30
    torch.save(state, run / "nn" / "wild.pth")

    def score():
        result = isaac_eval.evaluate(run / "nn" / "wild.pth", episodes=4, max_steps=40)
        return [result[key] for key in ("return", "length", "metrics", "warnings")]

    expected = score()
    with mode():
        assert score() == expected


def test_replays_are_the_worst_median_and_best_episode(tmp_path):
    run = make_run(tmp_path / "run")
    evaluator = make_evaluator(resolve(Job(str(run), eval=EvalSettings(num_envs=9))))
    recorder = evaluator.recorder()
    episodes = evaluator.play(staged(evaluator, untrained_state(run, 1)), 9, 0, observers=[recorder])
    replays = recorder.replays().episodes
    assert [replay.total_return for replay in replays] == np.sort(episodes.returns)[[0, 4, 8]].tolist()
    assert [len(replay.poses) for replay in replays] == [(replay.length + 1) // 2 for replay in replays]

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

import isaac_eval
from isaac_eval.outputs.console import with_interval
from isaac_eval.rollout.statistics import Episodes, describe, figures
from tools.simulate_intervals import coverage


def t_interval(values):
    return list(stats.ttest_1samp(values, 0).confidence_interval())


@pytest.mark.parametrize("fall_rate", [0, 0.01, 0.02, 0.05, 0.1])
@pytest.mark.parametrize("at_once", [False, True])
def test_the_interval_covers_the_truth_when_falls_are_rare(fall_rate, at_once):
    assert coverage(fall_rate, 1000, at_once=at_once).share >= 0.92


@pytest.mark.parametrize("fall_rate", [0.2, 0.5, 0.8])
def test_the_interval_covers_the_truth_and_little_more_when_falls_are_not_rare(fall_rate):
    assert 0.92 <= coverage(fall_rate, 4000).share <= 0.98


def test_a_score_with_no_fall_allows_for_one_that_falls_halfway():
    returns = np.random.default_rng(0).normal(5000, 150, 64)
    low, high = figures(Episodes(returns, np.full(64, 1000), np.ones(64, int), {}))["return"]["ci95"]
    assert [low, high] == pytest.approx(t_interval([*returns, returns.mean() / 2]))
    assert returns.mean() - low > 2 * (high - returns.mean())


def test_a_task_in_which_nothing_can_fall_gets_the_plain_interval(tmp_path, monkeypatch):
    from isaac_eval.tasks.cartpole import Cartpole
    from tests.support import make_run, save_untrained

    checkpoint = save_untrained(make_run(tmp_path / "run", "Cartpole", "task.env.episodeLength=5"), 1)
    assert isaac_eval.evaluate(checkpoint)["length"]["ci95"][0] < 5
    monkeypatch.delattr(Cartpole, "terminated")
    result = isaac_eval.evaluate(checkpoint)
    assert result["length"]["ci95"] == [5, 5]
    assert np.ptp(result["return"]["ci95"]) == pytest.approx(2 * stats.t.ppf(0.975, 63) * result["return"]["std"] / 8)


@given(st.lists(st.tuples(st.floats(-1e4, 1e4), st.booleans()), min_size=2, max_size=20))
def test_the_interval_is_never_narrower_than_the_plain_one(episodes):
    values, fell = map(np.array, zip(*episodes))
    (low, high), (plain_low, plain_high) = describe(values, fell)["ci95"], describe(values)["ci95"]
    assert low <= plain_low <= plain_high <= high


@pytest.mark.parametrize("at_once", [False, True])
@pytest.mark.parametrize("count", [16, 64])
def test_the_interval_of_a_length_covers_the_truth_and_stays_within_what_is_possible(count, at_once):
    random = np.random.default_rng(0)
    for fall_rate in (0, 0.03, 0.12, 0.2, 0.5):
        fell = random.random((200, count)) < fall_rate
        lengths = np.where(fell, 1 if at_once else random.integers(1, 300, fell.shape), 300)
        played = (Episodes(0.0 * each, each, 1 - falls, {}) for each, falls in zip(lengths, fell))
        low, high = np.array([figures(each)["length"]["ci95"] for each in played]).T
        truth = 300 - fall_rate * (299 if at_once else 150)
        assert np.mean((low <= truth) & (truth <= high)) >= 0.92
        assert low.min() >= 1
        assert high.max() <= 300


def test_episodes_that_all_last_to_the_end_are_not_said_to_last_longer(tmp_path):
    from tests.support import answer_of, make_run, save_untrained

    checkpoint = save_untrained(make_run(tmp_path / "run", "Cartpole", "task.env.episodeLength=3"), 1)
    assert isaac_eval.evaluate(checkpoint, episodes=16)["length"]["ci95"][1] == 3
    assert answer_of("check", checkpoint, "min.length=1", "eval.episodes=16")[0]["requirements"][0]["ci95"][1] == 3


def test_a_figure_is_shown_with_the_longer_side_of_its_interval():
    assert with_interval({"mean": 500.0, "ci95": [480.0, 505.0]}) == "500.0 +- 20.0"

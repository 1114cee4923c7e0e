"""The margin's search and the check's verdicts, on simulated episodes whose truth is known."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from isaac_eval.errors import UsageError
from isaac_eval.scoring.statistics import clopper_pearson
from isaac_eval.scoring.survival.margin_search import MarginSearch
from isaac_eval.scoring.survival.requirements import Requirement, looks
from isaac_eval.store.axes import AXES
from tools.simulate_check import pass_rate


def searched(axis, loss_at, seed, step=0.0):
    random, search = np.random.default_rng(seed), MarginSearch(AXES[axis], (64, 0), step)
    while levels := search.next_levels():
        for level, episodes in levels:
            search.add(level, episodes, int(random.binomial(episodes, loss_at(level))))
    return search.margin()


@pytest.mark.parametrize(("axis", "truth", "shape"), [("push", 1.4, 5), ("payload", 3.0, 2.5), ("terrain", 0.2, 8)])
def test_a_margin_is_found_on_a_curve_that_is_not_the_models_own(axis, truth, shape):
    found = [searched(axis, lambda level: 1 - 0.9 ** ((level / truth) ** shape), seed) for seed in range(15)]
    assert all(truth / 1.5 < each["value"] < truth / 0.7 for each in found)
    assert sum(each["interval"][0] <= truth <= each["interval"][1] for each in found) >= 12
    assert not any(each["beyond_range"] for each in found)


def test_a_lower_multiple_is_harsher():
    margin = searched("friction", lambda level: 0.9 if level < 0.3 else 0.0, 0)
    assert 0.3 <= margin["value"] <= 0.4
    assert margin["interval"][0] <= margin["value"] <= margin["interval"][1]


@pytest.mark.parametrize("last_safe", [0, 15, 60])
def test_a_delay_is_a_whole_number_of_physics_steps(last_safe):
    margin = searched("delay", lambda level: 0.6 if level > last_safe else 0.01, 0, step=5.0)
    assert margin["value"] == last_safe
    assert all(each["level"] % 5 == 0 for each in margin["levels"])


@pytest.mark.parametrize("axis", ["push", "friction"])
def test_a_policy_that_never_falls_survives_the_whole_range(axis):
    margin = searched(axis, lambda level: 0.0, 0)
    assert margin["beyond_range"]
    assert margin["value"] == AXES[axis].harshest
    assert next(each for each in margin["levels"] if each["level"] == margin["value"])["survived"] > 64


@pytest.mark.parametrize("fall_rate", [0.02, 0.2])
@pytest.mark.parametrize("name", ["min.return", "max.fall_rate", "max.velocity_error", "baseline"])
def test_a_policy_that_misses_a_limit_by_a_hair_passes_under_one_time_in_twenty(name, fall_rate):
    assert pass_rate(name, fall_rate, 200) < 0.05


@pytest.mark.parametrize(("name", "slack"), [("min.return", 0.05), ("max.fall_rate", 2.0), ("baseline", 0.05)])
def test_a_policy_that_clearly_meets_a_limit_passes(name, slack):
    assert pass_rate(name, 0.02, 40, slack) > 0.9


@given(st.integers(1, 500), st.floats(0, 1))
def test_the_interval_of_a_rate_is_the_exact_one(count, share):
    exact = stats.binomtest(round(share * count), count).proportion_ci()
    assert clopper_pearson(round(share * count), count, 0.025) == pytest.approx(list(exact), abs=1e-9)


def test_episodes_double_up_to_the_cap():
    assert looks(64, 300) == [64, 128, 256, 300]
    assert looks(64, 10) == [64]


@pytest.mark.parametrize(
    ("name", "scenario", "figure"),
    [
        ("max.fall_rate", "nominal", "fall_rate"),
        ("min.pushed.reward/tracking", "pushed", "reward/tracking"),
        ("min.margin.push", "nominal", "margin/push"),
        ("min.pushed.margin/delay", "pushed", "margin/delay"),
    ],
)
def test_a_requirement_names_a_figure_and_perhaps_a_scenario(name, scenario, figure):
    requirement = Requirement.parse(name, 0.5, ["nominal", "pushed"])
    assert (requirement.scenario, requirement.figure) == (scenario, figure)


@pytest.mark.parametrize(
    ("name", "limit", "message"),
    [
        ("max.fall_rate", 5, "write 0.05"),
        ("min", 1, "no requirement"),
        ("min.return", "a", "no requirement"),
        ("min.puhsed.return", 1, "Did you mean pushed"),
        ("min.margin/psuh", 1, "Did you mean push"),
    ],
)
def test_a_bad_requirement_is_refused_with_the_remedy(name, limit, message):
    with pytest.raises(UsageError, match=message):
        Requirement.parse(name, limit, ["nominal", "pushed"])

"""The margin's search and the check's verdicts, on simulated episodes whose truth is known."""

from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from isaac_eval.errors import UsageError
from isaac_eval.results.axes import AXES
from isaac_eval.robustness.margin_search import MarginSearch
from isaac_eval.robustness.requirements import Requirement, interval_of, looks
from isaac_eval.rollout.statistics import Episodes, clopper_pearson
from isaac_eval.task_spec import Metric, TaskSpec
from tools.simulate_check import margin_pass_rate, pass_rate
from tools.simulate_margins import ROBOTS, simulate, true_margin


def searched(axis, loss_at, seed, step=0.0):
    random, search = np.random.default_rng(seed), MarginSearch(AXES[axis], (64, 0), step)
    while levels := search.next_levels(MarginSearch.is_known):
        for level, episodes in levels:
            search.add(level, episodes, int(random.binomial(episodes, loss_at(level))))
    return search.margin()


@pytest.mark.parametrize(("axis", "truth", "shape"), [("push", 1.4, 5), ("payload", 3.0, 2.5), ("terrain", 0.2, 8)])
def test_a_margin_is_found_on_a_curve_that_is_not_the_models_own(axis, truth, shape):
    found = [searched(axis, lambda level: 1 - 0.9 ** ((level / truth) ** shape), seed) for seed in range(15)]
    assert all(truth / 1.5 < each["value"] < truth / 0.7 for each in found)
    assert sum(each["interval"][0] <= truth <= each["interval"][1] for each in found) >= 12
    assert not any(each["beyond_range"] for each in found)


@pytest.mark.slow
@pytest.mark.parametrize(
    "name", ["Falls, at a sharp limit", "Gives up, under slow commands", "Falls in 20% at a third of its limit"]
)
def test_a_margins_interval_covers_the_truth(name):
    assert simulate(ROBOTS[name], 100).coverage >= 0.95


def test_a_sharp_margin_is_known_sooner_than_a_vague_one():
    def episodes(shape, seed):
        margin = searched("push", lambda level: 1 - 0.9 ** (level**shape), seed)
        return sum(level["episodes"] for level in margin["levels"][1:])

    assert np.median([episodes(8, seed) for seed in range(3)]) < 100
    assert np.median([episodes(1.5, seed) for seed in range(3)]) > 140


def test_a_margin_that_ranks_gets_every_round_however_sharp_it_is():
    def episodes(*is_enough):
        margin = ROBOTS["Falls, all at one payload"].search(np.random.default_rng(0)).measure(*is_enough)["payload"]
        return sum(level["episodes"] for level in margin["levels"][1:])

    assert (episodes(MarginSearch.is_known), episodes()) == (96, 176)


def test_a_limit_far_from_the_margin_is_decided_early_and_one_at_it_is_not_passed():
    robot, random = ROBOTS["Falls, at a vague limit"], np.random.default_rng(0)

    def judged(share):
        requirement = Requirement.parse("min.margin/payload", share * true_margin(robot), ["nominal"])
        judgement = robot.search(random).judge(requirement, [128, 256, 512])
        return judgement["verdict"], judgement["episodes"]

    (easy, few), (hard, as_few), (level, many) = map(judged, (0.2, 3, 1))
    assert (easy, hard, level) == ("passed", "failed", "undecided")
    assert max(few, as_few) < 200 < 1100 < many


@pytest.mark.slow
@pytest.mark.parametrize("name", ["Falls, at a vague limit", "Falls in 15% well before a cliff"])
def test_a_margin_that_misses_a_limit_by_a_hair_passes_under_one_time_in_twenty(name):
    assert margin_pass_rate(ROBOTS[name], 100) < 0.05


def test_robots_that_give_up_their_task_are_lost_one_by_one(tmp_path):
    """Episodes that are lost all together would count as so many independent ones, and narrow the interval."""
    import dataclasses

    from isaac_eval.app.scorer.evaluators import make_evaluator
    from isaac_eval.robustness.margins import Margins
    from isaac_eval.run.resolve import resolve
    from isaac_eval.settings import EvalSettings, Job
    from tests.robots.runs import isaaclab_env, write_run

    run, robot = write_run(tmp_path, isaaclab_env(0.1))
    resolved = resolve(Job(str(run), robot=robot.partition("=")[2], eval=EvalSettings(num_envs=1)))
    evaluator = make_evaluator(resolved)
    real = evaluator.play(evaluator.verify(resolved.run.format.read(run / "model_350.pt", Job("").eval.limits)), 1, 0)
    random = np.random.default_rng(0)

    def tiring(payload, count):
        """Each robot stands still under a payload that is too much for it. For a tenth, that is 10 kg."""
        stands = payload > 10 * np.exp(0.4 * random.normal(1.2816, 1, count))
        metrics = {"tracking": np.where(stands, 0.3, 0.95), "idle_tracking": np.full(count, 0.3)}
        ones = np.ones(count, int)
        return dataclasses.replace(real, returns=1.0 * ones, lengths=ones, endings=ones, metrics=metrics)

    def play(planned):
        return [tiring(scenario.payload, count) for scenario, count in planned]

    trials = SimpleNamespace(env=evaluator.stepper().env, play=play, play_for_losses=play)
    intervals = [Margins(trials, [AXES["payload"]]).measure()["payload"]["interval"] for _ in range(12)]
    assert sum(low <= 10 <= high for low, high in intervals) >= 11
    assert np.median([high / low for low, high in intervals]) < 1.7, intervals


def test_a_bounded_metrics_interval_stays_within_its_bounds():
    near = np.array([0.5] + [0.999] * 15)
    task = TaskSpec((Metric("near", "near", low=0, high=1), Metric("gap", "gap", low=0)), quality="near")
    played = Episodes(near, np.ones(16), np.ones(16, int), {"near": near, "gap": 1 - near}, task=task)
    assert interval_of("near", played, 3)[1] == 1
    assert interval_of("gap", played, 3)[0] == 0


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

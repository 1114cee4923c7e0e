"""What the report says of runs that were trained alike."""

import dataclasses
import shutil

import numpy as np
import pytest
from scipy import stats

from isaac_eval.outputs.report.comparison import rank
from isaac_eval.outputs.report.runs import Measure, ScoredRun
from isaac_eval.settings import Job
from tests.outputs.report.runs import page_of, rewrite, rows, scored, succeed, words_in
from tests.robots.runs import QUICK, write_run

SCORES = {
    "normal": lambda random, size: random.normal(size=size),
    "uniform": lambda random, size: random.uniform(size=size),
    "with a long upper tail": lambda random, size: random.lognormal(size=size),
    "with a long lower tail": lambda random, size: -random.exponential(size=size),
    "one seed in five fails": lambda random, size: random.normal(1, 0.1, size) - (random.random(size) < 0.2),
}


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    return ScoredRun.read("run", Job(str(scored(tmp_path_factory.mktemp("seeds") / "run", [0.5]))))


def pooled(run, draws):
    """For each row of figures, the recipe of as many copies of this run, measured to have exactly those."""
    copies = [dataclasses.replace(run, name=str(index)) for index in range(draws.shape[1])]
    for figures in draws:
        for copy, figure in zip(copies, figures):
            vars(copy)["measure"] = Measure(figure, 16, [figure, figure])
        yield rank(copies)[0].recipes[0]


@pytest.mark.parametrize("count", [3, *(pytest.param(count, marks=pytest.mark.slow) for count in (4, 5, 8, 12))])
@pytest.mark.parametrize("scores", SCORES)
def test_the_interval_over_runs_covers_the_truth(run, scores, count):
    random = np.random.default_rng(0)
    truth = stats.trim_mean(SCORES[scores](random, 200_000), 0.25)
    draws = SCORES[scores](random, (200 if count == 3 else 1000, count))
    assert np.mean([each.ci95[0] <= truth <= each.ci95[1] for each in pooled(run, draws)]) >= 0.92


def test_the_interquartile_mean_agrees_with_scipy(run):
    values = np.random.default_rng(0).lognormal(size=(1, 13))
    for count in range(2, 14):
        (recipe,) = pooled(run, values[:, :count])
        assert recipe.iqm == pytest.approx(stats.trim_mean(values[0, :count], 0.25))


@pytest.mark.parametrize("rates", [(0.0, 0.0, 0.0), (0.0, 0.25, 0.75)])
def test_the_interval_of_a_rate_has_a_width_and_stays_possible(tmp_path, rates):
    first = scored(tmp_path / "first" / "run", [0.5], "eval.rank_by=-fall_rate")
    for index, rate in enumerate(rates):
        copy = shutil.copytree(first, tmp_path / "sweep" / str(index))
        rewrite(copy, lambda line, rate=rate: {"metrics": {**line["metrics"], "fall_rate": rate}})
    succeed("report", tmp_path / "sweep")
    (recipe,), (leader, *_) = (rows(tmp_path / "sweep" / f"report-{name}.csv") for name in ("seeds", "ranking"))
    assert float(recipe["ci95_over_runs_low"]) == 0
    assert 0.2 < float(recipe["ci95_over_runs_high"]) <= 1, "no fall in 16 episodes allows for a rate of 20%"
    assert 0.2 < float(leader["ci95_over_episodes_high"]) < 0.21


def test_runs_that_saved_no_config_are_not_taken_for_seeds_of_one_recipe(tmp_path):
    run, robot = write_run(tmp_path)
    succeed("play", run, robot, *QUICK, "eval.episodes=2", "eval.task.episode_seconds=0.1")
    task = shutil.copy(run / "eval" / "task.yaml", tmp_path)
    shutil.rmtree(run / "eval"), shutil.rmtree(run / "params")
    first = shutil.copytree(run, tmp_path / "sweep" / "a")
    succeed("play", first, f"run_config={task}", *QUICK, "eval.episodes=2")
    shutil.copytree(first, tmp_path / "sweep" / "b")
    succeed("report", tmp_path / "sweep")
    text = words_in(page_of(tmp_path / "sweep")).replace(tmp_path.name, "")
    assert "A tie between a, b" in text
    assert "seed" not in text.lower()
    assert not (tmp_path / "sweep" / "report-seeds.csv").exists()


def test_runs_whose_seeds_are_unknown_are_not_said_to_share_one(tmp_path):
    shutil.copytree(scored(tmp_path / "a", [0.5], seed=None), tmp_path / "b")
    succeed("report", tmp_path)
    assert "Across seeds" in page_of(tmp_path)
    assert "share a seed" not in page_of(tmp_path)

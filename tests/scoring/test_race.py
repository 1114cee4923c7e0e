import json

import numpy as np
import pytest

from isaac_eval.errors import UsageError
from isaac_eval.rollout.statistics import Episodes, figures
from isaac_eval.scoring.race import Race
from isaac_eval.settings import NOMINAL, EvalSettings
from tests import toys
from tests.support import results, run_cli, scores
from tools.simulate_race import FIELDS, Trial, is_no_worse, measure, measure_release, one_leader, spread_evenly


def test_racing_halves_the_regret_of_spreading_episodes_evenly():
    even_regret = spread_evenly(one_leader(300), 400)
    assert measure(one_leader(300), 80)["regret"] <= even_regret / 2
    assert even_regret > 50


def test_among_thirty_equals_the_winner_is_unbiased_and_all_are_rivals():
    outcome = measure(one_leader(0), 80)
    assert abs(outcome["bias"]) < 3 * outcome["bias error"] < 40  # the luckiest first score is 350 too high
    assert outcome["all rivals"] >= 0.95


def test_an_ants_race_takes_under_half_the_budget_and_loses_less_than_the_tolerance():
    outcome = measure(FIELDS["26, like a real Ant"], 100)
    assert outcome["episodes"] < EvalSettings().retest_episodes / 2
    assert outcome["regret"] < EvalSettings().tolerance * outcome["span"]


@pytest.mark.slow
@pytest.mark.parametrize("name", ["26, like a real Ant", "30, levelling off", "30, rare falls"])
def test_regret_is_no_worse_than_the_last_releases(name, release):
    ours, theirs = measure(FIELDS[name], 40), measure_release(release, name, 40)
    assert is_no_worse(ours, theirs)


@pytest.mark.slow
@pytest.mark.parametrize("name", [name for name in FIELDS if "measured" in name])
def test_a_measured_leader_outlasts_two_hundred_weaker_newcomers(name):
    assert measure(FIELDS[name], 50)["found"] >= 0.9


@pytest.mark.parametrize(
    "name", ["26, like a real Ant", "200, peaking, retests between", "2 measured, then 200 weaker"]
)
def test_a_restart_names_the_same_best(name):
    for seed in range(8):
        live, restarted = Trial(FIELDS[name], [seed]), Race(EvalSettings(), [NOMINAL])
        for line in live.lines:
            restarted.add(line)
        restarted.trim()
        assert restarted.best()["selection"] == live.best["selection"]


def test_what_confirmations_measure_changes_no_choice():
    lines = Trial(FIELDS["30, peaking, retests between"], [0]).lines
    honest, altered = Race(EvalSettings(), [NOMINAL]), Race(EvalSettings(), [NOMINAL])
    for line in lines:
        honest.add(line)
        altered.add({**line, "return": {"mean": -1e6, "std": 1.0}} if line.get("purpose") == "confirm" else line)
        assert altered.best()["selection"] == honest.best()["selection"]
        assert altered.next_retest() == honest.next_retest()
    assert altered.best()["return"] != honest.best()["return"]


def close_field(tmp_path):
    run = toys.toy_run(tmp_path / "run", noise=1.0)
    for epoch, action in enumerate((0.5, 0.52, 0.5001, -0.9), 1):
        toys.save_constant(run, epoch, action)
    return run, ("play", f"dir_to_monitor={run}", "headless=True")


def test_retests_go_to_contenders_and_the_report_comes_from_fresh_episodes(tmp_path):
    run, play = close_field(tmp_path)
    play = (*play, "eval.tolerance=0")
    assert "cannot be told from" in run_cli(*play)[1]
    races, (confirmation,) = results(run, purpose="race"), results(run, purpose="confirm")
    best = json.loads((run / "eval" / "best.json").read_text())
    assert sum(line["episodes"] for line in races) == 2048
    assert {line["epoch"] for line in races} == {1, 2, 3}
    assert (best["return"], best["weights"], best["episodes"]) == (confirmation["return"], confirmation["weights"], 256)
    assert len({line["episode_seed"] for line in (*races, confirmation, scores(run)[0])}) == len(races) + 2
    assert {rival["epoch"] for rival in best["rivals"]} == {1, 2, 3} - {best["epoch"]}

    before = results(run)
    assert run_cli(*play)[0] == 0
    assert results(run) == before


def test_a_lone_checkpoint_gets_no_retest(tmp_path):
    run = toys.toy_run(tmp_path / "run")
    toys.save_constant(run, 1)
    run_cli("play", f"dir_to_monitor={run}", "headless=True")
    assert [line["kind"] for line in results(run)] == ["score"]


def test_any_metric_can_rank_and_an_unknown_one_is_refused(tmp_path):
    run, play = close_field(tmp_path)
    assert run_cli(*play, "eval.rank_by=-return")[0] == 0
    assert json.loads((run / "eval" / "best.json").read_text())["epoch"] == 4
    status, output = run_cli(*play, "eval.rank_by=fallrate")
    assert status == 2, output
    assert "Did you mean fall_rate?" in output
    status, output = run_cli(*play, "eval.rank_by=reward/speed")
    assert status == 2, output
    assert "this task reports no such metric" in output
    assert json.loads((run / "eval" / "best.json").read_text())["epoch"] == 4


@pytest.mark.parametrize("rank_by", ["sucess_rate", "-worst", "--return"])
def test_a_misspelt_ranking_is_refused_before_any_score(rank_by, tmp_path):
    run, play = close_field(tmp_path)
    status, output = run_cli(*play, f"eval.rank_by={rank_by}")
    assert status == 2, output
    assert "names nothing that a score has" in output
    assert results(run) == []


def line_with(weights, metrics, **kind):
    played = Episodes(np.arange(4.0), np.ones(4), np.zeros(4), {key: np.full(4, each) for key, each in metrics.items()})
    names = {"checkpoint": weights, "weights": weights, "epoch": 1, "frame": 1, "written": 0, "settings_id": ""}
    return {"kind": "score", "scenario": NOMINAL, **names, **kind, **figures(played)}


@pytest.mark.parametrize("lacking", [{}, {"reward/energy": np.nan}])
def test_a_score_without_the_ranking_metric_counts_for_nothing_and_says_so(lacking, caplog):
    race = Race(EvalSettings(rank_by="reward/energy"), [NOMINAL])
    race.add(line_with("first", lacking))
    with pytest.raises(UsageError, match="no such metric"):
        race.check_metric()
    for weights, metrics in (
        ("thrifty", {"reward/energy": -2.0}),
        ("lavish", {"reward/energy": -3.0}),
        ("last", lacking),
    ):
        race.add(line_with(weights, metrics))
        race.check_metric()
    race.add(line_with("lavish", lacking, kind="retest", purpose="race"))
    assert (race.best()["weights"], race.weights()) == ("thrifty", {"thrifty", "lavish"})
    assert caplog.text.count("lacks that metric") == 1


def summary(index, mean, std=1000.0, episodes=64, purpose=None):
    """A line for checkpoint number `index`: its first score, or a retest with that purpose."""
    names = {"checkpoint": str(index), "weights": str(index), "epoch": index, "frame": index, "scenario": NOMINAL}
    kind = {"kind": "retest", "purpose": purpose} if purpose else {"kind": "score"}
    rest = {"length": {}, "metrics": {}, "settings_id": "", "written": 0}
    return {**names, **kind, **rest, "episodes": episodes, "return": {"mean": mean, "std": std}}


def race_of(means, **settings):
    race = Race(EvalSettings(**settings), [NOMINAL])
    for index, mean in enumerate(means):
        race.add(summary(index, mean))
    return race


def play_next(race, means):
    """Record the next retest, with the mean that the checkpoint had before."""
    retest = race.next_retest()
    index = retest.first["epoch"]
    race.add(summary(index, means[index], episodes=retest.episodes, purpose=retest.purpose))
    return retest


def test_upcoming_retests_are_those_asked_for_if_every_mean_stays():
    means = [3000, 3900, 3950, 4000]
    race = race_of(means, retest_episodes=600)
    assert race.upcoming(100) == [play_next(race, means) for _ in range(10)]
    assert [retest.purpose for retest in race.upcoming(100)] == ["confirm"]
    play_next(race, means)
    assert race.upcoming(100) == []


def test_asking_for_upcoming_retests_changes_nothing():
    race = race_of([3900, 3950, 4000])
    before = race.best(), race.spent(), race.next_retest()
    assert len(race.upcoming(5)) == 5
    assert (race.best(), race.spent(), race.next_retest()) == before


def purposes(race, means):
    """Of all the retests that the race asks for, if every mean stays."""
    return [play_next(race, means).purpose for _ in iter(race.next_retest, None)]


@pytest.mark.parametrize("rank_by", ["return", "-return"])
def test_those_as_good_get_no_episodes_and_are_still_rivals(rank_by):
    sign = -1 if rank_by.startswith("-") else 1
    means = [sign * mean for mean in (0, 3990, 4000)]
    race = race_of(means, tolerance=0.1, rank_by=rank_by)
    assert purposes(race, means) == ["confirm"]
    assert [rival["epoch"] for rival in race.best()["rivals"]] == [1]


def test_the_span_counts_checkpoints_that_were_not_kept():
    race = race_of([0, 3990, 4000], tolerance=0.1, keep=2)
    race.trim()
    assert race.next_retest().purpose == "confirm"


def test_the_span_is_that_of_each_checkpoints_worst_scenario():
    race = Race(EvalSettings(rank_by="worst", tolerance=0.1), [NOMINAL, "icy"])
    for index, (nominal, icy) in enumerate([(90000, 3990), (80000, 4000)]):
        race.add(summary(index, nominal))
        race.add({**summary(index, icy), "scenario": "icy"})
    assert race.next_retest().purpose == "race"
    assert race.next_retest().first["scenario"] == "icy"


def test_without_a_tolerance_equals_take_the_whole_budget_and_the_hopeless_none():
    means = [3600, 4000, 4000]
    race = race_of(means, tolerance=0)
    assert [rival["epoch"] for rival in race.best()["rivals"]] == [1, 0]
    assert {play_next(race, means).first["epoch"] for _ in range(32)} == {1, 2}
    assert purposes(race, means) == ["confirm"]


def with_a_measured_leader(std=1000.0, **settings):
    """Checkpoint 1 leads at 4000 and checkpoint 0 follows at 3950, with 1024 episodes each."""
    race = race_of([], **settings)
    for index, mean in enumerate((3950, 4000)):
        race.add(summary(index, mean, std))
        race.add(summary(index, mean, std, episodes=960, purpose="race"))
    return race


@pytest.mark.parametrize("purpose", ["race", "confirm"])
def test_a_higher_first_score_is_retested_before_it_displaces_a_retested_leader(purpose):
    race = race_of([1000, 4000])
    race.add(summary(1, 4000, purpose=purpose))
    race.add(summary(2, 4300))
    assert race.best()["epoch"] == 1
    purposes(race, [1000, 4000, 4300])
    assert race.best()["epoch"] == 2


def test_one_lucky_retest_does_not_displace_a_measured_leader():
    race = with_a_measured_leader()
    race.add(summary(2, 4100))
    race.add(summary(2, 4050, purpose="race"))
    assert race.best()["epoch"] == 1


def test_a_first_score_ahead_beyond_any_luck_leads_at_once():
    race = with_a_measured_leader()
    race.add(summary(2, 4500))
    assert race.best()["epoch"] == 2


def test_a_first_score_without_a_fall_is_not_beyond_luck_for_its_small_variance():
    race = with_a_measured_leader()
    race.add(summary(2, 4250, std=20.0))
    assert race.best()["epoch"] == 1


@pytest.mark.parametrize("settings", [{"retest_episodes": 0}, {"keep": 1}])
def test_where_no_newcomer_can_be_retested_a_first_score_can_win(settings):
    race = with_a_measured_leader(**settings)
    race.add(summary(2, 4300))
    assert race.best()["epoch"] == 2


def test_lucky_first_scores_leave_measured_contenders_their_places():
    race = with_a_measured_leader(keep=6)
    for index in range(2, 50):
        race.add(summary(index, 4200 + index))
        race.trim()
    assert race.weights() == {"0", "1", "46", "47", "48", "49"}


def test_measured_contenders_leave_room_for_a_newcomer():
    race = with_a_measured_leader(keep=2)
    race.add(summary(2, 4000))
    race.trim()
    assert race.weights() == {"1", "2"}


def test_a_confirmed_best_with_the_highest_mean_stays_though_another_had_more_episodes():
    race = with_a_measured_leader(retest_episodes=64)
    for purpose in (None, "race", "confirm"):
        race.add(summary(2, 4010, purpose=purpose))
    assert race.best()["epoch"] == 2
    assert race.next_retest() is None


def test_without_any_spread_the_highest_leads_and_nothing_is_raced():
    race = with_a_measured_leader(std=0.0, tolerance=0)
    race.add(summary(2, 4000.001, std=0.0))
    assert race.best()["epoch"] == 2
    assert race.next_retest().purpose == "confirm"


def test_where_a_rate_ties_a_clearly_higher_return_leads():
    race = race_of([], rank_by="-fall_rate")
    never_falls = {"metrics": {"fall_rate": 0.0}, "metrics_std": {"fall_rate": 0.0}}
    for line in (summary(0, 1000), summary(1, 2000), summary(1, 2000, purpose="confirm"), summary(2, 4000)):
        race.add({**line, **never_falls})
    assert race.best()["epoch"] == 2


def test_scores_of_one_episode_are_all_retested():
    means = [1000, 4000, 2000]
    race = race_of([], episodes=1)
    for index, mean in enumerate(means):
        race.add(summary(index, mean, std=0.0, episodes=1))
    assert race.best()["epoch"] == 1
    assert [play_next(race, means).first["epoch"] for _ in range(3)] == [1, 2, 0]
    assert purposes(race, means) == ["confirm"]

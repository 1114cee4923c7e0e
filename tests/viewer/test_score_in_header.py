"""The header has the scorer's figure, whatever settings the viewer has, and says when that is not what is on show."""

import re

import pytest

from isaac_eval.terminal import number
from isaac_eval.viewer.checkpoint_loader import MAIN
from isaac_eval.viewer.page.header import header
from tests.scoring.following import following
from tests.support import run_cli, scores
from tests.toys import save_constant, toy_run
from tests.viewer.viewing import score, serve_until, session_on

LONGER = {"task": {"env_config": {"length": 9}}}


@pytest.fixture
def run(tmp_path):
    run = toy_run(tmp_path / "run", length=5)
    save_constant(run, 1, 0.5)
    return run


def shown(session):
    """The score, less its interval."""
    return re.search(r"<small>score</small><b>(.*?)( ±.*?)?</b>", header(session))[1]


def measured_with(session):
    return re.findall(r"which was measured with (.*?)\.</p>", header(session))


def test_the_viewer_follows_a_scorer_with_other_episodes_though_its_own_settings_have_scores(run):
    score(run, "eval.episodes=64")
    with following(run, episodes=16) as follower, session_on(run) as session:
        follower.drain()
        save_constant(run, 2, 0.9)
        serve_until(session, lambda: session.playing[MAIN].file.epoch == 2)
        serve_until(session, lambda: shown(session) == "not yet")
        follower.drain()
        expected = number(scores(run, epoch=2, episodes=16)[0]["return"]["mean"])
        serve_until(session, lambda: shown(session) == expected)
        assert measured_with(session) == []


def test_a_viewer_with_other_task_settings_says_what_the_score_was_measured_with(run):
    score(run)
    with session_on(run, eval=LONGER) as session:
        assert shown(session) == number(scores(run)[0]["return"]["mean"])
        assert measured_with(session) == ["the run&#x27;s own task.env_config.length"]


@pytest.mark.parametrize(("deterministic", "actions"), [(True, "mean actions"), (False, "sampled actions")])
def test_the_header_says_when_actions_are_chosen_otherwise_than_for_the_score(run, deterministic, actions):
    score(run, f"eval.deterministic={deterministic}")
    with session_on(run) as session:
        session.set_sampled(not deterministic)
        assert measured_with(session) == []
        session.set_sampled(deterministic)
        assert measured_with(session) == [actions]


def test_the_header_says_when_the_scenario_on_show_is_defined_otherwise(run):
    score(run, "eval.scenarios.late.action_delay=1")
    with session_on(run, eval={"scenarios": {"late": {"action_delay": 3}}}) as session:
        session.use_scenario("late")
        assert measured_with(session) == ["the scenario late as action_delay=1"]


def test_no_score_is_promised_where_none_will_come(run):
    with session_on(run) as session:
        assert shown(session) == "not scored"
        with following(run) as follower:
            serve_until(session, lambda: shown(session) == "not yet")
            follower.drain()
            session.use_scenario("delayed")
            serve_until(session, lambda: shown(session) == "not scored")
        session.use_scenario("nominal")
        save_constant(run, 2)
        serve_until(session, lambda: session.playing[MAIN].file.epoch == 2 and session.status.scorer == "stopped")
        assert shown(session) == "not scored"


def test_a_viewer_of_one_file_shows_the_score_under_its_own_settings(run):
    score(run)
    file = run / "nn" / "ep_1.pth"
    assert run_cli("play", f"checkpoint={file}", "headless=True", "eval.task.env_config.length=9")[0] == 0
    expected = number(scores(run)[-1]["return"]["mean"])
    with session_on(file, single=True, follow=False, eval=LONGER) as session:
        serve_until(session, lambda: shown(session) == expected)
        assert measured_with(session) == []

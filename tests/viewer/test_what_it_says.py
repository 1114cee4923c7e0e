"""What the page says of replays, of the best and of its axes, read from the HTML that it is given."""

import json
import re
from html import unescape

import pytest

from isaac_eval.viewer.checkpoint_loader import BEST, MAIN
from isaac_eval.viewer.page.charts import learning_chart
from isaac_eval.viewer.page.header import header
from tests.robots.runs import isaaclab_env, walker, write_run
from tests.support import run_cli
from tests.toys import save_constant, toy_run
from tests.viewer.viewing import score, serve_until, session_on


def words(html):
    return " ".join(unescape(re.sub("<[^>]*>", " ", html)).split())


def show_best(session):
    session.choose(MAIN, BEST)
    serve_until(session, lambda: session.playing[MAIN].choice == BEST)


@pytest.fixture(scope="module")
def faller(tmp_path_factory):
    """A session on a run of rsl_rl, which counts no frames, whose confirmed best falls."""
    actors = {300: walker(blur=6.0), 350: walker(blur=5.0)}
    run, robot = write_run(tmp_path_factory.mktemp("faller"), isaaclab_env(seconds=1.0), actors)
    score(run, robot, "eval.episodes=4", "eval.retest_episodes=16")
    with session_on(run, robot=robot.partition("=")[2]) as session:
        yield session


def test_a_replay_says_its_scenario_how_many_it_is_the_worst_of_and_which_termination_ended_it(faller):
    faller.use_scenario("delayed")
    faller.choose_replay(BEST)
    faller.start_replay("worst")
    text = words(header(faller))
    faller.use_scenario("nominal")
    assert "played under nominal, not under delayed" in text
    assert "The worst of the 4 episodes of its first score" in text
    assert f"from {faller.status.best['episodes']} further episodes, which were not recorded" in text
    assert re.search(r"It was ended by (base_contact|collapsed|turned_over)", text)


def test_a_run_without_frames_is_charted_by_epoch(faller):
    assert "by epoch" in learning_chart(faller.status, "nominal", "", 1)


@pytest.fixture
def run(tmp_path):
    run = toy_run(tmp_path / "run", length=5)
    save_constant(run, 1, 0.9)
    save_constant(run, 2, 0.5)
    return run


def test_best_with_no_scorer_neither_follows_nor_waits_for_one(run):
    with session_on(run) as session:
        session.choose(MAIN, BEST)
        text = words(header(session))
    assert "no scorer" in text
    assert "following the best" not in text
    assert "Waiting for the scorer" not in text
    assert "This run has no best" in text


def check(run, requirement):
    return run_cli("check", run, requirement, "eval.episodes=8", "eval.device=cpu")[0]


def test_the_verdict_stands_by_the_best_alone_and_gives_its_reason_first(run):
    score(run)
    assert check(run, "min.return=100") == 3
    with session_on(run) as session:
        assert "ship" not in words(header(session)).lower()  # the newest is another checkpoint
        show_best(session)
        assert "Do not ship. It failed its check" in words(header(session))
        assert check(run, "min.return=1") == 0
        serve_until(session, lambda: "Ship. " in words(header(session)))
    with session_on(run, eval={"task": {"env_config": {"length": 9}}}) as session:
        show_best(session)
        assert "Ship" not in words(header(session))


def test_the_assumptions_are_in_the_panel_and_stay_text(run):
    from isaac_eval.viewer.page.standing import standing

    score(run)
    path, markup = run / "eval" / "best.json", "<img src=x onerror=alert(1)> is assumed."
    path.write_text(json.dumps({**json.loads(path.read_text()), "assumptions": [markup]}))
    with session_on(run) as session:
        html = standing(session.status.best)
    assert "<img" not in html
    assert markup in words(html)
    assert "Best, not checked" in words(html)

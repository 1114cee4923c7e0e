"""All that can be done in the viewer, on real simulators and with no page."""

import shutil

import numpy as np
import pytest
import torch

from isaac_eval.envs.mujoco import builtin
from isaac_eval.errors import UsageError
from isaac_eval.store.replays import load_replays
from isaac_eval.terminal import number
from isaac_eval.viewer.checkpoint_loader import BEST, GHOST, MAIN, NEWEST, NOBODY
from isaac_eval.viewer.page.header import header
from tests.support import make_run, results, save_untrained, scores, untrained_state, wait_until
from tests.toys import save_constant, toy_run
from tests.viewer.viewing import advance, pixel_run, score, serve_until, session_on

TOYS = {"imports": ["tests.toys"]}
FIRST, SECOND = "epoch 1 · last_ep_1.pth", "epoch 2 · last_ep_2.pth"


@pytest.fixture(scope="module")
def scored(tmp_path_factory):
    run = make_run(tmp_path_factory.mktemp("scored") / "run")
    save_untrained(run, 1)
    save_untrained(run, 2)
    score(run, "eval.scenarios.moon.task.sim.gravity=[0,0,-1.6]")
    return run


@pytest.fixture
def run(scored, tmp_path):
    return shutil.copytree(scored, tmp_path / "run")


@pytest.fixture
def one_simulator(monkeypatch):
    """A stand-in for Isaac Gym's limit."""
    real, made = builtin.make_env, []

    def make_once(request):
        if made:
            raise UsageError("This simulator allows one to a process.")
        made.append(request)
        return real(request)

    monkeypatch.setattr(builtin, "make_env", make_once)


def show(session, role, choice):
    session.choose(role, choice)
    serve_until(session, lambda: role in session.playing and session.playing[role].choice == choice)
    return session.playing[role]


def test_returns_on_show_equal_the_scorers_from_the_same_starts(run):
    with session_on(run, viewer={"num_envs": 8}) as session:
        advance(session, 500)
        expected = scores(run, epoch=2, scenario="nominal")[0]["return"]["mean"]
        assert session.simulation.episodes.first_returns.mean() == pytest.approx(expected, rel=1e-5)


def test_new_weights_take_over_in_mid_stride(run):
    with session_on(run) as session, session_on(shutil.copytree(run, run.with_name("other"))) as unchanged:
        before = advance(session, 3).robots.poses
        save_untrained(run, 10)
        serve_until(session, lambda: session.playing[MAIN].file.epoch == 10)
        np.testing.assert_array_equal(session.frame().robots.poses, before)
        np.testing.assert_array_equal(advance(unchanged, 3).robots.poses, before)
        assert not np.allclose(advance(session, 3).robots.poses, advance(unchanged, 3).robots.poses)


def test_a_chosen_checkpoint_stays_until_following_is_chosen_again(run):
    with session_on(run) as session:
        assert show(session, MAIN, FIRST).file.epoch == 1
        save_untrained(run, 10)
        serve_until(session, lambda: "epoch 10 · last_ep_10.pth" in session.status.files)
        assert session.playing[MAIN].file.epoch == 1
        assert show(session, MAIN, NEWEST).file.epoch == 10
        assert show(session, MAIN, BEST).weights.digest == session.status.best["weights"]


def test_a_viewer_of_one_file_does_not_claim_to_follow_the_newest(scored):
    with session_on(scored / "nn" / "last_ep_1.pth", single=True, follow=False) as session:
        assert session.playing[MAIN].file.epoch == 1
        assert "following" not in header(session)
        assert NEWEST not in session.options(MAIN)


def test_the_best_is_shown_with_the_score_that_confirmed_it(run):
    score(run, "eval.retest_episodes=16", "eval.confirm_episodes=16")
    (confirmed,) = results(run, purpose="confirm")
    with session_on(run) as session:
        show(session, MAIN, BEST)
        assert f"<b>{number(confirmed['return']['mean'])} ±" in header(session)


def test_a_deleted_checkpoint_is_offered_from_its_kept_copy(run):
    (run / "nn" / "last_ep_1.pth").unlink()
    with session_on(run) as session:
        assert show(session, MAIN, FIRST).weights.digest == scores(run, epoch=1)[0]["weights"]


def test_only_the_runs_checkpoints_can_be_chosen(run, tmp_path):
    outside = shutil.copy(run / "nn" / "last_ep_1.pth", tmp_path / "outside.pth")
    with session_on(run) as session:
        for choice in (str(outside), "../../outside.pth", NOBODY):
            session.choose(MAIN, choice)
            assert session.choices[MAIN] == NEWEST
        assert "not in this run" in header(session)


def test_bad_files_are_named_and_the_old_weights_play_on(run):
    state = untrained_state(run, 50)
    state["model"]["a2c_network.mu.bias"] += float("nan")
    with session_on(run) as session:
        torch.save(state, run / "nn" / "nan.pth")
        (run / "nn" / "half.pth").write_bytes((run / "nn" / "last_ep_1.pth").read_bytes()[:900])
        serve_until(session, lambda: len(session.status.rejections) == 2)
        assert "Rejected nan.pth: not finite" in header(session)
        assert "Rejected half.pth: truncated" in header(session)
        assert session.playing[MAIN].file.epoch == 2
        assert list(session.status.files) == [SECOND, FIRST]


def test_an_old_file_that_only_the_scorer_read_is_shown_as_rejected(run):
    state = untrained_state(run, 0)
    state["model"]["a2c_network.mu.bias"] += float("nan")
    torch.save(state, run / "nn" / "old.pth")
    score(run)
    with session_on(run) as session:
        assert "Rejected old.pth: not finite" in header(session)


def test_a_file_in_the_midst_of_being_overwritten_does_not_bring_back_older_weights(run):
    with session_on(run) as session:
        (run / "nn" / "last_ep_2.pth").write_bytes(b"PK")
        serve_until(session, lambda: session.status.rejections)
        assert session.playing[MAIN].file.epoch == 2


@pytest.mark.usefixtures("one_simulator")
@pytest.mark.parametrize("envs", [1, 5])
def test_a_race_starts_level_and_needs_no_second_simulator(run, envs):
    with session_on(run, viewer={"num_envs": envs}) as session:
        show(session, GHOST, SECOND)
        same = advance(session, 5)
        np.testing.assert_allclose(same.robots.poses, same.ghosts.poses, atol=1e-6)
        show(session, GHOST, FIRST)
        start, later = session.frame(), advance(session, 5)
        np.testing.assert_array_equal(start.robots.poses, start.ghosts.poses)
        assert not np.allclose(later.robots.poses, later.ghosts.poses, atol=1e-4)
        advance(session, 500)
        assert "Last heat" in header(session)
        session.choose(GHOST, NOBODY)
        assert session.frame().ghosts is None
        assert len(session.frame().robots.poses) == envs


CHANGES = {
    "checkpoint": lambda session: show(session, MAIN, FIRST),
    "scenario": lambda session: session.use_scenario("heavy"),
    "take-over": lambda session: session.toggle_driving(),
    "actions": lambda session: session.set_sampled(True),
}


def play_until(session, text):
    wait_until(lambda: advance(session, 20) and text in header(session), text)


@pytest.mark.parametrize("change", [*CHANGES.values(), lambda session: session.choose_env(1)], ids=[*CHANGES, "env"])
def test_a_heat_is_not_credited_to_what_took_over_after_it(scored, change):
    with session_on(scored) as session:
        show(session, GHOST, FIRST)
        play_until(session, "Last heat")
        advance(session, 1)
        change(session)
        assert "Last heat" not in header(session)
        assert not session.simulation.episodes.lengths.any()
        play_until(session, "Last heat")


@pytest.mark.parametrize("change", CHANGES.values(), ids=CHANGES)
def test_the_last_return_is_cleared_when_something_else_takes_over(scored, change):
    with session_on(scored) as session:
        play_until(session, "last return")
        change(session)
        assert "last return" not in header(session)


def test_the_last_return_is_of_an_episode_that_the_weights_on_show_played_whole(tmp_path):
    run = toy_run(tmp_path / "run", noise=0.0, length=5)
    save_constant(run, 1, action=0.25)
    with session_on(run, **TOYS) as session:
        advance(session, 7)
        save_constant(run, 2, action=0.5)
        serve_until(session, lambda: session.playing[MAIN].file.epoch == 2)
        advance(session, 4)
        assert "last return" not in header(session)
        advance(session, 4)
        assert "<small>last return</small><b>2.5</b>" in header(session)


def test_a_push_moves_only_the_chosen_robot(run):
    with session_on(run) as pushed, session_on(run) as calm:
        pushed.choose_env(2)
        pushed.push()
        moved = np.abs(advance(pushed, 2).robots.poses - advance(calm, 2).robots.poses).max((1, 2))
        assert (moved > 0).tolist() == [False, False, True, False]


@pytest.mark.parametrize("name", ["heavy", "weak", "noisy", "delayed", "sampled", "moon"])
def test_each_scenario_changes_the_motion_and_nominal_undoes_it(run, name):
    with session_on(run) as session, session_on(run) as nominal:
        for choice, differs in ((name, True), ("nominal", False)):
            session.use_scenario(choice)
            nominal.reset()
            assert session.scenario == choice
            assert (advance(session, 8).robots.poses != advance(nominal, 8).robots.poses).any() == differs


@pytest.mark.usefixtures("one_simulator")
def test_what_needs_a_second_simulator_is_refused_in_sight(run):
    with session_on(run, viewer={"twin_task": {"env": {"maxEffort": 100.0}}}) as session:
        session.use_scenario("moon")
        assert session.scenario == "nominal"
        assert header(session).count("allows one to a process") == 2
        assert len(advance(session, 2).robots.poses) == 4


def test_a_key_latches_the_tasks_action_in_the_chosen_env_alone(run):
    with session_on(run) as session:
        task = session.simulation.env.inner.task
        session.choose_env(1)
        session.press("L")
        assert not session.driving
        session.toggle_driving()
        session.press("L")
        advance(session, 3)
        assert (task.actions[:, 0] == 0.25).tolist() == [False, True, False, False]
        session.waits_for_keys = True
        assert not session.is_running
        session.press("J")
        assert (task.actions[1, 0], session.simulation.episodes.lengths[1]) == (-0.25, 4)
        session.toggle_driving()
        assert session.is_running


def test_a_replay_shows_the_recorded_poses_and_why_they_end(run):
    result = scores(run, epoch=1, scenario="nominal")[0]
    recorded = load_replays(run / "eval" / "kept" / result["settings_id"] / f"{result['weights']}.npz")
    with session_on(run) as session:
        session.choose_replay(FIRST)
        session.start_replay("worst")
        np.testing.assert_array_equal(advance(session, 2).robots.poses[0], recorded.episode("worst").poses[2])
        assert session.replay.episode.total_return == pytest.approx(result["return"]["min"])
        assert "The task ended it" in header(session)


def test_a_replay_is_of_the_checkpoint_on_show_and_never_of_another_in_its_place(run):
    with session_on(run) as session:
        for epoch, label in enumerate((FIRST, SECOND), 1):
            show(session, MAIN, label)
            session.start_replay("best")
            assert label in header(session)
            highest = scores(run, epoch=epoch, scenario="nominal")[0]["return"]["max"]
            assert session.replay.episode.total_return == pytest.approx(highest)
            session.choose_replay(BEST)
        save_untrained(run, 10)
        show(session, MAIN, NEWEST)
        serve_until(session, lambda: session.playing[MAIN].file.epoch == 10)
        session.start_replay("best")
        assert session.replay is None
        assert "no recorded episodes" in header(session)


def test_a_second_env_drifts_under_other_physics_until_it_is_resynchronised(run):
    with session_on(run, viewer={"twin_task": {"env": {"maxEffort": 100.0}}}) as session:
        start, later = session.frame(), advance(session, 5)
        np.testing.assert_array_equal(start.robots.poses, start.ghosts.poses)
        assert not np.allclose(later.robots.poses, later.ghosts.poses)
        assert session.simulation.gaps[-1]["observation"] > 0
        session.resynchronise()
        np.testing.assert_array_equal(session.frame().ghosts.poses, later.robots.poses)


def test_a_second_env_with_the_same_physics_never_differs(run):
    with session_on(run, viewer={"twin_task": {"env": {"maxEffort": 400.0}}}) as session:
        session.push()
        advance(session, 150)
        assert max(gap["observation"] for gap in session.simulation.gaps) == 0


def test_a_factorys_env_gets_the_same_actions_and_starts_over_where_it_takes_no_state(run):
    with session_on(run, viewer={"twin": "tests.viewer.viewing:Daydream"}) as session:
        frame, model = advance(session, 2), session.simulation.twin.env
        torch.testing.assert_close(model.actions[-1], session.simulation.env.inner.task.actions)
        assert frame.robots
        assert (frame.picture == 200).all()
        session.resynchronise()
        assert "both started over" in header(session)
        assert not model.actions


@pytest.mark.parametrize(
    ("viewer", "reason"),
    [
        ({"twin": "tests.viewer.viewing:not_an_env"}, "A str is no Env"),
        ({"twin": "tests.viewer.viewing:missing"}, "has no function missing"),
        ({"twin_task": {"env": {"maxEfort": 1}}}, "viewer.twin_task.env.maxEfort is no setting"),
    ],
)
def test_an_unfit_second_env_leaves_the_first_on_show(run, viewer, reason):
    with session_on(run, viewer=viewer) as session:
        assert reason in header(session)
        assert advance(session, 1).ghosts is None


def test_two_pixel_envs_are_shown_with_their_difference(tmp_path):
    run = pixel_run(tmp_path / "run")
    with session_on(run, loaded=False, viewer={"twin": "tests.viewer.viewing:Daydream"}, **TOYS) as session:
        session.toggle_driving()
        picture = advance(session, 1).picture.astype(int)
        ours, theirs, difference = picture[:, :12], picture[:, 13:25], picture[:, 26:]
        assert ours.std() > 0
        assert (theirs == 200).all()
        np.testing.assert_array_equal(difference, np.abs(ours - theirs))


def test_an_env_with_nothing_to_draw_says_so_and_counts_its_agents_mean(tmp_path):
    run = toy_run(tmp_path / "run", agents=2, noise=0.0, length=5)
    save_constant(run, 1, action=0.5)
    with session_on(run, **TOYS) as session:
        advance(session, 7)
        session.push()
        assert session.simulation.episodes.last_returns.tolist() == [2.5] * 4
        assert session.simulation.episodes.returns.tolist() == [1.0] * 4
        assert "neither poses nor pictures" in header(session)
        assert "cannot push" in header(session)

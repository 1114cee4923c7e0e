"""MuJoCo Warp drops the contacts and constraints that its buffers cannot hold. No result may come of such steps."""

import functools

import pytest
import torch

from isaac_eval.envs.mujoco import builtin
from isaac_eval.rollout.loop import Rollout
from tests.envs.contract import play, random_actions
from tests.scoring.batching import evaluator_and_weights
from tests.support import answer_of, make_run, results, run_cli, run_program, save_untrained, scores
from tests.tasks.building import build
from tests.viewer.viewing import session_on

warp = pytest.importorskip("isaac_eval.physics.warp")

STEPS = 24  # an Ant lands after about 10
SMALL = ("headless=True", "eval.episodes=2", "eval.num_envs=2", "eval.batch=1", "eval.settle_seconds=0")
FULL_CAPACITY = warp.capacity


@pytest.fixture(autouse=True)
def on_warp(monkeypatch):
    monkeypatch.setattr(builtin, "make_env", functools.partial(builtin.make_env, warp=True))


def cramp(monkeypatch, short_of="contacts"):
    """Simulators that are built from now on have too little room. Another number of constraints compiles a kernel."""

    def capacity(model):
        contacts, constraints = FULL_CAPACITY(model)
        return (1, constraints) if short_of == "contacts" else (contacts, 8)

    monkeypatch.setattr(warp, "capacity", capacity)


def ant_run(folder):
    run = make_run(folder, "Ant", f"task.env.episodeLength={STEPS}")
    save_untrained(run, 1)
    return run


@pytest.mark.parametrize("short_of", ["contacts", pytest.param("constraints", marks=pytest.mark.slow)])
def test_first_scores_and_retests_are_those_of_a_simulator_with_room(short_of, tmp_path, monkeypatch):
    def returns(folder):
        save_untrained(ant_run(folder), 2)
        status, output = run_cli("play", folder, *SMALL, "eval.retest_episodes=2", "eval.confirm_episodes=2")
        assert status == 0, output
        return [line["return"]["mean"] for line in results(folder, status="ok")], output

    expected, output = returns(tmp_path / "roomy")
    assert len(expected) > 2
    assert "lost contacts" not in output
    cramp(monkeypatch, short_of)
    played, output = returns(tmp_path / "cramped")
    assert played == pytest.approx(expected, rel=1e-4)
    assert "lost contacts, so those episodes are played again" in output


@pytest.mark.slow
def test_rollouts_that_share_a_simulator_come_out_as_with_room(tmp_path, monkeypatch):
    """The first to end makes the buffers grow, and the others must still be played again."""

    def returns(folder):
        evaluator, weights = evaluator_and_weights(folder, "Ant", STEPS, batch=3, num_envs=2, scenarios={})
        rollouts = [Rollout(weights[index], 2, index) for index in range(3)]
        evaluator.play_all(rollouts, threads=1)
        return [total for rollout in rollouts for total in rollout.result.returns]

    expected = returns(tmp_path / "roomy")
    cramp(monkeypatch)
    assert returns(tmp_path / "cramped") == pytest.approx(expected, rel=1e-4)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("command", "key"), [(("check", "min.return=-100"), "requirements"), (("margins", "axes=[motor]"), "margins")]
)
def test_a_check_and_a_margin_are_those_of_a_simulator_with_room(command, key, tmp_path, monkeypatch):
    def answer(folder):
        settings = ("eval.episodes=16", "eval.num_envs=16", "eval.batch=1")
        return answer_of(command[0], ant_run(folder) / "nn" / "last_ep_1.pth", *command[1:], *settings)[0][key]

    expected = answer(tmp_path / "roomy")
    cramp(monkeypatch)
    assert answer(tmp_path / "cramped") == expected


def test_the_viewer_shows_no_step_that_lost_contacts(tmp_path, monkeypatch):
    cramp(monkeypatch)
    with session_on(ant_run(tmp_path)) as session:
        simulation = session.simulation
        for _ in range(STEPS):
            simulation.step()
            data = simulation.env.inner.physics._data
            assert max(data.nacon.numpy()[0], data.ncollision.numpy()[0]) <= data.naconmax
        assert data.naconmax > data.nworld


def test_training_is_told_and_goes_on_with_room(monkeypatch, caplog):
    roomy = build("Ant", warp=True)
    cramp(monkeypatch)
    cramped = build("Ant", warp=True)
    play(cramped, 100)
    assert "MuJoCo Warp lost contacts within the last 32 steps" in caplog.text
    for env in (roomy, cramped):
        env.reset(0)
    torch.testing.assert_close(play(cramped, STEPS), play(roomy, STEPS))


def test_more_room_disturbs_no_episode_that_is_under_way():
    steady, growing = build("Ant", warp=True), build("Ant", warp=True)
    for index, actions in enumerate(random_actions(steady.spec, STEPS)):
        if index == STEPS - 5:
            growing.physics._overflow[0] = int(warp.mjw.OverflowType.NARROWPHASE)
            assert growing.physics._grow()
        assert torch.equal(growing.step(actions).observation, steady.step(actions).observation)


def test_robots_whose_episode_has_ended_may_lose_contacts(monkeypatch):
    cramp(monkeypatch)
    env = build("Ant", warp=True)
    env.task.qpos[:, 2] = 0.1
    env.physics.step(torch.zeros(3, dtype=torch.bool))
    assert env.physics._data.ncollision.numpy()[0] > env.physics._data.naconmax
    assert not env.recover_from_overflow(slice(None))


@pytest.mark.parametrize("lacking", [pytest.param("room", marks=pytest.mark.slow), "memory"])
def test_where_the_buffers_cannot_grow_there_is_no_score_but_a_remedy(lacking, tmp_path, monkeypatch):
    cramp(monkeypatch)
    make_data = warp.mjw.make_data

    def on_a_full_card(model, nconmax, **sizes):
        """A stand-in for a card with no memory to spare, which fails in Warp's words."""
        if nconmax > 1:
            raise RuntimeError("Failed to allocate 4096 bytes on device 'cuda:0'")
        return make_data(model, nconmax=nconmax, **sizes)

    if lacking == "memory":
        monkeypatch.setattr(warp.mjw, "make_data", on_a_full_card)
    else:
        monkeypatch.setattr("isaac_eval.physics.warp_buffers.MOST_ROOM", 1)
    status, output = run_cli("play", ant_run(tmp_path), *SMALL)
    assert (status, scores(tmp_path)) == (2, [])
    assert "eval.device=cpu" in output


WORKER = """
import sys
import isaac_eval
if __name__ == "__main__":
    with isaac_eval.start_worker(sys.argv[1], imports=["cramped"], num_envs=2, episodes=2, batch=1, retest_episodes=0):
        pass
"""
CRAMPED = """
import tools.bench.warp_on_cpu
from isaac_eval.physics import warp
full = warp.capacity
warp.capacity = lambda model: (1, full(model)[1])
"""


@pytest.mark.slow
def test_the_console_hears_of_it_from_the_worker(tmp_path):
    (tmp_path / "cramped.py").write_text(CRAMPED)
    output = run_program("-c", WORKER, ant_run(tmp_path / "run"), cwd=tmp_path)
    assert "lost contacts, so those episodes are played again" in output
    assert scores(tmp_path / "run")

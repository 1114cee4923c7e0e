"""Trials that share a rollout, and episodes that end once they are lost, against the plain way of playing them."""

import dataclasses
import functools

import mujoco
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from isaac_eval.app.scorer.evaluators import make_evaluator
from isaac_eval.envs.mujoco import rebuilt
from isaac_eval.physics.model import scales_by_env
from isaac_eval.results.axes import AXES
from isaac_eval.robustness.giving_up import EndHopeless, gave_up, lost
from isaac_eval.robustness.mixing import mixed, unmixed
from isaac_eval.robustness.trials import Sample, Trials
from isaac_eval.rollout.scenarios import MixedScenario
from isaac_eval.rollout.statistics import Episodes
from isaac_eval.run.resolve import resolve
from isaac_eval.settings import EvalSettings, Job, Limits, Scenario
from isaac_eval.task_spec import TaskSpec
from tests.robots.runs import isaaclab_env, write_run

BASE = Scenario(mass=1.1, push_seconds=0.1)
# Pushes and noise draw from one stream, so with both in a mix they would get other numbers than alone.
PHYSICS_AND_PUSH = [("push", 0.5), ("delay", 30.0), ("friction", 0.2), ("motor", 0.5), ("payload", 3.0)]
NOISE = [("noise", 0.1), ("noise", 0.3), ("payload", 3.0)]


def quadruped(folder, seconds, **options):
    run, robot = write_run(folder, isaaclab_env(seconds))
    resolved = resolve(Job(str(run), robot=robot.partition("=")[2], eval=EvalSettings(**options)))
    evaluator = make_evaluator(resolved)
    return Trials(evaluator, evaluator.verify(resolved.run.format.read(run / "model_350.pt", Limits())), "test", 1)


def play(trials, scenario, count, observers=()):
    return trials.evaluator.play_trials(trials.weights, [(scenario, count, 7)], 1, trials.pause, observers)[0]


def check_a_mix_plays_as_its_scenarios_do_alone(trials, levels, tolerance):
    scenarios = [*(AXES[name].scenario(level, BASE) for name, level in levels), BASE]
    (mix,) = mixed([(scenario, 1) for scenario in scenarios], 8, trials.evaluator.tunes_blocks(trials.weights))
    together = unmixed([mix], [play(trials, mix.scenario, mix.episodes)])
    plain = play(trials, BASE, mix.episodes)  # after the mix, of which nothing may stay
    for env, (trial, _) in enumerate(mix.shares):
        alone = play(trials, scenarios[trial], mix.episodes)
        for name in ("velocity_error", "cost_of_transport", "torque_saturation"):
            assert together[trial].metrics[name][0] == pytest.approx(alone.metrics[name][env], rel=tolerance), name
        is_plain = alone.returns[env] == pytest.approx(plain.returns[env], rel=tolerance)
        assert is_plain == (scenarios[trial] == BASE), "each disturbance is felt"


@pytest.mark.parametrize("levels", [PHYSICS_AND_PUSH, pytest.param(NOISE, marks=pytest.mark.slow)])
@pytest.mark.parametrize("can_batch", [True, pytest.param(False, marks=pytest.mark.slow)])
def test_each_env_of_a_mix_plays_as_under_its_scenario_alone(tmp_path, can_batch, levels):
    trials = quadruped(tmp_path, 0.3, num_envs=8)
    trials.evaluator.simulators.can_batch = can_batch
    check_a_mix_plays_as_its_scenarios_do_alone(trials, levels, 1e-6)


@pytest.mark.slow
@pytest.mark.parametrize("batch", [1, 2])
def test_on_warp_physics_is_mixed_only_where_each_env_has_its_own_model(tmp_path, monkeypatch, batch):
    monkeypatch.setattr(rebuilt, "make_env", functools.partial(rebuilt.make_env, warp=True))
    trials = quadruped(tmp_path, 0.3, num_envs=8, batch=batch)
    assert trials.evaluator.tunes_blocks(trials.weights) == (batch > 1)
    if batch > 1:
        check_a_mix_plays_as_its_scenarios_do_alone(trials, PHYSICS_AND_PUSH, 1e-3)
    played = trials.play_for_losses([(Scenario(payload=1), 2), (Scenario(motor=0.5), 3)])
    assert [len(episodes.returns) for episodes in played] == [2, 3]


def test_a_lone_body_cannot_be_given_a_payload_in_only_some_envs():
    child = '<body pos="1 0 0"><joint/><geom size="0.1"/></body>'
    for inside, expected in (("", False), (child, True)):
        xml = f'<mujoco><worldbody><body><freejoint/><geom size="0.1"/>{inside}</body></worldbody></mujoco>'
        assert scales_by_env(mujoco.MjModel.from_xml_string(xml)) == expected


TRIALS = st.tuples(st.sampled_from(list(AXES.values())), st.sampled_from([0.1, 0.5]), st.integers(1, 40))


@settings(max_examples=15)
@given(st.lists(TRIALS, max_size=8), st.integers(1, 32), st.booleans())
def test_each_trial_gets_back_just_its_own_episodes(drawn, size, tunes_blocks):
    trials = [(axis.scenario(level, BASE), count) for axis, level, count in drawn]
    mixes, scenarios, played = mixed(trials, size, tunes_blocks), [scenario for scenario, _ in trials], []
    for mix in mixes:
        parts = mix.scenario.parts if isinstance(mix.scenario, MixedScenario) else [(mix.scenario, mix.episodes)]
        assert mix.episodes <= size
        assert all(part.task == mix.scenario.task for part, _ in parts)
        assert tunes_blocks or all(part.physics == mix.scenario.physics for part, _ in parts)
        marks = np.array([scenarios.index(part) for part, count in parts for _ in range(count)])
        played.append(Episodes(marks, marks, marks, {}))
    expected = [[scenarios.index(scenario)] * count for scenario, count in trials]
    assert [episodes.returns.tolist() for episodes in unmixed(mixes, played)] == expected


def test_a_round_of_all_axes_fills_few_rollouts():
    trials = [(axis.scenario(level, Scenario()), 12) for axis in AXES.values() for level in (0.1, 0.2)]
    assert [mix.episodes for mix in mixed(trials, 64, True)] == [12, 12, 48, 48, 48], "terrain first, and alone"


def test_only_episodes_that_are_lost_anyway_end_early(tmp_path):
    trials = quadruped(tmp_path, 2.0, num_envs=12)
    still = dataclasses.replace(BASE, action_delay=1000)  # it holds its first action, and so stands
    whole, cut = play(trials, still, 12), play(trials, still, 12, [EndHopeless()])
    is_shorter = cut.lengths < whole.lengths
    assert is_shorter.any()
    assert (lost(cut) == lost(whole)).all()
    assert lost(whole)[is_shorter].all()
    assert (cut.returns == whole.returns)[~is_shorter].all()


@given(*[st.floats(0, 1)] * 4, st.floats(0, 0.3))
def test_an_episode_that_has_given_up_is_lost_however_it_goes_on(quality, idle, later, later_idle, left):
    def episode(quality, idle):
        metrics = {"quality": np.array([quality]), "idle": np.array([idle])}
        return Episodes(*[np.ones(1, int)] * 3, metrics, task=TaskSpec(quality="quality", idle_quality="idle"))

    whole = episode(quality * (1 - left) + later * left, idle * (1 - left) + later_idle * left)
    if gave_up(episode(quality + 1e-9, idle), left):
        assert lost(whole)
        assert lost(episode(quality, idle))


def test_a_sample_gives_its_first_episodes_again(tmp_path):
    sample = Sample(quadruped(tmp_path, 0.1, num_envs=4), Scenario())
    first, more = sample.of(3).returns, sample.of(6).returns
    assert first.tolist() == more[:3].tolist() == sample.of(4).returns[:3].tolist()
    assert len(set(sample.so_far(2).returns)) == 6

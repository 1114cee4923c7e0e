"""A checkpoint's score does not depend on its neighbours."""

import functools
import itertools
import shutil
import threading
from random import Random

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from isaac_eval.envs.mujoco import builtin
from isaac_eval.policy.weights import ActorWeights
from isaac_eval.rollout.batch import thread_shares
from isaac_eval.rollout.loop import Rollout
from isaac_eval.rollout.slot_stepper import SlotStepper
from isaac_eval.rollout.statistics import figures
from isaac_eval.scoring.timing import seconds_per_score
from isaac_eval.spaces import Continuous, EnvSpec
from isaac_eval.tasks.cartpole import Cartpole
from isaac_eval.trainers.rl_games.policy import build_policy
from isaac_eval.trees import merge
from tests import toys
from tests.physics.on_meta import StandInPhysics
from tests.scoring.batching import (
    SCENARIOS,
    check_one_simulator_equals_one_at_a_time,
    evaluator_and_weights,
    plainly,
)
from tests.support import make_run, results, run_cli, save_untrained
from tests.tasks.building import build


@pytest.fixture
def on_warp(monkeypatch):
    monkeypatch.setattr(builtin, "make_env", functools.partial(builtin.make_env, warp=True))


@pytest.mark.parametrize("task", ["Ant", "Cartpole", "Humanoid"])
@pytest.mark.parametrize("deterministic", [True, False])
def test_on_the_cpu_every_figure_is_the_same_to_the_last_digit(task, deterministic, tmp_path):
    evaluator, weights = evaluator_and_weights(tmp_path, task, 40, deterministic=deterministic)
    rollouts = [Rollout(each, 7, 3, scenario) for each in weights[1:] for scenario in evaluator.scenarios]
    evaluator.play_all(rollouts, threads=3)
    assert [figures(rollout.result) for rollout in rollouts] == [figures(plainly(evaluator, r)) for r in rollouts]


@pytest.fixture(scope="module")
def cartpole(tmp_path_factory):
    return evaluator_and_weights(tmp_path_factory.mktemp("run"), "Cartpole", 30)


_ROLLOUTS = st.tuples(st.integers(0, 2), st.integers(1, 12), st.integers(0, 9), st.sampled_from(list(SCENARIOS)))


@pytest.mark.slow
@settings(max_examples=25)
@given(st.lists(_ROLLOUTS, min_size=2, max_size=8), st.integers())
def test_suspending_and_evicting_in_any_order_changes_no_figure(cartpole, requests, seed):
    (evaluator, weights), random = cartpole, Random(seed)
    rollouts = [Rollout(weights[index], *rest) for index, *rest in requests]
    for _ in range(12):
        unfinished = [rollout for rollout in rollouts if not rollout.result]
        if unfinished:
            order, steps = random.sample(unfinished, len(unfinished)), itertools.count(-random.randint(1, 9))
            evaluator.batch.advance(order, random.randint(1, 3), lambda _: None, lambda steps=steps: next(steps) >= 0)
    evaluator.play_all(rollouts, threads=2)
    assert [figures(rollout.result) for rollout in rollouts] == [figures(plainly(evaluator, r)) for r in rollouts]


class Noting:
    def __init__(self):
        self.steps, self.threads = [], set()

    def see(self, slot, step):
        self.steps.append(step)
        self.threads.add(threading.get_ident())

    def round_ended(self, episodes):
        pass


def test_a_rollout_that_lets_another_go_first_goes_on_where_it_was(cartpole):
    (evaluator, weights), noting, steps = cartpole, Noting(), itertools.count(-4)
    older, newer = Rollout(weights[0], 5, 0, make_observers=lambda: [noting]), Rollout(weights[1], 5, 0)
    evaluator.batch.advance([older], 1, lambda _: None, lambda: next(steps) >= 0)
    evaluator.play_all([newer, older], threads=1)
    assert noting.steps == list(range(older.result.lengths.max() + 1))


@pytest.mark.parametrize(("is_users", "batch", "threads"), [(False, "auto", 2), (True, "auto", 1), (True, 2, 2)])
def test_a_users_task_stays_on_the_callers_thread_unless_asked(is_users, batch, threads, tmp_path, monkeypatch):
    if is_users:
        monkeypatch.setattr(builtin, "variant_class", lambda *_: type("Own", (Cartpole,), {"mjcf": _CARTPOLE}))
    (evaluator, weights), noting = evaluator_and_weights(tmp_path, "Cartpole", 200, batch=batch), Noting()
    evaluator.play_all([Rollout(each, 50, 0, make_observers=lambda: [noting]) for each in weights[:2]], threads=2)
    assert len(noting.threads) == threads


@pytest.mark.parametrize(
    ("threads", "simulators", "shares"), [(6, 4, [2, 2, 1, 1]), (16, 3, [6, 5, 5]), (2, 1, [2]), (1, 2, [1, 1])]
)
def test_a_batch_leaves_no_thread_out(threads, simulators, shares):
    assert thread_shares(threads, simulators) == shares


_CARTPOLE = builtin.__file__.replace("envs/mujoco/builtin.py", "tasks/models/cartpole.xml")


def test_an_error_on_any_thread_reaches_the_caller(cartpole):
    class Failing(Noting):
        def see(self, slot, step):
            if step:
                raise ZeroDivisionError

    evaluator, weights = cartpole
    rollouts = [Rollout(weights[0], 500, 0), Rollout(weights[1], 5, 0, make_observers=lambda: [Failing()])]
    with pytest.raises(ZeroDivisionError):
        evaluator.play_all(rollouts, threads=2)


def test_the_whole_record_is_the_same_batched_or_not(tmp_path):
    first = make_run(tmp_path / "first", "Cartpole", "task.env.episodeLength=30")
    for epoch in range(1, 8):
        save_untrained(first, epoch)
    runs = {1: first, "auto": shutil.copytree(first, tmp_path / "second")}
    flags = ("eval.episodes=4", "eval.num_envs=4", "eval.retest_episodes=160", "eval.confirm_episodes=10")
    for batch, run in runs.items():
        words = (f"dir_to_monitor={run}", "headless=True", f"eval.batch={batch}", "eval.scenarios.weak.motor=0.5")
        assert run_cli("play", *words, *flags, "eval.tolerance=0")[0] == 0
    one, many = ([{**line, "time": 0, "cost": 0} for line in results(run)] for run in runs.values())
    assert many == one
    assert {line.get("purpose") for line in one} == {None, "race", "confirm"}


@pytest.mark.parametrize("task", ["Ant", "Cartpole"])
def test_checkpoints_and_scenarios_in_one_warp_simulator_equal_one_at_a_time(task, tmp_path, on_warp):
    check_one_simulator_equals_one_at_a_time(tmp_path, task, "cpu", 1e-4)


@pytest.mark.parametrize("leak", [lambda qpos: torch.arange(len(qpos)), lambda qpos: 100 * qpos[:, 0].mean()])
def test_a_task_whose_envs_are_not_independent_plays_alone(leak, tmp_path, on_warp, monkeypatch, caplog):
    class Leaking(Cartpole):
        mjcf = _CARTPOLE

        def reward(self, observation):
            return {"leak": torch.zeros(len(observation)) + leak(self.qpos)}

    monkeypatch.setattr(builtin, "variant_class", lambda *_: Leaking)
    evaluator, weights = evaluator_and_weights(tmp_path, "Cartpole", 4, scenarios={}, batch=3)
    rollouts = [Rollout(each, 5, 0) for each in weights]
    evaluator.play_all(rollouts, threads=1)
    assert "one at a time" in caplog.text
    assert figures(rollouts[-1].result) == figures(plainly(evaluator, rollouts[-1]))


def _rnn(name, **more):
    return {"network": {"rnn": {"name": name, "units": 6, "layers": 2, **more}}}


_NETWORKS = {
    "mlp": {},
    "sigma from the state": {"network": {"space": {"continuous": {"fixed_sigma": False}}}},
    "lstm": _rnn("lstm", layer_norm=True),
    "gru with skips": _rnn("gru", concat_input=True, concat_output=True),
    "gru first": _rnn("gru", before_mlp=True),
    "sac": {
        "algo": {"name": "sac"},
        "model": {"name": "soft_actor_critic"},
        "network": {"name": "soft_actor_critic", "log_std_bounds": [-5, 2]},
    },
}


@pytest.mark.parametrize("kind", _NETWORKS)
@pytest.mark.parametrize("deterministic", [True, False])
def test_stacked_weights_act_as_each_network_does_alone(kind, deterministic):
    params, random = merge(toys.PPO, _NETWORKS[kind]), torch.Generator().manual_seed(0)
    stacked, *alone = (
        build_policy(params, EnvSpec(4 * slots, (3,), Continuous.symmetric(2), "cpu"), slots=slots)
        for slots in (3, 1, 1, 1)
    )
    stacked.network.noise = torch.randn(12, 2, generator=random)
    for slot, policy in enumerate(alone):
        arrays = {key: torch.rand(shape, generator=random) - 0.4 for key, shape in policy.network.shapes.items()}
        arrays["running_mean_std.running_var"] += 1
        weights = policy.stage(ActorWeights({key: values.numpy() for key, values in arrays.items()}, ""))
        policy.load(weights)
        policy.network.noise = stacked.network.noise.chunk(3)[slot]
        stacked.load_slot(weights, slot)
    for observation in torch.randn(4, 12, 3, generator=random):
        expected = [policy.act(rows, None, deterministic) for policy, rows in zip(alone, observation.chunk(3))]
        torch.testing.assert_close(stacked.act(observation, None, deterministic), torch.cat(expected))


def test_a_batched_step_runs_on_a_device_that_has_no_data(tmp_path):
    """The meta device refuses a read to the host, and any tensor that was left there."""
    real, (evaluator, weights) = build("Ant", num_envs=6), evaluator_and_weights(tmp_path, "Ant", 5, scenarios={})
    physics = StandInPhysics(real.physics)
    task = type(real.task)(real.task.model, physics.state, real.task.settings, real.task.step_time)
    env = builtin.BuiltinEnv(task, physics)
    stepper = SlotStepper(env, evaluator._config.build_policy(env.spec, slots=3), False, None, slots=3)
    stepper.load(weights[0], evaluator.scenarios["nominal"], 1)
    stepper.start(0, 2, 1)
    stepper.step()
    assert stepper.slots[1].observation.shape == (2, 60)
    assert stepper.slots[1].observation.is_meta


def test_a_score_is_timed_without_a_checkpoint_from_a_few_steps(tmp_path, monkeypatch):
    evaluator, _ = evaluator_and_weights(tmp_path, "Cartpole", 500, scenarios={})
    monkeypatch.setattr("isaac_eval.scoring.timing.time.perf_counter", itertools.count(step=0.002).__next__)
    assert seconds_per_score(evaluator, episodes=12, threads=1) == pytest.approx(3 * 500 * 0.002)


@pytest.mark.parametrize(("value", "said"), [("many", "auto or a whole number"), ("0", "out of range")])
def test_a_batch_that_is_no_count_is_refused(value, said, tmp_path):
    status, output = run_cli("play", f"dir_to_monitor={tmp_path}", f"eval.batch={value}")
    assert status == 2
    assert said in output


def test_a_simulator_that_cannot_batch_says_so_and_scores(tmp_path):
    run = toys.toy_run(tmp_path / "run")
    toys.save_constant(run, 1)
    status, output = run_cli("play", f"dir_to_monitor={run}", "headless=True", "eval.batch=4")
    assert status == 0
    assert "one at a time" in output


def test_constants_that_a_task_draws_are_the_same_in_every_simulator(tmp_path, monkeypatch):
    class Drawing(Cartpole):
        mjcf = _CARTPOLE

        def setup(self):
            super().setup()
            self._alive = torch.rand(len(self.qpos))

    monkeypatch.setattr(builtin, "variant_class", lambda *_: Drawing)
    evaluator, weights = evaluator_and_weights(tmp_path, "Cartpole", 4, scenarios={}, batch=2)
    rollouts = [Rollout(weights[0], 5, 0), Rollout(weights[0], 5, 0)]
    evaluator.play_all(rollouts, threads=2)
    assert [figures(rollout.result) for rollout in rollouts] == [figures(plainly(evaluator, rollouts[0]))] * 2

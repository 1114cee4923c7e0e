"""Tasks that keep state, tell the time, and are randomised for training."""

import functools

import numpy as np
import pytest
import torch

import isaac_eval
from isaac_eval.capture.cpu_graph import cpu_capture
from isaac_eval.envs.mujoco import builtin
from isaac_eval.errors import UsageError
from isaac_eval.physics.model import scaled
from isaac_eval.rollout.loop import Rollout
from isaac_eval.rollout.statistics import figures
from isaac_eval.tasks import registry
from isaac_eval.tasks.cartpole import Cartpole
from isaac_eval.trainers.rl_games.training.graphed_env import GraphedEnv, with_graphs
from tests import support
from tests.envs.builtin_contract import BuiltinContract
from tests.envs.contract import play, random_actions
from tests.scoring.batching import check_one_simulator_equals_one_at_a_time, evaluator_and_weights, plainly
from tests.tasks.building import build


class Remembering(Cartpole):
    """Its reward and its observation depend on every kind of state."""

    training_scales = {"mass": (0.5, 2.0), "motor": (0.8, 1.0)}  # noqa: RUF012

    def setup(self):
        super().setup()
        self.goal, self.total, self.visits = self.random(1), self.episode_state(), self.episode_state(2, 2)
        self.gust, self.noise = self.random(1, each_step=True), self.random(4, each_step=True, training_only=True)

    def on_episode_start(self, envs):
        self.total.copy_(torch.where(envs, self.goal[:, 0], self.total))

    def on_step(self):
        self.total.add_(self.gust[:, 0])
        self.visits.add_(1.0)

    def observe(self):
        return super().observe() + 0.01 * (self.total.unsqueeze(1) + self.noise)

    def reward(self, observation):
        return {"total": self.total, "clock": self.episode_steps * 1.0, "previous": self.previous_actions[:, 0]}

    def episode_metrics(self, terminated):
        return {"visits": self.visits[:, 0, 0]}


def register(name, task):
    isaac_eval.register_task(name, task, {"env": registry.default_settings("Cartpole")["env"]})


@pytest.fixture(scope="module", autouse=True)
def registered():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(registry, "_registered", {})
        patch.setitem(support.SIZES, "Remembering", (4, 1))
        register("Remembering", Remembering)
        yield


def changed(training=False, **members):
    register("Changed", type("Changed", (Remembering,), members))
    return build("Changed", training=training)


class TestRemembering(BuiltinContract):
    task = "Remembering"


def test_the_clock_the_previous_action_and_the_state_start_over_with_each_episode():
    env = build("Remembering", episodeLength=3)
    steps, actions = play(env, 7), random_actions(env.spec, 7)[:, 0, 0].tolist()
    assert [step.terms["clock"][0] for step in steps] == [1, 2, 3, 1, 2, 3, 1]
    assert [step.metrics["visits"][0] for step in steps] == [1, 2, 3, 1, 2, 3, 1]
    assert [step.terms["previous"][0] for step in steps] == [0, *actions[:2], 0, *actions[3:5], 0]


def test_numbers_for_each_step_differ_and_move_no_start_state():
    env, plain = build("Remembering"), changed(on_step=Cartpole.on_step)
    assert torch.equal(env.task.qpos, build("Remembering", training=True).task.qpos)
    assert torch.equal(env.task.qpos, plain.task.qpos)
    gusts = torch.stack([step.terms["total"] for step in play(env, 5)]).diff(dim=0)
    assert len(gusts.unique()) == gusts.numel()


def test_only_training_is_randomised():
    def speeds(env):
        env.task.qpos.zero_(), env.task.qvel.zero_()
        env.step(torch.ones(3, 1))
        return env.task.qvel[:, 0]

    scored, trained = build("Remembering"), build("Remembering", training=True)
    assert not scored.task.noise.any()
    assert trained.task.noise.all()
    assert len(speeds(scored).unique()) == 1
    assert len(speeds(trained).unique()) == 3


def test_cpu_envs_with_their_own_physics_equal_separate_simulators_at_any_thread_count():
    together, scales = build("Ant", 4), (0.5, 1.3, 0.7)
    together.tune_block(slice(1, 3), *scales)
    together.use_threads(2, None)
    nominal, other = build("Ant", 4), build("Ant", 4)
    other.physics.retune(scaled(other.task.model, *scales))
    actual, outside, inside = (play(env, 15)[-1].observation for env in (together, nominal, other))
    assert torch.equal(actual[[0, 3]], outside[[0, 3]])
    torch.testing.assert_close(together.task.qpos[1:3], other.task.qpos[1:3], atol=1e-4, rtol=0)
    assert not torch.allclose(inside, outside, atol=0.01)


def test_a_recorded_training_step_with_its_resets_equals_the_eager_one():
    eager, env = (build("Remembering", episodeLength=4, training=True) for _ in range(2))
    env._on_host = False  # the path that CUDA takes
    graphed = with_graphs(env, cpu_capture)
    assert isinstance(graphed, GraphedEnv)
    torch.testing.assert_close(play(graphed, 10), play(eager, 10), atol=0, rtol=0)


def test_a_score_is_the_same_beside_any_neighbour_and_after_any_other(tmp_path):
    evaluator, weights = evaluator_and_weights(tmp_path, "Remembering", 12, batch=2, max_steps=9)
    rollouts = [Rollout(each, 7, 3, scenario) for each in weights[1:] for scenario in evaluator.scenarios]
    evaluator.play_all(rollouts, threads=2)
    assert [figures(rollout.result) for rollout in rollouts] == [figures(plainly(evaluator, r)) for r in rollouts]
    np.testing.assert_array_equal(rollouts[0].result.metrics["visits"], rollouts[0].result.lengths)
    assert rollouts[0].result.count("capped")


def test_on_warp_a_score_is_the_same_in_any_slot(tmp_path, monkeypatch):
    pytest.importorskip("mujoco_warp")
    monkeypatch.setattr(builtin, "make_env", functools.partial(builtin.make_env, warp=True))
    check_one_simulator_equals_one_at_a_time(tmp_path, "Remembering", "cpu", tolerance=1e-4)


def test_a_task_that_already_uses_one_of_the_new_names_keeps_its_own():
    class Older(Cartpole):
        def setup(self):
            super().setup()
            self.previous_actions = "mine"

        def episode_steps(self):
            return "also mine"

    register("Older", Older)
    env = build("Older")
    torch.testing.assert_close(play(env, 3), play(build("Cartpole"), 3), atol=0, rtol=0)
    assert (env.task.previous_actions, env.task.episode_steps()) == ("mine", "also mine")


@pytest.mark.parametrize(
    ("members", "message"),
    [
        ({"on_step": lambda self: setattr(self, "total", self.total + 1)}, r"replaces .* self\.total\.copy_"),
        ({"on_episode_start": lambda self, envs: self.total.zero_()}, "changes envs that go on"),
        ({"episode_metrics": lambda self, _: {"fall_rate": self.total}}, "none of .*fall_rate"),
        ({"episode_metrics": lambda self, _: {"x": self.visits}}, r"episode_metrics\(\)\['x'\] is"),
        ({"training_scales": {"frictoin": (1, 2)}}, "Did you mean friction"),
        ({"training_scales": {"mass": (0, 2)}}, "above 0"),
    ],
)
def test_a_mistake_with_state_is_named(members, message):
    with pytest.raises(UsageError, match=message):
        changed(training=True, **members)

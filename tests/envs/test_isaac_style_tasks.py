"""Stand-ins that keep time as Isaac Lab's and Isaac Gym's tasks do, and one for Isaac Lab 2's launcher."""

import signal
import sys
from dataclasses import replace
from types import SimpleNamespace

import pytest
import torch
from rl_games.common import vecenv

import isaac_eval
from isaac_eval.envs.common.vectorised import VectorisedEnv
from isaac_eval.envs.isaaclab import app as isaaclab_app
from isaac_eval.run.resolve import resolve
from isaac_eval.settings import EvalSettings, Job
from isaac_eval.trees import fingerprint, flatten
from tests import toys

LIMIT = 20


class Task(toys.Toy):
    max_episode_length, num_actions, device = LIMIT, 1, "cpu"


class LabTask(Task):
    """Like Isaac Lab's quadcopter, it draws its clocks when all envs reset at once. It observes the time."""

    step_dt = 0.1

    def _reset_idx(self, env_ids):
        self.episode_length_buf[env_ids] = 0
        if len(env_ids) == self.rows:
            self.episode_length_buf = torch.randint_like(self.episode_length_buf, LIMIT)

    def reset(self):
        self.episode_length_buf = torch.zeros(self.rows, dtype=torch.int64)
        self._reset_idx(torch.arange(self.rows))
        return self.episode_length_buf[:, None].repeat(1, 3).float()

    def step(self, actions):
        self.episode_length_buf += 1
        done = self.episode_length_buf >= LIMIT
        self._reset_idx(done.nonzero().flatten())
        return torch.zeros(self.rows, 3), torch.ones(self.rows), done, {"time_outs": done}


class GymTask(Task):
    """Like Ant, it resets after the physics of the step that follows an episode's last."""

    def __init__(self, count, **arguments):
        super().__init__(count, **arguments)
        self.reset_buf, self.progress_buf = torch.ones(count, dtype=torch.int64), torch.zeros(count, dtype=torch.int64)
        self.seen = {"steps": torch.zeros(count), "actions": []}

    def reset(self):
        return torch.zeros(self.rows, 3)

    def reset_idx(self, env_ids):
        self.progress_buf[env_ids] = 0

    def reward(self, actions):
        return torch.ones(self.rows)

    def step(self, actions):
        self.progress_buf += 1
        self.reset_idx(self.reset_buf.nonzero().flatten())
        self.reset_buf[:] = self.progress_buf >= LIMIT - 1
        return self.reset(), self.reward(actions), self.reset_buf, {"time_outs": self.reset_buf}


class DrawsInItsReset(GymTask):
    def reset_idx(self, env_ids):
        super().reset_idx(env_ids)
        if len(env_ids) == self.rows:
            self.progress_buf = torch.randint(LIMIT + 1, (self.rows,))


class DrawsInItsStep(GymTask):
    def step(self, actions):
        all_reset, returned = self.reset_buf.all(), super().step(actions)
        if all_reset:
            self.progress_buf[:] = torch.randint(LIMIT + 1, (self.rows,))
            self.reset_buf[:] = self.progress_buf >= LIMIT - 1
        return returned


class Remembers(GymTask):
    def __init__(self, count, **arguments):
        super().__init__(count, **arguments)
        self.bonus = 0.0

    def reward(self, actions):
        self.bonus += actions.mean().item()
        self.seen["steps"] += 1
        self.seen["actions"].append(actions)
        return self.seen["steps"] + self.bonus + len(self.seen["actions"])


def evaluate_in(kind, monkeypatch, **settings):
    monkeypatch.setitem(vecenv.vecenv_config, "TOY", lambda name, count, **arguments: kind(count, **arguments))
    return isaac_eval.evaluate(toys.constant_state(0.5), toys.PPO, **settings)


@pytest.mark.parametrize(
    ("kind", "steps"), [(LabTask, LIMIT), (DrawsInItsReset, LIMIT - 1), (DrawsInItsStep, LIMIT - 1)]
)
def test_a_task_that_draws_its_clocks_is_scored_on_whole_episodes(kind, steps, monkeypatch):
    result = evaluate_in(kind, monkeypatch, num_envs=16, episodes=160)
    assert (result["length"]["min"], result["length"]["max"], result["return"]["mean"]) == (steps, steps, steps)


def test_the_first_observation_has_the_clock_at_zero_and_the_task_keeps_its_own_reset():
    task = LabTask(8)
    assert not VectorisedEnv(task, task.get_env_info(), "cpu").reset(0).any()
    assert task.reset().any()


def test_what_a_task_stores_is_not_left_to_the_next_round(monkeypatch):
    result = evaluate_in(Remembers, monkeypatch, num_envs=2, episodes=6)
    assert result["return"]["min"] == result["return"]["max"]
    assert "unrepeatable" not in result["warnings"]


def test_a_task_that_a_users_program_holds_keeps_its_own_counts():
    task = Remembers(2)
    env = VectorisedEnv(task, task.get_env_info(), "cpu")
    env.reset(0)
    env.reset(0)
    assert len(task.seen["actions"]) == 4


@pytest.mark.parametrize(
    ("simulator", "task", "apart"),
    [
        ("isaaclab", {"episode_length_s": 10}, True),
        ("isaaclab", {"rewards": {"alive": {"weight": 1}}}, False),
        ("isaacgym", {"task": {"randomize": True}}, True),
        ("isaacgym", {"task": {"randomize": False}}, False),
    ],
)
def test_the_first_releases_scores_are_kept_apart_where_its_episodes_may_differ(simulator, task, apart, tmp_path):
    resolved = resolve(Job(str(toys.toy_run(tmp_path))))
    resolved = replace(resolved, simulator=simulator, config=replace(resolved.config, task=task))
    assert (resolved.measured()["task_digest"] != fingerprint(flatten(task))) == apart


def test_isaac_lab_2_is_launched_on_the_scoring_device_without_a_stream_and_leaves_our_handlers(monkeypatch, tmp_path):
    launches = []

    def launcher(**options):
        launches.append(options)
        for number in (signal.SIGTERM, signal.SIGINT):
            signal.signal(number, lambda *_: None)

    app = SimpleNamespace(AppLauncher=launcher)
    for name, module in (("isaaclab", SimpleNamespace(app=app)), ("isaaclab.app", app)):
        monkeypatch.setitem(sys.modules, name, module)
    monkeypatch.setattr(isaaclab_app, "_running", [])
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 2)
    handlers = {number: signal.getsignal(number) for number in (signal.SIGTERM, signal.SIGINT)}
    try:
        job = Job(str(toys.toy_run(tmp_path)), simulator="isaaclab", eval=EvalSettings(device="cuda:1"))
        resolve(job)
        assert launches == [{"headless": True, "device": "cuda:1", "livestream": 0}]
        assert {number: signal.getsignal(number) for number in handlers} == handlers
    finally:
        for number, handler in handlers.items():
            signal.signal(number, handler)

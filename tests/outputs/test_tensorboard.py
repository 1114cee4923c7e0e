import contextlib
import json
import re
import urllib.error
import urllib.request

import pytest
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator
from tensorboardX import SummaryWriter

from tests import toys
from tests.robots.runs import write_run
from tests.scoring.following import following
from tests.support import Program, run_cli, scores
from tests.trainers.rsl_rl import saved


@contextlib.contextmanager
def running_on(run, fast_loader):
    """Yields TensorBoard's process, and a function that asks its scalars plugin."""
    flags = (f"--logdir={run}", "--host=127.0.0.1", "--port=0", "--reload_interval=1", f"--load_fast={fast_loader}")
    with Program("-m", "tensorboard.main", *flags, cwd=run.parent) as board:
        address = board.wait_for(lambda: re.search(r"http://127\.0\.0\.1:\d+", board.output))[0]

        def ask(query):
            try:
                with urllib.request.urlopen(f"{address}/data/plugin/scalars/{query}") as response:
                    return json.load(response)
            except urllib.error.HTTPError:
                return []

        yield board, ask
        board.interrupt()


def play(run, *settings):
    status, output = run_cli("play", f"dir_to_monitor={run}", "headless=True", "eval.retest_episodes=0", *settings)
    assert status == 0, output


def short(length):
    return f"eval.scenarios.short.task.env_config.length={length}"


def test_other_settings_and_a_redefined_scenario_get_curves_of_their_own(tmp_path):
    def steps(folder, tag):
        return [event.step for event in EventAccumulator(str(folder)).Reload().Scalars(tag)]

    run, summaries = toys.toy_run(tmp_path, length=5), tmp_path / "eval/summaries"
    toys.save_constant(run, 1)
    play(run, short(2))
    toys.save_constant(run, 2)
    play(run, short(3), "eval.episodes=8")
    (apart,) = summaries.glob("settings_*")
    assert steps(summaries, "eval/return") == [100]
    assert steps(apart, "eval/return") == [100, 200]
    play(run, short(3))
    assert steps(summaries, "eval/return") == steps(summaries, "eval_scenarios/short.2") == [100, 200]


def shown(folder):
    """By tag, the steps that TensorBoard's own reader finds."""
    events = EventAccumulator(str(folder)).Reload()
    return {tag: [event.step for event in events.Scalars(tag)] for tag in events.Tags()["scalars"]}


@pytest.mark.parametrize("tag", ["Train/mean_reward", "Training/mean_reward"])
def test_scores_share_the_chart_of_rsl_rls_own_reward(tag, tmp_path):
    with SummaryWriter(str(tmp_path)) as writer:
        for iteration in range(3):
            writer.add_scalar(tag, -100.0, iteration)
    saved.save(tmp_path, 2)
    play(tmp_path, "simulator=gymnasium", "task=Pendulum-v1", "activation=elu", "eval.episodes=2", "eval.max_steps=5")
    ours = shown(tmp_path / "eval" / "summaries")
    assert [name for name in ours if not name.startswith("eval")] == list(shown(tmp_path)) == [tag]
    assert ours[tag] == [2]


def test_the_return_of_a_rebuilt_task_stays_off_the_chart_of_another_reward(tmp_path):
    run, robot = write_run(tmp_path)
    play(run, robot, "eval.episodes=2", "eval.max_steps=5")
    assert {name.partition("/")[0] for name in shown(run / "eval" / "summaries")} == {"eval", "eval_cost"}


@pytest.mark.slow
@pytest.mark.parametrize("fast_loader", ["true", "false"])
def test_a_running_tensorboard_joins_no_scores_from_before_and_after_a_change_of_settings(fast_loader, tmp_path):
    run = toys.toy_run(tmp_path / "run", length=5)
    with running_on(run, fast_loader) as (board, ask):

        def curves():
            """The episodes' lengths along each."""
            served = (ask(f"scalars?run={name}&tag=eval/length") for name in ask("tags"))
            return sorted([point[2] for point in points] for points in served if points)

        pruned = [toys.save_constant(run, epoch) for epoch in (1, 2, 3)]
        play(run, "eval.keep=1")
        board.wait_for(lambda: curves() == [[5, 5, 5]])
        for path in pruned:
            path.unlink()
        toys.save_constant(run, 4)
        play(run, "eval.task.env_config.length=9")
        board.wait_for(lambda: [9] in [curve[-1:] for curve in curves()])
        assert [set(curve) for curve in curves()] == [{5}, {9}]


@pytest.mark.slow
@pytest.mark.parametrize("fast_loader", ["true", "false"])
def test_a_running_tensorboard_serves_every_point_in_order(fast_loader, tmp_path):
    run = toys.toy_run(tmp_path / "run")
    with running_on(run, fast_loader) as (board, ask):

        def served(tag):
            return [point[1:] for point in ask(f"scalars?run=eval/summaries&tag={tag}")]

        def shows(steps):
            board.wait_for(lambda: [step for step, _ in served("eval/return")] == steps)

        with following(run) as follower:
            toys.save_constant(run, 1), toys.save_constant(run, 5)
            follower.drain()
        shows([100, 500])
        with following(run) as follower:  # a restart, a back-fill, and a resumed run's second epoch 5
            toys.save_constant(run, 2), toys.save_constant(run, 3), toys.save_constant(run, 5, 0.7)
            follower.drain()
        shows([100, 200, 300, 500, 501])
        with following(run) as follower:
            toys.save_constant(run, 6)
            follower.drain()
        shows([100, 200, 300, 500, 501, 600])
        means = [line["return"]["mean"] for line in sorted(scores(run), key=lambda line: line["frame"])]
        assert [value for _, value in served("rewards/step")] == pytest.approx(means)
        assert sum(path.stat().st_size > 0 for path in (run / "eval" / "summaries").glob("*tfevents*")) == 1

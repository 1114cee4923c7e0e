"""The scorer and the policy against bare physics and against rl_games' player, taking turns in one process."""

from __future__ import annotations

import contextlib
import io
import itertools
import statistics
import threading
from functools import partial
from pathlib import Path
from typing import Any

import torch

from isaac_eval.app.scorer.evaluators import make_evaluator
from isaac_eval.cores import physics_threads
from isaac_eval.formats.checkpoint import Checkpoint
from isaac_eval.robustness.diagnosis import ObservationCheck
from isaac_eval.rollout.evaluator import Evaluator
from isaac_eval.rollout.loop import Rollout, RolloutObserver
from isaac_eval.rollout.stepper import Slot
from isaac_eval.run.spec import RunSpec
from isaac_eval.scoring.pacing import Pace
from isaac_eval.settings import Limits
from isaac_eval.trainers.rl_games.checkpoints import read_checkpoint
from tests.support import save_untrained
from tools.bench.peer import stock_player
from tools.bench.setup import BenchSetup, report

_TURNS = 8
_BLOCK_STEPS = 100
_BACKLOG = 8
_GPU_BATCH = 16
_DEFAULT_THREADS = torch.get_num_threads()


class _Controls:
    """A RolloutObserver that notes each step's controls, and which envs took it."""

    def __init__(self) -> None:
        self.steps: list[tuple[torch.Tensor, torch.Tensor]] = []

    def see(self, slot: Slot, step: int) -> None:
        if step:
            self.steps.append((slot.stepper.env.physics.state.ctrl.clone(), self._active))
        self._active = slot.stepper.tally.active.clone()

    def round_ended(self, episodes: object) -> None:
        pass


class _BarePhysics:
    """An observer whose own simulator repeats the steps when told to, so that both meet the same machine."""

    def __init__(self, env: Any, steps: list[tuple[torch.Tensor, torch.Tensor]]) -> None:
        env.reset(0)
        self._physics, self._steps, self._taken, self._seen = env.physics, steps, 0, 0

    def see(self, slot: Slot, step: int) -> None:
        self._seen = step

    def catch_up(self) -> None:
        for controls, active in self._steps[self._taken : self._seen]:
            self._physics.state.ctrl.copy_(controls)
            self._physics.step(active)
        self._taken = self._seen

    def round_ended(self, episodes: object) -> None:
        pass


def scoring_rollout(
    bench: BenchSetup, evaluator: Evaluator, checkpoint: Checkpoint, *others: RolloutObserver
) -> Rollout:
    """A first score, with all that the scorer looks at while it plays."""

    def observers() -> list[RolloutObserver]:
        return [evaluator.recorder(), ObservationCheck(checkpoint, evaluator.stepper()), *others]

    return Rollout(evaluator.verify(checkpoint), bench.envs, 0, make_observers=observers)


def play_a_score(bench: BenchSetup, evaluator: Evaluator, checkpoint: Checkpoint, *others: RolloutObserver) -> int:
    """Returns its env-steps."""
    rollout = scoring_rollout(bench, evaluator, checkpoint, *others)
    evaluator.play_all([rollout], physics_threads(), Pace().pause)
    return int(rollout.result.lengths.sum())


def over_bare_physics(
    bench: BenchSetup, title: str, target: str, resolved: RunSpec, paths: list[Path], turns: int
) -> None:
    torch.set_num_threads(1)  # as the scorer does
    threads = physics_threads(confined=resolved.job.follow)
    evaluator, ratios, rates = make_evaluator(resolved), [], []
    checkpoints = [resolved.run.format.read(path, Limits()) for path in paths]
    controls, envs = [_Controls() for _ in paths], [resolved.make_env() for _ in paths]
    evaluator.play_all([scoring_rollout(bench, evaluator, *each) for each in zip(checkpoints, controls)], threads)
    for _ in range(1 if bench.rehearsal else turns):
        bare = [_BarePhysics(env, noted.steps) for env, noted in zip(envs, controls)]
        rollouts = [scoring_rollout(bench, evaluator, *each) for each in zip(checkpoints, bare)]
        ours = theirs = 0.0
        while unfinished := [rollout for rollout in rollouts if not rollout.result]:
            block_ends = map(_BLOCK_STEPS.__le__, itertools.count(1)).__next__
            ours += bench.seconds(partial(evaluator.batch.advance, unfinished, threads, Pace().pause, block_ends))
            theirs += sum(bench.seconds(each.catch_up) for each in bare)
        ratios.append(theirs / ours)
        rates.append(sum(rollout.result.lengths.sum() for rollout in rollouts) / ours)
    report(f"Scoring rate over bare physics, {title}", ratios, target, f"{statistics.median(rates):,.0f} env-steps/s")


def against_physics(bench: BenchSetup) -> None:
    over_bare_physics(
        bench, "following a run", "0.8 or more", bench.resolved(follow=True), [bench.checkpoint()], _TURNS
    )
    over_bare_physics(
        bench, "a lone checkpoint on all threads", "0.85 or more", bench.resolved(), [bench.checkpoint()], _TURNS
    )


def backlog_against_physics(bench: BenchSetup) -> None:
    paths = bench.checkpoints()[-_BACKLOG:]
    over_bare_physics(bench, f"{len(paths)} checkpoints on all threads", "0.85 or more", bench.resolved(), paths, 3)


def batched_against_single(bench: BenchSetup) -> None:
    """Untrained Ants that cannot fall, so that both ways take the same steps."""
    torch.set_num_threads(1)
    run, count = bench.fresh_run(), 3 if bench.rehearsal else _GPU_BATCH
    checkpoints = [read_checkpoint(save_untrained(run, epoch), Limits()) for epoch in range(count)]
    same = {"max_steps": 4 if bench.rehearsal else 128, "task": {"env": {"terminationHeight": -1.0}}}
    evaluators = [make_evaluator(bench.resolved(batch=batch, **same)) for batch in (1, count)]

    def score_all(evaluator: Evaluator) -> None:
        evaluator.play_all(
            [scoring_rollout(bench, evaluator, checkpoint) for checkpoint in checkpoints], physics_threads()
        )

    turns = [
        [bench.seconds(partial(score_all, each)) for each in evaluators] for _ in range(2 if bench.rehearsal else 4)
    ]
    ratios = [single / batched for single, batched in turns[1:]]  # the first turn builds the graphs
    report(
        f"{count} checkpoints batched, times faster than one at a time", ratios, "8 or more" if bench.for_gpu else ""
    )


def cpu_graph(bench: BenchSetup) -> None:
    """What replaying a recorded step is worth on the CPU, where it leans on torch's private dispatch mode."""
    torch.set_num_threads(1)
    checkpoint = read_checkpoint(bench.checkpoint(), Limits())
    eager, replayed = (make_evaluator(bench.resolved(follow=True)) for _ in range(2))
    eager.stepper().capture = None
    weights = eager.verify(checkpoint)
    for evaluator in (eager, replayed):
        evaluator.play(weights, 1, 0)
        evaluator.stepper().start(0, bench.envs)
    with torch.no_grad():
        turns = [[bench.seconds(each.stepper().step, 20) for each in (eager, replayed)] for _ in range(40)]
    report("Scoring rate with the CPU graph, over without", [slow / fast for slow, fast in turns])


def against_player(bench: BenchSetup) -> None:
    resolved, checkpoint = bench.resolved(), read_checkpoint(bench.checkpoint(), Limits())
    evaluator, player = make_evaluator(resolved), stock_player(resolved, games_num=bench.envs)
    steps, ratios, calls, step = play_a_score(bench, evaluator, checkpoint), [], [], player.env_step
    player.env_step = lambda *arguments: calls.append(1) or step(*arguments)
    for _ in range(1 if bench.rehearsal else _TURNS):
        torch.set_num_threads(1)
        ours = steps / bench.seconds(partial(play_a_score, bench, evaluator, checkpoint))
        torch.set_num_threads(_DEFAULT_THREADS)
        calls.clear()
        with contextlib.redirect_stdout(io.StringIO()):
            player.restore(str(bench.checkpoint()))
            ratios.append(ours * bench.seconds(player.run) / (len(calls) * bench.envs))
    report("Scoring rate over rl_games' player's", ratios, "3 or more" if bench.for_gpu else "above 1")


def policy_step(bench: BenchSetup) -> None:
    torch.set_num_threads(1)
    repeats = 2 if bench.rehearsal else 1000
    for batch, target in ((1, "4 or more"), (64, "2 or more")):
        resolved = bench.resolved(batch)
        evaluator, player = make_evaluator(resolved), stock_player(resolved)
        policy, path = evaluator.stepper().policy, bench.checkpoint()
        weights = evaluator.verify(read_checkpoint(path, Limits()))
        player.has_batch_dimension, player.checkpoint_mutex = True, threading.Lock()

        def reload(player: Any = player, path: Any = path) -> None:
            player.checkpoint_to_load = str(path)
            with contextlib.redirect_stdout(io.StringIO()):
                player.maybe_load_new_checkpoint()

        swaps = [bench.seconds(lambda p=policy, w=weights: p.load(w)) / bench.seconds(reload) for _ in range(20)]
        observation = evaluator.stepper().env.reset(0)
        torch.testing.assert_close(policy.act(observation), player.get_action(observation, True), atol=1e-3, rtol=0)
        with torch.no_grad():
            turns = [
                bench.seconds(lambda p=player, o=observation: p.get_action(o, True), repeats)
                / bench.seconds(lambda p=policy, o=observation: p.act(o), repeats)
                for _ in range(2 * _TURNS)
            ]
        report(f"Policy step, times faster than `get_action`, batch {batch}", turns[1:], target)
    report("Time for which a swap stops the loop, over rl_games' reload", swaps[1:], "0.05 or less")

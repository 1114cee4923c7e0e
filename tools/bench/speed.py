"""The scorer and the policy against bare physics and against rl_games' player, taking turns in one process."""

from __future__ import annotations

import contextlib
import io
import statistics
import threading
from functools import partial
from typing import Any

import torch

from isaac_eval.cli.scoring import make_evaluator
from isaac_eval.run_folder.checkpoint import Checkpoint, read_checkpoint
from isaac_eval.scoring.diagnosis import ObservationCheck
from isaac_eval.scoring.evaluator import Evaluator
from isaac_eval.scoring.pacing import Pace
from isaac_eval.scoring.rollout import Witness
from isaac_eval.settings import Limits
from tools.bench.peer import stock_player
from tools.bench.rig import Rig, report

_TURNS = 8
_BLOCK_STEPS = 50
_DEFAULT_THREADS = torch.get_num_threads()


class _Controls:
    """A Witness that notes each step's controls, and which envs took it."""

    def __init__(self, physics: Any) -> None:
        self._physics = physics
        self.steps: list[tuple[torch.Tensor, torch.Tensor]] = []

    def see(self, stepper: Any, step: int) -> None:
        if step:
            self.steps.append((self._physics.state.ctrl.clone(), self._active))
        self._active = stepper.tally.active.clone()

    def round_ended(self, episodes: object) -> None:
        pass


class _BarePhysics:
    """A Witness that has a second simulator catch up now and then, so that both meet the same machine."""

    def __init__(self, rig: Rig, env: Any, steps: list[tuple[torch.Tensor, torch.Tensor]]) -> None:
        env.reset(0)
        self.seconds = 0.0
        self._rig, self._physics, self._steps, self._taken = rig, env.physics, steps, 0

    def see(self, stepper: Any, step: int) -> None:
        if step % _BLOCK_STEPS == 0 or step == len(self._steps):
            self.seconds += self._rig.seconds(lambda: self._catch_up(step))

    def _catch_up(self, step: int) -> None:
        for controls, active in self._steps[self._taken : step]:
            self._physics.state.ctrl.copy_(controls)
            self._physics.step(active)
        self._taken = step

    def round_ended(self, episodes: object) -> None:
        pass


def _score(rig: Rig, evaluator: Evaluator, checkpoint: Checkpoint, *others: Witness) -> int:
    """One score, with all that the scorer looks at while it plays. Returns its env-steps."""
    witnesses = [evaluator.recorder(), ObservationCheck(checkpoint, evaluator.stepper()), *others]
    played = evaluator.play(evaluator.verify(checkpoint), rig.envs, 0, witnesses=witnesses, pause=Pace().pause)
    return int(played.lengths.sum())


def against_physics(rig: Rig) -> None:
    torch.set_num_threads(1)  # as the scorer does
    checkpoint = read_checkpoint(rig.checkpoint(), Limits())
    for title, follow in (("following a run", True), ("on its own", False)):
        plan = rig.plan(follow=follow)
        evaluator, second, ratios, rates = make_evaluator(plan), plan.make_env(), [], []
        controls = _Controls(evaluator.stepper().env.physics)
        steps = _score(rig, evaluator, checkpoint, controls)
        for _ in range(1 if rig.rehearsal else _TURNS):
            bare = _BarePhysics(rig, second, controls.steps)
            ours = rig.seconds(partial(_score, rig, evaluator, checkpoint, bare)) - bare.seconds
            ratios.append(bare.seconds / ours)
            rates.append(steps / ours)
        note = f"{statistics.median(rates):,.0f} env-steps/s"
        report(f"Scoring rate over bare physics, {title}", ratios, "0.8 or more", note)


def against_player(rig: Rig) -> None:
    plan, checkpoint = rig.plan(), read_checkpoint(rig.checkpoint(), Limits())
    evaluator, player = make_evaluator(plan), stock_player(plan, games_num=rig.envs)
    steps, ratios, calls, step = _score(rig, evaluator, checkpoint), [], [], player.env_step
    player.env_step = lambda *arguments: calls.append(1) or step(*arguments)
    for _ in range(1 if rig.rehearsal else _TURNS):
        torch.set_num_threads(1)
        ours = steps / rig.seconds(partial(_score, rig, evaluator, checkpoint))
        torch.set_num_threads(_DEFAULT_THREADS)
        calls.clear()
        with contextlib.redirect_stdout(io.StringIO()):
            player.restore(str(rig.checkpoint()))
            ratios.append(ours * rig.seconds(player.run) / (len(calls) * rig.envs))
    report("Scoring rate over rl_games' player's", ratios, "3 or more" if rig.for_gpu else "above 1")


def policy_step(rig: Rig) -> None:
    torch.set_num_threads(1)
    repeats = 2 if rig.rehearsal else 1000
    for batch, target in ((1, "4 or more"), (64, "2 or more")):
        plan = rig.plan(batch)
        evaluator, player = make_evaluator(plan), stock_player(plan)
        policy, path = evaluator.stepper().policy, rig.checkpoint()
        weights = evaluator.verify(read_checkpoint(path, Limits()))
        player.has_batch_dimension, player.checkpoint_mutex = True, threading.Lock()

        def reload(player: Any = player, path: Any = path) -> None:
            player.checkpoint_to_load = str(path)
            with contextlib.redirect_stdout(io.StringIO()):
                player.maybe_load_new_checkpoint()

        swaps = [rig.seconds(lambda p=policy, w=weights: p.load(w)) / rig.seconds(reload) for _ in range(20)]
        observation = evaluator.stepper().env.reset(0)
        torch.testing.assert_close(policy.act(observation), player.get_action(observation, True), atol=1e-3, rtol=0)
        with torch.no_grad():
            turns = [
                rig.seconds(lambda p=player, o=observation: p.get_action(o, True), repeats)
                / rig.seconds(lambda p=policy, o=observation: p.act(o), repeats)
                for _ in range(2 * _TURNS)
            ]
        report(f"Policy step, times faster than `get_action`, batch {batch}", turns[1:], target)
    report("Time for which a swap stops the loop, over rl_games' reload", swaps[1:], "0.05 or less")

"""The scorer and the policy against bare physics and against rl_games' player, taking turns in one process."""

from __future__ import annotations

import contextlib
import io
import threading
from typing import Any

import torch

from isaac_eval.cli.scoring import make_evaluator
from isaac_eval.run_folder.checkpoint import read_checkpoint
from isaac_eval.settings import Limits
from tools.bench.peer import stock_player
from tools.bench.rig import Rig, report

_TURNS = 5


class _Tape:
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


def scoring_rate(rig: Rig) -> None:
    plan, torch_threads = rig.plan(), torch.get_num_threads()
    evaluator, player = make_evaluator(plan), stock_player(plan, games_num=rig.envs)
    weights, env = evaluator.verify(read_checkpoint(rig.checkpoint(), Limits())), evaluator.stepper().env
    tape = _Tape(env.physics)
    steps = int(evaluator.play(weights, rig.envs, 0, witnesses=[tape]).lengths.sum())
    stock_steps, stock_step = [0], player.env.step
    player.env.step = lambda actions: (stock_steps.__setitem__(0, stock_steps[0] + rig.envs), stock_step(actions))[1]

    def physics_alone() -> None:
        env.reset(0)
        for controls, active in tape.steps:
            env.physics.state.ctrl.copy_(controls)
            env.physics.step(active)

    ours, bare, stock, stock_scores = [], [], [], []
    for _ in range(1 if rig.rehearsal else _TURNS):
        torch.set_num_threads(1)  # as the scorer does; the player keeps torch's default
        recorder = evaluator.recorder()
        ours.append(rig.seconds(lambda seen=recorder: evaluator.play(weights, rig.envs, 0, witnesses=[seen])))
        bare.append(rig.seconds(physics_alone))
        torch.set_num_threads(torch_threads)
        stock_steps[0] = 0
        with contextlib.redirect_stdout(io.StringIO()):
            player.restore(str(rig.checkpoint()))
            stock_scores.append(rig.seconds(player.run))
        stock.append(stock_steps[0] / stock_scores[-1])
    note = f"{steps / min(ours):,.0f} env-steps/s"
    report("Scoring rate over the physics alone, same steps", [b / o for b, o in zip(bare, ours)], "0.8 or more", note)
    target = "above 1" if rig.device == "cpu" and not rig.rehearsal else "3 or more"
    report("Scoring rate over rl_games' player's", [steps / o / s for o, s in zip(ours, stock)], target)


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

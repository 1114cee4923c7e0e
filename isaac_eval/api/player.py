"""Our player in rl_games' own Runner. Everything but `restore` and `run` stays the stock player's."""

from __future__ import annotations

import contextlib
import dataclasses
import math
import os
import time
from pathlib import Path
from typing import Mapping

import torch
from rl_games.algos_torch import players
from rl_games.common import env_configurations
from rl_games.common.ivecenv import IVecEnv
from rl_games.common.player import BasePlayer
from rl_games.torch_runner import Runner

from isaac_eval.api.jobs import as_checkpoint, make_job
from isaac_eval.app.scorer.score import open_scorer, wait_for_folder
from isaac_eval.envs.common.conversion import layers_of
from isaac_eval.envs.common.serial import SerialEnvs
from isaac_eval.envs.common.vec_task import VecTaskClock
from isaac_eval.envs.common.vectorised import VectorisedEnv, batch_size
from isaac_eval.envs.gym.whole_games import as_whole_games
from isaac_eval.envs.protocol import Env
from isaac_eval.errors import UsageError
from isaac_eval.formats.checkpoint import Checkpoint
from isaac_eval.outputs.console import ScoreTable
from isaac_eval.results.kept import Kept
from isaac_eval.rollout.evaluator import Evaluator
from isaac_eval.rollout.stepper import Slot
from isaac_eval.run.resolve import resolve
from isaac_eval.run.spec import RunSpec
from isaac_eval.scoring.reporter import Reporter, Reporters
from isaac_eval.scoring.scorer import Superseded
from isaac_eval.settings import NOMINAL, EvalSettings, Limits
from isaac_eval.spaces import observation_shape_of
from isaac_eval.store.best_record import ScorerStatus
from isaac_eval.store.records import Result, Statistics, is_first_score
from isaac_eval.terminal import Terminal
from isaac_eval.trainers.rl_games.config import RlGamesConfig
from isaac_eval.trainers.rl_games.config_files import load_config
from isaac_eval.trainers.rl_games.weights import acting_state, actor_weights, check_fits, shapes_of, unwrapped
from isaac_eval.trees import Tree, merge, plain

_STOCK_PLAYERS = {
    "a2c_continuous": players.PpoPlayerContinuous,
    "a2c_discrete": players.PpoPlayerDiscrete,
    "sac": players.SACPlayer,
}


def use_player(runner: Runner) -> Runner:
    """Make this rl_games Runner play with our player. Returns the runner."""
    for algorithm, stock in _STOCK_PLAYERS.items():
        runner.player_factory.register_builder(algorithm, type("Player", (_Player, stock), {}))
    return runner


class _Player(BasePlayer):
    """Comes before one of the stock players among a class's bases, so `super()` is that player."""

    def __init__(self, params: Tree) -> None:
        self._params = {**plain(params), "network": params["network"]}  # which may hold a class, such as an activation
        self._options = dict(params["config"].get("player") or {})
        self._restored: Checkpoint | None = None
        config = {**params["config"], "player": {**self._options, "evaluation": False}}  # its watcher stays off
        config["device_name"] = (
            config.get("device_name") or config.get("device") or ("cuda" if torch.cuda.is_available() else "cpu")
        )
        super().__init__({**params, "config": config})
        self._saved_sigma = self._sigma()
        self._config = self._with_task_settings()

    def _with_task_settings(self) -> Tree:
        """IsaacGymEnvs keeps them outside `params`. Scores under other settings must not be ranked with these."""
        clock = VecTaskClock.inside(self.env)
        settings = vars(clock.task).get("cfg") if clock else None
        if not isinstance(settings, Mapping):
            return self._params
        env_config = plain({**self.env_config, "task": settings})
        return merge(self._params, {"config": {"player": {"env_config": env_config}}})

    def _sigma(self) -> list[float]:
        sigma = self.model.state_dict().get("a2c_network.sigma")
        return [] if sigma is None else sigma.tolist()

    def restore(self, path: str) -> None:
        """Loads a checkpoint.

        Unlike the stock one, this runs nothing from the file, and changes nothing unless all of it is sound.
        """
        checkpoint = as_checkpoint(path, Limits())
        weights = actor_weights(checkpoint, self._params)
        state = acting_state(self.model, self._params)
        check_fits(weights, shapes_of(state))
        for key, tensor in state.items():
            tensor.copy_(torch.tensor(weights.arrays[key]))
        # The critic plays no part in a score, but a script may read its values or save the model again.
        saved = {unwrapped(key): array for key, array in checkpoint.groups.get("model", {}).items()}
        for key, tensor in self.model.state_dict().items():
            if key not in state and key in saved and saved[key].shape == tensor.shape:
                tensor.copy_(torch.tensor(saved[key]))
        self._restored, self._restored_from, self._saved_sigma = checkpoint, path, self._sigma()

    def set_weights(self, weights: Mapping[str, object]) -> None:
        super().set_weights(weights)
        self._restored, self._saved_sigma = None, self._sigma()

    def run(self) -> Statistics | None:
        """Plays the model, or follows its run.

        Without `player.evaluation`, returns the figures of the weights that the model has now.
        """
        env, options = self._adapted_env(), self._options
        games = options.get("games_num", math.inf)
        follow = bool(options.get("evaluation"))
        episodes = max(EvalSettings.episodes, env.spec.num_envs)
        settings = {
            "episodes": min(episodes, games) if follow or games == math.inf else games,
            "deterministic": bool(options.get("deterministic", options.get("determenistic", True))),
            "device": env.spec.device,
            "retest_episodes": 0,
        }
        folder = options.get("dir_to_monitor") or (
            self._restored and os.path.dirname(os.path.abspath(self._restored_from))
        )
        if follow and not folder:
            raise UsageError("player.evaluation needs a folder to follow. Set player.dir_to_monitor.")
        sigma = self._sigma()[0] if self._sigma() != self._saved_sigma else None  # the Runner's `sigma` argument
        job = make_job(folder or ".", self._config, "rl_games", (), settings, follow=follow, sigma=sigma, fresh=True)
        evaluator = Evaluator(
            lambda _: env,
            RlGamesConfig("rl_games", "rl_games", "", {}, None, self._params, is_live=True),
            job.eval,
            sigma if follow else None,
        )
        table = ScoreTable(Terminal().show_log())
        if follow:
            config = dataclasses.replace(load_config(Path(job.target), job), is_live=True)
            resolved, count = resolve(job, config), _GameCount()
            while count.games < games:
                wait_for_folder(resolved.run)
                with contextlib.suppress(Superseded):  # the folder was deleted
                    _follow(resolved, evaluator, table, count, games, self)
                    break
                time.sleep(job.eval.poll_seconds)  # whoever is deleting may not be done
            return None
        current = as_checkpoint(self.model.state_dict(), Limits())  # a script may have changed it since `restore`
        checkpoint = self._restored or current
        observers = [_Drawing(self)] if self.render_env else []
        played = evaluator.play(evaluator.verify(current), job.eval.episodes, job.eval.seed, observers=observers)
        result = evaluator.figures(played, checkpoint=checkpoint)
        table.recalled(
            {
                **result,
                "checkpoint": checkpoint.name,
                "epoch": checkpoint.epoch,
                "frame": checkpoint.frame,
                "scenario": NOMINAL,
            }
        )
        return result

    def _adapted_env(self) -> Env:
        device = "cpu" if self.device.type == "cpu" else f"cuda:{self.device.index or 0}"
        registered = env_configurations.configurations.get(self.env_name, {})
        if not isinstance(self.env, IVecEnv):
            first = self.env.reset()
            rows = batch_size(
                first[0] if isinstance(first, tuple) else first, observation_shape_of(self.observation_space)
            )
            if rows is None or (rows == self.num_agents and registered.get("vecenv_type") == "RAY"):
                return SerialEnvs([as_whole_games(self.env, layers_of(self.env))], device)
        return VectorisedEnv(self.env, self.env_info, device)


class _Drawing:
    """A RolloutObserver for `player.render`."""

    def __init__(self, player: BasePlayer) -> None:
        self._player = player

    def see(self, slot: Slot, step: int) -> None:
        self._player.env.render(mode="human")
        time.sleep(self._player.render_sleep)

    def round_ended(self, episodes: object) -> None:
        pass


class _GameCount(Reporter):
    def __init__(self) -> None:
        self.games = 0
        self.newest = ""

    def result(self, result: Result) -> None:
        self.games += result["episodes"] if is_first_score(result) else 0

    def status(self, status: ScorerStatus) -> None:
        self.newest = status["newest"]["weights"] if status["newest"] else ""


def _follow(
    resolved: RunSpec, evaluator: Evaluator, table: Reporter, count: _GameCount, games: float, player: BasePlayer
) -> None:
    """Score each checkpoint. In between, the newest plays on as in rl_games, if there is a reason for it to."""
    stepper = evaluator.stepper()
    plays_on = games < math.inf or player.render_env or getattr(player.env, "viewer", None) is not None
    kept, is_playing = Kept(resolved.run.out, resolved.settings_id), False
    with open_scorer(resolved, evaluator, Reporters([table, count]), sees_task=False) as (scorer, reporter):
        while count.games < games:
            if scorer.step():
                is_playing = False
            elif not (plays_on and kept.checkpoint(count.newest).exists()):
                time.sleep(0.1)
            else:
                if not is_playing:
                    stepper.policy.load(evaluator.verify(as_checkpoint(kept.checkpoint(count.newest), Limits())))
                    stepper.loop.reset(count.games)
                    is_playing = True
                for step in range(max(1, player.player_config.get("update_checkpoint_freq", 100))):
                    first = stepper.loop.step(stepper.loop.act(stepper.policy, resolved.job.eval.deterministic)).first
                    count.games += int(first[:: stepper.env.spec.num_agents].sum())
                    if player.render_env:
                        _Drawing(player).see(stepper.slots[0], step)
        reporter.finish(scorer.summary())

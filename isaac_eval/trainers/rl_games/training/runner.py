"""Runs stock rl_games, and lets others look on."""

from __future__ import annotations

import contextlib
import io
import re
import time
import warnings
from collections import deque
from typing import Callable, Iterator, Sequence, Union

from rl_games.algos_torch.sac_agent import SACAgent
from rl_games.common import env_configurations, vecenv
from rl_games.common.a2c_common import A2CBase
from rl_games.common.algo_observer import AlgoObserver
from rl_games.common.ivecenv import IVecEnv
from rl_games.torch_runner import Runner

from isaac_eval.errors import UsageError
from isaac_eval.terminal import Terminal, duration, number
from isaac_eval.trainers.rl_games.training.full_disk import let_events_fail, refuse_full_disk
from isaac_eval.trainers.rl_games.version_2 import honour_sigma_keys
from isaac_eval.trees import Tree, lookup

# What rl_games prints that the progress line says better, or that says nothing.
_CHATTER = re.compile(
    r"=> (sav|load)ing checkpoint|saving next best|build mlp|RunningMeanStd|self\.seed|Started to|seq_length:|conv_name"
    r"|current training device|Exact experiment name|torch\.compile: Disabled|MAX (EPOCHS|FRAMES) NUM"
    r"|Loading full weights|\s*$"
)
_SPEED_WINDOW = 20  # epochs

Agent = Union[A2CBase, SACAgent]


class TrainerCallback:
    """Looks on while rl_games trains."""

    def built(self, agent: Agent) -> None:
        """Called once the agent exists, before any checkpoint is restored."""

    def started(self, agent: Agent) -> None:
        """Called in the first epoch, before any update."""

    def epoch_ended(self, agent: Agent) -> None:
        """Called after each epoch, before its own saves."""


class _Observer(AlgoObserver):
    def __init__(self, params: Tree, callbacks: Sequence[TrainerCallback]) -> None:
        self._params = params
        self.agent: Agent | None = None
        self._callbacks = callbacks
        self._started = False
        self._epoch = -1

    def after_init(self, algo: Agent) -> None:
        self.agent = algo
        let_events_fail(algo.writer)
        honour_sigma_keys(algo.model, self._params)  # or the scorer would sample otherwise than training did
        for callback in self._callbacks:
            callback.built(algo)

    def process_infos(self, infos: object, done_indices: object) -> None:
        if not self._started:
            self._started = True
            for callback in self._callbacks:
                callback.started(self.agent)

    def after_print_stats(self, frame: int, epoch_num: int, total_time: float) -> None:
        if epoch_num != self._epoch:  # discrete PPO calls twice
            self._epoch = epoch_num
            for callback in self._callbacks:
                callback.epoch_ended(self.agent)


class Progress(TrainerCallback):
    """The live line. `evaluation` gives the worker's part of it."""

    def __init__(self, terminal: Terminal, evaluation: Callable[[], str] = str) -> None:
        self._terminal = terminal
        self._evaluation = evaluation
        self._marks: deque[tuple[float, int, int]] = deque(maxlen=_SPEED_WINDOW)

    def started(self, agent: Agent) -> None:
        self._marks.append((time.monotonic(), agent.frame, agent.epoch_num - 1))

    def epoch_ended(self, agent: Agent) -> None:
        now, (then, frame, epoch) = time.monotonic(), self._marks[0]
        self._marks.append((now, agent.frame, agent.epoch_num))
        speed = (agent.frame - frame) / (now - then)
        limits = []
        if agent.max_epochs > 0:
            limits.append((agent.max_epochs - agent.epoch_num) * (now - then) / (agent.epoch_num - epoch))
        if agent.max_frames > 0 and speed:
            limits.append((agent.max_frames - agent.frame) / speed)
        reward = number(float(agent.game_rewards.get_mean().ravel()[0])) if agent.game_rewards.current_size else "-"
        parts = [
            f"epoch {agent.epoch_num}" + (f"/{agent.max_epochs}" if agent.max_epochs > 0 else ""),
            f"{speed:,.0f} steps/s",
            f"reward {reward}",
            self._evaluation(),
            f"{duration(max(0, min(limits)))} left" if limits else "",
        ]
        self._terminal.progress(" | ".join(filter(None, parts)))


def check_batches(params: Tree, agents: int) -> None:
    """Raises UsageError unless the minibatch divides an epoch."""
    config = params["config"]
    for key in ("horizon_length", "minibatch_size"):
        if type(config.get(key, 1)) is not int or config.get(key, 1) < 1:
            raise UsageError(f"train.params.config.{key} must be a whole number, 1 or more, not {config[key]!r}.")
    if "horizon_length" in config and "minibatch_size" in config:
        batch = config["num_actors"] * config["horizon_length"] * agents
        if batch % config["minibatch_size"]:
            raise UsageError(
                f"An epoch has {batch} steps (num_envs x horizon_length), which minibatch_size="
                f"{config['minibatch_size']} does not divide. Change train.params.config.minibatch_size or num_envs."
            )


def train(
    params: Tree,
    env: IVecEnv,
    terminal: Terminal,
    callbacks: Sequence[TrainerCallback],
    checkpoint: str = "",
    sigma: float | None = None,
) -> None:
    """Trains in `env` until the config's limit, from `checkpoint` if there is one."""
    check_batches(params, env.get_env_info().get("agents", 1))
    vecenv.register("ISAAC_EVAL", lambda *_, **__: env)
    env_configurations.register(lookup(params, "config.env_name"), {"vecenv_type": "ISAAC_EVAL"})
    observer = _Observer(params, callbacks)
    runner = Runner(observer)
    if hasattr(env, "prepare_runner"):  # a simulator may bring agents and observers of its own
        env.prepare_runner(runner)
    with _without_chatter(terminal):
        try:
            runner.load({"params": params})
            runner.run({"train": True, "play": False, "checkpoint": checkpoint, "sigma": sigma})
        except (LookupError, TypeError, ValueError) as error:
            if observer.agent is not None:
                raise
            raise UsageError(
                f"rl_games cannot build its trainer from train.params ({error!r}). "
                "Check the names and values that you changed there."
            ) from error
        except RuntimeError:
            if observer.agent is not None:
                refuse_full_disk(observer.agent.nn_dir)
            raise
        finally:
            if observer.agent is not None and observer.agent.writer:
                observer.agent.writer.close()


@contextlib.contextmanager
def _without_chatter(terminal: Terminal) -> Iterator[None]:
    class Filter(io.TextIOBase):
        unfinished = ""

        def write(self, text: str) -> int:
            *lines, self.unfinished = (self.unfinished + text).split("\n")
            for line in lines:
                if not _CHATTER.match(line):
                    terminal.line(line)
            return len(text)

    with warnings.catch_warnings(), contextlib.redirect_stdout(Filter()):
        warnings.filterwarnings("ignore", module=r"rl_games\.|torch\.(amp|jit|cuda\.amp)")
        yield

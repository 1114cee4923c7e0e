"""Finds by trial the activation of an rsl_rl actor, where no config, export or user names it.

The run's latest checkpoint plays the same few episodes with each usual activation, and once with no actions at all.
`elu` stays unless another does clearly better than both. The outcome is kept in eval/activation.json, where every
command reads it.
"""

from __future__ import annotations

import contextlib
import dataclasses
import math
import time
from pathlib import Path
from typing import TYPE_CHECKING, Callable, Mapping

import numpy as np

from isaac_eval.errors import InvalidCheckpoint, UsageError
from isaac_eval.formats.checkpoint import Checkpoint
from isaac_eval.progress import doing
from isaac_eval.run.spec import RunSpec
from isaac_eval.store.guard import refuse_unsafe
from isaac_eval.store.layout import RunFolder
from isaac_eval.store.seen import signature_of
from isaac_eval.trainers.protocol import RunConfig
from isaac_eval.trainers.rsl_rl.activation import USUAL_ACTIVATIONS, Trial, write_trial
from isaac_eval.trainers.rsl_rl.config import RslRlConfig

if TYPE_CHECKING:
    from isaac_eval.envs.protocol import Env
    from isaac_eval.policy.policy import Policy

_ENVS, _STEPS, _SEED = 16, 200, 0
_FILES_ASKED = 3
_STANDARD_ERRORS = 3.0  # a wrong choice costs far more than a missed one
_LEAST_GAIN = 0.1  # of what the better activation gains over doing nothing


def with_tried_activation(
    resolved: RunSpec,
    only_env: Callable[[], Env] | None = None,
    remember: bool = True,
    alive: Callable[[], None] = lambda: None,
) -> RunSpec:
    """The run with the activation that a trial finds, if one is due, and with a sentence on it in its assumptions.

    `only_env` gives the env of a simulator that allows a process just one. Without it, such a run gets no trial.
    """
    config, checkpoint = resolved.config, _checkpoint_to_try(resolved)
    if not checkpoint or not isinstance(config, RslRlConfig):
        return resolved
    try:
        with contextlib.ExitStack() as stack:
            if resolved.has_cpu_simulator:
                env = resolved.make_env(num_envs=_ENVS, device="cpu", threads=1)
                stack.callback(env.close)
            elif only_env:
                env = only_env()
            else:
                return resolved
            steps = min(_STEPS, resolved.job.eval.max_steps or _STEPS)
            returns, idle = _play_each(config, checkpoint, env, steps, alive)
    except (InvalidCheckpoint, UsageError) as error:
        if resolved.has_cpu_simulator or isinstance(error, InvalidCheckpoint):
            return resolved  # the command meets the same fault next, and explains it better
        raise
    chosen = choose(returns, idle)
    weights = config.actor_weights(checkpoint).digest
    trial = Trial(chosen or USUAL_ACTIVATIONS[0], bool(chosen), checkpoint.epoch, weights, _settings_id(resolved))
    if remember:
        refuse_unsafe(resolved.run.out)
        with contextlib.suppress(OSError):  # the same trial then gives the same answer next time
            write_trial(resolved.run.out.activation, trial)
    return dataclasses.replace(resolved, config=config.with_trial(trial))


def activation_check(resolved: RunSpec, alive: Callable[[], None]) -> Callable[[], bool]:
    """A function for a follower, which tries the run again as it learns and tells whether its activation holds."""
    config, next_look, latest = resolved.config, 0.0, None
    if not (resolved.job.follow and isinstance(config, RslRlConfig)) or config.knows_activation:
        return lambda: True

    def unchanged() -> bool:
        nonlocal resolved, next_look, latest
        if time.monotonic() >= next_look:
            next_look = time.monotonic() + resolved.job.eval.poll_seconds
            seen, latest = latest, [(path, signature_of(path)) for path in _latest_first(resolved)[:1]]
            if seen is not None and seen != latest and not resolved.has_cpu_simulator and _checkpoint_to_try(resolved):
                return False  # its one env is in use, so the scorer starts over, with a trial
            if seen != latest:
                resolved = with_tried_activation(resolved, alive=alive)
        return resolved.config.policy_settings() == config.policy_settings()

    return unchanged


def with_trial_of(earlier: RunConfig, config: RunConfig) -> RunConfig:
    """A config that was read again, with the earlier one's trial if that could not be written to the run."""
    if isinstance(earlier, RslRlConfig) and isinstance(config, RslRlConfig) and earlier.trial:
        return config if config.trial or config.knows_activation else config.with_trial(earlier.trial)
    return config


def choose(returns: Mapping[str, np.ndarray], idle: np.ndarray) -> str:
    """The best of those that clearly beat elu, or else elu. Empty unless one of all clearly beats doing nothing."""
    best = max(returns.values(), key=np.mean)
    if not _is_clearly_above(best, idle, 0.0):
        return ""
    least = _LEAST_GAIN * float(best.mean() - idle.mean())
    usual = returns[USUAL_ACTIVATIONS[0]]
    ahead = {name: own for name, own in returns.items() if _is_clearly_above(own, usual, least)}
    top = max(ahead.values(), key=np.mean, default=usual)
    return next((name for name, own in ahead.items() if not _is_clearly_above(top, own, least)), USUAL_ACTIVATIONS[0])


def _is_clearly_above(better: np.ndarray, worse: np.ndarray, least: float) -> bool:
    gains = better - worse  # both had the same starts
    if len(gains) < 2:
        return False
    return bool(gains.mean() > max(least, _STANDARD_ERRORS * gains.std(ddof=1) / math.sqrt(len(gains))))


def _checkpoint_to_try(resolved: RunSpec) -> Checkpoint | None:
    """The run's latest checkpoint, if a trial is due.

    An untrained network tells nothing, and a half-trained one may mislead. So a run that goes on is tried again each
    time that its epoch has doubled. A trial that told nothing is also repeated under other settings.
    """
    config = resolved.config
    if not isinstance(config, RslRlConfig) or config.knows_activation:
        return None
    earlier, paths = config.trial, _latest_first(resolved)
    for path in paths[:_FILES_ASKED]:
        with contextlib.suppress(InvalidCheckpoint, OSError):
            checkpoint = resolved.run.format.read(path, resolved.job.eval.limits)
            weights = config.actor_weights(checkpoint).digest
            if not earlier or (not earlier.is_conclusive and earlier.settings_id != _settings_id(resolved)):
                return checkpoint
            is_alike = earlier.epoch < checkpoint.epoch < 2 * earlier.epoch
            is_covered = weights == earlier.weights or (is_alike and (earlier.is_conclusive or resolved.job.follow))
            return None if is_covered else checkpoint
    return None


def _latest_first(resolved: RunSpec) -> list[Path]:
    """All of the run's checkpoints, also where the job is only one of them, since they share their activation."""
    run, epochs = RunFolder.of(dataclasses.replace(resolved.job, follow=True), resolved.run.format), {}
    for path in run.last_written_first():
        number = path.stem.rpartition("_")[2]  # by name, since the files of a run that was copied all have one time
        if path != run.out.best_checkpoint:
            epochs[path] = int(number) if number.isdecimal() else 0
    return sorted(epochs, key=epochs.__getitem__, reverse=True) or resolved.run.checkpoints()


def _settings_id(resolved: RunSpec) -> str:
    assert isinstance(resolved.config, RslRlConfig)
    return dataclasses.replace(resolved, config=resolved.config.with_activation(USUAL_ACTIVATIONS[0])).cpu_id


@doing("Trying which activation the network has")
def _play_each(
    config: RslRlConfig, checkpoint: Checkpoint, env: Env, steps: int, alive: Callable[[], None]
) -> tuple[dict[str, np.ndarray], np.ndarray]:
    """The returns of each usual activation, and those of doing nothing."""
    from isaac_eval.rollout.isolation import isolated

    weights, returns = config.actor_weights(checkpoint), {}
    with isolated(env.spec.device):
        for name in USUAL_ACTIVATIONS:
            policy = config.with_activation(name).build_policy(env.spec)
            policy.load(policy.stage(weights))
            returns[name] = _play(env, policy, steps, strength=1.0)
            alive()
        return returns, _play(env, policy, steps, strength=0.0)


def _play(env: Env, policy: Policy, steps: int, strength: float) -> np.ndarray:
    """The return of each env's first episode, over these steps at most."""
    import torch

    observation = env.reset(_SEED)
    returns = torch.zeros(env.spec.rows, device=env.spec.device)
    playing = torch.ones_like(returns, dtype=torch.bool)
    for _ in range(steps):
        step = env.step(strength * policy.act(observation).nan_to_num(0, 0, 0))
        returns += step.reward.nan_to_num(0, 0, 0) * playing
        observation, playing = step.observation, playing & ~(step.terminated | step.truncated)
        if not playing.any():
            break
    return returns.double().cpu().numpy()

"""Atari is scored by whole games and their true points, though it is trained by lives and on clipped rewards."""

from __future__ import annotations

import functools
import logging
import re
from typing import Any, Callable, Iterable

from isaac_eval.trees import Tree, flatten

log = logging.getLogger(__name__)

# As EnvPool, CuLE, rl_games, Stable-Baselines3 and Gymnasium name the switches.
_TRAINING_AIDS = (
    *("episodic_life", "episode_life", "terminal_on_life_loss"),
    *("reward_clip", "clip_reward", "clip_rewards"),
)
_CLIPPING_WRAPPERS = ("ClipRewardEnv", "ClipReward")
_RL_GAMES_ATARI = re.compile(r"atari_gym|(Pong|Breakout|MsPacman)(NoFrameskip-v4|-v5)")  # by lives, by default


def has_training_aids(task: Tree, env_name: str) -> bool:
    """Whether the settings show that training's episodes were lives, or its rewards clipped."""
    switches = {key.rpartition(".")[2]: value for key, value in flatten(task).items()}
    if _RL_GAMES_ATARI.fullmatch(env_name):
        switches.setdefault("episode_life", True)
    return any(switches.get(key) is True for key in _TRAINING_AIDS)


def without_training_aids(arguments: Tree) -> Tree:
    """An env's arguments, with those switches off."""
    aids = [key for key in _TRAINING_AIDS if arguments.get(key) is True]
    if aids:
        log.info("Whole games are scored, with their true points: %s is off.", " and ".join(aids))
    return {**arguments, **dict.fromkeys(aids, False)}


def as_whole_games(env: Any, layers: Iterable[Any]) -> Any:
    """A single env, with the `layers` of its wrappers. It is returned as it is unless one of those is such an aid."""
    lives, clip = None, None
    for layer in layers:
        own = getattr(layer, "__dict__", {})
        if own.get("terminal_on_life_loss"):  # Gymnasium's AtariPreprocessing, which begins a new game at each life
            layer.terminal_on_life_loss = False
        if "was_real_done" in own:
            lives = layer
        if type(layer).__name__ in _CLIPPING_WRAPPERS:
            clip = layer
    return env if lives is None and clip is None else _WholeGames(env, lives, clip)


class _WholeGames:
    """Joins the lives of a game into one episode, and gives the rewards from beneath the clip.

    The wrappers stay, since the policy relies on them: their reset after a lost life is what presses FIRE.
    """

    def __init__(self, env: Any, lives: Any, clip: Any) -> None:
        self.env = env
        self._lives = lives
        self._points: list[float] | None = None  # of this step, before the clip
        if clip is not None:
            self._points = []
            clip.reward = _recording(functools.partial(type(clip).reward, clip), self._points)

    def __getattr__(self, name: str) -> Any:
        return getattr(self.env, name)

    def reset(self, **options: object) -> object:
        if self._lives is not None:
            self._lives.was_real_done = True  # or the last checkpoint's game would go on
        return self.env.reset(**options)

    def step(self, action: object) -> tuple[object, ...]:
        if self._points is not None:
            self._points.clear()
        observation, reward, *ends, info = self.env.step(action)
        if any(ends) and self._lives is not None and not self._lives.was_real_done:
            ends, observation = [False] * len(ends), self.env.reset()
            if isinstance(observation, tuple):  # with Gymnasium's info
                observation = observation[0]
        return observation, reward if self._points is None else sum(self._points), *ends, info


def _recording(clip: Callable[[float], float], points: list[float]) -> Callable[[float], float]:
    def record(reward: float) -> float:
        points.append(reward)
        return clip(reward)

    return record

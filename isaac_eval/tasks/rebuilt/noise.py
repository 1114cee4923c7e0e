"""Which noise each observation of a task is played with. Importing this loads neither torch nor MuJoCo."""

from __future__ import annotations

import numpy as np

from isaac_eval.tasks.rebuilt.contract import Contract, Noise, Numbers


def has_saved_noise(contract: Contract) -> bool:
    """Whether the run tells what noise its training had."""
    return any(contract.saved_noise.values()) or any(term.noise for term in contract.observations)


def plays_saved_noise(contract: Contract, by_default: bool) -> bool:
    """Whether training's noise is on. `by_default` decides where the task does not."""
    return contract.sensor_noise == "saved" if contract.sensor_noise else by_default


def played_noise(contract: Contract, by_default: bool) -> dict[str, Noise]:
    """The noise of each observation, by its name. What the user has set for one takes the place of training's."""
    played = {}
    for term in contract.observations:
        if term.name in contract.observation_noise:
            played[term.name] = Noise(uniform=contract.observation_noise[term.name])
        elif plays_saved_noise(contract, by_default):
            played[term.name] = contract.saved_noise.get(term.name) or Noise(uniform=term.noise)
        else:
            played[term.name] = Noise()
    return played


def noise_in_words(noise: Noise, bias: Numbers) -> str:
    """Says what is added to an observation. Empty for nothing."""
    parts = (
        ("uniform within {}", noise.uniform),
        ("Gaussian with a deviation of {}", noise.gaussian),
        ("a mean of {}", noise.mean),
        ("a bias within {} for each episode", noise.episode_bias),
        ("a bias of {}", bias),
    )
    return ", ".join(words.format(value) for words, value in parts if np.any(value))

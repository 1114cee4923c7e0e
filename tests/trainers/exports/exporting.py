"""Small policies, exported as Isaac Lab's play scripts do: for one env, with any memory as `h_in` or in a buffer."""

import warnings

import torch
import yaml
from torch import nn

from isaac_eval.policy.export import export_policy
from isaac_eval.settings import Limits
from isaac_eval.spaces import EnvSpec
from tests.trainers.contract import PENDULUM

SMALL = ("headless=True", "eval.episodes=4", "eval.max_steps=20", "eval.retest_episodes=0", "eval.settle_seconds=0")
WORDS = (*(f"{key}={value}" for key, value in PENDULUM.items()), *SMALL)
AGENT = {"algorithm": {"class_name": "PPO"}, "actor": {"activation": "elu"}, "clip_actions": 2.0}


def write(path, document):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(yaml.dump(document))
    return path


class Recurrent(nn.Module):
    def __init__(self, inputs=3, actions=1):
        super().__init__()
        self.rnn, self.head = nn.LSTM(inputs, 5, 2), nn.Linear(5, actions)

    def forward(self, observation, hidden, cell):
        features, (hidden, cell) = self.rnn(observation.unsqueeze(0), (hidden, cell))
        return self.head(features.squeeze(0)), hidden, cell


class Remembering(nn.Module):
    def __init__(self, policy):
        super().__init__()
        self.policy = policy
        self.register_buffer("hidden_state", torch.zeros(2, 1, 5))
        self.register_buffer("cell_state", torch.zeros(2, 1, 5))

    def forward(self, observation):
        actions, hidden, cell = self.policy(observation, self.hidden_state, self.cell_state)
        self.hidden_state[:] = hidden
        self.cell_state[:] = cell
        return actions


class RecurrentGru(nn.Module):
    def __init__(self, inputs=3, actions=1):
        super().__init__()
        self.rnn, self.head = nn.GRU(inputs, 5, 2), nn.Linear(5, actions)

    def forward(self, observation, hidden):
        features, hidden = self.rnn(observation.unsqueeze(0), hidden)
        return self.head(features.squeeze(0)), hidden


class Applying(nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, values):
        return self.function(values)


def mlp(seed, inputs=3, actions=1, activation=None):
    torch.manual_seed(seed)
    return nn.Sequential(nn.Linear(inputs, 8), activation or nn.ELU(), nn.Linear(8, actions))


def save_onnx(module, path, inputs=3, **options):
    example, names = [torch.zeros(1, inputs)], {"input_names": ["obs"], "output_names": ["actions"]}
    if isinstance(module, Recurrent):
        example += [torch.zeros(2, 1, 5), torch.zeros(2, 1, 5)]
        names = {"input_names": ["obs", "h_in", "c_in"], "output_names": ["actions", "h_out", "c_out"]}
    if isinstance(module, RecurrentGru):
        example += [torch.zeros(2, 1, 5)]
        names = {"input_names": ["obs", "h_in"], "output_names": ["actions", "h_out"]}
    path.parent.mkdir(parents=True, exist_ok=True)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        torch.onnx.export(module.eval(), tuple(example), path, **{"dynamo": False, **names, **options})
    return path


def export_checkpoint(resolved, path):
    """A checkpoint's ONNX file, which is written into its run."""
    config, target = resolved.config, resolved.run.root / "exported" / f"{path.stem}.onnx"
    weights = config.actor_weights(resolved.run.format.read(path, Limits()))
    spec = EnvSpec(1, *config.spaces(weights), "cpu", clip_observations=config.observation_clip)
    target.parent.mkdir(exist_ok=True)
    export_policy(config.build_policy(spec), spec, weights, target, (), {})
    return target


def save_script(module, path):
    path.parent.mkdir(parents=True, exist_ok=True)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        torch.jit.script(Remembering(module) if isinstance(module, Recurrent) else module).save(str(path))
    return path

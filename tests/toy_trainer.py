"""A whole trainer in one file, which has nothing in common with rl_games: trainer=tests.toy_trainer.

A run is `task.json` and `policies/<iteration>.gains`, each the gains, as JSON, of a linear policy for a built-in task.
"""

import json
from dataclasses import dataclass

import numpy as np

from isaac_eval.errors import InvalidCheckpoint
from isaac_eval.formats.checkpoint import Checkpoint, CheckpointFormat
from isaac_eval.formats.training_curve import TrainingCurve
from isaac_eval.policy.weights import ActorWeights, check_finite
from isaac_eval.trainers.protocol import NoConfig, RunConfig, Trainer


def parse(name, content, limits):
    try:
        saved = json.loads(content)
        return Checkpoint(name, content, {"actor": {"gains": np.float32(saved["gains"])}}, saved["iteration"], 0)
    except (ValueError, KeyError, TypeError) as error:
        raise InvalidCheckpoint(f"corrupt: {error}") from None


def peek(path, limits):
    return 0, parse(path.name, path.read_bytes(), limits).epoch


class Linear:
    capturable = False

    def __init__(self, spec):
        import torch

        self.shapes = {"gains": (*spec.observation_shape, len(spec.action_space.low))}
        self.buffers = [torch.zeros(self.shapes["gains"], device=spec.device)]

    def stage(self, weights):
        weights.check_shapes(self.shapes)
        return [self.buffers[0].new_tensor(weights.arrays["gains"])]

    def initial_state(self, rows):
        return []

    def forward(self, observation, state, mask, deterministic):
        return observation @ self.buffers[0], state


@dataclass(frozen=True)
class Config(RunConfig):
    def policy_settings(self):
        return {"kind": "linear"}

    def build_policy(self, spec, sigma=None, slots=1):
        from isaac_eval.policy.policy import Policy

        return Policy(Linear(spec), spec, clamps=True)

    def actor_weights(self, checkpoint):
        check_finite("gains", checkpoint.groups["actor"]["gains"])
        return ActorWeights.of(checkpoint.groups["actor"])


def load_config(run, job):
    path = run / "task.json"
    if not path.is_file():
        raise NoConfig(f"Found no task.json in {run}.")
    task = json.loads(path.read_text())
    return Config("isaac_eval", "mujoco", task["name"], task, path)


TRAINER = Trainer(
    CheckpointFormat(".gains", "policies", parse, peek), load_config, lambda run: TrainingCurve(run, "return")
)

"""Plays one set of weights under one scenario. It owns the second simulator, and touches no file."""

from __future__ import annotations

import logging
from dataclasses import dataclass
from typing import Any, Callable, Mapping, Sequence

from isaac_eval.envs.protocol import Env, EnvSpec, Staged, Visible, ability
from isaac_eval.errors import UsageError
from isaac_eval.policy.policy import Policy, StagedWeights
from isaac_eval.policy.weights import actor_weights
from isaac_eval.run_folder.checkpoint import Checkpoint
from isaac_eval.scoring.graphs import Capture, cuda_capture
from isaac_eval.scoring.recorder import Recorder
from isaac_eval.scoring.rollout import Witness, isolated, play
from isaac_eval.scoring.scenarios import apply_scenario
from isaac_eval.scoring.statistics import Episodes
from isaac_eval.scoring.stepper import Stepper
from isaac_eval.settings import NOMINAL, STRESS, EvalSettings, Scenario
from isaac_eval.trees import fingerprint

log = logging.getLogger(__name__)

_DEFAULT_CAP = 27_000  # rl_games' own

# Takes a scenario's task overrides.
EnvMaker = Callable[[Mapping[str, Any]], Env]


@dataclass
class _Station:
    stepper: Stepper
    capture: Capture | None  # until its first use, which needs weights to check it with


def _capture_for(env: Env) -> Capture | None:
    if env.spec.device.startswith("cuda"):
        return cuda_capture(env.spec.device)
    staged = ability(env, Staged)
    if not staged or staged.is_users_code:
        return None
    from isaac_eval.scoring.tape import tape  # it needs a newer torch than Isaac Gym may have

    return tape


class Evaluator:
    def __init__(
        self,
        make_env: EnvMaker,
        params: Mapping[str, Any],
        settings: EvalSettings,
        sigma: float | None = None,
    ) -> None:
        self._params = params
        self._settings = settings
        self.scenarios = {NOMINAL: Scenario(), **(STRESS if settings.stress else {}), **settings.scenarios}
        self._envs: dict[str, Env] = {}
        self._stations: dict[str, _Station] = {}
        with isolated("cpu"):
            for name, scenario in list(self.scenarios.items()):
                try:
                    self._stations[name] = self._build(make_env, name, scenario, sigma)
                except UsageError as refusal:
                    if name == NOMINAL or name in settings.scenarios:
                        raise
                    log.warning("%s It is left out of eval.stress.", str(refusal).partition(". ")[0] + ".")
                    del self.scenarios[name]
        self.spec: EnvSpec = self.stepper().env.spec

    def _build(self, make_env: EnvMaker, name: str, scenario: Scenario, sigma: float | None) -> _Station:
        key = fingerprint(scenario.task)
        if key not in self._envs:
            try:
                self._envs[key] = make_env(scenario.task)
            except UsageError as error:
                raise error if name == NOMINAL else UsageError(f"The scenario {name}: {error}") from None
        env = self._envs[key] if len(self.scenarios) == 1 else apply_scenario(self._envs[key], name, scenario)
        policy = Policy(self._params, env.spec, sigma)
        if name != NOMINAL and policy.network.shapes != self.stepper().policy.network.shapes:
            raise UsageError(f"The scenario {name} changes the observations or actions, so the policy does not fit.")
        stepper = Stepper(env, policy, self._settings.deterministic and not scenario.sampled)
        return _Station(stepper, _capture_for(env) if policy.network.capturable else None)

    def stepper(self, scenario: str = NOMINAL) -> Stepper:
        return self._stations[scenario].stepper

    def max_steps(self, scenario: str = NOMINAL) -> int:
        return self._settings.max_steps or self.stepper(scenario).env.spec.episode_length or _DEFAULT_CAP

    def verify(self, checkpoint: Checkpoint) -> StagedWeights:
        """Raises InvalidCheckpoint, and changes nothing."""
        return self.stepper().policy.stage(actor_weights(checkpoint, self._params))

    def recorder(self) -> Recorder | None:
        """A witness for one nominal `play`, if the env has poses to record."""
        visible = ability(self.stepper().env, Visible)
        return Recorder(visible, self.spec, self.max_steps()) if visible else None

    def play(
        self,
        weights: StagedWeights,
        episodes: int,
        seed: int,
        scenario: str = NOMINAL,
        witnesses: Sequence[Witness] = (),
        pause: Callable[[], None] = lambda: None,
    ) -> Episodes:
        station = self._stations[scenario]
        with isolated(self.spec.device):
            station.stepper.policy.load(weights)
            if station.capture:
                station.stepper.use_graphs(station.capture)
                station.capture = None
            return play(station.stepper, episodes, seed, self.max_steps(scenario), witnesses, pause)

    def close(self) -> None:
        for env in self._envs.values():
            env.close()

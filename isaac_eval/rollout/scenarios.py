"""Conditions to score under, laid over any env."""

from __future__ import annotations

import dataclasses
import math
from collections import deque
from typing import Callable, Sequence

import torch
from torch import Tensor

from isaac_eval.envs.common.conversion import seed_globals
from isaac_eval.envs.protocol import Burdened, Env, Levelled, Masked, Pushable, Staged, Step, Tunable, ability
from isaac_eval.errors import UsageError
from isaac_eval.policy.policy import Policy
from isaac_eval.settings import NOMINAL, EvalSettings, Scenario
from isaac_eval.spaces import Continuous, EnvSpec, Observation
from isaac_eval.store.records import Statistics
from isaac_eval.trainers.protocol import RunConfig
from isaac_eval.trees import Tree, fingerprint

_ROUNDING = 1e-3  # of half the interval: a GPU does not repeat to the last digit

_NEEDS: tuple[tuple[tuple[str, ...], type], ...] = (
    (("friction", "mass", "motor"), Tunable),
    (("payload", "delay_ms"), Burdened),
    (("push",), Pushable),
)

# Takes a scenario's task overrides.
EnvMaker = Callable[[Tree], Env]


@dataclasses.dataclass(frozen=True)
class MixedScenario(Scenario):
    """Several scenarios in one round, each in the next so many envs. They differ in their physics, push and noise.

    Its own fields are what they have in common, but for the strongest push and noise.
    """

    parts: Sequence[tuple[Scenario, int]] = ()

    @classmethod
    def of(cls, common: Scenario, parts: Sequence[tuple[Scenario, int]]) -> MixedScenario:
        push, noise = max(part.push for part, _ in parts), max(part.observation_noise for part, _ in parts)
        return cls(**vars(dataclasses.replace(common, push=push, observation_noise=noise)), parts=parts)

    def changes(self) -> dict[str, object]:
        return {key: value for part, _ in self.parts for key, value in part.changes().items()}


def tunings(scenario: Scenario, envs: slice) -> list[tuple[slice, tuple[float, ...]]]:
    """The calls of `tune_block`, in their order, that give these envs the scenario's physics."""
    calls, start = [(envs, scenario.physics)], envs.start or 0
    for part, count in scenario.parts if isinstance(scenario, MixedScenario) else ():
        if part.physics != scenario.physics:
            calls.append((slice(start, start + count), part.physics))
        start += count
    return calls


def _by_env(scenario: Scenario, key: str, num_envs: int, device: str) -> Tensor:
    """(num_envs,): this setting of the scenario."""
    parts = scenario.parts if isinstance(scenario, MixedScenario) else [(scenario, num_envs)]
    values = [float(getattr(part, key)) for part, count in parts for _ in range(count)]
    return torch.tensor(values + [0.0] * (num_envs - len(values)), device=device)


class ScenarioEnvs:
    """Sets scenarios up. Those with the same task overrides take turns on one simulator, built at first need."""

    def __init__(self, make_env: EnvMaker, config: RunConfig, settings: EvalSettings, sigma: float | None) -> None:
        self._make_env = make_env
        self._config = config
        self._settings = settings
        self._sigma = sigma
        self.env_state: dict[str, object] = {}  # the curriculum level at which the first simulator is held
        self._envs: dict[str, Env] = {}
        self._shapes: dict[str, tuple[int, ...]] = {}  # of the first policy's weights

    def set_up(self, name: str, scenario: Scenario, alone: bool = False) -> tuple[Env, Policy]:
        """The env under it, and a policy with no weights yet. Raises UsageError. `alone`: no other will follow."""
        key = fingerprint(scenario.task)
        if key not in self._envs:
            try:
                seed_globals(self._settings.seed)
                self._envs[key] = self._make_env(scenario.task)
            except UsageError as error:
                raise error if name == NOMINAL else UsageError(f"The scenario {name}: {error}") from None
            held = self._hold_env_state(self._envs[key])
            self.env_state = self.env_state or held
        env = self._envs[key] if alone else apply_scenario(self._envs[key], name, scenario)
        policy = self._config.build_policy(env.spec, self._sigma)
        if not policy.can_sample and (scenario.sampled or not self._settings.deterministic):
            asker = f"The scenario {name}" if scenario.sampled else "eval.deterministic=False"
            raise UsageError(f"{asker} samples actions, and this policy gives only its mean. Leave it out.")
        self._shapes = self._shapes or policy.network.shapes
        if policy.network.shapes != self._shapes:
            raise UsageError(f"The scenario {name} changes the observations or actions, so the policy does not fit.")
        return env, policy

    def _hold_env_state(self, env: Env) -> dict[str, object]:
        levelled = ability(env, Levelled)
        if self._settings.env_state and not (levelled and levelled.hold_env_state({})):
            raise UsageError(
                "eval.env_state needs a vec env whose get_env_state gives a state, and this one has none. "
                "Leave it out; eval.task.* changes the task's settings."
            )
        return levelled.hold_env_state(self._settings.env_state) if levelled else {}

    def close(self) -> None:
        for env in self._envs.values():
            env.close()


def apply_scenario(env: Env, name: str, scenario: Scenario) -> Env:
    """The env under this scenario, less its `task` and `sampled`, which are the caller's to apply.

    Physics is set at each reset of what is returned, so scenarios can take turns on one env.
    """
    for keys, kind in _NEEDS:
        wanted = " and ".join("pushes" if key == "push" else key for key in keys if key in scenario.changes())
        if wanted and not ability(env, kind):
            raise UsageError(
                f"The scenario {name} needs {wanted}, which this simulator cannot apply to this task. "
                "Leave it out; observation_noise, action_delay and sampled work everywhere."
            )
    return _UnderScenario(env, scenario)


def note_no_effect(name: str, under: Statistics, mean: float, high: float) -> None:
    """Add a warning to a scenario's figures if its return has the nominal mean and the same top of its interval.

    Returns that are all alike, as where every episode earns the most that it can, would be equal under any effect.
    """
    own_mean, own_high = mean_and_high(under)
    if name != NOMINAL and max(abs(own_mean - mean), abs(own_high - high)) < _ROUNDING * (high - mean):
        under["warnings"]["no_effect"] = (
            f"The scenario {name} changed nothing: its episodes have the nominal returns, so it says nothing about "
            "robustness. Check that the task has what the scenario changes, such as contacts for friction."
        )


def mean_and_high(measured: Statistics) -> tuple[float, float]:
    """The mean return, and the top of its interval."""
    returns = measured["return"]
    return returns["mean"], returns["ci95"][1] if returns["ci95"] else returns["mean"]


class Disturbances:
    """The pushes, delay and noise of a scenario, for `num_envs` envs from one reset on."""

    def __init__(self, scenario: Scenario, spec: EnvSpec, num_envs: int, seed: int) -> None:
        self._scenario = scenario
        self._num_envs = num_envs
        # Apart from the streams that draw start states and actions.
        self._random = torch.Generator(spec.device).manual_seed(seed + 2**31)
        self._push_every = max(1, round(scenario.push_seconds / spec.step_time))
        self._push = _by_env(scenario, "push", num_envs, spec.device).unsqueeze(1)
        self._noise = _by_env(scenario, "observation_noise", num_envs, spec.device).repeat_interleave(spec.num_agents)
        self._steps = 0
        self._delayed: deque[Tensor] = deque()

    def next_push(self) -> Tensor | None:
        """The push that is due before this step, if any: (num_envs, 3) metres a second. Call it for each step."""
        self._steps += 1
        if not self._scenario.push or self._steps % self._push_every:
            return None
        angle = 2 * math.pi * torch.rand(self._num_envs, generator=self._random, device=self._random.device)
        return self._push * torch.stack((angle.cos(), angle.sin(), 0 * angle), dim=1)

    def delayed(self, actions: Tensor, first: Tensor | None = None) -> Tensor:
        """An episode's first action is held until the later ones arrive. `first` marks rows that were auto-reset."""
        if not self._delayed:
            self._delayed.extend([actions.clone()] * self._scenario.action_delay)
        elif first is not None:
            first = first.view(-1, *[1] * (actions.dim() - 1))
            self._delayed = deque(torch.where(first, actions, earlier) for earlier in self._delayed)
        self._delayed.append(actions.clone())
        return self._delayed.popleft()

    def noisy(self, values: Tensor) -> Tensor:
        noise = torch.randn(values.shape, generator=self._random, device=values.device)
        noise *= self._noise.view(-1, *[1] * (values.dim() - 1))
        if values.dtype == torch.uint8:  # a policy sees an image as 0..1
            return (values + 255 * noise).round_().clamp_(0, 255).to(torch.uint8)
        return values + noise if values.is_floating_point() else values  # indices and flags take no noise


class _UnderScenario:
    def __init__(self, env: Env, scenario: Scenario) -> None:
        self.inner = env
        self.spec = env.spec
        self.lacks = (Staged,) if scenario.disturbs else ()
        self._scenario = scenario
        self._pushable = ability(env, Pushable)
        self._first: Tensor | None = None

    def reset(self, seed: int) -> Observation:
        scenario, tunable = self._scenario, ability(self.inner, Tunable)
        if burdened := ability(self.inner, Burdened):
            for envs, physics in tunings(scenario, slice(None)):
                burdened.tune_block(envs, *physics)
        elif tunable:
            tunable.scale_physics(scenario.friction, scenario.mass, scenario.motor)
        self._disturbances = Disturbances(scenario, self.spec, self.spec.num_envs, seed)
        return self._noisy(self.inner.reset(seed))

    def step(self, actions: Tensor) -> Step:
        push = self._disturbances.next_push()
        if self._pushable and push is not None:
            self._pushable.push(push)
        if self._scenario.action_delay:
            actions = self._still_allowed(self._disturbances.delayed(actions, self._first), actions)
        step = self.inner.step(actions)
        self._first = step.first
        return step._replace(observation=self._noisy(step.observation)) if self._scenario.observation_noise else step

    def _still_allowed(self, late: Tensor, fresh: Tensor) -> Tensor:
        """Where a mask has since forbidden the late action, the fresh one goes through."""
        masked, space = ability(self.inner, Masked), self.spec.action_space
        if not masked or isinstance(space, Continuous):
            return late
        sizes = torch.tensor(space.choices, device=late.device).view(-1)
        allowed = masked.action_mask().gather(1, late.view(len(late), -1) + sizes.cumsum(0) - sizes)
        return torch.where(allowed.view_as(late), late, fresh)

    def _noisy(self, observation: Observation) -> Observation:
        if not self._scenario.observation_noise:
            return observation
        if isinstance(observation, dict):
            return {key: self._disturbances.noisy(part) for key, part in observation.items()}
        return self._disturbances.noisy(observation)

    def close(self) -> None:
        self.inner.close()

"""A stepper whose slots each have their own weights, scenario and random numbers, so that none affects another."""

from __future__ import annotations

from dataclasses import dataclass

import torch
from torch import Tensor

from isaac_eval.capture.cuda_graph import Capture
from isaac_eval.envs.protocol import Batchable, Env, Pushable, ability
from isaac_eval.policy.network import SlottedNetwork
from isaac_eval.policy.policy import Policy, StagedWeights
from isaac_eval.rollout.scenarios import Disturbances, tunings
from isaac_eval.rollout.stepper import PROBE_STEPS, Slot, Stepper, most_rows_agree
from isaac_eval.settings import Scenario


@dataclass
class _Conditions:
    scenario: Scenario
    disturbances: Disturbances | None = None
    sampling: torch.Generator | None = None


class SlotStepper(Stepper):
    """Steps a simulator in which several sets of weights play at once.

    For a Batchable env and a SlottedNetwork. Unless `deterministic`, a slot samples if its scenario says so.

    It uses no global generator, so several can run on threads of their own.
    """

    def __init__(self, env: Env, policy: Policy, deterministic: bool, capture: Capture | None, slots: int) -> None:
        super().__init__(env, policy, deterministic, capture, slots)
        assert isinstance(env, Batchable)
        assert isinstance(policy.network, SlottedNetwork)
        self._batchable: Batchable = env
        self._pushable = ability(env, Pushable)
        self._conditions = [_Conditions(Scenario()) for _ in self.slots]
        self.loop.reset(0, self.tally.active)
        assert isinstance(self.loop.observation, Tensor)
        self._observation = self.loop.observation
        actions = len(getattr(env.spec.action_space, "low", ()))
        self._noise = policy.network.noise = self._observation.new_zeros(env.spec.rows, actions)

    def prepare(self, weights: StagedWeights) -> bool:
        """Records its graphs, once, with any weights. False if a slot's episodes depend on its place or neighbours."""
        self.policy.load(weights)
        self._record()
        if len(self.slots) == 1:
            return True
        outcomes = []
        for watched, others_seed in ((self.slots[0], 0), (self.slots[-1], 1)):
            self._start_all(others_seed)
            self.start(0, watched.size, watched.position)
            for _ in range(PROBE_STEPS):
                self.step()
            returns = torch.from_numpy(watched.episodes(watched.size).returns).float()
            outcomes.append(torch.column_stack((returns, self._observation[watched.envs].cpu())))
        return most_rows_agree(*outcomes)

    def load(self, weights: StagedWeights, scenario: Scenario, slot: int) -> None:
        wanted = tunings(scenario, self.slots[slot].envs)
        if wanted != tunings(self._conditions[slot].scenario, self.slots[slot].envs):
            for envs, physics in wanted:
                self._batchable.tune_block(envs, *physics)
        self._conditions[slot] = _Conditions(scenario)
        self.policy.load_slot(weights, slot)
        if len(self.slots) == 1:  # only then can the policy's form change
            self._record()

    def _reset(self, seed: int, slot: Slot) -> None:
        conditions, spec = self._conditions[slot.position], self.env.spec
        scenario = conditions.scenario
        conditions.disturbances = Disturbances(scenario, spec, slot.size, seed) if scenario.disturbs else None
        conditions.sampling = torch.Generator(spec.device).manual_seed(seed) if scenario.sampled else None
        self._noise[slot.envs] = 0.0
        self._observation[slot.envs] = self._batchable.reset_block(seed, slot.envs)
        self._add_noise(slot, conditions)
        for part in self.policy.state:
            part[:, slot.envs] = 0.0

    def step(self) -> None:
        for slot, conditions in zip(self.slots, self._conditions):
            if conditions.sampling:
                self._noise[slot.envs].normal_(generator=conditions.sampling)
        super().step()
        for slot, conditions in zip(self.slots, self._conditions):
            self._add_noise(slot, conditions)

    def _before_physics(self) -> None:
        for slot, conditions in zip(self.slots, self._conditions):
            if conditions.disturbances:
                push = conditions.disturbances.next_push()
                if self._pushable and push is not None:
                    self._pushable.push(self._in_slot(push, slot))
                if conditions.scenario.action_delay:
                    self._actions[slot.envs] = conditions.disturbances.delayed(self._actions[slot.envs])

    def _in_slot(self, values: Tensor, slot: Slot) -> Tensor:
        """With zeros for all other envs."""
        return torch.nn.functional.pad(values, (0, 0, slot.envs.start, self.env.spec.num_envs - slot.envs.stop))

    def _add_noise(self, slot: Slot, conditions: _Conditions) -> None:
        if conditions.disturbances and conditions.scenario.observation_noise:
            observation = self._observation[slot.envs]
            observation.copy_(conditions.disturbances.noisy(observation))

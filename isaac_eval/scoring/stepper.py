"""One control step, from observation to accounting, on buffers that never move."""

from __future__ import annotations

import logging

import torch
from torch import Tensor

from isaac_eval.envs.protocol import Env, Masked, Observation, Skippable, Staged, Step, ability
from isaac_eval.policy.policy import Policy
from isaac_eval.scoring.graphs import Capture, Work
from isaac_eval.scoring.tally import Tally

log = logging.getLogger(__name__)

_PROBE_STEPS = 3
_GPU_TOLERANCE = 2e-3  # physics on a GPU does not sum in a fixed order


class Stepper:
    def __init__(self, env: Env, policy: Policy, deterministic: bool) -> None:
        self.env = env
        self.policy = policy
        self.tally = Tally(env.spec)
        self.uses_graphs = False
        self._deterministic = deterministic
        self._staged = ability(env, Staged)
        self._masked = ability(env, Masked) if policy.uses_masks else None
        self._observations: dict[str, Tensor] = {}  # a flat observation is kept under ""
        self._mask: Tensor | None = None
        self._actions = torch.empty(0)
        self._decide: Work = self._decide_eagerly
        self._account: Work = self._account_eagerly

    @property
    def observation(self) -> Observation:
        return self._observations.get("", self._observations)

    def start(self, seed: int, envs: int) -> None:
        """A true reset, after which the first so many envs play one episode each."""
        self.tally.start(envs)
        skippable = ability(self.env, Skippable)
        if skippable:
            skippable.step_only(self.tally.active)
        self._keep(self.env.reset(seed))
        self.policy.reset()
        torch.manual_seed(seed)

    def step(self) -> None:
        self._decide()
        if self._staged:
            self._staged.simulate()
            self._account()
        else:
            self._count(self.env.step(self._actions))

    def _decide_eagerly(self) -> None:
        self._actions = self.policy.act(self.observation, self._mask, self._deterministic)
        if self._staged:
            self._staged.apply(self._actions)

    def _account_eagerly(self) -> None:
        assert self._staged
        self._count(self._staged.observe())

    def _count(self, step: Step) -> None:
        self.tally.add(step)
        self._keep(step.observation)

    def _keep(self, observation: Observation) -> None:
        for key, part in observation.items() if isinstance(observation, dict) else (("", observation),):
            if key not in self._observations:
                self._observations[key] = torch.empty_like(part)
            # An env that diverged is no longer counted, but its NaN must not come back as an action.
            torch.nan_to_num(part, out=self._observations[key])
        if self._masked:
            mask = self._masked.action_mask()
            self._mask = mask.clone() if self._mask is None else self._mask.copy_(mask)

    def use_graphs(self, capture: Capture) -> None:
        """Replay the torch parts as graphs from now on, if those compute what the eager path does."""
        try:
            self.start(0, self.env.spec.num_envs)
            decide = capture(self._decide_eagerly)
            captured_actions = self._actions
            account = capture(self._account_eagerly) if self._staged else self._account_eagerly
            expected = self._probe()
            self._decide, self._account, self._actions = decide, account, captured_actions
            tolerance = 0.0 if self.env.spec.device == "cpu" else _GPU_TOLERANCE
            if not all(torch.allclose(*pair, tolerance, tolerance, True) for pair in zip(self._probe(), expected)):
                raise RuntimeError("its results differ from an eager run's")
            self.uses_graphs = True
        except (RuntimeError, TypeError) as error:
            self._decide, self._account = self._decide_eagerly, self._account_eagerly
            log.warning("A recorded step failed its check, so steps run eagerly, which is slower: %s", error)

    def _probe(self) -> list[Tensor]:
        """A few steps' outputs. Another simulator may not repeat itself, so there only the policy steps."""
        if self._staged:
            self.start(0, self.env.spec.num_envs)
        self.policy.reset()
        torch.manual_seed(0)
        outputs = []
        for _ in range(_PROBE_STEPS):
            if self._staged:
                self.step()
            else:
                self._decide()
            outputs.append(self._actions.float().clone())
        if self._staged:
            played = self.tally.episodes(self.env.spec.num_envs)
            outputs += [
                torch.tensor(part).double() for part in (played.returns, played.endings, *played.metrics.values())
            ]
        return outputs

"""One control step, from observation to accounting, on buffers that never move."""

from __future__ import annotations

import logging
from typing import Hashable, NamedTuple, TypeVar

import torch
from torch import Tensor

from isaac_eval.capture.cuda_graph import Capture, Work
from isaac_eval.envs.protocol import Env, Staged, Step, ability
from isaac_eval.policy.policy import Policy, StagedWeights
from isaac_eval.rollout.environment_loop import EnvironmentLoop
from isaac_eval.rollout.statistics import Episodes
from isaac_eval.rollout.tally import Tally
from isaac_eval.settings import Scenario
from isaac_eval.spaces import Observation

log = logging.getLogger(__name__)

Rows = TypeVar("Rows", Tensor, Observation)

PROBE_STEPS = 3
GPU_TOLERANCE = 2e-3  # physics on a GPU does not sum in a fixed order
_GPU_BURST = 16  # steps between two reads from the device
_NOT_RECORDED = object()


def most_rows_agree(actual: Tensor, expected: Tensor) -> bool:
    """Whether two runs on a GPU came out alike. A rare env differs for a contact that came one step sooner."""
    close = torch.isclose(actual, expected, GPU_TOLERANCE, GPU_TOLERANCE, equal_nan=True)
    return bool(close.reshape(len(close), -1).all(dim=1).float().mean() >= 0.9)


def _identical(actual: Tensor, expected: Tensor) -> bool:
    return torch.allclose(actual, expected, 0.0, 0.0, equal_nan=True)


class Slot(NamedTuple):
    """The block of a simulator's envs in which one set of weights plays."""

    stepper: Stepper
    position: int
    envs: slice

    @property
    def size(self) -> int:
        return self.envs.stop - self.envs.start

    @property
    def observation(self) -> Observation:
        return self._own(self.stepper.loop.observation)

    @property
    def alive(self) -> Tensor:
        """(rows,) bool: the agents whose episode goes on."""
        return self._own(self.stepper.tally.alive)

    def _own(self, rows: Rows) -> Rows:
        return rows[self.envs] if isinstance(rows, Tensor) and len(self.stepper.slots) > 1 else rows

    def episodes(self, envs: int) -> Episodes:
        return self.stepper.tally.episodes(envs, self.envs)


class Stepper:
    """Steps an env with a policy, and keeps the tally.

    All of the env is one slot, and the env itself applies any scenario. `capture` records the torch parts.
    """

    def __init__(self, env: Env, policy: Policy, deterministic: bool, capture: Capture | None, slots: int = 1) -> None:
        size = env.spec.num_envs // slots
        self.env = env
        self.policy = policy
        self.loop = EnvironmentLoop(env, policy)
        self.capture = capture  # first used when weights come, which it needs for its check
        self.tally = Tally(env.spec)
        self.slots = [Slot(self, index, slice(index * size, (index + 1) * size)) for index in range(slots)]
        self.running = [False] * slots  # as last read from the device
        self._deterministic = deterministic
        self._burst, self._steps = 1 if env.spec.device == "cpu" else _GPU_BURST, 0
        self._staged = ability(env, Staged)
        self._actions = torch.empty(0)
        self._graphs: tuple[Work, Work, Work] | None = None
        self._recorded_form: Hashable = _NOT_RECORDED  # of the policy, which changes with another kind of export

    @property
    def uses_graphs(self) -> bool:
        return self._graphs is not None

    def load(self, weights: StagedWeights, scenario: Scenario, slot: int) -> None:
        self.policy.load(weights)
        self._record()

    def start(self, seed: int, envs: int, slot: int = 0) -> None:
        """A true reset, after which the slot's first so many envs play one episode each."""
        self.tally.start(envs, self.slots[slot].envs)
        self.running[slot] = True
        self._reset(seed, self.slots[slot])

    def _reset(self, seed: int, slot: Slot) -> None:
        self.loop.reset(seed, self.tally.active)
        torch.manual_seed(seed)

    def step(self) -> None:
        decide, apply, account = self._graphs or (self._decide, self._apply, self._account)
        decide()
        self._before_physics()
        if self._staged:
            apply()
            self._staged.simulate()
            account()
        else:
            self._count(self.env.step(self._actions))

    def end_of_burst(self) -> bool:
        """Counts a step. True if that brought `running` up to date, and so waited for the device."""
        self._steps += 1
        if self._steps % self._burst:
            return False
        self.running = self.tally.running(len(self.slots))
        return True

    def _decide(self) -> None:
        self._actions = self.loop.act(self.policy, self._deterministic)

    def _before_physics(self) -> None:
        pass

    def _apply(self) -> None:
        assert self._staged
        self._staged.apply(self._actions)

    def _account(self) -> None:
        assert self._staged
        self._count(self._staged.observe())

    def _count(self, step: Step) -> None:
        self.tally.add(step, self._actions)
        self.loop.observe(step.observation)

    def _start_all(self, seed: int) -> None:
        for slot in self.slots:
            self.start(seed, slot.size, slot.position)

    def _record(self) -> None:
        """Replay the torch parts as graphs from now on, if those compute what the eager path does."""
        capture = self.capture
        if not capture or self._recorded_form == self.policy.form:
            return
        self._recorded_form, self._graphs = self.policy.form, None
        try:
            self._start_all(0)
            decide = capture(self._decide) if self.policy.network.capturable else self._deciding_in_place()
            captured_actions = self._actions
            apply, account = (capture(part) if self._staged else part for part in (self._apply, self._account))
            expected = self._probe()
            self._graphs, self._actions = (decide, apply, account), captured_actions
            agree = _identical if self.env.spec.device == "cpu" else most_rows_agree
            if not all(map(agree, self._probe(), expected)):
                raise RuntimeError("its results differ from an eager run's")
        except (RuntimeError, TypeError) as error:
            self._graphs = None
            log.warning("A recorded step failed its check, so steps run eagerly, which is slower: %s", error)

    def _deciding_in_place(self) -> Work:
        """Stands in for the graph of a policy that has none: it acts into the buffer that the other graphs read."""
        self._decide()
        actions = self._actions = self._actions.clone()

        def decide() -> None:
            actions.copy_(self.loop.act(self.policy, self._deterministic))

        return decide

    def _probe(self) -> list[Tensor]:
        """A few steps' outputs. Another simulator may not repeat itself, so there only the policy steps."""
        if self._staged:
            self._start_all(0)
        self.policy.reset()
        torch.manual_seed(0)
        outputs = []
        for _ in range(PROBE_STEPS):
            if self._staged:
                self.step()
            else:
                (self._graphs[0] if self._graphs else self._decide)()
            outputs.append(self._actions.float().clone())
        if self._staged:
            played = self.tally.episodes(self.env.spec.num_envs)
            outputs += [
                torch.tensor(part).double() for part in (played.returns, played.endings, *played.metrics.values())
            ]
        return outputs

"""The simulators that rollouts play in: a first one for each scenario, and further ones for a batch."""

from __future__ import annotations

import contextlib
import dataclasses
import logging
from typing import Callable, Hashable, Iterator

from isaac_eval.capture.cpu_graph import cpu_capture
from isaac_eval.capture.cuda_graph import Capture, cuda_capture
from isaac_eval.envs.common import env_state
from isaac_eval.envs.common.conversion import seed_globals
from isaac_eval.envs.protocol import Batchable, Env, Staged, ability
from isaac_eval.errors import UsageError
from isaac_eval.policy.exported import ExportedPolicy
from isaac_eval.policy.network import SlottedNetwork
from isaac_eval.policy.policy import Policy, StagedWeights
from isaac_eval.rollout.env_checks import RepeatCheck
from isaac_eval.rollout.gpu_timer import GpuTimer
from isaac_eval.rollout.isolation import generators_restored, isolated
from isaac_eval.rollout.loop import Player, Rollout, begin, play_rounds
from isaac_eval.rollout.scenarios import EnvMaker, ScenarioEnvs, apply_scenario
from isaac_eval.rollout.slot_stepper import SlotStepper
from isaac_eval.rollout.statistics import DEFAULT_CAP
from isaac_eval.rollout.stepper import Slot, Stepper
from isaac_eval.settings import NOMINAL, STRESS, EvalSettings, Scenario
from isaac_eval.trainers.protocol import RunConfig
from isaac_eval.trees import Tree, fingerprint

log = logging.getLogger(__name__)

_GPU_SLOTS, _GPU_ENVS = 16, 1024  # at most, under eval.batch=auto
_CPU_SIMULATORS = 4  # at most, under eval.batch=auto: more would mostly queue for the GIL, and delay the newest
_SUSPENDED = 2  # further simulators on the CPU, for rollouts that have let more urgent ones go first

# Takes a scenario's task overrides and a number of slots, and builds a new env each time.
BatchEnvMaker = Callable[[Tree, int], Env]


def _is_our_own(env: Env) -> bool:
    staged = ability(env, Staged)
    return bool(staged and not staged.is_users_code)


def _capture_for(env: Env, policy: Policy) -> Capture | None:
    # An export's own runtime runs between the env's recorded parts. Its trial has shown that it hides no state.
    if not (policy.network.capturable or isinstance(policy, ExportedPolicy)):
        return None
    if env.spec.device.startswith("cuda"):
        return cuda_capture(env.spec.device)
    return cpu_capture if _is_our_own(env) else None


class Simulators:
    """Builds and closes them, and seats a rollout in one. It steps none itself."""

    def __init__(
        self,
        make_env: EnvMaker,
        config: RunConfig,
        settings: EvalSettings,
        sigma: float | None,
        make_batch_env: BatchEnvMaker | None,
    ) -> None:
        self._config = config
        self._settings = settings
        self._sigma = sigma
        self._make_batch_env = make_batch_env
        self.scenarios = {NOMINAL: Scenario(), **(STRESS if settings.stresses else {}), **settings.scenarios}
        self.envs = ScenarioEnvs(make_env, config, settings, sigma)
        self.first: dict[str, Stepper] = {}  # by scenario
        # By task overrides, if deterministic, and if for the weights that cannot share a simulator.
        self.further: dict[tuple[str, bool, bool], list[SlotStepper]] = {}
        self._shared_form: Hashable = None  # of the weights that can
        self.repeats = RepeatCheck()
        with isolated("cpu"):
            self._set_up_scenarios()
        nominal = self.first[NOMINAL]
        self.spec = nominal.env.spec
        self.timer = None if self.spec.device == "cpu" else GpuTimer()
        batchable = ability(nominal.env, Batchable)
        # If not, only one rollout can be under way, in the first simulator.
        self.can_batch = bool(make_batch_env and batchable and isinstance(nominal.policy.network, SlottedNetwork))
        self._slots = 0  # in each further simulator, if they step in bulk
        if batchable and batchable.steps_in_bulk:
            fitting = max(1, min(_GPU_SLOTS, _GPU_ENVS // self.spec.num_envs))
            self._slots = fitting if settings.batch == "auto" else settings.batch
        if not self.can_batch and settings.batch not in ("auto", 1):
            log.warning("eval.batch needs a MuJoCo task and a standard network, so checkpoints play one at a time.")

    def _set_up_scenarios(self) -> None:
        for name, scenario in list(self.scenarios.items()):
            try:
                env, policy = self.envs.set_up(name, scenario, alone=len(self.scenarios) == 1)
                self.first[name] = Stepper(env, policy, not self._samples(scenario), _capture_for(env, policy))
            except UsageError as refusal:
                if name == NOMINAL or name in self._settings.scenarios:
                    raise
                log.warning("%s It is left out of eval.stress.", str(refusal).partition(". ")[0] + ".")
                del self.scenarios[name]
        if self.envs.env_state:
            held = env_state.listed(self.envs.env_state)
            log.info("Every checkpoint is scored at the env state %s. eval.env_state.NAME=VALUE changes that.", held)

    def _samples(self, scenario: Scenario) -> bool:
        return scenario.sampled or not self._settings.deterministic

    def max_steps(self, stepper: Stepper) -> int:
        """After how many steps its episodes are capped."""
        return self._settings.max_steps or stepper.env.spec.episode_length or DEFAULT_CAP

    @contextlib.contextmanager
    def with_scenarios(self, scenarios: dict[str, Scenario]) -> Iterator[None]:
        """Adds these scenarios for as long as the block runs, and then closes what only they needed."""
        lasting, first = self.scenarios, self.first[NOMINAL].env
        tasks = {fingerprint(scenario.task) for scenario in lasting.values()}
        self.scenarios = {**lasting, **scenarios}
        with contextlib.ExitStack() as stack:
            try:
                for name, scenario in () if self.can_batch else scenarios.items():
                    if fingerprint(scenario.task) in tasks or not self._make_batch_env:
                        env, policy = self.envs.set_up(name, scenario)
                    else:
                        own = stack.enter_context(contextlib.closing(self._make_batch_env(scenario.task, 1)))
                        env = apply_scenario(own, name, scenario)
                        policy = self._config.build_policy(own.spec, self._sigma)
                    self.first[name] = Stepper(env, policy, not self._samples(scenario), None)
                yield
            finally:
                self.scenarios = lasting
                self.first = {name: self.first[name] for name in lasting}
                for key in [key for key in self.further if key[0] not in tasks]:
                    for stepper in self.further.pop(key):
                        stepper.env.close()
                if not self.can_batch:  # the first simulator has been lent, and may still have a trial's physics
                    apply_scenario(first, NOMINAL, Scenario()).reset(0)

    def width(self, threads: int) -> int:
        """How many rollouts can play at once."""
        if not self.can_batch:
            return 1
        if self._slots:
            all_play_alone = self.further and all(alone for _, _, alone in self.further)
            return 1 if all_play_alone else self._slots  # or the newest export would wait behind a whole batch
        if self._settings.batch != "auto":
            return min(threads, self._settings.batch)
        is_our_own = _is_our_own(self.first[NOMINAL].env)
        return min(threads, _CPU_SIMULATORS) if is_our_own else 1  # breakpoints need one thread

    def slots_for(self, rollout: Rollout, width: int) -> Iterator[Slot]:
        """All the slots that it could play in, taken or not. A simulator is built when its first slot is asked for."""
        if not self.can_batch:
            yield self.first[rollout.scenario].slots[0]
            return
        scenario = self.scenarios[rollout.scenario]
        neighbours = self.scenarios.values() if self._slots else [scenario]
        deterministic = not any(map(self._samples, neighbours))
        alone = self._slots > 1 and not self._can_share(rollout.weights)
        steppers = self.further.setdefault((fingerprint(scenario.task), deterministic, alone), [])
        for index in range(1 if self._slots else width + _SUSPENDED):
            if index == len(steppers):
                steppers.append(self._build_further(scenario, deterministic, rollout.weights, alone))
            yield from steppers[index].slots

    def _can_share(self, weights: StagedWeights) -> bool:
        """Only the first form gets a simulator with slots. Each takes much of a GPU, and a run rarely has a second."""
        if self._shared_form is None:
            self._shared_form = weights.form
        return weights.form is not None and weights.form == self._shared_form

    def _build_further(
        self, scenario: Scenario, deterministic: bool, weights: StagedWeights, alone: bool
    ) -> SlotStepper:
        assert self._make_batch_env
        slots = 1 if alone else max(1, self._slots)
        with generators_restored(self.spec.device):
            seed_globals(self._settings.seed)  # a task's `setup` may draw constants, which all simulators must share
            env = self._make_batch_env(scenario.task, slots)
        policy = self._config.build_policy(env.spec, self._sigma, slots)
        stepper = SlotStepper(env, policy, deterministic, _capture_for(env, policy), slots)
        if stepper.prepare(weights):
            return stepper
        log.warning("This task's envs depend on their index or on each other, so checkpoints play one at a time.")
        env.close()
        self._slots = 1
        return self._build_further(scenario, deterministic, weights, alone)

    def seat(self, rollout: Rollout, slot: Slot) -> Player:
        """Loads the rollout's weights into the slot. Its player then waits for the first step."""
        scenario, max_steps = self.scenarios[rollout.scenario], self.max_steps(slot.stepper)

        def load(weights: StagedWeights) -> None:
            slot.stepper.load(weights, dataclasses.replace(scenario, sampled=self._samples(scenario)), slot.position)

        load(rollout.weights)
        if rollout.scenario == NOMINAL and not _is_our_own(slot.stepper.env):  # ours are held to it by their tests
            return begin(rollout, self.repeats.play(rollout, slot, max_steps, load))
        return begin(rollout, play_rounds(rollout, slot, max_steps))

    def close_further(self) -> None:
        self._shared_form = None
        while self.further:
            for stepper in self.further.popitem()[1]:
                stepper.env.close()

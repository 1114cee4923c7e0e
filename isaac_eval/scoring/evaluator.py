"""Plays weights under scenarios. It owns the second simulator, and touches no file."""

from __future__ import annotations

import contextlib
import dataclasses
import logging
from typing import Callable, Iterator, Sequence

from isaac_eval.capture.cuda_graph import Capture, cuda_capture
from isaac_eval.envs import env_state
from isaac_eval.envs.conversion import seed_globals
from isaac_eval.envs.protocol import Batchable, Env, Staged, Visible, ability
from isaac_eval.errors import UsageError
from isaac_eval.policy.network import SlottedNetwork
from isaac_eval.policy.policy import Policy, StagedWeights
from isaac_eval.scoring.batch import Batch
from isaac_eval.scoring.env_checks import RepeatCheck, cut_short
from isaac_eval.scoring.gpu_timer import GpuTimer
from isaac_eval.scoring.idle import NO_WEIGHTS, as_idle, idle_policy
from isaac_eval.scoring.isolation import generators_restored, isolated
from isaac_eval.scoring.recorder import Recorder
from isaac_eval.scoring.rollout import Pause, Rollout, RolloutObserver, play_rounds, step_together
from isaac_eval.scoring.scenarios import EnvMaker, ScenarioEnvs, apply_scenario
from isaac_eval.scoring.slot_stepper import SlotStepper
from isaac_eval.scoring.statistics import DEFAULT_CAP, Episodes, figures
from isaac_eval.scoring.stepper import Slot, Stepper
from isaac_eval.settings import NOMINAL, STRESS, EvalSettings, Scenario
from isaac_eval.spaces import EnvSpec
from isaac_eval.store.checkpoint import Checkpoint
from isaac_eval.store.records import Idle, Statistics
from isaac_eval.trainers.protocol import RunConfig
from isaac_eval.trees import Tree, fingerprint

log = logging.getLogger(__name__)

_IDLE_EPISODES = 16  # at most
_GPU_SLOTS, _GPU_ENVS = 16, 1024  # at most, under eval.batch=auto
_CPU_SIMULATORS = 4  # at most, under eval.batch=auto: with more, their torch parts queue for the GIL
_TRIALS = 32  # at once, since each may need a simulator of its own
_SUSPENDED = 2  # further simulators on the CPU, for rollouts that have let more urgent ones go first

# Takes a scenario's task overrides and a number of slots, and builds a new env each time.
BatchEnvMaker = Callable[[Tree, int], Env]


def _never_rest(gpu_seconds: float) -> None:
    pass


def _is_our_own(env: Env) -> bool:
    staged = ability(env, Staged)
    return bool(staged and not staged.is_users_code)


def _capture_for(env: Env, policy: Policy) -> Capture | None:
    if not policy.network.capturable:
        return None
    if env.spec.device.startswith("cuda"):
        return cuda_capture(env.spec.device)
    if not _is_our_own(env):
        return None
    from isaac_eval.capture.cpu_graph import cpu_capture  # it needs a newer torch than Isaac Gym may have

    return cpu_capture


class Evaluator:
    """`play` is the plain way, one rollout on the first simulator. `batch` plays several, on further ones if it can."""

    def __init__(
        self,
        make_env: EnvMaker,
        config: RunConfig,
        settings: EvalSettings,
        sigma: float | None = None,
        make_batch_env: BatchEnvMaker | None = None,
    ) -> None:
        self._config = config
        self._settings = settings
        self._sigma = sigma
        self._make_batch_env = make_batch_env
        self.scenarios = {NOMINAL: Scenario(), **(STRESS if settings.stresses else {}), **settings.scenarios}
        self._envs = ScenarioEnvs(make_env, config, settings, sigma)
        self._steppers: dict[str, Stepper] = {}
        self._batch_steppers: dict[tuple[str, bool], list[SlotStepper]] = {}  # by task overrides, and if deterministic
        self._repeats = RepeatCheck()
        with isolated("cpu"):
            for name, scenario in list(self.scenarios.items()):
                try:
                    env, policy = self._envs.set_up(name, scenario, alone=len(self.scenarios) == 1)
                    self._steppers[name] = Stepper(env, policy, not self._samples(scenario), _capture_for(env, policy))
                except UsageError as refusal:
                    if name == NOMINAL or name in settings.scenarios:
                        raise
                    log.warning("%s It is left out of eval.stress.", str(refusal).partition(". ")[0] + ".")
                    del self.scenarios[name]
        if self._envs.env_state:
            held = env_state.listed(self._envs.env_state)
            log.info("Every checkpoint is scored at the env state %s. eval.env_state.NAME=VALUE changes that.", held)
        self.spec: EnvSpec = self.stepper().env.spec
        self.device = self.spec.device
        self.timer = None if self.device == "cpu" else GpuTimer()
        batchable = ability(self.stepper().env, Batchable)
        self.can_batch = bool(
            make_batch_env and batchable and isinstance(self.stepper().policy.network, SlottedNetwork)
        )
        self._slots = 0  # in each further simulator, if they step in bulk
        if batchable and batchable.steps_in_bulk:
            fitting = max(1, min(_GPU_SLOTS, _GPU_ENVS // self.spec.num_envs))
            self._slots = fitting if settings.batch == "auto" else settings.batch
        if not self.can_batch and settings.batch not in ("auto", 1):
            log.warning("eval.batch needs a MuJoCo task and a standard network, so checkpoints play one at a time.")
        self.batch = Batch(self)

    def _samples(self, scenario: Scenario) -> bool:
        return scenario.sampled or not self._settings.deterministic

    def stepper(self, scenario: str = NOMINAL) -> Stepper:
        return self._steppers[scenario]

    def max_steps(self, scenario: str = NOMINAL) -> int:
        return self._max_steps_in(self.stepper(scenario))

    @property
    def is_capped(self) -> bool:
        """Whether eval.max_steps may end an episode before the task would."""
        return self.max_steps() < (self.spec.episode_length or DEFAULT_CAP)

    def _max_steps_in(self, stepper: Stepper) -> int:
        return self._settings.max_steps or stepper.env.spec.episode_length or DEFAULT_CAP

    def verify(self, checkpoint: Checkpoint) -> StagedWeights:
        """Raises InvalidCheckpoint, and changes nothing."""
        return self.stepper().policy.stage(self._config.actor_weights(checkpoint))

    def figures(self, episodes: Episodes, scenario: str = NOMINAL, checkpoint: Checkpoint | None = None) -> Statistics:
        """Of episodes that were played here, with a warning for each check that the env has failed."""
        measured = figures(episodes, self._settings.max_steps)
        found = {
            "cut_short": cut_short(episodes, self.stepper(scenario).env.spec.episode_length),
            "unrepeatable": self._repeats.finding,
            "env_state": env_state.difference(checkpoint.env_state, self._envs.env_state) if checkpoint else "",
            "assumed": " ".join(self._config.assumptions()),
            "checkpoint": checkpoint.warning if checkpoint else "",
        }
        measured["warnings"].update({kind: text for kind, text in found.items() if text})
        return measured

    def recorder(self) -> Recorder | None:
        """An observer for one nominal rollout, if the env has poses to record."""
        visible = ability(self.stepper().env, Visible)
        return Recorder(visible, self.spec, self.max_steps()) if visible else None

    def play(
        self,
        weights: StagedWeights,
        episodes: int,
        seed: int,
        scenario: str = NOMINAL,
        observers: Sequence[RolloutObserver] = (),
        pause: Pause = _never_rest,
    ) -> Episodes:
        if not self.can_batch:
            self.batch.clear()  # it plays in this very simulator
        rollout, stepper = Rollout(weights, episodes, seed, scenario, lambda: observers), self.stepper(scenario)
        with isolated(self.device):
            players = [self.begin(rollout, stepper.slots[0])]
            while step_together(stepper, players, self.timer, pause):
                pass
        assert rollout.result
        return rollout.result

    def play_idle(self, pause: Pause = _never_rest) -> Idle:
        """A few nominal episodes of a policy that does nothing, from the starts of a first score."""
        if not self.can_batch:
            self.batch.clear()
        settings, nominal = self._settings, self.stepper()
        rollout = Rollout(NO_WEIGHTS, min(_IDLE_EPISODES, settings.episodes), settings.seed)
        with isolated(self.device):
            stepper = Stepper(nominal.env, idle_policy(nominal.policy, self.spec), True, None)

            def play() -> Iterator[bool]:
                rollout.result = yield from play_rounds(rollout, stepper.slots[0], self.max_steps())

            players = [play()]
            next(players[0])
            while step_together(stepper, players, self.timer, pause):
                pass
        assert rollout.result
        return as_idle(figures(rollout.result))

    def play_all(self, rollouts: Sequence[Rollout], threads: int, pause: Pause = _never_rest) -> None:
        """Until each has its result."""
        with generators_restored(self.device):
            while unfinished := [rollout for rollout in rollouts if not rollout.result]:
                self.batch.advance(unfinished, threads, pause)

    def play_scenarios(self, weights: StagedWeights, threads: int) -> dict[str, Episodes]:
        """A first score under each."""
        episodes, seed = self._settings.episodes, self._settings.seed
        if len(self.scenarios) == 1:
            return {NOMINAL: self.play(weights, episodes, seed)}
        rollouts = [Rollout(weights, episodes, seed, name) for name in self.scenarios]
        self.play_all(rollouts, threads)
        return {rollout.scenario: rollout.result for rollout in rollouts if rollout.result}

    def play_trials(
        self, weights: StagedWeights, trials: Sequence[tuple[Scenario, int, int]], threads: int, pause: Pause
    ) -> list[Episodes]:
        """Each is a scenario that is needed only now, its episodes and its seed. No other rollout may be under way."""
        results: list[Episodes] = []
        for start in range(0, len(trials), _TRIALS):
            named = {f"trial {index}": trial for index, trial in enumerate(trials[start : start + _TRIALS])}
            with self._trying({name: scenario for name, (scenario, _, _) in named.items()}):
                rounds = [
                    [
                        Rollout(weights, min(size, count - played), seed + played, name)
                        for played in range(0, count, size)
                    ]
                    for name, (_, count, seed) in named.items()
                    for size in [self.spec.num_envs]
                ]
                self.play_all([rollout for each in rounds for rollout in each], threads, pause)
            results += [Episodes.joined([rollout.result for rollout in each if rollout.result]) for each in rounds]
        return results

    def check_trial(self, name: str, scenario: Scenario) -> None:
        """Raises UsageError if it cannot be applied. A batch would play it all the same, with no disturbance."""
        apply_scenario(self.stepper().env, name, scenario)
        if scenario.sampled and not self.stepper().policy.can_sample:
            raise UsageError(f"The scenario {name} samples actions, and this policy gives only its mean. Leave it out.")

    @contextlib.contextmanager
    def _trying(self, scenarios: dict[str, Scenario]) -> Iterator[None]:
        lasting, first = self.scenarios, self.stepper().env
        tasks = {fingerprint(scenario.task) for scenario in lasting.values()}
        self.scenarios = {**lasting, **scenarios}
        with contextlib.ExitStack() as stack:
            try:
                for name, scenario in () if self.can_batch else scenarios.items():
                    if fingerprint(scenario.task) in tasks or not self._make_batch_env:
                        env, policy = self._envs.set_up(name, scenario)
                    else:
                        own = stack.enter_context(contextlib.closing(self._make_batch_env(scenario.task, 1)))
                        env, policy = (
                            apply_scenario(own, name, scenario),
                            self._config.build_policy(own.spec, self._sigma),
                        )
                    self._steppers[name] = Stepper(env, policy, not self._samples(scenario), None)
                yield
            finally:
                self.batch.clear()
                self.scenarios = lasting
                self._steppers = {name: self._steppers[name] for name in lasting}
                for key in [key for key in self._batch_steppers if key[0] not in tasks]:
                    for stepper in self._batch_steppers.pop(key):
                        stepper.env.close()
                if not self.can_batch:  # the first simulator has been lent, and may still have a trial's physics
                    apply_scenario(first, NOMINAL, Scenario()).reset(0)

    def width(self, threads: int) -> int:
        if not self.can_batch:
            return 1
        if self._slots:
            return self._slots
        if self._settings.batch != "auto":
            return min(threads, self._settings.batch)
        return min(threads, _CPU_SIMULATORS) if _is_our_own(self.stepper().env) else 1  # breakpoints need one thread

    def slots_for(self, rollout: Rollout, width: int) -> Iterator[Slot]:
        if not self.can_batch:
            yield self.stepper(rollout.scenario).slots[0]
            return
        scenario = self.scenarios[rollout.scenario]
        neighbours = self.scenarios.values() if self._slots else [scenario]
        deterministic = not any(map(self._samples, neighbours))
        steppers = self._batch_steppers.setdefault((fingerprint(scenario.task), deterministic), [])
        for index in range(1 if self._slots else width + _SUSPENDED):
            if index == len(steppers):
                steppers.append(self._build_for_batch(scenario, deterministic, rollout.weights))
            yield from steppers[index].slots

    def _build_for_batch(self, scenario: Scenario, deterministic: bool, weights: StagedWeights) -> SlotStepper:
        assert self._make_batch_env
        slots = max(1, self._slots)
        with generators_restored(self.device):
            seed_globals(self._settings.seed)  # a task's `setup` may draw constants, which all simulators must share
            env = self._make_batch_env(scenario.task, slots)
        policy = self._config.build_policy(env.spec, self._sigma, slots)
        stepper = SlotStepper(env, policy, deterministic, _capture_for(env, policy), slots)
        if stepper.prepare(weights):
            return stepper
        log.warning("This task's envs depend on their index or on each other, so checkpoints play one at a time.")
        env.close()
        self._slots = 1
        return self._build_for_batch(scenario, deterministic, weights)

    def begin(self, rollout: Rollout, slot: Slot) -> Iterator[bool]:
        player = self._player(rollout, slot)
        next(player)
        return player

    def _player(self, rollout: Rollout, slot: Slot) -> Iterator[bool]:
        scenario, max_steps = self.scenarios[rollout.scenario], self._max_steps_in(slot.stepper)

        def load(weights: StagedWeights) -> None:
            slot.stepper.load(weights, dataclasses.replace(scenario, sampled=self._samples(scenario)), slot.position)

        load(rollout.weights)
        if rollout.scenario == NOMINAL and not _is_our_own(slot.stepper.env):  # ours are held to it by their tests
            rollout.result = yield from self._repeats.play(rollout, slot, max_steps, load)
        else:
            rollout.result = yield from play_rounds(rollout, slot, max_steps)

    def close(self) -> None:
        self.close_batch()
        self._envs.close()

    def close_batch(self) -> None:
        """Only the further simulators, for a caller that shares the first with others."""
        self.batch.clear()
        while self._batch_steppers:
            for stepper in self._batch_steppers.popitem()[1]:
                stepper.env.close()

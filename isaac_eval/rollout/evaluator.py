"""Plays weights under scenarios, and gives their figures. It touches no file.

The evaluator owns a batch and the simulators. The batch is handed the simulators, and both use the loop in loop.py.
"""

from __future__ import annotations

import contextlib
from typing import Iterator, Sequence

from isaac_eval.envs.common import env_state
from isaac_eval.envs.protocol import Batchable, Visible, ability
from isaac_eval.errors import UsageError
from isaac_eval.formats.checkpoint import Checkpoint
from isaac_eval.policy.policy import StagedWeights
from isaac_eval.rollout.batch import Batch
from isaac_eval.rollout.env_checks import cut_short
from isaac_eval.rollout.idle import NO_WEIGHTS, as_idle, idle_policy
from isaac_eval.rollout.isolation import generators_restored, isolated
from isaac_eval.rollout.loop import Pause, Player, Rollout, RolloutObserver, begin, play_rounds, playing, step_together
from isaac_eval.rollout.recorder import Recorder
from isaac_eval.rollout.scenarios import EnvMaker, apply_scenario
from isaac_eval.rollout.simulators import BatchEnvMaker, Simulators
from isaac_eval.rollout.statistics import DEFAULT_CAP, Episodes, figures
from isaac_eval.rollout.stepper import Stepper
from isaac_eval.settings import NOMINAL, EvalSettings, Scenario
from isaac_eval.store.records import Idle, Statistics
from isaac_eval.trainers.protocol import RunConfig

_IDLE_EPISODES = 16  # at most
_TRIALS = 32  # at once, since each may need a simulator of its own


def _never_rest(gpu_seconds: float) -> None:
    pass


class Evaluator:
    """Plays one network's weights on one task.

    `play` is the plain way, one rollout on the first simulator. `batch` plays several, on further ones if it can.
    """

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
        self.simulators = simulators = Simulators(make_env, config, settings, sigma, make_batch_env)
        self.batch = Batch(simulators)
        self.scenarios, self.spec, self.device = simulators.scenarios, simulators.spec, simulators.spec.device

    def stepper(self, scenario: str = NOMINAL) -> Stepper:
        """The first simulator of this scenario, with its policy."""
        return self.simulators.first[scenario]

    def max_steps(self, scenario: str = NOMINAL) -> int:
        """After how many steps an episode is capped."""
        return self.simulators.max_steps(self.stepper(scenario))

    @property
    def is_capped(self) -> bool:
        """Whether eval.max_steps may end an episode before the task would."""
        return self.max_steps() < (self.spec.episode_length or DEFAULT_CAP)

    def verify(self, checkpoint: Checkpoint) -> StagedWeights:
        """The checkpoint's weights, ready to be played. Raises InvalidCheckpoint, and changes nothing."""
        return self.stepper().policy.stage(self._config.actor_weights(checkpoint))

    def figures(self, episodes: Episodes, scenario: str = NOMINAL, checkpoint: Checkpoint | None = None) -> Statistics:
        """The figures of episodes that were played here, with a warning for each check that the env has failed."""
        measured, held = figures(episodes, self._settings.max_steps), self.simulators.envs.env_state
        found = {
            "cut_short": cut_short(episodes, self.stepper(scenario).env.spec.episode_length),
            "unrepeatable": self.simulators.repeats.finding,
            "env_state": env_state.difference(checkpoint.env_state, held) if checkpoint else "",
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
        """So many episodes of these weights, on the scenario's first simulator."""
        rollout, stepper = Rollout(weights, episodes, seed, scenario, lambda: observers), self.stepper(scenario)
        with self._first_simulator():
            return self._play_alone(rollout, stepper, self.simulators.seat(rollout, stepper.slots[0]), pause)

    def play_idle(self, pause: Pause = _never_rest) -> Idle:
        """A few nominal episodes of a policy that does nothing, from the starts of a first score."""
        settings, nominal = self._settings, self.stepper()
        rollout = Rollout(NO_WEIGHTS, min(_IDLE_EPISODES, settings.episodes), settings.seed)
        with self._first_simulator():
            stepper = Stepper(nominal.env, idle_policy(nominal.policy, self.spec), True, None)
            player = begin(rollout, play_rounds(rollout, stepper.slots[0], self.max_steps()))
            return as_idle(figures(self._play_alone(rollout, stepper, player, pause)))

    @contextlib.contextmanager
    def _first_simulator(self) -> Iterator[None]:
        if not self.simulators.can_batch:
            self.batch.clear()  # it plays in this very simulator
        with isolated(self.device):
            yield

    def _play_alone(self, rollout: Rollout, stepper: Stepper, player: Player, pause: Pause) -> Episodes:
        with playing([rollout]):
            while step_together(stepper, [player], self.simulators.timer, pause):
                pass
        assert rollout.result
        return rollout.result

    def play_all(self, rollouts: Sequence[Rollout], threads: int, pause: Pause = _never_rest) -> None:
        """Plays these rollouts as a batch, until each has its result."""
        with generators_restored(self.device), playing(rollouts):
            while unfinished := [rollout for rollout in rollouts if not rollout.result]:
                self.batch.advance(unfinished, threads, pause)

    def play_scenarios(self, weights: StagedWeights, threads: int) -> dict[str, Episodes]:
        """The episodes of a first score under each scenario."""
        episodes, seed = self._settings.episodes, self._settings.seed
        if len(self.scenarios) == 1:
            return {NOMINAL: self.play(weights, episodes, seed)}
        rollouts = [Rollout(weights, episodes, seed, name) for name in self.scenarios]
        self.play_all(rollouts, threads)
        return {rollout.scenario: rollout.result for rollout in rollouts if rollout.result}

    def play_trials(
        self,
        weights: StagedWeights,
        trials: Sequence[tuple[Scenario, int, int]],
        threads: int,
        pause: Pause,
        observers: Sequence[RolloutObserver] = (),
    ) -> list[Episodes]:
        """Plays each trial: a scenario that is needed only now, its episodes and its seed.

        No other rollout may be under way. The observers see all the rollouts, side by side.
        """
        results: list[Episodes] = []
        size = self.spec.num_envs
        for start in range(0, len(trials), _TRIALS):
            named = {f"trial {index}": trial for index, trial in enumerate(trials[start : start + _TRIALS])}
            rounds = [
                Rollout(weights, count, seed, name, lambda: observers).by_round(size)
                for name, (_, count, seed) in named.items()
            ]
            with self.simulators.with_scenarios({name: scenario for name, (scenario, _, _) in named.items()}):
                try:
                    self.play_all([rollout for each in rounds for rollout in each], threads, pause)
                finally:
                    self.batch.clear()
            results += [Episodes.joined([rollout.result for rollout in each if rollout.result]) for each in rounds]
        return results

    def tunes_blocks(self, weights: StagedWeights) -> bool:
        """Whether one rollout of these weights can have other physics in each block of its envs."""
        slot = next(self.simulators.slots_for(Rollout(weights, 1, 0), 1))
        batchable = ability(slot.stepper.env, Batchable)
        return bool(batchable and batchable.tunes_blocks)

    def check_trial(self, name: str, scenario: Scenario) -> None:
        """Raises UsageError for a scenario that cannot be applied, which a batch would play with no disturbance."""
        apply_scenario(self.stepper().env, name, scenario)
        if scenario.sampled and not self.stepper().policy.can_sample:
            raise UsageError(f"The scenario {name} samples actions, and this policy gives only its mean. Leave it out.")

    def close(self) -> None:
        self.close_batch()
        self.simulators.envs.close()

    def close_batch(self) -> None:
        """Closes only the further simulators, for a caller that shares the first with others."""
        self.batch.clear()
        self.simulators.close_further()

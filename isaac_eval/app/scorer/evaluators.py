"""Makes the evaluators of runs, and lends them out, so that runs of one task share its envs."""

from __future__ import annotations

import contextlib
import dataclasses
import functools
from typing import TYPE_CHECKING, Iterator, Mapping

from isaac_eval.app.scorer.activation_choice import with_tried_activation
from isaac_eval.cores import physics_threads
from isaac_eval.progress import doing
from isaac_eval.run.device_choice import choose_device
from isaac_eval.run.spec import RunSpec
from isaac_eval.trees import fingerprint

if TYPE_CHECKING:
    from isaac_eval.envs.protocol import Env
    from isaac_eval.rollout.evaluator import Evaluator
    from isaac_eval.rollout.scenarios import EnvMaker


def make_evaluator(resolved: RunSpec, make_env: EnvMaker | None = None) -> Evaluator:
    from isaac_eval.rollout.evaluator import Evaluator

    def make_batch_env(task_changes: Mapping[str, object], slots: int) -> Env:
        return resolved.make_env(task_changes, slots=slots, threads=1)

    return Evaluator(
        make_env or resolved.make_env, resolved.config, resolved.job.eval, resolved.job.sigma, make_batch_env
    )


@dataclasses.dataclass
class _SharedTask:
    """Runs of one task share its envs even where their networks differ: Isaac Gym allows a process only one."""

    envs: dict[str, Env] = dataclasses.field(default_factory=dict)  # by a scenario's task overrides
    evaluators: dict[str, Evaluator] = dataclasses.field(default_factory=dict)  # by network
    explained: set[str] = dataclasses.field(default_factory=set)  # the settings that the user was told of


class Evaluators:
    """The evaluators of one process.

    `threads` caps those of CPU physics; 0 leaves that to the cores. `scores` is False for a job that makes none.
    """

    def __init__(self, threads: int = 0, scores: bool = True) -> None:
        self._scores = scores
        self._threads = threads
        self._tasks: dict[str, _SharedTask] = {}
        self._timings: dict[str, float] = {}
        self._lent: list[Evaluator] = []

    @contextlib.contextmanager
    def lend(self, resolved: RunSpec) -> Iterator[tuple[RunSpec, Evaluator]]:
        """The run on the device that is chosen for it, and its evaluator. The envs stay for the next run."""
        import torch  # only now: `resolve` has seen to the order of imports

        torch.set_num_threads(1)  # at this batch size more threads only wait for each other
        self.close(sparing=_task_key(resolved))
        resolved = choose_device(resolved, self._time_score)
        self.close(sparing=_task_key(resolved))
        resolved = with_tried_activation(resolved, functools.partial(self._only_env, resolved))
        task = self._tasks.setdefault(_task_key(resolved), _SharedTask())
        if resolved.settings_id not in task.explained:
            task.explained.add(resolved.settings_id)
            resolved.explain(self._scores)
        resolved.check_fit()
        evaluator = self._evaluator(resolved)
        self._lent.append(evaluator)
        try:
            yield resolved, evaluator
        finally:
            self._lent.remove(evaluator)
            if evaluator not in self._lent:
                evaluator.close_batch()  # on a GPU it is large, and each network has its own

    def _only_env(self, resolved: RunSpec) -> Env:
        return self._evaluator(resolved).stepper().env

    @doing("Timing a score, to choose the device")
    def _time_score(self, resolved: RunSpec) -> float:
        """Times a score once for each set of settings, so that runs that are compared get one kind of device."""
        from isaac_eval.scoring.timing import seconds_per_score

        job, key = resolved.job, resolved.settings_id
        if key not in self._timings:
            threads = physics_threads(confined=job.gives_way)
            self._timings[key] = seconds_per_score(self._evaluator(resolved), job.eval.episodes, threads)
        return self._timings[key]

    @doing("Preparing to play")
    def _evaluator(self, resolved: RunSpec) -> Evaluator:
        task = self._tasks.setdefault(_task_key(resolved), _SharedTask())

        def shared_env(task_changes: Mapping[str, object]) -> Env:
            key = fingerprint(task_changes)
            if key not in task.envs:
                task.envs[key] = resolved.make_env(task_changes, threads=self._threads)
            return task.envs[key]

        key = fingerprint({"settings": resolved.settings_id, **resolved.config.network_settings()})
        if key not in task.evaluators:
            task.evaluators[key] = make_evaluator(resolved, shared_env)
        return task.evaluators[key]

    def close(self, sparing: str = "") -> None:
        """Closes every task that is not lent out."""
        for key, task in list(self._tasks.items()):
            if key != sparing and not any(evaluator in self._lent for evaluator in task.evaluators.values()):
                del self._tasks[key]
                for evaluator in task.evaluators.values():
                    evaluator.close_batch()
                for env in task.envs.values():
                    env.close()


def _task_key(resolved: RunSpec) -> str:
    config = resolved.config
    return fingerprint(
        {**resolved.measured(), "policy_digest": "", "env": config.env_settings(), "origin": config.origin}
    )

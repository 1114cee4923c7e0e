"""A run's task, rebuilt in MuJoCo on a robot's model."""

from __future__ import annotations

import dataclasses
import functools
import logging
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Mapping, Sequence

from isaac_eval.envs import registry
from isaac_eval.envs.request import EnvRequest
from isaac_eval.errors import UsageError
from isaac_eval.run.memory import found_again
from isaac_eval.run.task_sources import (
    export_metadata,
    offer_first_task,
    task_source,
    trainable_source,
)
from isaac_eval.settings import Job
from isaac_eval.store.layout import RunFolder
from isaac_eval.tasks.rebuilt.contract import TASK_NAME, Contract, Reading, as_tree
from isaac_eval.tasks.rebuilt.digests import digest, full_digest, wiring_digest
from isaac_eval.tasks.rebuilt.motors.network_file import network_digests, use_network
from isaac_eval.tasks.rebuilt.readers.presets import PRESETS
from isaac_eval.tasks.rebuilt.readers.registry import file_in, read_task
from isaac_eval.tasks.rebuilt.task_file import last_robot
from isaac_eval.tasks.registry import task_names
from isaac_eval.tasks.robots.names import how_to_name, needs_download
from isaac_eval.terminal import short_path
from isaac_eval.trainers.protocol import RunConfig
from isaac_eval.trees import Tree, fingerprint, nest

if TYPE_CHECKING:
    from isaac_eval.tasks.rebuilt.task import ContractTask
    from isaac_eval.tasks.robots.robot import Robot

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class RebuiltTask:
    """The PlayedTask of a run whose task is rebuilt in MuJoCo."""

    saved: Reading  # as the run describes it
    robot: Robot
    changes: Mapping[str, object]  # eval.task
    other_way: str = ""  # a sentence for an error, where the run has a second description
    checkouts: tuple[str, ...] = ()  # that source= names

    @functools.cached_property
    def contract(self) -> Contract:
        from isaac_eval.tasks.rebuilt.changes import changed

        return changed(self.saved.contract, self.changes, self.robot)

    @property
    def reading(self) -> Reading:
        """The reading, with the user's changes."""
        sources = {**self.saved.sources, **dict.fromkeys(nest(self.changes), "set")}
        return dataclasses.replace(self.saved, contract=self.contract, sources=sources)  # type: ignore[arg-type]

    @functools.cached_property
    def _networks(self) -> Tree:
        """What its actuator networks add to a digest."""
        digests = network_digests(self.contract)
        return {"actuator networks": digests} if digests else {}

    @property
    def digest(self) -> str:
        return fingerprint({"contract": digest(self.contract), "robot": self.robot.digest, **self._networks})

    @property
    def saved_digests(self) -> tuple[str, str]:
        """The digest and the full digest of the contract without the user's changes, which settings name themselves."""
        return digest(self.saved.contract), full_digest(self.saved.contract)

    @property
    def wiring(self) -> Tree:
        return {"contract": wiring_digest(self.contract), "robot": self.robot.full_digest, **self._networks}

    def is_test_key(self, key: str) -> bool:
        return self.saved.contract.is_test_key(key)

    def tree(self, more: Mapping[str, object] | None = None, prefix: str = "eval.task.") -> Tree:
        from isaac_eval.tasks.rebuilt.changes import changed

        return as_tree(changed(self.contract, more or {}, self.robot, prefix))

    @functools.cached_property
    def task(self) -> ContractTask:
        """The task in one env, to be asked about. Raises UsageError for all that is wrong with the contract."""
        from isaac_eval.envs.mujoco.rebuilt import make_env

        try:
            env = make_env(EnvRequest(TASK_NAME, as_tree(self.contract), num_envs=1, threads=1, source=self.checkouts))
        except UsageError as error:
            raise UsageError(" ".join(filter(None, (str(error), self._dropped(), self.other_way)))) from error
        env.close()
        return env.task

    def check_fit(self, sizes: Sequence[tuple[int | None, int | None]]) -> None:
        """Refuses a task that fits none of these inputs and outputs. One that fits is enough: others may be strays."""
        observer, driven = self.task.observation_manager, self.task.actions.shape[1]
        total = len(observer.names)
        if not sizes or any(inputs in (None, total) and outputs in (None, driven) for inputs, outputs in sizes):
            return
        inputs, outputs = sizes[0]
        rows = [
            f"  {name:<24}{size:>5}" + (f" x {steps} steps" if steps > 1 else "")
            for name, size, steps in observer.layout()
        ]
        remedy = "Check that robot= names this run's robot, or correct a copy of task.yaml and name it with task_file=."
        heading = (
            f"The network takes {inputs} observations and gives {outputs} actions. The task from "
            f"{self.saved.origin}, on {self.robot.path.name}, has {total} observations and {driven} actions:"
        )
        advice = " ".join(filter(None, (_difference(inputs, observer.layout()), self._dropped(), remedy)))
        raise UsageError("\n".join([heading, *rows, advice]))

    def _dropped(self) -> str:
        dropped = ", ".join(self.saved.dropped)
        return dropped and f"Dropped, since {self.robot.path.name} has no such joint: {dropped}."

    def explain(self) -> None:
        built, mass = self.task.built, self.task.built.model.body_mass.sum()
        log.info("The task is rebuilt from %s, on %s (%.1f kg).", self.saved.origin, self.robot.path.name, mass)
        log.info("%s", built.joints.summary())
        if not self.contract.is_training_reward:
            log.info("Training's reward is not known here. The return measures how well the task is done.")
        if self.contract.saved_terrain and self.contract.terrain == "flat" and self.contract.terrain_height is None:
            log.info("The ground is flat. eval.task.terrain=saved takes the kinds of ground that training had.")
        for warning in dict.fromkeys((*self.robot.warnings(), *self.assumptions())):
            log.warning("%s", warning)

    def assumptions(self) -> list[str]:
        found = (*self.robot.assumptions(), *self.saved.notes, *self.task.built.notes, *self.task.command_term.notes)
        of_source = self.task.source_terms.notes if self.task.source_terms else ()
        return list(filter(None, dict.fromkeys((*found, *of_source))))


def _difference(inputs: int | None, layout: Sequence[tuple[str, int, int]]) -> str:
    frame, total = sum(size for _, size, _ in layout), sum(size * steps for _, size, steps in layout)
    if not inputs or inputs == total:
        return ""
    if inputs % frame == 0:
        return f"The network's size would fit a history of {inputs // frame} steps."
    if spare := [name for name, size, steps in layout if size * steps == total - inputs]:
        return f"The network's size would fit without {' or without '.join(spare)}."
    return f"The network takes {abs(inputs - total)} {'more' if inputs > total else 'fewer'}."


def _robot_of_folder(name: str, root: Path) -> str:
    """A robot that the user has not named themselves. It may have moved with the run, and is never downloaded."""
    if name and needs_download(name):
        raise UsageError(f"This task is on {name} of MuJoCo Menagerie. To download that, name it in robot=.")
    return found_again(name, root)


def rebuild(job: Job, config: RunConfig, run: RunFolder) -> RebuiltTask | None:
    """The run's task, rebuilt. None if the run is to be scored in a simulator that has its task."""
    if job.simulator not in ("auto", "mujoco"):
        if job.robot or job.task_file or job.motion:
            raise UsageError(f"A task is rebuilt in MuJoCo, and not in simulator={job.simulator}. Leave that out.")
        return None
    earlier_robot, last_preset = last_robot(run.out.task, job.eval.limits)
    source = task_source(job, config, run, job.task or last_preset)
    is_asked = job.robot or job.task_file or job.motion or job.simulator == "mujoco" or config.simulator == "mujoco"
    if not source and job.robot:
        by_hand = "Describe the task in a file, as docs/task-file.md shows, and name it with task_file=FILE."
        raise UsageError(
            f"robot= rebuilds a velocity or a tracking task, and {config.task_name or 'this run'} "
            f"{'is none that is known here' if config.task_name else 'does not describe its task'}. For a run of "
            f"legged_gym or unitree_rl_gym, add task= with one of {', '.join(PRESETS)}. Any other needs a task file. "
            + (by_hand if config.task_name else offer_first_task(job, config, run))
        )
    if job.motion and not (source and source.can_rebuild):
        raise UsageError("motion= is for tracking tasks, and this run describes none. Name one with task_file=FILE.")
    if not source or (not is_asked and registry.is_installed(config.simulator)):
        return None
    name = job.robot or _robot_of_folder(source.robot or earlier_robot, run.root)
    if not name:
        if not source.can_rebuild or config.task_name in task_names():
            return None
        absent = (
            "" if is_asked or not config.simulator else f"{registry.title(config.simulator)} is not available here. "
        )
        raise UsageError(f"{absent}The task can be rebuilt in MuJoCo from {source.origin}. {how_to_name(source.asset)}")
    registry.choose("mujoco", "", "")
    metadata = source.reader.choose_metadata(export_metadata(job, run))
    network = {"actuator_network": job.actuator_network} if job.actuator_network else {}
    changes = {**network, **job.eval.task}
    reading, robot = read_task(source, name, config.env_settings(), metadata, changes, job.motion, job.source)
    if job.actuator_network:
        use_network(reading, job.actuator_network)
    other = file_in(run.root) if source.reader.is_run_config else None
    other_way = f"Or take the task from run_config={short_path(other)}." if other else ""
    return RebuiltTask(reading, robot, job.eval.task, other_way, tuple(job.source))


def rebuild_for_training(job: Job, config: RunConfig) -> RebuiltTask | None:
    """The rebuilt task that a new run is to train on. None if its task is of another kind."""
    source = trainable_source(job, config) if config.simulator == "mujoco" else None
    if job.task_file or job.motion or (job.robot and not source):
        raise UsageError(f"To train a robot of your own, write task={TASK_NAME} robot=FILE, and set task.KEY=VALUE.")
    if not source:
        return None
    if not (name := job.robot or _robot_of_folder(source.robot, Path(job.target))):
        raise UsageError(f"task={config.task_name} has no robot of its own. {how_to_name(source.asset)}")
    reading, robot = read_task(source, name, {}, {})
    if job.actuator_network:
        use_network(reading, job.actuator_network)
    return RebuiltTask(reading, robot, {})

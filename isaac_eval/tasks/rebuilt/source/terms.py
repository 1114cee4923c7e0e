"""A task's observations and terminations that come from the source, each called once for each step as in training."""

from __future__ import annotations

import contextlib
import zlib
from typing import Iterator, Sequence

import torch
from torch import Tensor

from isaac_eval.errors import UsageError
from isaac_eval.tasks.rebuilt.contract import Contract
from isaac_eval.tasks.rebuilt.mdp.robot_task import RobotTask
from isaac_eval.tasks.rebuilt.mdp.unknown_terms import refuse_unknown_terms, unknown_besides_terms
from isaac_eval.tasks.rebuilt.model.run_sensors import is_contact_sensor, saved_sensors
from isaac_eval.tasks.rebuilt.registry import Kind, Term, last_word, sourced_terms
from isaac_eval.tasks.rebuilt.source.contacts import ContactLog
from isaac_eval.tasks.rebuilt.source.files import split_name
from isaac_eval.tasks.rebuilt.source.lab_math import LabMath
from isaac_eval.tasks.rebuilt.source.managers import saved_terms
from isaac_eval.tasks.rebuilt.source.session import Entry, Refusal, Session
from isaac_eval.tasks.rebuilt.source.stand_ins import project_modules, stock_term
from isaac_eval.tasks.rebuilt.source.world import World
from isaac_eval.tasks.rebuilt.source.writers import writers_of


class ContactsNeeded(Exception):
    """A term reads one of the run's contact sensors, so the model must be built again with those."""


def refuse_before_building(contract: Contract, checkouts: Sequence[str]) -> None:
    """Refuses a task with several unknown parts. If its model can be built, `SourceTerms` does, which can tell more."""
    saved, sourced = contract.saved_env, sourced_terms(contract)
    if not (saved and sourced):
        refuse_unknown_terms(contract)
    elif unknown_besides_terms(contract):
        modules, faults = project_modules(checkouts, saved.tool, LabMath(saved.quaternions)), {}
        for kind, term in sourced:
            try:
                modules.find(term.term)
            except UsageError as error:
                faults[f"{kind} {term.name}: {term.term}"] = str(error)
        refuse_unknown_terms(contract, faults)


class SourceTerms:
    """Runs the terms, and holds their newest values for the task's managers.

    Whenever all envs start together, the project's code starts afresh, so that no rollout depends on an earlier one.
    Raises UsageError, with all that cannot be run, as it is made.
    """

    def __init__(self, task: RobotTask, checkouts: Sequence[str]) -> None:
        self._task, self._checkouts, self._world = task, tuple(checkouts), World(task)
        sensors = saved_sensors(self._world.saved)
        self._logs = {name: ContactLog(self._world, name, sensors[name]) for name in task.built.sensors.of_run.contacts}
        self._previous_actions = task.previous_actions
        self._earlier_actions = task.episode_state(2, task.actions.shape[1])
        self._entries = [
            Entry(kind, term.name, term.term, {"params": term.params})
            for kind, term in sourced_terms(task.built.contract)
        ]
        self._values: dict[tuple[str, str], Tensor] = {}
        self._generator = _default_generator(task.qpos.device)
        self._seed()
        with self._own_random_numbers():
            self._try_all()

    @property
    def notes(self) -> list[str]:
        """Whole sentences on what was assumed."""
        return self._world.notes

    def functions(self, kind: Kind) -> dict[str, Term]:
        """For the task's managers: by each term's name, a function that gives its newest value."""

        def newest(name: str) -> Term:
            return lambda robot, /, **params: self._values[kind, name]

        return {entry.name: newest(entry.name) for entry in self._of(kind)}

    def _of(self, *kinds: str) -> list[Entry]:
        return [entry for entry in self._entries if entry.kind in kinds]

    def _try_all(self) -> None:
        """Calls each term once. One that needs an event or a reward of the project, for its state, gets that too."""
        while True:
            self._session = Session(self._world, self._checkouts, self._logs, self._earlier_actions)
            faults: dict[str, str] = {}
            for entry in self._of("startup", "reset") + self._of("observation", "termination", "reward"):
                try:
                    self._run(entry, self._all_envs())
                except Refusal as refusal:
                    faults[f"{entry}: {entry.function}"] = refusal.clause
            stored = {name for owner, name in self._world.stored if owner is self._session.env}
            if not self._adopt_writers(sorted(self._session.sought | stored)):
                break
        if self._world.lacks_contacts or (not self._logs and self._names_contact_sensor()):
            raise ContactsNeeded
        refuse_unknown_terms(self._task.built.contract, faults)
        for name in sorted(stored):
            self._check_other_writers(name)
        tool = self._world.saved.tool
        if own := [f"the {entry}" for entry in self._entries if not stock_term(tool, entry.function)]:
            self.notes.insert(0, f"From the source, on a stand-in for training's env: {', '.join(own)}.")

    def _check_other_writers(self, attribute: str) -> None:
        """A term keeps this on the env. Code that training also ran, and that is not run here, may have changed it."""
        world = self._world
        replaced = [saved_terms(world, "commands")[world.saved.command], *saved_terms(world, "actions").values()]
        never_run = {last_word(str(term.get("class_type"))) for term in replaced}
        run = {last_word(entry.function) for entry in (*self._entries, *(each for each, _ in self._session.commands()))}
        for writer in writers_of(attribute, self._checkouts):
            if writer.is_env or writer.name in never_run:
                raise UsageError(
                    f"A term from the source keeps env.{attribute}, which the project's {writer.name} also sets. That "
                    "class is not run here, so write the term with isaac_eval.register_term."
                )
            if not (writer.name in run or writer.only_creates):
                world.note(
                    f"A term keeps env.{attribute}, which the project's {writer.name} also sets. That runs here only "
                    "if a term calls it."
                )

    def _names_contact_sensor(self) -> bool:
        params = repr([entry.saved.get("params") for entry in self._entries])
        sensors = saved_sensors(self._world.saved)
        return any(repr(name) in params and is_contact_sensor(sensor) for name, sensor in sensors.items())

    def _adopt_writers(self, attributes: Sequence[str]) -> bool:
        """Adds the run's events and rewards that set these attributes of the env. Returns whether there were any."""
        world, count = self._world, len(self._entries)
        saved = [
            Entry(term.get("mode", "reward") if manager == "events" else "reward", name, str(term.get("func")), term)
            for manager in ("events", "rewards")
            for name, term in saved_terms(world, manager).items()
            if term.get("weight") != 0
        ]
        for attribute in attributes:
            is_there = attribute in vars(self._session.env)
            writers = {
                (each.module, each.name)
                for each in writers_of(attribute, self._checkouts)
                if not (is_there and each.only_creates)
            }
            for entry in (each for each in saved if each not in self._entries):
                module, name = split_name(entry.function)
                if (module.rpartition(".")[2], name) not in writers:
                    continue
                if entry.kind not in ("startup", "reset", "reward"):
                    raise UsageError(
                        f"A term from the source reads env.{attribute}, which the {entry.kind} event {entry.name} "
                        "changes. Such events are not run, so write the term with isaac_eval.register_term."
                    )
                self._entries.append(entry)
                world.note(f"The {entry} is run only for the sake of env.{attribute}, which it sets and a term reads.")
        return len(self._entries) > count

    def _all_envs(self) -> Tensor:
        return torch.arange(len(self._task.qpos), device=self._task.qpos.device)

    def _run(self, entry: Entry, indices: Tensor | None = None) -> None:
        """`indices` are the envs that an event is for."""
        if entry.kind in ("startup", "reset"):
            self._session.call(entry, indices if entry.kind == "reset" else None)
            return
        value, rows = self._session.call(entry), len(self._task.qpos)
        if entry.kind == "reward":
            return
        is_observation = entry.kind == "observation"
        if not (isinstance(value, Tensor) and value.shape[:1] == (rows,) and (is_observation or value.numel() == rows)):
            raise Refusal(entry, f"it gives {value!r:.60}, which is no tensor with a row for each of the {rows} envs")
        value = value.detach().reshape(rows, -1).to(self._task.qpos.device, torch.float32, copy=True)
        known = self._values.get(entry.key)
        if is_observation and known is not None and known.shape != value.shape:
            raise Refusal(entry, f"it gives {value.shape[1]} numbers, and gave {known.shape[1]} before")
        self._values[entry.key] = value if is_observation else value[:, 0] != 0

    def start(self, envs: Tensor) -> None:
        """Begins an episode where `envs` is True, and computes its first observations."""
        if not envs.any():
            return
        self._place_origins(envs)
        self._world.forget()
        is_fresh, indices = bool(envs.all()), envs.nonzero()[:, 0]
        if is_fresh:
            self._seed()
        with self._own_random_numbers():
            if is_fresh:
                self._begin()
            session = self._session
            for entry in self._of("reset"):
                self._run(entry, indices)
            for entry in self._entries:
                session.reset(entry, indices)
            session.reset_commands(indices)
            # The other envs have had this step's call, so a second one must leave no trace in them.
            with contextlib.nullcontext() if is_fresh else session.only_for(envs):
                for entry in self._of("observation"):
                    self._run(entry)

    def _begin(self) -> None:
        """A manager calls each observation once as it is built, to learn its size. Some make their buffers then."""
        self._world.steps = 0
        self._session = Session(self._world, self._checkouts, self._logs, self._earlier_actions)
        for entry in self._of("startup", "reset") + self._of("observation"):
            self._run(entry, self._all_envs())

    def _place_origins(self, envs: Tensor) -> None:
        """On uneven ground, an env's origin is the starting spot that its robot is nearest to."""
        task = self._task
        if task.built.terrain:
            spots = task.constant(task.built.terrain.starts)
            nearest = spots[torch.cdist(task.qpos[:, :2], spots).argmin(1)]
            self._world.origins[envs] = torch.cat((nearest, task.ground_height(nearest.unsqueeze(1))), dim=1)[envs]

    def after_physics(self) -> None:
        """Takes in the step that has just ended, and computes the terminations."""
        self._world.forget()
        self._world.steps += 1
        self._world.is_judging = True
        self._earlier_actions.copy_(torch.stack((self._previous_actions, self._earlier_actions[:, 0]), dim=1))
        for log in self._logs.values():
            log.update()
        with self._own_random_numbers():
            for entry in self._of("termination") + self._of("reward"):
                self._run(entry)

    def observe(self) -> None:
        """Computes the observations, once the task has its command for the coming step."""
        self._world.is_judging = False
        self._world.forget()
        with self._own_random_numbers():
            self._session.compute_commands(self._task.step_time)
            for entry in self._of("observation"):
                self._run(entry)

    def _seed(self) -> None:
        """From the robots' starts, which follow from the rollout's seed."""
        seed = zlib.crc32(self._task.qpos.cpu().numpy().tobytes() + self._task.command.cpu().numpy().tobytes())
        self._random = torch.Generator(self._generator.device).manual_seed(seed).get_state()

    @contextlib.contextmanager
    def _own_random_numbers(self) -> Iterator[None]:
        """The project's code draws from torch's global generator, which meanwhile holds this task's own stream."""
        outer = self._generator.get_state()
        self._generator.set_state(self._random)
        try:
            yield
        finally:
            self._random = self._generator.get_state()
            self._generator.set_state(outer)


def _default_generator(device: torch.device) -> torch.Generator:
    return torch.cuda.default_generators[device.index or 0] if device.type == "cuda" else torch.default_generator

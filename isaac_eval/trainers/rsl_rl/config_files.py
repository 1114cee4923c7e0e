"""Finds what describes a run of rsl_rl. It saves no config itself, so the network is read from a checkpoint."""

from __future__ import annotations

import collections
from pathlib import Path
from typing import NamedTuple

import yaml

from isaac_eval.envs.project import recognition
from isaac_eval.errors import InvalidCheckpoint, UsageError
from isaac_eval.formats.checkpoint import Checkpoint
from isaac_eval.formats.yaml_data import read_yaml
from isaac_eval.settings import Job
from isaac_eval.store.layout import RunFolder
from isaac_eval.trainers.protocol import NoCheckpointYet, NoConfig, RunConfig
from isaac_eval.trainers.recognition import saved_configs
from isaac_eval.trainers.rsl_rl.activation import USUAL_ACTIVATIONS, exported_activation, read_trial
from isaac_eval.trainers.rsl_rl.agent import actor_settings, check_activation, flat_agent, recognises_config
from isaac_eval.trainers.rsl_rl.checkpoints import FORMAT, peek_layout
from isaac_eval.trainers.rsl_rl.config import RslRlConfig
from isaac_eval.trainers.rsl_rl.own_config import OwnNetworkConfig
from isaac_eval.trainers.rsl_rl.weights import ForeignNetwork, Layout, layout_of
from isaac_eval.trainers.run_task import find_task
from isaac_eval.trees import Tree

_FILES_ASKED = 5


class _Agent(NamedTuple):
    settings: Tree  # empty if there is no config
    path: Path | None  # where it is, or would be

    @property
    def source(self) -> str:
        return str(self.path or "the config")


class _NotRebuilt(UsageError):
    """The run's network is none of rsl_rl's own."""


def load_config(run: Path, job: Job) -> RunConfig:
    """The run's config, with the network that its newest checkpoints have."""
    task = find_task(run, job) if job.source else None
    if not task or task.origin != recognition.ORIGIN:
        with recognition.suggesting_source(job.target, job.source, unless=NoConfig):
            agent = _find_agent(run, job)
            return _config(agent, _find_layout(run, agent, job), run, job)
    # The source says what the network is, whatever a fork has saved beside its checkpoints.
    agent = _find_agent(run, job) if job.run_config or job.inline_config or job.params else _Agent({}, None)
    try:
        return _config(agent, _find_layout(run, agent, job), run, job)
    except _NotRebuilt:
        return OwnNetworkConfig(*task, None, job.eval.limits)


def config_for(checkpoint: Checkpoint, job: Job) -> RslRlConfig:
    """The config for weights in memory, which belong to no run."""
    return _config(_find_agent(None, job), layout_of(checkpoint.groups), None, job)


def _config(agent: _Agent, layout: Layout, run: Path | None, job: Job) -> RslRlConfig:
    actor = actor_settings(agent.settings, layout, agent.source)
    activation = job.activation.lower() or actor.activation
    if run and not activation:
        activation = exported_activation(run, layout, job.eval.limits)
    check_activation(activation or USUAL_ACTIVATIONS[0])
    config = RslRlConfig(
        *find_task(run, job, agent.path),
        agent.path,
        agent.settings,
        layout,
        actor._replace(activation=activation or USUAL_ACTIVATIONS[0]),
        overruled="" if actor.activation == activation else actor.activation,
        knows_activation=bool(activation),
    )
    trial = read_trial(RunFolder.of(job, FORMAT).out.activation) if run and not activation else None
    return config.with_trial(trial) if trial else config


def _find_agent(run: Path | None, job: Job) -> _Agent:
    if job.params:
        raise UsageError("train.params.* changes a config of rl_games. Change a copy of this run's, for run_config=.")
    if job.inline_config:
        return _checked(yaml.full_load(job.inline_config), None)
    place = Path(job.run_config) if job.run_config else run
    if place is None:
        return _Agent({}, None)
    usual = place if place.is_file() else place / "params" / "agent.yaml"
    if usual.is_file():
        return _checked(read_yaml(usual, job.eval.limits), usual)
    found = {path: document for path, document in saved_configs(place, job) if recognises_config(document)}
    if len(found) > 1:
        names = " and ".join(map(str, found))
        raise UsageError(f"More than one config could be this run's: {names}. Choose with run_config=FILE.")
    for path, document in found.items():
        return _checked(document, path)
    if job.run_config:
        raise NoConfig(f"Found no config of rsl_rl at run_config={job.run_config}. Check the path.")
    given = RunFolder.of(job, FORMAT).out.given_config
    return _checked(read_yaml(given, job.eval.limits), given) if given.is_file() else _Agent({}, usual)


def _checked(document: object, path: Path | None) -> _Agent:
    if not isinstance(document, dict) or not recognises_config(document):
        raise UsageError(
            f"{path or 'The config'} is no config of rsl_rl: it needs an `algorithm`, and a `policy`, an `actor` or a "
            "`student`. Name the run's own with run_config=FILE."
        )
    return _Agent(flat_agent(document), path)


def _find_layout(root: Path, agent: _Agent, job: Job) -> Layout:
    """The network that most of the newest files have, so that a stray file is rejected, and not all the others."""
    run = RunFolder.of(job, FORMAT)
    paths = run.last_written_first()
    layouts: list[Layout] = []
    faults: dict[Path, Exception] = {}
    for path in paths if run.only else [*paths, run.out.best_checkpoint]:
        if len(layouts) == _FILES_ASKED or (layouts and path not in paths):
            break
        try:
            layout = peek_layout(path, job.eval.limits)
            actor_settings(agent.settings, layout, agent.source)
            layouts.append(layout)
        except (InvalidCheckpoint, OSError) as error:
            if path in paths:
                faults[path] = error
    if layouts:
        return collections.Counter(reversed(layouts)).most_common(1)[0][0]
    for path, fault in faults.items():
        if isinstance(fault, ForeignNetwork):
            raise _NotRebuilt(f"Cannot use {path}: {fault}.") from fault
    for path, fault in faults.items():
        raise NoCheckpointYet(f"Found no checkpoint that can be read in {root}. {path.name}: {fault}.") from fault
    raise NoCheckpointYet(f"Found no checkpoint in {root}. rsl_rl's are called model_N.pt.")

"""Load a policy, or score one, in this process. Nothing here writes a file."""

from __future__ import annotations

import dataclasses
import logging
from pathlib import Path
from typing import TYPE_CHECKING, Literal, Mapping, Sequence, cast

from isaac_eval.api.jobs import Config, PathLike, Weights, as_checkpoint, check_plain, make_job
from isaac_eval.app.scorer.activation_choice import with_tried_activation
from isaac_eval.app.scorer.evaluators import make_evaluator
from isaac_eval.cores import physics_threads
from isaac_eval.errors import UsageError
from isaac_eval.run.memory import with_own_code
from isaac_eval.run.project_simulator import project_simulator
from isaac_eval.run.request import absolute_path
from isaac_eval.run.resolve import resolve
from isaac_eval.settings import NOMINAL, Job
from isaac_eval.store.files import FORMAT_VERSION
from isaac_eval.store.records import Named, ScoreSettings, Statistics, TableRow
from isaac_eval.trainers.protocol import RunConfig
from isaac_eval.trainers.registry import load_config, trainer_in_memory, trainer_of
from isaac_eval.user_modules import import_modules

if TYPE_CHECKING:
    from isaac_eval.api.actor import Actor

log = logging.getLogger(__name__)


class Evaluation(Named, TableRow):
    """The score that `evaluate` returns. It is a plain dict."""

    version: int
    kind: Literal["score"]
    status: Literal["ok"]
    settings: ScoreSettings
    assumptions: list[str]
    scenarios: dict[str, Statistics]


def evaluate(
    checkpoint: Weights,
    run_config: Config = None,
    *,
    simulator: str = "auto",
    imports: Sequence[str] = (),
    trainer: str = "auto",
    activation: str = "",
    trust_code: bool = False,
    **settings: object,
) -> Evaluation:
    """One score, laid out as a line of results.jsonl. `settings` are those under `eval.`, such as `episodes=256`.

    With scenarios, `result["scenarios"]` has the figures of each. The caller's random streams are left as they were.
    """
    flags = {"trainer": trainer, "activation": activation, "trust_code": trust_code}
    job = _job(checkpoint, run_config, simulator, imports, {**settings, "retest_episodes": 0}, flags)
    resolved = resolve(job, _config(checkpoint, job))
    if not isinstance(checkpoint, Mapping):
        resolved = with_tried_activation(resolved, remember=False)
    source = as_checkpoint(checkpoint, job.eval.limits, trainer_of(job))
    resolved.explain()
    resolved.check_fit(source)
    evaluator = make_evaluator(resolved)
    try:
        weights = evaluator.verify(source)
        episodes = evaluator.play_scenarios(weights, physics_threads())
        played = {name: evaluator.figures(episodes[name], name, source) for name in evaluator.scenarios}
    finally:
        evaluator.close()

    from isaac_eval.rollout.scenarios import mean_and_high, note_no_effect

    for name, under in played.items():
        note_no_effect(name, under, *mean_and_high(played[NOMINAL]))
    return {
        "version": FORMAT_VERSION,
        "kind": "score",
        "status": "ok",
        "checkpoint": source.name,
        "weights": weights.digest,
        "epoch": source.epoch,
        "frame": source.frame,
        "scenario": NOMINAL,
        **played.pop(NOMINAL),
        "settings": cast(ScoreSettings, resolved.measured()),
        "assumptions": resolved.assumptions(),
        "scenarios": played,
    }


def load_policy(
    checkpoint: Weights,
    run_config: Config = None,
    *,
    device: object = "cpu",
    imports: Sequence[str] = (),
    trainer: str = "auto",
    activation: str = "",
    trust_code: bool = False,
    source: PathLike | Sequence[PathLike] = (),
    task: str = "",
    fresh: bool = False,
    observation_space: object = None,
    action_space: object = None,
) -> Actor:
    """The checkpoint's actor, with its normaliser, clipping and rescaling.

    Sizes come from the weights, for runs of ours and of the Isaac tools. For any other run, and for a network whose
    weights do not tell, one env is built to ask, unless both gym spaces are given.
    """
    flags = {"trainer": trainer, "activation": activation, "trust_code": trust_code}
    settings: dict[str, object] = {"device": device, "fresh": fresh, "source": source, "task": task}
    job = _job(checkpoint, run_config, "auto", imports, settings, flags)
    config = _config(checkpoint, job)
    resolved = resolve(job, config) if project_simulator(job, config) else None
    if resolved:
        config = resolved.config
    else:
        import_modules(job.imports)

    from isaac_eval.api.actor import Actor
    from isaac_eval.rollout.isolation import isolated
    from isaac_eval.run.devices import resolve_device
    from isaac_eval.spaces import EnvSpec, action_space_of, observation_shape_of

    config.check_buildable()
    owner = trainer_of(job)
    read = as_checkpoint(checkpoint, job.eval.limits, owner)
    for doubt in filter(None, (*config.assumptions(), read.warning)):
        log.warning("%s", doubt)
    weights = config.actor_weights(read)
    shape, actions = config.spaces(weights)
    if resolved and resolved.project:
        resolved.check_fit(read)
        fitting = resolved.project.spec_for(config)
        shape, actions = fitting.observation_shape, fitting.action_space
    shape = shape if observation_space is None else observation_shape_of(observation_space)
    actions = actions if action_space is None else action_space_of(action_space)
    value_size = None
    if shape is None or actions is None:
        try:
            with isolated("cpu"):
                env = resolve(job, config).make_env(num_envs=1)
        except UsageError as error:
            raise UsageError(f"{error} Or pass the env's observation_space= and action_space=.") from None
        shape, actions = shape or env.spec.observation_shape, actions or env.spec.action_space
        value_size = env.spec.value_size
        env.close()
    device = resolve_device(job.eval.device, "device")
    spec = EnvSpec(1, shape, actions, device, clip_observations=config.observation_clip, value_size=value_size)
    return Actor(config, spec, weights, job.eval.limits, owner)


def _job(
    checkpoint: Weights,
    run_config: Config,
    simulator: str,
    imports: Sequence[str],
    settings: dict[str, object],
    flags: Mapping[str, object],
) -> Job:
    check_plain(run_config, settings)
    if not isinstance(checkpoint, Mapping):
        if not Path(absolute_path(checkpoint)).is_file():
            raise UsageError(f"The checkpoint {checkpoint} does not exist. Check the path.")
        job = make_job(checkpoint, run_config, simulator, imports, settings, single=True, **flags)
        return with_own_code(job)
    job = make_job(".", run_config, simulator, imports, {**settings, "fresh": True}, **flags)
    job = dataclasses.replace(job, trainer=trainer_in_memory(checkpoint, job))
    if run_config is None and not trainer_of(job).config_for:
        raise UsageError("Weights in memory have no config beside them. Pass run_config=, as a path or a dict.")
    return job


def _config(checkpoint: Weights, job: Job) -> RunConfig:
    trainer = trainer_of(job)
    if isinstance(checkpoint, Mapping) and trainer.config_for:
        return trainer.config_for(as_checkpoint(checkpoint, job.eval.limits, trainer), job)
    return load_config(job)

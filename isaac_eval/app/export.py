"""Exports a run's best policy, or one checkpoint, as ONNX."""

from __future__ import annotations

import dataclasses
import json
import logging
import math
import os
from pathlib import Path
from typing import TYPE_CHECKING, TypedDict

from isaac_eval.app.best_checkpoint import read_best
from isaac_eval.app.rebuilt_task import RebuiltTask
from isaac_eval.app.resolved_run import ResolvedRun, import_simulator
from isaac_eval.app.subject import on_robot_of_best
from isaac_eval.errors import InvalidCheckpoint, UsageError
from isaac_eval.settings import Job
from isaac_eval.spaces import Continuous, EnvSpec
from isaac_eval.store.guard import refuse_unsafe
from isaac_eval.store.records import BestRecord
from isaac_eval.store.results import RunResults
from isaac_eval.tasks.registry import task_names
from isaac_eval.terminal import printable
from isaac_eval.trainers.protocol import RunConfig
from isaac_eval.trainers.registry import load_config, run_folder
from isaac_eval.trees import fingerprint
from isaac_eval.user_modules import import_modules

if TYPE_CHECKING:
    from isaac_eval.policy.export import Exported
    from isaac_eval.policy.weights import ActorWeights

log = logging.getLogger(__name__)


class ExportSummary(TypedDict):
    file: str
    checkpoint: str
    epoch: int
    weights: str
    model: Exported
    has_contract: bool
    best: BestRecord | None  # if these are the weights of the run's best


def export(job: Job, out: str = "") -> ExportSummary:
    """`out` is the file to write; if it is empty, that goes into the run's output folder."""
    job = dataclasses.replace(job, eval=dataclasses.replace(job.eval, device="cpu"))
    run = run_folder(job)
    if not out or run.out.root in Path(os.path.abspath(out)).parents:
        refuse_unsafe(run.out)
    source, results = run.only or run.out.best_checkpoint, RunResults(run.out)
    try:
        results.refresh()
    except UsageError:
        if not run.only:  # one file needs no results
            raise
    if not source.is_file() and not results.best:
        raise UsageError(
            f"{run.out.root} has no {source.name}. Score the run first, with isaac-eval play RUN headless=True, "
            "or name a checkpoint."
        )
    target = Path(out or run.out.root / f"{source.stem}.onnx")
    if target.suffix != ".onnx":
        raise UsageError(f"out={target} does not end in .onnx. Give a file's name, such as out=policy.onnx.")
    if source.suffix == ".onnx":
        if not (job.robot or job.task_file or _was_rebuilt(results)):
            raise UsageError(f"{source} is ONNX already. Use that file as it is.")
        target = target if out else target.with_name(f"{source.stem}_with_contract.onnx")
        if target.resolve() == source.resolve():
            raise UsageError(f"out={target} is the file that is exported. Give another name.")
    try:
        return _export(job, results, source, target)
    except InvalidCheckpoint as error:
        raise UsageError(f"Cannot export {source}: {error}. Name another checkpoint, or run_config=FILE.") from None
    except OSError as error:
        raise UsageError(f"Cannot export {source} to {target}: {error.strerror}. Try another out=FILE.") from None


def _was_rebuilt(results: RunResults) -> bool:
    line = results.best_line()
    return bool(line and "rebuilt" in line["settings"])


def _rebuilt_task(job: Job, config: RunConfig, results: RunResults) -> RebuiltTask | None:
    """As the best was scored, unless the command describes another. A run that names no robot exports without one."""
    run, line = run_folder(job), results.best_line()
    is_deliberate = job.single or job.task_file or job.eval.task
    if line and _was_rebuilt(results) and not (job.task_file or job.eval.task) and run.out.task.is_file():
        job = dataclasses.replace(job, task_file=str(run.out.task))
    if not (job.robot or job.task_file or _was_rebuilt(results) or config.simulator == "mujoco"):
        return None
    resolved = ResolvedRun.of(on_robot_of_best(job), config) if config.task_name not in task_names() else None
    if not (resolved and resolved.rebuilt):
        return None
    resolved.check_fit()
    if line and _was_rebuilt(results) and line["settings"]["task_digest"] != resolved.rebuilt.digest:
        if results.best and not is_deliberate:
            raise UsageError(
                f"{run.out.task.name} or the robot is not as it was when the best was scored, so this export would "
                f"carry another task. Score the run again: {results.play_command(results.best)}\n"
                "Or name a checkpoint, to export it with this task."
            )
        log.warning("This export carries another task than the one that the run's best was scored on.")
    return resolved.rebuilt


def _export(job: Job, results: RunResults, source: Path, target: Path) -> ExportSummary:
    scored = line["settings"] if (line := results.best_line()) else None
    config = load_config(job)
    if scored and scored["simulator"] == "mujoco" and not (config.simulator or job.task or "rebuilt" in scored):
        job = dataclasses.replace(job, task=scored["task"])  # its clip of observations is part of the policy
        config = load_config(job)
    acts_as_scored = not scored or scored["policy_digest"] == fingerprint(config.policy_settings())
    if results.best and not acts_as_scored and not job.single:
        raise UsageError(
            "The best was scored with other settings of its network, so this export would act differently. Give the "
            f"same activation= and run_config= as in: {results.play_command(results.best)}\n"
            f"Or name {source}, to export it with these settings."
        )
    import_simulator(on_robot_of_best(job) if results.best else job, config)
    import_modules(job.imports)

    from isaac_eval.policy.export import check_installed, copy_with_metadata, export_policy

    check_installed()
    if results.best and not job.single:
        checkpoint = read_best(job, config, results.best, results.play_command(results.best), "export")
    else:
        checkpoint = run_folder(job).format.read(source, job.eval.limits)
        if not job.single:
            log.warning("No best.json describes %s, so it may not be the best. Score the run again.", source.name)
    weights = config.actor_weights(checkpoint)
    for doubt in filter(None, (*config.assumptions(), checkpoint.warning)):
        log.warning("%s", doubt)
    rebuilt = _rebuilt_task(job, config, results)
    spec = _spec_of_contract(rebuilt) if rebuilt else _spec_on_paper(config, weights)
    images: list[str] = []
    if spec is None:
        spec, images = _spec_of_env(ResolvedRun.of(job, config))
    clip = min(spec.clip_observations, config.observation_clip)
    spec = dataclasses.replace(spec, device="cpu", clip_observations=clip)

    best = results.best if results.best and acts_as_scored and results.best["weights"] == weights.digest else None
    name = printable(best["checkpoint"] if best and not job.single else source.name)
    # The best's copy has lost the name that may have told its epoch.
    epoch = best["epoch"] if best and not (job.single and checkpoint.epoch) else checkpoint.epoch
    metadata = {
        "task": printable(config.task_name),
        "checkpoint": name,
        "epoch": str(epoch),
        "weights": weights.digest,
        "observation_names": json.dumps(spec.observation_names),
    }
    if rebuilt:
        from isaac_eval.tasks.rebuilt.deployment import deployment

        metadata.update({key: json.dumps(value) for key, value in deployment(rebuilt.task).items()})
    if best:
        metadata.update(caveats=json.dumps(best["caveats"]), caveat_notes=json.dumps(best["caveat_notes"]))
    target.parent.mkdir(parents=True, exist_ok=True)
    if source.suffix == ".onnx":
        model = copy_with_metadata(checkpoint.content, target, metadata)
    else:
        model = export_policy(config.build_policy(spec), spec, weights, target, images, metadata)
    return {
        "model": model,
        "has_contract": bool(rebuilt),
        "file": str(target.absolute()),
        "checkpoint": name,
        "epoch": epoch,
        "weights": weights.digest,
        "best": best,
    }


def _spec_of_contract(rebuilt: RebuiltTask) -> EnvSpec:
    task, contract = rebuilt.task, rebuilt.contract
    actions, names = Continuous.symmetric(task.actions.shape[1], contract.action_clip or math.inf), task.observer.names
    clip = contract.observation_clip or math.inf
    return EnvSpec(1, (len(names),), actions, "cpu", clip_observations=clip, observation_names=tuple(names))


def _spec_on_paper(config: RunConfig, weights: ActorWeights) -> EnvSpec | None:
    """These simulators' spaces follow from the config and the weights, so none needs to be installed or started."""
    if config.simulator not in ("isaacgym", "omniisaacgym", "isaaclab", "mjlab", "rsl_rl", ""):
        return None
    shape, actions = config.spaces(weights)
    # Only an env can tell whether an image is uint8.
    return EnvSpec(1, shape, actions, "cpu") if shape and len(shape) == 1 and actions else None


def _spec_of_env(resolved: ResolvedRun) -> tuple[EnvSpec, list[str]]:
    """Also the keys of the observation's uint8 parts."""
    import torch

    env = resolved.make_env(num_envs=1)
    try:
        observation = env.reset(0)
        parts = observation if isinstance(observation, dict) else {"": observation}
        return env.spec, [key for key, part in parts.items() if part.dtype == torch.uint8]
    finally:
        env.close()

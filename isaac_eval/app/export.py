"""`isaac-eval export`: a run's best policy, or one checkpoint, as ONNX."""

from __future__ import annotations

import contextlib
import dataclasses
import functools
import json
import logging
import math
import os
from pathlib import Path
from typing import TYPE_CHECKING, Callable, Iterator, NamedTuple, TypedDict

from isaac_eval.app.scorer.activation_choice import with_tried_activation
from isaac_eval.app.subject import score_if_needed, wiring_of_best
from isaac_eval.deploy.files import judge_files_in_run
from isaac_eval.errors import InvalidCheckpoint, UsageError
from isaac_eval.formats.checkpoint import Checkpoint
from isaac_eval.formats.onnx_metadata import read_metadata
from isaac_eval.outputs.export_metadata import merged_metadata
from isaac_eval.progress import doing
from isaac_eval.results.reader import RunResults
from isaac_eval.results.verdict import verdict_on_export
from isaac_eval.run.best_checkpoint import read_best
from isaac_eval.run.rebuilt_task import RebuiltTask
from isaac_eval.run.resolve import import_simulator, resolve
from isaac_eval.run.spec import RunSpec
from isaac_eval.settings import Job
from isaac_eval.spaces import Continuous, EnvSpec
from isaac_eval.store.best_record import BestRecord, Verdict
from isaac_eval.store.guard import refuse_unsafe
from isaac_eval.store.layout import RunFolder
from isaac_eval.store.records import ScoreSettings
from isaac_eval.terminal import Terminal, printable
from isaac_eval.trainers.protocol import RunConfig
from isaac_eval.trainers.registry import load_config, run_folder
from isaac_eval.trees import Tree, fingerprint
from isaac_eval.user_modules import import_modules

if TYPE_CHECKING:
    from isaac_eval.policy.export import Exported
    from isaac_eval.policy.weights import ActorWeights

log = logging.getLogger(__name__)

_NEEDS_NO_ENV = ("isaacgym", "omniisaacgym", "isaaclab", "mjlab", "rsl_rl", "")  # the config tells their spaces


class _About(TypedDict):
    checkpoint: str
    epoch: int
    weights: str
    has_contract: bool
    best: BestRecord | None  # if these are the weights of the run's best, wired as it was scored
    verdict: Verdict  # on these weights, with the wiring that the file holds
    assumptions: list[str]
    differs: list[str]


class ExportSummary(_About):
    """What `isaac-eval export` wrote, and the verdict on it."""

    file: str
    model: Exported


class Prepared(NamedTuple):
    """A policy that is ready to be written, with all that an export says of it."""

    run: RunFolder
    config: RunConfig
    resolved: RunSpec | None
    checkpoint: Checkpoint
    weights: ActorWeights
    spec: EnvSpec
    images: list[str]
    wiring: str
    described: dict[str, object]  # further metadata
    about: _About


@doing("Exporting")
def export(job: Job, terminal: Terminal, out: str = "") -> ExportSummary:
    """Writes the policy as an ONNX model to `out`, or if that is empty into the run's output folder."""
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
    target = _target(job, results, source, out)
    if not job.single and (scored := _scored(results)) and scored["simulator"] == "mujoco":
        score_if_needed(job, terminal)
        results.refresh()
    with refusing(source, target, "FILE"):
        prepared = prepare(on_cpu(job), results)
        return write_onnx(prepared, target, _adding_motion(prepared))


def _adding_motion(prepared: Prepared) -> Callable[[bytes], bytes] | None:
    """What puts the clip that the verdict is about into a tracking policy's export.

    A policy that is ONNX already keeps its inputs, so it gets the clip only in place of another.
    """
    rebuilt = prepared.resolved.rebuilt if prepared.resolved else None
    if not rebuilt:
        return None
    from isaac_eval.tasks.rebuilt.tracking.command import MotionCommand
    from isaac_eval.trainers.onnx.motion import gives_motion, with_motion

    command, content = rebuilt.task.command_term, prepared.checkpoint.content
    if not isinstance(command, MotionCommand):
        return None
    if prepared.run.format.suffix == ".onnx" and (not gives_motion(content) or command.reference.is_inside(content)):
        return None
    return functools.partial(with_motion, motion=command.reference.as_tables())


def on_cpu(job: Job) -> Job:
    """The job on the device that an export is made on."""
    return dataclasses.replace(job, eval=dataclasses.replace(job.eval, device="cpu"))


@contextlib.contextmanager
def refusing(source: Path, target: Path, form: str) -> Iterator[None]:
    """Turns a bad checkpoint or a failed write into a UsageError. `form` is what out= names, as in FILE."""
    try:
        yield
    except InvalidCheckpoint as error:
        raise UsageError(f"Cannot export {source}: {error}. Name another checkpoint, or run_config=FILE.") from None
    except OSError as error:
        raise UsageError(f"Cannot export {source} to {target}: {error.strerror}. Try another out={form}.") from None


def _target(job: Job, results: RunResults, source: Path, out: str) -> Path:
    target = Path(out or run_folder(job).out.root / f"{source.stem}.onnx")
    if target.suffix != ".onnx":
        raise UsageError(f"out={target} does not end in .onnx. Give a file's name, such as out=policy.onnx.")
    if source.suffix == ".onnx":
        if not (job.robot or job.task_file or job.source or "rebuilt" in (_scored(results) or {})):
            raise UsageError(f"{source} is ONNX already. Use that file as it is.")
        target = target if out else target.with_name(f"{source.stem}_with_contract.onnx")
        if target.resolve() == source.resolve():
            raise UsageError(f"out={target} is the file that is exported. Give another name.")
    return target


def _scored(results: RunResults) -> ScoreSettings | None:
    """The settings under which the best was chosen."""
    line = results.best_line()
    return line["settings"] if line else None


def prepare(job: Job, results: RunResults) -> Prepared:
    """Reads the job's policy and works out the verdict on it. It prints what was assumed."""
    run, config, scored = run_folder(job), load_config(job), _scored(results)
    resolved = _resolved(job, config, scored)
    if resolved and resolved.project:  # which has told the rest of the network
        config = resolved.config
    if resolved and job.single:  # a run's best has had its trial
        resolved = with_tried_activation(resolved)
        config = resolved.config
    if resolved and resolved.rebuilt:
        judge_files_in_run(resolved)
        with contextlib.suppress(UsageError):  # one file needs no results
            results.refresh()
    acts_as_scored = not scored or scored["policy_digest"] == fingerprint(config.policy_settings())
    if results.best and not acts_as_scored and not job.single:
        raise UsageError(
            "The best was scored with other settings of its network, so this export would act differently. Score the "
            f"run with these first, or name {run.out.best_checkpoint}, to export it with them all the same."
        )

    from isaac_eval.policy.export import check_installed

    check_installed()
    checkpoint = _checkpoint(job, config, results)
    weights, rebuilt = config.actor_weights(checkpoint), resolved.rebuilt if resolved else None
    best = results.best if results.best and acts_as_scored and results.best["weights"] == weights.digest else None
    wiring = resolved.wiring if resolved else best.get("wiring", "") if best else ""
    is_wired_as_best = not resolved or wiring == wiring_of_best(results, job)
    if best and not is_wired_as_best:
        log.warning("This export carries another task than the one that the run's best was scored on.")
    verdict = verdict_on_export(run.out, weights.digest, wiring, best, is_wired_as_best)
    assumptions = resolved.assumptions() if resolved else config.assumptions()
    assumptions = list(filter(None, dict.fromkeys((*assumptions, checkpoint.warning))))
    if best and is_wired_as_best:
        assumptions = list(dict.fromkeys((*assumptions, *best["assumptions"])))
    differs = resolved.differs if resolved else best.get("differs", []) if best else []
    if resolved:
        resolved.tell_differences()
        if results.best:
            resolved.keep_digests()
    for assumption in assumptions:
        log.warning("%s", assumption)

    spec, images = _spec(job, config, resolved, weights)
    name = printable(best["checkpoint"] if best and not job.single else checkpoint.name)
    # The best's copy has lost the name that may have told its epoch.
    epoch = best["epoch"] if best and not (job.single and checkpoint.epoch) else checkpoint.epoch
    described: dict[str, object] = {"observation_names": spec.observation_names}
    if resolved:
        described.update(contract_of(resolved))
    if best and is_wired_as_best:
        described.update(caveats=best["caveats"], caveat_notes=best["caveat_notes"])
    about: _About = {
        "has_contract": bool(rebuilt),
        "checkpoint": name,
        "epoch": epoch,
        "weights": weights.digest,
        "best": best if is_wired_as_best else None,
        "verdict": verdict,
        "assumptions": assumptions,
        "differs": differs,
    }
    return Prepared(run, config, resolved, checkpoint, weights, spec, images, wiring, described, about)


def write_onnx(prepared: Prepared, target: Path, finish: Callable[[bytes], bytes] | None = None) -> ExportSummary:
    """Writes the policy with its metadata, once ONNX Runtime has given its actions. `finish` may add to it."""
    from isaac_eval.policy.export import copy_with_metadata, export_policy

    run, config, _, checkpoint, weights, spec, images, wiring, described, about = prepared
    described = {**described, **{key: about[key] for key in ("verdict", "assumptions", "differs")}}
    metadata = {
        "task": printable(config.task_name),
        "checkpoint": about["checkpoint"],
        "epoch": str(about["epoch"]),
        "weights": weights.digest,
        "wiring": wiring,
        **{key: json.dumps(value) for key, value in described.items()},
    }
    metadata = merged_metadata(metadata, _earlier_metadata(run, checkpoint, target))
    target.parent.mkdir(parents=True, exist_ok=True)
    if run.format.suffix == ".onnx":
        from isaac_eval.trainers.onnx.clips import with_clips

        content = with_clips(checkpoint.content, config.build_policy(spec))
        model = copy_with_metadata(finish(content) if finish else content, target, metadata)
    else:
        model = export_policy(config.build_policy(spec), spec, weights, target, images, metadata, finish)
    return {"model": model, "file": str(target.absolute()), **about}


def contract_of(resolved: RunSpec) -> Tree:
    """What an export tells its controller. Empty unless the task is rebuilt, or a project's own."""
    if resolved.project:
        from isaac_eval.envs.project.contract import known_contract

        return known_contract(resolved.project.sample)
    if not resolved.rebuilt:
        return {}
    from isaac_eval.tasks.rebuilt.deployment import deployment

    contract, trainers_clip = deployment(resolved.rebuilt.task), resolved.config.action_clip
    is_tighter = trainers_clip < (resolved.rebuilt.contract.action_clip or math.inf)
    return {**contract, "action_clip": trainers_clip} if is_tighter else contract


def _resolved(job: Job, config: RunConfig, scored: ScoreSettings | None) -> RunSpec | None:
    """The job's RunSpec. None for a run that exports without its simulator, and names no robot."""
    is_in_mujoco = job.robot or job.task_file or job.source or (scored and scored["simulator"] == "mujoco")
    if not is_in_mujoco and config.simulator in _NEEDS_NO_ENV:
        import_simulator(job, config)
        import_modules(job.imports)
        return None
    resolved = resolve(job, config)
    resolved.check_fit()
    return resolved


def _checkpoint(job: Job, config: RunConfig, results: RunResults) -> Checkpoint:
    run = run_folder(job)
    if results.best and not job.single:
        return read_best(job, config, results.best, results.play_command(results.best), "export")
    source = run.only or run.out.best_checkpoint
    if not job.single:
        log.warning("No best.json describes %s, so it may not be the best. Score the run again.", source.name)
    return run.format.read(source, job.eval.limits)


def _earlier_metadata(run: RunFolder, checkpoint: Checkpoint, target: Path) -> dict[str, str]:
    """That of the model that is copied, or of a file of the run's that is replaced, which may describe its task."""
    if run.format.suffix == ".onnx":
        return read_metadata(checkpoint.content)
    is_in_run = target.is_file() and run.root.resolve() in target.resolve().parents
    return read_metadata(target.read_bytes()) if is_in_run else {}


def _spec(job: Job, config: RunConfig, resolved: RunSpec | None, weights: ActorWeights) -> tuple[EnvSpec, list[str]]:
    """The spaces of the policy, and the keys of its observation's uint8 parts."""
    rebuilt, project = (resolved.rebuilt, resolved.project) if resolved else (None, None)
    if project:
        spec: EnvSpec | None = project.spec_for(config)
    else:
        spec = _spec_of_contract(rebuilt) if rebuilt else _spec_on_paper(config, weights)
    images: list[str] = []
    if spec is None:
        spec, images = _spec_of_env(resolve(job, config))
    clip = min(spec.clip_observations, config.observation_clip)
    return dataclasses.replace(spec, device="cpu", clip_observations=clip), images


def _spec_of_contract(rebuilt: RebuiltTask) -> EnvSpec:
    task, contract = rebuilt.task, rebuilt.contract
    actions = Continuous.symmetric(task.actions.shape[1], contract.action_clip or math.inf)
    names = task.observation_names
    clip = contract.observation_clip or math.inf
    return EnvSpec(1, (len(names),), actions, "cpu", clip_observations=clip, observation_names=tuple(names))


def _spec_on_paper(config: RunConfig, weights: ActorWeights) -> EnvSpec | None:
    """The spaces, where they follow from the config and the weights, so that no simulator needs to be started."""
    if config.simulator not in _NEEDS_NO_ENV:
        return None
    shape, actions = config.spaces(weights)
    # Only an env can tell whether an image is uint8.
    return EnvSpec(1, shape, actions, "cpu") if shape and len(shape) == 1 and actions else None


def _spec_of_env(resolved: RunSpec) -> tuple[EnvSpec, list[str]]:
    import torch

    env = resolved.make_env(num_envs=1)
    try:
        observation = env.reset(0)
        parts = observation if isinstance(observation, dict) else {"": observation}
        return env.spec, [key for key, part in parts.items() if part.dtype == torch.uint8]
    finally:
        env.close()

"""Resolves a Job into a RunSpec. Only this picks the trainer, the simulator, the device, the robot and the task."""

from __future__ import annotations

import dataclasses
import importlib.util
import sys

from isaac_eval.checkouts import source_digest
from isaac_eval.envs import registry
from isaac_eval.envs.project.recognition import suggesting_source
from isaac_eval.errors import UsageError
from isaac_eval.progress import doing
from isaac_eval.results.kept_device import kept_device
from isaac_eval.results.older.assumed_code import NO_CODE, is_assumed, is_first
from isaac_eval.run.code_digest import code_digest
from isaac_eval.run.devices import simulator_device, starting_device
from isaac_eval.run.project_simulator import import_project_simulator, import_with_project, project_simulator
from isaac_eval.run.project_task import ProjectTask
from isaac_eval.run.rebuilt_task import rebuild
from isaac_eval.run.spec import RunSpec
from isaac_eval.settings import Job
from isaac_eval.store.device_kinds import AUTO_DEVICE
from isaac_eval.tasks.registry import task_class, task_names
from isaac_eval.trainers.protocol import RunConfig
from isaac_eval.trainers.registry import load_config, run_folder
from isaac_eval.trees import fingerprint
from isaac_eval.user_modules import import_modules


@doing("Reading the run and its task")
def resolve(job: Job, config: RunConfig | None = None, native_viewer: bool = False) -> RunSpec:
    """The job's RunSpec. This imports torch and the user's modules, and checks all that needs no env."""
    if job.withheld:
        raise UsageError(job.withheld)
    config = config or load_config(job)
    registry.check_name(job.simulator)
    import_simulator(job, config, native_viewer)
    own_simulator = project_simulator(job, config)
    if own_simulator:
        import_with_project(job)
    else:
        import_modules(job.imports)

    config.check_buildable()
    run = run_folder(job)
    with suggesting_source(job.target, job.source):
        rebuilt = None if own_simulator else rebuild(job, config, run)
        simulator = own_simulator or ("mujoco" if rebuilt else "")
        simulator = simulator or registry.choose(job.simulator, config.simulator, config.task_name)
    if job.actuator_network and not rebuilt:
        raise UsageError("actuator_network= is for a task that is rebuilt in MuJoCo. Add robot=FILE, or leave it out.")
    kept = _kept_device(job)
    device, reason = starting_device(job, kept)
    usable = simulator_device(simulator, job.eval.device, "eval.device", device)  # if it differs, that says why
    project = ProjectTask(job, run, simulator, config.task_name, config.task, usable) if own_simulator else None
    if project:
        config, code = project.settled(config), code_digest(project.modules_beside(), None)
    else:
        code = _users_code(job, simulator, "" if rebuilt else config.task_name)
    if job.source:
        code = fingerprint({"imports": code, "source": source_digest(job.source)})
    reason = reason if usable == device else None
    resolved = RunSpec(job, run, config, simulator, usable, kept, reason, code, rebuilt=rebuilt, project=project)
    if job.usd and simulator != "isaaclab":  # Isaac Sim's own pxr appears only once it has started
        check_usd()
    _check_task(resolved)
    return _with_first_digests(resolved)


def _with_first_digests(resolved: RunSpec) -> RunSpec:
    """Notes which of its code, robot and task are those of the run's first scores. Its settings leave those out."""
    job, run, rebuilt, code = resolved.job, resolved.run, resolved.rebuilt, resolved.code_digest
    if rebuilt:  # the first release had none, so the code always counts
        return dataclasses.replace(
            resolved,
            is_code_assumed=not (job.imports or job.source),
            is_first_robot=is_first(run.out, "robots", rebuilt.robot.digest, rebuilt.robot.full_digest),
            is_first_task=is_first(run.out, "tasks", *rebuilt.saved_digests),
        )
    is_code_assumed = not job.source and (not code or is_assumed(run.out, resolved.cpu_id, code))
    return dataclasses.replace(resolved, is_code_assumed=is_code_assumed)


def with_config(resolved: RunSpec, config: RunConfig) -> RunSpec:
    """The same run, with a config that was read again."""
    rebuilt = resolved.rebuilt and rebuild(resolved.job, config, resolved.run)
    config = resolved.project.settled(config) if resolved.project else config
    return dataclasses.replace(resolved, config=config, rebuilt=rebuilt)


def import_simulator(job: Job, config: RunConfig, native_viewer: bool = False) -> None:
    """Imports the run's simulator. Call it before torch or the user's modules are imported."""
    if own := project_simulator(job, config):
        import_project_simulator(own)
        return
    requested = "mujoco" if job.robot or job.task_file else job.simulator
    registry.import_early(
        requested, config.simulator, native_viewer, lambda: starting_device(job, _kept_device(job))[0]
    )


def check_usd() -> None:
    if not importlib.util.find_spec("pxr"):
        raise UsageError("usd=True needs OpenUSD, which is not installed. Run: pip install usd-core")


def _kept_device(job: Job) -> str:
    return kept_device(run_folder(job).out) if job.eval.device in AUTO_DEVICE else ""


def _users_code(job: Job, simulator: str, task_name: str) -> str:
    """The digest of the user's code. Empty for a built-in task, which no module of the user's can replace."""
    if simulator != "mujoco" or task_name not in task_names():
        return code_digest(job.imports, None) if job.imports else NO_CODE
    task = task_class(task_name)
    if task.__module__.startswith("isaac_eval.tasks."):
        return ""
    from isaac_eval.tasks.loading import model_path

    return code_digest([*job.imports, *({task.__module__} & sys.modules.keys())], model_path(task))


def _check_task(resolved: RunSpec) -> None:
    job = resolved.job
    try:
        resolved.task()
        for name, scenario in job.eval.scenarios.items():
            resolved.played.tree(scenario.task, f"eval.scenarios.{name}.task.")
    except UsageError as error:
        if {"eval.task", "eval.scenarios"} & set(job.recalled or ()):
            raise UsageError(f"{error} If that is a setting which the run remembers, add fresh=True.") from error
        raise

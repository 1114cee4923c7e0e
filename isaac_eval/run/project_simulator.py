"""Whether a job plays its project's own task, in which simulator, and the imports that come before it."""

from __future__ import annotations

from isaac_eval.envs import registry
from isaac_eval.envs.project.recognition import has_own_task, plays_own_task, uses_isaacgym
from isaac_eval.errors import UsageError
from isaac_eval.gym_api.install import install, real_one_exists
from isaac_eval.settings import Job
from isaac_eval.trainers.protocol import RunConfig
from isaac_eval.user_modules import import_modules


def project_simulator(job: Job, config: RunConfig) -> str:
    """The simulator in which the job's source builds the task. Empty if the task is not to come from there."""
    if config.origin in ("isaaclab", "mjlab") or config.simulator not in ("", "isaacgym"):
        return ""
    if not plays_own_task(job):
        if has_own_task(job.source, job.task) and (job.robot or job.task_file) and not config.task:
            raise UsageError(
                "source= plays the project's own task, and robot= or task_file= rebuilds one. Give only one of them. "
                "If the run remembers the other, add fresh=True."
            )
        return ""
    if job.motion or job.actuator_network:
        raise UsageError("motion= and actuator_network= are for rebuilt tasks, and source= plays the project's own.")
    if not uses_isaacgym(job.source):
        return "rsl_rl"
    return "isaacgym" if job.simulator == "isaacgym" or (job.simulator != "mujoco" and real_one_exists()) else "mujoco"


def import_project_simulator(simulator: str) -> None:
    """Makes `import isaacgym` work. Isaac Gym itself refuses to load after torch."""
    if simulator == "mujoco":
        registry.choose("mujoco", "", "")
        install()
    elif simulator == "isaacgym":
        if not real_one_exists():
            raise UsageError("Isaac Gym is not installed. Leave simulator= out, and the project runs on MuJoCo.")
        from isaac_eval.envs.isaacgym.imports import import_isaacgym_alone

        import_isaacgym_alone()


def import_with_project(job: Job) -> None:
    """Imports the modules of `imports=`, which may import the project's."""
    from isaac_eval.envs.project.running.project import project_in

    with project_in(tuple(job.source)).importer.in_place():
        import_modules(job.imports)

"""Trains with stock rl_games, and with `eval_worker` has a scorer beside it."""

from __future__ import annotations

import contextlib
import dataclasses
import logging
import os
from pathlib import Path
from typing import TYPE_CHECKING, Sequence

from isaac_eval.app.commands import resume_command
from isaac_eval.cores import usable_cores
from isaac_eval.envs import registry
from isaac_eval.envs.request import EnvRequest
from isaac_eval.errors import UsageError
from isaac_eval.processes.ranks import is_first_rank, rank
from isaac_eval.progress import doing
from isaac_eval.run.rebuilt_task import RebuiltTask, rebuild_for_training
from isaac_eval.run.request import on_its_task
from isaac_eval.run.resolve import resolve
from isaac_eval.run.spec import RunSpec
from isaac_eval.settings import MOST_ENVS, Job
from isaac_eval.store.guard import refuse_unsafe
from isaac_eval.store.layout import RunFolder
from isaac_eval.task_spec import TaskSpec
from isaac_eval.tasks.rebuilt.contract import TASK_NAME
from isaac_eval.terminal import Terminal, short_path
from isaac_eval.trainers.registry import run_folder
from isaac_eval.trainers.rl_games import TRAINER
from isaac_eval.trainers.rl_games.config import RlGamesConfig
from isaac_eval.trainers.rl_games.config_files import config_from, stamped
from isaac_eval.trainers.rl_games.training.new_run import claimed, scratch_folder
from isaac_eval.trees import Tree

if TYPE_CHECKING:
    from isaac_eval.app.worker.supervised import Worker
    from isaac_eval.scoring.reporter import Reporter
    from isaac_eval.trainers.rl_games.training.interruption import Interruption
    from isaac_eval.trainers.rl_games.training.runner import TrainerCallback

log = logging.getLogger(__name__)


@dataclasses.dataclass(frozen=True)
class TrainSettings:
    """What to train. The fields from `checkpoint` to `wandb_activate` are the flags of the same names."""

    config: Tree  # all of it, resolved, as the run saves it
    job: Job  # the scorer's. It has no target until the run's folder is claimed.
    checkpoint: str
    seed: int
    torch_deterministic: bool
    rl_device: str
    eval_worker: bool
    headless: bool
    wandb_activate: bool
    words: Sequence[str] = ()  # of the command line, which a resumed training needs again


def train(settings: TrainSettings, terminal: Terminal) -> int:
    """Trains a policy, perhaps with a scorer and a viewer beside it, and returns the exit status."""
    rebuilt = _rebuild(settings)
    config, job = config_from(stamped(settings.config)), settings.job
    resumed = Path(settings.checkpoint) if settings.checkpoint else None
    callbacks: list[TrainerCallback] = []
    if resumed:
        from isaac_eval.trainers.rl_games.training.resume import Resumption

        with doing("Reading the checkpoint"):
            callbacks.append(Resumption(resumed, config.params, job.eval.limits))
    _check(settings, config)
    if not is_first_rank():
        with scratch_folder(config):
            _run_trainer(settings, config, rebuilt, terminal, callbacks)
        return 0

    worker: Worker | None = None
    resume = ""
    try:
        # The worker is left last, so that neither W&B's run nor the folder is held while the viewer stays.
        with contextlib.ExitStack() as last, contextlib.ExitStack() as stack:
            run = stack.enter_context(claimed(settings.config, resumed, job.eval.limits))
            where = f"on {job.training_device}, into {short_path(run)}"
            log.info("Training %s with %d envs %s", config.task_name, config.num_envs, where)
            # Training only starts from `sigma`; checkpoints have their own.
            robot = rebuilt.contract.robot if rebuilt else ""
            job = dataclasses.replace(job, target=str(run.absolute()), sigma=None, robot=robot)
            job = on_its_task(job) if settings.eval_worker else job
            terminal.answer["run"] = job.target
            if settings.eval_worker or settings.wandb_activate:
                refuse_unsafe(run_folder(job).out)
            reporters: list[Reporter] = []
            if settings.wandb_activate:
                from isaac_eval.outputs.wandb import wandb_run

                reporters.append(stack.enter_context(wandb_run(settings.config, run_folder(job), config.training)))
            if settings.eval_worker:
                worker = last.enter_context(_start_worker(job, terminal, not settings.headless, reporters))
                stack.callback(worker.stop_scorer, finish=False)
            interruption = _interruption(job)
            callbacks += [interruption, *_observers(job, terminal, worker)]
            try:
                _run_trainer(settings, config, rebuilt, terminal, callbacks)
            except KeyboardInterrupt:
                if checkpoint := interruption.checkpoint() or resumed:
                    experiment = settings.config["train"]["params"]["config"]["full_experiment_name"]
                    resume = resume_command(settings.words, checkpoint, experiment)
                raise
            terminal.end_progress()
            if worker:
                log.info("Training is done. Scoring what is left and choosing the best; Ctrl-C skips that.")
                worker.stop_scorer(finish=True)
            else:
                log.info("Training is done. Checkpoints: %s", short_path(run / TRAINER.checkpoints.folder))
    except KeyboardInterrupt:
        if worker and worker.training_ended:
            return 130  # the ending has said so, and its command stays the last line
        if not resume:
            raise
        terminal.end_progress()
        terminal.line("Stopped. To resume:")
        terminal.line(resume, "bold")
        return 130
    return 0


@doing("Building the task")
def _rebuild(settings: TrainSettings) -> RebuiltTask | None:
    """The run's rebuilt task, if it has one.

    This changes the config in place, so that the run saves its robot, and all that was worked out from it.
    """
    job = dataclasses.replace(settings.job, eval=dataclasses.replace(settings.job.eval, task={}))
    rebuilt = rebuild_for_training(job, config_from(stamped(settings.config)))
    if rebuilt:
        task = settings.config["task"]
        task.update(rebuilt.tree() if task["name"] == TASK_NAME else {"robot": rebuilt.contract.robot})
        log.info("%s", rebuilt.task.built.joints.summary())
    return rebuilt


def _task_spec(resolved: RunSpec) -> TaskSpec:
    if resolved.simulator != "mujoco":  # no other has metrics of its own, and some allow a process only one env
        return TaskSpec()
    with contextlib.closing(resolved.make_env({})) as env:
        return env.spec.task


@doing("Checking the settings")
def _check(settings: TrainSettings, config: RlGamesConfig) -> None:
    """Refuses a mistake in what the worker is to do now, and in this process."""
    job = settings.job
    if config.num_envs > 4 * MOST_ENVS:
        raise UsageError(f"{config.num_envs} envs are over the limit of {4 * MOST_ENVS}. Lower num_envs.")
    if settings.eval_worker:
        from isaac_eval.scoring.rank_by import check_rank_by

        resolved = resolve(job, config)
        check_rank_by(job.eval.rank_by, lambda: _task_spec(resolved))
    elif job.capture_video or job.usd:
        raise UsageError("Videos and USD are made by the worker, so that training is not slowed. Add eval_worker=True.")
    if job.viewer.stay and (settings.headless or not settings.eval_worker) and is_first_rank():
        cause = "headless=True starts no viewer" if settings.eval_worker else "only eval_worker=True starts a viewer"
        log.warning("viewer.stay=True has no effect, since %s.", cause)


def _start_worker(job: Job, terminal: Terminal, viewer: bool, reporters: Sequence[Reporter]) -> Worker:
    from isaac_eval.app.scorer.answer import Answer
    from isaac_eval.app.worker.ending import Ending
    from isaac_eval.app.worker.supervised import Worker

    return Worker(job, terminal, viewer, [*reporters, Answer(job, terminal.answer)], Ending(job, terminal))


def _interruption(job: Job) -> Interruption:
    from isaac_eval.trainers.rl_games.training.interruption import Interruption

    return Interruption(RunFolder.of(job, TRAINER.checkpoints), job.eval.limits)


def _observers(job: Job, terminal: Terminal, worker: Worker | None) -> list[TrainerCallback]:
    from isaac_eval.trainers.rl_games.training.runner import Progress
    from isaac_eval.trainers.rl_games.training.snapshots import Snapshots

    if not worker:
        return [Progress(terminal)]
    return [Progress(terminal, worker.headline), Snapshots(run_folder(job).out.snapshots, job.eval, worker.is_scoring)]


@doing("Starting to train")
def _run_trainer(
    settings: TrainSettings,
    config: RlGamesConfig,
    rebuilt: RebuiltTask | None,
    terminal: Terminal,
    callbacks: Sequence[TrainerCallback],
) -> None:
    import torch

    from isaac_eval.trainers.rl_games.training import runner
    from isaac_eval.trainers.rl_games.training.vec_env import TrainingEnv

    job, seed = settings.job, settings.seed + rank()
    torch.manual_seed(seed)  # rl_games takes a seed of 0 for none
    if settings.torch_deterministic:
        os.environ.setdefault("CUBLAS_WORKSPACE_CONFIG", ":4096:8")
        torch.use_deterministic_algorithms(True)
    request = EnvRequest(
        config.task_name,
        rebuilt.tree() if rebuilt else config.task,
        config.num_envs,
        job.training_device,
        trainer_settings=config.env_settings(),
        seed=seed,
        threads=usable_cores(),
        training=True,
    )
    simulator = registry.load(job.simulator, rebuilt=bool(rebuilt))
    if hasattr(simulator, "make_training_env"):
        env = simulator.make_training_env(request, settings.rl_device)
    else:
        env = TrainingEnv(simulator.make_env(request), settings.rl_device, seed * request.num_envs)
    runner.train(config.params, env, terminal, callbacks, settings.checkpoint, job.sigma)

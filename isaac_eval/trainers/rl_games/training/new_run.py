"""Claims the folder that a training run writes to, so that two runs are never mixed."""

from __future__ import annotations

import contextlib
import itertools
import os
import shutil
import tempfile
import time
from pathlib import Path
from typing import Iterator

import filelock
import yaml

from isaac_eval.errors import UsageError
from isaac_eval.settings import Job, Limits
from isaac_eval.store.files import write_bytes
from isaac_eval.store.layout import RunFolder
from isaac_eval.trainers.rl_games.checkpoints import FORMAT
from isaac_eval.trainers.rl_games.config import RlGamesConfig
from isaac_eval.trainers.rl_games.config_files import config_from, read_config, stamped
from isaac_eval.trees import Tree, flatten


@contextlib.contextmanager
def claimed(config: Tree, resumed: Path | None, limits: Limits) -> Iterator[Path]:
    """Holds the run's folder, points `config` at it and saves `config` there.

    The folder may hold a run only if that is being resumed. One that was made for a training which is then refused is
    removed again.
    """
    settings, experiment = config["train"]["params"]["config"], config["experiment"]
    runs = Path(settings["train_dir"])
    if os.sep in experiment:  # rl_games names its files after the experiment
        settings["name"] = Path(experiment).name
    with contextlib.ExitStack() as stack:
        try:
            settings["full_experiment_name"] = experiment or _timed_name(runs, settings["name"])
            run = runs / settings["full_experiment_name"]
            is_new = not experiment or not run.exists()
            run.mkdir(parents=True, exist_ok=True)
            stack.enter_context(filelock.FileLock(run / ".trainer.lock", timeout=0))
            _check_free(run, config, resumed, limits)
            _save_config(run, config)
            (run / FORMAT.folder).mkdir(exist_ok=True)
        except filelock.Timeout:
            raise UsageError(f"Another trainer is writing to {run}. Choose another experiment=NAME.") from None
        except OSError as error:
            raise UsageError(
                f"Cannot write to {error.filename or runs}: {error.strerror}. "
                "Run from another folder, or set train.params.config.train_dir=DIR."
            ) from None
        try:
            yield run
        except UsageError:
            if is_new and not any(run.rglob(f"*{FORMAT.suffix}")):
                shutil.rmtree(run, ignore_errors=True)
            raise


@contextlib.contextmanager
def scratch_folder(config: RlGamesConfig) -> Iterator[None]:
    """Points a further rank at a temporary folder. rl_games makes its folders on every rank, but only one writes."""
    with tempfile.TemporaryDirectory() as folder:
        config.params["config"]["train_dir"] = folder
        yield


def _save_config(run: Path, config: Tree) -> None:
    """Writes config.yaml. One that is there is kept, as config.1.yaml, config.2.yaml and so on."""
    path = run / "config.yaml"
    content = yaml.safe_dump(stamped(config), sort_keys=False, allow_unicode=True).encode()
    if path.is_file() and (earlier := path.read_bytes()) != content:
        names = (run / f"config.{number}.yaml" for number in itertools.count(1))
        write_bytes(next(name for name in names if not name.exists()), earlier)
    write_bytes(path, content)


def _timed_name(runs: Path, task: str) -> str:
    """Names a run by the time, as IsaacGymEnvs does, and makes its folder at once, so that no two runs share it."""
    stem = f"{task}_{time.strftime('%d-%H-%M-%S')}"
    for attempt in itertools.count(1):
        name = stem if attempt == 1 else f"{stem}_{attempt}"
        with contextlib.suppress(FileExistsError):
            (runs / name).mkdir(parents=True)
            break
    return name


def _check_free(run: Path, config: Tree, resumed: Path | None, limits: Limits) -> None:
    folder = RunFolder.of(Job(str(run)), FORMAT)
    if not folder.checkpoints() and not folder.out.results.exists():
        return
    if not resumed or run.resolve() not in resumed.resolve().parents:
        raise UsageError(
            f"{run} already holds a run. Choose another experiment=NAME, "
            f"or resume that run with checkpoint={run / FORMAT.folder}/FILE."
        )
    if not (run / "config.yaml").exists():
        return
    # The saved config is about to be replaced, and must go on describing the checkpoints already there.
    before, after = (
        flatten({"task": each.task, "train.params": each.policy_settings()})
        for each in (read_config(run / "config.yaml", limits), config_from(stamped(config)))
    )
    changed = [
        f"{key}={before.get(key)}"
        for key in sorted({*before, *after} - {"task.env.numEnvs"})
        if before.get(key) != after.get(key) and not key.startswith(("task.sim.physx.", "task.sim.use_gpu"))
    ]
    if changed:
        raise UsageError(
            f"{run} was trained with other settings: {' '.join(changed[:6])}. "
            "Keep those, or resume into a new folder with another experiment=NAME."
        )

"""Keeps the config that `start_worker` was given, since a user's own training script may save none."""

from __future__ import annotations

from pathlib import Path

from isaac_eval.settings import Job
from isaac_eval.store.files import write_bytes
from isaac_eval.trainers.protocol import NoCheckpointYet
from isaac_eval.trainers.registry import load_config, run_folder


def save_given_config(job: Job) -> Path | None:
    """Saves the job's config where later commands find it. None if that fails, which must not stop a training."""
    path = run_folder(job).out.given_config
    try:
        if job.inline_config:
            content = job.inline_config.encode()
        elif _is_alone(Path(job.run_config)):  # before its first checkpoint, a run of rsl_rl cannot be loaded
            content = Path(job.run_config).read_bytes()
        else:
            config = load_config(job)
            if not config.path or config.origin in ("isaaclab", "mjlab"):  # several files, which they save in the run
                return None
            content = config.path.read_bytes()
        path.parent.mkdir(parents=True, exist_ok=True)
        write_bytes(path, content, durable=False)
    except (OSError, NoCheckpointYet):
        return None
    return path


def _is_alone(config: Path) -> bool:
    return config.is_file() and not config.with_name("env.yaml").exists()

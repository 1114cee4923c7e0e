"""Contracts and envs of rebuilt tasks, without a run's checkpoints."""

from pathlib import Path

import yaml

from isaac_eval.envs.mujoco import rebuilt
from isaac_eval.envs.request import EnvRequest
from isaac_eval.run.rebuilt_task import RebuiltTask, read_task
from isaac_eval.run.task_sources import source_in_file
from isaac_eval.settings import Job
from isaac_eval.tasks.rebuilt.contract import TASK_NAME, as_tree
from tests.robots import quadruped, runs


def read_file(path, robot, changes=None, trainer=None, metadata=None, checkouts=()):
    source = source_in_file(Path(path), Job(str(path)))
    reading = read_task(source, str(robot), trainer or {}, metadata or {}, checkouts=checkouts)
    return RebuiltTask(*reading, changes or {}, checkouts=checkouts)


def read_saved(folder, saved=None, changes=None, robot=None, **more):
    """`saved` is what a tool's YAML file holds. By default it is Isaac Lab's, and the robot is the quadruped."""
    path = folder / "saved.yaml"
    path.write_text(yaml.dump(saved or runs.isaaclab_env(), sort_keys=False))
    return read_file(path, robot or quadruped.write(folder), changes, **more)


def env_of(contract, num_envs=3, warp=False, **request):
    return rebuilt.make_env(EnvRequest(TASK_NAME, as_tree(contract), num_envs, threads=1, **request), warp=warp)


def quadruped_env(folder, changes=None, **request):
    return env_of(read_saved(folder, changes=changes).contract, **request)

"""Runs of the tests' quadruped with terms from the small project beside this file."""

from pathlib import Path

import torch
import yaml

from isaac_eval.run.rebuilt_task import RebuiltTask, read_task
from isaac_eval.run.task_sources import source_in_file
from isaac_eval.settings import Job
from isaac_eval.trees import merge, nest
from tests.robots import quadruped, runs
from tests.robots.building import env_of

PROJECT = str(Path(__file__).with_name("project"))
LAB_3 = {"sim.physics": {"class_type": "physx"}, "scene.robot.init_state.rot": (0.0, 0.0, 0.0, 1.0)}
SENSORS = {
    "scene.contact_forces": {
        "class_type": "isaaclab.sensors.contact_sensor:ContactSensor",
        **{"history_length": 3, "track_air_time": True, "update_period": 0.005},
    },
    "scene.imu": {
        "class_type": "isaaclab.sensors.imu.imu:Imu",
        **{"prim_path": "{ENV_REGEX_NS}/Robot/base", "offset": {"pos": (0.1, 0.0, 0.02), "rot": (0.0, 0.0, 0.0, 1.0)}},
    },
    "scene.scanner": {
        "class_type": "isaaclab.sensors.ray_caster.ray_caster:RayCaster",
        **{"prim_path": "{ENV_REGEX_NS}/Robot/base", "offset": {"pos": (0.1, 0.0, 20.0)}, "ray_alignment": "yaw"},
        "pattern_cfg": {"func": "isaaclab.sensors.patterns:grid_pattern", "resolution": 0.2, "size": (0.8, 0.4)},
    },
}


def own(function, **params):
    return {"func": f"my_lab.mdp.observations:{function}", "params": params}


def rebuilt(folder, terms=None, edits=None, changes=None, saved=None, robot=None, source=(PROJECT,)):
    """The task of Isaac Lab's env.yaml, with these further observations and these edits of it."""
    added = {f"observations.policy.{name}": term for name, term in (terms or {}).items()}
    path = folder / "env.yaml"
    path.write_text(yaml.dump(merge(saved or runs.isaaclab_env(), nest({**added, **(edits or {})})), sort_keys=False))
    described, robot = source_in_file(path, Job(str(path))), str(robot or quadruped.write(folder))
    return RebuiltTask(*read_task(described, robot, {}, {}, checkouts=source), changes or {}, checkouts=source)


def env_for(task, num_envs=3, **request):
    return env_of(task.contract, num_envs, source=task.checkouts, **request)


def by_term(env, observation):
    names, sizes, _ = zip(*env.task.observation_manager.layout())
    return dict(zip(names, observation.split(sizes, dim=1)))


def stumble(env, steps=6):
    """Each term's value after some random actions."""
    random = torch.Generator().manual_seed(0)
    for _ in range(steps):
        step = env.step(torch.randn(env.task.actions.shape, generator=random))
    return by_term(env, step.observation)

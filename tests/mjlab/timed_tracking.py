"""Times mjlab's own env and policy on a G1's export: `timed_tracking.py EXPORT RUN ENVS TURNS`

It writes the task and the weights to RUN, as a training would, and plays one episode in so many turns. It answers in
lines of JSON, and waits for a line before each turn.
"""

import dataclasses
import json
import sys
import time
from pathlib import Path

import mjlab.tasks  # noqa: F401
import numpy as np
import onnx
import torch
from mjlab.asset_zoo.robots.unitree_g1.g1_constants import G1_XML
from mjlab.envs import ManagerBasedRlEnv
from mjlab.rl import MjlabOnPolicyRunner, RslRlVecEnvWrapper
from mjlab.tasks.registry import load_env_cfg, load_rl_cfg
from mjlab.utils.os import dump_yaml
from scipy.spatial.transform import Rotation

from isaac_eval.formats.motion import read_motion
from tests.mjlab.motions import write_states

TASK = "Mjlab-Tracking-Flat-Unitree-G1-No-State-Estimation"
WARM_UP = 3  # steps, in which Warp compiles


def write_motion(export, path):
    """The export's clip, with all the bodies that mjlab expects. Returns its number of frames."""
    motion = read_motion(export)
    spin = Rotation.from_quat(motion.quaternion, scalar_first=True).inv().apply(motion.base_velocity[:, 3:])
    qpos = np.hstack((motion.position, motion.quaternion, motion.joint_position))
    write_states(path, zip(qpos, np.hstack((motion.base_velocity[:, :3], spin, motion.joint_velocity))))
    return len(qpos)


def settings(motion, envs):
    """Its settings for playing, less what only training needs: rewards, their sensor, events and the critic's terms."""
    task, agent = load_env_cfg(TASK, play=True), load_rl_cfg(TASK)
    task.seed, task.scene.num_envs, task.episode_length_s = 0, envs, 10.0
    task.rewards, task.events, task.scene.sensors = {}, {}, ()
    task.commands["motion"].motion_file = str(motion)
    del task.observations["critic"]
    agent.obs_groups, agent.upload_model = {"actor": ("actor",), "critic": ("actor",)}, False
    return task, agent


def load_weights(policy, export):
    graph = onnx.load(export).graph
    arrays = {each.name: torch.tensor(onnx.numpy_helper.to_array(each)) for each in graph.initializer}
    mean, divisor = (arrays[node.input[1]] for node in graph.node if node.op_type in ("Sub", "Div"))
    policy.mlp.load_state_dict({key.removeprefix("actor."): arrays[key] for key in arrays if key.startswith("actor.")})
    normaliser = policy.obs_normalizer
    normaliser._mean, normaliser._std = mean, divisor - normaliser.eps
    normaliser._var = normaliser._std.square()


def answer(**values):
    print(json.dumps(values), flush=True)


def main(export, run, envs, turns):
    (run / "params").mkdir(parents=True)
    frames = write_motion(export, run / "motion.npz")
    task, agent = settings(run / "motion.npz", envs)
    dump_yaml(run / "params" / "env.yaml", dataclasses.asdict(task))
    dump_yaml(run / "params" / "agent.yaml", dataclasses.asdict(agent))
    env = RslRlVecEnvWrapper(ManagerBasedRlEnv(task, "cpu"), agent.clip_actions)
    runner = MjlabOnPolicyRunner(env, dataclasses.asdict(agent))
    policy = runner.get_inference_policy()
    load_weights(policy, export)
    runner.save(str(run / "model_0.pt"))
    with torch.no_grad():
        for _ in range(WARM_UP):
            env.step(policy(env.get_observations()))
        observation, _ = env.reset()
        answer(robot=str(G1_XML))
        for steps in np.array_split(range(frames - 2), turns):  # one more, and it would start the clip anew
            sys.stdin.readline()
            falls, started = 0, time.perf_counter()
            for _ in steps:
                observation, _, dones, _ = env.step(policy(observation))
                falls += int(dones.sum())
            answer(rate=envs * len(steps) / (time.perf_counter() - started), falls=falls)


if __name__ == "__main__":
    main(Path(sys.argv[1]), Path(sys.argv[2]), *map(int, sys.argv[3:]))

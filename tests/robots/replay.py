"""Our side of a comparison with Isaac Lab or mjlab. It prints JSON; peer.py runs it.

replay ENV_FILE ROBOT: our values on the states in states.npz, which lies beside the file.
track ENV_FILE ROBOT: the same for a tracking task.
drive ROBOT ENV_FILE ...: for each file, our motors' torques on the joints' states beside it, a physics step each.
read ENV_FILE ROBOT ...: for each pair, the contract that is read or the refusal.
"""

import json
import sys
from pathlib import Path

import mujoco
import numpy as np
import torch

from isaac_eval.errors import UsageError
from isaac_eval.tasks.rebuilt.contract import as_tree
from isaac_eval.tasks.rebuilt.mdp.robot_state import RobotState
from tests.robots.building import env_of, read_file
from tests.robots.peer import SLOPE
from tests.source_terms.readings import SOURCE


def put_state(task, names, state):
    """Velocities are those of the base's origin, in the world's frame."""
    task.qpos[:, :3], task.qpos[:, 3:7], task.qvel[:, :3] = state["position"], state["wxyz"], state["linear"]
    task.qvel[:, 3:6] = (state["angular"].unsqueeze(2) * RobotState(task).rotation).sum(1)
    for index, joint in enumerate(map(task.model.joint, names)):
        task.qpos[:, joint.qposadr[0]] = state["joint_pos"][:, index]
        task.qvel[:, joint.dofadr[0]] = state["joint_vel"][:, index]


def torques(task, names):
    """What MuJoCo makes of our actuators in each env's state."""
    data, rows = mujoco.MjData(task.model), []
    for row in zip(task.qpos, task.qvel, task.actuators.controls(task.control())):
        data.qpos[:], data.qvel[:], data.ctrl[:] = row
        mujoco.mj_forward(task.model, data)
        rows.append([data.joint(name).qfrc_actuator[0] for name in names])
    return np.array(rows)


def replay(env_file, robot):
    states = dict(np.load(Path(env_file).with_name("states.npz")))
    names = states.pop("joint_names").tolist()
    rebuilt = read_file(env_file, robot, checkouts=SOURCE)
    env = env_of(rebuilt.contract, num_envs=states["position"].shape[1], source=SOURCE)
    task, ours = env.task, []
    task.ground_height = lambda points: points @ torch.tensor(SLOPE)
    for step in range(len(states["position"])):
        state = {key: torch.tensor(values[step]).float() for key, values in states.items()}
        put_state(task, names, state)
        env.apply(state["action"])
        # Their draws, less a turning robot's yaw rate, which is for us to work out.
        drawn, turns = state["command"].clone(), state["turns"].unsqueeze(1)
        drawn[:, 2:] *= 1 - turns
        task.command_term._plan[:] = torch.cat((drawn, state["heading"].unsqueeze(1), turns, 0 * turns), 1).unsqueeze(1)
        if step:
            task.on_step()
        else:
            task.command.copy_(task.command_term.now(RobotState(task)))
            if task.source_terms:
                task.source_terms.start(torch.ones(len(drawn), dtype=torch.bool))
            task.observation_manager.start(torch.ones(len(drawn), dtype=torch.bool), RobotState(task))
        values = {
            "observation": task.observe(),
            "command": task.command,
            "target": task.control()[:, [env.joint_names.index(name) for name in names]],
            "torque": torques(task, names),
            "ended": task.terminated(None),
        }
        ours.append({key: value.tolist() for key, value in values.items()})
    names = {"joint_names": env.joint_names, "observation_names": task.observation_names}
    return {**names, **{key: [step[key] for step in ours] for key in ours[0]}}


def track(env_file, robot):
    states = dict(np.load(Path(env_file).with_name("states.npz")))
    names = states.pop("joint_names").tolist()
    env = env_of(read_file(env_file, robot).contract, num_envs=states["position"].shape[1])
    env.step_only(torch.ones(env.spec.num_envs, dtype=torch.bool))
    start = env.reset(0).tolist()
    ours = {"start": start, "observation": [start]}
    for index in range(1, len(states["position"])):
        state = {key: torch.tensor(values[index]).float() for key, values in states.items()}
        env.apply(state["action"])
        put_state(env.task, names, state)
        step = env.observe()
        for key, value in {"observation": step.observation, "ended": env.terminations(), **step.metrics}.items():
            ours.setdefault(key, []).append(value.tolist())
    return ours


def drive(robot, *env_files):
    answers = []
    for env_file in env_files:
        states = dict(np.load(Path(env_file).with_name("states.npz")))
        names = states.pop("joint_names").tolist()
        env = env_of(read_file(env_file, robot).contract, num_envs=states["action"].shape[1])
        assert env.joint_names == names
        task, steps = env.task, []
        for action, position, velocity in zip(*(states[key] for key in ("action", "joint_pos", "joint_vel"))):
            env.apply(torch.tensor(action))
            task.qpos[:, task.position_columns] = torch.tensor(position)
            task.qvel[:, task.velocity_columns] = torch.tensor(velocity)
            steps.append(torques(task, names).tolist())
        answers.append(steps)
    return answers


def read(*pairs):
    answers = []
    for env_file, robot in zip(pairs[::2], pairs[1::2]):
        try:
            rebuilt = read_file(env_file, robot)
            sizes = len(rebuilt.task.observation_manager.names), rebuilt.task.actions.shape[1]
            answers.append({**as_tree(rebuilt.contract), "sizes": sizes, "notes": rebuilt.saved.notes})
        except UsageError as error:
            answers.append({"refused": str(error)})
    return answers


if __name__ == "__main__":
    print(json.dumps({"replay": replay, "track": track, "drive": drive, "read": read}[sys.argv[1]](*sys.argv[2:])))

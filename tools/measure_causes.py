"""How often `isaac-eval diagnose` names the right setting first, with one mistake at a time put into a run's task.

    python -m tools.measure_causes CHECKPOINT ROBOT [MISTAKE ...]

The checkpoint is played from a folder that holds only it and the mistaken task file, so that diagnose cannot compare
with what the run saved. With --in-run it is played in its run, where it can.
"""

import json
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

from isaac_eval.run.resolve import resolve
from isaac_eval.settings import Job
from isaac_eval.tasks.rebuilt.contract import as_tree
from isaac_eval.trees import nest


def mistakes(rebuilt):
    """By name: the changes, any of whose keys is a right answer."""
    contract, joints = rebuilt.contract, rebuilt.task.built.joints
    term = {each.term: each for each in contract.observations}

    def times(key, multiple):
        return {key: dict(zip(joints.names, (multiple * joints.values(key, 0)).tolist()))}

    def scaled(name, multiple):
        return {f"observations.{term[name].name}.scale": np.multiply(term[name].scale, multiple).tolist()}

    found = {
        "none": {},
        "joint order": {"joint_order": "file"},
        "action scale x 2.5": times("action_scale", 2.5),
        "stiffness halved": times("stiffness", 0.5),
        "joint damping of 2": {"joint_damping": 2.0},
        "1 step late": {"delay_ms": 1000 * contract.control_period},
        "2 steps late": {"delay_ms": 2000 * contract.control_period},
        "half the control rate": {"control_period": 2 * contract.control_period},
        "gravity upward": scaled("projected_gravity", -1),
        "joint velocities x 20": scaled("joint_vel", 20),
        "angular velocity in the world": {f"observations.{term['base_ang_vel'].name}.params.frame": "world"},
        "absolute joint positions": {f"observations.{term['joint_pos_rel'].name}.term": "joint_pos"},
    }
    if any(each.history > 1 for each in contract.observations):
        found["history by time"] = {"history_order": "time"}
    if contract.motor == "implicit":
        found["explicit PD, no armature"] = {"armature": 0.0, "motor": "ideal"}
    return found


def main(checkpoint, robot, *chosen, in_run=False):
    rebuilt = resolve(Job(str(Path(checkpoint).absolute()), single=True, robot=str(Path(robot).absolute()))).rebuilt
    for name, changes in mistakes(rebuilt).items():
        if chosen and name not in chosen:
            continue
        with tempfile.TemporaryDirectory() as folder:
            task = Path(folder, "mistaken.yaml")
            task.write_text(json.dumps(rebuilt.tree(nest(changes)) if changes else as_tree(rebuilt.contract)))
            command = [
                sys.executable,
                "-m",
                "isaac_eval",
                "diagnose",
                checkpoint if in_run else shutil.copy(checkpoint, folder),
                f"eval.out={folder}/eval",
                f"task_file={task}",
                "json=True",
            ]
            began = time.monotonic()
            found = json.loads(subprocess.run(command, capture_output=True, check=False).stdout)
        if found["error"]:
            print(f"{name}: {found['error']}", flush=True)
            continue
        named = [cause["setting"] for cause in found["causes"]]
        is_right = named[0] in changes if named else not changes
        before = "falls {fall_rate:.0%}, tracking {tracking:.2f}".format_map(found["figures"])
        after = [f"{cause['paste'][:60]} ({cause['after']['tracking']:.2f})" for cause in found["causes"]]
        verdict = "right" if is_right else "MISSED"
        outcome = after or f"healthy={found['healthy']}"
        print(f"{verdict:6} {time.monotonic() - began:4.0f} s  {name} ({before}): {outcome}", flush=True)


if __name__ == "__main__":
    main(*(word for word in sys.argv[1:] if word != "--in-run"), in_run="--in-run" in sys.argv)

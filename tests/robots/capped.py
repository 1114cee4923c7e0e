"""Builds and steps tasks in one child process, under a cap on memory and CPU time, and tells what became of each."""

import json
import os
import resource
import signal
import subprocess
import sys
import traceback

import psutil

from tests.support import REPO

MEMORY = 2 * 2**30  # bytes, beyond what the imports take
SECONDS = 15  # of CPU time for each case
_MARK = "outcome: "


def outcomes(cases, folder):
    """For each (task file, robot file): "ok", "refused: MESSAGE", "traceback: ..." or "died: ..."."""
    found = []
    while len(found) < len(cases):
        child = subprocess.run(
            [sys.executable, "-m", __name__],
            input=json.dumps(cases[len(found) :], default=str),
            cwd=folder,  # where MuJoCo leaves its log
            env={**os.environ, "PYTHONPATH": str(REPO), "OMP_NUM_THREADS": "1"},
            capture_output=True,
            text=True,
            errors="replace",
        )
        assert "ready" in child.stdout, child.stderr
        found += [json.loads(line.partition(_MARK)[2]) for line in child.stdout.split("\n") if _MARK in line]
        if len(found) < len(cases):
            found.append(f"died: status {child.returncode}, {child.stderr[-300:]}")
    return found


def main():
    import torch

    from isaac_eval.errors import UsageError
    from tests.robots.building import env_of, read_file

    cap = psutil.Process().memory_info().vms + MEMORY
    resource.setrlimit(resource.RLIMIT_AS, (cap, cap))
    print("ready", flush=True)
    for task_file, robot in json.load(sys.stdin):
        signal.setitimer(signal.ITIMER_PROF, SECONDS)  # whose signal ends the process
        try:
            env = env_of(read_file(task_file, robot).contract, num_envs=1)
            env.reset(0)
            env.step(torch.zeros_like(env.task.actions))
            env.close()
            outcome = "ok"
        except UsageError as error:
            outcome = f"refused: {error}"
        except Exception:
            outcome = f"traceback: {traceback.format_exc(-3)}"
        print(_MARK + json.dumps(outcome), flush=True)


if __name__ == "__main__":
    main()

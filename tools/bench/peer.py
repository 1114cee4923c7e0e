"""rl_games' own player on our env: python -m tools.bench.peer MODE RUN FOLDER DEVICE ENVS [IMPORTS].

`flat-out` and `real-time` follow FOLDER in its evaluation mode; `once` plays one game for each env.
"""

from __future__ import annotations

import contextlib
import copy
import io
import sys
import time
from pathlib import Path
from typing import Any

from rl_games.torch_runner import Runner

from isaac_eval.run.resolve import resolve
from isaac_eval.run.spec import RunSpec
from isaac_eval.settings import EvalSettings, Job
from isaac_eval.trainers.rl_games.training.vec_env import TrainingEnv


def stock_player(resolved: RunSpec, **options: Any) -> Any:
    env = TrainingEnv(resolved.make_env(), resolved.device, 0)
    runner = Runner()
    with contextlib.redirect_stdout(io.StringIO()):
        runner.load({"params": {**copy.deepcopy(resolved.config.params), "torch_threads": 0}})
        options = {"print_stats": False, **options}
        runner.params["config"].update(
            device_name=resolved.device, vec_env=env, env_info=env.get_env_info(), player=options
        )
        return runner.create_player()


def _announce_new_weights(player: Any, step_time: float) -> None:
    restore, get_action, state = player.restore, player.get_action, {"fresh": False, "due": 0.0}

    def restoring(path: str) -> None:
        restore(path)
        state["fresh"] = True

    def acting(*arguments: Any) -> Any:
        time.sleep(max(0.0, state["due"] - time.monotonic()))
        state["due"] = time.monotonic() + step_time
        actions = get_action(*arguments)
        if state["fresh"]:
            state["fresh"] = False
            print("acted at", time.time(), flush=True)
        return actions

    player.restore, player.get_action = restoring, acting


def main(mode: str, run: str, folder: str, device: str, envs: str, *imports: str) -> None:
    import tools.bench.stopwatch  # noqa: F401

    resolved = resolve(Job(run, imports=list(imports), eval=EvalSettings(num_envs=int(envs), device=device)))
    if mode == "once":
        player = stock_player(resolved, games_num=int(envs))
        player.restore(str(next(Path(folder).glob("*.pth"))))
    else:
        player = stock_player(resolved, evaluation=True, dir_to_monitor=folder)
        _announce_new_weights(player, resolved.task()["sim"]["dt"] if mode == "real-time" else 0.0)
    print("ready", flush=True)
    player.run()


if __name__ == "__main__":
    main(*sys.argv[1:])

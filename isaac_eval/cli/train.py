"""The command line of `isaac-eval train`."""

from __future__ import annotations

import dataclasses
import os
import random
from typing import Sequence

from isaac_eval.app.train import TrainSettings, train
from isaac_eval.cli.arguments import Arguments, sort_arguments
from isaac_eval.cli.config import settings_from
from isaac_eval.cli.resuming import resumed_run, take_over
from isaac_eval.cli.simulators import GYMNASIUM_TASK, compose_for, own_simulator, simulator_of
from isaac_eval.envs import registry
from isaac_eval.envs.project.recognition import has_own_task
from isaac_eval.errors import UsageError
from isaac_eval.processes.ranks import local_rank
from isaac_eval.progress import doing
from isaac_eval.run.devices import resolve_device, simulator_device
from isaac_eval.run.request import make_job
from isaac_eval.terminal import Terminal
from isaac_eval.trees import Tree
from isaac_eval.user_modules import import_modules

_FLAGS = ("checkpoint", "seed", "torch_deterministic", "rl_device", "eval_worker", "headless", "wandb_activate")


def main(argv: Sequence[str], terminal: Terminal) -> int:
    if any(word.lstrip("+").lower() == "test=true" for word in argv):
        from isaac_eval.cli import play

        return play.main(argv, terminal)
    # Left to spin between operations, torch's threads take time from the physics, and all that a scorer could have had.
    os.environ.setdefault("OMP_WAIT_POLICY", "PASSIVE")
    arguments = sort_arguments(argv)
    words = [word for word in argv if os.path.expanduser(word) not in arguments.paths]  # a bare one is a checkpoint
    return train(dataclasses.replace(configure(arguments), words=words), terminal)


@doing("Reading the settings")
def configure(arguments: Arguments) -> TrainSettings:
    if has_own_task(arguments.verbatim.get("source", ()), ""):
        raise UsageError(
            "An Isaac Gym project trains with its own script: python -m isaac_eval.script source=CHECKOUT SCRIPT. "
            "Follow its run with isaac-eval play RUN source=CHECKOUT evaluation=True."
        )
    saved = resumed_run(arguments)
    simulator = simulator_of(arguments)
    _check_trainable(simulator, arguments.given("task"))
    registry.import_early(simulator, simulator)
    import_modules(arguments.imports())
    config = _compose(simulator, arguments)
    if saved:
        take_over(config, saved, arguments)
    settings = {**settings_from(config, arguments), "follow": True, "training_device": config["sim_device"]}
    job = make_job(".", settings, recalls=False)
    return TrainSettings(config, job, **{flag: config[flag] for flag in _FLAGS})


def _check_trainable(simulator: str, task: str | None) -> None:
    if simulator in ("isaaclab", "rl_games"):
        raise UsageError(
            f"Train with {registry.title(simulator)}'s own trainer, and follow its run with "
            "player.py evaluation=True dir_to_monitor=DIR."
        )
    if task == GYMNASIUM_TASK and simulator != "gymnasium":
        raise UsageError(f"simulator={simulator} has no task={task}. Leave simulator= out.")
    if simulator != "mujoco":
        registry.choose(simulator, simulator, "")


def _compose(simulator: str, arguments: Arguments) -> Tree:
    """The composed config, with the devices, the seed and the simulator settled."""
    asked = arguments.given("sim_device") or ("cpu" if arguments.given("pipeline") == "cpu" else "")
    fixed: Tree = {
        "sim_device": resolve_device(asked, "sim_device"),
        "rl_device": resolve_device(arguments.given("rl_device") or "", "rl_device"),
    }
    if arguments.is_on("multi_gpu"):  # rl_games puts each rank on its own card
        asked = resolve_device(f"cuda:{local_rank()}", "multi_gpu=True needs sim_device")
        fixed.update(sim_device=asked, rl_device=asked)
    if arguments.given("seed") == "-1":
        fixed["seed"] = 42 if arguments.is_on("torch_deterministic") else random.randrange(1, 10_000)
    config = compose_for(simulator, arguments, fixed)
    for key in ("dir_to_monitor", "evaluation", "run_config"):
        if config[key]:
            raise UsageError(f"{key} belongs to player.py. To score while training, use eval_worker=True.")
    chosen = registry.choose(own_simulator(simulator, config), "", config["task_name"])
    device = simulator_device(chosen, asked, "sim_device")
    if device != config["sim_device"]:  # the number of envs depends on it
        config = compose_for(simulator, arguments, {**fixed, "sim_device": device})
    scoring_device = resolve_device(config["eval"].get("device", "auto"), "eval.device", device)
    if not arguments.is_on("multi_gpu") and scoring_device not in ("cpu", device, fixed["rl_device"]):
        config["eval"].setdefault("gpu_share", 1.0)  # a card of its own
    return {**config, "simulator": chosen}

"""The files with which Unitree's controller plays a run's policy."""

from __future__ import annotations

import contextlib
import math
from pathlib import Path
from typing import TYPE_CHECKING, Sequence, cast

import torch

from isaac_eval.deploy.unitree.config import AXES, config_of, encode
from isaac_eval.deploy.unitree.controller import Controller
from isaac_eval.deploy.unitree.folder import CONFIG, NETWORK, signed
from isaac_eval.deploy.unitree.motion import MotionFile
from isaac_eval.deploy.unitree.network import INPUT, OUTPUT, for_controller
from isaac_eval.deploy.unitree.obstacles import left_to_user, obstacles
from isaac_eval.deploy.unitree.rehearsal import Rehearsal
from isaac_eval.deploy.wiring import Wiring
from isaac_eval.errors import UsageError
from isaac_eval.tasks.rebuilt.contract import as_tree

if TYPE_CHECKING:
    from isaac_eval.envs.mujoco.rebuilt import RebuiltEnv
    from isaac_eval.policy.policy import Policy
    from isaac_eval.run.rebuilt_task import RebuiltTask
    from isaac_eval.run.spec import RunSpec


class ControllerFiles:
    """The files for one rebuilt task. Making this raises UsageError, with each cause, if there can be none."""

    def __init__(self, resolved: RunSpec) -> None:
        assert resolved.rebuilt
        self._resolved, rebuilt = resolved, resolved.rebuilt
        self._wiring = Wiring(rebuilt.contract, rebuilt.robot)
        if found := obstacles(self._wiring):
            refusal = "Unitree's controller cannot play this policy as it was scored, so nothing was written."
            raise UsageError("\n  ".join([refusal, *found]))
        self._ranges = _command_ranges(rebuilt)
        self._config = config_of(self._wiring, rebuilt.task.observation_manager.sizes, self._ranges)
        self._sizes = len(rebuilt.task.observation_names), len(self._wiring.driven)
        self.inputs = {INPUT: f"float (1, {self._sizes[0]})"}
        self.outputs = {OUTPUT: f"float (1, {self._sizes[1]})"}
        self.names, self.assumptions = [CONFIG, NETWORK], left_to_user(self._wiring, self._config)
        self._motion = MotionFile(rebuilt.task, self._config["joint_ids_map"]) if self._wiring.is_tracking else None
        if self._motion:
            self.names.append(self._motion.name)
            self.assumptions += self._motion.assumptions()

    def contents(self, export: bytes) -> dict[str, bytes]:
        """Each file by its name in the folder, given the policy's ordinary export."""
        motions = {self._motion.name: self._motion.encode()} if self._motion else {}
        network = for_controller(export, *self._sizes, self._wiring.contract.action_clip or math.inf)
        return {CONFIG: signed(encode(self._config, self._wiring.driven), motions), NETWORK: network, **motions}

    def rehearse(self, folder: Path, policy: Policy) -> float:
        """Plays the files in a folder beside the policy. Returns the largest difference of a target, in rad.

        Raises UsageError if they do not act alike.
        """
        resolved = self._resolved
        noiseless = {**resolved.task(), "observation_noise": {}, "observation_bias": {}, "sensor_noise": "none"}
        env = cast("RebuiltEnv", resolved.make_env(task=noiseless, num_envs=1, threads=1))
        with contextlib.closing(env), torch.no_grad():
            clip = self._motion.read_back(folder) if self._motion else None
            controller = Controller(folder, resolved.job.eval.limits, clip)
            rehearsal = Rehearsal(controller, policy, env, self._wiring.motor_order())
            rehearsal.check_settings()
            rehearsal.check_clips()
            return rehearsal.play(self._ranges)


def _command_ranges(rebuilt: RebuiltTask) -> dict[str, Sequence[float]]:
    """Training's, where the run tells them. A test at one high speed must not become the robot's only command."""
    is_assumed = rebuilt.saved.sources.get("commands", "assumed") == "assumed"
    commands = as_tree(rebuilt.contract if is_assumed else rebuilt.saved.contract)["commands"] or {}
    return {axis: commands[axis] for axis in AXES if axis in commands}

"""What ONNX and TorchScript files share: they hold no task, so that comes from the run in which they lie."""

from __future__ import annotations

import contextlib
import math
import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Callable

import yaml

from isaac_eval.errors import UsageError
from isaac_eval.formats.training_curve import TrainingCurve
from isaac_eval.settings import Job
from isaac_eval.spaces import Continuous, EnvSpec
from isaac_eval.trainers.our_exports import FOLDER
from isaac_eval.trainers.protocol import RunConfig
from isaac_eval.trainers.recognition import saved_configs
from isaac_eval.trainers.registry import is_trainers_config, owner_of_run, whole_run
from isaac_eval.trainers.rsl_rl.agent import flat_agent, recognises_config
from isaac_eval.trainers.run_task import RunTask, check_named_config, find_task
from isaac_eval.trees import Tree, lookup

if TYPE_CHECKING:
    from isaac_eval.policy.exported import Export
    from isaac_eval.policy.policy import Policy
    from isaac_eval.policy.weights import ActorWeights


@dataclass(frozen=True)
class ExportConfig(RunConfig):
    """The run of an exported policy."""

    clip_actions: float  # rsl_rl's wrapper applies it, so its exports lack it
    trainer_settings: Tree
    registered: Tree
    parts: Tree = field(default_factory=dict)  # what it takes of a project's env, unless just the actor's observation

    def policy_settings(self) -> dict[str, object]:
        return {"trainer": "export", "clip_actions": self.clip_actions, **self.trainer_settings}

    @property
    def action_clip(self) -> float:
        return self.clip_actions

    def env_settings(self) -> Tree:
        return {**self.trainer_settings, "parts": self.parts} if self.parts else self.trainer_settings

    def input_names(self, weights: ActorWeights) -> list[str]:
        """What the file calls the observations that it takes."""
        return ["observations"]

    def registered_env(self) -> Tree:
        return self.registered

    def exported_policy(self, open_export: Callable[[ActorWeights], Export], spec: EnvSpec, slots: int) -> Policy:
        from isaac_eval.policy.exported import ExportedPolicy

        space, bounds = spec.action_space, None
        if isinstance(space, Continuous) and self.clip_actions < math.inf:
            bounds = Continuous.symmetric(len(space.low), self.clip_actions)
        return ExportedPolicy(open_export, spec, bounds, slots)


def surroundings(run: Path, job: Job) -> tuple[str, str, str, Tree, Path | None, float, Tree, Tree]:
    """The fields of an ExportConfig, from the configs around the export."""
    check_named_config(job, is_trainers_config)
    given: list[tuple[Path | None, Tree]] = [(None, yaml.full_load(job.inline_config))] if job.inline_config else []
    for path, document in given or saved_configs(Path(job.run_config or run), job):
        if recognises_config(document):  # read here, since rsl_rl's reader refuses the networks that need an export
            return (*find_task(run, job, path), path, *_rsl_rl_rules(flat_agent(document), path), {})
    if (owner := owner_of_run(run, job)) and not owner.is_export:
        with contextlib.suppress(UsageError):  # such as a network that only its export can run
            own = owner.load_config(run, whole_run(run, job))
            task = RunTask(own.origin, own.simulator, own.task_name, own.task)
            return (*task, own.path, math.inf, own.env_settings(), own.registered_env())
    return (*find_task(run, job, Path(job.run_config) if job.run_config else None), None, math.inf, {}, {})


def _rsl_rl_rules(agent: Tree, path: Path | None) -> tuple[float, Tree]:
    clip = agent.get("clip_actions") or math.inf
    roles = (lookup(agent, f"obs_groups.{role}") for role in ("student", "actor", "policy"))
    groups: object = next(filter(None, roles), [])
    if not (isinstance(clip, (int, float)) and clip > 0 and isinstance(groups, list)):
        raise UsageError(f"{path or 'The config'} has a bad clip_actions or obs_groups. Mend a copy, for run_config=.")
    return float(clip), {"observation_groups": list(map(str, groups)), "preferred_group": "actor"}


def epoch_in(name: str) -> int:
    """The number that ends a file's name, or 0."""
    match = re.search(r"_(\d{1,18})\.\w+$", name)
    return int(match[1]) if match else 0


def no_curve(run: Path) -> TrainingCurve:
    """An empty curve, since an export does not say how its epoch lies on a trainer's charts."""
    return TrainingCurve(run / FOLDER, "reward")

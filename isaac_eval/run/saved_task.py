"""A run's task as it was saved, played by a simulator that has it."""

from __future__ import annotations

import logging
from dataclasses import dataclass
from typing import Mapping

from isaac_eval.envs import registry
from isaac_eval.settings import EPISODE_LIMIT
from isaac_eval.tasks.registry import default_settings, task_names
from isaac_eval.tasks.settings import defaults_for, refuse_unread
from isaac_eval.tasks.variants import with_variant
from isaac_eval.trainers.protocol import RunConfig
from isaac_eval.trees import Tree, fingerprint, flatten, lookup, merge, merge_strictly, override

log = logging.getLogger(__name__)

# Settings that say where and how large training ran, and not what the task is.
_INCIDENTAL = {"numEnvs", "num_envs", "device", "seed", "log_dir", "use_gpu", "use_gpu_pipeline", "ray_config"}
_INCIDENTAL |= {"num_threads", "num_subscenes", "worker_thread_count"}


@dataclass(frozen=True)
class SavedTask:
    """The PlayedTask of a run in its own simulator.

    Of its settings, nothing but the length of an episode is known to be no part of the wiring.
    """

    config: RunConfig
    simulator: str
    changes: Mapping[str, object]  # eval.task

    @property
    def digest(self) -> str:
        settings = self._essential_settings()
        if registry.has_new_episode_rules(self.simulator, self.tree(), self.config.task_name):
            settings["episode rules"] = 2
        return fingerprint(settings)

    @property
    def wiring(self) -> Tree:
        return {key: value for key, value in self._essential_settings().items() if not self.is_test_key(key)}

    def _essential_settings(self) -> Tree:
        return {key: value for key, value in flatten(self.tree()).items() if not _INCIDENTAL & set(key.split("."))}

    def is_test_key(self, key: str) -> bool:
        return bool(EPISODE_LIMIT.search(key))

    @property
    def _is_built_in(self) -> bool:
        return self.simulator == "mujoco" and self.config.task_name in task_names()

    def tree(self, more: Mapping[str, object] | None = None, prefix: str = "eval.task.") -> Tree:
        saved, changeable = self._as_trained()
        tree = saved
        for changes, spelt in ((self.changes, "eval.task."), (more or {}, prefix)):
            merge_strictly(changeable, changes, spelt)
            if changes and self._is_built_in:
                refuse_unread(self.config.task_name, saved, self.config.origin, changes, spelt)
            tree = override(tree, changes)
        return tree

    def _as_trained(self) -> tuple[Tree, Tree]:
        """The task as it was trained, and those of its settings that reach the env, and so can be changed."""
        config = self.config
        if self.simulator == "rl_games" and config.origin != "rl_games":
            # The run has a task of its own, and is scored in the env that its trainer knows by name all the same.
            registered = config.registered_env()
            groups = {key: value for key, value in registered.items() if isinstance(value, dict)}
            return {**config.task, **registered}, groups
        if self.simulator == "gymnasium":  # an env's arguments are its own to check
            given = lookup(self.changes, "env.kwargs")
            unset = dict.fromkeys(given) if isinstance(given, dict) else {}
            return config.task, merge({"env": {"kwargs": unset}}, config.task)
        if not self._is_built_in:
            return config.task, config.task
        saved = with_variant(config.task_name, config.task, config.simulator)
        return saved, merge(defaults_for(config.task_name, saved, config.origin), saved)

    def assumptions(self) -> list[str]:
        if self.simulator != "mujoco" or self.config.simulator == "mujoco":
            return []
        return [
            f"The physics differs from the run's own: it was trained in {registry.title(self.config.simulator)}, and "
            f"is scored on the built-in {self.config.task_name} in MuJoCo. Scores can be compared with each other, "
            "but not with its training reward."
        ]

    def explain(self) -> None:
        for assumption in self.assumptions():
            log.warning("%s", assumption)
        saved, changed = flatten(self.config.task), flatten(self.changes)
        for key, default in flatten(default_settings(self.config.task_name) if self._is_built_in else {}).items():
            if saved.get(key, default) != default and key not in changed:
                log.info("  task.%s is %s, as the run saved it; the task's default is %s.", key, saved[key], default)

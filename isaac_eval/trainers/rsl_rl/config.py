"""A run of rsl_rl: its task, its actor's layout, and what its config adds to that."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

from isaac_eval.errors import UsageError
from isaac_eval.spaces import ActionSpace, Continuous, EnvSpec, ObservationShape
from isaac_eval.trainers.protocol import RunConfig, Training
from isaac_eval.trainers.rsl_rl.activation import Trial, assumption
from isaac_eval.trainers.rsl_rl.agent import ActorSettings
from isaac_eval.trainers.rsl_rl.weights import Layout, actor_weights
from isaac_eval.trees import Tree, flatten, lookup

if TYPE_CHECKING:
    from isaac_eval.formats.checkpoint import Checkpoint
    from isaac_eval.policy.policy import Policy
    from isaac_eval.policy.weights import ActorWeights

_NOT_THE_RECIPE = {"seed", "device", "experiment_name", "run_name", "resume", "load_run", "load_checkpoint", "logger"}
_WITH_GROUPS = ("isaaclab", "mjlab", "rsl_rl", "")  # simulators; the last builds no env


@dataclass(frozen=True)
class RslRlConfig(RunConfig):
    """A run of rsl_rl."""

    agent: Tree  # empty if the run saved none
    layout: Layout
    actor: ActorSettings
    overruled: str = ""  # the config's activation, where the user gave another
    knows_activation: bool = True  # from the user, the config or an export
    trial: Trial | None = None  # which chose the activation, where that is not known
    doubt: str = ""  # why its project's network may be another than ours

    def with_activation(self, name: str) -> RslRlConfig:
        return replace(self, actor=self.actor._replace(activation=name))

    def with_trial(self, trial: Trial) -> RslRlConfig:
        return replace(self.with_activation(trial.activation), trial=trial)

    def policy_settings(self) -> dict[str, object]:
        return {"trainer": "rsl_rl", **self.actor._asdict()}

    def network_settings(self) -> dict[str, object]:
        return self.layout._asdict()

    def assumptions(self) -> list[str]:
        activation, doubts = self.actor.activation, [self.doubt] if self.doubt else []
        if self.overruled:
            return [f"activation={activation} is used, although {self.path or 'the config'} has {self.overruled}."]
        return doubts if self.knows_activation else [*doubts, assumption(activation)]

    @property
    def action_clip(self) -> float:
        return self.actor.clip_actions

    def check_buildable(self) -> None:
        if len(self.actor.groups) > 1 and self.simulator not in _WITH_GROUPS:
            raise UsageError(
                f"This actor joins the observation groups {', '.join(self.actor.groups)}, and a {self.simulator} env "
                "has none. Score it in its own VecEnv: simulator=rsl_rl task=module:function imports=[module]."
            )

    def build_policy(self, spec: EnvSpec, sigma: float | None = None, slots: int = 1) -> Policy:
        from isaac_eval.trainers.rsl_rl.policy import build_policy

        space = spec.action_space
        count = len(space.low) if isinstance(space, Continuous) else "discrete"
        if (spec.observation_shape, count) != ((self.layout.inputs,), self._action_count):
            raise UsageError(
                f"This policy takes {self.layout.inputs} observations and gives {self._action_count} continuous "
                f"actions, but the env has observations of shape {spec.observation_shape} and {count} actions. "
                "Check task=, and the obs_groups in the run's config."
            )
        return build_policy(self.layout, self.actor, spec, sigma, slots)

    def actor_weights(self, checkpoint: Checkpoint) -> ActorWeights:
        return actor_weights(checkpoint)

    def spaces(self, weights: ActorWeights) -> tuple[ObservationShape, ActionSpace]:
        return (self.layout.inputs,), Continuous.symmetric(self._action_count, self.actor.clip_actions)

    @property
    def _action_count(self) -> int:
        return self.layout.outputs if self.layout.std_key else self.layout.outputs // 2

    @property
    def training(self) -> Training:
        seed, envs, device = self.agent.get("seed"), lookup(self.task, "scene.num_envs"), self.agent.get("device")
        recipe = {
            key: value
            for key, value in flatten(self.agent, "agent.").items()
            if key.split(".")[1] not in _NOT_THE_RECIPE and not key.startswith("agent.runner.")
        }
        return Training(
            seed if isinstance(seed, int) else None,
            envs if isinstance(envs, int) else None,
            device if isinstance(device, str) else None,
            recipe=recipe,
        )

    def env_settings(self) -> Tree:
        return {"observation_groups": list(self.actor.groups), "preferred_group": self.layout.role}

"""What rsl_rl's config says of the actor, beyond what its weights tell."""

from __future__ import annotations

import math
import re
from typing import NamedTuple

from isaac_eval.errors import UsageError, suggest
from isaac_eval.trainers.rsl_rl.weights import ROLES, ForeignNetwork, Layout
from isaac_eval.trees import Tree

ACTIVATIONS = ("elu", "selu", "relu", "lrelu", "tanh", "sigmoid", "softplus", "gelu", "swish", "mish", "identity")
_STD_RANGE = (1e-6, 1e6)
_MODEL_CLASSES = r"(ActorCritic|StudentTeacher)(Recurrent)?|MLPModel|RNNModel"
_MODEL_KEYS = re.compile(
    r"class_name|activation|(actor_|student_)?(hidden_dims|obs_normalization)|(critic|teacher)_\w+|distribution_cfg"
    r"|init_noise_std|noise_std_type|state_dependent_std|stochastic|rnn_(type|hidden_dim|hidden_size|num_layers)"
)
_DISTRIBUTION_CLASSES = r"(Heteroscedastic)?GaussianDistribution"
_DISTRIBUTION_KEYS = re.compile(r"class_name|init_std|std_type|std_range|learn_std")


class ActorSettings(NamedTuple):
    """What decides an actor's actions, besides its weights."""

    activation: str  # empty if no config says
    clip_actions: float
    groups: tuple[str, ...]  # of observations, in the order in which they are joined; empty leaves it to the env
    std_is_log: bool
    std_range: tuple[float, float]


def flat_agent(document: Tree) -> Tree:
    """The config with its `runner` group at the top.

    1.0, and later versions' examples, keep some or all of it there.
    """
    return {**document, **_group(document, "runner")}


def recognises_config(document: Tree) -> bool:
    agent = flat_agent(document)
    return bool(_group(agent, "algorithm")) and any(_group(agent, role) for role in ROLES.values())


def actor_settings(agent: Tree, layout: Layout, source: str) -> ActorSettings:
    """Reads the actor's settings from the config.

    `agent` is empty for a run without a config. Raises UsageError, or ForeignNetwork if it is not these weights'.
    """
    # Isaac Lab saves the sections of every version, and leaves those of the others empty.
    role = next((role for role in (layout.role, *ROLES.values()) if _group(agent, role)), layout.role)
    model = _group(agent, role)
    distribution = _group(model, "distribution_cfg")
    _check_known(
        {"class_name": agent.get("policy_class_name"), **model}, _MODEL_CLASSES, _MODEL_KEYS, f"{source}: {role}"
    )
    _check_known(distribution, _DISTRIBUTION_CLASSES, _DISTRIBUTION_KEYS, f"{source}: {role}.distribution_cfg")
    _check_agreement(agent, model, layout, source)

    std_type = distribution.get("std_type") or model.get("noise_std_type") or "scalar"
    clip, std_range = agent.get("clip_actions"), distribution.get("std_range") or _STD_RANGE
    groups = _group(agent, "obs_groups").get(role) or ()
    for key, value, is_valid in (
        ("the type of std", std_type, std_type in ("scalar", "log")),
        ("clip_actions", clip, clip in (None, {}) or (_is_number(clip) and clip > 0)),
        ("std_range", std_range, _is_list(std_range) and len(std_range) == 2 and all(map(_is_number, std_range))),
        (f"obs_groups.{role}", groups, _is_list(groups) and all(isinstance(name, str) for name in groups)),
    ):
        if not is_valid:
            raise UsageError(f"{source}: {key} cannot be {value!r:.60}. Mend it in a copy, and use run_config=FILE.")
    activation = str(model.get("activation") or "").lower()
    if activation == "crelu":  # a CELU, which is an ELU; but in 1.0 a ReLU
        activation = "relu" if "policy_class_name" in agent else "elu"
    return ActorSettings(
        activation,
        float(clip or math.inf),
        tuple(groups),
        layout.std_key == "log_std" if layout.std_key else std_type == "log",
        (max(float(std_range[0]), _STD_RANGE[0]), float(std_range[1])),
    )


def check_activation(name: str) -> None:
    if name == "crelu":
        raise UsageError("crelu is relu in rsl_rl 1.0, and elu from 2.2 on. Give one of those as activation=.")
    if name not in ACTIVATIONS:
        raise UsageError(f"rsl_rl has no activation {name:.60}. {suggest(name, ACTIVATIONS)}")


def _check_known(section: Tree, classes: str, keys: re.Pattern[str], place: str) -> None:
    name = section.get("class_name")
    if name and not re.fullmatch(rf"(rsl_rl(\.\w+)*[.:])?({classes})", str(name)):
        raise UsageError(
            f"{place} is of the class {name!s:.80}, which cannot be rebuilt here. "
            "Export the policy to ONNX with its own code, and score that file."
        )
    for key, value in section.items():
        if value and not keys.fullmatch(str(key)):
            raise UsageError(
                f"{place}.{key!s:.80} is no setting of rsl_rl's own networks. Export the policy to ONNX with its own "
                "code, and score that file; or if the key changes no action, leave it out of a copy for run_config=."
            )


def _check_agreement(agent: Tree, model: Tree, layout: Layout, source: str) -> None:
    """Refuses a config of another network, whose activation or clip might differ too without any weight showing it."""
    prefixes = ("", "actor_", "student_")
    for widths in (model.get(f"{prefix}hidden_dims") for prefix in prefixes):
        # rsl_rl takes -1 for the width of the input.
        if widths and _is_list(widths) and -1 not in widths and tuple(widths) != layout.hidden:
            raise ForeignNetwork(
                f"wrong network: its hidden layers are {list(layout.hidden)}, where {source} has {list(widths)}"
            )
    switches = [*(model.get(f"{prefix}obs_normalization") for prefix in prefixes), agent.get("empirical_normalization")]
    normalises = next((switch for switch in switches if isinstance(switch, bool)), False)
    if normalises and not layout.is_normalised:
        raise ForeignNetwork(f"no normaliser: {source} normalises observations, but the file has no statistics")
    predicts_std = model.get("state_dependent_std") is True or "Heteroscedastic" in str(model.get("distribution_cfg"))
    if not layout.std_key and not (predicts_std and layout.outputs % 2 == 0):
        raise ForeignNetwork(
            "wrong network: it has no std, and no config says that its last layer gives one. "
            "Name the run's config with run_config=FILE"
        )


def _group(tree: Tree, key: str) -> Tree:
    return tree[key] if isinstance(tree.get(key), dict) else {}


def _is_number(value: object) -> bool:
    return type(value) in (int, float)


def _is_list(value: object) -> bool:
    return isinstance(value, (list, tuple))

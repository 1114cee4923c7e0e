"""The part of a checkpoint that acts, under one set of names for every version, and the network that it implies."""

from __future__ import annotations

import re
from typing import Mapping, NamedTuple, Protocol, TypeVar

from isaac_eval.errors import InvalidCheckpoint
from isaac_eval.formats.checkpoint import Checkpoint
from isaac_eval.policy.weights import ActorWeights, check_finite

# The state dicts that can hold an actor, and what a config calls that actor and its observations.
ROLES = {"student_state_dict": "student", "actor_state_dict": "actor", "model_state_dict": "policy"}
NORMALISER = "obs_norm_state_dict"  # in 2.x; later versions keep it inside the actor
MEAN, SPREAD = "normaliser._mean", "normaliser._std"

_WRAPPERS = re.compile(r"^((_orig_mod|module)\.)+|(?<=\.)_orig_mod\.")
_NEVER_ACTS = re.compile(r"(critic|teacher)[._]|memory_[ct]\.|(\w+_)?obs_normalizer\.(_var|count)$")
_RENAMED = {
    r"(?:actor|student|mlp)\.(\d{1,4}\.(?:weight|bias))": r"mlp.\1",
    r"(?:memory_[as]|rnn)\.rnn\.((?:weight|bias)_[ih]h_l\d{1,4})": r"rnn.\1",
    r"(?:actor_|student_)?obs_normalizer\.(_mean|_std)": r"normaliser.\1",
    r"(?:distribution\.)?(std|log_std)(?:_param)?": r"\1",
}


class ForeignNetwork(InvalidCheckpoint):
    """A whole file, whose network is not one that we can rebuild, or not the config's."""


class _Shaped(Protocol):
    @property
    def shape(self) -> tuple[int, ...]: ...


Entry = TypeVar("Entry", bound=_Shaped)


class Memory(NamedTuple):
    """An actor's LSTM or GRU."""

    units: int
    depth: int
    is_lstm: bool


class Layout(NamedTuple):
    """All of a network that its weights tell."""

    role: str
    inputs: int
    is_normalised: bool
    memory: Memory | None
    hidden: tuple[int, ...]
    outputs: int
    std_key: str  # std or log_std; empty where the last layer gives more than the mean


def acting_entries(groups: Mapping[str, Mapping[str, Entry]]) -> tuple[str, dict[str, Entry]]:
    """The actor's role, and its tensors by our names. Raises InvalidCheckpoint."""
    group = next((group for group in ROLES if group in groups), None)
    if not group:
        raise InvalidCheckpoint(f"not a checkpoint: it has none of rsl_rl's {', '.join(ROLES)}")
    for other in sorted(groups.keys() - {group, NORMALISER}):
        raise _unknown(other)
    saved = {_WRAPPERS.sub("", key): entry for key, entry in groups[group].items()}
    saved.update({f"obs_normalizer.{key}": entry for key, entry in groups.get(NORMALISER, {}).items()})
    entries: dict[str, Entry] = {}
    for key, entry in saved.items():
        if _NEVER_ACTS.match(key):
            continue
        name = next((match.expand(new) for old, new in _RENAMED.items() if (match := re.fullmatch(old, key))), "")
        if not name or name in entries:
            raise _unknown(key)
        entries[name] = entry
    return ROLES[group], entries


def layout_of(groups: Mapping[str, Mapping[str, Entry]]) -> Layout:
    """The network that a checkpoint's tensors imply.

    Raises InvalidCheckpoint. Whether the sizes fit each other is checked when the weights are staged.
    """
    role, entries = acting_entries(groups)
    matrices = {key: entry.shape for key, entry in entries.items() if len(entry.shape) == 2 and all(entry.shape)}
    linears: list[tuple[int, ...]] = []
    while (key := f"mlp.{2 * len(linears)}.weight") in matrices:
        linears.append(matrices[key])
    for key in entries:  # such as a LayerNorm, or what follows a Dropout
        if key.startswith("mlp.") and int(key.split(".")[1]) not in range(0, 2 * len(linears), 2):
            raise _unknown(f"layer {key[len('mlp.') :]}")
    if not linears:
        raise InvalidCheckpoint("not a checkpoint: its actor has no layers")
    inputs, memory = linears[0][1], None
    if "rnn.weight_ih_l0" in matrices and "rnn.weight_hh_l0" in matrices:
        inputs, (gates, units) = matrices["rnn.weight_ih_l0"][1], matrices["rnn.weight_hh_l0"]
        if gates not in (3 * units, 4 * units):
            raise _unknown("recurrent layer, which is neither an LSTM nor a GRU,")
        memory = Memory(units, sum(key.startswith("rnn.weight_hh") for key in entries), gates == 4 * units)
    *hidden, outputs = (shape[0] for shape in linears)
    std_key = next((key for key in ("std", "log_std") if key in entries), "")
    return Layout(role, inputs, MEAN in entries, memory, tuple(hidden), outputs, std_key)


def actor_weights(checkpoint: Checkpoint) -> ActorWeights:
    """The checkpoint's tensors that act, under our names. Raises InvalidCheckpoint."""
    layout_of(checkpoint.groups)  # names what cannot be rebuilt
    arrays = acting_entries(checkpoint.groups)[1]
    for key, array in arrays.items():
        check_finite(key, array)
    if MEAN not in arrays or SPREAD not in arrays:
        return ActorWeights.of(arrays)
    mean, std = arrays[MEAN].ravel(), arrays[SPREAD].ravel()  # saved as one row
    if (std < 0).any():
        raise InvalidCheckpoint("corrupt: its normaliser holds a negative standard deviation")
    return ActorWeights.of({**arrays, MEAN: mean, SPREAD: std}, {"": (mean, std.astype("float64") ** 2)})


def _unknown(part: str) -> ForeignNetwork:
    return ForeignNetwork(
        f"wrong network: its {part[:80]} is no part of rsl_rl's MLP, LSTM or GRU actors, and only those can be "
        "rebuilt. Name its Isaac Gym project with source=, or export the policy to ONNX and score that file"
    )

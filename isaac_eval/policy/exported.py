"""A policy that was exported whole. Each file may hold another network.

It runs in a runtime of its own. On a GPU, a standard network that is recognised in it runs as a Program instead. On the
CPU that would gain nothing, and would round differently, so that an export's stored scores could not be repeated.
"""

from __future__ import annotations

import functools
import logging
from dataclasses import dataclass
from typing import Callable, Hashable, NamedTuple, Optional, Sequence, Tuple

import torch
from torch import Tensor

from isaac_eval.errors import InvalidCheckpoint, UsageError
from isaac_eval.policy.policy import Policy, StagedWeights
from isaac_eval.policy.program import NotStandard, Program, ProgramNetwork, Recognised
from isaac_eval.policy.weights import ActorWeights
from isaac_eval.spaces import Continuous, Discrete, EnvSpec, Observation, head_width

log = logging.getLogger(__name__)

# (observation, state, action mask) -> (actions, next state). Each part of a state is (layers, rows, units).
Forward = Callable[[Observation, Sequence[Tensor], Optional[Tensor]], Tuple[Tensor, Sequence[Tensor]]]

_PROBE_ROWS = 5
_PROBE_STEPS = 2
_TOLERANCE = 1e-4  # float32 sums in another order at another batch size
_CHECKED_ROWS = 48
_CHECKED_DECADES = (-2, 4)  # of the observations' spread, which has to reach any clip
_ORDINARY_SPREAD = 10.0  # beyond it, the tolerance grows with the spread


class Export(NamedTuple):
    """An exported file, opened in its runtime."""

    forward: Forward  # acts as it was exported
    rows: int  # a batch size that `forward` is known to take
    widened: Forward | None  # may take any batch size; it is used only if it gives the actions of `forward`
    state_shapes: Sequence[tuple[int, int]]  # (layers, units)
    module: torch.nn.Module | None = None  # if that is all there is to it, so that it can be traced
    vectorised: Forward | None = None  # a second way to take any batch size, for where `widened` fails
    recognise: Callable[[int], Recognised] | None = None  # for observations of this width; it raises NotStandard


@dataclass(frozen=True, eq=False)
class _StagedExport(StagedWeights):
    export: Export
    spec: EnvSpec

    @functools.cached_property
    def recognised(self) -> tuple[Program, list[Tensor]] | None:
        """Its Program and the content of that network's buffers, if they give the actions of its own runtime."""
        try:
            with torch.no_grad():
                return _checked_program(self.export, self.spec)
        except Exception as error:  # whatever a stranger's graph makes fail, its own runtime still plays it
            log.debug("The export plays in its own runtime: %r", error)
            return None

    @property
    def form(self) -> Hashable:
        return self.recognised[0] if self.recognised else None


class _ExportedNetwork:
    """A SlottedNetwork without buffers of its own. It is handed each export whole, or the network recognised in it."""

    def __init__(self, spec: EnvSpec) -> None:
        shape, actions = spec.observation_shape, head_width(spec.action_space)
        self.buffers: list[Tensor] = []
        self.shapes = {**(shape if isinstance(shape, dict) else {"": shape}), "action": (actions,)}
        self.export: Export | None = None
        self.module: torch.nn.Module | None = None  # the tracer looks for it here
        self.recognised: ProgramNetwork | None = None
        self.noise: Tensor | None = None  # unused, since an export gives only its mean actions
        self._spec = spec

    @property
    def capturable(self) -> bool:
        return self.recognised is not None

    def stage(self, weights: ActorWeights) -> list[Tensor]:
        return []

    def initial_state(self, rows: int) -> list[Tensor]:
        return _cleared(self.export, rows, self._spec.device) if self.export else []

    def forward(
        self, observation: Observation, state: Sequence[Tensor], mask: Tensor | None, deterministic: bool
    ) -> tuple[Tensor, Sequence[Tensor]]:
        if self.recognised:
            return self.recognised.forward(observation, state, mask, deterministic)
        assert self.export
        try:
            with torch.no_grad():
                actions, state = _any_batch(self.export)(observation, state, mask)
        except InvalidCheckpoint as error:  # it passed its trial, and fails on what it observes now
            raise UsageError(f"This exported policy cannot be played on ({error}). Remove it from the run.") from None
        if isinstance(self._spec.action_space, Continuous):
            return actions.float(), state
        return actions.long().flatten() if isinstance(self._spec.action_space, Discrete) else actions.long(), state


class ExportedPolicy(Policy):
    """A Policy whose weights are a whole file, which is tried out before it acts.

    `open_export` may raise InvalidCheckpoint. Observations reach the file unscaled, after the env's clip.
    With several slots, it takes only weights of one form, which is not None.
    """

    network: _ExportedNetwork

    def __init__(
        self,
        open_export: Callable[[ActorWeights], Export],
        spec: EnvSpec,
        action_bounds: Continuous | None,
        slots: int = 1,
    ) -> None:
        super().__init__(
            _ExportedNetwork(spec),
            spec,
            uses_masks=not isinstance(spec.action_space, Continuous),
            action_bounds=action_bounds,
            scales_bytes=False,
            can_sample=False,
        )
        self.form = None
        self._open = open_export
        self._slots = slots
        self._recognises = slots > 1 or _is_on_a_gpu(spec)
        self._spec = spec

    @property
    def is_traceable(self) -> bool:
        return self.network.module is not None and not self.uses_masks

    def stage(self, weights: ActorWeights) -> StagedWeights:
        try:
            with torch.no_grad():
                staged = _StagedExport(weights.digest, [], self._tried(self._open(weights)), self._spec)
        except (InvalidCheckpoint, MemoryError):
            raise
        except Exception as error:  # each runtime raises kinds of its own
            cause = " ".join(str(error).strip().splitlines()[-1:])[:200]
            raise InvalidCheckpoint(
                f"wrong network: it does not run on observations of shape {self._spec.observation_shape} ({cause})"
            ) from None
        self._program_of(staged)  # found out now, so that a swap does not wait for it
        return staged

    def stand_in(self) -> StagedWeights:
        """Weights that give fixed actions, by which the rest of a step can be timed before there is any file."""
        spec, space = self._spec, self._spec.action_space
        if isinstance(space, Continuous):
            action = torch.linspace(-0.3, 0.3, len(space.low), device=spec.device)
        else:
            action = torch.zeros(1 if isinstance(space, Discrete) else len(space.choices), device=spec.device)

        def forward(
            observation: Observation, state: Sequence[Tensor], mask: Tensor | None
        ) -> tuple[Tensor, list[Tensor]]:
            return action.repeat(_rows(observation), 1), []

        return _StagedExport("", [], Export(forward, 1, forward, []), spec)

    def load(self, staged: StagedWeights) -> None:
        assert isinstance(staged, _StagedExport)
        network = self.network
        network.export, network.module = staged.export, staged.export.module
        program, tensors = self._program_of(staged)
        if program is None or program != self.form:
            network.recognised = ProgramNetwork(program, self._spec.device, self._slots) if program else None
            network.buffers = network.recognised.buffers if network.recognised else []
            self.form, self.state = program, []
        super().load(StagedWeights(staged.digest, tensors))

    def load_slot(self, staged: StagedWeights, slot: int) -> None:
        assert isinstance(staged, _StagedExport)
        if self._slots == 1:
            self.load(staged)
            return
        assert staged.recognised
        assert staged.form == self.form
        super().load_slot(StagedWeights(staged.digest, staged.recognised[1]), slot)

    def act(self, observation: Observation, mask: Tensor | None = None, deterministic: bool = True) -> Tensor:
        self.state = self.state or self.network.initial_state(_rows(observation))
        return super().act(observation, mask, deterministic)

    def _program_of(self, staged: _StagedExport) -> tuple[Program | None, list[Tensor]]:
        return staged.recognised if self._recognises and staged.recognised else (None, [])

    def _tried(self, export: Export) -> Export:
        """Tries the export out. It loses `widened` if that fails, or lets one row's action depend on another's."""
        narrow = export._replace(widened=None)
        expected = self._probe(narrow)
        self._check_actions(expected[0])
        if not all(map(torch.equal, self._probe(narrow), expected)):
            raise InvalidCheckpoint(
                "unsupported: it gives other actions when it is given the same observations again, so it draws random "
                "numbers or hides a state. Export its mean actions, with any state as an input"
            )
        ways = filter(None, (export.widened, export.vectorised))
        wide = (export._replace(forward=way, widened=way) for way in ways)  # which frees the session for one row
        return next((each for each in wide if self._gives(each, expected)), narrow)

    def _gives(self, export: Export, expected: Sequence[Tensor]) -> bool:
        try:
            pairs = list(zip(self._probe(export), expected))
        except Exception:  # such as a reshape to the batch size of the export
            return False
        return all(a.shape == b.shape and torch.allclose(a, b, _TOLERANCE, _TOLERANCE) for a, b in pairs)

    def _probe(self, export: Export) -> list[Tensor]:
        random, shapes = torch.Generator().manual_seed(0), self._spec.observation_shape

        def draw(shape: tuple[int, ...]) -> Tensor:
            return torch.rand(_PROBE_ROWS, *shape, generator=random, device="cpu").to(self._spec.device)

        outputs: list[Tensor] = []
        state: Sequence[Tensor] = _cleared(export, _PROBE_ROWS, self._spec.device)
        for _ in range(_PROBE_STEPS):
            observation = {key: draw(own) for key, own in shapes.items()} if isinstance(shapes, dict) else draw(shapes)
            actions, state = _any_batch(export)(observation, state, None)
            outputs += [actions, *state]
        if not all(part.isfinite().all() for part in outputs):
            raise InvalidCheckpoint("not finite: it gives NaN or infinite values for ordinary observations")
        return outputs

    def _check_actions(self, actions: Tensor) -> None:
        space, shape = self._spec.action_space, tuple(actions.shape[1:])
        if isinstance(space, Continuous):
            fits = actions.is_floating_point() and shape == (len(space.low),)
        else:
            shapes = [(), (1,)] if isinstance(space, Discrete) else [(len(space.choices),)]
            fits = not actions.is_floating_point() and shape in shapes
        if not fits or len(actions) != _PROBE_ROWS:
            raise InvalidCheckpoint(
                f"wrong network: it gives {actions.dtype} of shape {shape}, where the env takes {space}"
            )


def _is_on_a_gpu(spec: EnvSpec) -> bool:
    return spec.device != "cpu"


def _checked_program(export: Export, spec: EnvSpec) -> tuple[Program, list[Tensor]]:
    """Raises NotStandard unless a network is recognised, and acts as the export's own runtime does."""
    shape = spec.observation_shape
    if isinstance(shape, dict) or len(shape) != 1 or not isinstance(spec.action_space, Continuous):
        raise NotStandard("observations that are not flat, or actions that are not continuous")
    if not export.recognise:
        raise NotStandard("memory in its attributes")
    found = export.recognise(shape[0])
    network = ProgramNetwork(found.program, "cpu")
    tensors = network.stage(found.weights)
    network.buffers[0].copy_(tensors[0])

    random = torch.Generator().manual_seed(0)
    spreads = torch.logspace(*_CHECKED_DECADES, _CHECKED_ROWS, device="cpu")[:, None]
    state: Sequence[Tensor] = network.initial_state(_CHECKED_ROWS)
    for _ in range(_PROBE_STEPS):
        observation = spreads * torch.randn(_CHECKED_ROWS, *shape, generator=random, device="cpu")
        actions, after = network.forward(observation, state, None, True)
        expected, state = _any_batch(export)(
            observation.to(spec.device), [part.to(spec.device) for part in state], None
        )
        state = [part.cpu() for part in state]
        if not all(_is_near(*pair, spreads) for pair in zip((actions, *after), (expected.cpu(), *state))):
            raise NotStandard("other outputs than the network that was recognised in it")
    return found.program, tensors


def _is_near(actual: Tensor, expected: Tensor, spreads: Tensor) -> bool:
    """Within the tolerance of each row's size. Sums of large numbers round coarsely, even if they cancel."""
    size = torch.maximum(expected.abs().amax(-1, keepdim=True), spreads / _ORDINARY_SPREAD).clamp(min=1.0)
    return actual.shape == expected.shape and bool(((actual - expected).abs() / size <= _TOLERANCE).all())


def _cleared(export: Export, rows: int, device: str) -> list[Tensor]:
    return [torch.zeros(layers, rows, units, device=device) for layers, units in export.state_shapes]


def _rows(observation: Observation) -> int:
    return len(next(iter(observation.values())) if isinstance(observation, dict) else observation)


def _any_batch(export: Export) -> Forward:
    def in_blocks(
        observation: Observation, state: Sequence[Tensor], mask: Tensor | None
    ) -> tuple[Tensor, Sequence[Tensor]]:
        rows, outputs = _rows(observation), []
        for start in range(0, rows, export.rows):
            block = [min(row, rows - 1) for row in range(start, start + export.rows)]  # the last row fills it up
            own = (
                {key: part[block] for key, part in observation.items()}
                if isinstance(observation, dict)
                else observation[block]
            )
            outputs.append(
                export.forward(own, [part[:, block] for part in state], None if mask is None else mask[block])
            )
        actions, states = zip(*outputs)
        if export.rows == 1 and actions[0].dim() == 1 and actions[0].is_floating_point():  # it has no batch axis
            actions = tuple(action[None] for action in actions)
        return torch.cat(actions)[:rows], [torch.cat(parts, dim=1)[:, :rows] for parts in zip(*states)]

    return export.widened or in_blocks

"""What a RunSpec asks of its task, whether a simulator has that task or it is rebuilt in MuJoCo."""

from __future__ import annotations

from typing import Mapping, Protocol

from isaac_eval.trees import Tree


class PlayedTask(Protocol):
    """A run's task with the changes of `eval.task`."""

    @property
    def digest(self) -> str:
        """The digest of all that decides an episode."""

    @property
    def wiring(self) -> Tree:
        """The part of the task that says how the policy is connected."""

    def tree(self, more: Mapping[str, object] | None = None, prefix: str = "eval.task.") -> Tree:
        """Its settings with these further changes, as an EnvRequest takes them. `prefix` is how the user spelt them."""

    def is_test_key(self, key: str) -> bool:
        """Whether a dotted key only says what the policy is put through."""

    def assumptions(self) -> list[str]:
        """All that was assumed or left out, and could change a score."""

    def explain(self) -> None:
        """Logs where the task came from, and its assumptions."""

"""What a task asks of its robot."""

from __future__ import annotations

from abc import ABC, abstractmethod
from typing import Callable, Iterator, Mapping, Sequence

from torch import Tensor

from isaac_eval.task_spec import TaskSpec
from isaac_eval.tasks.rebuilt.mdp.manoeuvres import Handover, Manoeuvre
from isaac_eval.tasks.rebuilt.mdp.robot_state import RobotState
from isaac_eval.tasks.rebuilt.mdp.robot_task import RobotTask
from isaac_eval.trees import Tree


class CommandTerm(ABC):
    """A family's command, with its starts, rewards, terminations, metrics, controls and markers.

    Apart from `__init__`, `steer`, `deployment` and `manoeuvres`, its methods may be replayed as a graph, under the
    rules of `Task`. Every tensor has a row for each env.
    """

    names: Sequence[str]  # of the command's numbers, as the observation `command` gives them
    spec: TaskSpec  # its controls, if it has any, are those same numbers
    # Terms that a contract's `rewards` may weigh, each as of the last `measure`.
    rewards: Mapping[str, Callable[[], Tensor]] = {}
    terminations: Mapping[str, Callable[[RobotState], Tensor]] = {}  # which hold besides the contract's own
    notes: Sequence[str] = ()  # whole sentences on what was assumed, or is in doubt

    def __init__(self, task: RobotTask) -> None:
        """A subclass makes its constants, random numbers and episode state here, and refuses unsound settings."""
        self.task = task
        self._steered: Tensor | None = None

    def start_state(self, qpos: Tensor, qvel: Tensor) -> tuple[Tensor, Tensor]:
        """The state in which a new episode begins. By default it is this one, which the contract's `reset` gives."""
        return qpos, qvel

    def start(self, envs: Tensor) -> None:  # noqa: B027 (optional)
        """Sets up the commands of a new episode where `envs` is True, and in no other row."""

    @abstractmethod
    def planned(self, robot: RobotState) -> Tensor:
        """(num_envs, names): the episode's own command for the coming step."""

    @abstractmethod
    def measure(self, robot: RobotState) -> None:
        """Takes in how well the step that has just ended followed `robot.command`."""

    @abstractmethod
    def metrics(self, terminated: Tensor) -> Mapping[str, Tensor]:
        """Each of `spec.metrics` for the episode so far."""

    @abstractmethod
    def actual(self, robot: RobotState) -> Tensor:
        """(num_envs, names): what the robot does, in the command's terms."""

    def markers(self, robot: RobotState) -> Tensor:
        """(num_envs, markers, 3), for `spec.markers`."""
        return robot.command.new_zeros(len(robot.command), 0, 3)

    def deployment(self) -> Tree:
        """What an export's metadata says about the command."""
        return {}

    def repairs(self) -> Iterator[tuple[Tree, str]]:
        """The changes that undo this family's own known mistakes, for `diagnose`, each with any evidence for it."""
        return iter(())

    def manoeuvres(self) -> Sequence[Manoeuvre]:
        """What a preflight plays."""
        return [Handover()]

    def steer(self, command: Sequence[float] | Sequence[Sequence[float]] | None) -> None:
        """Gives every robot this command, or each its own, in place of the planned one. None returns to that."""
        self._steered = None if command is None else self.task.tensor(command)

    def now(self, robot: RobotState) -> Tensor:
        """(num_envs, names): the command for the coming step."""
        return self.planned(robot) if self._steered is None else self._steered.expand_as(robot.command)


class ClipCommand(CommandTerm):
    """A command that plays a clip, which can be shown as a ghost and started anywhere."""

    @abstractmethod
    def ghost(self) -> Tensor:
        """(num_envs, nq): the configuration that each robot should have now."""

    @abstractmethod
    def start_at(self, step: int) -> int:
        """Makes later episodes start so many control steps in, as far as the clip allows. Returns that number."""

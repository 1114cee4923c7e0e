"""Keeps the scorer out of training's way, and measures what it costs."""

from __future__ import annotations

import math
import os
import threading
import time
from typing import TYPE_CHECKING, Callable, TypeVar

import psutil

from isaac_eval.cores import owns_session, physics_threads, seconds_kept_waiting
from isaac_eval.scoring.sharing.cpu_share import CpuShare
from isaac_eval.scoring.sharing.neighbours import Neighbours

if TYPE_CHECKING:
    from isaac_eval.run.spec import RunSpec
    from isaac_eval.spaces import EnvSpec

Outcome = TypeVar("Outcome")

_BEAT_SECONDS = 0.25
_NAP_SECONDS = 0.05
_REST_PER_WAIT = 4.0
_LEAVE_SECONDS = 0.05  # after about so long, Linux sees that a core is free
_CORES_FOR_BOTH = 1.5  # with so many to spare, a background thread takes little from a score
_SMALLEST_PICTURE = 32 * 32  # numbers in an observation


class Pace:
    """A scorer's one handle for giving way to training, and for showing its supervisor that it is alive.

    The Scorer holds it, and other parts are handed only the method that they need. `finish` and `wait_for_turn` may be
    called from any thread. `max_threads` caps those of CPU physics; 0 leaves that to the cores.
    """

    def __init__(self, beat: Callable[[], None] = lambda: None, max_threads: int = 0) -> None:
        self.finishing = threading.Event()  # training is over: score what is left without resting, then end
        self.gpu_seconds = 0.0
        self.is_urgent = False  # the newest checkpoint is being played
        self._beat = beat
        self._max_threads = max_threads
        self._last_beat = 0.0
        self._cpu: CpuShare | None = None  # once it gives way
        self._neighbours = Neighbours()
        self._away_until = 0.0  # from our cores, so that a neighbour can move there
        self._gpu_share = 1.0
        self._burst = (0.0, 0.0)  # when it began, and for how long we had been kept waiting by then

    def give_way(self, resolved: RunSpec, spec: EnvSpec) -> None:
        """Lowers the scorer's priority until training ends, as far as the run's settings and its env allow."""
        settings = resolved.job.eval
        # An OpenGL context, an Isaac simulator and perhaps a user's env belong to the thread that made them.
        shape = spec.observation_shape
        draws = resolved.job.capture_video or isinstance(shape, dict) or math.prod(shape) >= _SMALLEST_PICTURE
        movable = resolved.simulator == "mujoco" or (resolved.config.task_name == "Gymnasium" and not draws)
        # Ray's actors would all crowd onto the same half of their node.
        self.begin(settings.gpu_share, settings.idle_priority, not settings.ray, settings.cpu_share, movable)

    def begin(
        self, gpu_share: float, idle_priority: bool, confined: bool = True, cpu_share: float = 0.0, movable: bool = True
    ) -> None:
        """Keeps to these shares from now on, until `finish`. `movable`: any thread may step the simulator."""
        self._gpu_share = gpu_share
        if self._cpu and not movable:
            self._cpu.movable = False
        if idle_priority and not self._cpu and not self.finishing.is_set():
            self._cpu = CpuShare(cpu_share, confined, movable)
            self._start_burst()
            if self.finishing.is_set():  # in between
                self._cpu.reclaim()

    def finish(self) -> None:
        self.finishing.set()
        if self._cpu:
            self._cpu.reclaim()

    @property
    def threads(self) -> int:
        """How many threads CPU physics may use, as things are now."""
        cpu = self._cpu
        if cpu and cpu.is_starved:
            return 1
        return self._max_threads or physics_threads(confined=bool(cpu and cpu.confined and not cpu.is_reclaimed))

    def run(self, work: Callable[[], Outcome]) -> Outcome:
        """Runs the work on whichever thread gets CPU time. Long work should return once `is_on_wrong_thread`."""
        self._beat()  # however recent the last: a pool's watch for a hang begins with a turn's first
        return self._cpu.run(work) if self._cpu else work()

    @property
    def is_on_wrong_thread(self) -> bool:
        return bool(self._cpu and self._cpu.is_on_wrong_thread)

    def wait_for_turn(self, cancelled: threading.Event, patient_until: float) -> None:
        """For a background thread: wait while the scorer starves, and until then also for the newest checkpoint."""
        cpu = self._cpu
        while cpu and not cpu.is_reclaimed:
            would_delay = self.is_urgent and cpu.spare < _CORES_FOR_BOTH and time.monotonic() < patient_until
            is_away = time.monotonic() < self._away_until
            if not (cpu.is_starved or would_delay or is_away) or cancelled.wait(_BEAT_SECONDS):
                return

    def alive(self) -> None:
        if self._cpu:
            self._cpu.check_interrupted()
        now = time.monotonic()
        if now - self._last_beat >= _BEAT_SECONDS:
            self._last_beat = now
            self._beat()

    def pause(self, gpu_seconds: float = 0.0) -> None:
        """Between steps, while the device is idle: rest for as long as training needs."""
        self.alive()
        self.gpu_seconds += gpu_seconds
        seconds = max(gpu_seconds * (1 / self._gpu_share - 1), self._cpu_rest())
        # Counted in naps, so that time in which we were suspended is no rest.
        naps = math.ceil(seconds / _NAP_SECONDS)
        for _ in range(naps):
            if self.finishing.wait(seconds / naps):
                break
            self.alive()
            if self._cpu:
                self._cpu.measure()
        if naps:
            self._start_burst()
            self._neighbours.begin_window()

    def _cpu_rest(self) -> float:
        cpu = self._cpu
        if not cpu or cpu.is_reclaimed:
            return 0.0
        cpu.measure()
        if cpu.is_starved:
            return cpu.rest_owed()
        return max(self._rest_for_neighbours(), self._rest_for_sessions())

    def _rest_for_neighbours(self) -> float:
        if not self._neighbours.are_kept_waiting():
            return 0.0
        self._away_until = time.monotonic() + _LEAVE_SECONDS
        return _LEAVE_SECONDS

    def _rest_for_sessions(self) -> float:
        began, waited = self._burst
        if not owns_session() or time.monotonic() - began < _BEAT_SECONDS:
            return 0.0
        # Against another session even the lowest weight is owed 3% of a core, for as long as it asks for one.
        self._start_burst()
        return _REST_PER_WAIT * min(max(self._burst[1] - waited, 0.0), self._burst[0] - began, 1.0)

    def _start_burst(self) -> None:
        self._burst = time.monotonic(), seconds_kept_waiting() if owns_session() else 0.0

    def hindrance(self) -> str:
        """Why scoring is slow, with the remedy."""
        cpu = None if self.finishing.is_set() else self._cpu
        if cpu and cpu.is_starved:
            return (
                f"other work fills every core, so scoring gets only {cpu.floor:.0%} of one. "
                "Raise eval.cpu_share, or free a core"
            )
        if self.gpu_seconds and self._gpu_share < 1 and not self.finishing.is_set():
            return f"scoring may use only {self._gpu_share:.1%} of the GPU's time. Raise eval.gpu_share"
        if cpu and cpu.spare < 0.8:
            return (
                f"other work leaves scoring only {cpu.spare:.0%} of a core. "
                "Lower eval.episodes, or let it compete with eval.idle_priority=False"
            )
        return "a score takes that long here. Lower eval.episodes, or raise eval.target_lag"

    def cost(self) -> dict[str, float]:
        """Totals since the process began."""
        times = os.times()
        return {
            "cpu_seconds": round(times.user + times.system + times.children_user + times.children_system, 3),
            "gpu_seconds": round(self.gpu_seconds, 3),
            "memory_mb": round(psutil.Process().memory_info().rss / 2**20, 1),
        }

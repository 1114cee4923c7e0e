"""A pool of Ray actors. Each keeps its scorer, and so its simulators, for as long as it lives."""

from __future__ import annotations

import contextlib
import dataclasses
import faulthandler
import logging
import os
import socket
import sysconfig
import time
from dataclasses import dataclass
from types import ModuleType
from typing import TYPE_CHECKING, Callable, Sequence

from isaac_eval.errors import UsageError
from isaac_eval.launch import PACKAGE_PARENT
from isaac_eval.processes.pool import RunScorer, Turn
from isaac_eval.progress import doing
from isaac_eval.settings import EvalSettings, Job
from isaac_eval.store.device_kinds import AUTO_DEVICE
from isaac_eval.trees import Tree

if TYPE_CHECKING:
    from ray import ObjectRef
    from ray.actor import ActorHandle

log = logging.getLogger(__name__)

_START_SECONDS = 60.0  # after this long, the others no longer leave runs for an actor that has not started
_CLOSE_SECONDS = 5.0
_TAKE_UP_SECONDS = 120.0  # at least, until a turn's first sign of life: it may import and build a simulator
_STDERR = 2

# Takes what the scorer is to call at each sign of life.
ScorerMaker = Callable[[Callable[[], None]], RunScorer]


class ScorerActor:
    """The actor, under the name that Ray's tools show. If a turn hangs, it ends itself, even with the GIL held."""

    def __init__(self, make_scorer: ScorerMaker, folder: str) -> None:
        with contextlib.suppress(OSError):  # where the user's modules and robot models are looked for
            os.chdir(folder)
        self._hang_seconds = 0.0  # during a turn
        self._scorer = make_scorer(self._beat)

    def start(self) -> str:
        return f"process {os.getpid()} on {socket.gethostname()}"

    def turn(self, job: Job) -> Turn:
        self._hang_seconds = job.eval.hang_seconds
        faulthandler.dump_traceback_later(max(self._hang_seconds, _TAKE_UP_SECONDS), file=_STDERR, exit=True)
        try:
            return self._scorer.turn(job)
        finally:
            self._hang_seconds = 0.0
            faulthandler.cancel_dump_traceback_later()

    def _beat(self) -> None:
        if self._hang_seconds:
            faulthandler.dump_traceback_later(self._hang_seconds, file=_STDERR, exit=True)

    def close(self) -> None:
        self._scorer.close()


@dataclass
class _RemoteWorker:
    actor: ActorHandle
    call: ObjectRef | None  # the one that it has yet to answer
    created: float
    started: bool = False


class RayPool:
    """A WorkerPool of Ray actors.

    Only the runs' files carry state, so the actors need a disk that all nodes see at the same paths.
    """

    def __init__(self, settings: EvalSettings, make_scorer: ScorerMaker) -> None:
        self._ray = ray = _connect(settings.ray)
        self._settings = settings
        self._make_scorer = make_scorer
        self._workers: dict[int, _RemoteWorker] = {}
        self._failed_starts = 0
        self._complained = False
        cluster = ray.cluster_resources()
        on_gpu = settings.device.startswith("cuda") or (settings.device in AUTO_DEVICE and "GPU" in cluster)
        self._needs = {"CPU": settings.ray_cpus, **({"GPU": settings.ray_gpus} if on_gpu else {})}
        nodes = [node["Resources"] for node in ray.nodes() if node["Alive"]]
        self._size = settings.ray_actors or sum(self._room_on(node) for node in nodes)
        if not self._size or (settings.ray == "local" and not self._room_on(cluster)):
            ray.shutdown()
            raise UsageError(
                f"No node of the Ray cluster has room for an actor with {self._needs}. Lower eval.ray_cpus or set "
                "eval.device=cpu; for a cluster that grows on demand, set eval.ray_actors=N."
            )

    def _room_on(self, node: dict[str, float]) -> int:
        def room(kind: str, need: float) -> int:
            # A fraction cannot span two cards.
            return int(node.get(kind, 0)) * int(1 / need + 1e-6) if kind == "GPU" else int(node.get(kind, 0) / need)

        return min(room(kind, need) for kind, need in self._needs.items())

    def workers(self, runs: int) -> Sequence[int]:
        for number in range(self._size):
            if number not in self._workers and len(self._workers) < runs:
                self._workers[number] = self._start_actor()
        now = time.monotonic()
        workers = [
            number
            for number, worker in self._workers.items()
            if worker.started or now - worker.created < _START_SECONDS
        ]
        if self._workers and not workers and not self._complained:
            self._complained = True
            log.warning("Still waiting for Ray to find %s for an actor. `ray status` shows what is free.", self._needs)
        return workers

    def _start_actor(self) -> _RemoteWorker:
        options = {"num_cpus": self._needs["CPU"], "num_gpus": self._needs.get("GPU", 0)}
        actor = self._ray.remote(**options)(ScorerActor).remote(self._make_scorer, os.getcwd())
        return _RemoteWorker(actor, actor.start.remote(), time.monotonic())

    def is_free(self, worker: int) -> bool:
        return self._workers[worker].call is None

    def assign(self, worker: int, job: Job) -> None:
        # Ray shows an actor only its own card.
        settings = dataclasses.replace(job.eval, device="cuda:0") if job.eval.device.startswith("cuda") else job.eval
        self._workers[worker].call = self._workers[worker].actor.turn.remote(dataclasses.replace(job, eval=settings))

    def collect(self, seconds: float) -> list[tuple[int, Turn]]:
        calls = {worker.call: number for number, worker in self._workers.items() if worker.call is not None}
        if not calls:
            time.sleep(seconds)
            return []
        self._ray.wait(list(calls), timeout=seconds)
        answered, _ = self._ray.wait(list(calls), num_returns=len(calls), timeout=0)
        turns = [(calls[call], self._answer(calls[call])) for call in answered]
        return [(number, turn) for number, turn in turns if turn]

    def _answer(self, number: int) -> Turn | None:
        worker = self._workers[number]
        call, worker.call = worker.call, None
        try:
            answer = self._ray.get(call)
        except self._ray.exceptions.RayError as error:
            self._ray.kill(self._workers.pop(number).actor)
            cause = str(error).strip().splitlines()[-1][:300]
            if worker.started:
                return Turn("lost", f"its Ray actor died, or made no progress for eval.hang_seconds. {cause}")
            self._failed_starts += 1
            if self._failed_starts > self._settings.max_restarts:
                raise UsageError(f"Ray's actors do not start: {cause} Install isaac-eval on every node.") from None
            return None
        if worker.started:
            return answer
        worker.started, self._failed_starts = True, 0
        log.info("Ray actor %d is %s.", number + 1, answer)
        return None

    def close(self) -> None:
        """Ray ends the actors with the connection. One that is still at work is then cut short, which loses nothing."""
        try:
            closing = [worker.actor.close.remote() for worker in self._workers.values() if worker.started]
            if closing:
                self._ray.wait(closing, num_returns=len(closing), timeout=_CLOSE_SECONDS)
        finally:
            self._ray.shutdown()


@doing("Connecting to Ray")
def _connect(address: str) -> ModuleType:
    os.environ.setdefault("RAY_USAGE_STATS_ENABLED", "0")
    options: Tree = {}
    if address == "local":
        # Ray takes code from whoever reaches its ports. Despite its name, this keeps it on loopback on Linux too.
        os.environ.setdefault("RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER", "0")
        options = {"include_dashboard": False, "object_store_memory": 100 * 2**20}  # only results pass through
    try:
        import ray
    except ImportError:
        raise UsageError("eval.ray needs Ray. Install it: pip install ray.") from None
    folder = os.getcwd()
    try:
        os.chdir(_harmless_folder())  # Ray puts the folder that it connects from first on each actor's path
        ray.init(address, logging_level=logging.ERROR, log_to_driver=False, **options)
    except (OSError, ValueError, RuntimeError) as error:
        raise UsageError(
            f"Cannot use Ray at eval.ray={address}: {' '.join(str(error).split())[:300]} "
            "Give a running cluster's HOST:PORT, or eval.ray=local to start one."
        ) from None
    finally:
        os.chdir(folder)
    return ray


def _harmless_folder() -> str:
    """A folder whose modules we import anyway: our checkout, or else the standard library."""
    is_installed = os.path.basename(PACKAGE_PARENT) in ("site-packages", "dist-packages")
    return sysconfig.get_path("stdlib") if is_installed else PACKAGE_PARENT

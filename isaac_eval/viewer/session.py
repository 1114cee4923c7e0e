"""What is on show, and all that a user can do to it. It knows no browser, and imports no torch."""

from __future__ import annotations

import math
import queue
import time
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Callable

from isaac_eval.errors import UsageError
from isaac_eval.formats.training_curve import TrainingCurve
from isaac_eval.settings import NOMINAL, STRESS, Job, Scenario
from isaac_eval.store.layout import RunFolder
from isaac_eval.store.records import ScoreSettings
from isaac_eval.store.replays import load_replays
from isaac_eval.trainers.registry import run_folder, trainer_of
from isaac_eval.viewer.checkpoint_files import CheckpointFile
from isaac_eval.viewer.checkpoint_loader import BEST, GHOST, MAIN, NOBODY, CheckpointLoader, LoadedCheckpoint
from isaac_eval.viewer.frame import Frame
from isaac_eval.viewer.replay import ReplayPlayer
from isaac_eval.viewer.run_status import RunStatus
from isaac_eval.viewer.speed_meter import SpeedMeter

if TYPE_CHECKING:
    from isaac_eval.viewer.live.simulation import Simulation

ON_SHOW = "On show"
MAX_PUSH = 10.0  # m/s
_REMARK_SECONDS = 6.0
_STARTING = "Starting the simulator."


@dataclass(frozen=True)
class ViewerSetup:
    """A simulation that was built for the run's config."""

    simulation: Simulation
    settings_id: str
    settings: ScoreSettings  # what a score of what is on show would be measured under
    is_current: Callable[[], bool]  # False once the run has another config
    frames_per_step: int  # a checkpoint counts each agent's frames, and the training curve may not
    warning: str


class Session:
    """The state that all browsers share. Its methods check their arguments, which may be a browser's.

    Any thread may `post` and `wake`. The rest is for the thread that calls `serve`.
    """

    def __init__(self, job: Job) -> None:
        self.job = job
        self.run = run_folder(job)
        self.setup: ViewerSetup | None = None
        self.waiting = _STARTING  # while there is no setup
        self.failure = ""
        self.replay: ReplayPlayer | None = None
        self.playing: dict[str, LoadedCheckpoint] = {}
        self.scenario = NOMINAL
        self.paused = False
        self.waits_for_keys = False
        self.speed = 1.0
        self.speed_meter = SpeedMeter()
        self.push_speed = 3.0
        self.follow = True
        self.beside = True
        self.replay_choice = ON_SHOW
        self.key = ""  # the last one that latched an action
        self._remark = ("", 0.0)
        self._push_side = 1.0
        self._requests: queue.SimpleQueue[Callable[[], object]] = queue.SimpleQueue()
        self.loader = CheckpointLoader(self._locate, job.eval, partial(self.post, self._take))
        self.choices = self.loader.choices

    def _locate(self) -> tuple[RunFolder, TrainingCurve]:
        self.run = run_folder(self.job)
        return self.run, trainer_of(self.job).training_curve(self.run.root)

    def post(self, request: Callable[..., object], *arguments: object) -> None:
        """Have `serve` call this."""
        self._requests.put(partial(request, *arguments))

    def wake(self) -> None:
        """End the wait of `serve`."""
        self.post(lambda: None)

    def serve(self, seconds: float | None) -> bool:
        """Carry out the requests that wait, or wait this long for one. True if there was any."""
        try:
            request = self._requests.get(timeout=seconds)
        except queue.Empty:
            return False
        request()
        for _ in range(self._requests.qsize()):
            self._requests.get()()
        return True

    @property
    def status(self) -> RunStatus:
        return self.loader.status

    @property
    def simulation(self) -> Simulation | None:
        return self.setup.simulation if self.setup else None

    @property
    def show(self) -> ReplayPlayer | Simulation | None:
        """What is stepped and drawn."""
        return self.replay or self.simulation

    @property
    def driving(self) -> bool:
        return bool(self.simulation and self.simulation.latched is not None)

    @property
    def is_running(self) -> bool:
        if self.paused or self.replay:
            return not self.paused
        return bool(self.simulation and self.simulation.can_act and not (self.driving and self.waits_for_keys))

    @property
    def remark(self) -> str:
        """The answer to something that the user just did."""
        return self._remark[0] if time.monotonic() < self._remark[1] else ""

    def say(self, text: str) -> None:
        """Show this remark for a few seconds."""
        self._remark = (text, time.monotonic() + _REMARK_SECONDS)

    def frame(self) -> Frame:
        if self.replay:
            return self.replay.frame()
        return self.simulation.frame(self.beside) if self.simulation else Frame()

    def use_setup(self, setup: ViewerSetup | None) -> None:
        """Replace the simulation, and load the chosen checkpoints into the new one."""
        old, self.setup, self.playing, self.scenario = self.simulation, setup, {}, NOMINAL
        self.loader.attach(setup.simulation.verify if setup else None, setup.settings_id if setup else "")
        if old:
            old.close()

    def _take(self, role: str, loaded: LoadedCheckpoint) -> None:
        if self.simulation and loaded.verify is self.loader.verify and loaded.choice == self.choices[role]:
            self.simulation.load(role, loaded.weights)
            self.playing[role] = loaded

    def options(self, role: str) -> tuple[str, ...]:
        """The checkpoints that can be chosen for this role."""
        checkpoints = (self.loader.default_choice, BEST, *self.status.files)
        return (NOBODY, *checkpoints) if role == GHOST else checkpoints

    def choose(self, role: str, choice: str) -> None:
        """Play one of `options` in this role, once it is loaded."""
        if choice not in self.options(role):
            self.say("That checkpoint is not in this run, or no longer.")
            return
        self.loader.choose(role, choice)
        if role == MAIN:
            self.replay_choice = ON_SHOW
        self.end_replay()
        if choice == NOBODY and self.simulation:
            self.playing.pop(GHOST, None)
            self.simulation.end_race()

    def scenarios(self) -> dict[str, Scenario]:
        return {NOMINAL: Scenario(), **STRESS, **self.status.scenarios, **self.job.eval.scenarios}

    def use_scenario(self, name: str) -> None:
        scenario = self.scenarios().get(name)
        if self.simulation and scenario:
            try:
                self.simulation.use_scenario(name, scenario)
                self.scenario, self.replay = name, None
            except UsageError as refusal:
                self.say(str(refusal))

    def toggle_pause(self) -> None:
        self.paused = not self.paused

    def step_once(self) -> None:
        self.paused = self.paused or self.is_running
        if self.show:
            self.show.step()

    def reset(self) -> None:
        if self.show:
            self.show.reset()
        elif self.failure:
            self.try_again()

    def start_at(self, seconds: float) -> None:
        """Play the clip from this second."""
        if self.simulation and self.simulation.clip_span and math.isfinite(seconds):
            self.simulation.start_at(seconds)
            self.end_replay()

    def try_again(self) -> None:
        self.failure, self.waiting = "", _STARTING

    def set_sampled(self, sampled: bool) -> None:
        if self.simulation:
            self.simulation.set_sampled(sampled)

    def choose_env(self, index: int) -> None:
        if self.simulation and not self.replay:
            self.simulation.choose(index)

    def set_push_speed(self, speed: float) -> None:
        self.push_speed = speed if 0 <= speed <= MAX_PUSH else self.push_speed

    def push(self) -> None:
        """Push the chosen robot from each side in turn: across a walker's way, and along a Cartpole's rail."""
        simulation = self.simulation
        if not simulation or self.replay:
            self.say("Only a live robot can be pushed.")
        elif not simulation.pushable:
            self.say("This simulator cannot push this robot.")
        else:
            simulation.push((0.0, self._push_side * self.push_speed, 0.0))
            self._push_side = -self._push_side
            self.say(f"Pushed env {simulation.chosen} at {self.push_speed:g} m/s.")

    def toggle_driving(self) -> None:
        if self.simulation:
            self.simulation.toggle_driving()
            self.key, self.replay = "", None

    def steer(self, control: int, value: float) -> None:
        """Set one number of the user's command."""
        if self.simulation and self.simulation.steering and math.isfinite(value):
            self.simulation.steer(self.simulation.steering.with_control(control, value))
            self.end_replay()

    def press(self, key: str) -> None:
        """Steer, or latch an action, with one of the task's keys."""
        simulation = self.simulation
        if simulation and simulation.steering:
            if key in simulation.steering.keys and not self.replay:
                simulation.steer(simulation.steering.after_key(key))
            return
        if not simulation or key not in simulation.keys or self.replay:
            return
        if not self.driving:
            self.say("Press T to take over this env first.")
            return
        simulation.latched, self.key = simulation.keys[key], key
        if self.waits_for_keys:
            simulation.step()

    def resynchronise(self) -> None:
        if self.simulation and self.simulation.active_twin:
            copied = self.simulation.resynchronise()
            self.say("Resynchronised." if copied else "These envs cannot share a state, so both started over.")

    def start_replay(self, label: str) -> None:
        """Replay the worst, median or best episode of the chosen checkpoint."""
        # Newer weights may have arrived behind a replay, but its checkpoint is what the user is looking at.
        file = self.replay.file if self.replay else self._file_to_replay()
        replays = load_replays(file.replays) if file and file.replays else None
        episode = replays and next((each for each in replays.episodes if each.label == label), None)
        if not file or not replays or not episode or not len(episode.poses):
            self.say(
                "That checkpoint has no recorded episodes. The scorer keeps them for the checkpoints that the "
                "Replay tab lists, where the env has poses."
            )
            return
        self.replay, self.paused = ReplayPlayer(file, replays.scene, episode), False

    def _file_to_replay(self) -> CheckpointFile | None:
        if self.replay_choice == ON_SHOW and MAIN in self.playing:
            return self.status.kept.get(self.playing[MAIN].weights.digest)
        if self.replay_choice in (ON_SHOW, BEST):
            return self.status.best_file
        return self.status.files.get(self.replay_choice)

    def choose_replay(self, choice: str) -> None:
        running, self.replay, self.replay_choice = self.replay, None, choice
        if running:
            self.start_replay(running.episode.label)

    def end_replay(self) -> None:
        self.replay = None

    def close(self) -> None:
        self.loader.close()
        if self.simulation:
            self.simulation.close()

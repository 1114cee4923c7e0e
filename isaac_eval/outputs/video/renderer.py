"""Turns poses into pictures. GL stays in a child process, since a broken one crashes rather than raises."""

from __future__ import annotations

import contextlib
import importlib.util
import multiprocessing
import os
import subprocess
import sys
import tempfile
from typing import Callable, Iterator

import numpy as np

from isaac_eval.launch import child_python_path, module_command
from isaac_eval.outputs.video.errors import CannotFilm, VideoFailed
from isaac_eval.scene.framing import FIELD_OF_VIEW, Framing, tamed
from isaac_eval.scene.shapes import Scene

_HEADLESS = ("egl", "osmesa") if sys.platform == "linux" else ("cgl" if sys.platform == "darwin" else "glfw",)
_PATIENCE_SECONDS = 300.0  # for one frame, which at idle priority can be long in coming
_POLL_SECONDS = 0.1
_PAINTER = "isaac_eval.outputs.video.painter"


class _Died(Exception):
    pass


class _PainterProcess:
    """A Painter in a child process. Asking and answering are apart, so that it draws while the caller works."""

    def __init__(self, gl: str, tick: Callable[[], None]) -> None:
        environment = {key: value for key, value in os.environ.items() if key != "PYOPENGL_PLATFORM"}
        environment.update(MUJOCO_GL=gl, PYTHONPATH=child_python_path())
        environment.update(LP_NUM_THREADS="0", OMP_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1")  # one core at most
        self._tick = tick
        self._errors = tempfile.TemporaryFile()  # noqa: SIM115
        self._connection, theirs = multiprocessing.Pipe()
        with theirs:
            command, log = module_command(_PAINTER), self._errors
            self._child = subprocess.Popen(command, stdin=theirs.fileno(), stdout=log, stderr=log, env=environment)

    def ask(self, question: tuple[object, ...]) -> None:
        with contextlib.suppress(ConnectionError):
            self._connection.send(question)

    def answer(self) -> bytes:
        """Waits for the next answer. Time spent in `tick`, which may block for long, does not count as waiting."""
        for _ in range(round(_PATIENCE_SECONDS / _POLL_SECONDS)):
            self._tick()
            try:
                if self._connection.poll(_POLL_SECONDS):
                    return self._connection.recv_bytes()
            except (EOFError, OSError):
                raise _Died(self._last_words()) from None
        raise VideoFailed(f"The renderer gave no picture for {_PATIENCE_SECONDS:g} s. Is the machine too busy?")

    def _last_words(self) -> str:
        status = self._child.wait()
        self._errors.seek(0)
        lines = self._errors.read().decode(errors="replace").partition("Exception ignored")[0].strip().splitlines()
        return f"killed by signal {-status}" if status < 0 or not lines else lines[-1][:200]

    def close(self) -> None:
        with self._child, self._connection, self._errors:
            self._child.kill()


class Renderer:
    """One camera on a scene, fitted to the robot in `pose`, (bodies, 7). Close it after use.

    `tick` is called for each frame and several times a second in between. It may block, or raise to stop.
    As many frames are drawn at once as there are `processes`, and the pictures are the same for any number.
    """

    def __init__(
        self,
        scene: Scene,
        pose: np.ndarray,
        size: tuple[int, int],
        camera: str = "follow",
        tick: Callable[[], None] = lambda: None,
        processes: int = 1,
    ) -> None:
        if not importlib.util.find_spec("mujoco"):
            raise CannotFilm("MuJoCo draws the videos, and is not installed. Run: pip install 'mujoco>=3.2'")
        self._size = size
        self._tick = tick
        self._painters: list[_PainterProcess] = []
        self._framing = Framing(scene, tamed(pose))
        self._offsets = self._framing.lanes(1)
        self._view = self._framing.view(camera, self._offsets)
        tile = 1.0 if self._framing.radius > 0.4 else 0.25
        failures = []
        chosen = os.environ.get("MUJOCO_GL", "").lower()
        for gl in dict.fromkeys([chosen, *_HEADLESS] if chosen else _HEADLESS):
            try:
                self._start(gl, processes, (scene, size, tuple(self._view), FIELD_OF_VIEW, tile))
                return
            except _Died as death:
                failures.append(f"{gl}: {death}")
        raise CannotFilm(
            "No OpenGL works here. On Debian or Ubuntu, run: sudo apt-get install libosmesa6. "
            f"Tried {'; '.join(failures)}"
        )

    def _start(self, gl: str, processes: int, arguments: tuple[object, ...]) -> None:
        try:
            for _ in range(processes):
                self._painters.append(_PainterProcess(gl, self._tick))
            for painter in self._painters:
                painter.ask(arguments)
            for painter in self._painters:
                if refusal := painter.answer():
                    raise VideoFailed(f"MuJoCo cannot draw this scene: {refusal.decode()}")
        except BaseException:
            self.close()
            raise

    def frames(self, poses: np.ndarray, frame_time: float) -> Iterator[np.ndarray]:
        """A (height, width, 3) uint8 picture for each of `poses`, (frames, bodies, 7). Take them all, or close."""
        width, height = self._size
        poses, ahead = tamed(poses), len(self._painters)
        targets = self._framing.track(poses, self._offsets, frame_time)
        questions = list(zip(poses, targets, self._framing.elevations(self._view, targets, frame_time)))
        for painter, question in zip(self._painters, questions):
            painter.ask(question)
        for index in range(len(questions)):
            painter = self._painters[index % ahead]
            try:
                pixels = painter.answer()
            except _Died as death:
                raise VideoFailed(f"The renderer died: {death}. Try again with MUJOCO_GL=osmesa.") from None
            if index + ahead < len(questions):
                painter.ask(questions[index + ahead])
            yield np.frombuffer(pixels, np.uint8).reshape(height, width, 3)

    def close(self) -> None:
        """Ends the processes that draw."""
        while self._painters:
            self._painters.pop().close()

    def __enter__(self) -> Renderer:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

"""The buttons, lists and hotkeys. Each only posts a request; `reflect` then shows what came of it."""

from __future__ import annotations

from functools import partial
from typing import Any, Callable, Coroutine, Mapping, Sequence, TypeVar

import viser

from isaac_eval.outputs.chart import escaped
from isaac_eval.task_spec import Control
from isaac_eval.viewer import keys
from isaac_eval.viewer.checkpoint_loader import BEST, GHOST, MAIN
from isaac_eval.viewer.session import MAX_PUSH, ON_SHOW, Session

_SPEEDS = {f"{speed:g}x": speed for speed in (0.1, 0.25, 0.5, 1.0, 2.0, 4.0)}
_MEAN, _SAMPLED = "Mean", "Sampled"
_SEEK_SECONDS = 0.01

Value = TypeVar("Value")


class Controls:
    """The panel's widgets, and the hotkeys."""

    def __init__(self, gui: viser.GuiApi, session: Session) -> None:
        self._gui = gui
        self._session = session
        self._task_keys: list[viser.CommandHandle] = []
        self._meanings: dict[str, str] = {}  # of the task's keys
        pause = dict.fromkeys(("Pause", "Resume"), session.toggle_pause)
        self._playback = self._buttons(
            "Playback", {**pause, "Step": session.step_once, "Reset": session.reset, "Push": session.push}
        )
        self._clip_span: tuple[float, float] | None = None
        self._start: viser.GuiSliderHandle[float] | None = None  # for a task that plays a clip
        tabs = gui.add_tab_group()
        with tabs.add_tab("Policy"):
            self._checkpoint = self._dropdown("Checkpoint", partial(session.choose, MAIN))
            self._ghost = self._dropdown("Race against", partial(session.choose, GHOST))
            self._scenario = self._dropdown("Scenario", session.use_scenario)
            self._actions = self._dropdown("Actions", lambda value: session.set_sampled(value == _SAMPLED))
        with tabs.add_tab("View"):
            self._env = self._dropdown("Env", lambda value: session.choose_env(int(value)))
            self._speed = self._dropdown("Speed", lambda value: setattr(session, "speed", _SPEEDS[value]))
            self._on_change(gui.add_slider("Push, m/s", 0.0, MAX_PUSH, 0.5, session.push_speed), session.set_push_speed)
            self._checkbox("Follow", "follow")
            self._beside = self._checkbox("Side by side", "beside")
        with tabs.add_tab("Replay"):
            self._replay_of = self._dropdown("Kept checkpoint", session.choose_replay)
            episodes = {label.title(): partial(session.start_replay, label) for label in ("worst", "median", "best")}
            self._buttons("Episode", {**episodes, "Live": session.end_replay})
        self._drive_tab = tabs.add_tab("Drive")
        self._controls: tuple[Control, ...] = ()  # the task's, which have the sliders
        self._sliders: list[viser.GuiSliderHandle[float]] = []
        with self._drive_tab:
            self._drive = self._button("Take over", session.toggle_driving)
            self._wait = self._checkbox("Wait for keys", "waits_for_keys")
            self._resynchronise = self._button("Resynchronise", session.resynchronise)
            self._legend = gui.add_html("")
        self._on_key("Pause or resume", keys.PAUSE, session.toggle_pause)
        self._on_key("Single step", keys.STEP, session.step_once)
        self._on_key("Reset", keys.RESET, session.reset)
        self._on_key("Push the robot", keys.PUSH, session.push)
        self._on_key("Take over or hand back", keys.TAKE_OVER, session.toggle_driving)
        self._on_key("Resynchronise the second env", keys.RESYNCHRONISE, session.resynchronise)
        self.reflect()

    # Callbacks are coroutines because viser runs those in order, and plain functions on a pool of threads.
    def _poster(self, request: Callable[[], object]) -> Callable[[object], Coroutine[None, None, None]]:
        async def post(_event: object) -> None:
            self._session.post(request)

        return post

    def _on_change(self, widget: viser.GuiInputHandle[Value], request: Callable[[Value], object]) -> None:
        async def post(event: viser.GuiEvent[viser.GuiInputHandle[Value]]) -> None:
            if event.client:  # not our own `reflect`
                self._session.post(request, widget.value)

        widget.on_update(post)

    def _dropdown(self, label: str, request: Callable[[str], object]) -> viser.GuiDropdownHandle[str]:
        """A list to choose from. `reflect` gives it its options, and `request` gets no other value."""
        dropdown: viser.GuiDropdownHandle[str] = self._gui.add_dropdown(label, [""])
        self._on_change(dropdown, lambda value: value in dropdown.options and request(value))
        return dropdown

    def _checkbox(self, label: str, attribute: str) -> viser.GuiCheckboxHandle:
        checkbox = self._gui.add_checkbox(label, getattr(self._session, attribute))
        self._on_change(checkbox, partial(setattr, self._session, attribute))
        return checkbox

    def _button(self, label: str, request: Callable[[], object]) -> viser.GuiButtonHandle:
        button = self._gui.add_button(label)
        button.on_click(self._poster(request))
        return button

    def _buttons(self, label: str, requests: Mapping[str, Callable[[], object]]) -> viser.GuiButtonGroupHandle:
        group = self._gui.add_button_group(label, list(requests))

        async def post(_event: object) -> None:
            if group.value in requests:
                self._session.post(requests[group.value])

        group.on_click(post)
        return group

    def _on_key(self, label: str, key: Any, request: Callable[[], object]) -> viser.CommandHandle:
        command = self._gui.add_command(label, hotkey=key)  # viser keeps its type for keys private
        command.on_trigger(self._poster(request))
        return command

    def reflect(self) -> None:
        """Make every widget show the session's state."""
        session, simulation, files = self._session, self._session.simulation, self._session.status.files
        self._playback.options = ("Resume" if session.paused else "Pause", "Step", "Reset", "Push")
        _offer(self._checkpoint, session.options(MAIN), session.choices[MAIN])
        _offer(self._ghost, session.options(GHOST), session.choices[GHOST])
        _offer(self._scenario, tuple(session.scenarios()), session.scenario)
        recorded = (label for label, file in files.items() if file.replays)
        _offer(self._replay_of, (ON_SHOW, BEST, *recorded), session.replay_choice)
        _offer(self._speed, tuple(_SPEEDS), f"{session.speed:g}x")
        _offer(self._actions, (_MEAN, _SAMPLED), _SAMPLED if simulation and simulation.sampled else _MEAN)
        shown, chosen = (simulation.shown, simulation.chosen) if simulation else (1, 0)
        _offer(self._env, tuple(map(str, range(shown))), str(chosen))
        self._drive.label = "Hand back" if session.driving or (simulation and simulation.is_steered) else "Take over"
        self._resynchronise.visible = bool(simulation and simulation.active_twin)
        self._beside.visible = bool(simulation and simulation.active_twin and not simulation.frames.has_terrain)
        self._use_clip(simulation.clip_span if simulation else None)
        if simulation and self._start:
            _slide(self._start, simulation.start_second)
        steering = simulation.steering if simulation else None
        self._wait.visible = not steering
        self._use_controls(steering.controls if steering else ())
        if steering:
            for slider, value in zip(self._sliders, steering.setting):
                _slide(slider, value)
            self._bind_task_keys({key: each.meaning for key, each in steering.keys.items()})
        elif simulation:
            self._bind_task_keys(
                {key: keys.in_words(each, simulation.env.spec) for key, each in simulation.keys.items()}
            )

    def _use_clip(self, span: tuple[float, float] | None) -> None:
        if span == self._clip_span:
            return
        if self._start:
            self._start.remove()
        self._clip_span, self._start = span, None
        if span:
            first, last = (round(second, 3) for second in span)
            step, order = min(_SEEK_SECONDS, last - first), self._playback.order + 0.5
            self._start = self._gui.add_slider("Start at, s", first, last, step, first, marks=(), order=order)
            self._on_change(self._start, self._session.start_at)

    def _use_controls(self, controls: tuple[Control, ...]) -> None:
        if controls == self._controls:
            return
        for slider in self._sliders:
            slider.remove()
        self._controls, self._sliders = controls, []
        with self._drive_tab:
            for index, control in enumerate(controls):
                label = ", ".join(filter(None, (control.label[:1].upper() + control.label[1:], control.unit)))
                low, is_varied = float(control.low), control.low < control.high
                high = float(control.high) if is_varied else low + 1.0
                step = min(0.01 if high - low >= 0.2 else 0.001, high - low)
                order = self._wait.order + (index + 1) / (len(controls) + 1)
                slider = self._gui.add_slider(label, low, high, step, low, marks=(), visible=is_varied, order=order)
                self._on_change(slider, partial(self._session.steer, index))
                self._sliders.append(slider)

    def _bind_task_keys(self, meanings: dict[str, str]) -> None:
        if meanings == self._meanings:
            return
        for command in self._task_keys:
            command.remove()
        press, self._meanings = self._session.press, meanings
        self._task_keys = [self._on_key(f"Drive: {meanings[key]}", key, partial(press, key)) for key in meanings]
        rows = {**meanings, keys.TAKE_OVER: "take over, hand back", keys.RESET: "reset", keys.PUSH: "push"}
        rows.update({keys.PAUSE: "pause", keys.STEP: "single step", keys.RECORD: "record"})
        cells = "".join(f"<kbd>{key}</kbd><span>{escaped(meaning)}</span>" for key, meaning in rows.items())
        self._legend.content = f'<div id="ie-keys">{cells}</div>'


def _slide(slider: Any, value: float) -> None:  # viser's types make its value read-only
    slider.value = round(float(value), 3)


def _offer(dropdown: Any, options: Sequence[str], value: str) -> None:  # viser's types make its value read-only
    """Fill a list. What is chosen stays in it, even if its file is gone."""
    options = tuple(dict.fromkeys((*options, value)))
    if dropdown.options != options:
        dropdown.options = options
    dropdown.value = value

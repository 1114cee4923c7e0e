"""The page, which all browsers share: the scene, the header over it, and a panel of charts and controls."""

from __future__ import annotations

import json
from functools import partial
from pathlib import Path

import numpy as np

from isaac_eval.settings import NOMINAL
from isaac_eval.viewer.checkpoint_loader import MAIN
from isaac_eval.viewer.drawing.floors import SKY
from isaac_eval.viewer.drawing.scene_view import SceneView, enlarged
from isaac_eval.viewer.keys import RECORD
from isaac_eval.viewer.page.charts import history_chart, learning_chart
from isaac_eval.viewer.page.controls import Controls
from isaac_eval.viewer.page.header import header
from isaac_eval.viewer.page.standing import standing
from isaac_eval.viewer.server import ALIVE_PATH, Server
from isaac_eval.viewer.session import Session

_PANEL_PIXELS = 340


class Page:
    """Shows a session. viser keeps only the last value of each thing for a browser, so a stalled one delays none."""

    def __init__(self, server: Server, session: Session) -> None:
        self._server = server
        self._session = session
        self._charted: tuple[object, ...] = ()
        gui, folder = server.gui, Path(__file__).parent
        gui.configure_theme(show_logo=False, show_share_button=False, brand_color=(37, 99, 201))
        gui.set_panel_label("isaac-eval")
        gui.main_panel.dock_right()
        gui.main_panel.set_width(_PANEL_PIXELS)
        style, script = ((folder / name).read_text(encoding="utf-8") for name in ("page.css", "page.js"))
        options = {"style": style, "run": session.run.root.name, "sky": f"rgb{SKY}", "recordKey": RECORD}
        options["alivePath"] = ALIVE_PATH
        server.run_script(f"{script}\nsetUp({json.dumps(options)});")
        self._header = gui.add_html(header(session))
        self._standing = gui.add_html("")
        self._learning = gui.add_html("")
        self._controls = Controls(gui, session)
        self._inset = gui.add_image(np.zeros((1, 1, 3), np.uint8), label="Second env", format="jpeg", visible=False)
        self._gaps = gui.add_html("")
        self._terms = gui.add_html("")
        self._scene_view = SceneView(server, partial(session.post, session.choose_env))
        server.on_coming_or_going(session.wake)

    @property
    def is_watched(self) -> bool:
        return self._server.has_visitors

    def draw(self) -> None:
        """Update the scene."""
        frame = self._session.frame()
        self._scene_view.draw(frame, self._session.follow)
        self._inset.visible = bool(frame.robots) and frame.picture is not None
        if frame.robots and frame.picture is not None:
            self._inset.image = enlarged(frame.picture)

    def describe(self) -> None:
        """Update the header, the charts and the controls."""
        session = self._session
        with self._server.atomic():
            self._header.content = header(session)
            self._standing.content = standing(session.status.best)
            self._controls.reflect()
            self._chart_learning()
            self._chart_steps()

    def _chart_learning(self) -> None:
        session, playing = self._session, self._session.playing.get(MAIN)
        weights = playing.weights.digest if playing and not session.replay else ""
        scenario = NOMINAL if session.replay else session.scenario
        charted = (session.status, scenario, weights, session.setup.frames_per_step if session.setup else 1)
        if charted != self._charted:
            self._charted = charted
            self._learning.content = learning_chart(*charted)

    def _chart_steps(self) -> None:
        simulation = None if self._session.replay else self._session.simulation
        self._terms.visible, self._gaps.visible = bool(simulation), bool(simulation and simulation.active_twin)
        if simulation:
            env, axis = simulation.chosen, (simulation.terms.maxlen or 0, simulation.step_time)
            self._terms.content = history_chart("terms", f"Reward terms, env {env}", simulation.terms, *axis)
            if simulation.active_twin:
                self._gaps.content = history_chart("gaps", f"Difference, env {env}", simulation.gaps, *axis)

"""The viewer steers and draws a command that it knows nothing of: a goal for Cartpole's cart, on its fixed rail."""

import dataclasses

import numpy as np
import pytest
import torch
from playwright.sync_api import expect

from isaac_eval.envs.builtin import BuiltinEnv
from isaac_eval.task_spec import Control, Marker, TaskSpec
from tests.support import make_run, save_untrained
from tests.viewer.browser import CHROMIUM, PATIENCE_MS, Tab
from tests.viewer.viewing import advance, serving, session_on

GOAL = TaskSpec(controls=(Control("<place>", "m", -2.0, 2.0),), markers=(Marker("goal", "point"),))


class WithGoal:
    """A wrapper that adds the command. The policy takes no notice of it."""

    def __init__(self, inner: BuiltinEnv):
        self.inner, self.spec, self.goal = inner, dataclasses.replace(inner.spec, task=GOAL), 0.5
        self.reset, self.step, self.close = inner.reset, inner.step, inner.close

    def steer(self, command):
        self.goal = 0.5 if command is None else command[0]

    def command_and_actual(self):
        place = self.inner.task.qpos[:, :1].float()
        return torch.stack((torch.full_like(place, self.goal), place), dim=1)

    def markers(self):
        return torch.tensor((0.5, self.goal, 2.0)).expand(self.spec.num_envs, 1, 3)


@pytest.fixture
def run(tmp_path, monkeypatch):
    from isaac_eval.envs import builtin

    make_env = builtin.make_env
    monkeypatch.setattr(builtin, "make_env", lambda request: WithGoal(make_env(request)))
    save_untrained(make_run(tmp_path / "run"), 1)
    return tmp_path / "run"


def test_a_goal_is_steered_within_its_range_and_its_marker_follows(run):
    with session_on(run) as session:
        for key in "IIIIIJK":  # it has no third control, so J does nothing
            session.press(key)
        np.testing.assert_allclose(advance(session, 1).markers.vectors, [(0.5, 1.5, 2.0)])
        session.toggle_driving()
        assert session.simulation.command_and_actual()[0] == [0.5]


def green(picture):
    red, green, blue = picture.transpose(2, 0, 1)
    return (green > red + 50) & (green > blue + 30)


@pytest.mark.slow
@pytest.mark.skipif(not CHROMIUM, reason="needs Chromium: tools/install_system_packages.sh")
def test_in_chromium_a_goal_has_its_slider_its_figures_and_its_point(context, run):
    with serving(run, viewer={"num_envs": 1, "fps": 2}) as server:
        tab = Tab(context, server.url)
        tab.says("<place>, m")
        tab.says("goal")
        tab.click("Drive", "tab")
        tab.page.get_by_role("slider").locator("visible=true").press("End")
        expect(tab.page.locator('[data-control="command"]')).to_have_text("2.00", timeout=PATIENCE_MS)
        tab.wait_for_picture(lambda picture: green(picture).sum() > 10)
        assert not tab.problems
        tab.page.close()

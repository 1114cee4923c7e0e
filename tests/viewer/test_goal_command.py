"""The viewer steers and draws a family that it knows nothing of: an arm on a fixed base, with a goal."""

import numpy as np
import pytest
from playwright.sync_api import expect

from isaac_eval.viewer.page.header import header
from tests.robots import reach
from tests.viewer.browser import CHROMIUM, PATIENCE_MS, Tab
from tests.viewer.viewing import advance, serving, session_on


@pytest.fixture
def arm(tmp_path):
    """The run, and the settings that view it."""
    run, _ = reach.write_run(tmp_path)
    return run, {"task_file": str(tmp_path / "reach.yaml"), "imports": ["tests.robots.reach"]}


def test_a_goal_is_steered_within_its_range_and_its_marker_follows(arm):
    with session_on(arm[0], **arm[1]) as session:
        session.press("0")
        np.testing.assert_allclose(session.frame().markers.vectors, [(2 * reach.LENGTH, 0, reach.HEIGHT)], atol=1e-6)
        for key in "IIIIIKKKOJ":  # it has no third control, so J does nothing
            session.press(key)
        advance(session, 24)
        command, actual = session.simulation.command_and_actual()
        np.testing.assert_allclose(command, (0.25, -0.25))
        np.testing.assert_allclose(actual, command, atol=0.2)
        assert "shoulder, rad" in header(session)


def green(picture):
    red, green, blue = picture.transpose(2, 0, 1)
    return (green > red + 50) & (green > blue + 30)


@pytest.mark.slow
@pytest.mark.skipif(not CHROMIUM, reason="needs Chromium: tools/install_system_packages.sh")
def test_in_chromium_a_goal_has_its_sliders_its_figures_and_its_point(context, arm):
    with serving(arm[0], **arm[1], viewer={"num_envs": 1, "fps": 2}) as server:
        tab = Tab(context, server.url)
        tab.says("Steer with I, K, O, U")
        tab.says("goal")
        tab.press("Space")
        tab.click("Drive", "tab")
        tab.page.get_by_role("slider").locator("visible=true").last.press("End")
        expect(tab.page.locator('[data-control="command"]')).to_have_text(["0.00", "1.00"], timeout=PATIENCE_MS)
        tab.wait_for_picture(lambda picture: green(picture).sum() > 10)
        assert not tab.problems
        tab.page.close()

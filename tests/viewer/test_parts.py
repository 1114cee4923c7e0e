"""The viewer's fast paths against slow ones, and its small rules."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator
from tensorboardX import SummaryWriter

from isaac_eval.formats.training_curve import TrainingCurve
from isaac_eval.scene.shapes import FIXED, Scene, Shape
from isaac_eval.spaces import Continuous, Discrete, EnvSpec, MultiDiscrete
from isaac_eval.viewer.drawing.placement import Grid, ShapePlacer
from isaac_eval.viewer.keys import in_words, key_actions
from isaac_eval.viewer.page.charts import history_chart


def write_rewards(folder, frames, suffix=""):
    with SummaryWriter(str(folder), filename_suffix=suffix) as writer:
        for frame in frames:
            for tag, value in (("rewards/step", frame / 7), ("shaped_rewards/step", -1), ("losses/a_loss", -2)):
                writer.add_scalar(tag, value, frame)
    return max(folder.iterdir(), key=lambda path: path.stat().st_mtime_ns)


def read_all(curve):
    while curve.refresh():
        pass
    return curve.points(1000)


def test_the_training_curve_equals_tensorboards_however_the_file_grows(tmp_path):
    content = write_rewards(tmp_path / "whole", range(10, 300, 10)).read_bytes()
    expected = [
        (at.step, at.value) for at in EventAccumulator(str(tmp_path / "whole")).Reload().Scalars("rewards/step")
    ]
    curve = TrainingCurve(tmp_path, "rewards/step")
    for size in (*range(0, len(content), 37), len(content)):
        (tmp_path / "events.out.tfevents.1").write_bytes(content[:size])
        curve.refresh()
    np.testing.assert_array_equal(curve.points(1000), expected)
    assert not curve.refresh()
    assert curve.points(5).shape == (5, 2)


def test_the_training_curve_follows_a_resume_a_huge_record_and_a_deletion(tmp_path):
    first, curve = write_rewards(tmp_path, (10, 20, 30), "a"), TrainingCurve(tmp_path, "rewards/step")
    with SummaryWriter(str(tmp_path), filename_suffix="b") as writer:
        writer.add_text("huge", "x" * 5_000_000)
        writer.add_scalar("rewards/step", 1.0, 20)
    assert read_all(curve)[:, 0].tolist() == [10, 20]
    first.unlink()
    assert read_all(curve).tolist() == [[20, 1.0]]


def test_shapes_are_placed_as_scipy_places_them():
    random = np.random.default_rng(0)
    turns, offsets = Rotation.random(3, random_state=1), random.normal(size=(3, 3))
    wxyz = np.roll(turns.as_quat(), 1, axis=1)
    shapes = tuple(
        Shape("box", body, (1, 1, 1), tuple(offsets[i]), tuple(wxyz[i])) for i, body in enumerate((1, 0, FIXED))
    )
    bodies, places = Rotation.random(2, random_state=2), random.normal(size=(2, 3))
    poses = np.hstack((places, np.roll(bodies.as_quat(), 1, axis=1)))[None].astype(np.float32)
    positions, quaternions = ShapePlacer(Scene(("a", "b"), shapes)).place(poses)
    for index, shape in enumerate(shapes):
        turn, place = (Rotation.identity(), 0) if shape.body == FIXED else (bodies[shape.body], places[shape.body])
        np.testing.assert_allclose(positions[0, index], place + turn.apply(offsets[index]), atol=1e-5)
        found = Rotation.from_quat(np.roll(quaternions[0, index], -1))
        np.testing.assert_allclose(found.as_matrix(), (turn * turns[index]).as_matrix(), atol=1e-5)


@given(st.integers(1, 64), st.integers(0, 63), st.integers(0, 100))
def test_the_followed_robot_is_in_the_middle_and_no_two_meet(count, chosen, seed):
    spots, chosen = np.random.default_rng(seed).normal(0, 50, (count, 2)), chosen % count
    drawn = spots + Grid(count, np.array((2.0, 2.0)), roaming=True).shifts(spots, chosen, True, 0.0)[:, :2]
    np.testing.assert_allclose(drawn[chosen], 0, atol=1e-9)
    assert (np.linalg.norm(drawn[:, None] - drawn, axis=2) + 9 * np.eye(count)).min() > 1.3
    assert np.abs(drawn).max() < 16


@pytest.mark.parametrize(
    ("declared", "space", "expected"),
    [
        ({}, Continuous((-2.0,), (np.inf,)), {"0": (0.0,), "J": (-2.0,), "L": (1.0,)}),
        ({}, Discrete(2), {"0": (0,), "1": (1,)}),
        ({}, MultiDiscrete((2, 3)), {"0": (0, 0), "1": (1, 1), "2": (1, 2)}),
        (
            {"arrowleft": (0,), "d": (1,), "R": (2,), "m": (3,)},
            Discrete(4),
            {"J": (0,), "L": (1,), "1": (2,), "M": (3,)},
        ),
    ],
)
def test_keys_have_defaults_and_leave_the_cameras_and_the_viewers_alone(declared, space, expected):
    assert key_actions(declared, space) == expected


@pytest.mark.parametrize(
    ("space", "action", "words"),
    [
        (Continuous.symmetric(5), (1, 0, 0, 0, 0), "forward"),
        (Continuous.symmetric(5), (0, 0, 0, 0, 0), "rest"),
        (Continuous.symmetric(5), (0, -0.5, 0, 0, 0), "set action 1 to -0.5"),
        (Continuous.symmetric(5), (1, 1, 0, 1, 1), "set action 0 to 1, action 1 to 1, action 3 to 1, and 1 more"),
        (Discrete(3), (2,), "take action 2"),
    ],
)
def test_a_key_is_described_by_its_label_or_else_by_what_it_sets(space, action, words):
    spec = EnvSpec(1, (1,), space, "cpu", keys={"W": (1, 0, 0, 0, 0)}, key_labels={"W": "forward"})
    assert in_words(action, spec) == words


@given(st.lists(st.floats(width=32), min_size=1, max_size=5))
def test_any_rewards_can_be_charted_and_their_names_stay_text(values):
    chart = history_chart("terms", "Terms", [{"<i>": value} for value in values], 10, 0.1)
    assert "&lt;i&gt;" in chart
    assert "nan" not in chart

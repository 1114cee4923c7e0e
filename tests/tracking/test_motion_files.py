"""A motion's file: what is read from each kind, and what is refused."""

import zipfile

import numpy as np
import pytest

from isaac_eval.errors import UsageError
from isaac_eval.formats import motion as motion_format
from isaac_eval.formats.motion import read_motion
from tests.tracking import runs


def test_an_export_has_the_digest_of_the_npz_that_it_was_made_with(tmp_path):
    pytest.importorskip("onnx")
    saved = read_motion(runs.write_npz(tmp_path / "a.npz"))
    exports = (runs.write_export(tmp_path / f"{share}.onnx", runs.tables(), share) for share in (1.0, 0.5))
    assert {read_motion(path).digest for path in exports} == {saved.digest}
    assert read_motion(runs.write_npz(tmp_path / "b.npz", runs.tables(0.9))).digest != saved.digest
    with pytest.raises(UsageError, match="has no motion inside"):
        read_motion(runs.write_export(tmp_path / "plain.onnx"))


@pytest.mark.parametrize(
    "resaved",
    [
        lambda text: text.replace("\n", "\r\n").encode("utf-8-sig"),
        lambda text: text.encode("utf-16"),
        lambda text: ("\n# a clip\n" + text.replace(",", " , ").replace("\n", ",\n\n")).encode(),
        lambda text: text.rstrip().replace("\n", "\r").encode(),
    ],
)
def test_a_csv_as_an_editor_saves_it_is_the_same_motion(tmp_path, resaved):
    clean = runs.write_csv(tmp_path / "clean.csv")
    (tmp_path / "other.CSV").write_bytes(resaved(clean.read_text()))
    assert read_motion(tmp_path / "other.CSV").digest == read_motion(clean).digest


@pytest.mark.parametrize(
    ("damaged", "cause"),
    [
        (lambda text: "x,y,z\n" + text, "line 1 is not numbers"),
        (lambda text: text.replace(",", ";"), "line 1 is not numbers"),
        (lambda text: text[:-40], "line 31 has 1[56] numbers, and the first has 19"),
        (lambda text: text.replace("1.0000000", "nan", 1), "holds nan in frame 1"),
        (lambda text: text.partition("\n")[0], "fewer than two frames"),
        (lambda text: "0,0,1,0.1,0.2,0.3,0,0,0\n" * 2, "quaternion in frame 1 has a length of 0.374"),
        (lambda text: "", "no line"),
    ],
)
def test_a_damaged_csv_is_refused_with_its_cause(tmp_path, damaged, cause):
    path = runs.write_csv(tmp_path / "a.csv")
    path.write_text(damaged(path.read_text()))
    with pytest.raises(UsageError, match=f"{cause}.*motion=FILE"):
        read_motion(path)


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"body_quat_w": None}, "lacks body_quat_w"),
        ({"joint_vel": np.zeros((50, 12))}, r"joint_vel has the shape \(50, 12\).*\(51, 12\)"),
        ({"joint_pos": np.zeros(51)}, "needs a row for each frame"),
        ({"joint_pos": np.full((51, 12), np.inf)}, "joint_pos holds inf"),
        ({"joint_pos": np.full((51, 12), "1")}, "holds no numbers"),
        ({"joint_pos": np.array([print], object)}, "allow_pickle"),
    ],
)
def test_a_damaged_npz_is_refused_with_its_cause(tmp_path, changes, cause):
    arrays = {key: value for key, value in {**runs.tables(), **changes}.items() if value is not None}
    with pytest.raises(UsageError, match=cause):
        read_motion(runs.write_npz(tmp_path / "a.npz", arrays))


def test_pickled_names_are_passed_over(tmp_path):
    arrays = {**runs.tables(), "joint_names": np.array([print] * 12, object)}
    assert read_motion(runs.write_npz(tmp_path / "a.npz", arrays)).joint_names == ()


def test_a_file_that_is_cut_off_or_unpacks_past_the_limit_is_refused(tmp_path, monkeypatch):
    path = runs.write_npz(tmp_path / "a.npz")
    path.write_bytes(path.read_bytes()[:5000])
    with pytest.raises(UsageError, match="no whole archive"):
        read_motion(path)
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("joint_pos.npy", bytes(2**21))
    monkeypatch.setattr(motion_format, "MOST_MEGABYTES", 1)
    with pytest.raises(UsageError, match="limit of 1 MB"):
        read_motion(path)

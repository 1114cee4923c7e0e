"""`torch_utils`, `gymutil` and the vectors against SciPy, and how the package comes to be imported."""

import importlib.util
import sys
from types import ModuleType

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation

from isaac_eval import UsageError
from isaac_eval.gym_api.install import install, is_installed, real_one_exists
from isaac_eval.gym_api.modules import gymapi, gymutil
from isaac_eval.gym_api.modules import torch_utils as utils
from tests.gym_api.installing import uninstall

any_seed = given(st.integers(0, 2**31))
quickly = settings(max_examples=10, derandomize=True, deadline=None)


def drawn(seed):
    random = np.random.default_rng(seed)
    first, second = (Rotation.from_quat(random.normal(size=(5, 4))) for _ in range(2))
    return first, second, random.normal(size=(5, 3))


def assert_same_turn(quaternions, rotation):
    np.testing.assert_allclose(Rotation.from_quat(np.asarray(quaternions)).as_matrix(), rotation.as_matrix(), atol=1e-7)


@quickly
@any_seed
def test_batched_rotations_agree_with_scipy(seed):
    first, second, vectors = drawn(seed)
    a, b, v = (torch.tensor(each) for each in (first.as_quat(), second.as_quat(), vectors))
    for turn in (utils.quat_apply, utils.quat_rotate, utils.tf_vector, utils.get_basis_vector):
        np.testing.assert_allclose(turn(a, v), first.apply(vectors))
    np.testing.assert_allclose(utils.quat_rotate_inverse(a, v), first.inv().apply(vectors))
    np.testing.assert_allclose(utils.quat_apply(a.repeat(1, 2), v[:, None].repeat(1, 2, 1))[:, 1], first.apply(vectors))
    assert_same_turn(utils.quat_mul(a, utils.quat_conjugate(b)), first * second.inv())
    assert_same_turn(utils.quat_from_angle_axis(v.norm(dim=1), 3 * v), Rotation.from_rotvec(vectors))
    assert_same_turn(utils.quat_from_euler_xyz(*v.T), Rotation.from_euler("xyz", vectors))
    np.testing.assert_allclose(torch.stack(utils.get_euler_xyz(a), 1), first.as_euler("xyz") % (2 * np.pi))
    np.testing.assert_allclose(utils.tf_apply(*utils.tf_combine(a, v, *utils.tf_inverse(a, v)), 2 * v), 2 * v)


@quickly
@any_seed
def test_single_rotations_agree_with_scipy(seed):
    first, second, (point, place, angles, *_) = drawn(seed)
    a, b, p = gymapi.Quat(*first[0].as_quat()), gymapi.Quat(*second[0].as_quat()), gymapi.Vec3(*point)
    assert_same_turn(list(a * b.inverse()), first[0] * second[0].inv())
    assert_same_turn(list(gymapi.Quat.from_euler_zyx(*angles)), Rotation.from_euler("xyz", angles))
    assert a.to_euler_zyx() == pytest.approx(first[0].as_euler("xyz"))
    pose, expected = gymapi.Transform(gymapi.Vec3(*place), a), first[0].apply(point) + place
    assert list(pose.transform_point(p)) == pytest.approx(expected)
    assert pose.transform_points(np.array([tuple(p)], p.dtype))[0].tolist() == pytest.approx(expected, abs=1e-5)
    assert list((pose.inverse() * pose).transform_point(p)) == pytest.approx(point)


def test_a_record_holds_copies_and_only_its_own_fields():
    pose, place = gymapi.Transform(), gymapi.Vec3(torch.tensor(1.5), np.array([2]), 3)
    pose.p = place
    place.x = 9
    assert list(pose.p / 2 - gymapi.Vec3(0, 1, 0)) == [0.75, 0, 1.5]
    with pytest.raises(AttributeError, match="fix_base"):
        gymapi.AssetOptions().fix_base = True


def uses_the_helpers(q, v):
    drawn = utils.torch_rand_float(2.0, 2.0, (len(q), 1), "cpu") * utils.torch_random_dir_2((len(q), 1), "cpu").norm()
    turn, place = utils.tf_inverse(utils.quat_unit(q), utils.quat_rotate(q, v) + utils.quat_rotate_inverse(q, v))
    roll, pitch, yaw = utils.get_euler_xyz(utils.quat_mul(turn, utils.quat_from_angle_axis(v[:, 0], v)))
    bounded = utils.tensor_clamp(utils.unscale(utils.scale(place, -v, v), -v, v), -v.abs(), v.abs())
    return drawn, bounded, utils.quat_from_euler_xyz(roll, utils.normalize_angle(pitch), utils.copysign(2.0, yaw))


def test_torchscript_can_call_the_helpers():
    q, v = torch.tensor([[0.1, 0.2, 0.3, 0.9]]), torch.tensor([[1.0, -2.0, 0.5]])
    torch.testing.assert_close(torch.jit.script(uses_the_helpers)(q, v), uses_the_helpers(q, v))


def test_the_command_line_and_a_config_give_the_parameters(monkeypatch):
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 0)
    monkeypatch.setattr(sys, "argv", ["train.py", "--task", "g1", "--headless"])
    custom = [
        {"name": "--task", "type": str, "default": "a1"},
        {"name": "--rl_device", "type": str, "default": "cuda:0"},
        {"name": "--headless", "action": "store_true", "default": False},
    ]
    args = gymutil.parse_arguments(custom_parameters=custom)
    assert (args.task, args.rl_device, args.sim_device_type, args.compute_device_id) == ("g1", "cpu", "cpu", 0)
    assert args.headless
    assert not args.use_gpu_pipeline
    params = gymapi.SimParams()
    gymutil.parse_sim_config({"dt": 0.002, "gravity": [0, 0, -1], "physx": {"num_threads": 3, "own": 1}}, params)
    assert (params.dt, params.gravity.z, params.physx.num_threads) == (0.002, -1, 3)
    assert gymutil.parse_device_str("cuda:2") == ("cuda", 2)


@pytest.fixture
def not_installed():
    was_installed = is_installed()
    uninstall()
    yield
    uninstall()
    if was_installed:
        install()


@pytest.mark.usefixtures("not_installed")
class TestInstall:
    def test_it_is_importable_only_once_installed(self):
        assert importlib.util.find_spec("isaacgym") is None
        install()
        names = {}
        exec("from isaacgym.torch_utils import *\nimport isaacgym.gymtorch\nfrom isaacgym import gymapi", names)
        assert (names["np"], names["torch"], names["gymapi"]) == (np, torch, gymapi)
        assert names["to_torch"](names["get_axis_params"](-1.0, 2), device="cpu").tolist() == [0, 0, -1]
        assert not real_one_exists()

    def test_an_installed_isaac_gym_is_seen_before_and_after_it_is_shadowed(self, tmp_path, monkeypatch):
        (tmp_path / "isaacgym").mkdir()
        (tmp_path / "isaacgym/__init__.py").touch()
        monkeypatch.syspath_prepend(tmp_path)
        assert real_one_exists()
        install()
        assert is_installed()
        assert real_one_exists()

    def test_an_imported_isaac_gym_is_never_replaced(self, monkeypatch):
        real = ModuleType("isaacgym")
        real.__file__ = "/opt/isaacgym/__init__.py"
        monkeypatch.setitem(sys.modules, "isaacgym", real)
        with pytest.raises(UsageError, match="already imported"):
            install()
        assert sys.modules["isaacgym"] is real

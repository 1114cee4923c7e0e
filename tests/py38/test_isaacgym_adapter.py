"""The Isaac Gym adapter, against a stand-in."""

import ast
import inspect
import math
from pathlib import Path

import numpy as np
import pytest
import torch
from isaacgym import gymapi, stubs

from isaac_eval.cli.arguments import sort_arguments
from isaac_eval.cli.simulators import compose_for, simulator_of
from isaac_eval.envs.isaacgym import env as isaacgym
from isaac_eval.envs.isaacgym import scene as isaacgym_scene
from isaac_eval.envs.protocol import Visible
from isaac_eval.envs.request import EnvRequest
from isaac_eval.errors import UsageError
from isaac_eval.trees import merge
from tests.envs.contract import EnvContract
from tests.py38.conftest import forget_the_simulator

SAVED = {
    "physics_engine": "physx",
    "env": {"numEnvs": 4096, "episodeLength": 30, "controlFrequencyInv": 2},
    "sim": {"dt": 0.01, "up_axis": "z", "use_gpu_pipeline": True, "physx": {"use_gpu": True}},
}


def request(name="Slider", changes=None, **fields):
    return EnvRequest(name, merge(SAVED, changes or {}), 4, origin="isaacgym", **fields)


class TestResetAfterPhysics(EnvContract):
    task = "Slider"
    abilities = (Visible,)
    steps_to_end = 70
    horizon = 35

    def make(self):
        forget_the_simulator()
        return isaacgym.make_env(request(self.task))

    def test_an_env_that_stays_put_times_out(self, env):
        env.reset(0)
        steps = [env.step(torch.zeros(4, 1)) for _ in range(29)]
        assert sum(step.truncated.int() for step in steps).tolist() == [1] * 4
        assert not any(step.terminated.any() for step in steps)


class TestResetBeforePhysics(TestResetAfterPhysics):
    task = "EarlySlider"


class TestResetWithinTheStep(TestResetAfterPhysics):
    task = "PromptSlider"


class TestResetOnlyWhenTold(TestResetAfterPhysics):
    task = "ToldSlider"


@pytest.mark.usefixtures("_new_process")
class TestBuilding:
    def test_the_spec_is_the_tasks(self):
        spec = isaacgym.make_env(request()).spec
        assert (spec.num_envs, spec.episode_length, spec.step_time) == (4, 30, 0.02)

    def test_the_one_simulator_is_reused_or_refused(self):
        env = isaacgym.make_env(request())
        env.close()
        assert isaacgym.make_env(request()) is env
        with pytest.raises(UsageError, match="one simulator in a process"):
            isaacgym.make_env(request(changes={"env": {"episodeLength": 5}}))

    def test_a_task_that_does_not_reset_is_not_scored(self):
        with pytest.raises(UsageError, match="did not start new episodes"):
            isaacgym.make_env(request("StuckSlider")).reset(0)

    @pytest.mark.parametrize("steps", [28, 29, 30, 31])
    def test_a_reset_that_takes_two_steps_starts_anew_from_either(self, steps):
        env = isaacgym.make_env(request("SlowSlider"))
        env.reset(0)
        for _ in range(steps):
            env.step(torch.zeros(4, 1))
        env.reset(0)
        assert env._task.progress_buf.tolist() == [1] * 4
        assert not env._clock.resets_when_told

    def test_each_checkpoint_meets_the_task_as_it_was_built(self):
        env = isaacgym.make_env(request("LearningSlider"))
        for _ in range(3):
            env.reset(0)
            assert sum(env.step(torch.zeros(4, 1)).reward.clone() for _ in range(29)).tolist() == [28.0] * 4

    def test_a_task_is_told_its_devices_as_isaacgymenvs_own_launcher_tells_it(self):
        task = isaacgym.make_env(request())._task
        assert (task.device, task.cfg["rl_device"]) == ("cpu:0", "cpu")

    def test_an_unknown_task_points_to_imports(self):
        with pytest.raises(UsageError, match=r"Did you mean Slider\?.*imports="):
            isaacgym.make_env(request("Slidr"))

    @pytest.mark.parametrize(
        "named",
        [
            {"x": ["${oc.env:HOME}"]},
            {"motion_file": "/runs/a.npy"},
            {"motion_file": "../a.npy"},
            {"loadInitialStates": 1},
        ],
    )
    def test_nothing_that_the_config_names_is_evaluated(self, named):
        with pytest.raises(UsageError, match=r"eval\.task\.env\."):
            isaacgym.make_env(request(changes={"env": named}))

    def test_the_native_viewer_needs_a_display(self, monkeypatch):
        monkeypatch.delenv("DISPLAY", raising=False)
        with pytest.raises(UsageError, match="DISPLAY"):
            isaacgym.make_env(request(native_viewer=True))
        monkeypatch.setenv("DISPLAY", ":0")
        assert isaacgym.make_env(request(native_viewer=True))._task.draws_its_window

    def test_the_scene_has_the_assets_shapes_and_the_bodies_poses(self):
        env = isaacgym.make_env(request())
        position = env.reset(0)[:, 0]
        scene, poses = env.scene(), env.poses()
        assert scene.bodies == ("slider/rail", "slider/cart", "goal/box")
        rail, cart, flag, goal = scene.shapes
        assert [(shape.kind, shape.body) for shape in scene.shapes] == [
            ("box", 0),
            ("mesh", 1),
            ("sphere", 1),
            ("box", 2),
        ]
        np.testing.assert_allclose(
            [rail.size, flag.position, goal.size], [(0.6, 0.02, 0.02), (0, 0, 0.3), (0.1, 0.2, 0.3)]
        )
        np.testing.assert_allclose(cart.vertices.max(axis=0), (0.1, 0.1, 0.2))
        assert goal.rgba == (0, 1, 0, 1)
        assert torch.equal(poses[:, 1, 0], position)
        np.testing.assert_allclose(
            poses[0, 0, 3:], [math.cos(gymapi.YAW / 2), 0, 0, math.sin(gymapi.YAW / 2)], rtol=1e-6
        )
        assert isinstance(env._task.gym.gym, gymapi.Gym)
        assert isinstance(gymapi.acquire_gym(), gymapi.Gym)


def test_every_gym_call_fits_the_real_signature():
    """The stand-in checks the types of the calls that run. This also reaches those that do not."""
    calls = [
        node
        for module in (isaacgym, isaacgym_scene)
        for node in ast.walk(ast.parse(Path(module.__file__).read_text()))
        if isinstance(node, ast.Call) and getattr(getattr(node.func, "value", None), "attr", "") == "gym"
        if node.func.attr != "rewind"  # ours, on the object that takes the Gym's place
    ]
    assert len(calls) >= 8
    for call in calls:
        (signature,) = stubs.signatures()[call.func.attr]
        fixed = [argument for argument in call.args if not isinstance(argument, ast.Starred)]
        if len(fixed) == len(call.args):
            signature.bind(*fixed)
        else:  # passed on from the task, which may give them by name
            assert [argument.id for argument in fixed] == list(signature.parameters)[: len(fixed)]
    for name, shapes in isaacgym_scene.ASSET_CALLS.items():
        assert list(inspect.signature(shapes).parameters) == list(stubs.signatures()[name][0].parameters)


def test_the_stand_in_refuses_a_wrong_call():
    with pytest.raises(TypeError, match="must be Sim"):
        gymapi.acquire_gym().refresh_rigid_body_state_tensor(gymapi.Env())


def compose(*words):
    arguments = sort_arguments(words)
    return compose_for(simulator_of(arguments), arguments, {"sim_device": "cpu", "rl_device": "cpu"})


def test_its_own_yamls_and_flags_compose_with_ours():
    config = compose("task=Slider", "num_threads=2", "task.env.episodeLength=7", "eval_worker=True", "num_envs=8")
    assert config["task"]["sim"]["physx"] == {"num_threads": 2, "use_gpu": False}
    assert config["task"]["env"]["episodeLength"] == 7
    assert config["eval_worker"] is True
    trainer = config["train"]["params"]["config"]
    assert (trainer["num_actors"], trainer["device"], trainer["learning_rate"]) == (8, "cpu", 3e-3)


@pytest.mark.parametrize(
    ("word", "message"),
    [("task=MySlider", "imports="), ("pbt.enabled=True", "own train.py"), ("num_thread=2", "Did you mean num_threads")],
)
def test_mistakes_are_explained(word, message):
    with pytest.raises(UsageError, match=message):
        compose("simulator=isaacgym", word)

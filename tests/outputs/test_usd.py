import os
import resource
import sys
import types

import numpy as np
import pytest
from pxr import Usd, UsdGeom, UsdLux, UsdShade
from scipy.spatial.transform import Rotation
from usd_validation_nvidia import ValidationEngine

from isaac_eval.outputs import omniverse
from isaac_eval.outputs.usd import script_for
from isaac_eval.outputs.usd_stage import write_stage
from isaac_eval.scene.meshes import triangles
from isaac_eval.store.replays import load_replays
from tests.outputs.video.props import BALL, EVERY_KIND, moving, replays_of
from tests.support import make_run, run_cli, save_untrained, scores

FEW = ("headless=True", "usd=True", "eval.episodes=3", "eval.num_envs=3", "eval.retest_episodes=0", "eval.max_steps=40")


def play(*arguments):
    status, output = run_cli("play", *FEW, *arguments)
    assert status == 0, output


def issues(path):
    return [issue.message for issue in ValidationEngine().validate(str(path)).issues()]


def shown(stage):
    return stage.GetRootLayer().customLayerData["isaac_eval"]


def in_env(stage, label, prim, frame):
    """The 4x4 matrix, for row vectors, from a prim to its episode's frame."""
    cache = UsdGeom.XformCache(frame)
    return np.array(cache.ComputeRelativeTransform(prim, stage.GetPrimAtPath(f"/World/{label}"))[0])


@pytest.fixture(scope="module")
def ant(tmp_path_factory):
    run = make_run(tmp_path_factory.mktemp("run") / "it's [a] run", "Ant")
    for epoch in (1, 2):
        save_untrained(run, epoch)
    play(f"dir_to_monitor={run}")
    return run


def test_the_stage_passes_nvidias_validator(ant):
    assert issues(ant / "eval/usd/latest.usdc") == []


def test_it_shows_the_newest_checkpoint_with_its_score_materials_light_and_camera(ant):
    stage, (score,) = Usd.Stage.Open(str(ant / "eval/usd/latest.usdc")), scores(ant, epoch=2)
    assert (shown(stage)["weights"], shown(stage)["return_mean"]) == (score["weights"], score["return"]["mean"])
    assert stage.GetPrimAtPath("/World/best").GetCustomDataByKey("isaac_eval:return") == pytest.approx(
        score["return"]["max"]
    )
    solids = [prim for prim in stage.Traverse() if prim.IsA(UsdGeom.Gprim)]
    assert len(solids) > 3 * 9
    assert all(UsdShade.MaterialBindingAPI(prim).ComputeBoundMaterial()[0] for prim in solids)
    assert any(prim.HasAPI(UsdLux.LightAPI) for prim in stage.Traverse())
    for frame in (0, stage.GetEndTimeCode()):
        frustum = UsdGeom.Camera.Get(stage, "/World/Camera").GetCamera(frame).frustum
        for label in ("worst", "median", "best"):
            torso = UsdGeom.XformCache(frame).GetLocalToWorldTransform(stage.GetPrimAtPath(f"/World/{label}/torso"))
            assert frustum.Intersects(torso.ExtractTranslation())


def test_its_poses_equal_those_of_a_plain_loop_over_the_simulator(ant):
    import torch

    from isaac_eval.app.scorer.evaluators import make_evaluator
    from isaac_eval.run.resolve import resolve
    from isaac_eval.settings import EvalSettings, Job, Limits
    from isaac_eval.trainers.rl_games.checkpoints import read_checkpoint

    evaluator = make_evaluator(resolve(Job(str(ant), eval=EvalSettings(num_envs=3, episodes=3, device="cpu"))))
    stepper = evaluator.stepper()
    stepper.policy.load(evaluator.verify(read_checkpoint(ant / "nn/last_ep_2.pth", Limits())))
    with torch.no_grad():
        stepper.start(0, 3)
        poses = []
        for _ in range(40):
            poses.append(stepper.env.poses().numpy().copy())
            stepper.step()
    by_return = np.argsort(stepper.tally.episodes(3).returns)
    stage, bodies = Usd.Stage.Open(str(ant / "eval/usd/latest.usdc")), stepper.env.scene().bodies
    stride = round(1 / stage.GetTimeCodesPerSecond() / evaluator.spec.step_time)
    evaluator.close()
    for label, env in zip(("worst", "median", "best"), by_return):
        length = stage.GetPrimAtPath(f"/World/{label}").GetCustomDataByKey("isaac_eval:length")
        assert length > 4
        for step in range(0, length, stride):
            for body, pose in zip(bodies, poses[step][env]):
                matrix = in_env(stage, label, stage.GetPrimAtPath(f"/World/{label}/{body}"), step // stride)
                assert matrix[3, :3] == pytest.approx(pose[:3], abs=1e-5)
                assert (
                    pytest.approx(Rotation.from_quat(np.roll(pose[3:], -1)).as_matrix(), abs=1e-5) == matrix[:3, :3].T
                )


def test_an_open_stage_sees_the_next_checkpoint(tmp_path):
    run = make_run(tmp_path)
    save_untrained(run, 1)
    play(f"dir_to_monitor={run}")
    path = run / "eval/usd/latest.usdc"
    follower, stage = omniverse.Follower(str(path)), Usd.Stage.Open(str(path))
    users_own = Usd.Stage.CreateInMemory()
    users_own.DefinePrim("/Run").GetReferences().AddReference(str(path))
    assert [follower.refresh(), follower.refresh()] == [True, False]
    save_untrained(run, 2)
    play(f"dir_to_monitor={run}")
    assert shown(stage)["epoch"] == 1
    assert follower.refresh()
    assert shown(stage)["epoch"] == users_own.GetPrimAtPath("/Run").GetCustomDataByKey("isaac_eval:epoch") == 2
    (recorded,) = (run / "eval/kept").glob(f"*/{shown(stage)['weights']}.npz")
    cart = stage.GetPrimAtPath("/World/best/cart")
    assert in_env(stage, "best", cart, 3)[3, :3] == pytest.approx(
        load_replays(recorded).episode("best").poses[3, 0, :3]
    )
    assert issues(path) == []

    play(f"checkpoint={run}/nn/last_ep_1.pth")
    assert follower.refresh()
    assert shown(stage)["epoch"] == 1


def test_every_kind_of_shape_has_its_size_and_place_whatever_the_bodies_are_called(tmp_path):
    write_stage(tmp_path / "all.usdc", replays_of(EVERY_KIND, moving(3, bodies=4)), {"frame": 10**11})
    assert issues(tmp_path / "all.usdc") == []
    stage = Usd.Stage.Open(str(tmp_path / "all.usdc"))
    assert shown(stage) == {"frame": 10**11}
    assert len(stage.GetPrimAtPath("/World/best").GetChildren()) == 4 + 1
    prims = {prim.GetName(): prim for prim in Usd.PrimRange(stage.GetPrimAtPath("/World/best"))}
    for index, shape in enumerate(EVERY_KIND.shapes):
        prim, vertices = prims[f"{shape.kind}_{index}"], triangles(shape)[0]
        own = np.array([vertices.min(axis=0), vertices.max(axis=0)])
        expected = Rotation.from_quat(np.roll(shape.quaternion, -1)).apply(own) + shape.position
        expected += (0.2, 0, 0.7) if shape.body >= 0 else 0
        matrix = in_env(stage, "best", prim, 2)
        assert np.array(UsdGeom.Boundable(prim).GetExtentAttr().Get()) @ matrix[:3, :3] + matrix[
            3, :3
        ] == pytest.approx(expected, abs=1e-4)


def test_physics_that_blew_up_gives_a_small_valid_stage(tmp_path):
    poses = moving(4)
    poses[1], poses[2] = np.nan, 3e38
    write_stage(tmp_path / "wild.usdc", replays_of(BALL, poses), {})
    assert issues(tmp_path / "wild.usdc") == []
    assert (tmp_path / "wild.usdc").stat().st_size < 2**21


def test_with_no_room_the_old_stage_stays(tmp_path):
    path, limits = tmp_path / "latest.usdc", resource.getrlimit(resource.RLIMIT_FSIZE)
    write_stage(path, replays_of(BALL, moving(2)), {"epoch": 1})
    before, poses = path.read_bytes(), np.random.default_rng(0).normal(size=(3000, 4, 7))
    resource.setrlimit(resource.RLIMIT_FSIZE, (200_000, limits[1]))
    try:
        with pytest.raises(OSError, match="cannot write"):
            write_stage(path, replays_of(EVERY_KIND, poses), {"epoch": 2})
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert [file.read_bytes() for file in tmp_path.iterdir()] == [before]


def test_the_script_waits_opens_once_and_follows_in_a_stand_in_for_omniverse(tmp_path, monkeypatch):
    path, stages, callbacks, end_times = tmp_path / "it's \\ ü.usdc", [], [], []
    thing = types.SimpleNamespace
    stream = thing(create_subscription_to_pop=lambda callback, name: callbacks.append(callback) or "subscription")
    timeline = thing(set_end_time=end_times.append, set_looping=lambda _: None, play=lambda: None)
    omni = thing(
        kit=thing(app=thing(get_app=lambda: thing(get_update_event_stream=lambda: stream))),
        timeline=thing(get_timeline_interface=lambda: timeline),
        usd=thing(get_context=lambda: thing(open_stage=lambda name: stages.append(Usd.Stage.Open(name)))),
    )
    for name in ("omni", "omni.kit", "omni.kit.app", "omni.timeline", "omni.usd"):
        monkeypatch.setitem(sys.modules, name, omni)
    script = {}
    exec(script_for(path), script)
    script["POLL_SECONDS"] = 0
    (update,) = callbacks
    update(None)
    assert (script["following"], stages) == ("subscription", [])
    for epoch, frames in ((1, 31), (2, 61)):
        write_stage(path, replays_of(BALL, moving(frames)), {"epoch": epoch})
        update(None)
        update(None)
    (tmp_path / "half").write_bytes(path.read_bytes()[:500])
    os.replace(tmp_path / "half", path)
    update(None)
    assert end_times == pytest.approx([1, 2])
    assert [shown(stage)["epoch"] for stage in stages] == [2]


@pytest.mark.parametrize("command", ["play", "train"])
def test_without_openusd_it_says_at_the_start_what_to_install(tmp_path, monkeypatch, command):
    monkeypatch.setitem(sys.modules, "pxr", None)
    monkeypatch.chdir(tmp_path)
    words = [f"dir_to_monitor={make_run(tmp_path / 'run')}"] if command == "play" else ["eval_worker=True"]
    status, output = run_cli(command, *words, "usd=True", "headless=True")
    assert status == 2
    assert "pip install usd-core" in output
    assert [path.name for path in tmp_path.iterdir() if path.name != "run"] == []

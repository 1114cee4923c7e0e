"""MuJoCo Warp on a CUDA device."""

import pytest
import torch

from isaac_eval.capture.garbage import collection_paused
from tests.envs.builtin_contract import BuiltinContract
from tests.envs.contract import copied, play, random_actions
from tests.gpu.device import DEVICE, cuda_only
from tests.physics.warp_checks import check_side_by_side_equals_separate
from tests.tasks.building import TASKS, build

pytestmark = pytest.mark.gpu
CLOSE = {"atol": 5e-3, "rtol": 5e-3}  # sums on a GPU are not deterministic


class TestAntOnCuda(BuiltinContract):
    task, device, tolerance, horizon = "Ant", DEVICE, CLOSE["atol"], 5


@pytest.mark.parametrize("name", TASKS)
def test_the_graph_equals_eager_steps_and_the_cpu(name):
    env = build(name, device=DEVICE, episodeLength=4)
    assert env.physics.stepping.graph is not None
    replayed = play(env, 10)
    env.physics.stepping.graph = None
    env.reset(0)
    torch.testing.assert_close(play(env, 10), replayed, **CLOSE)
    torch.testing.assert_close(play(build(name, episodeLength=4), 10), replayed, **CLOSE)


@cuda_only
@pytest.mark.parametrize("graph", [True, False])
def test_physics_keeps_its_place_on_a_side_stream(graph):
    env = build("Cartpole", device=DEVICE)
    expected = play(env, 10)[-1]
    if not graph:
        env.physics.stepping.graph = None
    with torch.cuda.stream(torch.cuda.Stream()):
        env.reset(0)
        for actions in random_actions(env.spec, 10):
            torch.cuda._sleep(10_000_000)  # physics on any other stream would overtake `apply`
            step = env.step(actions)
        torch.testing.assert_close(copied(step), expected, **CLOSE)


@cuda_only
def test_torch_graphs_replay_around_warps():
    env = build("Ant", device=DEVICE)
    env.step_only(torch.ones(3, dtype=torch.bool, device=DEVICE))
    expected = play(env, 5)
    buffer, applying, observing = torch.zeros(3, 8, device=DEVICE), torch.cuda.CUDAGraph(), torch.cuda.CUDAGraph()
    with torch.cuda.graph(applying):
        env.apply(buffer)
    with torch.cuda.graph(observing):
        step = env.observe()
    env.reset(0)
    for actions, wanted in zip(random_actions(env.spec, 5), expected):
        buffer.copy_(actions)
        applying.replay()
        env.simulate()
        observing.replay()
        torch.testing.assert_close(copied(step), wanted, **CLOSE)


@cuda_only
def test_thousands_of_ants_step_and_reset_without_a_host_read():
    env = build("Ant", num_envs=4096, device=DEVICE, episodeLength=50)
    all_actions, diverged = random_actions(env.spec, 100), torch.zeros(4096, dtype=torch.bool, device=DEVICE)
    torch.cuda.set_sync_debug_mode("error")
    try:
        for actions in all_actions:
            diverged |= env.step(actions).outcomes["diverged"]
    finally:
        torch.cuda.set_sync_debug_mode("default")
    assert not diverged.any()


def test_envs_with_different_physics_equal_separate_simulators():
    check_side_by_side_equals_separate("Ant", DEVICE, tolerance=2e-2, steps=15)


@pytest.mark.parametrize("how", ["scoring", "training"])
def test_buffers_that_overflow_grow_and_then_lose_nothing(how, monkeypatch, caplog):
    from isaac_eval.physics import warp

    roomy, full_capacity = build("Ant", device=DEVICE), warp.capacity
    monkeypatch.setattr(warp, "capacity", lambda model: (1, full_capacity(model)[1]))
    cramped = build("Ant", device=DEVICE)
    if how == "scoring":
        cramped.step_only(torch.ones(3, dtype=torch.bool, device=DEVICE))
    for _ in range(8):
        cramped.reset(0)
        play(cramped, 32)
        if how == "scoring":
            cramped.recover_from_overflow(slice(None))
    assert "MuJoCo Warp lost contacts" in caplog.text
    assert cramped.physics.stepping.graph is not None
    for env in (roomy, cramped):
        env.step_only(None)
        env.reset(0)
    torch.testing.assert_close(play(cramped, 15), play(roomy, 15), atol=2e-2, rtol=2e-2)
    assert not cramped.recover_from_overflow(slice(None))


@pytest.mark.skipif(torch.cuda.device_count() < 2, reason="needs two GPUs")
def test_the_second_gpu_steps_as_the_first_and_never_stays_current():
    expected = play(build("Cartpole", device="cuda:0"), 5)
    env = build("Cartpole", device="cuda:1")
    torch.testing.assert_close(play(env, 5), expected, **CLOSE)
    assert torch.cuda.current_device() == 0


@cuda_only
def test_the_cards_memory_comes_back_with_the_last_reference():
    wp = pytest.importorskip("warp")
    build("Ant", num_envs=1024, device=DEVICE)  # what Warp keeps for good is no part of it
    with collection_paused():
        wp.synchronize_device(DEVICE)
        before = wp.get_mempool_used_mem_current(DEVICE)
        env = build("Ant", num_envs=1024, device=DEVICE)
        taken = wp.get_mempool_used_mem_current(DEVICE) - before
        del env
        wp.synchronize_device(DEVICE)
        assert wp.get_mempool_used_mem_current(DEVICE) - before < 0.05 * taken

"""The viewer as a server and as a process, through a client that draws nothing."""

import json
import os
import re
import shutil
import socket
import sys

import psutil
import pytest
import viser._viser

from isaac_eval.envs.mujoco.builtin import BuiltinEnv
from isaac_eval.store.presence import this_process
from isaac_eval.viewer import server as server_module
from isaac_eval.viewer.page.header import header
from isaac_eval.viewer.run_status import UNREAD
from isaac_eval.viewer.server import Server
from isaac_eval.viewer.session import Session
from tests.support import Program, gives_way, make_run, run_cli, save_untrained, scores, wait_until
from tests.viewer.viewing import job_for, score, serving
from tools.spectator import Spectator


@pytest.fixture
def run(tmp_path):
    run = make_run(tmp_path / "run")
    save_untrained(run, 1)
    return run


@pytest.fixture
def steps(monkeypatch):
    """One entry for each step of a built-in env."""
    taken, real = [], BuiltinEnv.step
    monkeypatch.setattr(BuiltinEnv, "step", lambda env, actions: [taken.append(1), real(env, actions)][1])
    return taken


def sees(spectator, text):
    wait_until(lambda: text in spectator.header, lambda: f"{text} in {spectator.header}")


def sleeps_until_asked():
    """Whether the loop waits for a request with no time limit."""
    frames = [frame for frame in sys._current_frames().values() if frame.f_code.co_name == "serve"]
    return any(frame.f_locals.get("seconds", 0) is None for frame in frames)


def test_nothing_is_simulated_while_nobody_looks(run, steps):
    with serving(run) as server:
        wait_until(sleeps_until_asked)
        assert not steps
        with Spectator(server.url):
            wait_until(lambda: steps)
        wait_until(sleeps_until_asked)


def test_a_stalled_client_delays_nobody(run):
    with serving(run) as server, Spectator(server.url, stalled=True), Spectator(server.url) as spectator:
        wait_until(lambda: len(server.get_clients()) == 2)
        filler = server.gui.add_html("")
        connections = server._websock_server._live_connections.values()

        def is_clogged():
            seen, filler.content = spectator.updates, os.urandom(2**20).hex()
            wait_until(lambda: spectator.updates > seen + 2)
            return any(connection.transport.get_write_buffer_size() for connection in connections)

        wait_until(is_clogged)
        save_untrained(run, 7)
        wait_until(lambda: spectator.figure("epoch") == "7")


def test_a_dead_trainer_and_a_dead_scorer_are_said(run):
    gone = {"version": 1, **this_process(), "started": 1.0}
    (run / "eval").mkdir()
    with serving(run) as server, Spectator(server.url) as spectator:
        sees(spectator, "no scorer")
        (run / "eval" / "trainer.json").write_text(json.dumps({**gone, "state": "training"}))
        (run / "eval" / "status.json").write_text(json.dumps({**gone, "state": "scoring"}))
        sees(spectator, "trainer died")
        sees(spectator, "scorer died")


def test_a_run_that_is_trained_again_on_another_task_is_followed(run):
    with serving(run) as server, Spectator(server.url) as spectator:
        sees(spectator, "last_ep_1.pth")
        shutil.rmtree(run)
        sees(spectator, "Waiting for a run")
        save_untrained(make_run(run, "Ant"), 3)
        sees(spectator, "last_ep_3.pth")
        assert "<b>Ant</b>" in spectator.header


def test_a_simulator_that_fails_leaves_its_reason_on_the_page_until_a_reset_works(run, monkeypatch):
    def fail(env, actions):
        raise RuntimeError("CUDA out of memory")

    monkeypatch.setattr(BuiltinEnv, "step", fail)
    with serving(run) as server, Spectator(server.url) as spectator:
        sees(spectator, "Cannot simulate this run. RuntimeError: CUDA out of memory")
        monkeypatch.undo()
        spectator.press("R")
        wait_until(lambda: spectator.figure("step") not in ("", "0"))
        assert "Cannot simulate" not in spectator.header


def test_the_robots_come_back_when_a_bad_config_is_put_right(run):
    config = run / "config.yaml"
    sound = config.read_text()
    config.write_text(sound.replace("activation: elu", "activation: eluu"))
    with serving(run) as server, Spectator(server.url) as spectator:
        sees(spectator, "Cannot simulate")
        config.write_text(sound)
        sees(spectator, "last_ep_1.pth")
        assert "Cannot simulate" not in spectator.header


def test_it_listens_on_loopback_and_takes_the_next_port():
    with socket.create_server(("127.0.0.1", 0)) as taken:
        server = Server("127.0.0.1", taken.getsockname()[1])
        try:
            assert server.get_port() > taken.getsockname()[1]
            listening = [at.laddr for at in psutil.net_connections("tcp") if at.status == "LISTEN"]
            assert {at.ip for at in listening if at.port == server.get_port()} == {"127.0.0.1"}
        finally:
            server.stop()


def test_another_host_gets_a_warning(monkeypatch, caplog):
    """The wildcard address is only named: the socket stays on loopback."""
    real = viser.ViserServer.__init__
    monkeypatch.setattr(server_module, "_resolve", lambda host: (socket.AF_INET, host))
    monkeypatch.setattr(server_module, "_free_port", lambda *_: 0)
    monkeypatch.setattr(
        viser.ViserServer, "__init__", lambda self, _, port, **more: real(self, "127.0.0.1", port, **more)
    )
    Server("0.0.0.0", 0).stop()
    assert "opens the viewer to the network" in caplog.text


def test_a_request_for_a_share_link_opens_no_tunnel(run, monkeypatch):
    tunnels, asked, real = [], [], Server.request_share_url
    monkeypatch.setattr(viser._viser, "ViserTunnel", lambda *arguments: tunnels.append(arguments))
    monkeypatch.setattr(Server, "request_share_url", lambda self: asked.append(real(self)))
    with serving(run) as server, Spectator(server.url) as spectator:
        spectator.send({"type": "ShareUrlRequest"})
        wait_until(lambda: asked or tunnels)
    assert not tunnels


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ([], "Nothing to view"),
        (["viewer.port=1"], "Nothing to view"),
        (["RUN", "headless=True"], "has no setting headless"),
        (["RUN", "viewer.num_envs=65"], "from 1 to 64"),
        (["RUN", "viewer.twin=model.py"], "module:function"),
        (["RUN", "viewer.twin=no_such_module:make"], "named in viewer.twin="),
        (["RUN", "viewer.twin_task.env.maxEfort=1"], "Did you mean env.maxEffort?"),
        (["RUN", "viewer.host=a..b"], "Cannot serve the viewer on"),
        (["missing.pth"], "does not exist"),
    ],
)
def test_a_mistake_gets_one_message(run, words, message):
    status, output = run_cli("view", *(run if word == "RUN" else word for word in words))
    assert status == 2
    assert message in output


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="SCHED_IDLE")
@pytest.mark.parametrize("launcher", [pytest.param("train", marks=pytest.mark.slow), "play", "view"])
def test_a_watched_viewer_gives_way_to_training(launcher, run, tmp_path):
    words = {
        "train": ("task=Cartpole", "num_envs=16", "eval_worker=True", "max_iterations=1000000"),
        "play": (f"dir_to_monitor={run}", "evaluation=True"),
        "view": (run,),
    }[launcher]
    command = "import sys; from isaac_eval.cli.main import main; sys.exit(main())"
    with Program("-c", command, launcher, *words, "viewer.port=0", cwd=tmp_path, own_session=False) as program:
        url = program.wait_for(lambda: re.search(r"Viewer: (http://127.0.0.1:\d+)", program.output))[1]
        children = psutil.Process(program.process.pid).children(recursive=True)
        (viewer,) = (child for child in children if {"isaac_eval.app.view", "view"} & set(child.cmdline()))
        assert os.getsid(viewer.pid) == (os.getsid(0) if launcher == "train" else viewer.pid)
        assert os.sched_getscheduler(viewer.pid) == os.SCHED_OTHER, "its imports are still to come"
        with Spectator(url):
            program.wait_for(lambda: gives_way(viewer))
        program.interrupt()


@pytest.mark.slow
def test_a_follower_of_a_run_that_does_not_exist_yet_serves_a_page_that_says_it_waits(tmp_path):
    arguments = (f"dir_to_monitor={tmp_path / 'later'}", "evaluation=True", "viewer.port=0", "eval.idle_priority=False")
    with Program("player.py", *arguments, cwd=tmp_path) as player:
        url = player.wait_for(lambda: re.search(r"Viewer: (http://127.0.0.1:\d+)", player.output))[1]
        with Spectator(url) as spectator:
            sees(spectator, "Waiting for a run to appear")
        assert player.interrupt() == 0


def test_slow_motion_is_said(run):
    session = Session(job_for(run))
    wait_until(lambda: session.loader.watched.set() or session.status is not UNREAD)
    for frame in range(100):
        session.speed_meter.add(frame / 30, 1 / 30)
    assert "slowed" not in header(session)
    for frame in range(100, 200, 2):
        session.speed_meter.add(frame / 30, 1 / 30)
    assert "slowed to 0.5x" in header(session)
    session.close()


@pytest.mark.slow
def test_scores_are_the_same_with_the_viewer_on_pushed_killed_or_off(run, tmp_path):
    cheap = ("eval.episodes=8", "eval.retest_episodes=0", "eval.device=cpu", "eval.idle_priority=False")
    arguments = (f"dir_to_monitor={run}", "evaluation=True", "viewer.port=0", *cheap)
    with Program("player.py", *arguments, cwd=tmp_path) as player:
        url = player.wait_for(lambda: re.search(r"Viewer: (http://127.0.0.1:\d+)", player.output))[1]
        children = psutil.Process(player.process.pid).children(recursive=True)
        (viewer,) = (child for child in children if "isaac_eval.app.view" in child.cmdline())
        assert not any("libtorch" in mapping.path for mapping in viewer.memory_maps())
        with Spectator(url) as spectator:
            sees(spectator, "last_ep_1.pth")
            save_untrained(run, 2)
            player.wait_for(lambda: spectator.press("P") or scores(run, epoch=2))
            player.wait_for(lambda: spectator.press("P") or "Pushed env 0" in spectator.header)
            save_untrained(run, 3)
            viewer.kill()
        player.wait_for(lambda: scores(run, epoch=3))
        assert player.interrupt() == 0

    unwatched = shutil.copytree(run, tmp_path / "unwatched", ignore=shutil.ignore_patterns("eval"))
    score(unwatched)
    on, off = ({line["epoch"]: line["return"] for line in scores(folder)} for folder in (run, unwatched))
    assert len(on) == 3
    assert on == off


def test_the_viewer_writes_nothing(run):
    score(run)
    before = {path: path.stat().st_mtime_ns for path in (run, *run.rglob("*"))}
    with serving(run) as server, Spectator(server.url) as spectator:
        wait_until(lambda: spectator.figure("score") not in ("", "not yet", "not scored"))
    assert {path: path.stat().st_mtime_ns for path in (run, *run.rglob("*"))} == before

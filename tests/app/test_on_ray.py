"""Real Ray, inside a network namespace that has only loopback, so that none of its probes or ports reach outside."""

import importlib.util
import json
import os
import re
import shutil
import signal
import subprocess
import sys

import psutil
import pytest

from tests.app.sweeps import QUICK, constant_run, measured
from tests.support import REPO, Program, make_run, run_cli, run_program, save_untrained, scores, wait_until

pytestmark = pytest.mark.slow

SETTINGS = (*QUICK, "imports=[tests.toys]", "eval.poll_seconds=0.1")
CONFINED = "ISAAC_EVAL_TEST_CONFINED"


@pytest.mark.skipif(CONFINED in os.environ, reason="this is the test that confines the others")
@pytest.mark.timeout(1200)
def test_on_ray_with_loopback_alone():
    assert importlib.util.find_spec("ray"), "pip install ray"
    # With a process namespace too, no daemon of Ray's outlives the test, however that ends.
    confine = ["unshare", "--map-root-user", "--net", "--pid", "--mount-proc", "--kill-child"]
    if not shutil.which("unshare") or not shutil.which("ip") or subprocess.run([*confine, "true"]).returncode:
        pytest.skip("needs unshare, ip and user namespaces")
    inner = [sys.executable, "-m", "pytest", __file__, "-m", "slow", "-k", "confined", "-p", "no:cacheprovider"]
    finished = subprocess.run(
        [*confine, "sh", "-c", 'ip link set lo up && "$@"', "sh", *inner],
        cwd=REPO,
        env={**os.environ, CONFINED: "1", "RAY_USAGE_STATS_ENABLED": "0", "PYTHONPATH": str(REPO)},
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    )
    assert finished.returncode == 0, finished.stdout
    assert "4 passed" in finished.stdout, finished.stdout


@pytest.mark.skipif(CONFINED not in os.environ, reason="run by test_on_ray_with_loopback_alone")
class TestConfined:
    @pytest.fixture(autouse=True)
    def _loopback_alone(self):
        assert [name for name, state in psutil.net_if_stats().items() if state.isup] == ["lo"]

    @pytest.fixture
    def two_nodes(self, monkeypatch):
        """The address of a cluster whose nodes have one CPU each."""
        monkeypatch.setenv("RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER", "0")
        from ray.cluster_utils import Cluster

        cluster = Cluster(True, head_node_args={"num_cpus": 1, "include_dashboard": False})
        cluster.add_node(num_cpus=1)
        yield cluster.address
        cluster.shutdown()

    def test_two_nodes_give_the_files_of_one_process_though_an_actor_is_killed(self, two_nodes, tmp_path):
        switches = tmp_path / "switches"
        switches.mkdir()
        for index, name in enumerate("abc"):
            run = make_run(tmp_path / "sweep" / name, "Cartpole", "task.env.episodeLength=60")
            for epoch in range(1, 7):
                save_untrained(run, epoch, seed=10 * index + epoch)
        held = constant_run(tmp_path / "sweep" / "b_held", *range(1, 41), switches=str(switches))
        shutil.copytree(tmp_path / "sweep", tmp_path / "alone")
        assert run_cli("play", f"dir_to_monitor={tmp_path / 'alone'}", *SETTINGS)[0] == 0

        on_ray = (f"dir_to_monitor={tmp_path / 'sweep'}", f"eval.ray={two_nodes}", *SETTINGS)
        with Program("player.py", *on_ray, cwd=tmp_path) as player:
            player.wait_for(lambda: len(scores(held)) >= 2)
            (switches / "hold").touch()
            player.wait_for((switches / "held").exists)  # in the midst of an episode
            player.wait_for(lambda: player.output.count("Ray actor") == 2)
            actors = [psutil.Process(int(pid)) for pid in re.findall(r"is process (\d+)", player.output)]
            assert len({actor.environ()["RAY_RAYLET_PID"] for actor in actors}) == 2, "one actor on each node"
            before, victim = len(scores(held)), json.loads((held / "eval" / "status.json").read_text())["pid"]
            assert before < 40
            assert victim in [actor.pid for actor in actors]
            os.kill(victim, signal.SIGKILL)
            (switches / "hold").unlink()
            assert player.wait() == 0, player.output
            assert "its Ray actor died" in player.output
        for name in ("a", "b", "b_held", "c"):
            assert measured(tmp_path / "sweep" / name) == measured(tmp_path / "alone" / name)
        assert sorted(line["epoch"] for line in scores(held)) == list(range(1, 41))

    def test_a_local_ray_follows_new_runs_and_ends_with_ctrl_c(self, tmp_path):
        first = constant_run(tmp_path / "sweep" / "first", 1)
        following = ("evaluation=True", "eval.idle_priority=False", "eval.ray=local", "eval.ray_actors=1")
        with Program("player.py", f"dir_to_monitor={first.parent}", *following, *SETTINGS, cwd=tmp_path) as player:
            player.wait_for(lambda: scores(first))
            second = constant_run(tmp_path / "sweep" / "second", 1)
            player.wait_for(lambda: scores(second))
            started = psutil.Process(player.process.pid).children(recursive=True)
            listening = [each.laddr for each in psutil.net_connections() if each.status == psutil.CONN_LISTEN]
            assert {address.ip for address in listening} <= {"127.0.0.1", "::ffff:127.0.0.1", "::1"}, listening
            assert player.interrupt() == 0, player.output
        wait_until(lambda: not any(each.is_running() and each.status() != "zombie" for each in started), started)

    def test_an_actor_imports_nothing_from_the_working_folder(self, tmp_path):
        run = constant_run(tmp_path / "sweep" / "run", 1)
        for name in ("torch", "rl_games"):
            (tmp_path / f"{name}.py").write_text(f"open({str(tmp_path / 'ran')!r}, 'w')\n")
        on_ray = (f"dir_to_monitor={run.parent}", "eval.ray=local", "eval.ray_actors=1", *SETTINGS)
        with Program("player.py", *on_ray, cwd=tmp_path) as player:
            player.wait()
        assert not (tmp_path / "ran").exists()
        assert scores(run), player.output

    def test_an_actor_that_fits_on_no_node_is_refused(self, two_nodes, tmp_path):
        constant_run(tmp_path / "run", 1)
        asked = (f"dir_to_monitor={tmp_path}", f"eval.ray={two_nodes}", "eval.ray_cpus=2", *SETTINGS)
        assert "has room for an actor" in run_program("player.py", *asked, cwd=tmp_path, status=2)

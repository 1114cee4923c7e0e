"""A folder of runs, scored in one process."""

import shutil

import pytest
import yaml

from isaac_eval.cores import physics_threads
from isaac_eval.run.spec import RunSpec
from isaac_eval.settings import Job
from isaac_eval.store.layout import OutFolder
from isaac_eval.store.presence import ScorerLock
from isaac_eval.trainers.registry import runs_in
from tests import toys
from tests.app.sweeps import QUICK, constant_run, measured
from tests.support import Program, make_run, run_cli, run_program, save_untrained, scores


@pytest.mark.slow
def test_shared_simulators_give_what_each_run_gives_alone(tmp_path, monkeypatch):
    changes = {
        "a": [],
        "b": ["seed=3"],
        "deep/er/wide": ["train.params.network.mlp.units=[16]"],
        "short": ["task.env.episodeLength=20"],
    }
    for index, (name, overrides) in enumerate(changes.items()):
        run = make_run(tmp_path / "sweep" / name, "Cartpole", "task.env.episodeLength=40", *overrides)
        for epoch in (1, 2, 3):
            save_untrained(run, epoch, seed=10 * index + epoch)
    shutil.copytree(tmp_path / "sweep", tmp_path / "alone")
    settings = (*QUICK, "eval.scenarios.heavy.mass=2")
    built, make_env = [], RunSpec.make_env
    monkeypatch.setattr(
        RunSpec, "make_env", lambda *given, **more: built.append("slots" in more) or make_env(*given, **more)
    )

    status, output = run_cli("play", f"dir_to_monitor={tmp_path / 'sweep'}", *settings)
    assert status == 0, output
    assert built.count(False) == 2
    assert built.count(True) <= 3 * physics_threads(), "runs with the same task and network share those of a batch too"
    assert "isaac-eval report" in output
    for name in changes:
        assert run_cli("play", f"dir_to_monitor={tmp_path / 'alone' / name}", *settings)[0] == 0
        assert measured(tmp_path / "sweep" / name) == measured(tmp_path / "alone" / name)


def test_a_long_backlog_holds_up_no_other_run(tmp_path):
    busy, other = constant_run(tmp_path / "a", *range(1, 13)), constant_run(tmp_path / "b", 1, 2)
    assert run_cli("play", f"dir_to_monitor={tmp_path}", *QUICK)[0] == 0
    assert len(scores(busy)) == 12
    assert scores(other)[-1]["time"] <= scores(busy)[2]["time"]


def test_bad_runs_do_not_stop_the_others(tmp_path):
    (tmp_path / "out_of_memory").touch()
    sweep = tmp_path / "sweep"
    (constant_run(sweep / "a_no_config", 1) / "toy.yaml").unlink()
    constant_run(sweep / "b_crashes", 1, switches=str(tmp_path))
    constant_run(sweep / "c_empty")
    lock = ScorerLock(OutFolder(constant_run(sweep / "d_taken", 1) / "eval"))
    good = constant_run(sweep / "e_good", 1, 2)
    status, output = run_cli("play", f"dir_to_monitor={sweep}", *QUICK, "eval.poll_seconds=0.01")
    lock.release()
    assert (status, len(scores(good))) == (0, 2), output
    assert "a_no_config is left out: Found no config" in output
    assert "b_crashes is left out: OutOfMemoryError" in output
    assert "is being scored by process" in output
    assert "Traceback" not in output


_ACTOR = """
import functools, pathlib, sys
from isaac_eval.app.scorer.multi_run_scorer import MultiRunScorer
from isaac_eval.settings import EvalSettings, Job
from isaac_eval.processes.ray_pool import ScorerActor

job = Job(sys.argv[1], imports=["tests.toys"], eval=EvalSettings(hang_seconds=3))
actor = ScorerActor(functools.partial(MultiRunScorer, 1), ".")
print("first turn:", actor.turn(job).outcome, flush=True)
pathlib.Path("hold").touch()
actor.turn(job)
"""


@pytest.mark.slow
def test_an_actor_that_hangs_ends_itself_and_says_where(tmp_path):
    run = constant_run(tmp_path / "run", 1, 2, switches=str(tmp_path))
    output = run_program("-c", _ACTOR, run, cwd=tmp_path, status=1)
    assert "first turn: worked" in output, output
    assert "Timeout" in output, output
    assert "in _misbehave" in output, output
    assert [line["epoch"] for line in scores(run)] == [2]


def test_the_exit_status_tells_a_mistake_from_nothing_to_score(tmp_path):
    for name in "ab":
        constant_run(tmp_path / name)
    assert run_cli("play", f"dir_to_monitor={tmp_path}", *QUICK)[0] == 1
    status, output = run_cli("play", f"dir_to_monitor={tmp_path}", *QUICK, "eval.task.nothing=1")
    assert status == 2, output
    assert "eval.task.nothing" in output


def test_each_run_gets_a_folder_of_its_own_under_eval_out(tmp_path):
    for name in ("lr=1/s1", "lr=2/s1"):
        constant_run(tmp_path / name, 1)
    for _ in range(2):  # the second time, the output folder's best.pth must not pass for a run
        assert run_cli("play", f"dir_to_monitor={tmp_path}", f"eval.out={tmp_path / 'out'}", *QUICK)[0] == 0
    written = sorted(str(path.parent.relative_to(tmp_path)) for path in tmp_path.rglob("results.jsonl"))
    assert written == ["out/lr=1/s1", "out/lr=2/s1"]


def test_runs_are_found_once_whatever_links_there_are(tmp_path):
    for name in ("task/2025/nn", "zebra/nn", "zebra/inside/nn", ".hidden/nn", "notes"):
        (tmp_path / name).mkdir(parents=True)
    (tmp_path / "latest").symlink_to(tmp_path / "zebra")
    (tmp_path / "notes" / "loop").symlink_to(tmp_path)
    assert runs_in(Job(str(tmp_path))) == [tmp_path / "task" / "2025", tmp_path / "zebra"]
    assert runs_in(Job(str(tmp_path / "zebra"))) == [tmp_path / "zebra"]


@pytest.mark.parametrize("arguments", [["eval.ray_gpus=2"], ["eval.ray=local", "checkpoint={file}"]])
def test_ray_settings_that_make_no_sense_are_refused(arguments, tmp_path):
    file = constant_run(tmp_path / "run", 1) / "nn" / "ep_1.pth"
    target = [] if len(arguments) > 1 else [f"dir_to_monitor={tmp_path}"]
    status, output = run_cli("play", *target, *(word.format(file=file) for word in arguments))
    assert status == 2, output
    assert "eval.ray" in output


@pytest.mark.slow
def test_a_follower_takes_up_runs_as_they_come_go_and_are_mended(tmp_path):
    sweep = tmp_path / "sweep"
    following = ("evaluation=True", "imports=[tests.toys]", "eval.idle_priority=False", "eval.poll_seconds=0.05")
    with Program("player.py", f"dir_to_monitor={sweep}", *following, *QUICK, cwd=tmp_path) as player:
        player.wait_for("Waiting for a run to appear")
        first = constant_run(sweep / "first", 1)
        player.wait_for(lambda: scores(first))

        broken = constant_run(tmp_path / "broken", 1)
        config = (broken / "toy.yaml").read_text()
        (broken / "toy.yaml").write_text(yaml.safe_dump({"params": {}}))
        broken = broken.rename(sweep / "broken")
        player.wait_for("broken will be tried again")
        toys.save_constant(first, 2)
        player.wait_for(lambda: len(scores(first)) == 2)
        (broken / "toy.yaml").write_text(config)
        player.wait_for(lambda: scores(broken))

        first.rename(tmp_path / "moved")
        player.wait_for("starting over")
        constant_run(first, 7)
        player.wait_for(lambda: [line["epoch"] for line in scores(first)] == [7])
        assert player.interrupt() == 0
        assert "Traceback" not in player.output

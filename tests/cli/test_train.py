import json
import os
import re
import signal

import psutil
import pytest
import yaml
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

import isaac_eval
from isaac_eval.cli.arguments import sort_arguments
from isaac_eval.cli.train import configure
from isaac_eval.store.files import read_json
from isaac_eval.store.presence import is_alive
from tests.stand_in_gpu import counting_gpus
from tests.support import REPO, Program, run_cli, run_program, scores, wait_until

TINY = ("task=Cartpole", "num_envs=16", "headless=True", "train.params.torch_threads=1")
WORKER = ("eval_worker=True", "eval.episodes=8", "eval.retest_episodes=0", "eval.idle_priority=False")


def test_cartpole_learns_beside_its_worker_and_all_ends_by_itself(tmp_path):
    """The child processes also get a path that needs escaping, and end with training."""
    home = tmp_path / "josé lr=3e-4 (a,b) [1]"
    home.mkdir()
    flags = ("task=Cartpole", "eval_worker=True", "headless=True", "experiment=2024_01", "max_iterations=40")
    snapshots = ("eval.snapshot_frames=50000", "eval.keep_snapshots=2", "eval.retest_episodes=64")
    output = run_program("train.py", *flags, *snapshots, "train.params.torch_threads=1", cwd=home)
    run = home / "runs" / "2024_01"
    best = json.loads((run / "eval" / "best.json").read_text())
    assert best["return"]["mean"] >= 450
    assert "Best: runs/2024_01/eval/best.pth" in output
    assert re.search(r"epoch 1/40 \| [\d,]+ steps/s \| reward .* \| eval .* left", output)
    remaining = [*(run / "nn").iterdir(), *(run / "eval" / "snapshots").iterdir()]
    assert len(list((run / "eval" / "snapshots").iterdir())) == 2
    weights = {isaac_eval.evaluate(path, episodes=1, max_steps=1)["weights"] for path in remaining}
    assert weights <= {line["weights"] for line in scores(run)}
    assert not is_alive(read_json(run / "eval" / "status.json"))
    assert "${" not in (run / "config.yaml").read_text()
    for folder in (run / "summaries", run / "eval" / "summaries"):
        assert EventAccumulator(str(folder)).Reload().Scalars("rewards/step")[-1].step in range(39 * 8192, 41 * 8192)


def test_a_misspelt_ranking_is_refused_before_training(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    status, output = run_cli("train", *TINY, *WORKER, "eval.rank_by=lenght")
    assert status == 2, output
    assert "length" in output
    assert not (tmp_path / "runs").exists()


@pytest.mark.parametrize(
    ("words", "share"),
    [
        ([], 0.02),
        (["eval.device=cuda"], 0.02),
        (["eval.device=cuda:1"], 1.0),
        (["eval.device=cuda:1", "rl_device=cuda:1"], 0.02),
        (["eval.device=cuda:1", "multi_gpu=True"], 0.02),
        (["eval.device=cuda:1", "eval.gpu_share=0.5"], 0.5),
    ],
)
def test_only_a_card_that_trains_is_spared(words, share):
    with counting_gpus(2):
        assert configure(sort_arguments(["task=Ant", *words])).job.eval.gpu_share == share


@pytest.mark.slow
def test_without_the_flag_nothing_of_the_worker_is_imported(tmp_path):
    words = ["train", *TINY, "max_iterations=1"]
    script = f"import sys; from isaac_eval.cli.main import main; main({words}); print(*sys.modules)"
    modules = run_program("-c", script, cwd=tmp_path).splitlines()[-1].split()
    assert "rl_games.torch_runner" in modules
    assert not [
        name
        for name in modules
        if re.search(
            r"^(watchdog|viser)|^isaac_eval.*(scoring|reporting|viewer|policy|worker|supervisor|watcher)", name
        )
    ]
    (run,) = (tmp_path / "runs").iterdir()
    assert re.fullmatch(r"Cartpole_\d\d-\d\d-\d\d-\d\d", run.name)
    assert not (run / "eval").exists()


def test_a_run_is_resumed_and_never_mixed_with_another(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert run_cli("train", *TINY, "experiment=x", "max_iterations=2")[0] == 0
    train = ("train", *TINY, "max_iterations=4", "experiment=x")
    (last,) = (tmp_path / "runs" / "x" / "nn").iterdir()
    saved = (tmp_path / "runs" / "x" / "config.yaml").read_text()
    assert "already holds a run" in run_cli(*train)[1]
    assert "task.env.episodeLength=500" in run_cli(*train, f"checkpoint={last}", "task.env.episodeLength=9")[1]
    assert (tmp_path / "runs" / "x" / "config.yaml").read_text() == saved
    assert "wrong network" in run_cli(*train[:-1], f"checkpoint={last}", "train.params.network.mlp.units=[3]")[1]
    status, output = run_cli(*train, f"checkpoint={last}")
    assert status == 0, output
    assert "epoch 3/4" in output
    assert yaml.safe_load(saved)["isaac_eval"] == {"version": 1}


@pytest.mark.slow
@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGKILL])
def test_ctrl_c_or_a_kill_leaves_no_orphan(ending, tmp_path):
    with Program("train.py", *TINY, *WORKER, "experiment=x", "max_iterations=1000000", cwd=tmp_path) as trainer:
        trainer.wait_for(lambda: scores(tmp_path / "runs" / "x", epoch=0))
        status = read_json(tmp_path / "runs" / "x" / "eval" / "status.json")
        assert status["pid"] in [child.pid for child in psutil.Process(trainer.process.pid).children()]
        assert (os.getsid(status["pid"]), os.getpgid(status["pid"])) == (trainer.process.pid, status["pid"])
        trainer.process.send_signal(ending)
        assert trainer.wait() == (130 if ending == signal.SIGINT else -9)
        wait_until(lambda: not is_alive(status), "the worker's end")
        assert "Traceback" not in trainer.output


@pytest.mark.slow
def test_two_ranks_have_one_worker(tmp_path):
    launcher = (
        "torch.distributed.run",
        "--nproc-per-node=2",
        "--rdzv-backend=c10d",
        "--rdzv-endpoint=127.0.0.1:0",
        "--local-addr=127.0.0.1",
    )
    output = run_program("-m", *launcher, REPO / "train.py", *TINY, *WORKER, "max_iterations=2", cwd=tmp_path)
    (run,) = (tmp_path / "runs").iterdir()
    assert output.count("Scoring Cartpole") == 1
    assert sorted(line["epoch"] for line in scores(run)) == [0, 2]


@pytest.mark.slow
def test_the_sigma_that_training_starts_from_does_not_replace_a_checkpoints_own(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert run_cli("train", *TINY, *WORKER, "experiment=x", "max_iterations=1", "sigma=-1")[0] == 0
    assert {line["settings"]["sigma"] for line in scores(tmp_path / "runs" / "x")} == {None}


def test_training_resumes_from_a_checkpoint_of_a_card_that_is_not_here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with monkeypatch.context() as saving:
        saving.setattr("torch.serialization.location_tag", lambda _: "cuda:31")
        assert run_cli("train", *TINY, "experiment=x", "max_iterations=1")[0] == 0
    (last,) = (tmp_path / "runs" / "x" / "nn").iterdir()
    assert b"cuda:31" in last.read_bytes()
    status, output = run_cli("train", *TINY, f"checkpoint={last}", "max_iterations=2")
    assert status == 0, output
    assert "epoch 2/2" in output, output

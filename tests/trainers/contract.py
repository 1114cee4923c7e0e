"""What holds for the files of every trainer. Its tests subclass `CheckpointContract`, and give it ways to write them.

Every policy here is for Pendulum-v1: it takes 3 observations and gives 1 action.
"""

import json
import os
import shutil
from concurrent.futures import ThreadPoolExecutor

import gymnasium
import numpy as np
import pytest

import isaac_eval
from isaac_eval import InvalidCheckpoint
from isaac_eval.app.scorer.score import score
from isaac_eval.scoring.pacing import Pace
from isaac_eval.scoring.reporter import Reporter
from isaac_eval.settings import EvalSettings, Job, Limits
from isaac_eval.store.watching.watcher import Arrival, Watcher
from isaac_eval.trainers.registry import load_config, run_folder
from tests.support import results, run_cli, scores, wait_until

PENDULUM = {"simulator": "gymnasium", "task": "Pendulum-v1"}
QUICK = {"num_envs": 2, "episodes": 2, "max_steps": 5, "retest_episodes": 0, "poll_seconds": 0.01}
OBSERVATIONS = np.random.default_rng(0).normal(size=(8, 3)).astype(np.float32)


class Payload:
    """Unpickling it makes the folder `marker`."""

    def __init__(self, marker):
        self._marker = str(marker)

    def __reduce__(self):
        return os.mkdir, (self._marker,)


class CheckpointContract:
    suffix = ""
    has_checksums = True  # so that a flipped bit is noticed
    keywords = ()  # pairs, for both the command line and the API, such as ("trust_code", True)

    def save(self, run, epoch, seed):
        """Write what the trainer would at that epoch, with weights drawn from the seed. Returns the file's path.

        The run's folder may not exist yet. A later call with the same seed gives the same weights.
        """
        raise NotImplementedError

    def save_not_finite(self, run, epoch):
        raise NotImplementedError

    def save_other_network(self, run, epoch):
        """One that takes another number of observations."""
        raise NotImplementedError

    def save_hostile(self, run, epoch, payload):
        """With this object pickled wherever the trainer's own loading would unpickle it."""
        raise NotImplementedError

    def load(self, path):
        env = gymnasium.make("Pendulum-v1")
        spaces = {"observation_space": env.observation_space, "action_space": env.action_space}
        return isaac_eval.load_policy(path, **spaces, **dict(self.keywords))

    def actions(self, actor):
        actor.reset()
        return actor.act(OBSERVATIONS)

    def job(self, run, **settings):
        scoring = EvalSettings(**QUICK, idle_priority=False, **settings)
        return Job(str(run), follow=True, eval=scoring, **PENDULUM, **dict(self.keywords))

    def play(self, run):
        flags = {**PENDULUM, **dict(self.keywords), **{f"eval.{key}": value for key, value in QUICK.items()}}
        words = (f"{key}={value}" for key, value in flags.items())
        return run_cli("play", run, "headless=True", "eval.settle_seconds=0", *words)

    def save_damaged(self, run):
        """Files at epochs from 11 on, by how the reason for their rejection starts."""
        whole = self.save(run, 11, 11).read_bytes()
        broken = {
            "empty": b"",
            "truncated|corrupt": whole[: len(whole) // 2],
            "not a checkpoint|corrupt": b"version 1\n",
        }
        files = {reason: self.save(run, epoch, 11) for epoch, reason in enumerate(broken, 11)}
        for reason, content in broken.items():
            files[reason].write_bytes(content)
        return {**files, "not finite": self.save_not_finite(run, 14), "wrong network": self.save_other_network(run, 15)}

    def test_damage_is_named_and_the_old_weights_stay_whole(self, tmp_path):
        actor = self.load(self.save(tmp_path, 1, 1))
        before = self.actions(actor)
        for reason, path in self.save_damaged(tmp_path).items():
            with pytest.raises(InvalidCheckpoint, match=f"^({reason})"):
                actor.load(path)
            assert np.array_equal(self.actions(actor), before)
        actor.load(self.save(tmp_path, 2, 2))
        assert not np.array_equal(self.actions(actor), before)

    def test_a_cut_or_flipped_file_is_rejected_or_acts_the_very_same(self, tmp_path):
        path = self.save(tmp_path, 1, 1)
        actor, whole, random, rejected = self.load(path), path.read_bytes(), np.random.default_rng(0), 0
        before = self.actions(actor)
        for trial, index in enumerate(random.integers(len(whole), size=100)):
            flipped = whole[:index] + bytes([whole[index] ^ 1 << trial % 8]) + whole[index + 1 :]
            path.write_bytes(flipped if self.has_checksums and trial % 4 else whole[:index])
            try:
                actor.load(path)
            except InvalidCheckpoint:
                rejected += 1
            assert np.array_equal(self.actions(actor), before), index
        assert rejected >= 25

    def test_a_file_past_the_limit_is_refused_with_how_to_raise_that(self, tmp_path):
        path = self.save(tmp_path, 1, 1)
        with pytest.raises(InvalidCheckpoint, match=r"too large.*eval\.limits\.checkpoint_mb="):
            run_folder(self.job(tmp_path)).format.read(path, Limits(checkpoint_mb=1e-4))

    def test_each_set_of_weights_gets_one_score_and_nothing_else_gets_any(self, tmp_path):
        run, marker = tmp_path / "run", tmp_path / "ran"
        sound = [self.save(run, epoch, seed) for epoch, seed in ((1, 1), (2, 2), (3, 3), (4, 3))]
        refused = [*self.save_damaged(run).values()]
        hostile = self.save_hostile(run, 16, Payload(marker))
        status, output = self.play(run)
        assert status == 0, output
        assert not marker.exists()

        lines = [
            line for line in scores(run) if line["checkpoint"] != hostile.name
        ]  # it may act, with its payload inert
        assert len(lines) == len({line["weights"] for line in lines}) == 3
        assert {line["checkpoint"] for line in lines} < {path.name for path in sound}
        rejected = {line["checkpoint"] for line in results(run, status="rejected")}
        assert rejected - {hostile.name} == {path.name for path in refused}

        best = json.loads((run / "eval" / "best.json").read_text())
        source = next(path for path in (*sound, hostile) if path.name == best["checkpoint"])
        copy = run / "eval" / f"best{self.suffix}"
        assert np.array_equal(self.actions(self.load(copy)), self.actions(self.load(source)))

    def test_a_half_written_file_waits_until_it_is_whole(self, tmp_path):
        self.save(tmp_path, 1, 1)
        job = self.job(tmp_path, settle_seconds=1000)
        watcher = Watcher(run_folder(job), job.eval, load_config(job).actor_weights, follow=False)
        assert isinstance(watcher.pull(), Arrival)
        path = self.save(tmp_path, 2, 2)
        whole = path.read_bytes()
        for size in (0, 3, len(whole) // 2, len(whole) - 1):
            path.write_bytes(whole[:size])
            watcher.refresh(rescan=True)
            assert watcher.pull() is None
        path.write_bytes(whole)
        watcher.refresh(rescan=True)
        assert watcher.pull().checkpoint.name == path.name

    def test_a_followed_folder_need_not_exist_yet(self, tmp_path):
        run, pace, waited = tmp_path / "run", Pace(), []
        self.save(tmp_path / "elsewhere", 1, 1)
        with ThreadPoolExecutor() as pool:
            scorer = pool.submit(score, self.job(run), Reporter(), pace, waiting=lambda: waited.append(True))
            try:
                wait_until(lambda: waited or scorer.done())
                shutil.move(tmp_path / "elsewhere", run)
                wait_until(lambda: scores(run) or scorer.done())
                self.save(run, 2, 2)
                wait_until(lambda: len(scores(run)) == 2 or scorer.done())
            finally:
                pace.finish()
        assert scorer.result()["scored"] == 2
        assert (run / "eval" / f"best{self.suffix}").is_file()

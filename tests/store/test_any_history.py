"""After any history of scoring, changing settings, deleting files and interrupting, every output tells one story."""

import contextlib
import json
import os
import re
import shutil

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from isaac_eval.outputs.console import with_interval
from isaac_eval.outputs.report.page import with_interval as on_the_page
from isaac_eval.settings import Job
from isaac_eval.trainers.registry import run_folder, trainer_of
from isaac_eval.viewer.run_status import RunStatusReader
from tests import toys
from tests.scoring.interrupting import interrupted_at
from tests.support import run_cli

SMALL = ("eval.episodes=4", "eval.num_envs=4", "eval.retest_episodes=8", "eval.confirm_episodes=4", "eval.keep=2")
SETTINGS = [
    (),
    ("eval.seed=1",),
    ("eval.rescore=True",),
    ("eval.rank_by=-return",),
    ("eval.rank_by=worst", "eval.scenarios.short.task.env_config.length=4"),
    ("eval.scenarios.short.task.env_config.length=2",),
]
FILES = ["nn", "nn/*", "eval/kept", "eval/best.pth", "eval/best.json", "eval/results.jsonl", "eval/seen.jsonl"]

changes = st.sampled_from(SETTINGS)
events = st.one_of(
    st.tuples(st.just("play"), changes),
    st.tuples(st.just("play_one_file"), changes),
    st.tuples(st.just("interrupt"), changes, st.sampled_from(["playing", "writing"]), st.integers(0, 30)),
    st.tuples(st.just("train"), st.integers(-9, 9)),
    st.tuples(st.just("delete"), st.sampled_from(FILES)),
)


class History:
    """A checkpoint's return is five times its action, with far less noise than lies between two of them."""

    def __init__(self, folder):
        self.run = toys.toy_run(folder, length=5, noise=0.001)
        self.out = self.run / "eval"
        self.saved = {}  # by name: its action and its bytes
        self.record = None  # the checkpoint with the highest return that has been named the best by return
        job = Job(str(self.run))
        self.viewer = RunStatusReader(run_folder(job), trainer_of(job).training_curve(self.run))  # open all along
        for action in (1, 8, 2):
            self.train(action)

    def train(self, tenths):
        epoch = len(self.saved) + 1
        action = tenths / 10 + epoch / 200
        path = toys.save_constant(self.run, epoch, action)
        self.saved[path.name] = action, path.read_bytes()

    def play(self, changes):
        status, console = run_cli("play", self.run, "headless=True", *SMALL, *changes)
        assert status == 0, console
        best = self.best()
        assert "incomplete" not in best["caveats"]
        assert f"return {with_interval(best['return'])}" in console
        assert f"from {best['checkpoint']}," in console
        assert (self.out / "best.pth").read_bytes() == self.saved[best["checkpoint"]][1]
        if self.record and best["rank_by"] == "return":
            assert self.saved[best["checkpoint"]][0] >= self.saved[self.record][0]

    def play_one_file(self, changes):
        for path in sorted((self.run / "nn").iterdir())[:1]:
            status, console = run_cli("play", path, "headless=True", *SMALL, *changes)
            assert status == 0, console

    def interrupt(self, changes, moment, count):
        with interrupted_at(count) if moment == "playing" else interrupted_at(count, os, "replace"):
            status, console = run_cli("play", self.run, "headless=True", *SMALL, *changes)
        assert status in (0, 130), console

    def delete(self, pattern):
        """Anything but the last copy of the best, or of every checkpoint."""
        for path in sorted(self.run.glob(pattern))[:1]:
            left = self.contents(but=path)
            if left and all(self.saved[name][1] in left for name in self.precious()):
                shutil.rmtree(path) if path.is_dir() else path.unlink()
        (self.run / "nn").mkdir(exist_ok=True)

    def contents(self, but=None):
        paths = [path for path in self.run.rglob("[!.]*.pth") if but not in (path, *path.parents)]
        return {path.read_bytes() for path in paths}

    def precious(self):
        return filter(None, (self.record, self.best().get("checkpoint")))

    def best(self):
        with contextlib.suppress(FileNotFoundError):
            return json.loads((self.out / "best.json").read_text())
        return {}

    def check(self):
        best = self.best()
        if best.get("rank_by") == "return":
            self.record = max(self.precious(), key=self.saved.get)
        assert {self.saved[name][1] for name in self.precious()} <= self.contents()
        shown = self.viewer.read()
        assert bool(shown.best) == bool(best)
        if best:
            assert (shown.best["checkpoint"], shown.best["return"]) == (best["checkpoint"], best["return"])
            assert set(shown.best["caveats"]) >= set(best["caveats"])
            score = shown.reported.get(best["scenario"], {}).get(best["weights"])
            assert score.mean == best["return"]["mean"] if score else "incomplete" in shown.best["caveats"]

    def check_report_and_export(self):
        """Each may refuse where a file that it needs was deleted. Neither may name another checkpoint."""
        best = self.best()
        if not best:
            return
        status, console = run_cli("report", self.run)
        if status:
            assert "incomplete" in self.viewer.read().best["caveats"], console
        else:
            verdict = re.search(r'<(\w+) class="verdict.*?</\1>', (self.out / "report.html").read_text(), re.S)[0]
            assert re.search(rf"[Ee]poch {best['epoch']}\b", verdict)
            assert on_the_page(best["return"]["mean"], best["return"]["ci95"]) in verdict
        status, console = run_cli("export", self.run)
        if status:
            assert not (self.out / "best.pth").exists(), console
        else:
            assert f"Exported {best['checkpoint']}, epoch {best['epoch']}" in console


def live_through(history, happenings, is_thorough):
    for name, *arguments in [("play", ()), *happenings]:
        getattr(history, name)(*arguments)
        history.check()
        if is_thorough:
            history.check_report_and_export()
    if not is_thorough:
        history.check_report_and_export()
    history.play(())
    history.check()


@pytest.mark.slow
@settings(max_examples=6)
@given(st.lists(events, min_size=4, max_size=6))
@example([("delete", "nn"), ("delete", "eval/results.jsonl"), ("train", 3), ("interrupt", SETTINGS[1], "playing", 7)])
def test_every_output_names_the_same_best_and_its_weights_are_never_lost(tmp_path_factory, happenings):
    live_through(History(tmp_path_factory.mktemp("history") / "run"), happenings, is_thorough=False)


@pytest.mark.slow
@settings(max_examples=40)
@given(st.lists(events, min_size=6, max_size=12))
def test_that_holds_after_each_step_of_many_longer_histories(tmp_path_factory, happenings):
    live_through(History(tmp_path_factory.mktemp("history") / "run"), happenings, is_thorough=True)

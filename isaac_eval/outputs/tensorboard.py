"""Scores in TensorBoard, on the trainer's frame axis.

TensorBoard drops every later point when a lower step follows, so a score that arrives out of order is not appended.
Instead a new event file is written from the results, in order, and replaces the old one.

Its fast loader forgets no other point while it runs. So scores that may not be compared never share a curve: other
settings get a folder of their own, and another definition of a scenario gets a tag of its own.
"""

from __future__ import annotations

import time
from pathlib import Path
from typing import Callable, Iterable

from tensorboard.compat.proto.event_pb2 import Event
from tensorboard.compat.proto.summary_pb2 import Summary
from tensorboard.summary.writer.record_writer import RecordWriter

from isaac_eval.outputs.event_files import replace_events
from isaac_eval.results.reader import RunResults
from isaac_eval.scoring.reporter import Reporter
from isaac_eval.settings import NOMINAL
from isaac_eval.store.files import read_json, remove_drafts, write_json
from isaac_eval.store.layout import OutFolder
from isaac_eval.store.records import Result, ScoreLine, is_first_score, spread_columns, trainer_step
from isaac_eval.trees import fingerprint

_SUFFIX = ".scores"
_REWRITE_SHARE = 0.05  # of the time, while a backlog is being filled in


def curves_folder(out: OutFolder, settings_id: str) -> Path:
    """The folder of these settings' curves: summaries/ for the first that had a score, and one in it for any other."""
    index, apart = read_json(out.summaries / "index.json"), out.summaries / f"settings_{settings_id}"
    if not index.get("last_steps"):
        return apart if apart.is_dir() else out.summaries
    # The first release did not note whose curves they are.
    owners = [index["settings_id"]] if "settings_id" in index else RunResults.read(out).scored_settings()
    return out.summaries if owners == [settings_id] else apart


class ScenarioNames:
    """A scenario's curve has its name, and from its second definition on a number too."""

    def __init__(self, known: dict[str, list[str]]) -> None:
        self.known = known  # by name, the digests of its definitions

    def of(self, result: ScoreLine) -> str:
        name, digest = result["scenario"], fingerprint(result["scenario_settings"])
        digests = self.known.setdefault(name, [])
        if digest not in digests:
            digests.append(digest)
        return f"{name}.{digests.index(digest) + 1}" if digests.index(digest) else name


class TensorBoard(Reporter):
    """Writes first scores to TensorBoard. `results` reads the lines to show, and `tally` counts them without reading.

    `reward_tag` gives the trainer's own tag for its reward, under which the return is repeated so that one chart shows
    both. It gives nothing where the two are not the same reward.
    """

    def __init__(
        self,
        out: OutFolder,
        settings_id: str,
        results: Callable[[], Iterable[Result]],
        tally: Callable[[], str],
        frames_per_step: int,
        reward_tag: Callable[[], str],
    ) -> None:
        self._out = out
        self._settings_id = settings_id
        self._folder = folder = curves_folder(out, settings_id)
        self._results = results
        self._tally = tally
        self._frames_per_step = frames_per_step
        self._next_rewrite = 0.0
        index = read_json(folder / "index.json")
        self._file = folder / Path(index.get("file", "none")).name
        self._last_steps: dict[str, int] = index.get("last_steps", {})
        self._names = ScenarioNames(index.get("scenarios", {}))
        self._find_reward_tag, self._reward_tag = reward_tag, reward_tag()
        intact = self._file.is_file() and self._file.stat().st_size == index.get("bytes")
        intact = intact and index.get("reward_tag") == self._reward_tag
        self._stale = not intact or index.get("holds") != tally() or index.get("settings_id") != settings_id

    def result(self, result: Result) -> None:
        if not is_first_score(result):
            return
        if (tag := self._find_reward_tag()) != self._reward_tag:  # the trainer has logged its first reward
            self._reward_tag, self._stale = tag, True
        in_order = not self._stale and self._step(result) > self._last_steps.get(result["scenario"], -1)
        self._stale = True  # until the write has succeeded
        if in_order and self._file.exists():
            with self._file.open("ab") as file:
                RecordWriter(file).write(self._event(result))
            self._note_written()
        elif time.monotonic() >= self._next_rewrite:
            self._rewrite()

    def idle(self) -> None:
        if self._stale and time.monotonic() >= self._next_rewrite:
            self._rewrite()

    def close(self) -> None:
        if self._stale and self._out.root.is_dir():
            self._rewrite()

    def _step(self, result: ScoreLine) -> int:
        return trainer_step(result["frame"], result["epoch"], self._frames_per_step)

    def _event(self, result: ScoreLine) -> bytes:
        # A resumed run can give two checkpoints one frame, and an equal step would hide the first.
        step = max(self._step(result), self._last_steps.get(result["scenario"], -1) + 1)
        self._last_steps[result["scenario"]] = step
        shown = scalars(result, self._names)
        if self._reward_tag and result["scenario"] == NOMINAL:
            shown[self._reward_tag] = result["return"]["mean"]
        values = [Summary.Value(tag=tag, simple_value=value) for tag, value in shown.items()]
        return Event(wall_time=result["time"], step=step, summary=Summary(value=values)).SerializeToString()

    def _rewrite(self) -> None:
        started = time.monotonic()
        self._next_rewrite = started + 1.0  # if it fails
        for folder in (self._out.summaries, self._folder):  # and no parent: the user may be deleting it
            folder.mkdir(exist_ok=True)
        remove_drafts(self._folder)
        self._last_steps = {}
        scores = sorted(filter(is_first_score, self._results()), key=self._step)
        self._file = replace_events(self._folder, _SUFFIX, map(self._event, scores))
        self._note_written()
        self._next_rewrite = started + (time.monotonic() - started) / _REWRITE_SHARE

    def _note_written(self) -> None:
        index = {"file": self._file.name, "bytes": self._file.stat().st_size, "last_steps": self._last_steps}
        holds = {"settings_id": self._settings_id, "scenarios": self._names.known, "holds": self._tally()}
        write_json(self._folder / "index.json", {**index, **holds, "reward_tag": self._reward_tag}, durable=False)
        self._stale = False


def scalars(result: ScoreLine, names: ScenarioNames) -> dict[str, float]:
    """A score's figures, by their tags."""
    returns = result["return"]
    if result["scenario"] != NOMINAL:
        return {f"eval_scenarios/{names.of(result)}": returns["mean"]}
    return {
        "eval/return": returns["mean"],
        **spread_columns("eval/return", returns),
        "eval/length": result["length"]["mean"],
        **{f"eval/{name}": value for name, value in result["metrics"].items()},
        **{f"eval_cost/{name}": value for name, value in result["cost"].items()},
    }

"""VecNormalize's statistics, which Stable-Baselines3 saves apart from the model that cannot act without them."""

from __future__ import annotations

import contextlib
import math
import re
import time
import zipfile
from pathlib import Path
from typing import Iterator, NamedTuple

import numpy as np

from isaac_eval.errors import InvalidCheckpoint
from isaac_eval.formats.checkpoint import check_size, checkpoint_names
from isaac_eval.formats.inert_pickle import as_array, load_objects
from isaac_eval.settings import Limits
from isaac_eval.store.seen import signature_of
from isaac_eval.trainers.sb3 import zoo
from isaac_eval.trainers.sb3.architecture import is_on_policy, observation_bounds
from isaac_eval.trainers.sb3.saved_model import SavedModel, attributes_of, class_of

FOLDER = "checkpoints"  # the usual save_path of a CheckpointCallback
MEMBER = "vecnormalize.pkl"  # in our copy of a model's zip. Stable-Baselines3's loader passes over it.
_CLASS = "stable_baselines3.common.vec_env.vec_normalize.VecNormalize"
_NUMBERED = re.compile(r"(.*)_(\d+_steps)")
_KEPT_COPY = re.compile(r"[0-9a-f]{64}")  # we wrote it, so no statistics will follow
_SAVING_SECONDS = 0.5  # a trainer that has written nothing for this long has finished its save
_LONGEST_WAIT_SECONDS = 60
REMEDY = "Train with CheckpointCallback(save_vecnormalize=True)"


class Statistics(NamedTuple):
    """What a VecNormalize does to observations."""

    mean: np.ndarray
    std: np.ndarray
    clip: float
    seen: float = math.inf  # observations

    @classmethod
    def none(cls, size: int) -> Statistics:
        """Statistics that change no observation."""
        return cls(np.zeros(size), np.ones(size), math.inf)


class _Saved(NamedTuple):
    path: Path
    content: bytes
    statistics: Statistics | None
    last_observation: np.ndarray | None  # before normalising


def parse_statistics(content: bytes, limits: Limits) -> tuple[Statistics | None, np.ndarray | None]:
    """A VecNormalize file's statistics, or None if it normalises only rewards; and the last observations it saw."""
    check_size(len(content), limits, "pickle_mb", "its VecNormalize file")
    saved = load_objects(content)
    if class_of(saved) != _CLASS:
        raise InvalidCheckpoint(f"unsafe: it holds {class_of(saved)} in the place of a VecNormalize")
    attributes = attributes_of(saved)
    if attributes.get("norm_obs") is False:
        return None, None
    running = attributes_of(attributes.get("obs_rms"))
    mean, variance = (as_array(running.get(key)).ravel().astype(np.float64) for key in ("mean", "var"))
    epsilon, clip, count = map(_setting, (attributes.get("epsilon"), attributes.get("clip_obs"), running.get("count")))
    if mean.shape != variance.shape or not mean.size:
        raise InvalidCheckpoint("corrupt: its VecNormalize has means and variances of different shapes")
    if not (np.isfinite([mean, variance + epsilon + count]).all() and (variance + epsilon > 0).all()):
        raise InvalidCheckpoint("not finite: its VecNormalize holds NaN, infinite values or a negative variance")
    last = None
    with contextlib.suppress(InvalidCheckpoint):
        last = as_array(attributes.get("old_obs"))
    return Statistics(mean, np.sqrt(variance + epsilon), clip, count), last


def _setting(value: object) -> float:
    if not (isinstance(value, (int, float)) and (0 <= value < 2**1000 or value == math.inf)):
        raise InvalidCheckpoint("corrupt: a setting of its VecNormalize is not a positive number")
    return float(value)


def was_normalised(model: SavedModel) -> bool | None:
    """Whether it was trained in a VecNormalize. None where the model does not tell, as SAC's and TD3's may not."""
    if is_on_policy(model):  # it keeps a raw observation only under one
        return model.has("_last_original_obs") or (False if model.has("_last_obs") else None)
    seen, raw = model.array("_last_obs"), model.array("_last_original_obs")
    low, high = observation_bounds(model)
    if seen is None or raw is None or not seen.shape[1:] == raw.shape[1:] == low.shape:
        return None
    if seen.dtype != np.float32 or raw.dtype != np.float32:  # VecNormalize turns every type into that
        return bool(seen.dtype == np.float32)
    return True if np.all((low <= raw) & (raw <= high)) and not np.all((low <= seen) & (seen <= high)) else None


def find_statistics(path: Path, model: SavedModel, limits: Limits) -> bytes | None:
    """The content of the file that goes with this model, or None if it needs none.

    That is the file of the model's own step. Where the run saved just one file, at a later step, that stands in with
    a warning, as it does in the play scripts of the zoo and of Isaac Lab. Raises InvalidCheckpoint.
    """
    normalised = was_normalised(model)
    if normalised is False:
        return None
    own = _own_files(path)
    if not _KEPT_COPY.fullmatch(path.stem):
        _wait_while_saving(path, own, limits)
    for file in filter(Path.is_file, own):
        saved = _read(file, limits)
        if _NUMBERED.fullmatch(path.stem) or _is_of_same_step(saved, model):
            return saved.content

    settings = zoo.settings_folder(path.parent)
    files = _pickles_near(path, settings)
    numbered = [file for file in files if re.search(r"vecnormalize_\d+_steps$", file.stem)]
    shared = list(_readable([file for file in files if file not in numbered], limits))
    for saved in shared:
        if _is_of_same_step(saved, model):
            return saved.content
    step = model.count("num_timesteps")
    if len(shared) == 1 and not numbered and (statistics := shared[0].statistics) and statistics.seen > step:
        return shared[0].content
    others = [*(saved.path for saved in shared), *(file for file in files if "normalize" in file.name)]
    if normalised or others or (settings and zoo.normalises(settings, limits)):
        unfit = f" Those in {others[0].name} are of another step, or cannot be read." if others else ""
        raise InvalidCheckpoint(
            f"no normaliser: the VecNormalize statistics of step {step} are missing.{unfit} "
            f"{REMEDY}, or save them as {own[0].name}"
        )
    return None


def may_lack_statistics(path: Path, opened: zipfile.ZipFile, model: SavedModel) -> bool:
    """Whether a model that was trained will be given raw observations, with nothing to show that this is right."""
    if MEMBER in opened.namelist() or not model.has("_last_obs") or was_normalised(model) is not None:
        return False
    return not (zoo.settings_folder(path.parent) or _pickles_near(path, None))


def _pickles_near(path: Path, zoo_settings: Path | None) -> list[Path]:
    folders = {path.parent, path.parent.parent if path.parent.name == FOLDER else None, zoo_settings}
    files = (folder / name for folder in folders if folder for name in checkpoint_names(folder, ".pkl"))
    return sorted(file for file in files if "replay_buffer" not in file.name)


def _own_files(path: Path) -> list[Path]:
    """The names that CheckpointCallback, Isaac Lab and we give them."""
    match = _NUMBERED.fullmatch(path.stem)
    first = f"{match[1]}_vecnormalize_{match[2]}" if match else f"{path.stem}_vecnormalize"
    return [path.with_name(f"{stem}.pkl") for stem in (first, *([] if match else [path.stem]))]


def _wait_while_saving(path: Path, own: list[Path], limits: Limits) -> None:
    """Waits for a save to end. The trainer writes the model, any replay buffer, and the statistics last."""
    buffer = own[0].with_name(own[0].name.replace("_vecnormalize", "_replay_buffer"))
    deadline = time.monotonic() + _LONGEST_WAIT_SECONDS
    while time.monotonic() < deadline:
        if all(abs(time.time() - _written(file)) > _SAVING_SECONDS for file in (path, buffer)):
            return
        if any(_readable([file for file in own if _written(file) >= _written(path)], limits)):
            return
        time.sleep(_SAVING_SECONDS / 20)


def _written(path: Path) -> float:
    try:
        return path.stat().st_mtime
    except OSError:
        return 0.0


def _read(path: Path, limits: Limits) -> _Saved:
    try:
        check_size(path.stat().st_size, limits, "pickle_mb", "it")
        content = path.read_bytes()
        return _Saved(path, content, *parse_statistics(content, limits))
    except InvalidCheckpoint as error:
        kind, _, detail = str(error).partition(": ")
        raise InvalidCheckpoint(f"{kind}: in {path.name}, {detail}") from None


def _readable(paths: list[Path], limits: Limits) -> Iterator[_Saved]:
    for path in filter(Path.is_file, paths):
        with contextlib.suppress(InvalidCheckpoint, OSError):
            yield _read(path, limits)


def _is_of_same_step(saved: _Saved, model: SavedModel) -> bool:
    """Whether the statistics were saved with this model.

    It has seen the first observations and one for each step; or, as after a resume, it gave the model's last.
    """
    statistics, raw, seen = saved.statistics, saved.last_observation, model.array("_last_obs")
    if not statistics:
        return True
    counted = round(statistics.seen) == model.count("num_timesteps") + model.count("n_envs")
    if counted or raw is None or seen is None or raw.shape != seen.shape or raw.size % statistics.mean.size:
        return counted
    normalised = (raw.reshape(-1, statistics.mean.size) - statistics.mean) / statistics.std
    return bool(np.allclose(normalised.clip(-statistics.clip, statistics.clip).ravel(), seen.ravel(), 1e-6, 1e-6))


def warning_if_borrowed(content: bytes, model: SavedModel, limits: Limits) -> str:
    """A warning if the VecNormalize file in `content` is of a later step than the model; else nothing."""
    saved, step = _Saved(Path(), content, *parse_statistics(content, limits)), model.count("num_timesteps")
    if not saved.statistics or saved.statistics.seen <= step or _is_of_same_step(saved, model):
        return ""
    return (
        "This checkpoint has no VecNormalize statistics of its own, so it acts with those of about step "
        f"{saved.statistics.seen:.0f}. It may do worse than it did in training. {REMEDY}."
    )


def statistics_versions(folder: Path) -> object:
    """A value that changes whenever a file of statistics for this folder does."""
    return [signature_of(file) for file in _pickles_near(folder / "model.zip", zoo.settings_folder(folder))]

import threading
from types import SimpleNamespace

import torch

from isaac_eval.settings import EvalSettings
from isaac_eval.trainers.rl_games.training import snapshots


def test_a_snapshot_that_cannot_be_made_is_told_once_and_stops_nothing(tmp_path, monkeypatch):
    warnings, state = [], {"env_state": threading.Lock()}
    monkeypatch.setattr(snapshots.log, "warning", lambda message, *values: warnings.append(message % values))
    callback = snapshots.Snapshots(tmp_path, EvalSettings(snapshot_frames=10))
    for epoch in (1, 2, 3):
        if epoch == 3:
            state["env_state"] = None
        callback.epoch_ended(SimpleNamespace(epoch_num=epoch, frame=10 * epoch, get_full_state_weights=lambda: state))
    assert ["cannot pickle" in warning for warning in warnings] == [True]
    assert [torch.load(path)["epoch"] for path in tmp_path.iterdir()] == [3]

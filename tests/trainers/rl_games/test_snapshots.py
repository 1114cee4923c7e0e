import threading
from types import SimpleNamespace

import pytest
import torch

from isaac_eval.settings import EvalSettings
from isaac_eval.trainers.rl_games.training import snapshots


def agent_at(epoch, nn_dir, state):
    return SimpleNamespace(epoch_num=epoch, frame=10 * epoch, nn_dir=nn_dir, get_full_state_weights=lambda: state)


def test_a_snapshot_that_cannot_be_made_is_told_once_and_stops_nothing(tmp_path, monkeypatch):
    warnings, state = [], {"env_state": threading.Lock()}
    monkeypatch.setattr(snapshots.log, "warning", lambda message, *values: warnings.append(message % values))
    callback = snapshots.Snapshots(tmp_path, EvalSettings(snapshot_frames=10))
    for epoch in (1, 2, 3):
        if epoch == 3:
            state["env_state"] = None
        callback.epoch_ended(agent_at(epoch, tmp_path / "nn", state))
    assert ["cannot pickle" in warning for warning in warnings] == [True]
    assert [torch.load(path)["epoch"] for path in tmp_path.iterdir()] == [3]


@pytest.mark.parametrize(
    ("busy", "own_saves", "frames", "epochs"),
    [
        pytest.param(False, [1, 4, 7], 0, [3, 6, 9], id="the scorer has time"),
        pytest.param(True, [], 0, [3, 6, 9], id="rl_games saves nothing"),
        pytest.param(True, [1, 7], 0, [6], id="only periods without a file get one"),
        pytest.param(True, [1, 4, 7], 40, [4, 8], id="those by frames all come"),
    ],
)
def test_a_busy_scorer_gets_no_snapshot_beside_rl_games_own_files(
    busy, own_saves, frames, epochs, tmp_path, monkeypatch
):
    now, nn = [0.0], tmp_path / "nn"
    nn.mkdir()
    monkeypatch.setattr(snapshots.time, "monotonic", lambda: now[0])
    callback = snapshots.Snapshots(tmp_path / "snapshots", EvalSettings(snapshot_frames=frames), lambda: busy)
    for epoch in range(1, 10):
        now[0] += 10
        callback.epoch_ended(agent_at(epoch, nn, {}))
        if epoch in own_saves:
            (nn / f"last_ep_{epoch}.pth").touch()
    assert sorted(torch.load(path)["epoch"] for path in (tmp_path / "snapshots").iterdir()) == epochs

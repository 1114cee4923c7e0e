"""Saved values go onto a task's own settings; these dataclasses stand in for Isaac Lab's."""

from dataclasses import dataclass, field
from typing import Any

import pytest

from isaac_eval.envs.isaaclab.saved_settings import apply_saved
from isaac_eval.trees import merge, nest


@dataclass
class Term:
    func: Any = max
    weight: float = 1.0
    params: dict = field(default_factory=lambda: {"range": (0.0, 1.0), "ids": slice(None)})


@dataclass
class Settings:
    alive: Any = field(default_factory=Term)
    launcher: Any = None
    usd_path: str = "https://assets/robot.usd"
    policy_path: str = "https://assets/policy.pt"
    log_dir: Any = None


SAVED = {
    "alive": {"func": "builtins:max", "weight": 1.0, "params": {"range": [0.0, 1.0], "ids": [None, None, None]}},
    "launcher": None,
    "usd_path": "/another/machine/robot.usd",
    "policy_path": "https://assets/policy.pt",
    "log_dir": "/another/machine",
}


def applied(**changes):
    settings = Settings()
    return settings, apply_saved(settings, merge(SAVED, nest(changes)))


def test_an_unchanged_run_from_another_machine_changes_nothing():
    assert applied() == (Settings(), [])


def test_values_are_taken_over_in_the_tasks_own_types():
    settings, faults = applied(**{"alive.weight": 2, "alive.params": {"range": [1, 3], "ids": [0, 2], "more": 5}})
    assert (settings.alive, faults) == (Term(max, 2, {"range": (1, 3), "ids": [0, 2], "more": 5}), [])


def test_a_term_that_the_run_turned_off_stays_off():
    assert applied(alive=None) == (Settings(alive=None), [])


def test_a_model_that_is_here_is_used_but_a_policy_file_is_not(tmp_path):
    for name in ("mine.usd", "mine.pt"):
        (tmp_path / name).touch()
    settings, faults = applied(usd_path=str(tmp_path / "mine.usd"), policy_path=str(tmp_path / "mine.pt"))
    assert settings == Settings(usd_path=str(tmp_path / "mine.usd"))
    assert [fault.split()[0] for fault in faults] == ["policy_path"]


@pytest.mark.parametrize(
    ("key", "value"),
    [
        ("alive.func", "os:system"),
        ("alive.func", "lambda: 1"),
        ("launcher", "os:system"),
        ("policy_path", "in_the_working_folder.pt"),
        ("policy_path", "/a/strangers/run/no_suffix"),
        ("launcher", "lambda: a/b.c"),
        ("launcher", {"class_type": "os:system"}),
        ("alive.weight", "heavy"),
        ("usd_path", "https://elsewhere/other.usd"),
        ("unknown", 1),
    ],
)
def test_what_cannot_be_applied_is_named_and_left_out(key, value):
    settings, faults = applied(**{key: value})
    assert (settings, [fault.split()[0] for fault in faults]) == (Settings(), [key])


def test_a_term_that_the_task_has_gained_since_is_a_fault():
    assert apply_saved(Settings(), {key: SAVED[key] for key in SAVED if key != "alive"}) == ["alive is not in the run"]

"""Episodes that eval.max_steps has cut short show nothing of how they would have gone on."""

import pytest

from tests import toys
from tests.support import answer_of, make_run, run_cli, save_untrained

FAST = ("eval.episodes=16", "eval.num_envs=16", "eval.check_episodes=64", "eval.max_steps=25")


@pytest.fixture
def falls_at_step_68(tmp_path):
    return toys.save_constant(toys.toy_run(tmp_path / "run", length=68), 1, 0.5)


@pytest.mark.parametrize(
    "requirement", ["max.fall_rate=0.3", "max.diverged_rate=0.3", "max.length=30", "max.return=20", "min.return=5"]
)
def test_capped_episodes_meet_no_limit_that_whole_ones_could_miss(falls_at_step_68, requirement):
    status, output = run_cli("check", falls_at_step_68, requirement, *FAST)
    assert status == 2
    assert "eval.max_steps" in output


def test_capped_episodes_are_not_compared_with_a_baseline(falls_at_step_68):
    baseline = toys.save_constant(falls_at_step_68.parents[1], 2, 0.25)
    assert run_cli("check", falls_at_step_68, f"baseline={baseline}", *FAST)[0] == 2


def test_capped_episodes_do_show_how_long_a_policy_lasts_at_least(falls_at_step_68):
    assert run_cli("check", falls_at_step_68, "min.length=15", *FAST)[0] == 0


def test_no_margin_is_measured_on_capped_episodes(tmp_path):
    file = save_untrained(make_run(tmp_path / "run", "Cartpole"), 1)
    status, output = run_cli("margins", file, "axes=[noise]", "eval.max_steps=2")
    assert status == 2
    assert "eval.max_steps" in output


def test_the_verdict_gives_no_fall_rate_for_capped_episodes(falls_at_step_68):
    best = answer_of("play", falls_at_step_68.parents[1], "headless=True", *FAST)[0]["best"]
    assert "do not show how often it falls" in " ".join(best["verdict"]["reasons"])

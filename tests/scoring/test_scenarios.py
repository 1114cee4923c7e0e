import pytest
import torch

import isaac_eval
from isaac_eval.rollout.scenarios import apply_scenario
from isaac_eval.settings import STRESS, Scenario
from tests import toys
from tests.scoring.scripted import Scripted, score
from tests.support import make_run, run_cli, save_untrained, scores


def test_each_stress_scenario_changes_the_score_and_leaves_the_nominal_one_alone(tmp_path):
    checkpoint = save_untrained(make_run(tmp_path / "run", "Ant"), 1)
    small = {"episodes": 4, "max_steps": 25}
    own = {"shoved": {"push": 1.0, "push_seconds": 0.1}, "same": {}, "short": {"task": {"env": {"episodeLength": 3}}}}
    result = isaac_eval.evaluate(checkpoint, stress=True, scenarios=own, **small)
    means = {name: figures["return"]["mean"] for name, figures in result["scenarios"].items()}
    assert means.keys() == {*STRESS, *own}
    assert result["return"] == isaac_eval.evaluate(checkpoint, **small)["return"]
    # The ready push first comes after 2 s. `same` runs last on the shared env, so nothing may be left on it.
    assert {name for name, mean in means.items() if mean == result["return"]["mean"]} == {"pushed", "same"}
    assert result["scenarios"]["short"]["length"]["mean"] == 3


def test_a_delay_holds_each_episodes_first_action():
    env = apply_scenario(Scripted([4], lambda env, actions: actions.clone()), "late", Scenario(action_delay=2))
    env.reset(0)
    assert [env.step(torch.tensor([[float(step)]])).reward.item() for step in range(1, 9)] == [1, 1, 1, 2, 5, 5, 5, 6]


def test_noise_has_the_size_asked_for():
    env = apply_scenario(Scripted([9] * 2000), "noisy", Scenario(observation_noise=0.3))
    assert env.reset(0).std().item() == pytest.approx(0.3, abs=0.01)
    assert env.step(torch.zeros(2000, 1)).observation.std().item() == pytest.approx(0.3, abs=0.01)


def test_a_scenario_that_the_simulator_cannot_apply_is_refused_by_name(tmp_path, caplog):
    with pytest.raises(isaac_eval.UsageError, match="scenario icy needs friction"):
        score(Scripted([3]), scenarios={"icy": Scenario(friction=0.1)})
    result = isaac_eval.evaluate(toys.save_constant(toys.toy_run(tmp_path / "run"), 1), stress=True)
    assert list(result["scenarios"]) == ["noisy", "delayed", "sampled"]
    assert "scenario slippery needs friction" in caplog.text


def test_a_scenario_added_later_is_filled_in_and_can_rank(tmp_path):
    run = toys.toy_run(tmp_path / "run", agents=1)
    for epoch, action in ((1, 0.2), (2, 0.6)):
        toys.save_constant(run, epoch, action)
    play = ("play", f"dir_to_monitor={run}", "headless=True")
    assert run_cli(*play)[0] == 0
    status, output = run_cli(
        *play, "eval.scenarios.crowd.task.env_config.agents=3", "eval.scenarios.wild.sampled=True", "eval.rank_by=worst"
    )
    assert status == 0, output
    assert sorted(line["scenario"] for line in scores(run)) == sorted(["nominal", "crowd", "wild"] * 2)
    assert "under wild (95%), over 256 fresh episodes" in output

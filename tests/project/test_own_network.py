"""A network that only its project can build gives the project's own actions, from checkpoints read as data."""

import json

import onnx
import pytest
import torch

import isaac_eval
from isaac_eval.errors import InvalidCheckpoint, UsageError
from isaac_eval.trainers.rsl_rl.config import RslRlConfig
from tests.project.walking import QUICK, encoder, network, resolved, save, write_checkout
from tests.support import answer_of, run_cli, scores

MODULES = "rsl_rl/rsl_rl/modules.py"


def test_an_estimator_gets_the_actors_history_and_not_the_critics(checkout, tmp_path):
    first, second = save(tmp_path, 1, "estimator"), save(tmp_path, 2, "estimator", strength=0.5)
    spec = resolved(first, checkout, "estimator")
    env = spec.make_env()
    observation = env.reset(0)
    assert torch.equal(observation["history"], env.own.obs_hist_buf)
    actor = isaac_eval.load_policy(first, source=checkout, task="estimator")
    other = isaac_eval.load_policy(second, source=checkout, task="estimator")
    for policy, strength in ((actor, 1.0), (other, 0.5), (actor, 1.0)):
        expected = network("estimator", strength).act_inference(**observation)
        torch.testing.assert_close(policy.act(observation), expected, atol=1e-5, rtol=0)


def test_an_encoder_that_only_the_algorithm_joins_to_the_actor_acts(checkout, tmp_path):
    actor = isaac_eval.load_policy(save(tmp_path, 1, "two_parts"), source=checkout, task="two_parts")
    frame, history = torch.randn(5, 48), torch.randn(5, 144)
    expected = network("two_parts").actor(torch.cat((frame, encoder()(history)), dim=1))
    torch.testing.assert_close(actor.act({"obs": frame, "obs_history": history}), expected, atol=1e-5, rtol=0)


def test_a_history_inside_the_network_is_each_envs_own(checkout, tmp_path):
    actor = isaac_eval.load_policy(save(tmp_path, 1, "own_history"), source=checkout, task="own_history")
    own = network("own_history", num_envs=5)
    for observations, dones in zip(torch.randn(8, 5, 48), torch.rand(8, 5) < 0.3):
        torch.testing.assert_close(actor.act(observations), own.act_inference(observations), atol=1e-5, rtol=0)
        actor.reset(dones)
        own.history[dones] = 0


def test_a_checkpoint_that_does_not_fit_is_rejected_and_changes_nothing(checkout, tmp_path):
    file = save(tmp_path, 1, "own_history")
    actor = isaac_eval.load_policy(file, source=checkout, task="own_history")
    saved = torch.load(file)
    saved["model_state_dict"]["estimator.0.weight"] = torch.zeros(64, 480)
    torch.save(saved, tmp_path / "model_2.pt")
    with pytest.raises(InvalidCheckpoint, match=r"estimator\.0\.weight has shape \(64, 480\).* gives \(64, 144\)"):
        actor.load(tmp_path / "model_2.pt")
    with pytest.raises(UsageError, match=r"does not fit model_2\.pt.*\(64, 480\)"):
        isaac_eval.load_policy(tmp_path / "model_2.pt", source=checkout, task="own_history")
    observations = torch.randn(2, 48)
    torch.testing.assert_close(actor.act(observations), network("own_history", num_envs=2).act_inference(observations))


def test_usual_weights_play_in_our_network_unless_the_project_acts_otherwise_on_them(checkout, tmp_path):
    file = save(tmp_path / "run", 1)
    assert isinstance(resolved(file, checkout).config, RslRlConfig)
    squashed = write_checkout(
        tmp_path, (MODULES, "return self.actor(observations)", "return self.actor(observations).tanh()")
    )
    observations = torch.randn(3, 48)
    actions = isaac_eval.load_policy(file, source=squashed, task="plain").act(observations)
    torch.testing.assert_close(actions, network().act_inference(observations).tanh())


def test_a_weight_that_acts_and_is_not_saved_is_refused(tmp_path):
    checkout = write_checkout(tmp_path, ("rsl_rl/rsl_rl/runners.py", 'hasattr(self.alg, "encoder")', "False"))
    with pytest.raises(UsageError, match=r"does not save 0\.weight"):
        resolved(save(tmp_path / "run", 1, "estimator"), checkout, "two_parts")


class TakesTwo(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.actor, self.estimator = network("estimator").actor, network("estimator").estimator

    def forward(self, obs_history, obs):
        return self.actor(torch.cat((obs, self.estimator(obs_history)), dim=1))[0]


@pytest.mark.slow
def test_the_export_holds_what_is_known_and_each_form_of_a_policy_scores_alike(checkout, tmp_path):
    run, words = save(tmp_path / "run", 3, "estimator").parent, (f"source={checkout}", "task=estimator")
    assert run_cli("play", run, *words, *QUICK, "eval.task.episode_seconds=0.2")[0] == 0
    status, output = run_cli("export", run, words[0])
    assert status == 0, output
    held = {each.key: each.value for each in onnx.load(run / "eval" / "best.onnx").metadata_props}
    for key, value in {"stiffness": 16.0, "damping": 0.4, "action_scale": 0.7, "effort_limit": 15.0}.items():
        assert json.loads(held[key]) == pytest.approx([value] * 12, rel=1e-4)
    assert json.loads(held["action_offset"]) == pytest.approx([0.0, 0.71, -1.43] * 4, abs=1e-4)
    assert (json.loads(held["control_period"]), json.loads(held["unknown"])) == (0.02, ["observations"])

    torch.jit.script(TakesTwo()).save(tmp_path / "policy.pt")
    names = {"input_names": ["obs_history", "obs"], "output_names": ["actions"], "dynamo": False}
    torch.onnx.export(TakesTwo(), (torch.zeros(1, 144), torch.zeros(1, 48)), tmp_path / "policy.onnx", **names)
    for export in (run / "eval" / "best.onnx", tmp_path / "policy.pt", tmp_path / "policy.onnx"):
        spec = resolved(export, checkout, "estimator", trust_code=True, episode_seconds=0.2)
        score = isaac_eval.evaluate(
            export, source=checkout, task="estimator", trust_code=True, episodes=4, max_steps=10
        )
        assert set(spec.config.env_settings()["parts"].values()) == {(0,), (2,)}
        assert score["return"]["mean"] == pytest.approx(scores(run)[0]["return"]["mean"], abs=1e-3)


@pytest.mark.slow
@pytest.mark.parametrize("task", ["own_history", "two_parts"])
def test_a_network_with_memory_or_in_two_parts_is_exported(task, checkout, tmp_path):
    answer, output = answer_of("export", save(tmp_path, 1, task), f"source={checkout}", f"task={task}")
    assert answer["exit_status"] == 0, output
    inputs = {"own_history": {"observation", "state_0"}, "two_parts": {"observation.obs", "observation.obs_history"}}
    assert set(answer["model"]["inputs"]) == inputs[task]

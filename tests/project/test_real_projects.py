"""Public projects, unchanged. Each variable names a checkout, and the tests of one that is not set are skipped."""

import shutil
from pathlib import Path

import pytest
import torch

import isaac_eval
from isaac_eval.app.scorer.evaluators import make_evaluator
from isaac_eval.run.request import make_job
from isaac_eval.run.resolve import resolve
from isaac_eval.tasks.rebuilt.mdp.robot_state import RobotState
from tests.project.walking import files_in, resolved
from tests.support import Program, checkout_in, run_program, scores

pytestmark = pytest.mark.slow


@pytest.mark.parametrize(
    ("variable", "task", "policy", "most_falls", "largest_error"),
    [
        ("UNITREE_RL_GYM", "g1", "deploy/pre_train/g1/motion.pt", 0.1, 0.3),
        ("UNITREE_RL_GYM", "h1", "deploy/pre_train/h1/motion.pt", 0.1, 0.3),
        ("UNITREE_RL_GYM", "h1_2", "deploy/pre_train/h1_2/motion.pt", 0.1, 0.3),
        ("HIMLOCO_GO2W", "go2w", "logs/GO2W/exported/policies/policy_best.pt", 0.05, 0.2),
        ("HUMANOID_GYM", "humanoid_ppo", "logs/XBot_ppo/exported/policies/policy_example.pt", 0.25, 0.5),
    ],
)
def test_its_published_policy_walks(variable, task, policy, most_falls, largest_error):
    checkout = checkout_in(variable)
    before = files_in(checkout)
    score = isaac_eval.evaluate(checkout / policy, source=checkout, task=task, trust_code=True)
    assert score["metrics"]["fall_rate"] < most_falls
    assert score["metrics"]["velocity_error"] < largest_error
    assert files_in(checkout) == before


def test_the_g1_observes_what_our_preset_does_in_the_same_state():
    checkout = checkout_in("UNITREE_RL_GYM")
    policy = checkout / "deploy/pre_train/g1/motion.pt"
    theirs = resolved(policy, checkout, "g1", trust_code=True).make_env()
    robot = str(theirs.simulated.sim.robot.path)
    ours = resolve(make_job(policy, {"robot": robot, "task": "g1", "single": True, "trust_code": True}))
    ours = ours.make_env(num_envs=4)
    theirs.reset(0)
    ours.reset(0)
    torch.manual_seed(0)
    for _ in range(7):
        step = theirs.step(0.3 * torch.randn(4, 12))
    task, model, state = theirs.task, ours.task.model, ours.get_state()
    rotation = task.root_states[:, 3:7]
    joints = [model.joint(name) for name in task.dof_names]
    state["qpos"][:, :7] = torch.cat((task.root_states[:, :3], rotation[:, 3:], rotation[:, :3]), dim=1)
    state["qvel"][:, :6] = torch.cat((task.root_states[:, 7:10], task.base_ang_vel), dim=1)
    state["qpos"][:, [int(joint.qposadr[0]) for joint in joints]] = task.dof_pos
    state["qvel"][:, [int(joint.dofadr[0]) for joint in joints]] = task.dof_vel
    state["actions"][:], state["steps"][:] = task.actions, task.episode_length_buf
    ours.set_state(state)
    ours.task.command.copy_(task.commands[:, :3])
    ours.task.observation_manager.start(torch.ones(4, dtype=torch.bool), RobotState(ours.task))
    print("largest difference:", (ours.task.observe() - step.observation).abs().max())
    torch.testing.assert_close(ours.task.observe(), step.observation, atol=1e-5, rtol=0)


def test_the_g1_scores_alike_before_and_after_other_weights(tmp_path):
    checkout = checkout_in("UNITREE_RL_GYM")
    spec = resolved(checkout / "deploy/pre_train/g1/motion.pt", checkout, "g1", trust_code=True, episode_seconds=2)
    other = torch.jit.load(spec.run.only)
    other.actor.state_dict()["0.weight"].neg_()
    other.save(tmp_path / "other.pt")
    evaluator = make_evaluator(spec)
    files = (spec.run.only, tmp_path / "other.pt")
    a, b = (evaluator.verify(spec.run.format.read(file, spec.job.eval.limits)) for file in files)
    first, between, again = (evaluator.play(weights, 4, 0).returns.tolist() for weights in (a, b, a))
    assert first == again != between


def test_himlocos_own_training_is_followed_and_our_actions_are_its_own(tmp_path):
    checkout = Path(
        shutil.copytree(checkout_in("HIMLOCO_GO2W"), tmp_path / "HIMLoco", ignore=lambda *_: [".git", "logs"])
    )
    train = ("-m", "isaac_eval.script", "legged_gym/scripts/train.py", "--task=go2w", "--num_envs=16")
    quick = ("headless=True", "eval.episodes=4", "eval.retest_episodes=0", "eval.task.episode_seconds=1")
    with Program(*train, "--max_iterations=3", cwd=checkout) as training:
        (run,) = training.wait_for(lambda: list(checkout.glob("logs/GO2W/*_")))
        words = (run, f"source={checkout}", "task=go2w", "evaluation=True", "eval.idle_priority=False", *quick)
        with Program("player.py", *words, cwd=tmp_path) as following:
            assert training.wait() == 0, training.output
            following.wait_for(lambda: {line["epoch"] for line in scores(run)} == {0, 3})
            assert following.interrupt() == 0, following.output

    (checkout / "act.py").write_text(
        "import sys, torch\n"
        "from legged_gym.envs import *\n"
        "from legged_gym.utils import get_args, task_registry\n"
        "args = get_args()\n"
        "env, _ = task_registry.make_env('go2w', args)\n"
        "runner, _ = task_registry.make_alg_runner(env, 'go2w', args, log_root=None)\n"
        f"runner.load({str(run / 'model_3.pt')!r})\n"
        "observations = env.get_observations()\n"
        "torch.save((observations, runner.get_inference_policy()(observations).detach()), 'acted.pt')\n"
    )
    run_program("-m", "isaac_eval.script", "act.py", "--task=go2w", "--num_envs=16", "--headless", cwd=checkout)
    observations, expected = torch.load(checkout / "acted.pt")
    actions = isaac_eval.load_policy(run / "model_3.pt", source=checkout, task="go2w").act(observations)
    print("largest difference:", (actions - expected).abs().max())
    torch.testing.assert_close(actions, expected, atol=1e-5, rtol=0)

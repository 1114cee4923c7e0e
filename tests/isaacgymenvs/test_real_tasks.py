"""IsaacGymEnvs' real VecTask, task classes, YAMLs and wrappers."""

import pytest
import torch

from isaac_eval.envs.request import EnvRequest
from tests.envs.contract import EnvContract, flat, play
from tests.isaacgymenvs.conftest import forget_the_simulator
from tests.support import run_cli, scores

LENGTH = 12
SHORT = f"task.env.episodeLength={LENGTH}"
RANDOMISED = "task.task.randomize=True"
EASY_GOALS = "task.env.successTolerance=1.5"  # so that some are reached in an episode's last step
HAND = (SHORT, EASY_GOALS, "task.env.resetTime=-1")
ONE_HAND = "~task.task.randomization_params.actor_params.hand.scale"  # its meshes cannot be scaled for each env
TASKS = {
    "Cartpole": ("task=Cartpole",),
    "Ant": ("task=Ant", SHORT),
    "Ant, randomised": ("task=Ant", SHORT, RANDOMISED),
    "Humanoid, randomised": ("task=Humanoid", SHORT, RANDOMISED),
    "HumanoidAMP": ("task=HumanoidAMP", SHORT),
    "Anymal": ("task=Anymal", "task.env.learn.episodeLength_s=0.24"),
    "AnymalTerrain": (
        *("task=AnymalTerrain", "task.env.terrain.terrainType=plane"),
        *("task.env.learn.episodeLength_s=0.24", "task.env.learn.pushInterval_s=0.1"),
    ),
    "ShadowHand": ("task=ShadowHand", SHORT, EASY_GOALS),
    "ShadowHand, randomised": ("task=ShadowHand", SHORT, EASY_GOALS, RANDOMISED),
    "AllegroHand": ("task=AllegroHand", SHORT, EASY_GOALS),
    "AllegroKuka": ("task=AllegroKuka", "train=AllegroKukaPPO", SHORT, "task.env.randomizeObjectDimensions=False"),
    "DeXtreme": ("task=AllegroHandDextremeManualDR", *HAND),
    "DeXtreme with ADR": ("task=AllegroHandDextremeADR", ONE_HAND, *HAND),
}


def make_env(*words):
    from isaac_eval.cli.arguments import sort_arguments
    from isaac_eval.cli.simulators import compose_for
    from isaac_eval.envs.isaacgym import env as isaacgym
    from isaac_eval.trainers.rl_games.config_files import config_from, stamped

    forget_the_simulator()
    fixed = {"sim_device": "cpu", "rl_device": "cpu", "simulator": "isaacgym"}
    config = config_from(stamped(compose_for("isaacgym", sort_arguments(words), fixed)))
    request = EnvRequest(config.task_name, config.task, 4, origin="isaacgym", trainer_settings=config.env_settings())
    return isaacgym.make_env(request)


class TestAnt(EnvContract):
    steps_to_end = 30

    def make(self):
        return make_env(*TASKS["Ant"])


@pytest.mark.parametrize("name", TASKS)
def test_a_round_is_the_same_whatever_played_before_it(name):
    env = make_env(*TASKS[name])

    def round_of(seed, steps):
        start = flat(env.reset(seed))
        played = play(env, steps, seed)
        return [start, *(flat(step.observation) for step in played), *(step.reward for step in played)]

    first = round_of(0, LENGTH)
    for other_seed in (1, 2):
        other = round_of(other_seed, LENGTH + other_seed)
        assert not torch.equal(other[1], first[1])
        torch.testing.assert_close(round_of(0, LENGTH), first, rtol=0, atol=0)


def test_dextremes_random_clocks_give_whole_episodes():
    never = ("task.env.successTolerance=0", "task.env.fallDistance=9", "task.env.resetTime=-1")
    env = make_env("task=AllegroHandDextremeADR", ONE_HAND, SHORT, *never)
    for seed in range(10):
        env.reset(seed)
        ended = torch.stack([step.truncated | step.terminated for step in play(env, LENGTH - 2)])
        assert not ended[:-1].any()
        assert ended[-1].all()


def test_randomisation_has_its_full_range_from_the_first_round_and_does_not_compound():
    env = make_env(*TASKS["Ant, randomised"])
    task, scales = env._task, []  # of the 0.1 that its MJCF has
    for seed in range(20):
        env.reset(seed)
        scales += [task.gym.get_actor_dof_properties(each, 0)["damping"] / 0.1 for each in task.envs]
    assert 0.5 <= min(map(min, scales)) < 0.55
    assert 1.45 < max(map(max, scales)) <= 1.5


def test_allegro_kukas_level_is_stated_and_can_be_chosen(tmp_path):
    tiny = ("num_envs=4", "train.params.config.max_epochs=1", "train.params.config.minibatch_size=64", "experiment=run")
    small = ("train.params.network.mlp.units=[8]", "headless=True")
    status, output = run_cli("train", "simulator=isaacgym", *TASKS["AllegroKuka"], *tiny, *small)
    assert status == 0, output
    run = tmp_path / "runs" / "run"
    checkpoint, *others = (run / "nn").iterdir()
    for other in others:
        other.unlink()
    saved = torch.load(checkpoint, weights_only=False)
    assert saved["env_state"] == {"success_tolerance": 0.075}
    torch.save({**saved, "env_state": {"success_tolerance": 0.5}}, checkpoint)

    def score(*words):
        forget_the_simulator()
        status, output = run_cli("play", run, "headless=True", "eval.episodes=4", "eval.retest_episodes=0", *words)
        assert status == 0, output
        return scores(run)[-1]

    first, chosen = score(), score("eval.env_state.success_tolerance=0.5")
    assert "scored at success_tolerance=0.075" in first["warnings"]["env_state"]
    assert not {"env_state", "unrepeatable"} & chosen["warnings"].keys()
    assert chosen["return"]["mean"] != first["return"]["mean"]

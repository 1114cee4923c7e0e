"""Forks that are laid out and written in other ways play as the tests' project does."""

import functools
import pickle

import numpy as np
import pytest
import torch
from scipy import interpolate

import isaac_eval
from isaac_eval.envs.project import env as project_env
from isaac_eval.envs.project.play_settings import for_playing
from isaac_eval.envs.project.running.surroundings import restore_dropped_names
from isaac_eval.errors import InvalidCheckpoint, UsageError
from isaac_eval.formats import inert_pickle
from tests.project.walking import QUICK, files_in, network, resolved, save, write_checkout
from tests.support import run_cli, run_program

ROBOT, ENVS, TRAIN = "walker/envs/robot.py", "walker/envs/__init__.py", "walker/scripts/train.py"
MODULES, RUNNERS = "rsl_rl/rsl_rl/modules.py", "rsl_rl/rsl_rl/runners.py"
CONFIG, REGISTRY = "walker/envs/config.py", "walker/utils/task_registry.py"
NORMALISER = "import numpy\nclass Normalizer:\n    def __init__(self):\n        self.mean = numpy.zeros(12)\n"
SAVED_BY_AMP = '"amp_normalizer": Normalizer(), "discriminator_state_dict": modules.mlp(24, 1).state_dict()'
DRAWS_A_TURN = "self.commands[env_ids, 1] = self.cfg.commands.ranges.ang_vel_yaw[1]"
RETURNS = "self.obs_buf, None, self.rew_buf, self.reset_buf, self.extras"
REGISTERS = 'task_registry.register("plain", Robot, Config(), Training())\n'
IMPORTS = "import numpy as np\n"
WRAPPER = """
import gym


class HistoryWrapper(gym.Wrapper):
    def reset(self):
        self.history = History(self.env._zeros(3, 48))

    def step(self, actions):
        observations, _, *rest = self.env.step(actions)
        return {"obs": observations, "obs_history": self.history.add(observations)}, *rest


class History:"""
GLUE = """
from walker.envs.config import Config
from walker.envs.robot import HistoryWrapper, Robot, gymapi


def make(num_envs, device):
    cfg, params = Config(), gymapi.SimParams()
    cfg.env.num_envs, cfg.terrain.mesh_type = num_envs, "plane"
    cfg.noise.add_noise = cfg.domain_rand.push_robots = cfg.commands.curriculum = False
    params.dt, params.up_axis, params.gravity = 0.005, gymapi.UP_AXIS_Z, gymapi.Vec3(0, 0, -9.81)
    return HistoryWrapper(Robot(cfg, params, "cuda:0"))
"""
EDITS = {
    "a tuple of observations": [(ROBOT, RETURNS, "(self.obs_buf, self.obs_buf + 1), self.rew_buf, self.reset_buf, {}")],
    "two flags": [
        (ROBOT, RETURNS, "self.obs_buf, self.rew_buf + 0, ~self.time_out_buf & self.reset_buf, self.time_out_buf, {}")
    ],
    "costs before the reward": [(ROBOT, RETURNS, RETURNS.replace("None,", "None, 9 + self.rew_buf,"))],
    "registered by its script": [
        (ENVS, REGISTERS, ""),
        (TRAIN, "import walker.envs  # noqa: F401", "from walker.envs import *"),
        (TRAIN, "    train(get_args())", f"    {REGISTERS}    train(get_args())"),
    ],
    "stale imports": [
        (ROBOT, IMPORTS, f"{IMPORTS}from collections import Iterable\nfrom torch import gone\nimport numba\n"),
        (ROBOT, "class Robot:", "assert isinstance([], Iterable)\nfast = numba.jit(len)\nclass Robot:"),
        (
            ROBOT,
            IMPORTS,
            f"{IMPORTS}try:\n    import optional\n    optional.use() + 1\nexcept ImportError:\n    pass\n",
        ),
        (
            ENVS,
            REGISTERS,
            f"{REGISTERS}from .deleted import Old, OldCfg\ntask_registry.register('old', Old, OldCfg(), 0)\n",
        ),
    ],
    "naming cuda": [
        (ROBOT, IMPORTS, f"{IMPORTS}import io, torch\ntorch.cuda.set_device(0)\n"),
        (ROBOT, "self.cfg, self.device,", "sim_device = 'cuda:0'\n        self.cfg, self.device,"),
        (
            ROBOT,
            'print("The envs are ready.")',
            "net = torch.nn.Linear(1, 1).cuda().to('cuda'); file = io.BytesIO(); "
            "torch.jit.save(torch.jit.script(net), file); "
            "file.seek(0); torch.jit.load(file, map_location='cuda:0')(torch.cuda.FloatTensor([1.0]))",
        ),
        (ROBOT, "self.common_step_counter += 1", "torch.cuda.synchronize(); torch.cuda.empty_cache()"),
    ],
    "naming cuda in a rare step": [
        (ROBOT, "self.common_step_counter += 1", "self.episode_length_buf.max() < 3 or self.commands.cuda()"),
    ],
    "writing files": [
        (ROBOT, IMPORTS, f"{IMPORTS}import os, shutil\n"),
        (ROBOT, 'print("The envs are ready.")', 'os.makedirs("out/a", exist_ok=True); shutil.copy(__file__, "out/a")'),
        (ROBOT, "self.common_step_counter += 1", "np.save(ROOT_DIR + '/steps', 1); torch.save(1, ROOT_DIR + '/s.pt')"),
    ],
}


def first_steps(checkpoint, checkout, task="plain"):
    env = resolved(checkpoint, checkout, task).project.sample
    env.reset(0)
    steps = [env.step(torch.full((env.spec.rows, 12), 0.1)) for _ in range(3)]
    return steps[-1].observation.tolist(), steps[-1].reward.tolist()


@pytest.mark.slow
@pytest.mark.parametrize("name", EDITS)
def test_its_steps_are_the_same(name, checkout, tmp_path):
    file, fork = save(tmp_path / "run", 1), write_checkout(tmp_path, *EDITS[name])
    before = files_in(fork)
    assert first_steps(file, fork) == first_steps(file, checkout)
    assert files_in(fork) == before


@pytest.mark.slow
def test_the_wrapper_of_its_training_script_gives_a_dict_to_its_policy(tmp_path):
    fork = write_checkout(
        tmp_path,
        (ROBOT, "\nclass History:", WRAPPER),
        (ENVS, '"estimator", RobotWithHistory', '"estimator", Robot'),
        (TRAIN, "import walker.envs  # noqa: F401", "from walker.envs.robot import HistoryWrapper"),
        (TRAIN, "    runner, _ =", "    env = HistoryWrapper(env)\n    runner, _ ="),
        (
            MODULES,
            "observations, history):\n",
            "seen):\n        observations, history = seen['obs'], seen['obs_history']\n",
        ),
    )
    file = save(tmp_path / "run", 1, "estimator")
    observation = resolved(file, fork, "estimator").make_env().reset(0)
    actions = isaac_eval.load_policy(file, source=fork, task="estimator").act(observation)
    torch.testing.assert_close(actions, network("estimator").act_inference(*observation.values()))


def test_a_recurrent_network_of_its_own_has_a_memory_for_each_env(tmp_path):
    recurrent = "self.gru, self.hidden = nn.GRU(48, 48), None\n        self.critic ="
    acts = "out, self.hidden = self.gru(observations[None], self.hidden)\n        return self.actor(out[0])"
    fork = write_checkout(
        tmp_path, (MODULES, "self.critic =", recurrent), (MODULES, "return self.actor(observations)", acts)
    )
    own, gru, hidden = network(), torch.nn.GRU(48, 48).requires_grad_(False), torch.zeros(1, 5, 48)
    state = {**own.state_dict(), **{f"gru.{key}": value for key, value in gru.state_dict().items()}}
    torch.save({"model_state_dict": state, "iter": 1}, tmp_path / "model_1.pt")
    actor = isaac_eval.load_policy(tmp_path / "model_1.pt", source=fork, task="plain")
    for observations, dones in zip(torch.randn(6, 5, 48), torch.rand(6, 5) < 0.3):
        out, hidden = gru(observations[None], hidden)
        torch.testing.assert_close(actor.act(observations), own.actor(out[0]))
        actor.reset(dones)
        hidden = hidden * ~dones[None, :, None]


def assumed(tmp_path, *edits):
    return " ".join(resolved(save(tmp_path / "run", 1), write_checkout(tmp_path, *edits)).assumptions())


@pytest.mark.slow
def test_amp_plays_though_its_checkpoints_hold_a_pickled_normaliser(tmp_path):
    fork = write_checkout(
        tmp_path,
        (ROBOT, IMPORTS, f"{IMPORTS}import glob, json\nfrom pybullet_utils import transformations\n"),
        (ROBOT, 'print("The envs are ready.")', 'self.motion = json.load(open(glob.glob("motions/*")[0]))'),
        (
            ROBOT,
            "    def plot(",
            "    def get_amp_observations(self):\n        return self.dof_pos + 0\n\n    def plot(",
        ),
        (ROBOT, RETURNS, f"{RETURNS}, self.reset_buf.nonzero().flatten(), self.get_amp_observations()[self.reset_buf]"),
        (RUNNERS, "class Algorithm:", f"{NORMALISER}\n\nclass Algorithm:"),
        (RUNNERS, '"infos": None}', f'"infos": None, {SAVED_BY_AMP}}}'),
    )
    (fork / "motions").mkdir()
    (fork / "motions" / "trot.txt").write_text('{"Frames": [[0, 0, 0.3]]}')
    words = ("--task=plain", "--num_envs=2", f"--log_root={tmp_path / 'run'}")
    run_program("-m", "isaac_eval.script", fork / TRAIN, *words, cwd=fork)
    score = isaac_eval.evaluate(tmp_path / "run" / "model_1.pt", source=fork, task="plain", episodes=4)
    assert score["length"]["mean"] > 1
    assert "reward for style" in " ".join(resolved(tmp_path / "run" / "model_1.pt", fork).assumptions())


class Normalizer:
    pass


@pytest.mark.parametrize("key", ["obs_normalizer", "infos"])
def test_a_pickled_normaliser_is_refused_where_it_may_act(key):
    saved = {"amp_normalizer": Normalizer()}
    assert list(inert_pickle.load(pickle.dumps(saved, 2))[0]) == ["amp_normalizer"]
    with pytest.raises(InvalidCheckpoint, match=r"unsafe.*Normalizer"):
        inert_pickle.load(pickle.dumps({**saved, key: Normalizer()}, 2))


@pytest.mark.slow
def test_commands_that_step_returns_apart_reach_the_argument_of_that_name(tmp_path):
    fork = write_checkout(
        tmp_path,
        (ROBOT, "extras, ended, observations[ended]", "extras, self.commands[:, :3] * self.commands_scale"),
        (ROBOT, "class Robot:", "class Robot:\n    commands_scale = torch.tensor([2.0, 2.0, 0.25])\n"),
        (RUNNERS, "obs_history, critic_obs):", "obs_history, commands, critic_obs):"),
        (RUNNERS, "(obs, self.encoder(obs_history))", "(obs, self.encoder(obs_history)[:, :1], commands)"),
    )
    env = resolved(save(tmp_path / "run", 1, "two_parts"), fork, "two_parts").make_env(num_envs=2)
    observation = env.reset(0)
    assert torch.equal(observation["commands"], env.own.commands * env.own.commands_scale)
    assert torch.equal(observation["obs"], env.own.obs_buf)


@pytest.mark.slow
def test_a_network_that_names_cuda_only_as_it_acts_plays(tmp_path):
    fork = write_checkout(tmp_path, (MODULES, "self.estimator(history)", "self.estimator(history.to('cuda:0'))"))
    actor = isaac_eval.load_policy(save(tmp_path / "run", 1, "estimator"), source=fork, task="estimator")
    seen = {"observations": torch.randn(2, 48), "history": torch.randn(2, 144)}
    torch.testing.assert_close(actor.act(seen), network("estimator").act_inference(**seen))


@pytest.mark.slow
@pytest.mark.parametrize(
    ("edit", "sentence", "untrue"),
    [
        ((CONFIG, '"heightfield"', '"obstacle_course"'), "ground is the project's own", "ground is flat"),
        ((ROBOT, "self.gym.add_ground(self.sim, plane)", "pass"), "ground is the project's own", "ground is flat"),
        ((ROBOT, "        self.dt =", "        cfg.noise.add_noise = True\n        self.dt ="), "add_noise", "are off"),
        ((REGISTRY, "env_cfg = env_cfg or self", "env_cfg = self"), "domain_rand.push_robots", "are off"),
        (
            (ROBOT, "        for column, name in", f"        {DRAWS_A_TURN}\n        for column, name in"),
            "commands are not velocities",
            "default_dof_pos",
        ),
    ],
)
def test_the_assumptions_say_what_was_built_and_not_what_was_asked_for(edit, sentence, untrue, tmp_path):
    assumptions = assumed(tmp_path, edit)
    assert sentence in assumptions
    assert untrue not in assumptions


@pytest.mark.slow
def test_our_ground_is_refused_where_the_task_lays_out_its_own(tmp_path):
    fork = write_checkout(tmp_path, (CONFIG, '"heightfield"', '"obstacle_course"'))
    with pytest.raises(UsageError, match="lays out a terrain of its own"):
        resolved(save(tmp_path / "run", 1), fork, terrain="stairs")


def test_scipys_old_interpolation_is_back():
    restore_dropped_names()
    heights = interpolate.interp2d([0, 1, 2], [0, 1], np.array([[0, 1, 2], [10, 11, 12]]), kind="linear")
    assert heights([0.5, 2], [0, 0.5, 1]) == pytest.approx(np.array([[0.5, 2], [5.5, 7], [10.5, 12]]))


@pytest.mark.slow
def test_what_cannot_be_played_is_refused_with_a_remedy_that_fits(checkout, tmp_path):
    (tmp_path / "own" / "checkpoints").mkdir(parents=True)
    torch.save(network().state_dict(), tmp_path / "own" / "checkpoints" / "ac_weights_000400.pt")
    assert "export the whole policy" in run_cli("play", tmp_path / "own", f"source={checkout}", *QUICK)[1]
    file, words = save(tmp_path / "run", 1), (f"source={checkout}", "task=plain", f"out={tmp_path / 'out'}")
    assert "in the place of source=" in run_cli("export", file, "format=unitree", *words)[1]
    with pytest.raises(UsageError, match=r"'estimate'\. Build the env, or a wrapper"):
        resolved(file, write_checkout(tmp_path, (ROBOT, "def step(self, actions", "def step(self, actions, estimate")))


def test_an_aid_of_the_curriculum_is_off():
    assert for_playing({"curriculum.pull_force": True, "curriculum.force": 200}, {}) == {"curriculum.pull_force": False}


@pytest.mark.slow
def test_its_steps_on_warp_are_those_on_the_cpu(checkout, tmp_path, monkeypatch):
    file = save(tmp_path, 1, "estimator")
    settings = {"source": checkout, "task": "estimator", "episodes": 2, "num_envs": 2, "max_steps": 10}
    on_cpu = isaac_eval.evaluate(file, **settings)["return"]["mean"]
    monkeypatch.setattr(project_env, "make_env", functools.partial(project_env.make_env, warp=True))
    on_warp = isaac_eval.evaluate(file, **settings)["return"]["mean"]
    assert on_warp != on_cpu
    assert on_warp == pytest.approx(on_cpu, rel=0.02)


class OnAHistory(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.actor, self.estimator = network("estimator").actor, network("estimator").estimator

    def forward(self, x):
        return self.actor(torch.cat((x[:, -48:], self.estimator(x)), dim=1))


@pytest.mark.slow
def test_an_export_walks_on_the_history_of_a_wrapped_env_that_no_registry_names(tmp_path):
    fork = write_checkout(tmp_path, (ROBOT, "\nclass History:", WRAPPER), (ENVS, "task_registry.register", "print"))
    (fork / "glue.py").write_text(GLUE)
    torch.jit.script(OnAHistory()).save(tmp_path / "policy.jit")
    score = isaac_eval.evaluate(tmp_path / "policy.jit", source=fork, task="glue:make", trust_code=True, episodes=4)
    assert score["metrics"]["fall_rate"] == 0
    assert score["metrics"]["velocity_error"] < 0.2


class KeepsItsPast(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.actor, self.past = network().actor, torch.zeros(1, 3, 48)

    def forward(self, x):
        self.past = torch.cat((self.past[:, 1:], x[:, None]), dim=1)
        return self.actor(x + self.past[:, 0])[0]


@pytest.mark.slow
def test_an_unbatched_export_with_a_history_in_an_attribute_needs_no_source(tmp_path):
    torch.jit.script(KeepsItsPast()).save(tmp_path / "policy.pt")
    actor, each_envs = isaac_eval.load_policy(tmp_path / "policy.pt", trust_code=True), [KeepsItsPast(), KeepsItsPast()]
    for observations in torch.randn(5, 2, 48):
        expected = torch.stack([own(row[None]) for own, row in zip(each_envs, observations)])
        torch.testing.assert_close(actor.act(observations), expected, atol=1e-4, rtol=0)

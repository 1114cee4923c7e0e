"""Forks that are laid out and written in other ways play as the tests' project does."""

import pytest
import torch

import isaac_eval
from tests.project.walking import files_in, network, resolved, save, write_checkout

ROBOT, ENVS, TRAIN = "walker/envs/robot.py", "walker/envs/__init__.py", "walker/scripts/train.py"
MODULES = "rsl_rl/rsl_rl/modules.py"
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

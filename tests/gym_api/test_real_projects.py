"""Public projects, unchanged. LEGGED_GYM and ISAACGYMENVS name their checkouts, or the tests are skipped."""

import json
import shutil

import pytest

import isaac_eval
from tests.gym_api.installing import uninstall
from tests.support import SHARED_RUNS, checkout_in, run_program

pytestmark = pytest.mark.slow

STANDING = """
import json, torch
from legged_gym.envs import *
from legged_gym.utils import get_args, task_registry

loads = {}
for name in ("anymal_c_rough", "a1", "cassie"):
    config, _ = task_registry.get_cfgs(name)
    config.domain_rand.push_robots, config.terrain.num_rows, config.terrain.num_cols = False, 6, 4
    config.asset.terminate_after_contacts_on = []
    env, _ = task_registry.make_env(name, get_args(), config)
    masses = [sum(body.mass for body in env.gym.get_actor_rigid_body_properties(each, 0)) for each in env.envs]
    env.reset()
    forces, moving = [], torch.zeros(env.num_envs, dtype=torch.bool)
    for step in range(250):
        env.step(torch.zeros(env.num_envs, env.num_actions))
        forces.append(env.contact_forces[..., 2].sum(1))
        moving |= (step >= 200) & (env.root_states[:, 7:10].norm(dim=1) > 0.2)
    loads[name] = (torch.stack(forces[-50:]).mean(0) / torch.tensor(masses) / 9.81)[~moving].tolist()
print(json.dumps(loads))
"""


def test_the_ground_carries_the_weight_of_legged_gyms_robots(tmp_path):
    """On its own terrain, with random masses. Cassie cannot stand without a policy, and may slide for a while."""
    (tmp_path / "stand.py").write_text(STANDING)
    words = (f"source={checkout_in('LEGGED_GYM')}", "stand.py", "--num_envs=4", "--headless")
    output = run_program("-m", "isaac_eval.script", *words, cwd=tmp_path)
    loads = json.loads(next(line for line in output.splitlines() if line.startswith("{")))
    print(loads)
    for name in ("anymal_c_rough", "a1", "cassie"):
        assert len(loads[name]) >= 2, f"{name} does not come to rest"
        assert loads[name] == pytest.approx([1] * len(loads[name]), abs=0.01)


@pytest.mark.parametrize(("task", "in_physx"), [("Ant", 4457), ("Anymal", 66.5)])
def test_isaacgymenvs_policies_keep_their_return(tmp_path, request, task, in_physx):
    checkout, run = str(checkout_in("ISAACGYMENVS")), SHARED_RUNS / f"isaacgym_{task.lower()}"
    if not run.is_dir():
        pytest.skip(f"needs {run}")
    request.addfinalizer(uninstall)
    (checkpoint,) = (shutil.copytree(run, tmp_path / "run") / "nn").iterdir()
    assert isaac_eval.evaluate(checkpoint, source=checkout, task=task)["return"]["mean"] > 0.8 * in_physx

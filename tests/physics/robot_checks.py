"""Checks of the tests' quadruped on MuJoCo Warp against the CPU, which run both on Warp's CPU device and on a GPU."""

import mujoco
import numpy as np
import torch

from tests.envs.contract import random_actions
from tests.robots import quadruped
from tests.robots.building import env_of, quadruped_env, read_saved

STAIRS = {"terrain": "stairs"}


def check_contacts_with_stairs_match_the_cpu(folder, device, robots=16):
    """Robots tumble on the CPU. At each of their poses, both engines find how deep each geom lies in the ground."""
    on_cpu = quadruped_env(folder, STAIRS, num_envs=robots)
    on_warp = quadruped_env(folder, STAIRS, num_envs=robots, warp=True, device=device)
    model, qpos, random = on_cpu.task.model, on_cpu.task.qpos, torch.Generator().manual_seed(0)
    qpos[:, :2] = 6 * torch.rand(robots, 2, generator=random) - 3
    qpos[:, 2] = on_cpu.task.ground_height(qpos[:, None, :2])[:, 0] + 0.45
    qpos[:, 3:7] = torch.nn.functional.normalize(torch.randn(robots, 4, generator=random), dim=1)
    data, errors = mujoco.MjData(model), []

    def compare(substep):
        if substep != 1:  # by then Warp has found the contacts of the pose that it was given
            return
        depths, found = np.zeros((2, robots, model.ngeom)), on_warp.physics._data
        count = found.nacon.numpy()[0]
        worlds, geoms, distances = (
            getattr(found.contact, name).numpy()[:count] for name in ("worldid", "geom", "dist")
        )
        np.minimum.at(depths[0], (worlds, geoms[:, 1]), distances)
        for robot in range(robots):
            data.qpos = qpos[robot]
            mujoco.mj_fwdPosition(model, data)
            np.minimum.at(depths[1, robot], data.contact.geom[:, 1], data.contact.dist)
        errors.extend(abs(depths[0] - depths[1])[depths.any(0)])

    for _ in range(40):
        on_cpu.physics.step()
        on_warp.task.qpos.copy_(qpos)
        on_warp.physics.step(None, compare)
    assert len(errors) > 300
    assert np.mean(np.less(errors, 1e-3)) > 0.9
    assert max(errors) < 0.02


def with_margins(folder):
    """The quadruped as an MJCF whose shapes have a margin of 1 mm, as Menagerie's Go2 has."""
    spec = mujoco.MjSpec.from_string(
        quadruped.urdf().replace("<link", '<mujoco><compiler fusestatic="false"/></mujoco><link', 1)
    )
    spec.body("base").add_freejoint()
    for geom in spec.geoms:
        geom.margin = 0.001
    path = folder / "quadruped.xml"
    path.write_text(spec.to_xml())
    return path


def check_margins_with_self_collisions_match_the_cpu(folder, device):
    contract = read_saved(folder, changes={"self_collisions": True}, robot=with_margins(folder)).contract
    on_cpu, on_warp = env_of(contract), env_of(contract, warp=True, device=device)
    assert on_cpu.task.model.geom_margin.max() == 0.001
    for actions in random_actions(on_cpu.spec, 10):
        seen = on_warp.step(actions.to(device)).observation.cpu()
        torch.testing.assert_close(seen, on_cpu.step(actions).observation, atol=5e-3, rtol=5e-3)
    assert "collision margins" in on_warp.spec.assumptions[0]
    assert on_cpu.spec.assumptions == ()

"""Named in imports=, this puts the built-in, the rebuilt and a project's tasks on MuJoCo Warp even without a GPU."""

import functools

from isaac_eval.envs.mujoco import builtin, rebuilt
from isaac_eval.envs.project import env as project

for simulator in (builtin, rebuilt, project):
    simulator.make_env = functools.partial(simulator.make_env, warp=True)

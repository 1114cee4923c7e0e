"""Named in imports=, this puts the built-in and the rebuilt tasks on MuJoCo Warp even without a GPU."""

import functools

from isaac_eval.envs.mujoco import builtin, rebuilt

for simulator in (builtin, rebuilt):
    simulator.make_env = functools.partial(simulator.make_env, warp=True)

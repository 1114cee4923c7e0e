"""Named in imports=, this puts the built-in tasks on MuJoCo Warp even without a GPU."""

import functools

from isaac_eval.envs import builtin

builtin.make_env = functools.partial(builtin.make_env, warp=True)

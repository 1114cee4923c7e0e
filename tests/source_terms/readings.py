"""A project's term that reads anything of its env. The real Isaac Lab and mjlab call it, and so do we."""

from pathlib import Path

import torch

SOURCE = (str(Path(__file__).parent),)


def reading(env, path, tool):
    """`path` is an expression over the env, the robot's `data` and the tool's `math`."""
    if tool == "mjlab":
        import mjlab.utils.lab_api.math as math
    else:
        import isaaclab.utils.math as math
    value = eval(path, {"env": env, "data": env.scene["robot"].data, "math": math, "torch": torch})
    return getattr(value, "torch", value).reshape(env.num_envs, -1).float()

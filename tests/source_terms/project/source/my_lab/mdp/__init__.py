from isaaclab.envs.mdp import *  # noqa: F403

from .commands import *  # noqa: F403
from .observations import *  # noqa: F403

raise SystemExit("my_lab.mdp's __init__ was run")

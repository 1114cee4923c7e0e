"""What a simulator's module is handed to build an env."""

from __future__ import annotations

from dataclasses import dataclass, field

from isaac_eval.trees import Tree


@dataclass(frozen=True)
class EnvRequest:
    """Which env to build, how many of it, and where."""

    task_name: str
    # The run's task settings, with any overrides merged in. They come from a run folder, so they are data: no module
    # that they name is imported.
    task: Tree
    num_envs: int
    device: str = "cpu"
    origin: str = "isaac_eval"  # who wrote `task`: isaac_eval, isaacgym, omniisaacgym, isaaclab or rl_games
    trainer_settings: Tree = field(default_factory=dict)  # as `RunConfig.env_settings` gives them
    imports: tuple[str, ...] = ()  # the modules that the user has named, and so trusts
    source: tuple[str, ...] = ()  # the checkouts that the user has named, likewise
    seed: int = 0  # for what a simulator draws while it is built
    threads: int = 0  # for CPU physics; 0 is one for each core
    slots: int = 1  # a Batchable simulator builds this many blocks of `num_envs`
    training: bool = False  # a built-in task randomises what it randomises only for training
    probed: bool = False  # a rebuilt task has training's sensor noise, and the sensors that a preflight reads
    pixels: bool = False  # pictures will be asked for, if the env has no Scene
    native_viewer: bool = False  # open the simulator's own window

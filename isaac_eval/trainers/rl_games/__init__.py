"""rl_games 1.6, also as IsaacGymEnvs, OmniIsaacGymEnvs and Isaac Lab start it."""

from isaac_eval.formats.training_curve import TrainingCurve
from isaac_eval.trainers.protocol import Trainer
from isaac_eval.trainers.rl_games.checkpoints import FORMAT, from_memory, logged_reward, recognises_file
from isaac_eval.trainers.rl_games.config_files import load_config, recognises_config

TRAINER = Trainer(
    FORMAT,
    load_config,
    lambda run: TrainingCurve(run / "summaries", "rewards/step"),
    recognises_file=recognises_file,
    recognises_config=recognises_config,
    from_memory=from_memory,
    length_curve=lambda run: TrainingCurve(run / "summaries", "episode_lengths/step"),
    logged_reward=logged_reward,
)

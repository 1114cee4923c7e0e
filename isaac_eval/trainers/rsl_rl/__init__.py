"""rsl_rl 1.0 to 6.x, as legged_gym, Isaac Lab and mjlab start it."""

from isaac_eval.formats.training_curve import TrainingCurve
from isaac_eval.trainers.protocol import Trainer
from isaac_eval.trainers.rsl_rl import agent, checkpoints, config_files

TRAINER = Trainer(
    checkpoints.FORMAT,
    config_files.load_config,
    lambda run: TrainingCurve(run, "Train/mean_reward", "Training/mean_reward"),
    recognises_file=checkpoints.recognises_file,
    recognises_config=agent.recognises_config,
    recognises_dict=checkpoints.recognises_dict,
    from_memory=checkpoints.from_memory,
    length_curve=lambda run: TrainingCurve(run, "Train/mean_episode_length", "Training/mean_episode_length"),
    config_for=config_files.config_for,
)

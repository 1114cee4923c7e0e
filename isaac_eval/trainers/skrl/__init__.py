"""skrl's PyTorch agents, with the models that its Runner builds from YAML, as in Isaac Lab."""

from isaac_eval.formats.training_curve import TrainingCurve
from isaac_eval.trainers.protocol import Trainer
from isaac_eval.trainers.skrl.checkpoints import FORMAT, from_memory, recognises_dict, recognises_file
from isaac_eval.trainers.skrl.config import load_config, recognises_config

TRAINER = Trainer(
    FORMAT,
    load_config,
    lambda run: TrainingCurve(run, "Reward / Total reward (mean)"),
    recognises_file=recognises_file,
    recognises_config=recognises_config,
    recognises_dict=recognises_dict,
    length_curve=lambda run: TrainingCurve(run, "Episode / Total timesteps (mean)"),
    from_memory=from_memory,
)

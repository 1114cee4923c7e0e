defaults:
  - _self_
  - task: Ant
  - train: ${task}PPO

# The comment on a flag is its text in --help and in docs/settings.md.
eval_worker: False  # Scores every checkpoint beside training, and shows it.
evaluation: False  # Makes play go on following the run, until Ctrl-C.
headless: False  # Serves no viewer.
experiment: ''  # Trains into runs/<experiment>. Empty makes runs/<task>_<day-hour-minute-second>.
num_envs: ''  # Envs to train on. The default depends on the device. In play, it sets eval.num_envs.
max_iterations: ''  # Epochs to train for. Empty is the task's own number.
seed: 42  # Training's seed, or -1 for a random one. In play, it sets eval.seed.
torch_deterministic: False  # Makes torch use deterministic algorithms.
multi_gpu: False  # Under torchrun, gives each rank a card.
sim_device: ''  # cpu or cuda:N. Empty is CUDA where there is one. In play, it sets eval.device.
rl_device: ''  # The network's device, in the same form.
pipeline: gpu  # cpu moves the simulator to the CPU, unless sim_device is given.
test: False  # Makes the command train act as play.
capture_video_freq: ''  # The same as video.every_steps.
capture_video_len: ''  # The same as video.steps.
graphics_device_id: 0  # Accepted from IsaacGymEnvs' commands, and without effect.
force_render: False  # Accepted, and without effect.
wandb_activate: False  # Sends scores and videos to Weights & Biases.
wandb_project: isaac-eval  # The W&B project.
wandb_name: ''  # The W&B run's name. Empty takes the run folder's.
wandb_group: ''  # The W&B group.
wandb_entity: ''  # The W&B entity.
wandb_tags: []  # The W&B run's tags.
wandb_logcode_dir: ''  # A folder of code to upload with the run.

# isaac_eval/settings.py explains these. They stand here so that a task's YAML can refer to them, and a run saves them.
checkpoint: ''
dir_to_monitor: ''
run_config: ''
robot: ''
actuator_network: ''
task_file: ''
motion: ''
trainer: auto
activation: ''
trust_code: False
simulator: auto
imports: []
sigma: ''
capture_video: False
usd: False
eval: {}
viewer: {}
video: {}

task_name: ${task.name}

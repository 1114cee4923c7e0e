defaults:
  - task: Slider
  - train: ${task}PPO
  - pbt: no_pbt
  - override hydra/job_logging: disabled
  - _self_

hydra:
  output_subdir: null

task_name: ${task.name}
experiment: ''
num_envs: ''
max_iterations: ''
seed: 42
physics_engine: physx
pipeline: gpu
sim_device: cuda:0
rl_device: cuda:0
num_threads: 4
force_render: True
headless: False

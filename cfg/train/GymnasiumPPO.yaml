# The algorithm, the model and the network's head follow the env's actions. The run's config.yaml has the outcome.
defaults:
  - PPO
  - _self_

params:
  network:
    mlp:
      units: [64, 64]
    cnn:  # left out unless the observation is an image
      type: conv2d
      activation: relu
      initializer: {name: default}
      convs:
        - {filters: 16, kernel_size: 8, strides: 4, padding: 0}
        - {filters: 32, kernel_size: 4, strides: 2, padding: 0}
        - {filters: 32, kernel_size: 3, strides: 1, padding: 0}
  config:
    mixed_precision: False
    horizon_length: 128
    minibatch_size: ${minibatch:256,${.num_actors},${.horizon_length}}
    mini_epochs: 5
    max_epochs: ${resolve_default:200,${max_iterations}}
    save_frequency: 20
    save_best_after: 10
    score_to_win: 1000000000
    reward_shaper:
      scale_value: 0.1
    critic_coef: 1
    clip_value: False
    truncate_grads: True

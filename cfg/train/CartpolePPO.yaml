defaults:
  - PPO
  - _self_

params:
  network:
    mlp:
      units: [32, 32]
  config:
    minibatch_size: ${minibatch:8192,${.num_actors},${.horizon_length}}
    mini_epochs: 8
    max_epochs: ${resolve_default:100,${max_iterations}}
    save_frequency: 25
    save_best_after: 50
    reward_shaper:
      scale_value: 0.1
    critic_coef: 4
    truncate_grads: True

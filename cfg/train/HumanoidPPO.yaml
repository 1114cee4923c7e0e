defaults:
  - PPO
  - _self_

params:
  network:
    mlp:
      units: [400, 200, 100]
  config:
    horizon_length: 32
    mini_epochs: 5
    max_epochs: ${resolve_default:1000,${max_iterations}}
    save_frequency: 100
    learning_rate: 5.0e-4
    critic_coef: 4
    truncate_grads: True

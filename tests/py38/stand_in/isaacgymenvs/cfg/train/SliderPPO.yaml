params:
  seed: ${...seed}
  algo: {name: a2c_continuous}
  model: {name: continuous_a2c_logstd}
  network:
    name: actor_critic
    separate: False
    space:
      continuous:
        mu_activation: None
        sigma_activation: None
        mu_init: {name: default}
        sigma_init: {name: const_initializer, val: 0}
        fixed_sigma: True
    mlp: {units: [8], activation: elu, initializer: {name: default}}
  config:
    name: ${resolve_default:Slider,${....experiment}}
    full_experiment_name: ${.name}
    env_name: rlgpu
    num_actors: ${....task.env.numEnvs}
    max_epochs: ${resolve_default:4,${....max_iterations}}
    normalize_input: True
    normalize_advantage: True
    reward_shaper: {scale_value: 0.1}
    gamma: 0.99
    tau: 0.95
    learning_rate: 3e-3
    lr_schedule: None
    horizon_length: 32
    minibatch_size: 512
    mini_epochs: 2
    e_clip: 0.2
    clip_value: True
    critic_coef: 1
    entropy_coef: 0.0
    bounds_loss_coef: 0.0001
    grad_norm: 1.0
    save_frequency: 2

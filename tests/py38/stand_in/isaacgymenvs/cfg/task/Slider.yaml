name: Slider
physics_engine: ${..physics_engine}
env:
  numEnvs: ${resolve_default:32,${...num_envs}}
  episodeLength: 30
  controlFrequencyInv: 2
  clipObservations: 5.0
sim:
  dt: 0.01
  up_axis: z
  use_gpu_pipeline: ${eq:${...pipeline},"gpu"}
  physx:
    num_threads: ${....num_threads}
    use_gpu: ${contains:"cuda",${....sim_device}}

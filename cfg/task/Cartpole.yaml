name: Cartpole

env:
  numEnvs: ${resolve_default:512,${num_envs}}
  episodeLength: 500
  controlFrequencyInv: 1  # sim.dt steps for each action
  clipActions: 1.0
  clipObservations: 5.0
  maxEffort: 400.0  # newtons
  resetDist: 3.0  # metres
  startSpread: [0.1, 0.25, 0.1, 0.25]  # either side of zero, in the order of the observation

sim:
  dt: 0.0166
  substeps: 2
  gravity: [0.0, 0.0, -9.81]

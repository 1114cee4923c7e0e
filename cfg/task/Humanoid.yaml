name: Humanoid

env:
  numEnvs: ${resolve_default:${by_device:${sim_device},4096,512},${num_envs}}
  episodeLength: 1000
  controlFrequencyInv: 1  # sim.dt steps for each action
  clipActions: 1.0
  clipObservations: null
  powerScale: 1.0

  angularVelocityScale: 0.25
  dofVelocityScale: 0.1
  contactForceScale: 0.01

  headingWeight: 0.5
  upWeight: 0.1
  actionsCost: 0.01
  energyCost: 0.05
  jointsAtLimitCost: 0.25
  deathCost: -1.0
  terminationHeight: 0.8

  plane:
    staticFriction: 1.0
    dynamicFriction: 1.0

sim:
  dt: 0.0166
  substeps: 2
  gravity: [0.0, 0.0, -9.81]

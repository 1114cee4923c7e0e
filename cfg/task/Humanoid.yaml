name: Humanoid

env:
  numEnvs: ${resolve_default:${by_device:${sim_device},4096,512},${num_envs}}
  episodeLength: 1000
  controlFrequencyInv: 1  # sim.dt steps for each action
  clipActions: 1.0
  clipObservations: null
  powerScale: 1.0  # multiplies the motors' torque

  # These multiply observations.
  angularVelocityScale: 0.25
  dofVelocityScale: 0.1
  contactForceScale: 0.01

  # These weigh the reward's terms.
  headingWeight: 0.5
  upWeight: 0.1
  actionsCost: 0.01
  energyCost: 0.05
  jointsAtLimitCost: 0.25
  deathCost: -1.0  # the reward of a step that ends in a fall
  terminationHeight: 0.8

  plane:  # MuJoCo has one coefficient: the mean of these, averaged with the robot's 1.0 as in PhysX
    staticFriction: 1.0
    dynamicFriction: 1.0

sim:
  dt: 0.0166
  substeps: 2
  gravity: [0.0, 0.0, -9.81]

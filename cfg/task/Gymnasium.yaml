name: Gymnasium

env:
  id: Pendulum-v1
  numEnvs: ${resolve_default:16,${num_envs}}
  backend: gymnasium  # or envpool
  episodeLength: null  # null keeps the env's own limit
  kwargs: {}  # for the env's constructor: +task.env.kwargs.g=9.81
  fromPixels: False  # observe rendered frames in place of the env's own observation
  imageSize: 64  # pixels a side, with fromPixels
  frameStack: 4  # grey frames in one observation, with fromPixels

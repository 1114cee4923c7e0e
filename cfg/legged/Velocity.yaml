# Any legged robot follows velocity commands. docs/task-file.md explains each key, and +task.KEY= adds any other.
name: Velocity

joint_order: file
default_pose: null  # the model's first keyframe, or else a crouch with the feet under the hips
stiffness: null  # from the robot's mass
damping: null
armature: 0.01
action_scale: 0.7
action_clip: 1.0

observes_velocity: True  # False leaves out base_lin_vel, which a real robot does not measure
observations:
  - {name: base_lin_vel, term: base_lin_vel, noise: 0.1}
  - {name: base_ang_vel, term: base_ang_vel, noise: 0.2}
  - {name: projected_gravity, term: projected_gravity, noise: 0.05}
  - {name: command, term: command}
  - {name: joint_pos_rel, term: joint_pos_rel, noise: 0.01}
  - {name: joint_vel, term: joint_vel, noise: 1.0}
  - {name: last_action, term: last_action}

control_period: 0.02
episode_seconds: 20.0
terrain: flat
commands: {x: [-1.0, 1.0], y: [-0.5, 0.5], yaw: [-1.0, 1.0], seconds: [5.0, 10.0], standing_share: 0.05}
reset:
  pose: {yaw: [-3.14, 3.14]}
  joint_offset: [-0.1, 0.1]
training_scales: {friction: [0.6, 1.25], mass: [0.9, 1.15], motor: [0.9, 1.1]}

rewards:
  tracking: 1.0
  yaw_tracking: 0.5
  alive: 2.0
  velocity_error: -1.0  # tracking alone pays nothing for a first step toward a fast command
  yaw_rate_error: -0.2
  vertical_speed: -0.5
  rocking: -0.02
  tilt: -4.0
  action_rate: -0.02
  pose: -0.1
reward_floor: 0.0
is_training_reward: True

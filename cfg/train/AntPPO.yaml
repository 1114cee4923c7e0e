# The generic settings are the Ant's.
defaults:
  - PPO

"""Tasks of IsaacGymEnvs, in Isaac Gym."""

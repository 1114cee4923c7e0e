"""A simulation: its envs and actors, the MuJoCo model that they share, and their state."""

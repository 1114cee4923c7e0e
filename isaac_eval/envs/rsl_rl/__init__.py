"""Envs with the interface of rsl_rl's VecEnv, such as legged_gym's."""

"""Envs in the style of Gym, as Gymnasium, EnvPool and rl_games register them."""

"""The bridge to rl_games' trainer, and the worker's supervision."""

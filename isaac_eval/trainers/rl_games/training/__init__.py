"""Training with rl_games: a run's folder, its env, snapshots, and resuming."""

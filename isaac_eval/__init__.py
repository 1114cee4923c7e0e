"""Score, keep and watch rl_games checkpoints while they train."""

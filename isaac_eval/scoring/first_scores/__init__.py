"""Which checkpoint gets its first score next, and the scores that are under way."""

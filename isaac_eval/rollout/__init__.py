"""Plays episodes: the loop, the simulators and their batches, and the statistics of what was played."""

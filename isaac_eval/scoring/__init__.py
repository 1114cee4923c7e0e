"""Decides what to score next, and which checkpoint is the best: the queue, the race, retests and pacing."""

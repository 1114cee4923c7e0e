"""Runs the observations and terminations of an Isaac Lab or mjlab project from its source, with neither installed."""

"""Draws a Frame in viser's scene: robots, their ground, and the task's markers."""

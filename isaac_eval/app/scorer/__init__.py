"""Puts a scorer together for a job: its evaluator, its outputs, and its turns among many runs."""

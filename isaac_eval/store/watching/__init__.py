"""Finds runs and their checkpoints, and notices when a file is new and whole."""

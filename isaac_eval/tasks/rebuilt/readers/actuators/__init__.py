"""The actuators and actions that Isaac Lab and mjlab save."""

"""What the readers of Isaac Lab and mjlab share, since both save a task as managers with terms."""

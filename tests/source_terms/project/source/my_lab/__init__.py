"""A small Isaac Lab project. Like a real one, it cannot be imported without its simulator."""

GAIT_PERIOD = 0.8

raise SystemExit("my_lab's __init__ was run")

"""The modules that a project imports from `isaacgym`."""

"""The velocity family: a legged robot follows commands to move and to turn."""

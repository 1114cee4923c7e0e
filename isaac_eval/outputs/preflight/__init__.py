"""A preflight on the console, and its logs."""

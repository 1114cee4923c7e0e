"""The built-in tasks: torch code and a model each, the same on both physics back ends."""

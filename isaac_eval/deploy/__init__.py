"""The files that a robot's controller loads: writing them, and comparing them with a run."""

"""A stand-in for Isaac Gym, which cannot be installed. Its physics is one sliding mass for each env."""

import sys

if "torch" in sys.modules:
    raise ImportError("isaacgym must be imported before torch")

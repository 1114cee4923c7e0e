"""The tracking family: a robot follows a reference motion, as in BeyondMimic, mjlab and Unitree's mimic."""

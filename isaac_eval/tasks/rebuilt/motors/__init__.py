"""The kinds of motor, their parameters and their files."""

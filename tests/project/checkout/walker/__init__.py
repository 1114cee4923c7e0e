"""A project in the style of legged_gym, for the tests' quadruped. It has the habits of real forks on purpose."""

import os

ROOT_DIR = os.path.dirname(os.path.dirname(os.path.realpath(__file__)))

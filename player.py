"""The same as `isaac-eval play`."""

import sys

from isaac_eval.cli.main import main

if __name__ == "__main__":
    sys.exit(main(["play", *sys.argv[1:]]))

"""The same as `isaac-eval train`."""

import sys

from isaac_eval.cli.main import main

if __name__ == "__main__":
    sys.exit(main(["train", *sys.argv[1:]]))

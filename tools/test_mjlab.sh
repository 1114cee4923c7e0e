#!/usr/bin/env bash
# Runs tests/mjlab against the real mjlab on the CPU.
OMP_NUM_THREADS=1 exec "$(dirname "$0")/mjlab_python.sh" -m pytest --confcutdir tests/mjlab -m slow --timeout 3000 tests/mjlab "$@"

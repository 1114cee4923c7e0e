#!/usr/bin/env bash
# Runs tests/isaaclab against Isaac Lab 3.0 on the CPU, with its Newton physics and without Isaac Sim.
set -euo pipefail
cd "$(dirname "$0")/.."
source tools/cached_env.sh

install() {
    from_conda_forge python=3.12 pip 'pytorch=2.10.0=cpu*'
    # Isaac Lab's own requirements include packages under NVIDIA's licence terms, which these tests do not need.
    from_pypi --no-deps isaaclab==3.0.0 rl-games==1.6.5
    from_pypi --requirement tests/isaaclab/requirements.txt
}

cached_env isaaclab tests/isaaclab/requirements.txt

OMP_NUM_THREADS=1 "$prefix/bin/python" -m pytest --confcutdir tests/isaaclab -m slow --timeout 3000 tests/isaaclab "$@"

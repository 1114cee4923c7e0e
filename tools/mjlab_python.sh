#!/usr/bin/env bash
# A Python that has the real mjlab. That pins another MuJoCo than ours, so it has an environment of its own.
set -euo pipefail
cd "$(dirname "$0")/.."
source tools/cached_env.sh

install() {
    from_conda_forge python=3.11 pip
    from_pypi --requirement tests/mjlab/requirements.txt
}

cached_env mjlab tests/mjlab/requirements.txt

WANDB_MODE=disabled exec "$prefix/bin/python" "$@"

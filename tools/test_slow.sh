#!/usr/bin/env bash
# Runs the tests marked slow, which use the real Ray and EnvPool. `make test-slow` sets up .venv first.
set -euo pipefail
cd "$(dirname "$0")/.."
pool=$PWD/.venv/envpool-1.2.5

.venv/bin/pip install --quiet --constraint constraints.txt ray dm-env optree matplotlib
if [[ ! -f $pool/.ready ]]; then
    # EnvPool's asset packages hold Atari ROMs, so it goes without them, and apart, where `pip check` does not look.
    .venv/bin/pip install --quiet --no-deps --upgrade --target "$pool" envpool==1.2.5
    # When imported, it lists the games and tasks that it has assets for.
    metadata=$pool/no-assets/mujoco/myosuite/assets/metadata
    mkdir -p "$pool"/no-assets/{atari/roms,vizdoom/maps} "$metadata"
    echo '[]' >"$metadata/myosuite_tasks.json"
    echo '{"version": "", "commit": "", "numpy2_broken_ids": []}' >"$metadata/myosuite_oracle_metadata.json"
    touch "$pool/.ready"
fi

PYTHONPATH=$pool ENVPOOL_ASSETS_PATH=$pool/no-assets .venv/bin/pytest -m slow -rs "$@"

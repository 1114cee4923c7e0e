#!/usr/bin/env bash
# Runs tests/isaacgymenvs under the clone of IsaacGymEnvs that ISAACGYMENVS names. Arguments go to pytest.
set -euo pipefail

if [[ ! -d ${ISAACGYMENVS:-}/isaacgymenvs/tasks ]]; then
    cat >&2 <<'END'
These tests need the source of IsaacGymEnvs 1.5.1, which is not part of this project. They do not need Isaac Gym or a GPU.
Clone it, and name the clone's top folder:

    git clone https://github.com/isaac-sim/IsaacGymEnvs ../IsaacGymEnvs
    git -C ../IsaacGymEnvs checkout aeed298
    ISAACGYMENVS=../IsaacGymEnvs tools/test_isaacgymenvs.sh
END
    exit 2
fi
ISAACGYMENVS=$(cd "$ISAACGYMENVS" && pwd)
cd "$(dirname "$0")/.."
# Without TorchScript, the tests can reach the tasks' calls of torch.where.
PYTORCH_JIT=0 OMP_NUM_THREADS=1 exec .venv/bin/pytest --confcutdir tests/isaacgymenvs tests/isaacgymenvs "$@"

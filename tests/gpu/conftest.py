import functools

import pytest
import torch

from tests.gpu.device import REHEARSAL


@pytest.fixture(autouse=True, scope="package")
def gpu_or_rehearsal():
    if not REHEARSAL and not torch.cuda.is_available():
        pytest.skip("needs a CUDA device")
    with pytest.MonkeyPatch.context() as patch:
        if REHEARSAL:
            from isaac_eval.envs.mujoco import builtin

            patch.setattr(builtin, "make_env", functools.partial(_on_warp, builtin.make_env))
        yield


def _on_warp(make_env, request, **options):
    env = make_env(request, **{**options, "warp": True})
    env._on_host = False  # the path that CUDA takes
    return env

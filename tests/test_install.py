"""The documented install, into environments with the pins of Isaac Lab and of Isaac Gym.

Their packages are stand-ins, with a name and a version alone, but for those that the viewer's server imports.
"""

import re
import shlex
import subprocess
import sys

import pytest

from tests.support import REPO

pytestmark = pytest.mark.slow

# (real, stand-ins). From the setup.py of Isaac Lab 2.3 and of IsaacGymEnvs, and from pip's reports on Isaac Sim 5.
ISAAC_LAB = (
    "websockets==12.0 numpy==1.26.0 pillow==11.3.0 typing_extensions==4.12.2 packaging==23.0 trimesh==4.5.1",
    "torch==2.7.0+cu128 warp-lang==1.9.0 rl-games==1.6.1 gymnasium==1.2.1 psutil==5.9.8 click==8.1.7 "
    "hydra-core==1.3.2 tensorboard==2.20.0 protobuf==4.25.8",
)
ISAAC_GYM = (
    "numpy==1.23.5 trimesh==3.23.5",
    "torch==2.4.1 warp-lang==0.10.1 rl-games==1.6.0 gym==0.23.1 hydra-core==1.1.2 omegaconf==2.1.2 "
    "tensorboard==2.14.0 watchdog==2.3.1",
)
_SERVE = """
import isaac_eval.viewer, viser, websockets
viser.ViserServer(host="127.0.0.1", port=0, verbose=False).stop()
print(websockets.__version__)
"""


def call(*command, cwd):
    done = subprocess.run([str(word) for word in command], cwd=cwd, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def make_environment(folder, real, stand_ins):
    call(sys.executable, "-m", "venv", folder, cwd=folder.parent)
    call(folder / "bin" / "pip", "install", "--no-deps", "--no-compile", *real.split(), cwd=folder)
    (site,) = folder.glob("lib/python*/site-packages")
    for name, version in (pin.split("==") for pin in stand_ins.split()):
        record = site / f"{name.replace('-', '_')}-{version}.dist-info"
        record.mkdir()
        (record / "METADATA").write_text(f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n")
    return folder / "bin" / "python"


@pytest.mark.parametrize("pins", [ISAAC_LAB, ISAAC_GYM], ids=["Isaac Lab 2", "Isaac Gym"])
def test_the_documented_install_changes_no_package(pins, tmp_path, monkeypatch):
    monkeypatch.delenv("PYTHONPATH", raising=False)
    python = make_environment(tmp_path / "env", *pins)
    call("git", "clone", "--quiet", REPO, "source", cwd=tmp_path)

    def packages():
        return set(call(python, "-m", "pip", "list", "--format=freeze", cwd=tmp_path).split())

    before, page = packages(), (REPO / "docs" / "trainers-and-simulators.md").read_text()
    pip_install, completion = re.search(r"^(pip install --no-deps .*)\n(python .*)$", page, re.M).groups()
    call(python, "-m", *shlex.split(pip_install.replace("path/to/isaac-eval", "./source")), cwd=tmp_path)
    output = call(python, *shlex.split(completion)[1:], cwd=tmp_path)

    assert before <= packages()
    added = {pin.partition("==")[0].lower() for pin in packages() - before}
    assert {"isaac-eval", "scipy", "jinja2", "msgspec"} <= {name.replace("_", "-") for name in added}, output
    assert not added & {"mujoco-warp", "viser"}  # where there is no websockets, MuJoCo brings one
    assert int(call(python, "-c", _SERVE, cwd=tmp_path).splitlines()[-1].split(".")[0]) >= 13
    if pins is ISAAC_LAB:
        assert (
            call(python, "-c", "import isaac_eval, websockets; print(websockets.__version__)", cwd=tmp_path) == "12.0\n"
        )

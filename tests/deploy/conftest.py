import shutil

import pytest

from tests.deploy.runs import FEW, blind_run
from tests.run.walking import succeeds


@pytest.fixture(scope="session")
def exported_once(tmp_path_factory):
    """A folder with a scored `run`, its robot, and its export in `files`."""
    folder = tmp_path_factory.mktemp("deploy")
    run, robot = blind_run(folder)
    succeeds("export", run, robot, *FEW, "format=unitree", f"out={folder / 'files'}")
    return folder


@pytest.fixture
def run(exported_once, tmp_path):
    return shutil.copytree(exported_once / "run", tmp_path / "run")


@pytest.fixture
def files(exported_once, tmp_path):
    return shutil.copytree(exported_once / "files", tmp_path / "files")

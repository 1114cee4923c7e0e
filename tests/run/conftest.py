import shutil

import pytest

from tests.run.walking import scored_run


@pytest.fixture(scope="session")
def scored_once(tmp_path_factory):
    return scored_run(tmp_path_factory.mktemp("scored"))[0]


@pytest.fixture
def run(scored_once, tmp_path):
    """A copy of a small run that has been scored."""
    return shutil.copytree(scored_once, tmp_path / "run")

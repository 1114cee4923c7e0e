import pytest

from tests.robots import quadruped


@pytest.fixture(scope="session")
def urdf(tmp_path_factory):
    return quadruped.write(tmp_path_factory.mktemp("quadruped"))

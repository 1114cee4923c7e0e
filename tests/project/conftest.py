import pytest

from tests.gym_api.installing import uninstall
from tests.project.walking import write_checkout

collect_ignore = ["checkout"]


@pytest.fixture(scope="session")
def checkout(tmp_path_factory):
    """Shared, so that it is imported once. No test edits it."""
    return write_checkout(tmp_path_factory.mktemp("project"))


@pytest.fixture(autouse=True)
def _without_isaacgym_afterwards():
    yield
    uninstall()

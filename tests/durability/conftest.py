import pytest


@pytest.fixture
def root(isolated):
    """The folder of the `registry` fixture."""
    return isolated / "registry"

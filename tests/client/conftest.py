import pytest

from tests.server.harness import hurry


@pytest.fixture(autouse=True)
def no_pauses(monkeypatch):
    hurry(monkeypatch)

import pytest

from tests.server.harness import Front, hurry, read_in_process


@pytest.fixture(autouse=True)
def no_pauses(monkeypatch):
    hurry(monkeypatch)


@pytest.fixture
def front(server, monkeypatch):
    read_in_process(server.app, monkeypatch)
    return Front(server.app)


@pytest.fixture
def remote(server, front):
    with server.open() as opened:
        yield opened

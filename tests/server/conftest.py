import pytest

from tests.server.harness import Api, hurry, read_in_process


@pytest.fixture(autouse=True)
def no_pauses(monkeypatch):
    hurry(monkeypatch)


@pytest.fixture
def api(server, monkeypatch):
    read_in_process(server.app, monkeypatch)
    return Api(server)

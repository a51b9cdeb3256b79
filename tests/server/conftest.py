import os
import signal
from contextlib import suppress

import pytest

from tests.server.harness import Api, hurry, read_in_process
from tests.support.serving import Served


@pytest.fixture(autouse=True)
def no_pauses(monkeypatch):
    hurry(monkeypatch)


@pytest.fixture
def api(server, monkeypatch):
    read_in_process(server.app, monkeypatch)
    return Api(server)


@pytest.fixture
def serve(tmp_path):
    started = []

    def start(*options, **more):
        started.append(Served(tmp_path / f"server{len(started)}", options, **more))
        return started[-1]

    yield start
    for served in started:
        if not served.process.stdout.closed:
            with suppress(ProcessLookupError):
                os.killpg(served.process.pid, signal.SIGKILL)
            served.process.communicate()

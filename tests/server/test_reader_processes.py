"""The processes in which the server reads models."""

import multiprocessing
import os
import signal
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from registry import BadModel
from registry.protocol.requests import Show
from registry.records.config import locate
from registry.server import reader_processes
from registry.server.auth import ANONYMOUS
from tests.server.harness import Api, recipe, refusal
from tests.support.models import conv
from tests.support.serving import running_server

pytestmark = pytest.mark.skipif(os.name == "nt", reason="needs signals and named pipes")
MODEL = conv().SerializeToString()
FILES = [recipe("net.onnx", "graph", MODEL)]


@pytest.mark.parametrize(
    ("sent", "expected"),
    [("SIGKILL", (422, "reader-crashed")), ("SIGSTOP", (422, "reader-hung")), ("SIGTERM", (503, "unavailable"))],
)
def test_reader_lost_in_the_middle_of_a_commit_costs_that_request_only(isolated, sent, expected):
    others = set(multiprocessing.active_children())
    with running_server(stall_seconds=3) as server, ThreadPoolExecutor(1) as thread:
        api = Api(server)
        upload = api.upload(MODEL)
        (chunk,) = (isolated / "registry/store/chunks").rglob("*-*")
        stored = chunk.read_bytes()
        chunk.unlink()
        os.mkfifo(chunk)
        commit = thread.submit(api.commit, upload, FILES)
        with open(chunk, "wb"):  # returns once the reader has come to this chunk
            (reader,) = set(multiprocessing.active_children()) - others
            os.kill(reader.pid, getattr(signal, sent))
        assert api("GET", "models").json["models"] == []
        assert refusal(commit.result()) == expected
        chunk.unlink()
        chunk.write_bytes(stored)
        assert api.commit(upload, FILES).json[0]["pushed"]["version"] == 1
        assert not reader.is_alive()
    assert set(multiprocessing.active_children()) <= others


def test_reader_that_died_while_idle_costs_nothing(server):
    others = set(multiprocessing.active_children())
    server.app.extensions["registry"].readers.warm()
    (reader,) = set(multiprocessing.active_children()) - others
    reader.kill()
    reader.join()
    assert Api(server)("PUT", "models/net", data=MODEL).json["version"] == 1


def test_reader_that_hangs_before_it_takes_a_large_request_is_stopped(monkeypatch):
    monkeypatch.setattr(reader_processes, "_START_SECONDS", 0)
    others = set(multiprocessing.active_children())
    with closing(reader_processes.ReaderPool(locate(), stall_seconds=0.5)) as readers:
        readers.warm()
        (reader,) = set(multiprocessing.active_children()) - others
        os.kill(reader.pid, signal.SIGSTOP)
        with pytest.raises(BadModel) as caught:
            readers.run(ANONYMOUS, Show("x" * 10_000_000), lambda: False)
        assert (caught.value.code, reader.is_alive()) == ("reader-hung", False)

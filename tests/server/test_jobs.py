"""How slow jobs share the readers, and what happens when their clients leave. A named pipe makes a job slow."""

import http.client
import os
import select
import threading
from contextlib import ExitStack, closing, suppress

import msgspec
import pytest
import urllib3
from blake3 import blake3

from registry import Registry
from registry.protocol.requests import Compare, Gc, PushFile
from registry.protocol.routes import PREFIX
from registry.records.config import locate
from registry.records.push import PushOptions
from registry.records.tokens import Caller
from registry.server import jobs, reader_processes
from tests.server.harness import Api, bearer, frame, recipe
from tests.support.models import conv, mlp, save
from tests.support.serving import eventually, running_server

pytestmark = pytest.mark.skipif(os.name == "nt", reason="needs signals and named pipes")
ROOT = Caller("root", "admin")
DIFF = "diff?old=slow:1&new=slow:2"


@pytest.fixture
def slow_model(registry, isolated):
    for seed in (1, 2):
        registry.push(conv(seed), name="slow")
    for chunk in list((isolated / "registry/store/chunks").glob("*/*")):
        make_pipe(chunk)


@pytest.fixture
def begin():
    with ExitStack() as connections:

        def send(url, token, method, path, body=None):
            connection = http.client.HTTPConnection(url.removeprefix("http://"), timeout=30)
            connections.enter_context(closing(connection)).request(method, f"{PREFIX}/{path}", body, bearer(token))
            return connection

        yield send


def make_pipe(chunk):
    stored = chunk.read_bytes()
    chunk.unlink()
    os.mkfifo(chunk)
    return stored


def upload_slow_model(url, token, isolated):
    """Returns the path and body of its commit, the pipe in place of its chunk, and that chunk's bytes."""
    model = conv().SerializeToString()
    with urllib3.PoolManager(headers=bearer(token)) as pool:
        upload = pool.request("POST", f"{url}{PREFIX}/uploads", json={"hashes": []}).json()["id"]
        pool.request("POST", f"{url}{PREFIX}/uploads/{upload}/chunks", body=frame(model))
    files = [recipe("a.onnx", "graph", model)]
    (chunk,) = (isolated / "registry/store/chunks").glob(f"*/*{blake3(model).hexdigest()[4:20]}*")
    body = msgspec.json.encode({"drafts": [{"intent": {"name": "slow"}, "files": files}]})
    return f"uploads/{upload}/commit", body, chunk, make_pipe(chunk)


def test_slow_diffs_hold_up_no_push_fill_a_bounded_queue_and_end_with_their_clients(serve, registry, slow_model, begin):
    served, token = serve(), registry.create_token("alice", "write").token
    url = served.url()
    diffs = [begin(url, token, "GET", DIFF) for _ in range(2 + 64 + 1)]
    (answered,), _, _ = select.select([diff.sock for diff in diffs], [], [], 30)
    refused = next(diff for diff in diffs if diff.sock is answered).getresponse()
    assert (refused.status, msgspec.json.decode(refused.read())["error"]["code"]) == (503, "busy")
    with Registry.open(url, token=token) as remote:
        assert remote.push(mlp(1), name="net").version == 1
        remote.push(mlp(2), name="net")
        assert (
            begin(url, registry.create_token("bob", "read").token, "GET", "diff?old=net:1&new=net:2")
            .getresponse()
            .status
            == 200
        )
        for diff in diffs:
            diff.close()
        eventually(lambda: served.log.read_text().count(f"GET {PREFIX}/diff 400") == 2 + 64)
        assert "Cancelled Compare for alice" in served.log.read_text()
        assert begin(url, token, "GET", "diff?old=net:1&new=net:2").getresponse().status == 200
    served.process.terminate()
    served.ended()


def test_slow_commits_of_one_token_hold_up_no_other_token(serve, registry, isolated, begin):
    url, (alice, bob) = serve().url(), (registry.create_token(name, "write").token for name in ("alice", "bob"))
    path, body, chunk, _ = upload_slow_model(url, alice, isolated)
    for _ in range(8):
        begin(url, alice, "POST", path, body)
    with open(chunk, "wb"):  # returns once a reader has come to this chunk
        assert begin(url, bob, "PUT", "models/net", mlp().SerializeToString()).getresponse().status == 200


def test_commit_whose_client_left_records_nothing_and_can_be_sent_again(serve, registry, isolated, begin):
    served, token = serve(), registry.create_token("alice", "write").token
    url = served.url()
    path, body, chunk, stored = upload_slow_model(url, token, isolated)
    commit = begin(url, token, "POST", path, body + b" " * 100_000)  # past this size, uvicorn stops reading
    with open(chunk, "wb"):
        commit.close()
        eventually(lambda: "Cancelled Commit for alice" in served.log.read_text())
    chunk.unlink()
    chunk.write_bytes(stored)
    assert registry.models() == []
    assert begin(url, token, "POST", path, body).getresponse().status == 200
    assert registry.show("slow").version == 1


@pytest.mark.parametrize("leaves", ["before", "during"])
def test_change_is_not_begun_for_a_client_that_left_and_is_never_cut_short(registry, tmp_path, leaves):
    request = PushFile(str(save(conv(), tmp_path / "net.onnx")), "net.onnx", PushOptions(name="net"))
    assert registry.models() == []
    with closing(reader_processes.ReaderPool(locate(), 60)) as readers:
        if leaves == "before":
            with pytest.raises(reader_processes.Cancelled):  # only the change sees it, and not the watchdog
                readers.run(ROOT, request, lambda: threading.current_thread() is threading.main_thread())
            assert registry.models() == []
        else:
            asked = threading.Event()

            def abandoned():
                if threading.current_thread() is not threading.main_thread():
                    return asked.is_set()
                asked.set()
                threading.Event().wait(0.6)  # the watchdog looks twice meanwhile
                return False

            assert readers.run(ROOT, request, abandoned).version == 1


def test_job_is_cancelled_when_its_client_stops_asking(slow_model, monkeypatch, caplog):
    monkeypatch.setattr(jobs, "_RETURN_SECONDS", 0.2)
    caplog.set_level("INFO", "registry.server")
    with running_server(wait_seconds=0.1) as server:
        assert Api(server)("GET", DIFF, headers={"Prefer": "respond-async"}).status_code == 202
        eventually(lambda: "Cancelled Compare for tester" in caplog.text)


def test_client_that_asks_other_servers_in_between_gets_its_answer_in_the_end(monkeypatch):
    class SlowReaders:
        def run(self, caller, request, abandoned):
            for _ in range(20):
                threading.Event().wait(0.02)
                if abandoned():
                    raise reader_processes.Cancelled
            return "done"

    monkeypatch.setattr(jobs, "_RETURN_SECONDS", 0.01)
    queue, answer = jobs.Jobs(SlowReaders()), None
    for _ in range(30):
        with suppress(jobs.StillWorking):
            answer = queue.run(Caller("alice", "read"), Compare("a", "b"), "read", 0.01, lambda: False)
            break
        threading.Event().wait(0.15)
    assert answer == "done"


def test_gc_that_has_started_runs_to_its_end_without_its_client(registry, isolated):
    registry.push(conv(), name="net")
    registry.delete("net:1")
    with closing(reader_processes.ReaderPool(locate(), 60)) as readers:
        readers.run(ROOT, Gc(older_than=0), lambda: True)
    assert list((isolated / "registry/store/chunks").glob("*/*")) == []

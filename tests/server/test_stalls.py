"""Clients that stall, crawl or leave, against the real `registry serve`."""

import http.client
import os
import random
import re
import socket
import sys
import time
from contextlib import ExitStack, closing, suppress
from pathlib import Path

import msgspec
import pytest
import urllib3
from blake3 import blake3

from registry import Registry
from registry.client import http as http_client
from registry.protocol.routes import PREFIX
from registry.records.limits import CHUNK_MAX, KIB, MIB
from tests.server.harness import bearer, frame
from tests.support.models import conv, mlp, save
from tests.support.serving import eventually, listening

pytestmark = pytest.mark.skipif(os.name == "nt", reason="needs signals")
LARGE = random.Random(0).randbytes(6 * CHUNK_MAX)
DOWNLOAD = f"{PREFIX}/files/large/-/large.bin"


@pytest.fixture
def token(registry, tmp_path):
    (tmp_path / "large.bin").write_bytes(LARGE)
    registry.push(save(conv(), tmp_path / "net.onnx"), name="large", attach=[tmp_path / "large.bin"])
    return registry.create_token("alice", "write").token


@pytest.fixture
def connect():
    with ExitStack() as sockets:

        def open_socket(url, sent):
            client = sockets.enter_context(socket.socket())
            client.settimeout(30)
            client.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 64 * KIB)
            client.connect(("127.0.0.1", int(url.rpartition(":")[2])))
            client.sendall(sent)
            return client

        yield open_socket


def head(method, path, token=None, length=0, more=""):
    authorization = f"Authorization: Bearer {token}\r\n" if token else ""
    return (
        f"{method} {path} HTTP/1.1\r\nHost: localhost\r\nContent-Length: {length}\r\n{authorization}{more}\r\n".encode()
    )


def send_request(method, url, token=None, **options):
    return urllib3.request(method, url, headers=bearer(token), retries=False, timeout=30, **options)


def stalled_requests(url, token):
    upload = send_request("POST", f"{url}{PREFIX}/uploads", token, json={"hashes": []}).json()["id"]
    chunks = [LARGE[start : start + CHUNK_MAX] for start in range(0, len(LARGE), CHUNK_MAX)]
    fetch = msgspec.json.encode({"hashes": [blake3(chunk).hexdigest() for chunk in chunks[:1]]})
    return {
        "request line": b"GET /hea",
        "body without a token": head("PUT", f"{PREFIX}/models/net", None, MIB) + b"x",
        "sign-in form": head(
            "POST",
            "/login",
            None,
            99,
            "Origin: http://localhost\r\nContent-Type: application/x-www-form-urlencoded\r\n",
        ),
        "file upload": head("PUT", f"{PREFIX}/models/net", token, MIB) + b"x",
        "chunk upload": head("POST", f"{PREFIX}/uploads/{upload}/chunks", token, 8 * MIB) + frame(chunks[0])[:-1],
        "file download": head("GET", DOWNLOAD, token),
        "chunk download": head("POST", f"{PREFIX}/chunks/fetch", token, len(fetch)) + fetch,
    }


def resident_bytes(served):
    """Of the server's workers."""
    pid = served.process.pid
    children = Path(f"/proc/{pid}/task/{pid}/children").read_text().split()
    return sum(int(re.search(r"VmRSS:\s*(\d+)", Path(f"/proc/{c}/status").read_text())[1]) * KIB for c in children)


def read_to_end(client):
    received = bytearray()
    with suppress(ConnectionResetError):
        while part := client.recv(MIB):
            received += part
    return received


@pytest.mark.parametrize(
    "kind", ["request line", "body without a token", "file upload", "chunk upload", "file download", "chunk download"]
)
def test_two_hundred_stalled_connections_hold_up_nobody_and_little_memory(serve, token, connect, kind):
    served = serve()
    url = served.url()
    request = stalled_requests(url, token)[kind]
    stalled = [connect(url, request) for _ in range(200)]
    if "download" in kind:
        assert {client.recv(12) for client in stalled} == {b"HTTP/1.1 200"}
    assert send_request("GET", f"{url}/healthz").status == 200
    with Registry.open(url, token=token) as remote:
        assert remote.push(mlp(), name="net").version == 1
        assert remote.search("").total == 2
        assert Path(remote.pull("large").path).with_name("large.bin").read_bytes() == LARGE
    part = urllib3.request("GET", url + DOWNLOAD, headers=bearer(token) | {"Range": "bytes=5-9000004"})
    assert part.data == LARGE[5:9_000_005]
    if sys.platform == "linux":
        assert resident_bytes(served) < 500 * MIB  # one chunk for each would be 800
    for client in stalled:
        client.close()
    served.process.terminate()
    served.ended()


def test_connection_without_progress_is_dropped(serve, token, connect, registry):
    served = serve("--idle-timeout", "1")
    url = served.url()
    stalled = {kind: connect(url, request) for kind, request in stalled_requests(url, token).items()}
    stalled["silent"] = connect(url, b"")
    assert {stalled[kind].recv(12) for kind in stalled if "download" in kind} == {b"HTTP/1.1 200"}
    dripping = connect(url, b"GET /")
    with pytest.raises(ConnectionError):  # a head must come whole in that time
        for _ in range(150):
            dripping.sendall(b"x")
            time.sleep(0.2)
    time.sleep(2)  # to read sooner would be progress
    for kind, client in stalled.items():
        assert len(read_to_end(client)) < CHUNK_MAX, kind
    assert [model.name for model in registry.models()] == ["large"]
    served.process.terminate()
    served.ended()


def test_slow_transfer_that_makes_progress_is_not_dropped(serve, token, connect):
    url, model = serve("--idle-timeout", "2").url(), conv().SerializeToString()
    assert send_request("GET", f"{url}/healthz").status == 200
    upload = connect(url, head("PUT", f"{PREFIX}/models/net", token, len(model)))
    download, received = connect(url, head("GET", DOWNLOAD, token, more="Connection: close\r\n")), b""
    for index in range(25):
        upload.sendall(model[index : index + 1])
        received += download.recv(64 * KIB)
        time.sleep(0.2)
    upload.sendall(model[25:])
    assert upload.recv(12) == b"HTTP/1.1 200"
    assert (received + read_to_end(download)).endswith(LARGE)


def test_client_goes_on_sending_a_chunk_over_a_slow_link(monkeypatch):
    monkeypatch.setattr("registry.client.http._TIMEOUT", urllib3.Timeout(connect=0.3, read=30))

    def slow_app(environ, start):
        time.sleep(1)
        start("200 OK", [])
        return [b"%d" % len(environ["wsgi.input"].read())]

    with listening(slow_app) as url, closing(http_client.Connection(url, None)) as client:
        size = client.exchange("POST", "/", int, body=lambda: [LARGE], content_type="text/plain", repeatable=False)
    assert size == len(LARGE)


def test_body_is_not_asked_for_or_kept_without_a_token(serve, connect):
    served = serve()
    url = served.url()
    client = connect(url, head("PUT", f"{PREFIX}/models/net", None, 1000 * MIB, "Expect: 100-continue\r\n"))
    assert client.recv(12) == b"HTTP/1.1 401"
    assert connect(url, head("POST", "/login", None, MIB, "Origin: http://localhost\r\n")).recv(12) == b"HTTP/1.1 413"
    assert connect(url, b"GET / HTTP/1.1\r\nLong: " + b"x" * 70_000).recv(12) == b"HTTP/1.1 431"
    assert connect(url, b"nonsense\r\n\r\n").recv(12) == b"HTTP/1.1 400"


def test_body_of_undeclared_length_that_is_cut_off_makes_no_version(serve, token, connect, registry):
    served, model = serve(), conv().SerializeToString()
    start = f"PUT {PREFIX}/models/net HTTP/1.1\r\nHost: localhost\r\nAuthorization: Bearer {token}\r\n"
    client = connect(served.url(), f"{start}Transfer-Encoding: chunked\r\nExpect: 100-continue\r\n\r\n".encode())
    assert client.recv(100).startswith(b"HTTP/1.1 100")
    client.sendall(b"%x\r\n%b\r\n" % (len(model), model))
    client.close()
    eventually(lambda: f"PUT {PREFIX}/models/net 400" in served.log.read_text())
    assert [model.name for model in registry.models()] == ["large"]


def test_offer_of_an_upgrade_is_ignored_and_the_body_is_read(serve, token):
    offer = {"Connection": "Upgrade, HTTP2-Settings", "Upgrade": "h2c", "HTTP2-Settings": ""}
    with closing(http.client.HTTPConnection(serve().url().removeprefix("http://"), timeout=30)) as client:
        for version in (1, 2):
            body = mlp(version).SerializeToString()
            client.request("PUT", f"{PREFIX}/models/net", body, bearer(token) | offer)
            assert msgspec.json.decode(client.getresponse().read())["version"] == version

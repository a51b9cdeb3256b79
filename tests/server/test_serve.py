"""`registry serve` as it is really run."""

import http.client
import os
import re
import signal
import socket
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import pytest
import urllib3

from registry import Registry, TooLarge
from registry.protocol.routes import PREFIX
from registry.records.limits import REQUEST_BYTES
from tests.server.harness import bearer
from tests.support.models import conv, mlp

pytestmark = pytest.mark.skipif(os.name == "nt", reason="needs signals")


def test_server_serves_and_then_ends_cleanly_with_a_client_still_connected(serve, registry):
    token, model = registry.create_token("alice", "write").token, mlp(1).SerializeToString()
    served = serve("--workers", "2")
    url, headers = served.url(), bearer(token)
    with Registry.open(url, token=token) as remote, urllib3.PoolManager(headers=headers, retries=False) as plain:
        remote.push(mlp(), name="net")
        assert Path(remote.pull("net").path).read_bytes() == mlp().SerializeToString()
        assert plain.request("PUT", f"{url}{PREFIX}/models/net", body=iter([model])).json()["version"] == 2
        assert (
            plain.request("GET", f"{url}{PREFIX}/files/net", headers=headers | {"Range": "bytes=9-"}).data == model[9:]
        )
        assert b"registry_requests_total{" in plain.request("GET", f"{url}/metrics").data
        forwarded = {"X-Forwarded-Proto": "https", "X-Forwarded-Ssl": "off", "SCRIPT_NAME": "/healthz"}
        assert plain.request("GET", f"{url}/healthz", headers=forwarded).status == 200
        with pytest.raises(TooLarge):
            remote.search("x" * 10_000)
        with pytest.raises(TooLarge, match="32 MiB"):
            remote.tag("net", {"key": "x" * REQUEST_BYTES})
        assert remote.whoami().name == "alice"
        served.process.terminate()
        log = served.ended()
    assert log.count("alice GET /api/v1/whoami 200") == 1
    assert token not in log


def test_sigterm_lets_an_upload_finish(serve, registry):
    token, model = registry.create_token("alice", "write").token, conv().SerializeToString()
    served = serve()
    with closing(http.client.HTTPConnection(served.url().removeprefix("http://"), timeout=60)) as connection:
        headers = bearer(token) | {"Content-Length": str(len(model)), "Expect": "100-continue"}
        connection.request("PUT", f"{PREFIX}/models/net", headers=headers)
        assert connection.sock.recv(12, socket.MSG_PEEK) == b"HTTP/1.1 100"
        served.process.terminate()
        connection.send(model)
        assert connection.getresponse().status == 200
    served.ended()
    assert registry.show("net").pushed_by == "alice"


def test_sigterm_as_soon_as_the_address_is_printed_ends_it_cleanly(serve):
    served = serve()
    served.url()
    served.process.terminate()
    assert "ERROR" not in served.ended()


def test_workers_share_the_sign_in_link_and_the_metrics(serve, registry):
    token, (terminal, stderr) = registry.create_token("alice", "read").token, os.openpty()
    served = serve("--workers", "2", stderr=stderr)
    url = served.url()
    with open(terminal) as screen, open(stderr, "w"):
        link = re.search(r"/login#([\w-]+)", screen.readline())[1]

        def sign_in(_):
            with urllib3.PoolManager(headers={"Origin": url}, retries=False, timeout=60) as pool:
                return pool.request("POST", f"{url}/login", fields={"link": link}).status

        with ThreadPoolExecutor(8) as browsers:
            assert sorted(browsers.map(sign_in, range(16))) == [303] + [401] * 15
        metrics = urllib3.request("GET", f"{url}/metrics", headers=bearer(token)).data.decode()
        counts = dict(re.findall(r'route="/login",status="(\d+)"} (\d+)', metrics))
        assert counts == {"303": "1", "401": "15"}
        served.process.terminate()
        served.ended()


def test_worker_that_cannot_start_stops_the_server(serve, isolated):
    served = serve()
    served.url()
    (isolated / "registry/registry.db").write_bytes(b"x" * 4096)  # while the worker is still importing
    assert "could not start" in served.process.communicate(timeout=25)[0]
    assert served.process.returncode == 1
    assert "is damaged" in served.log.read_text()


def test_workers_end_when_the_server_is_killed(serve):
    served = serve()
    assert urllib3.request("GET", f"{served.url()}/healthz").status == 200
    served.process.kill()
    served.process.communicate(timeout=25)  # its stdout closes when no child is left


def test_next_server_removes_the_temporary_folder_of_a_killed_one_and_of_no_other(serve):
    (running := serve()).url()
    (users := running.temporary / "registry-12345678" / "metrics").mkdir(parents=True)
    kept = set(running.temporary.iterdir())
    (killed := serve(temporary=running.temporary)).url()
    os.killpg(killed.process.pid, signal.SIGKILL)
    killed.process.communicate()
    (left,) = set(running.temporary.iterdir()) - kept
    serve(temporary=running.temporary).url()
    assert not left.exists() and users.exists() and kept <= set(running.temporary.iterdir())


def test_two_servers_started_together_give_sixteen_clients_distinct_gapless_versions(stack, serve):
    servers = [serve(), serve()]
    urls = [served.url() for served in servers]
    with Registry.open() as local:
        token = local.create_token("ci", "write").token

        def push(seed):
            with Registry.open(urls[seed % 2], token=token) as remote:
                return remote.push(mlp(seed), name="net")

        with ThreadPoolExecutor(16) as clients:
            pushed = list(clients.map(push, range(16)))
        assert sorted(result.version for result in pushed) == list(range(1, 17))
        assert {hit.version: hit.digest for hit in local.versions("net")} == {
            result.version: result.digest for result in pushed
        }
    for served in servers:
        served.process.terminate()
    for served in servers:
        statuses = {line.split()[-3] for line in served.ended().splitlines() if PREFIX in line}
        assert {"200"} <= statuses <= {"200", "202", "204"}  # a retry would hide a failure from the clients


def test_wrong_settings_are_reported_before_anything_is_served(cli, server):
    assert cli.json("serve", "--port", server.url.rpartition(":")[2], status=1)["error"]["code"] == "port-taken"
    assert "another server" in cli("serve", "--registry", server.url, status=1).stderr
    assert "http://" in cli("serve", "--public-url", "models.example", status=2).stderr

"""Webhooks and `log --follow`, with real server processes."""

import json
import os
import re
import shlex
import socket
import subprocess
import sys
import threading
from contextlib import contextmanager
from pathlib import Path

from standardwebhooks import Webhook

from registry import Registry
from tests.support.models import mlp
from tests.support.receivers import receiving
from tests.support.serving import eventually

ROOT = Path(__file__).parents[2]


def blocks(language):
    page = (ROOT / "docs/webhooks.md").read_text("utf-8")
    return re.findall(rf"^```{language}\n(.*?)^```", page, re.DOTALL | re.MULTILINE)


@contextmanager
def python(*words, cwd=ROOT, **variables):
    variables = os.environ | {"PYTHONPATH": str(ROOT), **variables}
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen([sys.executable, *words], cwd=cwd, env=variables, text=True, **pipes) as process:
        (timer := threading.Timer(90, process.kill)).start()  # or a line that never comes would hang the test
        try:
            yield process
        finally:
            timer.cancel()
            process.kill()


def test_the_example_redeploys_when_production_moves(serve, registry, cli, monkeypatch, tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = str(free.getsockname()[1])

    def words(line):
        return shlex.split(line.replace("9000", port))[1:]

    registry.push(mlp(1), name="bert", alias="production")
    registry.push(mlp(2), name="bert")
    monkeypatch.setenv("ONNX_REGISTRY_TOKEN", registry.create_token("alice", "admin").token)
    monkeypatch.setenv("ONNX_REGISTRY_URL", serve(*words(blocks("sh")[0])[1:]).url())
    add, commands, log = blocks("bash")
    secret = cli(*words(add)).stdout.strip()
    with python("-c", blocks("py")[0].replace("9000", port), cwd=tmp_path, WEBHOOK_SECRET=secret) as receiver:
        with Registry.open() as remote:
            eventually(lambda: remote.test_webhook("deploy").ok)
        test, *moves = commands.splitlines()
        assert cli(*words(test)).stdout == "Delivered: answered 204.\n"
        for move, version in zip(moves, (2, 1), strict=True):
            cli(*words(move))
            assert receiver.stdout.readline() == f"deployed version {version}\n"
            assert (tmp_path / "serving/model.onnx").read_bytes() == mlp(version).SerializeToString()
    follow, after = log.splitlines()
    lines = cli(*words(follow), "--after", 0, "--limit", 3).stdout.splitlines()
    assert [json.loads(line)["version"] for line in lines] == [1, 2, 1]
    assert [line.split()[0] for line in cli(*words(after)).stdout.splitlines()] == ["SEQ", "4", "5", "6", "7"]


def test_two_servers_on_postgresql_send_each_event_once_and_in_order(team_stack, serve, registry):
    registry.push(mlp(), name="net")
    token = registry.create_token("alice", "admin").token
    with receiving() as receiver:
        servers = [serve("--webhook-host", receiver.host) for _ in range(2)]
        clients = [Registry.open(server.url(), token=token) for server in servers]
        secret = clients[0].add_webhook("deploy", f"{receiver.url}/hush").secret
        for count in range(20):
            clients[count % 2].tag("net", {"n": str(count)})
        servers[0].process.terminate()
        log = servers[0].ended()
        clients[1].tag("net", {"n": "20"})
        eventually(lambda: not clients[1].webhooks()[0].backlog)
        servers[1].process.terminate()
        log += servers[1].ended()
    events = [Webhook(secret).verify(call.body, call.headers) for call in receiver.calls]
    assert [event["data"]["tags"]["n"] for event in events] == [str(count) for count in range(21)]
    assert not any(word in log for word in (secret, "hush", receiver.host))


def test_following_the_log_survives_a_restart_of_the_server(serve, registry):
    registry.push(mlp(), name="net")
    token, server = registry.create_token("reader", "read").token, serve()
    remote = {"ONNX_REGISTRY_URL": server.url(), "ONNX_REGISTRY_TOKEN": token}
    with python("-m", "registry", "log", "--follow", "--json", "--after", "0", **remote) as follower:
        assert json.loads(follower.stdout.readline())["action"] == "push"
        server.process.terminate()
        server.ended()
        registry.set_alias("net:1", "production")
        assert "Trying again until it answers" in follower.stderr.readline()
        serve("--port", remote["ONNX_REGISTRY_URL"].rpartition(":")[2])
        assert json.loads(follower.stdout.readline())["alias"] == "production"

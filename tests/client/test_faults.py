import threading
from dataclasses import replace
from pathlib import Path

import pytest

from registry import NotFound, Registry, RegistryError, Unauthorized, Unavailable
from registry.protocol.requests import (
    Commit,
    CreateToken,
    FetchChunks,
    FetchStored,
    Lease,
    ListModels,
    Precheck,
    Resolve,
    SendChunks,
)
from registry.service import verify_upload
from tests.server.harness import RETRIES, answered, in_turn, lost
from tests.support.models import conv, mlp
from tests.support.serving import listening


def flipped(forward):
    response = forward()
    response.data = response.data[:-1] + bytes([response.data[-1] ^ 1])
    return response


def test_push_and_pull_get_past_a_few_faults_at_every_step(server, front, remote):
    for kind in (Precheck, Lease, SendChunks, Commit, Resolve, FetchStored):
        front.faults[kind] = in_turn(answered(502, "<html>"), lost, answered(429), answered(503))
    pushed = remote.push(mlp(), name="net")
    assert (pushed.version, pushed.created, server.local.versions("net").total) == (1, True, 1)
    assert Path(remote.pull("net").path).read_bytes() == mlp().SerializeToString()


@pytest.mark.parametrize("fault", [answered(504), lost], ids=["504", "no answer"])
def test_client_gives_up_on_a_lasting_fault(server, front, remote, fault):
    front.faults[ListModels] = fault
    with pytest.raises(Unavailable, match=server.url):
        remote.models()
    assert len(front.seen) == RETRIES + 1


def test_refusal_is_not_retried(front, remote):
    with pytest.raises(NotFound):
        remote.pull("absent")
    assert len(front.seen) == 1


def test_request_that_must_not_happen_twice_is_not_sent_again(front, remote):
    front.faults[CreateToken] = lost
    with pytest.raises(Unavailable):
        remote.create_token("new", "read")
    assert len(front.seen) == 1


def test_chunk_changed_on_its_way_is_fetched_again_and_never_written(server, front, remote, tmp_path):
    server.local.push(mlp(), name="net")
    front.faults[FetchStored] = front.faults[FetchChunks] = flipped
    with pytest.raises(RegistryError, match="does not match its hash"):
        remote.pull("net", tmp_path)
    assert list(tmp_path.iterdir()) == []
    front.faults[FetchChunks] = in_turn(flipped)
    assert Path(remote.pull("net").path).read_bytes() == mlp().SerializeToString()


@pytest.mark.parametrize("losing", [None, 202, 200])
def test_slow_commit_is_polled_and_happens_once(server, front, remote, monkeypatch, losing):
    state, examine, go, examined = (
        server.app.extensions["registry"],
        verify_upload.analyse_stored,
        threading.Event(),
        [],
    )
    server.app.extensions["registry"] = replace(state, options=replace(state.options, wait_seconds=0.02))
    to_lose = {losing}

    def slow(*arguments, **options):
        examined.append(go.wait(60))
        return examine(*arguments, **options)

    def watched(forward):
        response = forward()
        if len(front.of(Commit)) == RETRIES + 2:  # waiting is not a failure, and uses up no retries
            go.set()
        return to_lose.remove(losing) if response.status_code in to_lose else response

    monkeypatch.setattr(verify_upload, "analyse_stored", slow)
    front.faults[Commit] = watched
    pushed = remote.push(conv(), name="net")
    assert (pushed.version, pushed.created, server.local.versions("net").total) == (1, True, 1)
    assert (examined, to_lose - {None}) == ([True], set())
    assert [exchange.status for exchange in front.of(Commit)].count(202) > RETRIES


def test_commit_sent_again_after_a_later_push_gives_its_first_answer(server, front, remote):
    def overtaken(forward):
        assert forward().status_code == 200
        server.local.push(conv(1), name="net", alias="production")

    front.faults[Commit] = in_turn(overtaken)
    assert remote.push(conv(), name="net", alias="production").version == 1
    assert (server.local.versions("net").total, server.local.show("net:production").version) == (2, 2)


def test_stale_answer_is_used_while_the_server_is_down(server, cli, monkeypatch):
    server.local.push(conv(), name="net", alias="production")
    with listening(server.app) as url:
        monkeypatch.setenv("ONNX_REGISTRY_URL", url)
        monkeypatch.setenv("ONNX_REGISTRY_TOKEN", server.token)
        path = cli("pull", "net:production").stdout
    stale = cli("pull", "net:production", "--allow-stale")
    assert stale.stdout == path
    assert "Using net:1" in stale.stderr
    assert cli.json("pull", "net:production", status=1)["error"]["code"] == "unavailable"


def test_stale_answer_is_used_when_a_proxy_fails_but_never_after_a_refusal(server, front, remote):
    server.local.push(conv(), name="net", alias="production")
    remote.pull("net:production")
    front.faults[Resolve] = answered(502, "Bad Gateway")
    assert remote.pull("net:production", allow_stale=True).stale
    for status in (401, 403, 404):
        front.faults[Resolve] = answered(status, "<html>")
        with pytest.raises(RegistryError, match=str(status)):
            remote.pull("net:production", allow_stale=True)
    front.faults.clear()
    server.local.remove_alias("net", "production")
    with pytest.raises(NotFound):
        remote.pull("net:production", allow_stale=True)
    server.local.revoke_token("tester")
    with pytest.raises(Unauthorized):
        remote.pull("net:1", allow_stale=True)


def test_token_that_cannot_be_a_header_is_refused_without_being_shown(server):
    with pytest.raises(Unauthorized) as caught:
        Registry.open(server.url, token="first\nsecond")
    assert "second" not in str(caught.value)

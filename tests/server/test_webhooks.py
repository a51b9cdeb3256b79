import json
import logging
import os
import shutil
import socket
import threading
import time
from contextlib import ExitStack, closing, contextmanager, suppress
from datetime import timedelta
from pathlib import Path

import msgspec
import pytest
from standardwebhooks import Webhook, WebhookVerificationError
from werkzeug.utils import redirect
from werkzeug.wrappers import Response

from registry import BadInput, Conflict, Forbidden, NotFound, Registry
from registry.index import webhooks
from registry.records.config import locate
from registry.records.log import now
from registry.server import webhook_sender
from registry.server.auth import ANONYMOUS
from registry.server.webhook_sender import WebhookSender, retry_delay
from registry.service import webhook_call
from registry.service.context import open_context
from registry.store import journal
from tests.support.models import mlp
from tests.support.receivers import receiving
from tests.support.serving import eventually, running_server

HOSTS = "ONNX_REGISTRY_WEBHOOK_HOSTS"


@pytest.fixture(autouse=True)
def loopback_listed(isolated, monkeypatch):
    monkeypatch.setenv(HOSTS, "127.0.0.1")
    monkeypatch.setattr(webhook_sender, "_POLL_SECONDS", 0.02)
    monkeypatch.setattr(webhook_sender, "_NO_HOSTS_POLL_SECONDS", 0.02)
    monkeypatch.setattr(webhook_sender, "_FIRST_RETRY_SECONDS", 0.01)


@pytest.fixture
def receiver():
    with receiving() as running:
        yield running


@pytest.fixture
def connections(monkeypatch):
    """Stops every attempt to connect before its name is looked up, and lists them."""
    attempts = []

    def stop(address, *_, **__):
        attempts.append(address)
        raise OSError

    monkeypatch.setattr(socket, "create_connection", stop)
    return attempts


@contextmanager
def sending():
    """What one worker of a server runs."""
    context = open_context(locate(), ANONYMOUS)
    with closing(context.database), closing(WebhookSender(context)) as sender:
        sender.start()
        yield


def drained(registry):
    eventually(lambda: not any(hook.backlog for hook in registry.webhooks()))


def tag(registry, count=1):
    """Makes entries, and returns their numbers."""
    for _ in range(count):
        registry.tag("net", {"n": os.urandom(4).hex()})
    return [entry.seq for entry in registry.log(limit=count)][::-1]


@pytest.fixture
def hooked(stack, registry, receiver):
    registry.push(mlp(), name="net")
    registry.add_webhook("deploy", receiver.url)
    return registry


on_a_folder = pytest.mark.parametrize("stack", ["folder"], indirect=True)


def test_a_call_is_signed_and_holds_what_a_reader_reads(stack, receiver):
    with running_server() as server, server.open() as admin, sending():
        admin.push(mlp(), name="before")
        secret = admin.add_webhook("All", f"{receiver.url}/in?key=1").secret
        reader = server.open(admin.create_token("reader", "read").token)
        admin.add_webhook("other", receiver.url, events="purge")
        server.local.push(mlp(), name="nlp/é", alias="production", message="naïve")
        drained(admin)
        entries = json.loads(msgspec.json.encode(reader.log(after=0)))[1:]
        assert [Webhook(secret).verify(call.body, call.headers) for call in receiver.calls] == [
            {"type": entry["action"], "timestamp": entry["at"], "data": entry} for entry in entries
        ]
        assert [call.path for call in receiver.calls] == ["/in?key=1"] * 2
        assert admin.test_webhook("all").ok
        call = receiver.calls[-1]
        assert Webhook(secret).verify(call.body, call.headers)["type"] == "test"
        with pytest.raises(WebhookVerificationError):
            Webhook(secret).verify(call.body + b" ", call.headers)
        assert len({call.headers["Webhook-Id"] for call in receiver.calls}) == 3
        assert admin.remove_webhook("all").last.status == 204
        assert [hook.name for hook in admin.webhooks()] == ["other"]


def test_events_and_patterns_narrow_what_is_sent(stack, registry, receiver):
    registry.add_webhook("deploy", receiver.url, events="alias", patterns=["NLP/*", "a_b"])
    for name in ("nlp/Bert", "vision/nlp", "a_b", "a-b"):
        registry.push(mlp(), name=name, alias="production")
    registry.push(mlp(1), name="nlp/Bert", alias="production")
    registry.rollback("nlp/bert", "production")
    assert registry.webhooks()[0].backlog == 4
    with sending():
        drained(registry)
    assert [(call.event["type"], call.event["data"]["model"]) for call in receiver.calls] == [
        ("alias", "nlp/Bert"),
        ("alias", "a_b"),
        ("alias", "nlp/Bert"),
        ("rollback", "nlp/Bert"),
    ]


def test_several_senders_call_one_at_a_time_and_in_order(hooked, receiver):
    busy, overlaps = threading.Lock(), []

    def answer():
        overlaps.append(busy.locked())
        with busy:
            time.sleep(0.03)
        return 500 if len(receiver.calls) in (2, 3) else 200

    receiver.answer = answer
    with sending(), sending(), sending():
        seqs = tag(hooked, 12)
        drained(hooked)
    assert receiver.seqs() == [seqs[0], seqs[1], seqs[1], *seqs[1:]]
    assert len({call.headers["Webhook-Id"] for call in receiver.calls}) == 12
    assert not any(overlaps)


def test_a_hung_receiver_holds_up_no_push_and_no_other_webhook(hooked, receiver):
    released = threading.Event()
    receiver.answer = lambda: released.wait(30) and 204
    with receiving() as healthy, sending():
        hooked.add_webhook("healthy", healthy.url)
        tag(hooked)
        receiver.wait_for(1)
        hooked.push(mlp(1), name="net")
        healthy.wait_for(2)
        assert (hooked.webhooks()[0].backlog, hooked.webhooks()[0].last) == (2, None)
        released.set()
        drained(hooked)
    assert receiver.seqs() == healthy.seqs()


@on_a_folder
def test_the_back_off_outlasts_a_restart_and_a_test_ends_it(hooked, receiver, monkeypatch, cli):
    monkeypatch.setattr(webhook_sender, "_FIRST_RETRY_SECONDS", 1)
    assert [retry_delay(count).seconds for count in (0, 1, 2, 9, 10**6)] == [1, 2, 4, 300, 300]
    monkeypatch.setattr(webhook_sender, "_FIRST_RETRY_SECONDS", 200)
    receiver.answer, seqs = lambda: 503, tag(hooked, 2)
    with sending():
        eventually(lambda: hooked.webhooks()[0].failures)
    assert "answered 503; 1 failure, next try at" in cli("webhook", "list").stdout
    with sending():
        assert cli("webhook", "test", "deploy", status=1).stdout == "Not delivered: answered 503.\n"
        time.sleep(0.1)
        receiver.answer = lambda: 200
        cli("webhook", "test", "deploy")
        drained(hooked)
    assert receiver.seqs() == [seqs[0], None, None, *seqs]
    assert (hooked.webhooks()[0].failures, hooked.webhooks()[0].retry_at) == (0, None)


@on_a_folder
def test_the_lease_of_a_killed_server_is_respected_until_it_ends(hooked, receiver):
    seqs, until = tag(hooked), now() + timedelta(seconds=0.5)
    with hooked._backend.context.database.write() as connection:
        webhooks.set_state(connection, webhooks.named(connection, "deploy").id, lease="killed", lease_until=until)
    with sending():
        drained(hooked)
    assert receiver.seqs() == seqs
    assert hooked.webhooks()[0].last.at >= until


@on_a_folder
def test_a_server_that_stops_during_a_call_gives_its_lease_back(hooked, receiver, monkeypatch):
    monkeypatch.setattr(webhook_sender, "_CLOSE_SECONDS", 0.1)
    released, seqs = threading.Event(), tag(hooked)
    receiver.answer = lambda: released.wait(30) and 500
    with sending():
        receiver.wait_for(1)
    receiver.answer = lambda: 200
    with sending():
        eventually(lambda: not hooked.webhooks()[0].backlog, seconds=10)
    released.set()
    assert receiver.seqs() == seqs * 2


@on_a_folder
def test_unwanted_entries_are_not_read_again_for_ever(hooked, receiver, monkeypatch):
    monkeypatch.setattr(webhook_sender, "_SKIP_ENTRIES", 3)
    hooked.add_webhook("moves", receiver.url, events="alias")
    last = tag(hooked, 3)[-1]

    def position():
        with hooked._backend.context.database.read() as connection:
            return webhooks.named(connection, "moves").position

    with sending():
        eventually(lambda: position() == last)


@on_a_folder
def test_a_redirect_is_a_failure_and_is_not_followed(hooked, receiver):
    with receiving() as elsewhere:
        receiver.answer = lambda: redirect(elsewhere.url, 307)
        delivery = hooked.test_webhook("deploy")
    assert (delivery.ok, delivery.status, elsewhere.calls) == (False, 307, [])


@pytest.mark.parametrize(
    ("scheme", "answer", "message"),
    [
        ("http", [b"H"] * 500, "no answer in 0.5 s"),
        ("http", [b"hush\r\n"], "its answer is not HTTP"),
        ("http", [], "closed the connection without an answer"),
        ("https", [b"HTTP/1.1 400 hush\r\n\r\n"], "TLS failed: "),
    ],
)
def test_a_broken_receiver_fails_the_call(registry, monkeypatch, scheme, answer, message):
    monkeypatch.setattr(webhook_call, "CALL_SECONDS", 0.5)

    def respond():
        with listener.accept()[0] as peer, suppress(OSError):
            peer.recv(65536)
            for part in answer:
                peer.sendall(part)
                time.sleep(0.02)
            peer.shutdown(socket.SHUT_WR)
            while peer.recv(65536):
                pass

    with socket.create_server(("127.0.0.1", 0)) as listener:
        registry.add_webhook("deploy", f"{scheme}://127.0.0.1:{listener.getsockname()[1]}/")
        (thread := threading.Thread(target=respond)).start()
        delivery = registry.test_webhook("deploy")
        thread.join()
    assert (delivery.ok, delivery.message[: len(message)]) == (False, message)


def test_a_host_that_is_not_listed_is_refused_without_a_connection(connections, registry, monkeypatch, cli):
    for url in ("https://other.test/hush", "http://localhost/hush", "http://127.0.0.1.other.test/hush"):
        with pytest.raises(Forbidden, match="not a listed webhook host") as caught:
            registry.add_webhook("deploy", url)
        assert "hush" not in caught.value.message
    monkeypatch.delenv(HOSTS)
    assert "Only a server sends webhooks" in cli("webhook", "add", "deploy", "http://127.0.0.1/", status=1).stderr
    assert "HOST:PORT" in cli("serve", "--webhook-host", "https://a.test", status=2).stderr
    assert (registry.log(), connections) == ([], [])


@on_a_folder
@pytest.mark.parametrize("hosts", ["", "other.test"])
def test_events_wait_while_their_host_is_off_the_list(hooked, receiver, monkeypatch, hosts, cli):
    seqs = tag(hooked)
    with ExitStack() as senders:
        with monkeypatch.context() as patch:
            patch.setenv(HOSTS, hosts)
            senders.enter_context(sending())
            assert cli.json("webhook", "test", "deploy", status=1)["error"]["code"] == "host-not-listed"
        eventually(lambda: hooked.webhooks()[0].last)
        assert "--webhook-host" in hooked.webhooks()[0].last.message
        assert receiver.calls == []
        senders.enter_context(sending())
        drained(hooked)
    assert receiver.seqs() == seqs


@on_a_folder
def test_bad_arguments_are_named(hooked, receiver, cli):
    for kind, match, name, options in [
        (Conflict, "already a webhook named deploy", "Deploy", {}),
        (BadInput, "comes before its URL", receiver.url, {}),
        (BadInput, "Did you mean alias", "new", {"events": "aliases"}),
        (BadInput, "no event 'token-create'", "new", {"events": "token-create"}),
        (BadInput, "is not a pattern", "new", {"patterns": "net:production"}),
    ]:
        with pytest.raises(kind, match=match):
            hooked.add_webhook(name, receiver.url, **options)
    with pytest.raises(NotFound, match="no webhook named typo"):
        hooked.remove_webhook("typo")
    tag(hooked, 2)
    assert cli("webhook", "rm", "deploy").stdout == "Removed deploy, and dropped its backlog of 2 events.\n"
    assert "removed the webhook deploy" in cli("log").stdout


def test_the_secret_and_the_address_reach_no_log_response_or_copy(server, api, receiver, caplog, tmp_path):
    caplog.set_level(logging.INFO, "registry")
    receiver.answer = lambda: 500 if len(receiver.calls) == 1 else 200
    secret = api("POST", "webhooks", json={"name": "deploy", "url": f"{receiver.url}/hush"}).json["secret"]
    server.local.push(mlp(), name="net")
    with sending():
        drained(server.local)
    reader = server.local.create_token("reader", "read").token
    assert api("GET", "webhooks", token=reader).status_code == 403
    assert [entry["action"] for entry in api("GET", "log?after=0", token=reader).json["entries"]] == ["push"]
    with Registry.open(tmp_path / "copy") as copy:
        server.local.copy_to(copy)
        assert copy.webhooks() == []
        copied = repr(list(journal.entries(copy._backend.context.objects, 0)))
    assert "webhook deploy: entry 3: answered 500" in caplog.text
    shown = [copied, caplog.text, *(api("GET", path).text for path in ("log", "/metrics", "/readyz"))]
    assert [text for text in shown if any(word in text for word in (secret, "hush", receiver.host))] == []
    assert not any(word in api("GET", "webhooks").text for word in (secret, "hush"))


def recovered(old):
    """Loses the database, and recovers it."""
    old.close()
    Path(old.address, "registry.db").unlink()
    with Registry.open() as registry:
        registry.recover()
    return Registry.open()


@on_a_folder
@pytest.mark.parametrize("database", ["lost", "older"])
def test_recover_resumes_where_a_webhook_was(hooked, receiver, database, tmp_path):
    secret = hooked.add_webhook("second", receiver.url, events="purge").secret
    hooked.add_webhook("removed", receiver.url)
    seqs = tag(hooked, 2)
    shutil.copy(Path(hooked.address, "registry.db"), tmp_path)
    hooked.remove_webhook("removed")
    with sending():
        drained(hooked)
    seqs += tag(hooked, 2)
    if database == "lost":
        registry = recovered(hooked)
    else:
        hooked.close()
        shutil.copy(tmp_path / "registry.db", hooked.address)
        (registry := Registry.open()).recover()
    with registry, sending():
        drained(registry)
        assert receiver.seqs() == seqs
        assert [hook.name for hook in registry.webhooks()] == ["deploy", "second"]
        registry.test_webhook("second")
    Webhook(secret).verify(receiver.calls[-1].body, receiver.calls[-1].headers)


@on_a_folder
def test_a_position_past_the_journal_hides_no_later_event(hooked, receiver):
    tag(hooked, 3)
    with sending():
        drained(hooked)
    for batch in sorted(Path(hooked.address).glob("store/journal/*/*"))[-2:]:
        batch.unlink()
    registry = recovered(hooked)
    tag(registry, 2)
    with recovered(registry) as registry, sending():
        drained(registry)
    assert receiver.seqs() == [3, 4, 5, 4, 5]
    assert len({call.headers["Webhook-Id"] for call in receiver.calls}) == 5


@on_a_folder
def test_a_salvage_names_the_webhooks_that_may_have_been_removed(hooked):
    hooked.remove_webhook("deploy")
    tag(hooked)
    hooked.close()
    sorted(Path(hooked.address).glob("store/journal/*/*"))[-2].unlink()
    Path(hooked.address, "registry.db").unlink()
    with Registry.open() as registry:
        assert registry.recover(salvage=True).lost[-1].message.endswith("may have removed: deploy.")


@on_a_folder
def test_a_journal_that_is_rewritten_from_the_database_keeps_its_webhooks(hooked):
    max(Path(hooked.address).glob("store/journal/*/*")).unlink()
    assert hooked.recover().rewritten == 1
    with recovered(hooked) as registry:
        assert registry.test_webhook("deploy").ok


@pytest.mark.parametrize(
    ("header", "seconds"), [("120", 120), ("9" * 30, 3600), ("Fri, 01 Jan 2100 00:00:00 GMT", 3600), ("soon", 60)]
)
def test_retry_after_delays_the_next_try(registry, receiver, monkeypatch, header, seconds):
    monkeypatch.setattr(webhook_sender, "_FIRST_RETRY_SECONDS", 60)
    registry.add_webhook("deploy", receiver.url)
    receiver.answer = lambda: Response(status=429, headers={"Retry-After": header})
    registry.push(mlp(), name="m")
    with sending():
        eventually(lambda: registry.webhooks()[0].failures)
    (hook,) = registry.webhooks()
    assert seconds <= (hook.retry_at - hook.last.at).total_seconds() < seconds + 30


def test_gone_stops_the_calls_until_a_test_succeeds(hooked, receiver, cli):
    receiver.answer, seqs = lambda: 410, tag(hooked, 2)
    with sending():
        eventually(lambda: hooked.webhooks()[0].failures)
        time.sleep(0.2)
        assert "stopped until `registry webhook test deploy`" in " ".join(cli("webhook", "list").stdout.split())
        receiver.answer = lambda: 200
        cli("webhook", "test", "deploy")
        drained(hooked)
    assert receiver.seqs() == [seqs[0], None, *seqs]

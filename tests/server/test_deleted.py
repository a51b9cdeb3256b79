"""What a token may still read of a version that was deleted, and of other tokens."""

import pytest

from registry import NotFound, Registry
from tests.durability.support import NOW, assert_whole, tuned
from tests.server.harness import refusal
from tests.support.models import conv, mlp


def hashes(api, ref):
    files = api("GET", f"manifests/{ref}").json["files"]
    return [chunk[0] for file in files for chunk in file["payloads"] + file["filler"]]


def test_trash_is_read_only_by_those_who_could_restore_it(server, api, tmp_path):
    for seed in range(2):
        server.local.push(conv(seed), name="net")
    trashed = hashes(api, "net:1")
    server.local.delete("net:1")
    reader = server.local.create_token("reader", "read").token
    other_writer, owner = (server.local.create_token(name, "write", patterns=[name]).token for name in ("other", "net"))
    for token, status in ((reader, 404), (other_writer, 404), (owner, 200), (server.token, 200)):
        assert api("GET", "manifests/net:1?trash=true", token=token).status_code == status
        assert api("GET", "versions/net:1?trash=true", token=token).status_code == status
        assert api("POST", "chunks/fetch", json={"hashes": trashed}, token=token).status_code == status

    with server.open(reader) as source, Registry.open(tmp_path / "copy") as copy:
        report = source.copy_to(copy)
        assert (report.versions, report.skipped, report.failed) == (1, ["net:1"], [])
        with pytest.raises(NotFound):
            copy.restore("net:1")
        server.local.restore("net:1")
        source.copy_to(copy)
        assert_whole(copy, {"net:1": conv(0), "net:2": conv(1)})


def test_purged_base_is_not_handed_out_and_gc_says_that_it_stays(server, api, cli):
    server.local.push(mlp(), name="secret")
    server.local.push(tuned(mlp()), name="public", parent="secret:1")
    base, stored = hashes(api, "secret:1")[:2], server.local.usage().stored_bytes
    server.local.delete("secret:1")
    plan, done = server.local.gc(older_than=NOW, dry_run=True), server.local.gc(older_than=NOW)
    assert (plan.base_bytes, plan.base_users) == (done.base_bytes, done.base_users)
    assert done.base_bytes == stored - done.freed_bytes - server.local.usage().models[0].stored_bytes > 100_000
    assert "of removed versions' weights, as the base of public:1." in cli("gc", "--yes").stdout
    for role in ("read", "write"):
        token = server.local.create_token(role, role).token
        for chunk in base:
            assert refusal(api("POST", "chunks/fetch", json={"hashes": [chunk]}, token=token)) == (404, "no-such-chunk")
        assert api("GET", "files/public", token=token).data == tuned(mlp()).SerializeToString()


def test_only_an_admin_sees_tokens_in_the_log(server, api):
    server.local.push(conv(), name="net")
    server.local.create_token("acquisition", "write", patterns=["acme/*"])
    server.local.revoke_token("acquisition")
    for role in ("read", "write"):
        page = api("GET", "log?limit=1", token=server.local.create_token(role, role).token).json
        assert ([entry["action"] for entry in page["entries"]], page["next"]) == (["push"], None)
    assert "acme/*" in api("GET", "log").text

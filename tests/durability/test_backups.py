"""A database or a store that is replaced by an older copy, also under a running server."""

import os
import shutil
import threading

import pytest

from registry import Conflict, Registry, Unauthorized, Unavailable
from registry.index.database import Database
from registry.service import consistency
from registry.store import journal
from tests.durability.support import NOW, assert_whole, flip, objects, put_back, state, tuned
from tests.server.harness import Api, hurry, refusal
from tests.support.models import conv, mlp
from tests.support.serving import running_server


@pytest.fixture
def no_delay(monkeypatch):
    monkeypatch.setattr(consistency, "_CHECK_SECONDS", 0)
    hurry(monkeypatch)


@pytest.mark.parametrize("put", [shutil.copyfile, os.replace], ids=["copied-over", "moved-over"])
def test_older_database_under_a_running_server_answers_nothing_until_it_is_recovered(root, tmp_path, no_delay, put):
    with running_server(anonymous_read=True) as server:
        api, leaked = Api(server), server.local.create_token("leaked", "read").token
        server.local.push(conv(1), name="net", alias="production")
        backup = shutil.copy(root / "registry.db", tmp_path / "old.db")
        server.local.push(conv(2), name="net", alias="production")
        server.local.revoke_token("leaked")
        with server.open() as remote:
            assert remote.pull("net:production").version == 2
            put(backup, root / "registry.db")
            for token in (leaked, server.token, None):
                for path in ("whoami", "manifests/net:production", "files/net:production", "search"):
                    response = api("GET", path, token=token)
                    assert refusal(response) == (503, "database-behind")
                    assert str(root) not in response.text
            last = remote.pull("net:production", allow_stale=True)
            assert (last.version, last.stale) == (2, True)
        with Registry.open() as local:
            with pytest.raises(Conflict, match="registry recover"):
                local.pull("net:production")
            local.recover()
        assert api("GET", "manifests/net:production").json["version"] == 2
        with server.open(leaked) as remote, pytest.raises(Unauthorized):
            remote.whoami()


def test_older_postgresql_under_a_running_server_is_refused(team_stack, no_delay):
    import psycopg

    with running_server() as server:
        server.local.push(conv(), name="net")
        assert Api(server)("GET", "models").status_code == 200
        with psycopg.connect(team_stack["ONNX_REGISTRY_DATABASE"]) as connection:
            connection.execute("DELETE FROM log WHERE seq > 1")
        assert refusal(Api(server)("GET", "models")) == (503, "database-behind")


def test_database_of_another_registry_under_a_running_server_lets_none_of_its_tokens_in(root, tmp_path, no_delay):
    with running_server() as server, Registry.open(tmp_path) as other:
        token = [other.create_token(name, "admin").token for name in "abc"][-1]
        os.replace(tmp_path / "registry.db", root / "registry.db")
        assert refusal(Api(server)("GET", "models", token=token)) == (503, "wrong-store")


def test_reads_do_not_each_look_at_the_journal(server, monkeypatch):
    lookups, head = [], journal.head
    monkeypatch.setattr(consistency, "_CHECK_SECONDS", 3600)
    monkeypatch.setattr(journal, "head", lambda *arguments: lookups.append(1) or head(*arguments))
    assert [Api(server)("GET", "models").status_code for _ in range(20)] == [200] * 20
    assert len(lookups) == 1


@pytest.mark.parametrize("hangs", [False, True])
def test_reads_go_on_while_the_store_is_down_and_still_notice_an_older_database(
    registry, root, tmp_path, no_delay, monkeypatch, hangs
):
    def unreachable(*_):
        back.wait(30 if hangs else 0)
        raise Unavailable("The store is away.")

    registry.push(conv(1), name="net")
    backup, back = shutil.copy(root / "registry.db", tmp_path / "old.db"), threading.Event()
    registry.push(conv(2), name="net")
    assert registry.show("net").version == 2
    monkeypatch.setattr(consistency, "_LOOKUP_SECONDS", 0.05)
    monkeypatch.setattr(journal, "head", unreachable)
    assert registry.show("net").version == 2
    put_back(root, backup)
    with pytest.raises(Conflict, match="registry recover"):
        registry.show("net")
    back.set()


def test_older_store_is_noticed_and_recover_rewrites_its_journal_and_names_what_is_lost(registry, root, tmp_path, cli):
    registry.push(mlp(1), name="net")
    registry.create_token("leaked", "read")
    snapshot = shutil.copytree(root / "store", tmp_path / "snapshot")
    registry.push(mlp(2), name="net", alias="production")
    registry.push(conv(), name="gone")
    registry.delete("gone:1")
    registry.gc(older_than=NOW)
    registry.revoke_token("leaked")
    secret = registry.create_token("leaked", "write").token
    (listing := tmp_path / "ops.txt").write_text("Conv\n")
    registry.add_target("npu", listing)
    cli("copy", root, tmp_path / "backup")
    expected = state(registry), registry.targets()
    shutil.rmtree(root / "store")
    shutil.copytree(snapshot, root / "store")

    with pytest.raises(Conflict, match="registry recover") as caught:
        registry.push(conv(5), name="net")
    assert caught.value.code == "store-behind"
    assert "store-behind" in [problem.code for problem in registry.verify(full=False).problems]
    report = registry.recover()
    assert (report.rewritten, [notice.message.split(": ")[0] for notice in report.failed]) == (9, ["net:2"])
    assert "Restored net:2." in cli("copy", tmp_path / "backup", root, "--restore").stdout
    assert_whole(registry, {"net:1": mlp(1), "net:production": mlp(2)})

    registry.close()
    put_back(root, None)
    assert registry.recover().failed == []
    assert (state(registry), registry.targets()) == expected
    assert registry.push(conv(), name="gone").version == 2
    with running_server() as server, server.open(secret) as remote:
        assert remote.whoami().role == "write"


def test_version_that_was_brought_back_from_a_backup_survives_a_lost_database(registry, root, tmp_path):
    for model in (mlp(), tuned(mlp())):
        registry.push(model, name="net", tags={"team": "a"})
    expected = state(registry)
    with Registry.open(tmp_path) as backup:
        registry.copy_to(backup)
        registry.delete("net", all_versions=True)
        registry.gc(older_than=NOW)
        backup.copy_to(registry, restore=True)
    registry.close()
    put_back(root, None)
    assert registry.recover().failed == []
    assert state(registry) == expected


@pytest.mark.parametrize("remote", [False, True], ids=["folder", "http"])
@pytest.mark.parametrize("damage", [flip, os.unlink])
def test_push_that_shares_lost_chunks_stores_them_again(server, root, damage, remote):
    model = mlp(width=1024, layers=5)  # each weight is read on its own, and there are more than a push has tries
    server.local.push(model, name="first")
    for path in objects(root):
        damage(path)
    with server.open() if remote else Registry.open() as registry:
        registry.push(model, name="second")
        assert_whole(registry, {"first": model, "second": model})


def test_database_that_is_copied_over_with_the_same_change_counter_is_not_read_from_the_cache(tmp_path):
    def value(database):
        with database.read() as connection:
            return connection.exec_driver_sql("SELECT * FROM numbers").scalar()

    first, second = (Database(f"sqlite:///{tmp_path}/{number}.db") for number in (1, 2))
    for number, database in enumerate((first, second), 1):
        with database.write() as connection:
            connection.exec_driver_sql(f"CREATE TABLE numbers AS SELECT {number}")
    os.utime(first.address, (0, 0))  # or the copy may fall in the same tick of the file system's clock
    assert value(first) == 1
    shutil.copyfile(second.address, first.address)
    assert value(first) == 2
    first.close()
    second.close()

"""PostgreSQL in real deployments: other roles and encodings, and a writer that freezes."""

import secrets
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager, suppress

import pytest

from registry import Registry, Unavailable
from registry.index import database as databases
from registry.index.database import Database
from tests.durability.support import assert_whole
from tests.server.harness import Api, refusal
from tests.support.models import conv, mlp
from tests.support.serving import running_server


@pytest.fixture
def url(team_stack):
    return team_stack["ONNX_REGISTRY_DATABASE"]


def name_of(url):
    return url.rpartition("/")[2]


@contextmanager
def connected(url):
    import psycopg

    with suppress(psycopg.OperationalError), psycopg.connect(url) as connection:
        yield connection


@pytest.mark.parametrize("state", ["no-create", "no-usage", "another-owner"])
def test_role_without_rights_is_told_which_it_needs(url, team_services, monkeypatch, cli, state):
    team_services.sql(f"CREATE ROLE {(role := f'u{secrets.token_hex(4)}')} LOGIN")
    if state == "another-owner":
        cli("list")
    with connected(url) as connection:
        connection.execute(f"REVOKE {'ALL' if state == 'no-usage' else 'CREATE'} ON SCHEMA public FROM PUBLIC")
    monkeypatch.setenv("ONNX_REGISTRY_DATABASE", url.replace("postgres@", f"{role}@"))
    (line,) = cli("list", status=1).stderr.splitlines()
    assert "needs USAGE and CREATE on the schema" in line


def test_read_only_database_is_read_and_refuses_changes_plainly(url, team_services, cli):
    with Registry.open() as registry:
        registry.push(conv(), name="net")
    team_services.sql(f"ALTER DATABASE {name_of(url)} SET default_transaction_read_only = on")
    cli("pull", "net")
    (line,) = cli("alias", "set", "net:1", "production", status=1).stderr.splitlines()
    assert "read-only transaction" in line and "primary" in line


def recreate(team_services, url, encoding):
    team_services.sql(f"DROP DATABASE {name_of(url)}")
    team_services.sql(f"CREATE DATABASE {name_of(url)} ENCODING '{encoding}' TEMPLATE template0")


def test_sql_ascii_holds_any_text(url, team_services):
    recreate(team_services, url, "SQL_ASCII")
    with Registry.open() as registry:
        registry.push(model := mlp(batch="批"), name="模型/übung", tags={"équipe": "視覚"}, message="→")
        assert registry.show("模型/übung").graphs[0].inputs[0].shape == ["批", 160]
        assert [hit.message for hit in registry.search("tag:ÉQUIPE=視*")] == ["→"]
        assert_whole(registry, {"模型/übung": model})


def test_latin1_is_refused_for_a_new_registry_and_an_existing_one_opens(url, team_services, cli, monkeypatch):
    recreate(team_services, url, "LATIN1")
    assert "has the encoding LATIN1" in cli("list", status=1).stderr
    with monkeypatch.context() as patch, Registry.open() as registry:
        patch.setattr(Database, "require_unicode", lambda *_: None)
        registry.push(conv(), name="übung")
    assert "übung" in cli("list").stdout
    (line,) = cli("tag", "set", "übung", "team=視覚", status=1).stderr.splitlines()
    assert "ENCODING 'UTF8'" in line


def test_writers_behind_a_held_lock_get_503_and_readers_go_on(url, monkeypatch):
    with running_server() as server, closing(Database(url)) as frozen, ThreadPoolExecutor(20) as threads:
        api = Api(server)
        server.local.push(conv(), name="net")
        monkeypatch.setattr(databases, "_LOCK_WAIT_SECONDS", 1)
        with frozen.write():
            writes = [threads.submit(api, "PUT", f"versions/net:1/-/aliases/a{index}") for index in range(20)]
            assert api("GET", "models").status_code == 200
            assert {refusal(write.result(30)) for write in writes} == {(503, "busy")}
        assert server.local.aliases() == []


def test_database_ends_a_holder_that_is_silent(url, registry, monkeypatch):
    registry.push(conv(), name="net")
    with closing(Database(url)) as frozen, pytest.raises(Unavailable):
        monkeypatch.setattr(databases, "_SILENT_HOLDER_SECONDS", 0.3)
        with frozen.write():
            monkeypatch.setattr(databases, "_SILENT_HOLDER_SECONDS", 30)
            moved = registry.set_alias("net:1", "production")
    assert moved.version == 1


def test_holder_that_froze_in_a_batch_of_statements_is_ended_by_a_writer_that_waited(url, registry, monkeypatch):
    registry.push(conv(), name="net")
    monkeypatch.setattr(databases, "_LOCK_WAIT_SECONDS", 0.6)
    monkeypatch.setattr(databases, "_SILENT_HOLDER_SECONDS", 0.3)
    with connected(url) as frozen:
        frozen.execute(f"SELECT pg_advisory_xact_lock({databases._WRITE_LOCK})")
        with frozen.pipeline():
            frozen.execute("SELECT 1").fetchall()
            with pytest.raises(Unavailable, match="held the database's lock"):
                registry.set_alias("net:1", "production")
            assert registry.set_alias("net:1", "production").version == 1
    assert registry.show("net:production").version == 1


def test_verify_of_an_empty_database_and_bucket_fails_and_creates_nothing(url, cli):
    for _ in range(2):
        assert cli.json("verify", status=1)["error"]["code"] == "no-such-registry"

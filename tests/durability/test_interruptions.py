"""Each command is stopped at each of its writes in turn, until there is none left to stop it at."""

import os
import shutil
from itertools import count

import pytest
from sqlalchemy import Engine, event

from registry import Registry, Unavailable
from registry.index.database import Database
from registry.records.config import locate
from registry.service import gc
from registry.service.backend import LocalBackend
from registry.store import journal
from registry.store.folder import Folder
from tests.durability.faults import KILLED, fail, fill_disk, kill, needs_fork, watching
from tests.durability.support import NOW, assert_whole, objects, pulled, put_back, state, tuned
from tests.support.models import conv, mlp

BASE = mlp(layers=1)
TUNED, OTHER = tuned(BASE), mlp(1, layers=1)
KILL = pytest.param(kill, marks=needs_fork)


def in_new_registry(action, where=None):
    def run():
        with Registry.open(where) as registry:
            action(registry)

    return run


def push_tuned(registry):
    return registry.push(TUNED, name="net", alias="production")


def copies_of(root, tmp_path):
    for step in count(1):
        yield step, shutil.copytree(root, tmp_path / str(step))


@pytest.mark.parametrize("stop", [fail, KILL])
def test_push_stopped_at_any_write_is_all_or_nothing_and_can_be_repeated(registry, root, tmp_path, stop):
    registry.push(BASE, name="net", alias="production")
    latest_versions = set()
    for step, copy in copies_of(root, tmp_path):
        if not stop(step, in_new_registry(push_tuned, copy)):
            break
        with Registry.open(copy) as after:
            latest_versions.add(latest := after.show("net").version)
            assert_whole(after, {"net:1": BASE, "net:production": (BASE, TUNED)[latest - 1]})
            assert push_tuned(after).version == 2
            assert pulled(after, "net:production") == TUNED.SerializeToString()
    assert latest_versions == {1, 2}
    assert step > 15


def test_disk_that_fills_at_any_write_of_a_push_keeps_nothing_half_written(registry, root, tmp_path, monkeypatch):
    monkeypatch.setattr(gc, "SHORT_IDLE", NOW)
    registry.push(BASE, name="net")
    for step, copy in copies_of(root, tmp_path):
        if not fill_disk(step, in_new_registry(push_tuned, copy)):
            break
        assert not list(copy.glob("**/*.partial"))
        with Registry.open(copy) as after:
            assert push_tuned(after).version == 2
            after.gc(older_than=NOW)
            assert_whole(after, {"net:1": BASE, "net:2": TUNED})
        assert len(objects(copy)) == 4
    assert step > 15


def test_database_with_no_room_refuses_the_push_and_takes_it_once_there_is(registry):
    def no_room(connection, _):
        connection.execute("PRAGMA max_page_count = 1")  # it stays at the present size

    registry.push(BASE, name="net")
    event.listen(Engine, "connect", no_room)
    try:
        with Registry.open() as cramped, pytest.raises(Unavailable, match="full"):
            cramped.push(TUNED, name="net", message="long " * 1500)
    finally:
        event.remove(Engine, "connect", no_room)
    assert_whole(registry, {"net": BASE})
    assert push_tuned(registry).version == 2


def with_garbage(registry):
    """The first version's weight must stay, as the base of the second's."""
    for name, model in (("net", BASE), ("net", TUNED), ("other", OTHER)):
        registry.push(model, name=name)
    registry.delete("net:1")
    registry.delete("other", all_versions=True)


def collect(registry):
    return registry.gc(older_than=NOW)


@pytest.mark.parametrize("stop", [fail, KILL])
def test_gc_stopped_at_any_write_loses_nothing_and_the_next_one_finishes(registry, root, tmp_path, stop):
    with_garbage(registry)
    for step, copy in copies_of(root, tmp_path):
        if not stop(step, in_new_registry(collect, copy)):
            break
        with Registry.open(copy) as after:
            assert_whole(after, {"net:2": TUNED})
            collect(after)
            assert (after.trash().total, len(objects(copy))) == (0, 3)
            assert pulled(after, "net:2") == TUNED.SerializeToString()
    assert step > 15


@pytest.mark.parametrize("stop", [fail, KILL])
def test_new_registry_stopped_at_any_write_of_its_migration_opens_next_time(tmp_path, stop):
    import alembic.command  # noqa: F401  once, and not in each child

    for step in count(1):
        if not stop(step, in_new_registry(Registry.models, tmp_path / str(step))):
            break
        with Registry.open(tmp_path / str(step)) as after:
            assert after.push(conv(), name="net").version == 1
            assert_whole(after, {"net:1": conv()})
    assert step > 5


@needs_fork
def test_migration_killed_between_two_tables_is_done_again(stack):
    def die_midway():
        event.listen(Engine, "before_cursor_execute", lambda *a: "CREATE TABLE chunks" in a[2] and os._exit(KILLED))
        in_new_registry(Registry.models)()

    assert kill(1000, die_midway)
    with Registry.open() as after:
        assert after.push(conv(), name="net").version == 1
        assert_whole(after, {"net:1": conv()})


@needs_fork
def test_recover_killed_at_any_write_can_be_repeated(registry, root, tmp_path):
    with_garbage(registry)
    before = state(registry)
    registry.close()
    put_back(root, None)
    for step, copy in copies_of(root, tmp_path):
        if not kill(step, in_new_registry(Registry.recover, copy)):
            break
        with Registry.open(copy) as after:
            assert after.recover().failed == []
            assert state(after) == before
    assert step > 5


@needs_fork
def test_push_and_gc_on_postgresql_and_s3_killed_at_any_write_lose_nothing(team_stack, registry, monkeypatch):
    def renew(registry):
        registry.push(model, name="tuned", parent="net:1")
        registry.prune("tuned", keep_last=1)
        collect(registry)

    import boto3

    session = boto3.session.Session()  # or each child would spend its time loading S3's description
    monkeypatch.setattr(boto3.session, "Session", lambda: session)
    monkeypatch.setattr(gc, "SHORT_IDLE", NOW)
    registry.push(BASE, name="net")
    for step in count(1):
        model = tuned(BASE, step)
        registry.close()  # a child must not share its connections
        if not kill(step, in_new_registry(renew)):
            break
        assert_whole(registry, {"net:1": BASE})
        renew(registry)
        assert pulled(registry, f"tuned:{step}") == model.SerializeToString()
    assert_whole(registry, {"net:1": BASE, "tuned": model})
    assert registry.verify().chunks == 4
    assert step > 15


def test_postgresql_that_drops_its_connections_at_any_commit_of_a_push_loses_nothing(
    team_stack, team_services, registry
):
    name = team_stack["ONNX_REGISTRY_DATABASE"].rpartition("/")[2]
    registry.push(BASE, name="net")
    for step in count(1):
        commits, model = count(1), tuned(BASE, step)

        def drop(kind, _, step=step, commits=commits):
            if kind == "commit" and next(commits) == step:
                team_services.sql(
                    f"SELECT pg_terminate_backend(pid, 10000) FROM pg_stat_activity WHERE datname = '{name}'"
                )

        try:
            with watching(drop):
                registry.push(model, name="net")
            break
        except Unavailable:
            assert_whole(registry, {"net:1": BASE})
        assert registry.push(model, name="net").version == step + 1
        assert_whole(registry, {"net": model})
    assert_whole(registry, {f"net:{step + 1}": model})  # the last commit only clears the pending entry
    assert step == 4


@pytest.mark.parametrize("lost", ["chunks/", "journal/"])
def test_s3_that_drops_out_in_mid_push_loses_nothing(team_stack, registry, monkeypatch, lost):
    from botocore.client import BaseClient
    from botocore.exceptions import EndpointConnectionError

    call, away = BaseClient._make_api_call, []

    def flaky(client, operation, arguments):
        if away or (operation == "PutObject" and lost in arguments["Key"]):
            away.append(operation)
            raise EndpointConnectionError(endpoint_url="the store")
        return call(client, operation, arguments)

    registry.push(BASE, name="net")
    with monkeypatch.context() as patch, pytest.raises(Unavailable, match="The store at"):
        patch.setattr(BaseClient, "_make_api_call", flaky)
        push_tuned(registry)
    assert_whole(registry, {"net:1": BASE})
    assert push_tuned(registry).version == 2
    assert_whole(registry, {"net:2": TUNED})


class Retrying(LocalBackend):
    """Retries as the client of a server does. A real server commits in a process that a test cannot patch."""

    in_process = False

    def call(self, request):
        try:
            return super().call(request)
        except Unavailable:
            return super().call(request)


@pytest.mark.parametrize("how", ["push", "copy"])
def test_commit_sent_again_after_the_journal_failed_is_in_the_journal_when_acknowledged(
    root, tmp_path, monkeypatch, how
):
    append, failures = journal.append, [Unavailable("The store is away.")]

    def flaky(*arguments):
        if failures:
            raise failures.pop()
        append(*arguments)

    with Registry.open(tmp_path) as source, Registry(Retrying(locate())) as remote:
        source.push(conv(), name="net")
        monkeypatch.setattr(journal, "append", flaky)
        remote.push(conv(), name="net") if how == "push" else source.copy_to(remote)
    assert not failures
    assert [entry.action for entry in journal.entries(Folder(str(root / "store")))] == ["push"]


@pytest.mark.skipif(os.name == "nt", reason="Windows cannot sync a folder")
def test_objects_are_durable_before_their_rows_and_rows_are_gone_before_their_objects(registry, root):
    def note(kind, what):
        if kind == "commit":
            counts = (f"SELECT count(*) FROM {table}" for table in ("chunks", "versions", "pending"))
            what = tuple(what.exec_driver_sql(query).scalar() for query in counts)
        steps.append((kind, os.fstat(what).st_ino if kind == "fsync" else what))

    def durable_at(path):
        order = [("fsync", path.stat().st_ino), ("replace", str(path))]
        synced, renamed = map(steps.index, order)
        assert synced < renamed
        return steps.index(("fsync", path.parent.stat().st_ino), renamed)

    steps = []
    registry.models()
    with watching(note):
        registry.push(BASE, name="net")
    rows, version, released = (steps.index(("commit", counts)) for counts in [(2, 0, 0), (2, 1, 1), (2, 1, 0)])
    above = [steps.index(("fsync", (root / folder).stat().st_ino)) for folder in ("store/chunks", "store")]
    assert max(*map(durable_at, objects(root)), *above) < rows < version
    assert version < durable_at(max(root.glob("store/journal/*/*"))) < released

    registry.delete("net:1")
    steps.clear()
    with watching(note):
        collect(registry)
    deletions = [index for index, (kind, _) in enumerate(steps) if kind == "unlink"]
    assert len(deletions) == 2
    assert steps.index(("commit", (0, 0, 1))) < durable_at(max(root.glob("store/journal/*/*"))) < min(deletions)


def test_sqlite_syncs_its_commits_and_keeps_the_rollback_journal(tmp_path):
    database = Database(f"sqlite:///{tmp_path}/registry.db")
    with database.read() as connection:
        names = ("synchronous", "journal_mode", "foreign_keys", "fullfsync")
        assert [connection.exec_driver_sql(f"PRAGMA {name}").scalar() for name in names] == [3, "delete", 1, 1]
    database.close()

import shutil

import pytest

from registry import Conflict, NotFound, Registry, Unauthorized
from registry.store import journal
from tests.durability.support import NOW, assert_whole, flip, object_of, objects, put_back, state, tuned
from tests.support.models import conv, mlp, save
from tests.support.serving import running_server

BASE = mlp()
TUNED = tuned(BASE)


def everything(registry):
    return state(registry), registry.log(), registry.tokens(), registry.usage()


def test_recovery_from_nothing_or_any_backup_gives_the_same_registry(registry, root, tmp_path):
    def repair():
        flip(object_of(root, BASE, "w0"))
        assert registry.verify(repair=save(BASE, tmp_path / "good.onnx")).repaired == 1

    secrets, backups = {}, [None]
    for change in (
        lambda: secrets.update({name: registry.create_token(name, "write").token for name in ("kept", "leaked")}),
        lambda: registry.push(BASE, name="net", tags={"team": "a"}, metrics={"f1": 0.5}, message="first"),
        lambda: registry.push(TUNED, name="net", alias="production", parent="net:1"),
        lambda: (registry.push(mlp(1), name="net"), registry.protect("net", "production")),
        lambda: (registry.tag("net:2", {"team": "b"}), registry.delete("net:3")),
        lambda: registry.gc(older_than=NOW),
        repair,
        lambda: registry.delete("net:1"),
        lambda: registry.revoke_token("leaked"),
    ):
        change()
        backups.append(shutil.copy(root / "registry.db", tmp_path / f"{len(backups)}.db"))
    expected = everything(registry)
    registry.close()
    for index, backup in enumerate(backups[:-1]):
        copy = shutil.copytree(root, tmp_path / str(index))
        put_back(copy, backup)
        with Registry.open(copy) as after:
            before = objects(copy)
            for dry_run in (True, False):
                with pytest.raises(Conflict, match="registry recover"):
                    after.gc(older_than=NOW, dry_run=dry_run)
            assert objects(copy) == before
            assert after.recover().failed == []
            assert everything(after) == expected, backup
            assert after.recover().entries == 0
            after.gc(older_than=NOW)
            assert after.push(mlp(1), name="net").version == 4
            assert_whole(after, {"net:2": TUNED, "net:4": mlp(1)})
    put_back(root, backups[1])
    with Registry.open() as after:
        after.recover()
    with running_server() as server, server.open(secrets["kept"]) as kept, server.open(secrets["leaked"]) as leaked:
        assert kept.whoami().name == "kept"
        with pytest.raises(Unauthorized):
            leaked.whoami()


def test_backup_from_before_a_base_and_its_delta_changed_places_is_recovered(registry, root, tmp_path):
    for model in (BASE, TUNED):
        registry.push(model, name="net")
    backup = shutil.copy(root / "registry.db", tmp_path)
    registry.delete("net", all_versions=True)
    registry.gc(older_than=NOW)
    for model in (TUNED, BASE):
        registry.push(model, name="net")
    registry.close()
    put_back(root, backup)
    with Registry.open() as after:
        assert after.recover().failed == []
        assert after.gc(older_than=NOW).objects == 0
        assert_whole(after, {"net:3": TUNED, "net:4": BASE})


def test_postgresql_is_rebuilt_from_s3(team_stack, team_services, monkeypatch):
    with Registry.open() as registry:
        for model in (BASE, TUNED, conv()):
            registry.push(model, name="net", alias="staging")
        registry.delete("net:1")
        registry.gc(older_than=NOW)
        expected = everything(registry)
    with team_services.registry() as empty:
        monkeypatch.setenv("ONNX_REGISTRY_DATABASE", empty["ONNX_REGISTRY_DATABASE"])
        with Registry.open() as after:
            with pytest.raises(Conflict, match="registry recover"):
                after.gc(older_than=NOW)
            assert after.recover().failed == []
            assert everything(after) == expected
            assert_whole(after, {"net:2": TUNED})
            assert after.push(BASE, name="net").version == 4


def test_recover_beside_a_push_leaves_a_current_database_alone(registry, root, monkeypatch):
    head = journal.head

    def overtaken(*arguments):
        monkeypatch.setattr(journal, "head", head)
        registry.push(conv(), name="other")
        return head(*arguments)

    registry.push(BASE, name="net")
    registry.delete("net:1")
    with monkeypatch.context() as patch:  # as a gc that has claimed its keys, and is about to delete them
        patch.setattr("registry.store.folder.Folder.delete", lambda *_: None)
        registry.gc(older_than=NOW)
    claimed = objects(root)
    monkeypatch.setattr(journal, "head", overtaken)
    assert registry.recover().entries == 0
    registry.push(BASE, name="net")
    for path in claimed:
        path.unlink()
    assert_whole(registry, {"net:2": BASE})


def test_recover_refuses_a_missing_store_and_the_database_of_another_registry(registry, root, tmp_path):
    with Registry.open(tmp_path) as other:
        with pytest.raises(NotFound, match="no store"):
            other.recover()
        other.push(conv(1), name="net")
    registry.push(conv(), name="net")
    registry.close()
    put_back(root, tmp_path / "registry.db")
    with pytest.raises(Conflict, match="another registry"):
        registry.recover()

"""A database and a store that do not belong together, and writes that reach only one of them."""

import errno
import shutil

import pytest

from registry import Conflict, Damaged, Registry, RegistryError
from registry.store import journal
from registry.store.folder import Folder
from tests.support.models import conv


def push(root, seed, **options):
    with Registry.open(root) as registry:
        return registry.push(conv(seed), name="net", **options)


def stored(root):
    return {path: path.read_bytes() for path in root.glob("store/**/*") if path.is_file()}


def history(root):
    return [(entry.seq, entry.action, entry.version) for entry in journal.entries(Folder(str(root / "store")))]


def assert_writes_are_refused(root, code):
    before = stored(root)
    with Registry.open(root) as registry:
        for write in (
            lambda: registry.push(conv(9), name="net"),
            lambda: registry.set_alias("net:1", "production"),
            lambda: registry.tag("net:1", {"team": "a"}),
        ):
            with pytest.raises(Conflict) as caught:
                write()
            assert caught.value.code == code
    assert stored(root) == before


def full(*_):
    raise OSError(errno.ENOSPC, "No space left on device")


def test_lost_database_is_noticed(root):
    push(root, 1)
    (root / "registry.db").unlink()
    assert_writes_are_refused(root, "database-behind")
    with Registry.open(root) as registry, pytest.raises(Conflict, match="registry recover"):
        registry.models()


def test_database_from_an_old_backup_is_noticed(root, tmp_path):
    push(root, 1)
    shutil.copy(root / "registry.db", tmp_path / "backup")
    push(root, 2)
    shutil.copy(tmp_path / "backup", root / "registry.db")
    assert_writes_are_refused(root, "database-behind")


def test_database_of_another_registry_is_noticed(root, tmp_path):
    push(root, 1)
    push(tmp_path, 1)
    shutil.copy(tmp_path / "registry.db", root / "registry.db")
    assert_writes_are_refused(root, "wrong-store")


def test_lost_store_is_noticed(root):
    push(root, 1)
    shutil.rmtree(root / "store")
    assert_writes_are_refused(root, "wrong-store")


def test_file_that_is_no_database_is_reported_as_damage(root):
    push(root, 1)
    (root / "registry.db").write_bytes(b"not a database" * 100)
    with pytest.raises(Damaged, match="registry recover"):
        push(root, 2)


def test_registry_works_after_its_folder_is_moved(root, tmp_path):
    push(root, 1)
    assert push(shutil.move(root, tmp_path / "moved"), 2).version == 2


def test_every_change_is_in_the_journal_when_it_is_acknowledged(registry, root):
    registry.push(conv(), name="net", alias="staging")
    registry.push(conv(), name="net")
    registry.tag("net", {"team": "a"})
    registry.remove_alias("net", "staging")
    assert history(root) == [(1, "push", 1), (2, "alias", 1), (3, "push", 1), (4, "tag", 1), (5, "alias", None)]


def test_entry_that_missed_the_journal_is_written_by_the_next_change(root):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(journal, "append", full)
        with pytest.raises(RegistryError, match="No space"):
            push(root, 1)
    assert history(root) == []
    assert push(root, 1).version == 1
    assert history(root) == [(1, "push", 1), (2, "push", 1)]


def test_push_that_cannot_store_its_chunks_makes_no_version(registry):
    registry.push(conv(1), name="net")
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Folder, "put", full)
        with pytest.raises(RegistryError, match="No space"):
            registry.push(conv(2), name="net")
    assert registry.show("net").version == 1
    again = registry.push(conv(2), name="net")
    assert (again.version, again.new_bytes) == (2, again.bytes)


def test_database_and_storage_of_the_environment_apply_only_to_the_registry_that_it_names(root, tmp_path, monkeypatch):
    monkeypatch.setenv("ONNX_REGISTRY_DATABASE", f"sqlite:///{tmp_path}/index.db")
    monkeypatch.setenv("ONNX_REGISTRY_STORAGE", str(tmp_path / "store"))
    assert [push(where, seed).version for seed, where in enumerate([None, root, tmp_path / "other"])] == [1, 2, 1]
    assert (len(history(tmp_path)), root.exists()) == (2, False)

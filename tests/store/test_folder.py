import errno
import os

import pytest

from registry.store import layout
from registry.store.folder import Folder


@pytest.fixture
def folder(tmp_path):
    return Folder(str(tmp_path / "store"))


def test_parts_come_back_as_one_object_until_it_is_deleted(folder):
    folder.put([("a/b/c", [b"one", memoryview(b"two")]), ("a/empty", [])])
    assert (folder.get("a/b/c"), folder.get("a/empty"), folder.get("a/absent")) == (b"onetwo", b"", None)
    folder.delete(["a/absent", "a/b/c"])
    assert folder.get("a/b/c") is None


def test_listing_is_in_order_of_key_from_any_point(folder):
    keys = ["p/a-b", "p/a/b", "p/a/c/d", "p/a0", "p/b"]
    folder.put((key, [key.encode()]) for key in [*reversed(keys), "q/a"])
    for after in ["", "p/a", "p/a/", "p/a/c", *keys]:
        assert list(folder.list("p/", after)) == [(key, len(key)) for key in keys if key > after]
    assert list(folder.list("absent/")) == []


def test_write_that_fails_leaves_the_old_object_and_nothing_else(folder, monkeypatch):
    def full(_):
        raise OSError(errno.ENOSPC, "No space left on device")

    folder.put([("a/b", [b"old"])])
    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(OSError, match="No space"):
        folder.put([("a/b", [b"newer"])])
    assert list(folder.list("a/")) == [("a/b", 3)]


@pytest.mark.skipif(os.name == "nt", reason="Windows cannot sync a folder")
def test_object_is_synced_before_its_rename_and_its_folders_after(folder, tmp_path, monkeypatch):
    steps, replace = [], os.replace
    monkeypatch.setattr(os, "fsync", lambda descriptor: steps.append(os.fstat(descriptor).st_ino))
    monkeypatch.setattr(os, "replace", lambda *paths: (steps.append("rename"), replace(*paths)))
    folder.put([("a/b", [b"data"])])
    file, *above = ((tmp_path / path).stat().st_ino for path in ("store/a/b", "store/a", "store", "."))
    assert steps[:2] == [file, "rename"]
    assert set(steps[2:]) == set(above)


def test_chunk_keys_are_never_the_same_and_name_their_hash_and_upload():
    first, second = (layout.new_chunk_key("ab" * 32, "0f0f") for _ in range(2))
    assert first != second
    assert layout.parse_chunk_key(first) == layout.parse_chunk_key(second) == ("ab" * 32, "0f0f")


@pytest.mark.skipif(os.name == "nt", reason="needs fcntl")
@pytest.mark.parametrize("supported", [True, False])
def test_macos_is_asked_to_flush_the_drive(folder, monkeypatch, supported):
    def full_sync(_, command):
        calls.append(command)
        if not supported:
            raise OSError(errno.ENOTSUP, "Operation not supported")

    calls = []
    with monkeypatch.context() as patch:
        patch.setattr("sys.platform", "darwin")
        patch.setattr("fcntl.F_FULLFSYNC", 51, raising=False)
        patch.setattr("fcntl.fcntl", full_sync)
        patch.setattr(os, "fsync", lambda _: calls.append("fsync"))
        folder.put([("key", [b"data"])])
    assert calls == ([51] if supported else [51, "fsync"]) * 3  # the file, its folder and that folder's parent

"""A command's result is true when the disk is full, and gc frees it."""

import errno
import os
import shutil
import subprocess
from contextlib import suppress

import pytest

from registry import Registry, RegistryError
from registry.store import journal
from tests.durability.support import NOW, assert_whole, put_back
from tests.support.models import conv, mlp
from tests.support.needs import unavailable


@pytest.fixture
def disk(tmp_path):
    """A real file system of 8 MB."""
    (folder := tmp_path / "disk").mkdir()
    as_root = ["sudo", "-n"] if os.environ.get("REGISTRY_TESTS_REQUIRE_ALL") and os.geteuid() else []
    mount = [*as_root, "mount", "-t", "tmpfs", "-o", "size=8m", "tmpfs", folder]
    if not shutil.which(mount[0]) or subprocess.run(mount, capture_output=True).returncode:
        unavailable("a small file system cannot be mounted")
    yield folder
    subprocess.run([*as_root, "umount", "--lazy", folder], check=True)


def fill(disk):
    with suppress(OSError), open(disk / "filler", "ab", buffering=0) as file:
        for _ in range(4096):
            file.write(bytes(4096))
    assert shutil.disk_usage(disk).free == 0


@pytest.mark.parametrize("with_database", [False, True], ids=["store", "store-and-database"])
def test_full_disk_refuses_changes_unmade_and_rm_and_gc_free_it(disk, tmp_path, monkeypatch, cli, with_database):
    home = disk if with_database else tmp_path / "home"
    monkeypatch.setenv("ONNX_REGISTRY_URL", str(home))
    monkeypatch.setenv("ONNX_REGISTRY_STORAGE", str(disk / "store"))
    with Registry.open() as registry:
        registry.push(mlp(1, width=400), name="net")
        registry.push(conv(2), name="net", alias="production")
        registry.push(conv(3), name="net")
        fill(disk)
        for command in (("alias", "set", "net:3", "production"), ("tag", "set", "net:3", "a=b")):
            assert "No space left" in cli(*command, status=1).stderr
        assert (registry.show("net:production").version, registry.show("net:3").tags) == (2, {})

        for command in (("prune", "--keep-last", 1, "--dry-run"), ("gc", "--dry-run"), ("rm", "net:1", "--yes")):
            cli(*command)
            fill(disk)  # another writer takes whatever the command gave up
        assert registry.gc(older_than=NOW).freed_bytes > 1_000_000
        assert shutil.disk_usage(disk).free > 900_000
        cli("alias", "set", "net:3", "production")
        assert_whole(registry, {"net:production": conv(3)})
    put_back(home, None)
    with Registry.open() as registry:
        registry.recover()
        assert (registry.show("net:production").version, registry.trash().total) == (3, 0)


def test_store_that_fails_just_after_the_commit_gives_a_true_answer(registry, cli, monkeypatch, caplog):
    def full(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    registry.push(conv(1), name="net")
    with monkeypatch.context() as patch:
        patch.setattr(journal, "append", full)
        assert "is now version 1" in cli("alias", "set", "net:1", "production").stdout
        assert "only the database has it" in caplog.text
        assert "cannot be written: No space" in cli("verify", status=1).stdout
        with pytest.raises(RegistryError, match="The version was recorded"):
            registry.push(conv(2), name="net")
    assert_whole(registry, {"net:production": conv(1), "net:2": conv(2)})

"""Two Unix users of one group, in a setgid folder."""

import multiprocessing
import os
import shutil
import tempfile
from pathlib import Path

import pytest

from registry import Registry
from tests.durability.support import NOW, assert_whole
from tests.support.models import conv, mlp

pytestmark = pytest.mark.skipif(os.name == "nt", reason="needs Unix permissions")
GROUP = 61000


@pytest.fixture
def folder():
    """Not under pytest's own, which only its user may enter."""
    path = Path(tempfile.mkdtemp())
    yield path
    shutil.rmtree(path)


def use(folder, seed):
    with Registry.open(folder / "registry") as registry:
        pushed = registry.push(mlp(seed), name="net", alias="production")
        if pushed.previous:
            registry.delete(f"net:{pushed.previous}")
        registry.gc(older_than=NOW)
        assert_whole(registry, {"net:production": mlp(seed)})


def use_as(user, umask, *arguments):
    os.umask(umask)
    if os.geteuid() == 0:
        os.setgroups([GROUP])
        os.setgid(user)
        os.setuid(user)
    use(*arguments)


@pytest.mark.parametrize("umask", [0o022, 0o077])
def test_group_shares_a_setgid_folder_whatever_the_umask(folder, tmp_path, monkeypatch, umask):
    for seed in range(2):  # loads every module, which the other users may not be able to read
        use(tmp_path, seed)
    with Registry.open(folder / "warm") as registry:
        registry.models()
    if os.geteuid() == 0:
        os.chown(folder, -1, GROUP)
    folder.chmod(0o2770)

    monkeypatch.setattr("alembic.config.Config.set_main_option", readable_migrations(folder))
    for seed, user in enumerate((61001, 61002, 61001)):
        monkeypatch.setenv("ONNX_REGISTRY_CACHE", str(folder / f"cache{user}"))
        process = multiprocessing.get_context("fork").Process(target=use_as, args=(user, umask, folder, seed))
        process.start()
        process.join()
        assert process.exitcode == 0
    assert [path for path in (folder / "registry").rglob("*") if path.stat().st_mode & 0o060 != 0o060] == []


def readable_migrations(folder):
    from alembic.config import Config

    from registry import migrations

    copy, original = shutil.copytree(Path(migrations.__file__).parent, folder / "migrations"), Config.set_main_option
    return lambda config, name, _: original(config, name, str(copy))


def test_folder_that_is_not_setgid_keeps_the_umask(folder):
    folder.chmod(0o770)
    before = os.umask(0o077)
    try:
        with Registry.open(folder) as registry:
            registry.push(conv(), name="net")
    finally:
        os.umask(before)
    assert [path for path in folder.rglob("*") if path.stat().st_mode & 0o077] == []

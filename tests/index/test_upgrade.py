"""Upgrades of an older database, using a later revision that only these tests have."""

import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest
from sqlalchemy import inspect

from registry import Registry, migrations
from registry.index import migrate
from registry.index.database import Database
from registry.index.migrate import HEAD
from tests.support.models import conv

LATER = f"{int(HEAD) + 1:04}"
REVISION = f"""
import sqlalchemy as sa
from alembic import op

revision, down_revision = "{LATER}", "{HEAD}"

def upgrade():
    op.create_table("later", sa.Column("n", sa.Integer))
    op.execute("UPDATE versions SET message = 'upgraded'")
"""


@pytest.fixture
def release(tmp_path, monkeypatch):
    """Makes this a later release, whose migration ends with the given statement."""
    scripts = shutil.copytree(Path(migrations.__file__).parent, tmp_path / "migrations")

    def install(ending="pass"):
        (scripts / f"versions/r{LATER}_later.py").write_text(f"{REVISION}    {ending}\n")
        monkeypatch.setattr(migrations, "__file__", str(scripts / "__init__.py"))
        monkeypatch.setattr(migrate, "HEAD", LATER)

    return install


@pytest.fixture
def url(stack, request, isolated):
    with Registry.open() as registry:
        registry.push(conv(), name="net", message="first")
    if stack == "team":
        return request.getfixturevalue("team_stack")["ONNX_REGISTRY_DATABASE"]
    return f"sqlite:///{isolated}/registry/registry.db"


def state(url):
    with closing(Database(url)) as database, database.read() as connection:
        row = connection.exec_driver_sql("SELECT version_num, message FROM registry_revision, versions").one()
        return *row, inspect(connection).has_table("later")


def dump(path):
    with closing(sqlite3.connect(path)) as connection:
        return list(connection.iterdump())


def use():
    with Registry.open() as registry:
        return registry.show("net").message


def test_older_database_is_upgraded_when_it_is_opened(url, release):
    release()
    assert use() == "upgraded"
    assert state(url) == (LATER, "upgraded", True)


def test_failing_migration_leaves_the_database_as_it_was_and_may_be_tried_again(url, release):
    release("raise RuntimeError('half way')")
    with pytest.raises(RuntimeError, match="half way"):
        use()
    assert state(url) == (HEAD, "first", False)
    release()
    assert use() == "upgraded"


@pytest.mark.parametrize("stack", ["folder"])
def test_sqlite_file_is_copied_aside_first_and_only_then(url, release, isolated):
    folder = isolated / "registry"
    before = dump(folder / "registry.db")
    assert list(folder.glob("registry.db*backup*")) == []
    release()
    use()
    (backup,) = folder.glob("registry.db*backup*")
    assert (backup.name, dump(backup)) == (f"registry.db.{HEAD}.backup", before)
    backup.unlink()
    use()
    assert not list(folder.glob("registry.db*backup*"))

"""A file that reserves disk space, since SQLite needs room for its rollback journal even to delete rows."""

import os
import shutil
from contextlib import suppress

from registry.records.limits import KIB, MIB
from registry.records.permissions import share_with_group

_MAX_SIZE = 64 * MIB
_STEP = 256 * KIB


def top_up(database_file: str) -> None:
    """Grow the reserve with the database, as far as the disk has room."""
    path = _path(database_file)
    with suppress(OSError):  # a change that is committed must not fail over this
        size = os.path.getsize(path) if os.path.exists(path) else 0
        if size < (reserve_size := _reserve_size(database_file)):
            with open(path, "ab") as file:
                if not size:
                    share_with_group(path)
                for _ in range(size, reserve_size, _STEP):
                    file.write(os.urandom(_STEP))  # zeros take no room on a file system that compresses


def release_if_full(database_file: str) -> None:
    with suppress(OSError):
        if _free_bytes(database_file) < _reserve_size(database_file):
            os.unlink(_path(database_file))


def _path(database_file: str) -> str:
    return f"{database_file}.reserve"


def _reserve_size(database_file: str) -> int:
    """About the database's size, up to a limit, since a rollback journal holds each page at most once."""
    return min(os.path.getsize(database_file), _MAX_SIZE) + _STEP


def _free_bytes(database_file: str) -> int:
    return shutil.disk_usage(os.path.dirname(os.path.abspath(database_file))).free

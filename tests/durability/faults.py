"""Makes a chosen write fail, or ends the process there."""

import errno
import multiprocessing
import os
from contextlib import contextmanager
from itertools import count

import pytest

from registry import RegistryError
from registry.index.database import Database
from registry.store import folder

KILLED = 77
needs_fork = pytest.mark.skipif(not hasattr(os, "fork"), reason="this system cannot fork")


@contextmanager
def watching(note):
    """Calls `note(kind, what)` before each write to the store or the database, and after each commit."""
    write = Database.write

    @contextmanager
    def writing(database):
        with write(database) as connection:
            yield connection
            note("commit", connection)
        note("committed", None)

    @contextmanager
    def opening(path, mode, **options):
        with open(path, mode, **options) as file:
            if mode != "rb":
                note("write", path)
            yield file

    class Os:
        """Only the store's calls, not the cache's or the test's."""

        def __getattr__(self, name):
            def noted(*arguments):
                note(name, arguments[-1])
                return getattr(os, name)(*arguments)

            return noted if name in ("fsync", "replace", "unlink") else getattr(os, name)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Database, "write", writing)
        patch.setattr(folder, "open", opening, raising=False)
        patch.setattr(folder, "os", Os())
        if os.environ.get("ONNX_REGISTRY_STORAGE", "").startswith("s3:"):
            from registry.store.s3 import Bucket

            put, delete = Bucket.put, Bucket.delete
            patch.setattr(Bucket, "put", lambda s3, items: put(s3, (note("write", item[0]) or item for item in items)))
            patch.setattr(Bucket, "delete", lambda s3, keys: [note("unlink", k) or delete(s3, [k]) for k in keys])
        yield


def _failing(step, action, lasting):
    """An action may succeed past a failed write once its change is committed. The caller checks what it left."""
    kinds = []

    def note(kind, _):
        kinds.append(kind)
        if len(kinds) == step or (lasting and len(kinds) > step and kind != "unlink"):
            code = errno.ENOSPC if lasting else errno.EIO
            raise OSError(code, os.strerror(code))

    with watching(note):
        try:
            action()
        except RegistryError as error:
            assert len(kinds) >= step and (error.code == "file-error" or "was recorded" in error.message), error
            return True
    if len(kinds) >= step:
        assert "committed" in kinds[: step - 1], f"a failed {kinds[step - 1]} went unreported"
    return len(kinds) >= step


def fail(step, action):
    """Fail the write numbered `step`. Returns True if `action` got that far."""
    return _failing(step, action, lasting=False)


def fill_disk(step, action):
    return _failing(step, action, lasting=True)


def kill(step, action):
    steps = count(1)

    def note(kind, _):
        if kind != "committed" and next(steps) == step:  # after a commit is the same as before the next write
            os._exit(KILLED)

    def child():
        with watching(note):
            action()

    process = multiprocessing.get_context("fork").Process(target=child)
    process.start()
    process.join()
    assert process.exitcode in (0, KILLED)
    return process.exitcode == KILLED

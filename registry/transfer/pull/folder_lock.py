"""A lock on an output folder, across processes and, where the file system allows, across machines."""

import errno
import os
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

_NAME = ".pull.lock"
_RETRY_SECONDS = 0.05
_ALREADY_LOCKED = (errno.EAGAIN, errno.EACCES)
_UNSUPPORTED = (errno.ENOLCK, errno.ENOSYS, errno.ENOTSUP, errno.EOPNOTSUPP)


@contextmanager
def folder_lock(folder: Path) -> Iterator[None]:
    """Blocks until it has the lock. The operating system releases the lock of a process that is killed.

    The lock is on a file, since NFS does not share a lock on a folder between machines.
    """
    folder.mkdir(parents=True, exist_ok=True)
    if not os.access(folder, os.W_OK):
        yield  # a pull that cannot write needs no lock
        return
    while (descriptor := _try_lock(folder / _NAME)) is None:
        time.sleep(_RETRY_SECONDS)
    try:
        yield
    finally:
        _release(folder / _NAME, descriptor)


def _try_lock(path: Path) -> int | None:
    descriptor = os.open(path, os.O_RDWR | os.O_CREAT | getattr(os, "O_NOFOLLOW", 0), 0o666)
    locked = False
    try:
        if sys.platform != "win32":
            with suppress(OSError):  # lets other users of a shared folder open it, whatever the umask
                os.fchmod(descriptor, 0o666)
        # The last holder removes the file, and a lock on a removed file excludes nobody.
        with suppress(FileNotFoundError):
            locked = _lock(descriptor) and os.path.samestat(os.fstat(descriptor), path.stat())
    finally:
        if not locked:
            os.close(descriptor)
    return descriptor if locked else None


def _lock(descriptor: int) -> bool:
    try:
        if sys.platform == "win32":
            import msvcrt

            msvcrt.locking(descriptor, msvcrt.LK_NBLCK, 1)
        else:
            import fcntl

            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except OSError as error:
        if error.errno in _ALREADY_LOCKED:
            return False
        if error.errno not in _UNSUPPORTED:
            raise
    return True


def _release(path: Path, descriptor: int) -> None:
    if sys.platform == "win32":  # Windows cannot remove an open file
        os.close(descriptor)
    with suppress(OSError):
        path.unlink()
    if sys.platform != "win32":
        os.close(descriptor)

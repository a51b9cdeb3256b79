"""Temporary folders that a running process claims, so that another can remove those of a killed one."""

import os
import shutil
import sys
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path


@contextmanager
def claimed(folder: Path) -> Iterator[None]:
    with ExitStack() as running:
        with suppress(OSError):  # a file system may have no locks
            running.enter_context(_locked(folder))
        yield


def remove_unclaimed(folders: Iterable[Path]) -> None:
    for folder in folders:
        with suppress(OSError), _locked(folder):
            shutil.rmtree(folder, ignore_errors=True)


@contextmanager
def _locked(folder: Path) -> Iterator[None]:
    """Raises OSError if a running process has locked the folder."""
    if sys.platform == "win32":
        folder.rename(folder)  # refused while a file in it is open
        yield
    else:
        import fcntl

        descriptor = os.open(folder, os.O_RDONLY | os.O_DIRECTORY)
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
            yield
        finally:
            os.close(descriptor)

"""The folder in which a pull writes. One that was interrupted stays, so that the next pull resumes from it."""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from registry.records.errors import Unavailable


@contextmanager
def staged(parent: Path, digest: str) -> Iterator[Path]:
    staging = parent / f".pull-{digest[:16]}-{os.urandom(4).hex()}"
    staging.mkdir(parents=True)
    earlier = {folder: _size(folder) for folder in interrupted(staging)}
    try:
        yield staging
    except (Unavailable, KeyboardInterrupt):
        raise
    except BaseException:
        shutil.rmtree(staging, ignore_errors=True)
        raise
    # One that has grown meanwhile belongs to a pull that is still running.
    for folder in (staging, *(folder for folder, size in earlier.items() if _size(folder) == size)):
        shutil.rmtree(folder, ignore_errors=True)


def interrupted(staging: Path) -> list[Path]:
    """The folders of other pulls of the same version to the same place."""
    return [folder for folder in staging.parent.glob(f"{staging.name.rpartition('-')[0]}-*") if folder != staging]


def _size(folder: Path) -> int:
    with suppress(OSError):
        return sum(path.stat().st_size for path in folder.rglob("*"))
    return -1

"""The temporary folder that a pull downloads into. It outlasts an interruption, so that the next pull can resume."""

import os
import shutil
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from registry.records.claimed_folder import claimed, remove_unclaimed
from registry.records.errors import Unavailable

_ABANDONED_SECONDS = 24 * 3600


@contextmanager
def staged(parent: Path, digest: str) -> Iterator[Path]:
    staging = parent / f".pull-{digest[:16]}-{os.urandom(4).hex()}"
    staging.mkdir(parents=True)
    try:
        with claimed(staging):
            yield staging
    except (Unavailable, KeyboardInterrupt):
        # Files are written in order, so the attempt that got furthest has all that the others have.
        *shorter, furthest = sorted([staging, *interrupted(staging)], key=_size)
        _remove(shorter if _size(furthest) else [*shorter, furthest], staging)
        raise
    except BaseException:
        _remove([staging], staging)
        raise
    _remove([staging, *interrupted(staging), *filter(is_abandoned, parent.glob(".pull-*-????????"))], staging)


def interrupted(staging: Path) -> list[Path]:
    """Returns the staging folders of other pulls of the same version to the same place."""
    return [folder for folder in staging.parent.glob(f"{staging.name.rpartition('-')[0]}-*") if folder != staging]


def _remove(folders: list[Path], own: Path) -> None:
    """Removes the folders, except those of other running pulls."""
    if own in folders:
        shutil.rmtree(own, ignore_errors=True)
    remove_unclaimed(folders)


def is_abandoned(folder: Path) -> bool:
    with suppress(OSError):
        return folder.stat().st_mtime < time.time() - _ABANDONED_SECONDS
    return False


def _size(folder: Path) -> int:
    with suppress(OSError):
        return sum(path.stat().st_size for path in folder.rglob("*") if path.is_file())
    return 0
